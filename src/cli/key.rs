//! `memward key`.

use serde_json::json;
use uuid::Uuid;

use super::{print_record, settings::Database};
use crate::{
    access::keys::{self, NewKey},
    tenant::{ActorId, Binding, Scopes},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an API key for an org. It is shown this once
    Create(Create),
}

#[derive(clap::Args)]
pub struct Create {
    /// The org's id
    #[arg(long, value_name = "ID")]
    org: Uuid,
    /// What the key is for
    #[arg(long, default_value = "unnamed")]
    name: String,
    /// What the key may do, with commas between
    #[arg(
        long,
        alias = "scope",
        value_delimiter = ',',
        default_value = "memory:read,memory:write"
    )]
    scopes: Vec<String>,
    /// Bind the key to the agent with this id
    #[arg(long, value_name = "ID")]
    agent: Option<Uuid>,
    /// Bind the key to this end user
    #[arg(long, value_name = "ID")]
    actor: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create(Create {
            org,
            name,
            scopes,
            agent,
            actor,
            json,
            database,
        }) => {
            let actor = actor
                .map(|actor| ActorId::parse("--actor", &actor))
                .transpose()?;
            let new = NewKey {
                name,
                scopes: Scopes::parse(&scopes)?,
                binding: Binding { agent, actor },
            };
            let tenancy = database.tenancy().await?;
            let key = keys::create(&tenancy.system(org), &new).await?;
            tenancy.close().await;
            print_record(
                &json!({"id": key.id, "name": new.name, "scopes": new.scopes.names(), "apiKey": key.reveal()}),
                json,
            )
        }
    }
}
