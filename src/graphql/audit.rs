//! The audit log, its checkpoints and its proofs.

use async_graphql::{Context, ID, InputObject, MaybeUndefined, Object, SimpleObject};

use super::Access;
use super::connection::connection;
use super::scalars::{self, Json, Time};
use crate::audit::{Auditor, Checkpoint, Leaf, Listed, LogFilter, MAX_LEAVES, Verdict};
use crate::check;
use crate::error::{Code, Result};
use crate::page::Window;

/// Something that was done or refused. It holds no memory text.
#[derive(SimpleObject)]
pub struct AuditEntry {
    /// The entry's id.
    id: ID,
    /// Such as `memory.remember`, `key.create` or `request.refused`.
    action: String,
    /// When it happened.
    at: Time,
    /// Its place in the org's tree, from 0. Null until it is sealed, which takes under a second.
    position: Option<i64>,
    /// The key that acted. Null for the command line and background work.
    key_id: Option<ID>,
    /// The operator who acted, if one did.
    person: Option<String>,
    /// The break-glass grant concerned.
    grant_id: Option<ID>,
    /// The agent concerned.
    agent_id: Option<ID>,
    /// The random name that the log knows the end user by.
    actor_pseudonym: Option<ID>,
    /// The end user behind the pseudonym. Null once that user is erased.
    actor_id: Option<String>,
    /// The memories, keys or other things that were acted on.
    subject_ids: Vec<ID>,
    /// More facts, which depend on the action.
    detail: Json,
}

impl From<Listed> for AuditEntry {
    fn from(
        Listed {
            entry,
            position,
            actor_id,
        }: Listed,
    ) -> Self {
        Self {
            id: entry.id.into(),
            action: entry.action,
            at: Time(entry.at),
            position,
            key_id: entry.key_id.map(Into::into),
            person: entry.person,
            grant_id: entry.grant_id.map(Into::into),
            agent_id: entry.agent_id.map(Into::into),
            actor_pseudonym: entry.actor.map(Into::into),
            actor_id,
            subject_ids: entry.subjects.into_iter().map(Into::into).collect(),
            detail: Json(
                serde_json::from_str(&entry.detail).unwrap_or_else(|_| entry.detail.into()),
            ),
        }
    }
}

connection! {
    /// A page of the audit log.
    AuditConnection, AuditEdge, |entry: AuditEntry| crate::tenant::Timed(entry.at.0, super::scalars::lookup(&entry.id))
}

/// Which entries. Every part that is given must hold.
#[derive(InputObject, Default)]
struct AuditFilter {
    /// Exactly this action.
    action: Option<String>,
    /// An action that begins with this, such as `key.`.
    action_prefix: Option<String>,
    /// The entry that was sealed at this position, and those from before it.
    up_to_position: Option<i32>,
    /// Done by this key.
    key_id: Option<ID>,
    /// Under or about this break-glass grant.
    grant_id: Option<ID>,
    /// About this agent.
    agent_id: Option<ID>,
    /// About this end user.
    actor_id: MaybeUndefined<String>,
    /// With this among its subjects.
    subject_id: Option<ID>,
    /// At or after this time.
    since: Option<Time>,
    /// Before this time.
    until: Option<Time>,
}

/// A signed statement of what the log held. Keep one elsewhere to detect any later rewriting.
#[derive(SimpleObject, InputObject)]
#[graphql(input_name = "AuditCheckpointInput")]
struct AuditCheckpoint {
    /// Whose log it is.
    org_id: ID,
    /// How many entries it covers.
    size: u32,
    /// When it was signed.
    at: Time,
    /// The root of the RFC 6962 tree over those entries, in hex.
    root: String,
    /// The end of the hash chain over them, in hex.
    chain: String,
    /// The org's Ed25519 public key, in hex.
    public_key: String,
    /// The signature, in hex.
    signature: String,
}

/// A sealed place in the log, with all that is needed to check it.
#[derive(SimpleObject)]
struct AuditLeaf {
    /// Its place, from 0.
    position: u64,
    /// The text whose hash is the leaf, made from the entry as it is now. Null if the entry is gone.
    data: Option<String>,
    /// In hex, as sealed: the leaf's hash, then that of each larger whole subtree that ends with it.
    subtrees: String,
    /// The hash chain up to here, in hex.
    chain: String,
}

/// The outcome of checking the whole log.
#[derive(SimpleObject)]
struct AuditVerdict {
    /// Whether every sealed entry is as it was signed.
    intact: bool,
    /// How many sealed entries were found sound.
    verified: u64,
    /// How many entries are committed and not yet sealed.
    unsealed: i64,
    /// What is wrong, if anything is.
    problem: Option<String>,
    /// The first position that the problem may affect.
    position: Option<u64>,
}

#[derive(Default)]
pub struct AuditQuery;

