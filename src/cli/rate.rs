//! `memward org rate`.

use serde_json::json;
use uuid::Uuid;

use super::{print_record, settings::Database};
use crate::org::rates;

#[derive(clap::Args)]
pub struct Args {
    /// The org's id
    org: Uuid,
    /// Requests a second, over all gateways together
    #[arg(long, value_name = "N", required_unless_present = "unlimited", value_parser = clap::value_parser!(u32).range(1..))]
    per_second: Option<u32>,
    /// Lift the limit
    #[arg(long, conflicts_with = "per_second")]
    unlimited: bool,
    /// Limit only the key with this id, and the tokens that it issues
    #[arg(long, value_name = "ID")]
    key: Option<Uuid>,
    #[command(flatten)]
    database: Database,
}

pub async fn run(
    Args {
        org,
        per_second,
        key,
        database,
        ..
    }: Args,
) -> anyhow::Result<()> {
    let tenancy = database.tenancy().await?;
    let rates = rates::set(&tenancy.system(org), key, per_second).await?;
    tenancy.close().await;
    print_record(&json!(rates), true)
}
