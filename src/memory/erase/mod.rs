//! Erasing an actor, an agent or an org, with all that was derived from it.
//!
//! An erasure is first written down, by the caller and under its policies. From then on it no
//! longer depends on the caller: the request and the background job take the same [`steps`], in
//! any mix, and each step commits its counts with its deletions.

mod fence;
mod receipt;
mod repeat;
mod steps;

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

pub(super) use self::fence::Fence;
use self::steps::Progress;
pub use self::{
    receipt::{Kind, Receipt},
    repeat::{Past, repeat},
    steps::resume,
};
use super::agents;
use crate::{
    access::{Permit, can, orgs},
    audit::Entry,
    error::{Code, Error, Result},
    tenant::{ActorId, Fingerprinter, TenantCtx, WriteTx},
};

/// Time kept back from a request's deadline, to say how the erasure goes on.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

/// What is erased.
#[derive(Clone)]
enum Subject {
    Actor(String),
    Agent(Uuid),
    Org(Uuid),
}

impl Subject {
    /// What a receipt holds in place of the id. It is keyed, because actor ids can be guessed.
    fn print(&self, printer: &Fingerprinter) -> Uuid {
        match self {
            Self::Actor(id) => printer.print(&[b"erased actor", id.as_bytes()]),
            Self::Agent(id) => printer.print(&[b"erased agent", id.as_bytes()]),
            Self::Org(id) => *id,
        }
    }

    /// Writes the erasure down as `id`, or returns the id of the one that is already under way.
    async fn begin(&self, tx: &WriteTx, id: Uuid, print: Uuid) -> Result<Uuid> {
        let (kind, action, agent, actor) = match self {
            Self::Actor(actor) => (Kind::Actor, "actor.erase", None, Some(actor.clone())),
            Self::Agent(agent) => (Kind::Agent, "agent.erase", Some(*agent), None),
            Self::Org(_) => (Kind::Org, "org.erase", None, None),
        };
        let insert = tx.sql(
            "INSERT INTO erasures (org_id, id, kind, subject, agent_id, actor_id) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (org_id, subject) WHERE erased_at IS NULL DO UPDATE SET erased_at = NULL RETURNING id",
        );
        let insert = insert.bind(id).bind(kind.name()).bind(print);
        let id = insert.bind(agent).bind(actor).value().await?;
        let id = id.ok_or_else(|| Error::internal("an erasure was not recorded"))?;
        // Naming the actor would tie its pseudonym to a receipt, which its id can still find.
        let entry = Entry::new(action).subjects([id]).agent(agent);
        entry.record(tx).await?;
        Ok(id)
    }
}

fn only_a_part(of: &str) -> Error {
    Code::Forbidden.error(format!(
        "this credential's binding would let it erase only a part of {of}"
    ))
}

impl Permit<can::Erase> {
    /// Erases an end user from every agent. One that is unknown gets a receipt for nothing.
    pub async fn erase_actor(&self, actor: &ActorId, deadline: Instant) -> Result<Receipt> {
        if self.tenant.agent_id().is_some() {
            return Err(only_a_part("an actor"));
        }
        if self
            .tenant
            .actor_id()
            .is_some_and(|own| own != actor.as_str())
        {
            return Err(Code::Forbidden.error("actorId: this credential is bound to another actor"));
        }
        self.erase(Subject::Actor(actor.as_str().into()), deadline)
            .await
    }

    /// Erases an agent, with the memories of all its users.
    pub async fn erase_agent(&self, agent: Uuid, deadline: Instant) -> Result<Receipt> {
        if self.tenant.actor_id().is_some() {
            return Err(only_a_part("an agent"));
        }
        self.erase(Subject::Agent(agent), deadline).await
    }

    async fn erase(&self, subject: Subject, deadline: Instant) -> Result<Receipt> {
        let print = subject.print(&self.tenant.fingerprinter().await?);
        let tx = self.tenant.write();
        if let Subject::Agent(agent) = subject {
            agents::authorize(&tx, &[agent]).await?;
        }
        let id = subject.begin(&tx, Uuid::now_v7(), print).await?;
        tx.commit().await?;

        // A receipt always means done, so unfinished work is reported as an error.
        let finishing = finish(self.tenant.for_erasure(), id);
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
}

/// Erases the whole org of `tenant`, its keys and audit log included, and leaves one receipt.
/// No scope of an org's own allows this: the caller must have established an operator's right.
///
/// If the future is dropped, the background job finishes the work. Asking again returns the same
/// receipt, after another attempt at Redis if that is still owed.
pub async fn org(tenant: &TenantCtx) -> Result<Receipt> {
    erase_org(tenant, Uuid::now_v7()).await
}

async fn erase_org(tenant: &TenantCtx, id: Uuid) -> Result<Receipt> {
    if !tenant.is_unbound() {
        return Err(only_a_part("an org"));
    }
    let (org, tx) = (tenant.org_id(), tenant.write());
    let id = match orgs::current(&tx).await {
        Ok(_) => Subject::Org(org).begin(&tx, id, org).await?,
        Err(gone) if gone.code == Code::NotFound => {
            let earlier = "SELECT id FROM erasures WHERE org_id = $1 AND subject = $1";
            tx.sql(earlier).value().await?.ok_or(gone)?
        }
        Err(error) => return Err(error),
    };
    tx.commit().await?;
    finish(tenant.for_erasure(), id).await
}

/// Takes every step that is left. A Redis that is away is left to the background job.
async fn finish(tenant: TenantCtx, id: Uuid) -> Result<Receipt> {
    loop {
        match steps::advance(&tenant, id).await? {
            Progress::Made => {}
            Progress::Wait(time) => sleep(time).await,
            Progress::RedisIsAway | Progress::Done => break,
        }
    }
    let receipt = receipt::find(&tenant.read(), id).await?;
    receipt.ok_or_else(|| Code::NotFound.error("the org itself has been erased"))
}
