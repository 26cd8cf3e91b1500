//! Switches a database to another embedding model.
//!
//! New vectors gather in a column beside the old ones, which stay until one last transaction swaps
//! them. So a run that stops anywhere has lost nothing, and the next one goes on from there.

mod rows;

use anyhow::{Context, bail, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use self::rows::{Done, TABLES};
use crate::embed::{Embedder, ModelInfo};
use crate::migrations;
use crate::tenant::{Tenancy, TenancySettings};

/// The sole right to change the database's model, until it is dropped.
pub struct Switch {
    admin: PgConnection,
    /// For the orgs' audit logs.
    tenancy: Tenancy,
    current: ModelInfo,
    unfinished: Option<ModelInfo>,
}

impl Switch {
    pub async fn open(admin_url: &str) -> anyhow::Result<Self> {
        let mut admin = super::connect(admin_url).await?;
        let (current, unfinished) = take_over(&mut admin).await?;
        let settings = TenancySettings {
            database_url: admin_url.into(),
            pool_size: 1,
            redis_url: None,
            secret_keys: Default::default(),
            access: Default::default(),
            search_memory_mb: 0,
        };
        Ok(Self {
            admin,
            tenancy: Tenancy::open(settings, Default::default()).await?,
            current,
            unfinished,
        })
    }

    /// Gives up an unfinished switch, and returns the model that stays.
    pub async fn abandon(mut self) -> anyhow::Result<ModelInfo> {
        ensure!(self.unfinished.is_some(), "no switch is under way");
        end_switch(&mut self.admin, None)
            .await
            .map(|()| self.current)
    }

    /// Gives every text a vector from `embedder`, which becomes the database's model if it is not.
    pub async fn to(mut self, embedder: &Embedder) -> anyhow::Result<Done> {
        let (admin, target) = (&mut self.admin, embedder.model());
        if let Some(other) = self.unfinished.as_ref().filter(|other| *other != target) {
            bail!(
                "a switch to {other} is unfinished: give that model's settings to go on with it, \
                 or run `memward reembed --abandon` first"
            );
        }
        // A mistyped setting must not put the gateways out of service.
        (rows::embed_patiently(embedder, &["memward".into()]).await)
            .context("the new model does not work, and nothing was changed")?;
        let is_switch = *target != self.current;
        if is_switch && self.unfinished.is_none() {
            begin_switch(admin, target).await?;
        }
        let column = if is_switch {
            "next_embedding"
        } else {
            "embedding"
        };
        let done = (rows::fill(admin, &self.tenancy, embedder, column).await)
            .context("stopped early with nothing lost; run the same command to go on")?;
        if is_switch {
            eprintln!("Swapping the vectors and rebuilding the indexes.");
            end_switch(admin, Some(target)).await?;
        }
        Ok(done)
    }
}

/// Shuts out migrations and other runs, and returns the current model and any unfinished target.
async fn take_over(admin: &mut PgConnection) -> anyhow::Result<(ModelInfo, Option<ModelInfo>)> {
    let (is_alone, is_owner): (bool, Option<bool>) = sqlx::query_as(
        "SELECT pg_try_advisory_lock(3, 0),
                (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass('memories'))",
    )
    .fetch_one(&mut *admin)
    .await?;
    // Row-level security would show any other login no rows, which would look like a finished job.
    ensure!(
        is_owner.context("this database has not been set up; run `memward migrate`")?,
        "this command needs the tables' owner: set MEMWARD_ADMIN_DATABASE_URL"
    );
    ensure!(
        is_alone,
        "another `memward reembed` or `memward migrate` is running on this database"
    );
    let applied = sqlx::query_as("SELECT version, checksum FROM _sqlx_migrations WHERE success");
    migrations::check_applied(&applied.fetch_all(&mut *admin).await?)?;
    let (name, dimension, next_name, next_dimension): (String, i32, Option<String>, Option<i32>) =
        sqlx::query_as("SELECT name, dimension, next_name, next_dimension FROM embedding_model")
            .fetch_optional(admin)
            .await?
            .context("this database records no embedding model; run `memward migrate`")?;
    let model = |(name, dimension): (String, i32)| ModelInfo {
        name,
        dimension: dimension as usize,
    };
    Ok((
        model((name, dimension)),
        next_name.zip(next_dimension).map(model),
    ))
}

/// Waits out every transaction that has passed `require_model`, and holds off new ones.
const LOCK: &str = "SET LOCAL statement_timeout = 0; LOCK TABLE embedding_model";

async fn begin_switch(admin: &mut PgConnection, target: &ModelInfo) -> anyhow::Result<()> {
    let mut tx = admin.begin().await?;
    super::citus::prepare(&mut tx).await?;
    sqlx::raw_sql(LOCK).execute(&mut *tx).await?;
    sqlx::query("UPDATE embedding_model SET next_name = $1, next_dimension = $2")
        .bind(&target.name)
        .bind(target.dimension as i32)
        .execute(&mut *tx)
        .await?;
    for table in TABLES {
        let add = format!(
            "ALTER TABLE {} ADD next_embedding halfvec({})",
            table.name, target.dimension
        );
        sqlx::raw_sql(AssertSqlSafe(add)).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}

/// Makes the gathered vectors the stored ones, or with no `target` throws them away.
async fn end_switch(admin: &mut PgConnection, target: Option<&ModelInfo>) -> anyhow::Result<()> {
    let mut steps = vec![LOCK.to_owned()];
    for table in TABLES.map(|table| table.name) {
        if let Some(ModelInfo { dimension, .. }) = target {
            steps.push(format!(
                "ALTER TABLE {table} ALTER passages TYPE halfvec[] USING NULL"
            ));
            steps.push(format!(
                "CALL resize_vectors('{table}', {dimension}, 'next_embedding')"
            ));
        }
        steps.push(format!("ALTER TABLE {table} DROP next_embedding"));
    }
    if target.is_some() {
        steps.push("CALL rebuild_vector_index()".into());
        // The gateways give long texts their further passages again, once they are back.
        steps.push(format!(
            "CALL rescan_every_org({}); UPDATE reprocessing SET reindex = true",
            crate::pii::VERSION
        ));
        steps
            .push("UPDATE embedding_model SET name = next_name, dimension = next_dimension".into());
    }
    steps.push("UPDATE embedding_model SET next_name = NULL, next_dimension = NULL".into());
    let mut tx = admin.begin().await?;
    super::citus::prepare(&mut tx).await?;
    // One at a time, because Citus sends a worker the whole message that a change came in.
    for step in steps {
        sqlx::raw_sql(AssertSqlSafe(step)).execute(&mut *tx).await?;
    }
    tx.commit().await?;
    Ok(super::citus::keep_vectors_in_rows(admin).await?)
}
