//! The checks on Postgres, each of which relies on those before it.

use std::time::Duration;

use anyhow::Context;
use sqlx::{ConnectOptions, Connection, PgConnection};

use super::Report;
use crate::{
    migrations,
    tenant::{connect_options, protection},
};

pub(super) async fn check(url: &str, report: &mut Report) -> anyhow::Result<()> {
    let options = connect_options(url)?;
    let mut connection = tokio::time::timeout(Duration::from_secs(10), options.connect())
        .await
        .context("no answer")??;
    versions(&mut connection, report).await?;
    if !login(&mut connection, report).await? {
        return Ok(());
    }

    let mut tx = connection.begin().await?;
    sqlx::query("SET LOCAL ROLE app_user")
        .execute(&mut *tx)
        .await?;
    let applied = sqlx::query_as("SELECT version, checksum FROM _sqlx_migrations WHERE success")
        .fetch_all(&mut *tx)
        .await?;
    if let Err(error) = migrations::check_applied(&applied) {
        report.fail(
            &error.to_string(),
            "run `memward migrate`, with the release that this database belongs to or a later one",
        );
        return Ok(());
    }
    report.pass("every migration is applied");
    let flaws = protection::examine(&mut tx).await?;
    tx.rollback().await?;
    if flaws.is_empty() {
        report.pass("app_user has no more and no fewer rights than it needs");
        report.pass(
            "every tenant table has forced row-level security, and its policies and triggers",
        );
    }
    for flaw in flaws {
        report.fail(&flaw.problem, &format!("{};", flaw.mend));
    }

    let breaches = protection::probe(&mut connection)
        .await
        .context("the cross-tenant probe did not run")?;
    if breaches.is_empty() {
        report.pass("a probe, since rolled back, could neither read nor write across orgs");
    }
    for breach in breaches {
        report.fail(&breach, "stop the gateways and mend the findings above; if there are none, restore the schema from a backup");
    }
    Ok(connection.close().await?)
}

async fn versions(connection: &mut PgConnection, report: &mut Report) -> sqlx::Result<()> {
    let (major, vector, is_recent): (i32, Option<String>, Option<bool>) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::int / 10000, extversion, string_to_array(extversion, '.')::int[] >= '{0,8}'
         FROM (SELECT) one LEFT JOIN pg_extension ON extname = 'vector'",
    ).fetch_one(connection).await?;
    if major < 16 {
        report.fail(
            &format!("Postgres {major} is too old"),
            "upgrade to 16 or later",
        );
    } else {
        report.pass(&format!("Postgres {major}"));
    }
    match vector.zip(is_recent) {
        Some((version, true)) => report.pass(&format!("pgvector {version}")),
        Some((version, false)) => report.fail(
            &format!("pgvector {version} is too old"),
            "install 0.8 or later, and run `ALTER EXTENSION vector UPDATE`",
        ),
        None => report.fail(
            "pgvector is missing",
            "install it, and run `CREATE EXTENSION vector` as a superuser",
        ),
    }
    Ok(())
}

/// Returns whether the checks can go on as `app_user`.
async fn login(connection: &mut PgConnection, report: &mut Report) -> sqlx::Result<bool> {
    let (login, is_set_up, can_become, is_privileged): (String, bool, Option<bool>, bool) = sqlx::query_as(
        "SELECT quote_ident(rolname), to_regclass('memories') IS NOT NULL, pg_has_role(to_regrole('app_user')::oid, 'SET'),
                rolsuper OR rolbypassrls OR EXISTS (
                    SELECT FROM pg_class WHERE oid = to_regclass('memories') AND pg_has_role(relowner, 'MEMBER'))
         FROM pg_roles WHERE rolname = session_user",
    ).fetch_one(connection).await?;
    if !is_set_up {
        report.fail("this database has not been set up", "run `memward migrate`");
        return Ok(false);
    }
    if can_become != Some(true) {
        report.fail(
            &format!("the login {login} cannot become app_user"),
            &format!("GRANT app_user TO {login} WITH INHERIT FALSE, SET TRUE;"),
        );
        return Ok(false);
    }
    if is_privileged {
        report.warn(
            &format!("the login {login} could bypass row-level security"),
            "give the gateway a login of its own: name a new one in MEMWARD_DATABASE_URL, and run `memward migrate`",
        );
    } else {
        report.pass(&format!(
            "the login {login} can become app_user, and cannot bypass row-level security"
        ));
    }
    Ok(true)
}
