//! Sets up or upgrades a database.

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use sqlx::migrate::MigrateError;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::embed::ModelInfo;
use crate::migrations;
use crate::tenant::connect_options;

/// Brings the database up to date, and returns the model that it records: `model`, if it had none.
/// Any number of these may run at once.
pub async fn migrate(
    admin_url: &str,
    gateway_url: Option<&str>,
    model: &ModelInfo,
) -> anyhow::Result<ModelInfo> {
    let mut admin = super::connect(admin_url).await?;
    ensure!(
        admin
            .server_version_num()
            .is_none_or(|version| version >= 160_000),
        "memward needs Postgres 16 or later"
    );
    // Held until this connection closes. Nothing that a later run does can overlap with this one.
    sqlx::raw_sql("SELECT pg_advisory_lock(3, 0)")
        .execute(&mut admin)
        .await?;
    install_pgvector(&mut admin).await?;
    // Functions take their search path from here, so it is made explicit, with temporary tables last.
    sqlx::raw_sql("SELECT set_config('search_path', string_agg(quote_ident(name), ', ') || ', pg_temp', false) FROM unnest(current_schemas(false)) name")
        .execute(&mut admin)
        .await?;
    let mut tx = admin.begin().await?;
    let before = crate::tenant::protection::Facts::current(&mut tx).await?;
    match migrations::migrator().run(&mut *tx).await {
        Err(MigrateError::VersionMissing(version)) => bail!(
            "this database is newer than this memward: it has migration {version}. Use a later memward"
        ),
        outcome => outcome.context("a migration failed; the admin login must own the database and have CREATEROLE, with ADMIN on app_user if that exists")?,
    }
    before.record_changes(&mut tx).await?;
    tx.commit().await?;
    let recorded = record_model(&mut admin, model).await?;
    if let Some(url) = gateway_url {
        admit_login(&mut admin, url)
            .await
            .context("cannot set up the gateway's login")?;
    }
    admin.close().await?;
    Ok(recorded)
}

async fn install_pgvector(admin: &mut PgConnection) -> anyhow::Result<()> {
    sqlx::raw_sql("CREATE EXTENSION IF NOT EXISTS vector")
        .execute(&mut *admin)
        .await
        .context("pgvector is missing: install it, and run `CREATE EXTENSION vector` in this database as a superuser")?;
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
                "ALTER TABLE {table} ALTER embedding TYPE halfvec({}), ALTER embedding SET STORAGE MAIN",
                model.dimension
            );
            sqlx::raw_sql(AssertSqlSafe(resize))
                .execute(&mut *tx)
                .await?;
        }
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

/// Makes the gateway's login if it is missing, and lets it become `app_user` and nothing more.
async fn admit_login(admin: &mut PgConnection, gateway_url: &str) -> anyhow::Result<()> {
    let login = connect_options(gateway_url)?.get_username().to_owned();
    let url = url::Url::parse(gateway_url)?;
    let password = url
        .password()
        .map(|password| percent_decode_str(password).decode_utf8())
        .transpose()?;
    let statements: Vec<String> = sqlx::query_scalar(
        "SELECT format('CREATE ROLE %I LOGIN NOINHERIT PASSWORD %L IN ROLE app_user', $1::text, $2::text)
         WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)
         UNION ALL
         SELECT format('GRANT app_user TO %I WITH INHERIT FALSE, SET TRUE', rolname)
         FROM pg_roles WHERE rolname = $1 AND NOT pg_has_role(oid, 'app_user', 'SET')",
    )
    .bind(login)
    .bind(password.as_deref())
    .fetch_all(&mut *admin)
    .await?;
    for statement in statements {
        sqlx::raw_sql(AssertSqlSafe(statement))
            .execute(&mut *admin)
            .await?;
    }
    Ok(())
}
