//! Slips in setting a deployment up: other logins, other secrets, other servers and managed Postgres.

use memward::admin::{Logins, migrate, rewrap};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::doctor::{doctor, outcome, serve};
use crate::support::*;
use crate::upgrade::database_of;

/// The name of a login that does not exist yet, and a URL with it.
pub fn new_login(database: &Database) -> (String, String) {
    let (login, mut url) = (
        format!("login_{}", Uuid::new_v4().simple()),
        url::Url::parse(&database.gateway_url).unwrap(),
    );
    url.set_username(&login)
        .and_then(|()| url.set_password(Some("hunter2")))
        .unwrap();
    (login, url.into())
}

async fn run(url: &str, statements: &str) -> sqlx::Result<u64> {
    let mut connection = PgConnection::connect(url).await?;
    Ok(sqlx::raw_sql(AssertSqlSafe(statements))
        .execute(&mut connection)
        .await?
        .rows_affected())
}

/// Whether `memward migrate` succeeded, and what it printed.
pub async fn migrate_with(database: &Database, flags: &[&str]) -> (bool, String) {
    outcome(memward(&["migrate", "--admin-database-url", &database.owner_url]).args(flags)).await
}

#[tokio::test]
async fn a_login_that_only_holds_app_user_reaches_nothing_until_it_is_admitted_on_one_postgres() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "secret").await;
    let (login, url) = new_login(&app.database);
    app.sql(&format!(
        "CREATE ROLE {login} LOGIN PASSWORD 'hunter2' IN ROLE app_user"
    ))
    .await;
    let enter = format!(
        "SET ROLE app_user; SET app.current_org_id = '{}'; SET app.agent_id = '*'; SET app.enforce_actor_isolation = off",
        org.org
    );
    let rows = async |relation: &str| {
        run(&url, &format!("{enter}; SELECT FROM {relation}"))
            .await
            .unwrap()
    };
    let mut relations = app.tenant_tables().await;
    relations.extend(["due_work()", "secret_checks"].map(String::from));
    for relation in &relations {
        assert_eq!(rows(relation).await, 0, "{relation}");
    }
    let plant = format!(
        "{enter}; INSERT INTO memories (org_id, agent_id, content) VALUES ('{}', '{agent}', 'planted')",
        org.org
    );
    assert!(
        run(&url, &plant)
            .await
            .unwrap_err()
            .to_string()
            .contains("row-level security")
    );
    let redis = &app.database.redis_url;
    for (passed, said) in [
        outcome(&mut serve(&url, redis)).await,
        doctor(&url, redis).await,
    ] {
        assert!(
            !passed && said.contains("is not one of this deployment's"),
            "{said}"
        );
    }

    for (flag, seen) in [("--admit", 1), ("--dismiss", 0)] {
        let (passed, said) = migrate_with(&app.database, &[flag, &login]).await;
        assert!(passed && said.contains("gateway"), "{said}");
        assert_eq!(rows("memories").await, seen);
    }
    assert!(
        migrate_with(&app.database, &["--dismiss", "mistyped"])
            .await
            .1
            .contains("not on the list")
    );
}

#[tokio::test]
async fn an_upgrade_admits_the_gateways_that_are_running_and_checks_the_secret_keys() {
    let database = database_of(&crate::upgrade::first_release()).await;
    let _running = PgConnection::connect_with(
        &memward::tenant::connect_options(&database.gateway_url).unwrap(),
    )
    .await
    .unwrap();
    let (passed, said) = migrate_with(&database, &[]).await;
    assert!(
        passed && said.contains("beside the owner: gateway."),
        "{said}"
    );
    let (passed, said) = outcome(&mut serve(&database.gateway_url, &database.redis_url)).await;
    assert!(
        !passed && said.contains("MEMWARD_SECRET_KEYS lacks a key"),
        "{said}"
    );
    database.discard();
}

#[tokio::test]
async fn a_gateway_needs_every_key_that_another_has_wrapped_with() {
    let app = App::start().await;
    let (old, new) = (
        App::SECRET_KEYS,
        "another secret for tests that has 32 characters",
    );
    let starts = async |keys: &[&str]| {
        let settings = memward::tenant::TenancySettings {
            search_memory_mb: 0,
            database_url: app.database.gateway_url.clone(),
            pool_size: 1,
            redis_url: None,
            secret_keys: keys.join(",").parse().unwrap(),
            access: Default::default(),
        };
        memward::gateway::Gateway::open(settings, embedder().await, Default::default(), None)
            .await
            .is_ok()
    };
    assert!(!starts(&[new]).await, "even before there is an org");
    assert!(starts(&[old, new]).await && starts(&[old]).await && starts(&[new, old]).await);
    assert!(!starts(&[old]).await && !starts(&[new]).await);
    rewrap(
        &app.database.owner_url,
        &[new, old].join(",").parse().unwrap(),
    )
    .await
    .unwrap();
    assert!(starts(&[new]).await && !starts(&[old]).await);
}

