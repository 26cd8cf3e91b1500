//! What an operator does with the admin URL, as the tables' owner. No gateway holds that login.

mod citus;
#[cfg(feature = "dev-stack")]
pub mod demo;
pub mod doctor;
mod logins;
mod migrate;
pub mod reembed;
mod rewrap;

use anyhow::Context;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Postgres, postgres::PgArguments, query::QueryScalar};
use sqlx::{ConnectOptions, Connection, PgConnection};

use crate::erasure::Receipt;
use crate::tenant::connect_options;

pub use self::{
    citus::distribute,
    logins::Logins,
    migrate::{Migrated, migrate},
    rewrap::rewrap,
};

async fn connect(url: &str) -> anyhow::Result<PgConnection> {
    let options = connect_options(url)?;
    let connecting = tokio::time::timeout(std::time::Duration::from_secs(10), options.connect());
    let connected = connecting
        .await
        .context("Postgres did not answer within 10 seconds")?;
    let mut admin = connected.context("cannot connect to Postgres with the admin URL")?;
    find_pgvector(&mut admin).await?;
    Ok(admin)
}

/// Puts pgvector's schema on the session's search path, if it is not there.
async fn find_pgvector(admin: &mut PgConnection) -> sqlx::Result<()> {
    let set = "SELECT set_config('search_path', concat(current_setting('search_path'), ', ', extnamespace::regnamespace), false)
               FROM pg_extension WHERE extname = 'vector' AND to_regtype('halfvec') IS NULL";
    sqlx::raw_sql(set).execute(admin).await.map(drop)
}

/// Runs the statements that a query writes, which is how names get quoted.
async fn run_each(
    admin: &mut PgConnection,
    statements: QueryScalar<'_, Postgres, String, PgArguments>,
) -> sqlx::Result<()> {
    for statement in statements.fetch_all(&mut *admin).await? {
        sqlx::raw_sql(AssertSqlSafe(statement))
            .execute(&mut *admin)
            .await?;
    }
    Ok(())
}

/// Every erasure, oldest first. A receipt leaves out the subject that an unfinished row holds in clear.
pub async fn receipts(admin_url: &str) -> anyhow::Result<Vec<Receipt>> {
    let all = "SELECT to_json(e) FROM erasures e ORDER BY started_at, id";
    Ok(serde_json::from_value(
        across_orgs(admin_url, all).await?.into(),
    )?)
}

async fn across_orgs(admin_url: &str, query: &'static str) -> anyhow::Result<Vec<Value>> {
    let mut admin = connect(admin_url).await?;
    let rows = sqlx::query_scalar(query).fetch_all(&mut admin).await.context("cannot read the tables; the admin login must own them, and `memward migrate` must have run")?;
    admin.close().await?;
    Ok(rows)
}
