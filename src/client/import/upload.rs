//! Gives each entry its agent, gathers entries into batches, and counts what becomes of them.

use super::versions;
use super::versions::Effect;
use crate::memory::whom;
use std::collections::HashSet;
use std::{collections::HashMap, mem::take};

use anyhow::{Context, Result, bail};
use uuid::Uuid;

use super::{
    account::{Account, Report},
    batch::{self, is_full},
    input::Input,
    records::{Kind, Record},
    rehearsal::Rehearsal,
    source::{Entry, Line},
};
use crate::{check, client::Client};

const NO_SCRATCH: &str = "a dry run needs a temporary file; set TMPDIR to a folder with room";

/// How the entries are to be taken.
#[derive(clap::Args)]
pub struct Options {
    /// The agent that gets the memories, created if missing [default: the one that each line names]
    #[arg(long, value_name = "NAME")]
    pub(super) agent: Option<String>,
    /// The end user whose memories these are, where a line or a document names none
    #[arg(long, value_name = "ID", conflicts_with = "share_unowned")]
    pub(super) actor: Option<String>,
    /// A document's name; it replaces any that has the same [default: its path below this folder, or else its file name]
    #[arg(long)]
    pub(super) name: Option<String>,
    /// Check every line and give the counts, but write nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Import lines and mem0 rows that name no user, as memories that all users of the agent see
    #[arg(long)]
    pub(super) share_unowned: bool,
}

/// One run of the import.
pub struct Upload {
    client: Client,
    options: Options,
    /// Agents by name. In a dry run, the nil id stands for one that would be created.
    named: HashMap<String, Uuid>,
    /// For each agent of an export, the agent that takes its place.
    restored: HashMap<Uuid, Uuid>,
    /// What waits to be sent. One of the two is always empty, which keeps the order.
    inputs: Vec<Line<Input>>,
    records: Vec<Line<Record>>,
    rehearsal: Option<Rehearsal>,
    /// The agents that this input has given a private memory. A dry run's gateway knows of none.
    with_private: HashSet<Option<Uuid>>,
    pub account: Account,
}

impl Upload {
    /// Nothing is created until there is something to store.
    pub fn new(client: Client, options: Options) -> Result<Self> {
        options
            .agent
            .iter()
            .try_for_each(|name| check::filled("--agent", name, check::MAX_NAME_BYTES))?;
        Ok(Self {
            client,
            named: HashMap::new(),
            with_private: HashSet::new(),
            restored: HashMap::new(),
            inputs: Vec::new(),
            records: Vec::new(),
            rehearsal: options
                .dry_run
                .then(Rehearsal::new)
                .transpose()
                .context(NO_SCRATCH)?,
            account: Account::new(options.dry_run),
            options,
        })
    }

    /// Takes the next entry, and sends a batch if that fills one.
    pub async fn push(
        &mut self,
        Line {
            location,
            bytes,
            entry,
        }: Line,
    ) -> Result<()> {
        let (mut input, agent) = match entry {
            Entry::Record(entry) => {
                return self
                    .push_record(Line {
                        location,
                        bytes,
                        entry,
                    })
                    .await;
            }
            Entry::Mem0 { input, .. }
                if input.actor_id.is_none()
                    && !self.options.share_unowned
                    && self.options.actor.is_none() =>
            {
                self.account.unowned += 1;
                return Ok(());
            }
            Entry::Mem0 { input, agent } => (input, agent),
            Entry::Input(input) => (input, None),
        };
        // A row of mem0's may have a memory to end.
        if input.has_expired() && input.origin.is_none() {
            self.account.expired += 1;
            return Ok(());
        }
        input.agent_id = Some(
            self.agent_for(input.agent_id, agent)
                .await
                .context(location)?,
        );
        if input.actor_id.is_none() && input.shared.is_none() {
            input.actor_id.clone_from(&self.options.actor);
        }
        if input.actor_id.is_some() {
            self.with_private.insert(input.agent_id);
        } else if input.shared.is_none() && self.options.share_unowned {
            input.shared = Some(true);
        } else if input.shared.is_none() && self.with_private.contains(&input.agent_id) {
            bail!(
                "{location}: {}; {}",
                whom::unsaid_in_write(),
                batch::SHARING
            );
        }
        // A preview takes an agent that is yet to be made only in a batch of its own.
        let is_unmade = |input: &Input| input.agent_id == Some(Uuid::nil());
        // A later version of a row must find the earlier one stored.
        let row = versions::key(&input);
        let is_waiting = row.is_some()
            && self
                .inputs
                .iter()
                .any(|line| versions::key(&line.entry) == row);
        if is_waiting
            || !self.records.is_empty()
            || self
                .inputs
                .last()
                .is_some_and(|last| is_unmade(&last.entry) != is_unmade(&input))
        {
            self.flush().await?;
        }
        self.inputs.push(Line {
            location,
            bytes,
            entry: input,
        });
        if is_full(&self.inputs) {
            self.flush().await
        } else {
            Ok(())
        }
    }

    async fn agent_for(&mut self, id: Option<Uuid>, name: Option<String>) -> Result<Uuid> {
        match (id, self.options.agent.clone().or(name)) {
            (None, None) => bail!("names no agent; give one with --agent NAME"),
            (None, Some(name)) => self.agent_named(name).await,
            (Some(id), None) => Ok(id),
            (Some(id), Some(name)) => {
                if !self.named.contains_key(&name)
                    && self.client.find_agent(&name).await? == Some(id)
                {
                    self.named.insert(name.clone(), id);
                }
                if self.named.get(&name) != Some(&id) {
                    bail!("its agentId is not the agent that --agent names; leave one of them out");
                }
                Ok(id)
            }
        }
    }

