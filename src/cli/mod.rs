//! The commands: their arguments, and what they print.

mod audit;

#[cfg(feature = "dev-stack")]
mod dev;
mod dev_file;
mod doctor;
mod export;
mod import;
mod key;
mod logging;
mod migrate;
mod org;
mod rate;
mod reembed;

mod secrets;
mod serve;
mod settings;
mod target;
mod traces;
mod transport;

use std::io::Write;

use clap::Parser;

/// Long-term memory for AI agents: many tenants on one Postgres, behind one GraphQL endpoint.
#[derive(Parser)]
#[command(name = "memward", version)]
enum Command {
    /// Install and start Postgres and Redis, make a demo org, and serve
    #[cfg(feature = "dev-stack")]
    Dev(dev::Args),
    /// Serve GraphQL from your own Postgres and Redis
    Serve(serve::Args),
    /// Set up or upgrade the database
    Migrate(migrate::Args),
    /// Switch to another embedding model
    Reembed(reembed::Args),
    /// Check that a deployment keeps its tenants apart
    Doctor(doctor::Args),
    /// Manage orgs
    #[command(subcommand)]
    Org(org::Command),
    /// Manage API keys
    #[command(subcommand)]
    Key(key::Command),
    /// Store a file of memories through the API
    Import(import::Args),
    /// Check an org's audit log
    #[command(subcommand)]
    Audit(audit::Command),
    /// Write out an org, an agent or an end user as JSON Lines
    Export(export::Args),
    /// Rotate MEMWARD_SECRET_KEYS
    #[command(subcommand)]
    Secrets(secrets::Command),
    /// Print the GraphQL schema
    Schema,
}

/// Runs the command that the process was started with.
// Were it async to its caller, the binary would compile every command's future a second time.
#[tokio::main]
pub async fn run() -> anyhow::Result<()> {
    match Command::parse() {
        #[cfg(feature = "dev-stack")]
        Command::Dev(args) => dev::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Migrate(args) => migrate::run(args).await,
        Command::Reembed(args) => reembed::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Org(command) => org::run(command).await,
        Command::Key(command) => key::run(command).await,
        Command::Import(args) => import::run(args).await,
        Command::Audit(command) => audit::run(command).await,
        Command::Export(args) => export::run(args).await,
        Command::Secrets(command) => secrets::run(command).await,
        Command::Schema => Ok(std::io::stdout().write_all(crate::graphql::sdl().as_bytes())?),
    }
}

/// Prints an object as one line of JSON, or as a `name: value` line for each field.
fn print_record(record: &serde_json::Value, as_json: bool) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    if as_json {
        return Ok(writeln!(out, "{record}")?);
    }
    for (name, value) in record
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
    {
        // JSON's escapes keep control characters in a name from reaching the terminal.
        writeln!(out, "{name}: {}", value.to_string().trim_matches('"'))?;
    }
    Ok(())
}
