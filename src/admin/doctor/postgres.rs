//! The checks on Postgres, each of which relies on those before it.

use super::exposure;
use crate::tenant::{SecretKeys, secret_check};
use std::time::Duration;

use anyhow::Context;
use sqlx::{ConnectOptions, Connection, PgConnection};

use super::Report;
use crate::{
    migrations,
    tenant::{connect_options, protection},
};

pub(super) async fn check(
    url: &str,
    keys: Option<&SecretKeys>,
    report: &mut Report,
) -> anyhow::Result<()> {
    let options = connect_options(url)?;
    let mut connection = tokio::time::timeout(Duration::from_secs(10), options.connect())
        .await
        .context("no answer")??;
    versions(&mut connection, report).await?;
    exposure::transport(&options, report);
    exposure::logging(&mut connection, report).await?;
    exposure::administrators(&mut connection, report).await?;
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
    let logins = sqlx::query_scalar(
        "SELECT coalesce(nullif(array_to_string(gateway_logins(), ', '), ''), 'none')",
    );
    let logins: String = logins.fetch_one(&mut *tx).await?;
    if let Some(keys) = keys {
        match secret_check::verify(&mut tx, keys).await {
            Ok(_) => report.pass("the secret keys are this database's"),
            Err(error) => report.fail(&error.to_string(), "set MEMWARD_SECRET_KEYS"),
        }
    }
    tx.rollback().await?;
    if flaws.is_empty() {
        report.pass(&format!(
            "beside the owner, only these logins reach the data: {logins}"
        ));
        report.pass("app_user has no more and no fewer rights than it needs");
        report.pass(
            "every tenant table has forced row-level security, and its policies and triggers",
        );
    }
    for flaw in flaws {
        report.flaw(&flaw);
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
    let (major, vector, parts): (i32, Option<String>, Option<Vec<i32>>) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::int / 10000, extversion, string_to_array(extversion, '.')::int[]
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
    match vector.zip(parts) { Some((version, parts)) if parts >= vec![0, 8, 4] => report.pass(&format!("pgvector {version}")),
        Some((version, parts)) if parts >= vec![0, 8] => report.warn(&format!("pgvector {version} has faults in the vacuum of HNSW indexes, which large agents use"), "install 0.8.4 or later, and run `ALTER EXTENSION vector UPDATE`"),
Some((version, _)) => report.fail(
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
    if let Some(flaw) = protection::obstacle(connection).await? {
        report.flaw(&flaw);
        return Ok(false);
    }
    if protection::is_privileged(connection).await? {
        report.warn("the login could bypass row-level security", "give the gateway a login of its own: name a new one in MEMWARD_DATABASE_URL, and run `memward migrate`");
    } else {
        report.pass("the login can become app_user, and cannot bypass row-level security");
    }
    Ok(true)
}
