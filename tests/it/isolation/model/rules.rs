//! Who may see and do what, said as plainly as possible and with no database.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Value, json};

/// The field's value, or the error's code.
pub type Expected = Result<Value, &'static str>;

/// What a credential is held to.
#[derive(Clone, Debug)]
pub struct Who {
    pub org: usize,
    pub agent: Option<String>,
    pub actor: Option<&'static str>,
}

/// What a caller sends to be remembered.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub agent: String,
    pub actor: Option<&'static str>,
    pub session: Option<&'static str>,
    pub key: Option<&'static str>,
    pub content: &'static str,
}

pub struct Memory {
    pub id: String,
    pub note: Note,
    pub is_active: bool,
    /// Its vector is not one that a caller gave, so no write that gives one repeats it.
    pub is_embedded: bool,
    /// Newest first.
    pub history: Vec<&'static str>,
}

/// The first use of an idempotency key.
struct Use {
    key: &'static str,
    note: Note,
    replaces: Option<String>,
    memory: String,
    duplicate: bool,
}

#[derive(Default)]
pub struct Model {
    /// Each agent's org.
    pub agents: BTreeMap<String, usize>,
    /// Each agent that reads another, with that other.
    pub reads: BTreeSet<(String, String)>,
    /// Oldest first.
    pub memories: Vec<Memory>,
    /// Source, target and kind.
    pub edges: BTreeSet<(String, String, &'static str)>,
    uses: Vec<Use>,
}

/// What a write turns out to be.
pub struct Plan {
    note: Note,
    pub duplicate: bool,
    existing: Option<String>,
    is_replay: bool,
}

impl Model {
    pub fn reaches(&self, who: &Who, agent: &str) -> bool {
        self.agents.get(agent) == Some(&who.org)
            && who.agent.as_ref().is_none_or(|own| own == agent)
    }

    pub fn may_read(&self, who: &Who, agent: &str) -> bool {
        self.reaches(who, agent)
            || who
                .agent
                .clone()
                .is_some_and(|own| self.reads.contains(&(own, agent.into())))
    }

    pub fn update_agent(&mut self, who: &Who, agent: &str, other: &str) -> Expected {
        if who.agent.is_some() || who.actor.is_some() {
            return Err("FORBIDDEN");
        }
        if !self.reaches(who, agent) || !self.reaches(who, other) {
            return Err("AGENT_NOT_AUTHORIZED");
        }
        self.reads.retain(|(reader, _)| reader != agent);
        self.reads
            .extend((agent != other).then(|| (agent.into(), other.into())));
        Ok(json!({"id": agent}))
    }

    /// `addMessages` with one message, which is never a repeat.
    pub fn add_message(&mut self, who: &Who, note: Note, fresh: &str) -> Expected {
        let note = self.plan(who, Note { key: None, ..note }, None, None)?.note;
        let stored = json!({"duplicate": false, "memory": {"id": fresh, "content": note.content, "actorId": note.actor}});
        self.memories.push(Memory {
            id: fresh.into(),
            note,
            is_active: true,
            is_embedded: true,
            history: Vec::new(),
        });
        Ok(json!({"results": [stored]}))
    }

    pub fn forget_many(&mut self, who: &Who, ids: BTreeSet<&String>) -> Expected {
        let own = Vec::from_iter(
            ids.into_iter()
                .filter(|id| self.own(who, id).is_ok())
                .cloned(),
        );
        self.remove(&own);
        Ok(own.len().into())
    }

    pub fn visible(&self, who: &Who) -> Vec<&Memory> {
        let sees = |Memory { note, .. }: &&Memory| {
            self.may_read(who, &note.agent)
                && (who.actor.is_none() || note.actor.is_none() || note.actor == who.actor)
        };
        self.memories.iter().filter(sees).collect()
    }

    pub fn find(&self, who: &Who, id: &str) -> Result<&Memory, &'static str> {
        let found = self.visible(who).into_iter().find(|memory| memory.id == id);
        found.ok_or("NOT_FOUND")
    }

