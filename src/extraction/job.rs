//! One attempt at one extraction. It is claimed for a time, so no connection waits for the model.

use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use serde_json::Value;
use uuid::Uuid;

use super::{
    Extraction, Status,
    prompt::{self, Fact, Findings, Shown},
};
use crate::memory::{Memory, SPEAKER, row::object};
use crate::{
    agents::{self, Choice},
    entity::extraction::{Column, Entity},
    error::{Code, Error, Result},
    llm,
    memory::{
        Agents, Label, Reader, RelationshipKind, Role, ScreenedMemory, Status as MemoryStatus,
        Writer,
        read::filter::Filter,
        search::Search,
        write::{self, NewMemory, Sequel, Settled, input::Fields},
    },
    request::{Caller, View},
    tenant::{ActorId, WriteTx},
};

const ATTEMPTS: i32 = 5;
/// The pause after the first failure. Each later one is four times as long.
const FIRST_PAUSE_SECONDS: f64 = 5.0;
/// How long one that has ended can be looked up.
const KEPT_SECONDS: f64 = 30.0 * 86_400.0;
/// How many earlier turns the model is shown, and how many known facts for each new turn and in all.
const EARLIER: usize = 4;
const KNOWN_EACH: usize = 8;
const KNOWN: usize = 40;

fn in_seconds(seconds: f64) -> Expr {
    Expr::cust_with_values("now() + make_interval(secs => $1)", [seconds])
}

/// Makes an attempt at the org's next extraction, and says whether there was one.
pub async fn next(caller: &Caller, tx: WriteTx) -> Result<bool> {
    tx.sql("DELETE FROM extractions WHERE org_id = $1 AND due_at <= now() AND status <> 'pending'")
        .execute()
        .await?;
    // One end user's go in order, so that each sees the facts of those before it.
    let claim = tx.sql(
"UPDATE extractions SET attempts = attempts + 1, due_at = now() + make_interval(secs => $2) WHERE org_id = $1 AND id = (
             SELECT id FROM extractions e WHERE org_id = $1 AND status = 'pending' AND due_at <= now() AND NOT EXISTS (
                 SELECT FROM extractions WHERE org_id = $1 AND agent_id = e.agent_id AND id < e.id AND status = 'pending'
                     AND actor_id IS NOT DISTINCT FROM e.actor_id)
             ORDER BY id LIMIT 1)
         RETURNING *");
    let claimed: Option<Extraction> = claim
        .bind(2.0 * llm::TIMEOUT.as_secs_f64())
        .all()
        .await?
        .pop();
    tx.commit().await?;
    let Some(claimed) = claimed else {
        return Ok(false);
    };

    let caller = &Caller {
        tenant: caller
            .tenant
            .held_to(claimed.agent_id, claimed.actor_id.clone()),
        services: caller.services.clone(),
    };
    let outcome = match claimed.attempts {
        ..=ATTEMPTS => attempt(caller, &claimed).await,
        _ => Err(failure("the gateway stopped during the last attempt")),
    };
    if let Err(error) = outcome {
        tracing::warn!(org = %caller.tenant.org_id(), id = %claimed.id, %error, "an attempt to extract facts failed");
        let (status, pause) = match claimed.attempts {
            ATTEMPTS.. => (Status::Failed, KEPT_SECONDS),
            attempts => (
                Status::Pending,
                FIRST_PAUSE_SECONDS * 4f64.powi(attempts - 1),
            ),
        };
        let tx = caller.tenant.write();
        settle(
            &tx,
            &claimed,
            status,
            Some(&error.message),
            Vec::new(),
            pause,
        )
        .await?;
        tx.commit().await?;
    }
    Ok(true)
}

fn failure(problem: impl Into<String>) -> Error {
    Code::Unavailable.error(problem.into())
}

/// What a turn's metadata says of its conversation, which holds of the facts drawn from it too.
fn about(turn: &Memory) -> Value {
    let mut metadata = object(turn.text.metadata.clone());
    metadata.remove(SPEAKER);
    metadata.into()
}

/// Records an attempt's end. False if the extraction has been erased, or a later attempt has begun.
async fn settle(
    tx: &WriteTx,
    claimed: &Extraction,
    status: Status,
    problem: Option<&str>,
    facts: Vec<Uuid>,
    due_in: f64,
) -> Result<bool> {
    let same = tx
        .update(Entity)
        .filter(Column::Id.eq(claimed.id))
        .filter(Column::Attempts.eq(claimed.attempts))
        .filter(Column::Status.eq(Status::Pending.name()));
    let settled = same
        .col_expr(Column::Status, Expr::value(status.name()))
        .col_expr(Column::Problem, Expr::value(problem))
        .col_expr(Column::Facts, Expr::value(facts))
        .col_expr(Column::DueAt, in_seconds(due_in));
    Ok(settled.exec(tx).await?.rows_affected > 0)
}

