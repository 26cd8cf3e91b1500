//! Storing new memories, all or nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use uuid::Uuid;

use super::draft::Draft;
use super::repeats::{self, Outcome};
use super::{Entry, NewMemory, pipeline, supersede};
use crate::error::Result;
use crate::memory::read::hydrate;
use crate::memory::row::{Row, with_ids};
use crate::memory::whom;
use crate::memory::write::{Incoming, Target, Write};
use crate::memory::{Memory, ScreenedMemory, Status, Writer, audit_entry};
use crate::page::MAX_ITEMS;
use crate::request::{Caller, require_agents};
use crate::tenant::{Fingerprinter, OrgSettings, Scope, Tx, WriteTx};
use crate::{agents::Choice, memory::retention};
use crate::{audit, check};

/// The result of one write.
pub struct Remembered {
    /// `None` if it was quarantined.
    pub memory: Option<ScreenedMemory>,
    pub report: Preview,
}

/// What a write does, or would do.
#[derive(Default)]
pub struct Preview {
    pub duplicate: bool,
    pub quarantined: bool,
    pub private: bool,
    pub redactions: Vec<String>,
}

impl Preview {
    /// `sent` is the memory that the request would make, and `status` that of the one it stands for.
    fn new(sent: &Memory, outcome: Outcome, status: Status) -> Self {
        let quarantined = status == Status::Quarantined;
        // What is in quarantine does not exist for the caller, so nothing counts as a repeat of it.
        Self {
            duplicate: (outcome.is_duplicate() || (sent.role.is_some() && outcome != Outcome::New))
                && !quarantined,
            quarantined,
            private: sent.actor_id.is_some(),
            redactions: sent.redactions.clone(),
        }
    }
}

impl Writer {
    /// Stores each memory that is not a repeat, and returns the results in the order given.
    pub async fn remember(&self, mut inputs: Vec<NewMemory>) -> Result<Vec<Remembered>> {
        // A later write of the same key would change what this one is told.
        if matches!(&inputs[..], [one] if one.is_small() && one.key.is_none()) {
            return Ok(vec![self.remember_small(inputs.remove(0)).await?]);
        }
        self.store(inputs, None, &()).await
    }

    pub(crate) async fn store(
        &self,
        inputs: Vec<NewMemory>,
        replaces: Option<Uuid>,
        sequel: &impl Sequel,
    ) -> Result<Vec<Remembered>> {
        pipeline::run(&self.caller, &self.draft(inputs, replaces, sequel).await?).await
    }

    /// Stores the inputs of separate requests, each with its own entry in the audit log.
    pub(super) async fn store_each(&self, inputs: Vec<NewMemory>) -> Result<Vec<Remembered>> {
        pipeline::run(
            &self.caller,
            &Remember {
                are_separate: true,
                ..self.draft(inputs, None, &()).await?
            },
        )
        .await
    }

    async fn draft<'a, S: Sequel>(
        &'a self,
        inputs: Vec<NewMemory>,
        replaces: Option<Uuid>,
        sequel: &'a S,
    ) -> Result<Remember<'a, S>> {
        let tenant = &self.caller.tenant;
        let inputs = with_agents(
            inputs,
            |agent| async move { agent.find_or_make(tenant).await },
        )
        .await?;
        Remember::new(
            &self.caller,
            &tenant.fingerprinter().await?,
            inputs,
            replaces,
            sequel,
        )
    }

    /// What [`Self::remember`] would do. The nil id stands for an agent that is yet to be made.
    pub async fn preview(&self, inputs: Vec<NewMemory>) -> Result<Vec<Preview>> {
        let preview = async {
            let tx = self.caller.tenant.read();
            let inputs = with_agents(inputs, |agent| {
                let tx = &tx;
                async move { Ok(agent.find(tx).await?.unwrap_or_default()) }
            })
            .await?;
            let mut write =
                Remember::new(&self.caller, &tx.fingerprinter().await?, inputs, None, &())?;
            drop(tx);
            write.is_preview = true;
            let (_, plan, _) = pipeline::rehearse(&self.caller, &write).await?;
            let each = plan.sent.iter().zip(plan.outcomes);
            Ok(each
                .map(|(sent, outcome)| Preview::new(sent, outcome, sent.status))
                .collect())
        };
        self.snapshot.in_own_transaction(preview).await
    }
}

/// Checks each input, and pairs it with its agent's id. `find` is asked once for each agent.
async fn with_agents<F: Future<Output = Result<Uuid>>>(
    inputs: Vec<NewMemory>,
    find: impl Fn(Choice) -> F,
) -> Result<Vec<(NewMemory, Uuid)>> {
    check::at_most("inputs", inputs.len(), MAX_ITEMS)?;
    for (at, input) in inputs.iter().enumerate() {
        input.check().map_err(|error| error.at(at))?;
    }
    let (mut known, mut paired) = (HashMap::new(), Vec::new());
    for (at, input) in inputs.into_iter().enumerate() {
        let id = match known.get(&input.agent) {
            Some(id) => *id,
            None => find(input.agent.clone())
                .await
                .map_err(|error| error.at(at))?,
        };
        known.insert(input.agent.clone(), id);
        paired.push((input, id));
    }
    Ok(paired)
}

