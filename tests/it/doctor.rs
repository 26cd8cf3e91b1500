//! `memward doctor`, and the gateway's refusal to serve an unprotected database.

use memward::{
    devstack::{Options, Stack},
    tenant::protection,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::process::Command;

use crate::support::{App, Database, Uuid, cache_dir, memward};

/// Whether a command succeeded, and all that it printed.
pub async fn outcome(command: &mut Command) -> (bool, String) {
    let ending = tokio::time::timeout(std::time::Duration::from_secs(120), command.output());
    let output = ending.await.expect("the command ends").unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// `memward serve` on a free port.
pub fn serve(postgres: &str, redis: &str) -> Command {
    memward(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--database-url",
        postgres,
        "--redis-url",
        redis,
        "--secret-keys",
        App::SECRET_KEYS,
    ])
}

pub async fn doctor(postgres: &str, redis: &str) -> (bool, String) {
    outcome(&mut memward(&[
        "doctor",
        "--database-url",
        postgres,
        "--redis-url",
        redis,
    ]))
    .await
}

#[tokio::test]
async fn a_sound_deployment_passes_and_is_left_as_it_was() {
    let app = App::start().await;
    let Database {
        gateway_url,
        owner_url,
        superuser_url,
        redis_url,
        ..
    } = &app.database;
    app.org_with_agent().await;
    app.sql("CREATE TABLE not_memwards (org_id uuid)").await;
    for (url, warnings) in [(gateway_url, 0), (owner_url, 1), (superuser_url, 1)] {
        let (passed, said) = doctor(url, redis_url).await;
        assert!(passed && said.contains("ok    a probe"), "{said}");
        let others = said
            .lines()
            .filter(|line| line.starts_with("warn") && !line.contains("pgvector"));
        assert_eq!(others.count(), warnings, "{said}");
    }
    assert_eq!(app.value("SELECT count(*) FROM orgs").await, 1);
}

#[tokio::test]
async fn each_kind_of_damage_is_found_and_the_printed_statement_mends_it() {
    let app = App::start().await;
    let Database {
        gateway_url,
        redis_url,
        ..
    } = &app.database;
    for (damage, findings) in [
        (
            "DO $$ DECLARE t regclass; BEGIN FOR t IN SELECT oid FROM pg_class WHERE relrowsecurity LOOP
                 EXECUTE format('ALTER TABLE %s DISABLE ROW LEVEL SECURITY', t); END LOOP; END $$",
            &[
                "not forced on memories",
                "another org can read",
                "no org can read",
                "can add to",
                "can change",
                "can delete",
            ][..],
        ),
        (
            "ALTER TABLE api_keys NO FORCE ROW LEVEL SECURITY",
            &["not forced on api_keys"],
        ),
        (
            "DROP POLICY tenant_insert ON memory_terms",
            &["tenant_insert on memory_terms is missing"],
        ),
        (
            "DROP POLICY owner_all ON agents",
            &["owner_all on agents is missing"],
        ),
        (
            "CREATE POLICY wide ON agents USING (true)",
            &["wide on agents is not one of", "rows in agents"],
        ),
        (
            "ALTER POLICY tenant_select ON memories USING (org_id = current_org())",
            &["tenant_select on memories has been altered"],
        ),
        (
            "CREATE OR REPLACE FUNCTION all_actors() RETURNS boolean RETURN true",
            &["all_actors() has been altered"],
        ),
        (
            "GRANT TRUNCATE ON memories TO app_user",
            &["TRUNCATE ON memories TO app_user is not"],
        ),
        (
            "GRANT UPDATE (detail) ON audit_entries TO PUBLIC",
            &["UPDATE (detail) ON audit_entries TO PUBLIC"],
        ),
        (
            "CREATE VIEW texts AS SELECT content FROM memories; GRANT SELECT ON texts TO app_user",
            &["SELECT ON texts"],
        ),
        (
            "CREATE TABLE notes (org_id uuid); GRANT SELECT ON notes TO app_user",
            &["not forced on notes"],
        ),
        ("GRANT SELECT ON memories TO pg_monitor", &["SELECT ON memories TO pg_monitor is a way in"]),
("GRANT EXECUTE ON FUNCTION due_work TO PUBLIC", &["due_work() TO PUBLIC is a way in"]),
("CREATE SCHEMA bi; CREATE VIEW bi.a AS SELECT content FROM memories; CREATE VIEW bi.b AS TABLE bi.a; GRANT SELECT ON bi.b TO pg_monitor", &["SELECT ON bi.b TO pg_monitor"]),
(
            "REVOKE DELETE ON relationships FROM app_user",
            &["DELETE ON relationships TO app_user is missing"],
        ),
        (
            "ALTER TABLE audit_entries DISABLE TRIGGER append_only",
            &["append_only on audit_entries is missing or disabled"],
        ),
    ] {
        app.sql(damage).await;
        let (passed, said) = doctor(gateway_url, redis_url).await;
        assert!(
            !passed && findings.iter().all(|finding| said.contains(finding)),
            "{damage}: {said}"
        );
        let is_harmless = damage.starts_with("REVOKE") || damage.contains("TRIGGER");
        assert_eq!(
            app.gateway.tenancy.check_protection().await.is_ok(),
            is_harmless,
            "{damage}"
        );
        for finding in said.split("FAIL  ").skip(1) {
            let mend = finding.split_once("mend: ").unwrap().1;
            if mend.starts_with(char::is_uppercase) {
                app.sql(mend.rsplit_once(";\n").unwrap().0).await;
            }
        }
        let (passed, said) = doctor(gateway_url, redis_url).await;
        assert!(passed, "after mending {damage}: {said}");
    }
}

#[tokio::test]
async fn serve_refuses_an_unprotected_table_even_after_another_migrate() {
    let app = App::start().await;
    let Database {
        gateway_url,
        owner_url,
        redis_url,
        ..
    } = &app.database;
    app.sql(
        "ALTER POLICY tenant_select ON memories USING (true); ALTER TABLE agents OWNER TO app_user",
    )
    .await;
    let (passed, said) = outcome(&mut memward(&[
        "migrate",
        "--admin-database-url",
        owner_url,
    ]))
    .await;
    assert!(passed, "{said}");
    let (passed, said) = outcome(&mut serve(gateway_url, redis_url)).await;
    assert!(!passed, "{said}");
    for cause in [
        "tenant_select on memories has been altered",
        "owner of agents",
        "memward doctor",
    ] {
        assert!(said.contains(cause), "{said}");
    }
}

/// Roles belong to the cluster, which other tests share, so these changes are never committed.
#[tokio::test]
async fn powers_given_to_app_user_are_found() {
    let app = App::start().await;
    for (damage, finding) in [
        ("ALTER ROLE app_user BYPASSRLS", "app_user has BYPASSRLS"),
        ("ALTER ROLE app_user SUPERUSER", "app_user has SUPERUSER"),
        (
            "CREATE ROLE reads_all BYPASSRLS IN ROLE pg_read_all_data",
            "BYPASSRLS with pg_read_all_data or pg_write_all_data for reads_all is a way in that is not memward's",
        ),
        (
            "CREATE ROLE reporting BYPASSRLS IN ROLE app_user",
            "BYPASSRLS with app_user for reporting is a way in that is not memward's",
        ),
        (
            "CREATE ROLE analyst IN ROLE owner",
            "membership of the owner for analyst is a way in that is not memward's",
        ),
        (
            "GRANT pg_read_all_data TO app_user",
            "app_user is a member of pg_read_all_data",
        ),
    ] {
        let mut tx = app.admin.begin().await.unwrap();
        sqlx::raw_sql(damage).execute(&mut *tx).await.unwrap();
        let flaw = protection::examine(&mut tx).await.unwrap().remove(0);
        assert!(flaw.exposes && flaw.problem == finding, "{flaw:?}");
        sqlx::raw_sql(AssertSqlSafe(flaw.mend))
            .execute(&mut *tx)
            .await
            .unwrap();
        assert!(protection::examine(&mut tx).await.unwrap().is_empty());
        tx.rollback().await.unwrap();
    }
}

#[tokio::test]
async fn a_store_that_is_not_ready_is_reported_with_what_to_do() {
    let (app, empty) = (App::start().await, Database::empty().await);
    let Database {
        gateway_url,
        redis_url,
        ..
    } = &app.database;
    let finds = async |postgres: &str, redis: &str, findings: &[&str]| {
        let (passed, said) = doctor(postgres, redis).await;
        assert!(!passed && !said.contains("hunter2"), "{said}");
        assert!(
            findings.iter().all(|finding| said.contains(finding)),
            "{said}"
        );
    };
    let as_user = |url: &str, user: &str| {
        let mut url = url::Url::parse(url).unwrap();
        url.set_username(user)
            .and_then(|()| url.set_password(Some("hunter2")))
            .unwrap();
        url.to_string()
    };
    finds(
        &empty.gateway_url,
        redis_url,
        &["pgvector is missing", "not been set up"],
    )
    .await;
    empty.discard();
    let login = format!("login_{}", Uuid::new_v4().simple());
    finds(
        &as_user(gateway_url, &login),
        &as_user(redis_url, &login),
        &["Postgres could not", "Redis cannot"],
    )
    .await;
    app.sql(&format!("CREATE ROLE {login} LOGIN PASSWORD 'hunter2'"))
        .await;
    app.sql(&format!(
        "GRANT CONNECT ON DATABASE {} TO {login}",
        app.database.name
    ))
    .await;
    finds(
        &as_user(gateway_url, &login),
        redis_url,
        &[&format!("{login} cannot become app_user")],
    )
    .await;
    app.sql("DELETE FROM _sqlx_migrations WHERE version = 2; UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'").await;
    finds(
        gateway_url,
        redis_url,
        &["lacks migration 2", "0.7.4 is too old"],
    )
    .await;
}

#[tokio::test]
async fn a_restored_dump_raises_no_alarm() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options {
        data_dir: folder.path().join("stack"),
        cache_dir: cache_dir(),
        durable: false,
    };
    let stack = Stack::start(&options).await.unwrap();
    let (source, dump) = (stack.admin_database_url(), folder.path().join("dump"));
    let mut target = url::Url::parse(&source).unwrap();
    target.set_path("restored");
    let mut admin = PgConnection::connect(&source).await.unwrap();
    sqlx::raw_sql("CREATE DATABASE restored")
        .execute(&mut admin)
        .await
        .unwrap();
    let tool = |name: &str| Command::new(stack.bin_dir().join(name));
    for step in [
        &mut memward(&["migrate", "--admin-database-url", &source]),
        tool("pg_dump")
            .args(["-Fc", "-d", &source, "-f"])
            .arg(&dump),
        tool("pg_restore").args(["-d", target.as_str()]).arg(&dump),
    ] {
        let (passed, said) = outcome(step).await;
        assert!(passed, "{said}");
    }
    let (passed, said) = doctor(target.as_str(), &stack.redis_url()).await;
    assert!(passed, "{said}");
}
