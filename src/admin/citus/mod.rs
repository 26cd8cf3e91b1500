//! Spreads a database over the nodes of a Citus cluster, by org.

use anyhow::{Context, bail, ensure};
use sqlx::{Connection, PgConnection, query_scalar, raw_sql};

use super::{migrate::take_over, run_each};
use crate::tenant::protection::{self, Facts};

/// Distributes an up-to-date database, in one transaction. Returns how many nodes hold its orgs.
pub async fn distribute(admin_url: &str) -> anyhow::Result<i64> {
    let mut admin = take_over(admin_url).await?;
    let version =
        "SELECT split_part(extversion, '.', 1)::int FROM pg_extension WHERE extname = 'citus'";
    let version: Option<i32> = query_scalar(version).fetch_optional(&mut admin).await?;
    let version = version.context("Citus is missing: run `CREATE EXTENSION citus` in this database on every node, as a superuser")?;
    ensure!(version >= 14, "memward needs Citus 14 or later");
    let has_workers = "SELECT citus_is_coordinator() AND EXISTS (SELECT FROM pg_dist_node WHERE groupid <> 0 AND isactive)";
    let has_workers: bool = query_scalar(has_workers).fetch_one(&mut admin).await?;
    ensure!(
        has_workers,
        "this is not the coordinator of any worker; give the coordinator's URL, and add the workers with `citus_add_node`"
    );

    let mut tx = admin.begin().await?;
    prepare(&mut tx).await?;
    if !protection::is_distributed(&mut tx).await? {
        // The policies are rewritten and recorded anew, which must not approve of a tampering.
        if let Some(flaw) = protection::examine(&mut tx).await?.first() {
            bail!("{}; mend that first: {}", flaw.problem, flaw.mend);
        }
        let before = Facts::current(&mut tx).await?;
        apply(&mut tx)
            .await
            .context("the database was not distributed, and is as it was")?;
        before.record_changes(&mut tx).await?;
    }
    let nodes = query_scalar("SELECT count(*) FROM nodes('{}')")
        .fetch_one(&mut *tx)
        .await?;
    tx.commit().await?;
    admin.close().await?;
    Ok(nodes)
}

/// Readies a transaction for changes to the schema. Citus would otherwise send the workers functions
/// whose tables they do not have, or refuse the triggers.
pub(super) async fn prepare(tx: &mut PgConnection) -> sqlx::Result<()> {
    let is_distributed = protection::is_distributed(tx).await?;
    let set = "SELECT set_config('citus.enable_ddl_propagation', $1::text, true), set_config('citus.enable_unsafe_triggers', 'on', true),
                   set_config('citus.multi_shard_modify_mode', 'sequential', true), set_config('citus.shard_replication_factor', '1', true)
               FROM pg_extension WHERE extname = 'citus'";
    sqlx::query(set)
        .bind(is_distributed)
        .execute(tx)
        .await
        .map(drop)
}

/// Gives the schema the forms that Citus needs. It is run again after every later migration.
pub(super) async fn apply(tx: &mut PgConnection) -> sqlx::Result<()> {
    for script in [
        include_str!("functions.sql"),
        include_str!("checks.sql"),
        include_str!("tables.sql"),
    ] {
        raw_sql(script).execute(&mut *tx).await?;
    }
    // Citus logs in to the workers as app_user, whoever logged in here. So the list of logins is kept by the right to connect.
    let rights = "SELECT format(unnest('{REVOKE CONNECT ON DATABASE %I FROM PUBLIC, GRANT CONNECT ON DATABASE %I TO app_user}'::text[]), current_database())
        UNION ALL SELECT 'ALTER ROLE app_user LOGIN' FROM pg_roles WHERE rolname = 'app_user' AND NOT rolcanlogin
        UNION ALL SELECT 'SET LOCAL citus.enable_ddl_propagation = off'
        UNION ALL SELECT format(CASE WHEN rolname = ANY(gateway_logins()) THEN 'GRANT CONNECT ON DATABASE %I TO %I' ELSE 'REVOKE CONNECT ON DATABASE %I FROM %I' END, datname, rolname)
            FROM pg_roles r, pg_database WHERE datname = current_database() AND rolname <> 'app_user'
                AND (rolname = ANY(gateway_logins()) OR (pg_has_role(r.oid, 'app_user', 'MEMBER') AND NOT pg_has_role(r.oid, datdba, 'USAGE')))
        UNION ALL SELECT 'SET LOCAL citus.enable_ddl_propagation = on'";
    run_each(tx, query_scalar(rights)).await
}

/// Does on the shards what `resize_vectors` could do only on the coordinator. It must have committed.
pub(super) async fn keep_vectors_in_rows(admin: &mut PgConnection) -> sqlx::Result<()> {
    if protection::is_distributed(admin).await? {
        let on_shards =
            "SELECT FROM unnest('{memories, memory_revisions, memory_vectors}'::regclass[]) whole,
            run_command_on_shards(whole, 'ALTER TABLE %s ALTER embedding SET STORAGE MAIN', false)";
        raw_sql(on_shards).execute(admin).await?;
    }
    Ok(())
}
