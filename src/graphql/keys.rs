//! API keys.

use async_graphql::{Context, ID, InputObject, MaybeUndefined, Object, SimpleObject};

use super::Access;
use super::connection::connection;
use super::scalars::{self, Time};
use crate::access::keys::{self, NewKey};
use crate::access::{KeyManager, KeyReader};
use crate::error::Result;
use crate::networks::Networks;
use crate::org::{AllowlistReader, OrgManager};
use crate::page::Window;
use crate::pii::redact_pii;
use crate::tenant::{Binding, Reach, Scopes};

/// A long-lived credential. Its limits never change; to change them, make another.
#[derive(SimpleObject)]
pub struct ApiKey {
    /// The key's id, as the audit log shows it.
    id: ID,
    /// What the key is for, with any personal data redacted.
    name: String,
    /// What the key may do.
    scopes: Vec<String>,
    /// The agent that it is bound to.
    agent_id: Option<ID>,
    /// The end user that it is bound to.
    actor_id: Option<String>,
    /// The addresses that it works from. Empty means any that the org allows.
    allowed_cidrs: Vec<String>,
    /// The SHA-256, in hex, of the client certificate that it is bound to.
    certificate_sha256: Option<String>,
    /// The operator who holds it, if it is a break-glass grant.
    person: Option<String>,
    /// The key that made it. Null if an operator did.
    created_by: Option<ID>,
    /// The key that took its place when it was rotated.
    replaced_by: Option<ID>,
    /// When it was made.
    created_at: Time,
    /// When it was last let in, to about a minute.
    last_used_at: Option<Time>,
    /// When it stops working.
    expires_at: Option<Time>,
    /// When it was revoked.
    revoked_at: Option<Time>,
}

impl From<keys::Key> for ApiKey {
    fn from(key: keys::Key) -> Self {
        Self {
            id: key.id.into(),
            // Direct SQL may have written it.
            name: redact_pii(&key.name).text,
            scopes: key.scopes,
            agent_id: key.agent_id.map(Into::into),
            actor_id: key.actor_id,
            allowed_cidrs: key.allowed_cidrs,
            certificate_sha256: key.certificate.map(hex::encode),
            person: key.person,
            created_by: key.created_by.map(Into::into),
            replaced_by: key.replaced_by.map(Into::into),
            created_at: Time(key.created_at),
            last_used_at: key.last_used_at.map(Time),
            expires_at: key.expires_at.map(Time),
            revoked_at: key.revoked_at.map(Time),
        }
    }
}

connection! {
    /// A page of keys.
    ApiKeyConnection, ApiKeyEdge, |key: ApiKey| key.id.0
}

/// A key that has just been made.
#[derive(SimpleObject)]
pub struct IssuedApiKey {
    /// Its record.
    key: ApiKey,
    /// What to send as the bearer credential. Shown this once.
    secret: String,
}

impl From<keys::Issued> for IssuedApiKey {
    fn from(issued: keys::Issued) -> Self {
        Self {
            key: issued.key.into(),
            secret: issued.secret.reveal(),
        }
    }
}

/// A new key. A limit that is left out is inherited from the caller, and a wider one is refused.
#[derive(InputObject)]
struct CreateApiKeyInput {
    /// What the key is for; at most 256 bytes.
    name: String,
    /// What it may do: some of the caller's own scopes.
    scopes: Vec<String>,
    /// Binds the key to one agent.
    agent_id: Option<ID>,
    /// Binds the key to one end user.
    actor_id: MaybeUndefined<String>,
    /// Up to 100 addresses or CIDR blocks, IPv4 or IPv6, that it works from.
    allowed_cidrs: Option<Vec<String>>,
    /// Binds the key to the client certificate with this SHA-256, in hex.
    certificate_sha256: Option<String>,
    /// When it stops working.
    expires_at: Option<Time>,
}

#[derive(Default)]
pub struct KeyQuery;

#[Object]
impl KeyQuery {
    /// The keys that are no wider than the caller, oldest first, ended ones included.
    async fn api_keys(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only keys that have this in their name, id or end user, in any case.")]
        search: Option<String>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<ApiKeyConnection>> {
        let permit = ctx.permit::<KeyReader>()?;
        let page = permit
            .keys(
                search.as_deref(),
                &Window::parse(first, after, last, before)?,
            )
            .await?;
        Ok(Some(ApiKeyConnection(page.map(Into::into))))
    }

    /// The addresses that the org may be reached from. Empty means any.
    async fn allowed_cidrs(&self, ctx: &Context<'_>) -> Result<Option<Vec<String>>> {
        Ok(Some(
            ctx.permit::<AllowlistReader>()?.allowlist().await?.names(),
        ))
    }
}

#[derive(Default)]
pub struct KeyMutation;

#[Object]
impl KeyMutation {
    /// Makes a key that is no wider than the caller.
    async fn create_api_key(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The key.")] input: CreateApiKeyInput,
    ) -> Result<Option<IssuedApiKey>> {
        let permit = ctx.permit::<KeyManager>()?;
        let reach = Reach {
            scopes: Scopes::parse(&input.scopes)?,
            binding: Binding {
                agent: scalars::optional_uuid("agentId", input.agent_id)?,
                actor: scalars::actor("actorId", input.actor_id)?,
            },
            networks: Networks::parse("allowedCidrs", &input.allowed_cidrs.unwrap_or_default())?,
            certificate: input
                .certificate_sha256
                .map(|hex| Reach::parse_certificate("certificateSha256", &hex))
                .transpose()?,
            expires_at: input.expires_at.map(|time| time.0),
        };
        Ok(Some(
            permit
                .create_key(&NewKey {
                    name: input.name,
                    reach,
                })
                .await?
                .into(),
        ))
    }

    /// Replaces a key with one that has the same name, scopes and limits, its expiry included.
    async fn rotate_api_key(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The key to replace.")] id: ID,
        #[graphql(
            desc = "How long the old key goes on working: an hour when left out, 30 days at most."
        )]
        grace_seconds: Option<i32>,
    ) -> Result<Option<IssuedApiKey>> {
        let permit = ctx.permit::<KeyManager>()?;
        let grace = grace_seconds.unwrap_or(keys::DEFAULT_GRACE_SECONDS);
        Ok(Some(
            permit.rotate_key(scalars::lookup(&id), grace).await?.into(),
        ))
    }

    /// Ends a key and its tokens, on every gateway. True if this call revoked anything.
    async fn revoke_api_key(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The key to revoke.")] id: ID,
        #[graphql(
            desc = "Also revoke the keys that it made, and theirs. Use this for a key that has leaked."
        )]
        descendants: Option<bool>,
    ) -> Result<Option<bool>> {
        let permit = ctx.permit::<KeyManager>()?;
        let revoked = permit
            .revoke_key(scalars::lookup(&id), descendants.unwrap_or(false))
            .await?;
        Ok(Some(!revoked.is_empty()))
    }

    /// Replaces the addresses that the org may be reached from, by any key or token, and returns them.
    async fn set_allowed_cidrs(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Up to 100 addresses or CIDR blocks, IPv4 or IPv6. Empty allows any.")]
        cidrs: Vec<String>,
        #[graphql(desc = "Accept a list that leaves out the caller's own address.")] allow_lockout: Option<bool>,
    ) -> Result<Option<Vec<String>>> {
        let permit = ctx.permit::<OrgManager>()?;
        let networks = Networks::parse("cidrs", &cidrs)?;
        permit
            .set_allowlist(&networks, allow_lockout.unwrap_or(false))
            .await?;
        Ok(Some(networks.names()))
    }
}
