//! The two made-up orgs that `memward dev` starts with.

mod samples;

use chrono::{Duration, DurationRound, Utc};
use uuid::Uuid;

use crate::access::keys::{self, NewKey};
use crate::access::orgs;
use crate::agents::AgentManager;
use crate::error::{Code, Result};
use crate::memory::write::input::Fields;
use crate::memory::write::{Change, NewMemory};
use crate::memory::{Category, Label, RelationshipKind, Writer};
use crate::pii::{self, Action};
use crate::request::{Caller, View};
use crate::tenant::{ActorId, OrgSettings, Tenancy};

pub use self::samples::ORGS;

/// Days ago, the end user it is private to, category, tag and text.
type Note = (
    i64,
    Option<&'static str>,
    Category,
    &'static str,
    &'static str,
);

/// An org and its agents.
pub struct Sample {
    org: &'static str,
    agents: &'static [AgentSample],
}

/// An agent's memories. A number is a place among its notes.
struct AgentSample {
    name: &'static str,
    notes: &'static [Note],
    /// New text for a note, which keeps the old in its history.
    revisions: &'static [(usize, &'static str)],
    /// The text of a memory that supersedes a note.
    replacements: &'static [(usize, &'static str)],
    /// Source and target.
    edges: &'static [(usize, RelationshipKind, usize)],
}

impl Sample {
    /// Returns a key that works, making the org and its sample if `known_key` does not.
    pub async fn ensure(
        &self,
        tenancy: &Tenancy,
        caller: Caller,
        known_key: Option<String>,
    ) -> Result<String> {
        if let Some(key) = known_key {
            match tenancy
                .authenticate(&key, &Default::default())
                .await
                .map_err(|denied| denied.error)
            {
                Err(error) if error.code == Code::Unauthenticated => {}
                checked => return checked.map(|_| key),
            }
        }

        let key = match keys::create(&caller.tenant, &NewKey::full("dev key")).await {
            Err(error) if error.code == Code::NotFound => {
                // One category is held for review, so that the queue has something to show.
                let mut settings = OrgSettings::default();
                let held = pii::Category::Iban.name().into();
                settings.pii_policy.actions.insert(held, Action::Quarantine);
                orgs::create(&caller.tenant, self.org, &settings).await?
            }
            made => made?.secret,
        };
        let view = View::new(caller);
        let (manager, writer) = (view.permit::<AgentManager>()?, view.permit()?);
        for sample in self.agents {
            match manager.create_agent(sample.name).await {
                Err(error) if error.code == Code::Conflict => {}
                agent => sample.store(&writer, agent?.id).await?,
            }
        }
        Ok(key.reveal())
    }
}

impl AgentSample {
    async fn store(&self, writer: &Writer, agent_id: Uuid) -> Result<()> {
        let now = Utc::now()
            .duration_trunc(Duration::minutes(1))
            .unwrap_or_default();
        let memory = |&(days_ago, actor, category, tag, text): &Note| -> Result<_> {
            Ok(NewMemory {
                agent: crate::agents::Choice::Id(agent_id),
                actor: actor
                    .map(|actor| ActorId::parse("actorId", actor))
                    .transpose()?,

                shared: Some(actor.is_none()),
                observed_at: Some(now - Duration::days(days_ago)),

                fields: Fields {
                    content: Some(text.into()),
                    tags: Some(vec![tag.into()]),
                    labels: Some(vec![Label::certain(category)]),
                    ..Fields::default()
                },
                ..NewMemory::default()
            })
        };
        let mut ids = Vec::new();
        for note in self.notes {
            // One at a time, as an agent would, so that each is compared with those before it.
            let stored = writer.remember(vec![memory(note)?]).await?;
            ids.push(stored[0].memory.as_ref().map(|memory| memory.id));
        }
        let id = |note: usize| ids[note].ok_or_else(|| Code::Internal.error("a note was held"));
        for &(note, text) in self.revisions {
            let change = Change {
                supersedes: false,
                id: id(note)?,
                fields: Fields {
                    content: Some(text.into()),
                    ..Fields::default()
                },
                expires_at: None,
                expected_revision: None,
            };
            writer.update(change).await?;
        }
        for &(note, text) in self.replacements {
            let (_, actor, category, tag, _) = self.notes[note];
            let replacement = memory(&(0, actor, category, tag, text))?;
            writer.supersede(id(note)?, replacement).await?;
        }
        for &(source, kind, target) in self.edges {
            writer.relate(id(source)?, id(target)?, kind).await?;
        }
        Ok(())
    }
}
