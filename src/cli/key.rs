//! `memward key`.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

use super::print_record;
use super::settings::Database;
use crate::access::keys::{self, Issued, Key, NewKey};
use crate::access::operators;
use crate::networks::Networks;
use crate::page::Window;
use crate::request::current_org;
use crate::tenant::{ActorId, Binding, OPERATORS, Reach, Scopes, TenantCtx};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an API key for an org or an operator. It is shown this once
    Create(Create),
    /// List keys, oldest first
    List(Whose),
    /// Replace a key with one that has the same limits
    Rotate {
        /// The key's id
        id: Uuid,
        /// How long the old key goes on working
        #[arg(long, value_name = "SECONDS", default_value_t = keys::DEFAULT_GRACE_SECONDS)]
        grace: i32,
        #[command(flatten)]
        whose: Whose,
    },
    /// End a key and its tokens
    Revoke {
        /// The key's id
        id: Uuid,
        /// Also revoke the keys that it made, and theirs
        #[arg(long)]
        descendants: bool,
        #[command(flatten)]
        whose: Whose,
    },
}

#[derive(clap::Args)]
pub struct Whose {
    /// The org's id
    #[arg(long, value_name = "ID", required_unless_present = "operators")]
    org: Option<Uuid>,
    /// The operators' keys, instead of an org's
    #[arg(long, conflicts_with = "org")]
    operators: bool,
    /// Print JSON, an object on each line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Create {
    /// The org's id
    #[arg(long, value_name = "ID", required_unless_present = "operator")]
    org: Option<Uuid>,
    /// Make an operator's key for this person, with memory:admin:cross_tenant, breakglass:approve or org:provision
    #[arg(long, value_name = "PERSON", conflicts_with_all = ["org", "agent", "actor"])]
    operator: Option<String>,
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
    /// The addresses that it works from, with commas between [default: any]
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    allowed_cidrs: Vec<String>,
    /// Bind the key to the client certificate with this SHA-256
    #[arg(long, value_name = "HEX")]
    certificate_sha256: Option<String>,
    /// When it stops working, such as 2030-01-01T00:00:00Z [default: never]
    #[arg(long, value_name = "TIME")]
    expires_at: Option<DateTime<Utc>>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create(args) => create(args).await,
        Command::List(whose) => whose.run(list).await,
        Command::Rotate { id, grace, whose } => {
            whose
                .run(async |org| Ok(vec![issued(keys::rotate(org, id, grace).await?)]))
                .await
        }
        Command::Revoke {
            id,
            descendants,
            whose,
        } => {
            let revoke = async |org: &TenantCtx| {
                let revoked = keys::revoke(org, id, descendants).await?;
                anyhow::ensure!(
                    !revoked.is_empty(),
                    "no such key, or it has already been revoked"
                );
                Ok(revoked.iter().map(|id| json!({"revoked": id})).collect())
            };
            whose.run(revoke).await
        }
    }
}

impl Whose {
    async fn run(
        self,
        work: impl AsyncFnOnce(&TenantCtx) -> anyhow::Result<Vec<Value>>,
    ) -> anyhow::Result<()> {
        let tenancy = self.database.tenancy().await?;
        let records = work(&tenancy.system(self.org.unwrap_or(OPERATORS))).await?;
        tenancy.close().await;
        for (at, record) in records.iter().enumerate() {
            if at > 0 && !self.json {
                std::io::Write::write_all(&mut std::io::stdout(), b"\n")?;
            }
            print_record(record, self.json)?;
        }
        Ok(())
    }
}

async fn create(args: Create) -> anyhow::Result<()> {
    let org = args.org.unwrap_or(OPERATORS);
    anyhow::ensure!(
        org != OPERATORS || args.operator.is_some(),
        "an operator's key needs --operator PERSON"
    );
    let reach = Reach {
        scopes: Scopes::possible_in(org).pick(&args.scopes)?,
        binding: Binding {
            agent: args.agent,
            actor: args
                .actor
                .map(|actor| ActorId::parse("--actor", &actor))
                .transpose()?,
        },
        networks: Networks::parse("--allowed-cidrs", &args.allowed_cidrs)?,
        certificate: args
            .certificate_sha256
            .map(|hex| Reach::parse_certificate("--certificate-sha256", &hex))
            .transpose()?,
        expires_at: args.expires_at,
    };
    let new = NewKey {
        name: args.name,
        reach,
    };
    let tenancy = args.database.tenancy().await?;
    let made = match &args.operator {
        Some(person) => operators::create_key(&tenancy.system(org), person, &new).await?,
        None => keys::create(&tenancy.system(org), &new).await?,
    };
    tenancy.close().await;
    print_record(&issued(made), args.json)
}

async fn list(org: &TenantCtx) -> anyhow::Result<Vec<Value>> {
    let (tx, mut records) = (org.read(), Vec::new());
    if org.org_id() != OPERATORS {
        current_org(&tx).await?;
    }
    let mut window = Window::FIRST_FULL_PAGE;
    loop {
        let page = keys::list(&tx, None, &window).await?;
        window.after = page.items.last().map(|key| key.id);
        records.extend(page.items.into_iter().map(record));
        if !page.has_next {
            return Ok(records);
        }
    }
}

fn record(key: Key) -> Value {
    json!({
        "id": key.id, "name": key.name, "scopes": key.scopes, "person": key.person,
        "agentId": key.agent_id, "actorId": key.actor_id, "allowedCidrs": key.allowed_cidrs,
        "certificateSha256": key.certificate.map(hex::encode),
        "createdBy": key.created_by, "replacedBy": key.replaced_by, "createdAt": key.created_at,
        "lastUsedAt": key.last_used_at, "expiresAt": key.expires_at, "revokedAt": key.revoked_at,
    })
}

fn issued(Issued { key, secret }: Issued) -> Value {
    let mut record = record(key);
    record["apiKey"] = secret.reveal().into();
    record
}
