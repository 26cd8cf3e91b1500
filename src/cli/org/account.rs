//! `memward org list`, `update` and `usage`.

use std::io::Write;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    access::accounts::{self, Change},
    cli::{print_record, settings::Database},
    iso8601,
    org::usage::Period,
    page::Window,
    tenant::{OPERATORS, Timed},
};

#[derive(clap::Args)]
pub struct List {
    /// Only the org that was made with this id
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Update {
    /// The org's id
    id: Uuid,
    /// Rename it
    #[arg(long, group = "change")]
    name: Option<String>,
    /// Shut its callers out. Its data is kept
    #[arg(long, group = "change", conflicts_with = "resume")]
    suspend: bool,
    /// Let its callers back in
    #[arg(long, group = "change")]
    resume: bool,
    /// The most memories that it may store
    #[arg(long, value_name = "N", group = "change", conflicts_with = "no_quota")]
    max_memories: Option<u32>,
    /// Let it store any number
    #[arg(long, group = "change")]
    no_quota: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Usage {
    /// The org's id
    id: Uuid,
    /// The first day, in UTC [default: the org's first]
    #[arg(long, value_name = "DATE", value_parser = time)]
    from: Option<DateTime<Utc>>,
    /// The day after the last [default: tomorrow]
    #[arg(long, value_name = "DATE", value_parser = time)]
    to: Option<DateTime<Utc>>,
    /// Print JSON, with each day
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

fn time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    iso8601::parse(text).ok_or("write it like 2026-05-01")
}

pub(super) async fn list(
    List {
        external_id,
        json,
        database,
    }: List,
) -> anyhow::Result<()> {
    let (tenancy, mut orgs) = (database.tenancy().await?, Vec::new());
    let mut window = Window::FIRST_FULL_PAGE;
    loop {
        let page =
            accounts::list(&tenancy.system(OPERATORS), external_id.as_deref(), &window).await?;
        orgs.extend(page.items);
        window.after = orgs.last().map(|org| Timed(org.created_at, org.id));
        if !page.has_next {
            break;
        }
    }
    tenancy.close().await;
    let mut out = std::io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", json!(orgs))?);
    }
    for org in orgs {
        // Names keep JSON's escapes, so that no control character reaches the terminal.
        let external_id = org
            .external_id
            .map(|id| format!("  {}", json!(id)))
            .unwrap_or_default();
        let state = if org.suspended { "  suspended" } else { "" };
        writeln!(
            out,
            "{}  {}  {}{external_id}{state}",
            org.id,
            org.created_at.date_naive(),
            json!(org.name)
        )?;
    }
    Ok(())
}

pub(super) async fn update(args: Update) -> anyhow::Result<()> {
    let change = Change {
        name: args.name,
        suspended: (args.suspend || args.resume).then_some(args.suspend),
        max_memories: (args.no_quota || args.max_memories.is_some()).then_some(args.max_memories),
        ..Change::default()
    };
    let tenancy = args.database.tenancy().await?;
    let account = accounts::update(&tenancy.system(OPERATORS), args.id, change).await?;
    tenancy.close().await;
    print_record(&json!(account), args.json)
}

pub(super) async fn usage(
    Usage {
        id,
        from,
        to,
        json,
        database,
    }: Usage,
) -> anyhow::Result<()> {
    let tenancy = database.tenancy().await?;
    let used = accounts::usage(&tenancy.system(OPERATORS), id, Period { from, to }).await?;
    tenancy.close().await;
    let mut record = json!(used.total());
    if json {
        record["days"] = Value::from_iter(used.0.iter().map(|(day, used)| {
            let mut record = json!(used);
            record["day"] = json!(day);
            record
        }));
    }
    print_record(&record, json)
}
