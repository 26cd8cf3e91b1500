//! `memward org`.

use serde_json::json;
use uuid::Uuid;

use super::{print_record, settings::Database};
use crate::{access::orgs, tenant::OrgSettings, text::Language};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an org, and print its first API key, which has every scope an org may hold
    Create(Create),
}

#[derive(clap::Args)]
pub struct Create {
    name: String,
    /// The language that its text is stemmed in, or `none`
    #[arg(long, default_value = "english", value_parser = language)]
    language: Language,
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
        Command::Create(Create {
            name,
            language,
            json,
            database,
        }) => {
            let tenancy = database.tenancy().await?;
            let key = orgs::create(
                &tenancy.system(Uuid::new_v4()),
                &name,
                &OrgSettings {
                    language,
                    ..Default::default()
                },
            )
            .await?;
            tenancy.close().await;
            print_record(
                &json!({"id": key.org, "name": name, "apiKey": key.reveal()}),
                json,
            )
        }
    }
}