/// One input of a write, with the memory that it turned out to be.
pub(crate) struct Settled<'a> {
    pub id: Uuid,
    pub is_new: bool,
    pub sent: &'a Memory,
}

/// What else belongs in the transaction that stores new memories.
pub(crate) trait Sequel: Sync {
    fn follow(
        &self,
        tx: &WriteTx,
        settled: &[Settled<'_>],
    ) -> impl Future<Output = Result<()>> + Send;
}

impl Sequel for () {
    async fn follow(&self, _: &WriteTx, _: &[Settled<'_>]) -> Result<()> {
        Ok(())
    }
}

struct Remember<'a, S> {
    sequel: &'a S,
    caller: &'a Caller,
    drafts: Vec<Draft>,
    /// The memory that the only draft supersedes.
    replaces: Option<Uuid>,
    /// The nil id then stands for an agent that is yet to be made.
    is_preview: bool,
    are_separate: bool,
}

/// For each draft, what it turns out to be, and the memory made of what the caller sent.
struct Plan {
    outcomes: Vec<Outcome>,
    sent: Vec<Memory>,
}

impl<'a, S: Sequel> Remember<'a, S> {
    fn new(
        caller: &'a Caller,
        fingerprinter: &Fingerprinter,
        inputs: Vec<(NewMemory, Uuid)>,
        replaces: Option<Uuid>,
        sequel: &'a S,
    ) -> Result<Self> {
        let draft = |(at, (input, agent))| {
            Draft::new(caller, fingerprinter, input, agent, replaces).map_err(|error| error.at(at))
        };
        let drafts = inputs
            .into_iter()
            .enumerate()
            .map(draft)
            .collect::<Result<_>>()?;
        Ok(Self {
            caller,
            drafts,
            replaces,
            is_preview: false,
            are_separate: false,
            sequel,
        })
    }

    /// A batch is judged as if its private items were stored. A replay was judged the first time.
    async fn require_whom(&self, tx: &Tx, outcomes: &[Outcome]) -> Result<()> {
        let is_replay = |at: usize| matches!(outcomes[at], Outcome::Replay { .. });
        let unsaid = self
            .drafts
            .iter()
            .enumerate()
            .filter(|(at, draft)| draft.is_unsaid() && !is_replay(*at));
        let unsaid = Vec::from_iter(unsaid.map(|(at, draft)| (at, draft.agent_id)));
        if unsaid.is_empty() {
            return Ok(());
        }
        let agents = HashSet::<_>::from_iter(unsaid.iter().map(|(_, agent)| *agent));
        let mut private = whom::holding_private(tx, Vec::from_iter(agents)).await?;
        private.extend(
            self.owners()
                .into_iter()
                .filter_map(|(agent, actor)| actor.map(|_| agent)),
        );
        match unsaid.iter().find(|(_, agent)| private.contains(agent)) {
            Some((at, _)) => Err(whom::unsaid_in_write().at(*at)),
            None => Ok(()),
        }
    }
}

impl<S: Sequel> Write for Remember<'_, S> {
    type Plan = Plan;
    type Output = Vec<Remembered>;

    fn looks_quick(&self) -> bool {
        self.replaces.is_none()
            && (self.are_separate || self.drafts.len() == 1)
            && self.drafts.iter().all(|one| one.input.is_small())
    }

    async fn read(&self, tx: &Tx) -> Result<Plan> {
        let mut agents = Vec::from_iter(self.drafts.iter().map(|draft| draft.agent_id));
        // In a preview another of the batch stands in for the nil id, which keeps each item's place.
        if let Some(made) = agents
            .iter()
            .copied()
            .find(|id| !self.is_preview || !id.is_nil())
        {
            agents
                .iter_mut()
                .filter(|id| self.is_preview && id.is_nil())
                .for_each(|id| *id = made);
            require_agents(tx, &agents).await?;
        }
        let outcomes = repeats::resolve(tx, &self.drafts).await?;
        self.require_whom(tx, &outcomes).await?;
        Ok(Plan {
            outcomes,
            sent: Vec::new(),
        })
    }