async fn attempt(caller: &Caller, claimed: &Extraction) -> Result<()> {
    let actor = claimed
        .actor_id
        .as_deref()
        .map(|actor| ActorId::parse("actorId", actor))
        .transpose()?;
    let is_wanted = agents::extracts_facts(&caller.tenant.read(), claimed.agent_id).await?;
    let own = Filter {
        shared: Some(actor.is_none()).filter(|is_shared| *is_shared),
        actor: actor.clone(),
        ..Filter::default()
    };
    let mut found = Findings::default();
    // An agent that has opted out since sends nothing more.
    if is_wanted && let Some(shown) = gather(caller, claimed, &own).await? {
        let llm = caller
            .services
            .llm
            .as_ref()
            .ok_or_else(|| failure("this gateway has no model: set MEMWARD_LLM_URL"))?;
        let answer = llm
            .ask(
                prompt::INSTRUCTIONS,
                &shown.data(),
                shown.schema(),
                |tokens| caller.tenant.count_model_tokens(tokens),
            )
            .await
            .map_err(failure)?;
        found = shown.read(&answer).map_err(failure)?;
    }
    let input = |fact: &Fact| NewMemory {
        agent: Choice::Id(claimed.agent_id),
        actor: actor.clone(),
        shared: Some(actor.is_none()),
        is_extracted: true,
        observed_at: fact.turns.iter().map(|turn| turn.observed_at).max(),
        key: fact.replaces.as_ref().and_then(|old| old.key.clone()),
        fields: Fields {
            content: Some(fact.text.clone()),
            metadata: fact.turns.last().map(|turn| about(turn)),
            labels: Some(vec![Label::certain(fact.category)]),
            ..Fields::default()
        },
        ..NewMemory::default()
    };
    let writer: Writer = View::new(caller.clone()).permit()?;
    writer
        .store(
            found.facts.iter().map(input).collect(),
            None,
            &Link {
                caller,
                claimed,
                found: &found,
            },
        )
        .await
        .map(drop)
}

/// Reads with a snapshot of its own, so that none is open while the embedder works.
async fn read<T>(caller: &Caller, read: impl AsyncFnOnce(Reader) -> Result<T>) -> Result<T> {
    let view = View::new(caller.clone());
    view.drive(read(view.permit()?)).await
}

/// `None` if no user has said anything. `own` keeps to the end user's memories, or to the shared ones.
async fn gather(caller: &Caller, claimed: &Extraction, own: &Filter) -> Result<Option<Shown>> {
    let ids = claimed.turns.clone();
    let (new, earlier) = read(caller, async move |reader| {
        reader.turns(&ids, EARLIER).await
    })
    .await?;
    let said = Vec::from_iter(new.iter().filter_map(|turn| prompt::said_by_user(turn)));
    let every_role = Filter {
        roles: Some(vec![Role::User, Role::Assistant, Role::System, Role::Tool]),
        ..Filter::default()
    };
    let mut near = Vec::new();
    for query in said.iter().cloned() {
        let search = Search {
            filter: Filter {
                not: Some(Box::new(every_role.clone())),
                ..own.clone()
            },

            first: 2 * KNOWN_EACH,
            ..Search::of(Agents::Exactly(vec![claimed.agent_id]), query)
        };
        let hits = read(caller, async move |reader| reader.search(search).await)
            .await?
            .hits
            .into_iter();
        near.extend(
            hits.map(|hit| hit.memory)
                .filter(|memory| memory.document_id.is_none())
                .take(KNOWN_EACH)
                .enumerate(),
        );
    }
    // Each turn's nearest come before any turn's next.
    near.sort_by_key(|(place, _)| *place);
    let mut seen = std::collections::HashSet::new();
    let known: Vec<ScreenedMemory> = near
        .into_iter()
        .map(|(_, fact)| fact)
        .filter(|fact| seen.insert(fact.id))
        .take(KNOWN)
        .collect();
    Ok((!said.is_empty()).then_some(Shown {
        known,
        earlier,
        new,
    }))
}

/// Links the facts, and ends the extraction, in the transaction that stores them. So no retry doubles one.
struct Link<'a> {
    caller: &'a Caller,
    claimed: &'a Extraction,
    found: &'a Findings,
}

impl Sequel for Link<'_> {
    async fn follow(&self, tx: &WriteTx, settled: &[Settled<'_>]) -> Result<()> {
        for (old, kept) in &self.found.outdated {
            write::mark_superseded(self.caller, tx, "replaces", *old, *kept).await?;
        }
        for (fact, stored) in self.found.facts.iter().zip(settled) {
            for turn in fact.turns.iter().filter(|_| stored.is_new) {
                // If the turn has been forgotten meanwhile, this fails, and the fact is not stored.
                write::insert_edge(tx, stored.id, turn.id, RelationshipKind::DerivedFrom).await?;
            }
            if let Some(old) = fact
                .replaces
                .as_ref()
                .filter(|old| old.key.is_none() && stored.sent.status == MemoryStatus::Active)
            {
                write::mark_superseded(self.caller, tx, "replaces", old.id, stored.id).await?;
            }
        }
        let ids = settled.iter().map(|fact| fact.id).collect();
        if settle(tx, self.claimed, Status::Done, None, ids, KEPT_SECONDS).await? {
            Ok(())
        } else {
            Err(failure("a later attempt has taken over"))
        }
    }
}