#[Object]
impl AuditQuery {
    /// What was done and refused in the org, newest first.
    async fn audit_log(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Which entries. All when left out.")] filter: Option<AuditFilter>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<AuditConnection>> {
        let (auditor, filter) = (ctx.permit::<Auditor>()?, filter.unwrap_or_default());
        let filter = LogFilter {
            action: filter.action,
            action_prefix: filter.action_prefix,
            up_to: filter.up_to_position.map(Into::into),
            key: scalars::optional_uuid("filter.keyId", filter.key_id)?,
            grant: scalars::optional_uuid("filter.grantId", filter.grant_id)?,
            agent: scalars::optional_uuid("filter.agentId", filter.agent_id)?,
            actor: scalars::actor("filter.actorId", filter.actor_id)?,
            subject: scalars::optional_uuid("filter.subjectId", filter.subject_id)?,
            since: filter.since.map(|time| time.0),
            until: filter.until.map(|time| time.0),
        };
        let page = auditor
            .entries(filter, &Window::parse(first, after, last, before)?)
            .await?;
        Ok(Some(AuditConnection(page.map(Into::into))))
    }

    /// The sealed log in order, for checking it without trusting the gateway.
    async fn audit_leaves(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The first position.", default = 0)] from: u32,
        #[graphql(desc = "How many, at most 1000.", default = 100)] count: u32,
    ) -> Result<Option<Vec<AuditLeaf>>> {
        let auditor = ctx.permit::<Auditor>()?;
        check::at_most("count", count as usize, MAX_LEAVES)?;
        let leaves = auditor.leaves(from.into(), count as usize).await?;
        ctx.view().spend(
            leaves
                .iter()
                .map(|leaf| 256 + leaf.data.as_ref().map_or(0, String::len))
                .sum(),
        )?;
        let show = |Leaf {
                        position,
                        data,
                        subtrees,
                        chain,
                    }| AuditLeaf {
            position,
            data,
            subtrees: hex::encode(subtrees),
            chain: hex::encode(chain),
        };
        Ok(Some(leaves.into_iter().map(show).collect()))
    }

    /// The newest checkpoint. Null until the log is first sealed.
    async fn audit_checkpoint(&self, ctx: &Context<'_>) -> Result<Option<AuditCheckpoint>> {
        let Some(Checkpoint {
            org_id,
            size,
            at,
            root,
            chain,
            public_key,
            signature,
        }) = ctx.permit::<Auditor>()?.checkpoint().await?
        else {
            return Ok(None);
        };
        let size = size.try_into().map_err(|_| {
            Code::LimitExceeded.error("the log is longer than GraphQL's Int can count")
        })?;
        Ok(Some(AuditCheckpoint {
            org_id: org_id.into(),
            size,
            at: Time(at),
            root,
            chain,
            public_key,
            signature,
        }))
    }

    /// RFC 6962's proof that an entry is in the tree, as hashes in hex.
    async fn audit_inclusion_proof(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The entry's position.")] position: u32,
        #[graphql(desc = "The size of the checkpoint to prove it against.")] size: u32,
    ) -> Result<Option<Vec<String>>> {
        Ok(Some(
            ctx.permit::<Auditor>()?
                .inclusion_proof(position.into(), size.into())
                .await?
                .iter()
                .map(hex::encode)
                .collect(),
        ))
    }

    /// RFC 6962's proof that a later tree only adds to an earlier one, as hashes in hex.
    async fn audit_consistency_proof(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The earlier checkpoint's size.")] from: u32,
        #[graphql(desc = "The later checkpoint's size.")] to: u32,
    ) -> Result<Option<Vec<String>>> {
        Ok(Some(
            ctx.permit::<Auditor>()?
                .consistency_proof(from.into(), to.into())
                .await?
                .iter()
                .map(hex::encode)
                .collect(),
        ))
    }

    /// Rebuilds the tree from the entries and holds it against every checkpoint.
    async fn verify_audit_log(
        &self,
        ctx: &Context<'_>,
        #[graphql(
            desc = "One that you saved earlier. Without it, a log cut off together with its checkpoints looks whole."
        )]
        checkpoint: Option<AuditCheckpoint>,
    ) -> Result<Option<AuditVerdict>> {
        let auditor = ctx.permit::<Auditor>()?;
        let saved = match checkpoint {
            Some(AuditCheckpoint {
                org_id,
                size,
                at: Time(at),
                root,
                chain,
                public_key,
                signature,
            }) => Some(Checkpoint {
                org_id: scalars::uuid("checkpoint.orgId", &org_id)?,
                size: size.into(),
                at,
                root,
                chain,
                public_key,
                signature,
            }),
            None => None,
        };
        let Verdict {
            fault,
            verified,
            unsealed,
        } = auditor.verify(saved).await?;
        let (position, problem) = fault.map(|fault| (fault.position, fault.problem)).unzip();
        Ok(Some(AuditVerdict {
            intact: problem.is_none(),
            verified,
            unsealed,
            problem,
            position,
        }))
    }
}