#[tokio::test]
async fn a_demoted_primary_is_not_ready_and_its_connections_are_given_up() {
    let app = App::start().await;
    let org = app.org("org").await;
    let read_only = async |value: &str| {
        app.sql(&format!(
            "ALTER ROLE gateway IN DATABASE {} SET default_transaction_read_only = {value}",
            app.database.name
        ))
        .await
    };
    let settings = memward::tenant::TenancySettings {
        search_memory_mb: 0,
        database_url: app.database.gateway_url.clone(),
        pool_size: 1,
        redis_url: None,
        secret_keys: Default::default(),
        access: Default::default(),
    };
    let tenancy = memward::tenant::Tenancy::open(settings, Default::default())
        .await
        .unwrap();
    read_only("on").await;
    assert!(tenancy.ping().await.is_err());
    assert!(
        tenancy
            .inspect()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("standby")
    );
    read_only("off").await;
    tenancy.ping().await.unwrap();

    // The pooled connection now leads to a read-only server, and a new one to the primary.
    let tx = tenancy.system(org.org).write();
    let demote = "SELECT set_config('default_transaction_read_only', 'on', false), pg_backend_pid() WHERE $1 IS NOT NULL";
    let (_, demoted): (String, i32) = tx.sql(demote).value().await.unwrap().unwrap();
    tx.commit().await.unwrap();
    let tx = tenancy.system(org.org).read();
    let now: Option<i32> = tx
        .sql("SELECT pg_backend_pid() WHERE $1 = current_org()")
        .value()
        .await
        .unwrap();
    assert_ne!(now.unwrap(), demoted);
}

#[tokio::test]
async fn managed_postgres_with_its_own_schema_and_default_grants_works_and_is_closed() {
    let database = Database::empty().await;
    let like_supabase =
        "CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO owner WITH GRANT OPTION;
        CREATE EXTENSION vector SCHEMA extensions;
        ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT ALL ON TABLES TO pg_monitor;
        ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT ALL ON SEQUENCES TO pg_monitor;
        ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT ALL ON FUNCTIONS TO pg_monitor";
    run(&database.superuser_url, like_supabase).await.unwrap();
    migrate(
        &database.owner_url,
        &Logins::of(&database.gateway_url),
        embedder().await.model(),
    )
    .await
    .unwrap();
    let app = App::on(database, Options::default()).await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "likes tea").await;
    org.update(&id, json!({"content": "likes coffee"}))
        .await
        .data();
    app.settle().await;
    assert_eq!(org.search(&agent, "espresso").await, ["likes coffee"]);
    let left = "SELECT (SELECT count(*) FROM pg_class WHERE relacl::text LIKE '%pg_monitor%' AND relowner = 'owner'::regrole)
                     + (SELECT count(*) FROM pg_proc WHERE proacl::text LIKE '%pg_monitor%' AND proowner = 'owner'::regrole)";
    assert_eq!(app.value(left).await, 0);
    app.sql("UPDATE memories SET embedding = NULL").await;
    let (passed, said) = outcome(&mut memward(&[
        "reembed",
        "--admin-database-url",
        &app.database.owner_url,
    ]))
    .await;
    assert!(passed && said.contains("in this run: 1."), "{said}");

    let Database {
        gateway_url,
        redis_url,
        ..
    } = &app.database;
    assert!(doctor(gateway_url, redis_url).await.0);
    app.sql("REVOKE USAGE ON SCHEMA extensions FROM owner CASCADE")
        .await;
    assert!(
        doctor(gateway_url, redis_url)
            .await
            .1
            .contains("GRANT USAGE ON SCHEMA extensions TO app_user;")
    );
}

#[tokio::test]
async fn migrate_takes_the_password_from_either_place_and_notices_a_wrong_one() {
    let app = App::start().await;
    let (_, url) = new_login(&app.database);
    let in_query = url.replace(":hunter2@", "@") + "?password=hunter2";
    assert!(
        migrate_with(&app.database, &["--database-url", &in_query])
            .await
            .0
    );
    run(&url, "SET ROLE app_user").await.unwrap();
    let (passed, said) = migrate_with(
        &app.database,
        &["--database-url", &url.replace("hunter2", "hunter3")],
    )
    .await;
    assert!(
        !passed && said.contains("refuses the password") && !said.contains("hunter"),
        "{said}"
    );
}

#[tokio::test]
async fn doctor_names_a_log_that_keeps_text_and_a_right_that_redis_withholds() {
    let app = App::start().await;
    let Database {
        name,
        gateway_url,
        redis_url,
        ..
    } = &app.database;
    app.sql(&format!("ALTER DATABASE {name} SET log_min_duration_statement = '1h'; UPDATE pg_extension SET extversion = '0.8.3' WHERE extname = 'vector'")).await;
    let mut limited = url::Url::parse(redis_url).unwrap();
    limited
        .set_username(name)
        .and_then(|()| limited.set_password(Some("hunter2")))
        .unwrap();
    let mut user = redis::cmd("ACL");
    user.arg(&["SETUSER", name, "on", ">hunter2", "~*", "+@all", "-mget"])
        .exec_async(&mut app.redis().await)
        .await
        .unwrap();
    let (passed, said) = doctor(gateway_url, limited.as_str()).await;
    let findings = [
        "FAIL  with its log_min_duration_statement",
        "refuses MGET",
        "0.8.3 has faults",
    ];
    assert!(
        !passed && findings.iter().all(|finding| said.contains(finding)),
        "{said}"
    );
    app.sql(&format!(
        "ALTER DATABASE {name} SET log_parameter_max_length = 0"
    ))
    .await;
    assert!(doctor(gateway_url, redis_url).await.0);
}

#[tokio::test]
async fn distributing_without_citus_says_what_is_missing() {
    let database = Database::empty().await;
    run(&database.superuser_url, "CREATE EXTENSION vector")
        .await
        .unwrap();
    let (has_passed, said) = migrate_with(&database, &["--distribute"]).await;
    assert!(
        !has_passed && said.contains("CREATE EXTENSION citus"),
        "{said}"
    );
    database.discard();
}
