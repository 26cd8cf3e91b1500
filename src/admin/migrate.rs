//! Sets up or upgrades a database.

use super::citus;
use super::logins::{self, Logins};
use crate::tenant::protection::{self, Facts};
use anyhow::{Context, bail, ensure};
use sqlx::migrate::MigrateError;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::embed::ModelInfo;
use crate::migrations;

const RIGHTS: &str = "the admin login must own the database and have CREATEROLE, with ADMIN on app_user if that exists";

/// What a database has once it is up to date.
#[derive(Debug)]
pub struct Migrated {
    pub model: ModelInfo,
    /// Those that may reach its data, beside the owner.
    pub logins: Vec<String>,
}

/// Brings the database up to date. It records `model` if it had none.
/// Any number of these may run at once.
pub async fn migrate(
    admin_url: &str,
    logins: &Logins<'_>,
    model: &ModelInfo,
) -> anyhow::Result<Migrated> {
    let mut admin = take_over(admin_url).await?;
    logins::join_app_user(&mut admin).await.context(RIGHTS)?;
    let running = logins::of_running_gateways(&mut admin).await?;
    logins.prepare(&mut admin, admin_url).await?;

    let mut tx = admin.begin().await?;
    citus::prepare(&mut tx).await?;
    let before = Facts::current(&mut tx).await?;
    match migrations::migrator().run(&mut *tx).await {
        Err(MigrateError::VersionMissing(version)) => bail!(
            "this database is newer than this memward: it has migration {version}. Use a later memward"
        ),
        outcome => outcome.context(RIGHTS).context("a migration failed")?,
    }
    let logins = logins.save(&mut tx, running).await?;
    if protection::is_distributed(&mut tx).await? {
        citus::apply(&mut tx).await?;
    }
    before.record_changes(&mut tx).await?;
    open_pgvector(&mut tx).await?;
    tx.commit().await?;
    let model = record_model(&mut admin, model).await?;
    admin.close().await?;
    Ok(Migrated { model, logins })
}

/// A connection that alone may change the schema, until it closes.
pub(super) async fn take_over(admin_url: &str) -> anyhow::Result<PgConnection> {
    let mut admin = super::connect(admin_url).await?;
    ensure!(
        admin
            .server_version_num()
            .is_none_or(|version| version >= 160_000),
        "memward needs Postgres 16 or later"
    );
    sqlx::raw_sql("SELECT pg_advisory_lock(3, 0)")
        .execute(&mut admin)
        .await?;
    install_pgvector(&mut admin).await?;
    // Functions take their search path from here, so it is made explicit, with temporary tables last.
    sqlx::raw_sql("SELECT set_config('search_path', string_agg(quote_ident(name), ', ') || ', pg_temp', false) FROM unnest(current_schemas(false)) name")
        .execute(&mut admin)
        .await?;
    Ok(admin)
}

async fn install_pgvector(admin: &mut PgConnection) -> anyhow::Result<()> {
    // Citus would refuse `IF NOT EXISTS` to a login that does not own the extension.
    let create = "SELECT 'CREATE EXTENSION vector' WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector')";
    super::run_each(admin, sqlx::query_scalar(create))
        .await
        .context("pgvector is missing: install it, and run `CREATE EXTENSION vector` in this database as a superuser")?;
    super::find_pgvector(admin).await?;
    let is_recent: bool = sqlx::query_scalar("SELECT string_to_array(extversion, '.')::int[] >= '{0,8}' FROM pg_extension WHERE extname = 'vector'")
        .fetch_one(admin)
        .await?;
    ensure!(
        is_recent,
        "memward needs pgvector 0.8 or later: install it, and run `ALTER EXTENSION vector UPDATE`"
    );
    Ok(())
}

async fn record_model(admin: &mut PgConnection, model: &ModelInfo) -> anyhow::Result<ModelInfo> {
    let mut tx = admin.begin().await?;
    citus::prepare(&mut tx).await?;
    let inserted = sqlx::query(
        "INSERT INTO embedding_model (name, dimension) VALUES ($1, $2) ON CONFLICT DO NOTHING",
    )
    .bind(&model.name)
    .bind(model.dimension as i32)
    .execute(&mut *tx)
    .await?;
    if inserted.rows_affected() == 1 {
        for table in ["memories", "memory_revisions"] {
            let resize = format!(
                "CALL resize_vectors('{table}', {}, 'embedding')",
                model.dimension
            );
            sqlx::raw_sql(AssertSqlSafe(resize))
                .execute(&mut *tx)
                .await?;
        }
        sqlx::raw_sql("CALL rebuild_vector_index()")
            .execute(&mut *tx)
            .await?;
    }
    let (name, dimension): (String, i32) =
        sqlx::query_as("SELECT name, dimension FROM embedding_model")
            .fetch_one(&mut *tx)
            .await?;
    tx.commit().await?;
    Ok(ModelInfo {
        name,
        dimension: dimension as usize,
    })
}

/// Lets `app_user` into pgvector's schema. If the admin login cannot, `doctor` and `serve` say who must.
async fn open_pgvector(admin: &mut PgConnection) -> sqlx::Result<()> {
    let grant = "SELECT format('GRANT USAGE ON SCHEMA %s TO app_user', extnamespace::regnamespace) FROM pg_extension
                 WHERE extname = 'vector' AND NOT has_schema_privilege('app_user', extnamespace, 'USAGE')";
    super::run_each(admin, sqlx::query_scalar(grant)).await
}