    async fn apply_policy(
        &self,
        plan: &mut Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>> {
        let incoming = |(item, draft): (usize, &Draft)| Incoming {
            item,
            text: draft.input.fields.text(),
            is_private: draft.actor_id.is_some(),
        };
        let texts = self.drafts.iter().enumerate().map(incoming).collect();
        let admitted = pipeline::admit(self.caller, settings, texts).await?;
        let mut entries = Vec::new();
        for (item, (draft, admitted)) in self.drafts.iter().zip(admitted).enumerate() {
            let memory = draft.as_memory(&admitted);
            if plan.outcomes[item] == Outcome::New {
                entries.push(Entry {
                    item: Some(item),
                    fingerprints: draft.fingerprints,
                    vector: draft.input.fields.usable(&draft.given_vector, &admitted),
                    ..Entry::new(memory.clone(), Target::New)
                });
            }
            plan.sent.push(memory);
        }
        Ok(entries)
    }

    fn locks(&self) -> Vec<i64> {
        repeats::locks(&self.drafts)
    }

    fn owners(&self) -> Vec<(Uuid, Option<&str>)> {
        self.drafts
            .iter()
            .map(|draft| (draft.agent_id, draft.actor_id.as_deref()))
            .collect()
    }

    async fn confirm(
        &self,
        plan: &mut Plan,
        tx: &WriteTx,
        entries: &mut Vec<Entry>,
    ) -> Result<bool> {
        plan.outcomes = repeats::resolve(tx, &self.drafts).await?;
        if let (Some(old), &[Outcome::Repeat(new)]) = (self.replaces, &plan.outcomes[..]) {
            // The replacement must still stand, or two memories could supersede each other.
            supersede::lock(tx, [old, new]).await?;
            if repeats::resolve(tx, &self.drafts).await? != plan.outcomes {
                return Ok(false);
            }
        }
        let each = self.drafts.iter().zip(&plan.outcomes);
        let new: HashSet<_> = each
            .filter(|(_, outcome)| **outcome == Outcome::New)
            .map(|(draft, _)| draft.id)
            .collect();
        entries.retain(|entry| new.contains(&entry.memory.id));
        Ok(entries.len() == new.len())
    }

    fn audit(&self, _: &Plan, entries: &[Entry]) -> impl IntoIterator<Item = audit::Entry> + Send {
        let requests = entries.chunks(if self.are_separate { 1 } else { usize::MAX });
        Vec::from_iter(requests.map(|entries| {
            audit_entry("memory.remember", entries.iter().map(|entry| &entry.memory))
        }))
    }

    async fn finish(
        &self,
        plan: Plan,
        tx: &WriteTx,
        mut rows: Vec<Row>,
    ) -> Result<Vec<Remembered>> {
        let Plan { outcomes, sent } = plan;
        repeats::record(tx, &self.drafts, &outcomes).await?;
        if let (Some(old), [outcome @ (Outcome::New | Outcome::Repeat(_))]) =
            (self.replaces, &outcomes[..])
        {
            let new = outcome.memory(&self.drafts[0]);
            // A key that they share has done it already.
            if !(*outcome == Outcome::New
                && self.drafts[0].key_print.is_some()
                && supersede::has_replaced(tx, new, old).await?)
            {
                supersede::mark_superseded(self.caller, tx, "id", old, new).await?;
            }
        }
        let repeated = outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::Repeat(id) => Some(*id),
            _ => None,
        });
        retention::renew(tx, repeated.collect()).await?;
        let each = self.drafts.iter().zip(&outcomes);
        let ids = Vec::from_iter(each.map(|(draft, outcome)| outcome.memory(draft)));
        let each = ids.iter().zip(&outcomes).zip(&sent);
        let settled = Vec::from_iter(each.map(|((id, outcome), sent)| Settled {
            id: *id,
            is_new: *outcome == Outcome::New,
            sent,
        }));
        self.sequel.follow(tx, &settled).await?;
        // A later item with the same key has superseded an earlier one since its row was returned.
        let is_outdated = rows.len() < ids.len() || sent.iter().any(|sent| sent.key.is_some());
        // A caller that may not read gets back what it sent, not what the stored memory adds to it.
        if self.caller.tenant.scopes().contains(Scope::MemoryRead) && is_outdated {
            rows = Row::all(tx, with_ids(tx, ids.clone())).await?;
        }
        let stored = rows.into_iter().filter_map(Row::into_memory);
        let stored: HashMap<_, _> = stored.map(|memory| (memory.id, memory)).collect();
        let policy = &tx.settings().await?.pii_policy;
        let result = |((id, sent), outcome): ((Uuid, Memory), Outcome)| {
            // The memory that it repeats may have been released since.
            let status = stored.get(&id).unwrap_or(&sent).status;
            let report = Preview::new(&sent, outcome, status);
            let memory = stored.get(&id).cloned().unwrap_or(Memory { id, ..sent });
            let shown = || hydrate::guard(self.caller, policy, Some(memory));
            Remembered {
                memory: (!report.quarantined).then(shown).flatten(),
                report,
            }
        };
        Ok(ids
            .into_iter()
            .zip(sent)
            .zip(outcomes)
            .map(result)
            .collect())
    }
}