    fn own(&self, who: &Who, id: &str) -> Result<&Memory, &'static str> {
        let memory = self.find(who, id)?;
        let is_own = who.actor.is_none() || memory.note.actor == who.actor;
        (is_own && self.reaches(who, &memory.note.agent))
            .then_some(memory)
            .ok_or("FORBIDDEN")
    }

    fn get_mut(&mut self, id: &str) -> &mut Memory {
        self.memories
            .iter_mut()
            .find(|memory| memory.id == id)
            .unwrap()
    }

    pub fn plan(
        &self,
        who: &Who,
        mut note: Note,
        key: Option<&str>,
        replaces: Option<&str>,
    ) -> Result<Plan, &'static str> {
        if let Some(id) = replaces {
            let old = &self.own(who, id)?.note;
            note.actor = note.actor.or(old.actor);
            note.key = note.key.or(old.key);
            if (&note.agent, note.actor) != (&old.agent, old.actor) {
                return Err("BAD_INPUT");
            }
        }
        note.actor = note.actor.or(who.actor);
        if who.actor.is_some() && note.actor != who.actor {
            return Err("FORBIDDEN");
        }
        if !self.reaches(who, &note.agent) {
            return Err("AGENT_NOT_AUTHORIZED");
        }
        let same_key = |first: &&Use| {
            (Some(first.key), &first.note.agent, first.note.actor) == (key, &note.agent, note.actor)
        };
        if let Some(first) = self.uses.iter().find(same_key) {
            if (&first.note, first.replaces.as_deref()) != (&note, replaces) {
                return Err("CONFLICT");
            }
            let (duplicate, existing) = (first.duplicate, Some(first.memory.clone()));
            return Ok(Plan {
                note,
                duplicate,
                existing,
                is_replay: true,
            });
        }
        if replaces.is_some_and(|id| self.find(who, id).is_ok_and(|old| !old.is_active)) {
            return Err("CONFLICT");
        }
        let repeated = self
            .memories
            .iter()
            .rfind(|memory| memory.is_active && memory.note == note && !memory.is_embedded);
        let is_turn = key.is_some() && note.session.is_some();
        let existing = repeated
            .filter(|_| !is_turn)
            .map(|memory| memory.id.clone());
        Ok(Plan {
            note,
            duplicate: existing.is_some(),
            existing,
            is_replay: false,
        })
    }

    /// `remember`, or `supersede`. If the memory is new, it takes the id `fresh`.
    pub fn store(
        &mut self,
        who: &Who,
        note: Note,
        key: Option<&'static str>,
        replaces: Option<&str>,
        fresh: &str,
    ) -> Expected {
        let Plan {
            note,
            duplicate,
            existing,
            is_replay,
        } = self.plan(who, note, key, replaces)?;
        let id = existing.clone().unwrap_or(fresh.into());
        if existing.is_none() {
            assert!(
                self.memories.iter().all(|memory| memory.id != id),
                "a new memory got an old id"
            );
            let holds_key = |old: &&mut Memory| {
                old.is_active
                    && note.key.is_some()
                    && (&old.note.agent, old.note.actor, old.note.key)
                        == (&note.agent, note.actor, note.key)
            };
            for old in self.memories.iter_mut().filter(holds_key) {
                old.is_active = false;
                self.edges
                    .insert((id.clone(), old.id.clone(), "SUPERSEDES"));
            }
            self.memories.push(Memory {
                id: id.clone(),
                note: note.clone(),
                is_active: true,
                is_embedded: false,
                history: Vec::new(),
            });
        }
        if let Some(old) = replaces.filter(|old| !is_replay && *old != id) {
            self.get_mut(old).is_active = false;
            self.edges.insert((id.clone(), old.into(), "SUPERSEDES"));
        }
        if let Some(key) = key.filter(|_| !is_replay) {
            let (replaces, memory) = (replaces.map(str::to_owned), id.clone());
            self.uses.push(Use {
                key,
                note,
                replaces,
                memory,
                duplicate,
            });
        }
        let note = &self.get_mut(&id).note;
        Ok(
            json!({"duplicate": duplicate, "memory": {"id": id, "content": note.content, "actorId": note.actor}}),
        )
    }

    pub fn update(&mut self, who: &Who, id: &str, content: &'static str) -> Expected {
        if !self.own(who, id)?.is_active {
            return Err("CONFLICT");
        }
        let memory = self.get_mut(id);
        memory.is_embedded = false;
        if memory.note.content != content {
            memory
                .history
                .insert(0, std::mem::replace(&mut memory.note.content, content));
        }
        Ok(json!({"content": content, "revision": memory.history.len() + 1}))
    }

    pub fn relate(&mut self, who: &Who, source: &str, target: &str) -> Expected {
        if source == target {
            return Err("BAD_INPUT");
        }
        let ends = [self.find(who, source)?, self.find(who, target)?];
        if ends.iter().any(|end| !self.reaches(who, &end.note.agent)) {
            return Err("FORBIDDEN");
        }
        self.own(who, source).or(self.own(who, target))?;
        self.edges
            .insert((source.into(), target.into(), "DERIVED_FROM"));
        Ok(json!({"source": {"id": source}, "target": {"id": target}}))
    }

    pub fn forget(&mut self, who: &Who, id: &str) -> Expected {
        if self.find(who, id).is_err() {
            return Ok(json!(false));
        }
        self.own(who, id)?;
        self.remove(&[id.into()]);
        Ok(json!(true))
    }

    pub fn erase_actor(&mut self, who: &Who, actor: &str) -> Expected {
        if who.agent.is_some() || who.actor.is_some_and(|own| own != actor) {
            return Err("FORBIDDEN");
        }
        Ok(self.erase(who, |note| note.actor == Some(actor)))
    }

    pub fn erase_agent(&mut self, who: &Who, agent: &str) -> Expected {
        if who.actor.is_some() {
            return Err("FORBIDDEN");
        }
        if !self.reaches(who, agent) {
            return Err("AGENT_NOT_AUTHORIZED");
        }
        let receipt = self.erase(who, |note| note.agent == agent);
        self.agents.remove(agent);
        self.reads
            .retain(|(reader, other)| reader != agent && other != agent);
        Ok(receipt)
    }

    fn erase(&mut self, who: &Who, is_meant: impl Fn(&Note) -> bool) -> Value {
        let meant = self
            .visible(who)
            .into_iter()
            .filter(|memory| is_meant(&memory.note));
        let (ids, revisions): (Vec<_>, Vec<_>) = meant
            .map(|memory| (memory.id.clone(), memory.history.len()))
            .unzip();
        let edges = self.edges.len();
        self.remove(&ids);
        json!({"memoriesErased": ids.len(), "revisionsErased": revisions.iter().sum::<usize>(),
               "relationshipsErased": edges - self.edges.len()})
    }

    fn remove(&mut self, ids: &[String]) {
        self.memories.retain(|memory| !ids.contains(&memory.id));
        self.edges
            .retain(|(source, target, _)| !ids.contains(source) && !ids.contains(target));
        self.uses.retain(|first| !ids.contains(&first.memory));
    }
}