    async fn agent_named(&mut self, name: String) -> Result<Uuid> {
        if let Some(id) = self.named.get(&name) {
            return Ok(*id);
        }
        check::filled("the agent's name", &name, check::MAX_NAME_BYTES)?;
        let id = match self
            .client
            .find_agent(&name)
            .await
            .context("cannot look the agent up by name")?
        {
            Some(id) => id,
            None if self.options.dry_run => Uuid::nil(),
            None => self.client.create_agent(&name).await?,
        };
        self.named.insert(name, id);
        Ok(id)
    }

    async fn push_record(&mut self, mut line: Line<Record>) -> Result<()> {
        let location = line.location;
        let everything_to = match self.options.agent.clone() {
            Some(_) if line.entry.kind == Kind::Agent => return Ok(()),
            Some(name) => Some(self.agent_named(name).await?),
            None => None,
        };
        line.entry
            .rehome(everything_to, &self.restored)
            .context(location)?;
        // The records that follow an agent need to know what became of it.
        let is_agent = line.entry.kind == Kind::Agent;
        if !self.inputs.is_empty() {
            self.flush().await?;
        }
        self.records.push(line);
        if is_agent || is_full(&self.records) {
            self.flush().await
        } else {
            Ok(())
        }
    }

    /// Sends what is waiting. After a failure nothing is left waiting.
    pub async fn flush(&mut self) -> Result<()> {
        let (inputs, mut records) = (take(&mut self.inputs), take(&mut self.records));
        let earlier = versions::find(&self.client, &inputs).await?;
        let earlier =
            |line: &Line<Input>| versions::key(&line.entry).and_then(|key| earlier.get(&key));
        let erased = versions::erasures(&self.client, &inputs).await?;
        let is_erased = |row: &Input| {
            let erased_at = row.actor_id.as_ref().and_then(|actor| erased.get(actor));
            row.origin.is_some() && erased_at.is_some_and(|time| row.observed_at <= Some(*time))
        };
        let is_new = |line: &Line<Input>| {
            earlier(line).is_none() && !is_erased(&line.entry) && !line.entry.has_expired()
        };
        for run in inputs.chunk_by(|a, b| is_new(a) && is_new(b)) {
            let line @ Line {
                location, entry, ..
            } = &run[0];
            let effect = match earlier(line) {
                _ if is_new(line) || run.len() > 1 => {
                    self.store(run).await?;
                    continue;
                }
                Some(memory) => memory
                    .update(&self.client, entry, self.options.dry_run)
                    .await
                    .context(*location)?,
                None if is_erased(entry) => Effect::Erased,
                None => Effect::Expired,
            };
            self.account.add_version(*location, effect);
        }
        let sent = batch::send(&self.client, &records, self.options.dry_run).await;
        for (line, report) in records.iter_mut().zip(&sent.reports) {
            if let Some(agent) = report.agent_id {
                self.restored.insert(line.entry.id()?, agent);
            }
            self.account.add(line.location, line.entry.kind, report);
        }
        self.account.in_doubt = self.account.in_doubt.or(sent.in_doubt);
        sent.end
    }

    async fn store(&mut self, inputs: &[Line<Input>]) -> Result<()> {
        let mut sent = batch::send(&self.client, inputs, self.options.dry_run).await;
        self.rehearse(inputs, &mut sent.reports).await?;
        for (line, report) in inputs.iter().zip(&sent.reports) {
            self.account.add(line.location, Kind::Memory, report);
        }
        self.account.in_doubt = self.account.in_doubt.or(sent.in_doubt);
        for (line, report) in inputs.iter().zip(&sent.reports) {
            if let (Some(origin), Some(memory)) = (&line.entry.origin, &report.memory)
                && origin.is_replaced
            {
                versions::supersede(&self.client, memory.id)
                    .await
                    .context(line.location)?;
            }
        }
        sent.end
    }

    /// In a dry run, corrects the previews for the earlier batches, which the gateway never stored.
    async fn rehearse(&mut self, inputs: &[Line<Input>], reports: &mut [Report]) -> Result<()> {
        let Some(rehearsal) = &mut self.rehearsal else {
            return Ok(());
        };
        // Texts that the gateway took for new in this batch, although they would not be stored.
        let mut mistaken = Vec::new();
        for (line, report) in inputs
            .iter()
            .zip(reports)
            .filter(|(_, report)| !report.quarantined)
        {
            let input = &line.entry;
            let is_turn = input.session_id.is_some() && input.idempotency_key.is_some();
            if rehearsal.repeats(input).context(NO_SCRATCH)? && !is_turn {
                mistaken.extend((!report.duplicate).then_some(&input.content));
                report.duplicate = true;
            } else if report.duplicate && mistaken.contains(&&input.content) {
                let alone = batch::send(&self.client, std::slice::from_ref(line), true).await;
                alone.end?;
                report.duplicate = alone.reports.iter().all(|report| report.duplicate);
            }
            if !report.duplicate {
                rehearsal.store(input).context(NO_SCRATCH)?;
            }
        }
        Ok(())
    }
}
