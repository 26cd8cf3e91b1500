//! Erasing an actor, an agent or an org, with all that was derived from it.
//!
//! An erasure is first written down, by the caller and under its policies. From then on it no
//! longer depends on the caller: the request and the background job take the same [`steps`], in
//! any mix, and each step commits its counts with its deletions.

mod receipt;
mod repeat;
mod steps;

use std::time::Duration;

use sea_orm::{ColumnTrait, QueryFilter};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use crate::audit::Entry;
use crate::entity::erasure as erasure_row;
use crate::error::{Code, Error, Result};
use crate::memory::write::fence;
use crate::request::{Needs, current_org, permits, require_agent};
use crate::tenant::{ActorId, Fingerprinter, Scope, TenantCtx, WriteTx};

pub use self::{
    receipt::{Kind, Receipt},
    repeat::{Past, repeat},
    steps::resume,
};

/// Time kept back from a request's deadline, to say how the erasure goes on.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

permits! {
    /// May erase an end user. Bound to an agent, it could erase only a part of one.
    ActorEraser = Needs::any_of(&[Scope::MemoryErase]).across_agents();
    /// May erase an agent. Bound to an actor, it could erase only a part of one.
    AgentEraser = Needs::any_of(&[Scope::MemoryErase]).across_actors();
    /// An operator who may erase the org that it has been let into.
    OrgEraser = Needs::all_of(&[Scope::MemoryErase, Scope::OrgManage]).under_grant().unbound();
    /// May read receipts, whose counts tell of every agent and actor.
    ReceiptReader = Needs::any_of(&[Scope::MemoryErase]).unbound();
}

/// What is erased.
#[derive(Clone)]
enum Subject {
    Actor(String),
    Agent(Uuid),
    Org(Uuid),
}

impl Subject {
    /// What a receipt holds in place of the id. It is keyed, because actor ids can be guessed.
    fn fingerprint(&self, fingerprinter: &Fingerprinter) -> Uuid {
        match self {
            Self::Actor(id) => fence::actor_subject(fingerprinter, id),
            Self::Agent(id) => fence::agent_subject(fingerprinter, *id),
            Self::Org(id) => *id,
        }
    }

    /// Writes the erasure down as `id`, or returns the id of the one that is already under way.
    async fn begin(&self, tx: &WriteTx, id: Uuid, fingerprint: Uuid) -> Result<Uuid> {
        let (kind, action, agent, actor) = match self {
            Self::Actor(actor) => (Kind::Actor, "actor.erase", None, Some(actor.clone())),
            Self::Agent(agent) => (Kind::Agent, "agent.erase", Some(*agent), None),
            Self::Org(_) => (Kind::Org, "org.erase", None, None),
        };
        let insert = tx.sql(
            "INSERT INTO erasures (org_id, id, kind, subject, agent_id, actor_id) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (org_id, subject) WHERE erased_at IS NULL DO UPDATE SET erased_at = NULL RETURNING id",
        );
        let insert = insert.bind(id).bind(kind.name()).bind(fingerprint);
        let id = insert.bind(agent).bind(actor).value().await?;
        let id = id.ok_or_else(|| Error::internal("an erasure was not recorded"))?;
        // Naming the actor would tie its pseudonym to a receipt, which its id can still find.
        let entry = Entry::new(action).subjects([id]).agent(agent);
        entry.record(tx).await?;
        Ok(id)
    }
}

impl ActorEraser {
    /// Erases an end user from every agent. One that is unknown gets a receipt for nothing.
    pub async fn erase_actor(&self, actor: &ActorId, deadline: Instant) -> Result<Receipt> {
        if self
            .caller
            .tenant
            .actor_id()
            .is_some_and(|own| own != actor.as_str())
        {
            return Err(Code::Forbidden.error("actorId: this credential is bound to another actor"));
        }
        erase(
            &self.caller.tenant,
            Subject::Actor(actor.as_str().into()),
            deadline,
        )
        .await
    }
}

impl AgentEraser {
    /// Erases an agent, with the memories of all its users.
    pub async fn erase_agent(&self, agent: Uuid, deadline: Instant) -> Result<Receipt> {
        erase(&self.caller.tenant, Subject::Agent(agent), deadline).await
    }
}

impl OrgEraser {
    /// Erases the org that the caller holds a grant for. `name` must be that org's.
    pub async fn erase_org(&self, name: &str) -> Result<Receipt> {
        let tenant = &self.caller.tenant;
        if current_org(&tenant.read()).await?.name != name {
            return Err(Code::BadInput.error("confirmName: not the name of this grant's org"));
        }
        org(tenant).await
    }
}

async fn erase(tenant: &TenantCtx, subject: Subject, deadline: Instant) -> Result<Receipt> {
    let fingerprint = subject.fingerprint(&tenant.fingerprinter().await?);
    let tx = tenant.write();
    if let Subject::Agent(agent) = subject {
        require_agent(&tx, Some(agent)).await?;
    }
    let id = subject.begin(&tx, Uuid::now_v7(), fingerprint).await?;
    tx.commit().await?;

    // A receipt always means done, so unfinished work is reported as an error.
    let finishing = finish(tenant.for_erasure(), id);
    let code = match timeout_at(deadline - TIME_TO_ANSWER, finishing).await {
        Ok(Ok(receipt)) => return Ok(receipt),
        Ok(Err(error)) => error.code,
        Err(_) => Code::LimitExceeded,
    };
    Err(code.error(format!(
        "the erasure did not finish within this request, and goes on in the background; \
             `erasure(id: \"{id}\")` will have its receipt"
    )))
}

/// Erases the whole org of `tenant`, its keys and audit log included, and leaves one receipt.
/// No scope of an org's own allows this: the caller must have established an operator's right.
///
/// If the future is dropped, the background job finishes the work. Asking again returns the same
/// receipt.
pub async fn org(tenant: &TenantCtx) -> Result<Receipt> {
    erase_org(tenant, Uuid::now_v7()).await
}

async fn erase_org(tenant: &TenantCtx, id: Uuid) -> Result<Receipt> {
    let (org, tx) = (tenant.org_id(), tenant.write());
    let id = match current_org(&tx).await {
        Ok(_) => Subject::Org(org).begin(&tx, id, org).await?,
        Err(gone) if gone.code == Code::NotFound => {
            let earlier = tx
                .find(erasure_row::Entity)
                .filter(erasure_row::Column::Subject.eq(org));
            earlier.one(&tx).await?.ok_or(gone)?.id
        }
        Err(error) => return Err(error),
    };
    tx.commit().await?;
    finish(tenant.for_erasure(), id).await
}

/// Takes every step that is left.
async fn finish(tenant: TenantCtx, id: Uuid) -> Result<Receipt> {
    while steps::advance(&tenant, id).await? {}
    let receipt = receipt::find(&tenant.read(), id).await?;
    receipt.ok_or_else(|| Code::NotFound.error("the org itself has been erased"))
}
