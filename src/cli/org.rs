//! `memward org`.

mod account;
mod erase;

use serde_json::json;
use uuid::Uuid;

use super::print_record;
use super::settings::Database;
use crate::access::orgs;
use crate::access::sign_up::sign_up;
use crate::org::allowlist;
use crate::tenant::{OPERATORS, OrgSettings, parse_region};
use crate::text::Language;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an org, and print its first API key, which has every scope an org may hold
    Create(Create),
    /// Empty the address list of an org that has locked itself out
    ClearAllowlist {
        /// The org's id
        id: Uuid,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        database: Database,
    },
    /// Limit the requests a second of an org, or of one of its keys
    Rate(super::rate::Args),
    /// List the orgs, oldest first
    List(account::List),
    /// Rename, suspend or resume an org, or set its quota
    Update(account::Update),
    /// Print what an org has used
    Usage(account::Usage),
    /// Erase an org from Postgres and Redis, its keys and audit log included, and print the receipt
    Erase(erase::Erase),
    /// Print every erasure's receipt as JSON Lines, to keep apart from the backups
    Receipts(erase::Receipts),
    /// After restoring a backup, repeat the erasures that it has no receipt for
    RepeatErasures(erase::Repeat),
}

#[derive(clap::Args)]
pub struct Create {
    name: String,
    /// The language that its text is stemmed in, or `none`
    #[arg(long, default_value = "english", value_parser = language)]
    language: Language,
    /// Its home: only gateways in this region will serve it. It cannot be changed [default: none]
    #[arg(long, env = "MEMWARD_REGION", value_name = "NAME", value_parser = parse_region)]
    region: Option<String>,
    /// Your own id for this customer, which never makes a second org
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

fn language(name: &str) -> Result<Language, String> {
    Language::from_name(name).ok_or_else(|| {
        format!(
            "not one of {}",
            Language::ALL.map(Language::name).join(", ")
        )
    })
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Rate(args) => super::rate::run(args).await,
        Command::List(args) => account::list(args).await,
        Command::Update(args) => account::update(args).await,
        Command::Usage(args) => account::usage(args).await,
        Command::Erase(args) => erase::erase(args).await,
        Command::Receipts(args) => erase::receipts(args).await,
        Command::RepeatErasures(args) => erase::repeat(args).await,
        Command::ClearAllowlist { id, json, database } => {
            let tenancy = database.tenancy().await?;
            allowlist::set(&tenancy.system(id), &Default::default()).await?;
            tenancy.close().await;
            print_record(&json!({"id": id, "allowedCidrs": []}), json)
        }
        Command::Create(Create {
            name,
            language,
            region,
            external_id,
            json,
            database,
        }) => {
            let tenancy = database.tenancy().await?;
            let settings = OrgSettings {
                language,
                region,
                ..Default::default()
            };
            let key = match external_id {
                None => orgs::create(&tenancy.system(Uuid::new_v4()), &name, &settings).await?,
                Some(id) => {
                    let made = sign_up(&tenancy.system(OPERATORS), &id, &name, &settings).await?;
                    made.key.ok_or_else(|| anyhow::anyhow!("org {} already has this external id; `memward key create` makes it another key", made.org))?
                }
            };
            tenancy.close().await;
            print_record(
                &json!({"id": key.org, "name": name, "apiKey": key.reveal()}),
                json,
            )
        }
    }
}
