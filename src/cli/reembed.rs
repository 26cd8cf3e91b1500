//! `memward reembed`.
//!
//! New vectors gather in a column beside the old ones, which stay until one last transaction swaps
//! them. So a run that stops anywhere has lost nothing, and the next one goes on from there.

use anyhow::{Context, bail, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use uuid::Uuid;

use super::{
    migrate::connect_admin,
    reembed_rows::{self, TABLES},
    settings::{Database, Embedding},
};
use crate::{embed::ModelInfo, migrations};

#[derive(clap::Args)]
#[command(
    after_help = "Give the new model's settings. With those of the current model, it only fills in vectors that are missing."
)]
pub struct Args {
    /// Give up an unfinished switch, and keep the current model
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    embedding: Embedding,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let mut admin = connect_admin(&args.database.admin_url()?).await?;
    let (current, unfinished) = take_over(&mut admin).await?;
    if args.abandon {
        ensure!(unfinished.is_some(), "no switch is under way");
        end_switch(&mut admin, None).await?;
        println!("The switch is abandoned. The vectors come from {current}.");
        return Ok(());
    }
    let target = args.embedding.model();
    if let Some(other) = unfinished.as_ref().filter(|other| **other != target) {
        bail!(
            "a switch to {other} is unfinished: give that model's settings to go on with it, \
             or run `memward reembed --abandon` first"
        );
    }
    let embedder = args.embedding.embedder().await?;
    // A mistyped setting must not put the gateways out of service.
    (embedder.embed_query(Uuid::nil(), "memward").await)
        .context("the new model does not work, and nothing was changed")?;

    let is_switch = target != current;
    if is_switch && unfinished.is_none() {
        begin_switch(&mut admin, &target).await?;
    }
    let column = if is_switch {
        "next_embedding"
    } else {
        "embedding"
    };
    let done = (reembed_rows::fill(&mut admin, &embedder, column).await)
        .context("stopped early with nothing lost; run the same command to go on")?;
    if is_switch {
        eprintln!("Swapping the vectors and rebuilding the indexes.");
        end_switch(&mut admin, Some(&target)).await?;
    }
    println!(
        "The vectors come from {target}. Embedded in this run: {}. Quarantined or withheld, and left without one: {}.",
        done.embedded, done.withheld
    );
    Ok(())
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
        // Changing the type in place keeps, and rebuilds, every index on the column.
        steps.extend(target.map(|ModelInfo { dimension, .. }| {
            format!(
                "ALTER TABLE {table} ALTER embedding TYPE halfvec({dimension}) USING next_embedding,
                     ALTER embedding SET STORAGE MAIN"
            )
        }));
        steps.push(format!("ALTER TABLE {table} DROP next_embedding"));
    }
    if target.is_some() {
        steps
            .push("UPDATE embedding_model SET name = next_name, dimension = next_dimension".into());
    }
    steps.push("UPDATE embedding_model SET next_name = NULL, next_dimension = NULL".into());
    let mut tx = admin.begin().await?;
    (sqlx::raw_sql(AssertSqlSafe(steps.join("; "))).execute(&mut *tx)).await?;
    Ok(tx.commit().await?)
}
