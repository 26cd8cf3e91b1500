//! Which memories are meant. Lists, searches and counts all get their SQL from here, which is why
//! a filter means the same in each.

mod condition;
mod narrow;
mod sql;
mod stored;

pub use self::condition::Condition;
use crate::agents::Choice;
use crate::memory::Role;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::check;
use crate::error::{Code, Result};
use crate::memory::write::input;
use crate::memory::{Category, Status};
use crate::tenant::ActorId;

const MAX_CONDITIONS: usize = 16;
/// Filters within one filter, at any depth.
const MAX_PARTS: usize = 32;
/// Agents, actors or ids in one list.
const MAX_LISTED: usize = 1000;

/// Every part that is given must hold.
#[derive(Clone, Default, PartialEq)]
pub struct Filter {
    pub actor: Option<ActorId>,
    /// Belongs to one of these. [`Self::as_stored`] turns their names into ids.
    pub agents: Option<Vec<Choice>>,
    /// Is private to one of these.
    pub actors: Option<Vec<ActorId>>,
    pub ids: Option<Vec<Uuid>>,
    /// True for the shared memories alone, and false for the private ones.
    pub shared: Option<bool>,
    pub session_id: Option<String>,
    pub has_session: bool,
    pub key: Option<String>,
    pub document: Option<Uuid>,
    /// Has any of these.
    pub roles: Option<Vec<Role>>,
    /// Has any of these among its labels.
    pub categories: Option<Vec<Category>>,
    pub tags: Vec<String>,
    pub metadata: Vec<Condition>,
    /// At or after.
    pub observed_after: Option<DateTime<Utc>>,
    /// Strictly before.
    pub observed_before: Option<DateTime<Utc>>,
    /// As those two, for when it was last changed.
    pub updated_after: Option<DateTime<Utc>>,
    pub updated_before: Option<DateTime<Utc>>,
    /// Active alone when not given.
    pub statuses: Option<Vec<Status>>,
    /// Read memories as they were at this time.
    pub as_of: Option<DateTime<Utc>>,
    /// Has all of these fingerprints. Only [`Self::as_stored`] sets them.
    pub prints: Vec<String>,
    /// At least one of these holds. Within them, no statuses means any.
    pub any_of: Option<Vec<Filter>>,
    pub not: Option<Box<Filter>>,
    pub all_of: Vec<Filter>,
    /// Beside a bound caller's own memories, only these can match. Only [`Self::narrowed`] sets them.
    pub among: Option<Vec<Uuid>>,
}

impl Filter {
    /// Refuses a filter that could not be meant, or could not be sent to Postgres.
    pub(crate) fn check(&self) -> Result<()> {
        let mut parts = Vec::from_iter(self.parts());
        let mut at = 0;
        while let Some(&part) = parts.get(at) {
            check::at_most("filter.anyOf, filter.not", parts.len(), MAX_PARTS)?;
            if *part == Self::default() || part.as_of.is_some() {
                return Err(Code::BadInput.error("filter.anyOf, filter.not: a filter within another must not be empty, or have asOf"));
            }
            // Under `not`, a list that has lost its members would mean every memory.
            let lists = [
                part.categories.as_ref().map(Vec::len),
                part.roles.as_ref().map(Vec::len),
                part.statuses.as_ref().map(Vec::len),
            ];
            if lists
                .into_iter()
                .chain(
                    part.metadata
                        .iter()
                        .map(|test| test.any_of.as_ref().map(Vec::len)),
                )
                .any(|length| length == Some(0))
            {
                return Err(Code::BadInput
                    .error("filter.anyOf, filter.not: a list within these must not be empty"));
            }
            part.check_own()?;
            parts.extend(part.parts());
            at += 1;
        }
        self.check_own()
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.any_of
            .iter()
            .flatten()
            .chain(self.not.as_deref())
            .chain(&self.all_of)
    }

    /// Whether it means every active memory, or more.
    pub(crate) fn is_empty(&self) -> bool {
        let statuses = self
            .statuses
            .clone()
            .filter(|statuses| statuses.contains(&Status::Active));
        *self
            == Self {
                statuses,
                ..Self::default()
            }
    }

    fn check_own(&self) -> Result<()> {
        for (field, id) in [
            ("filter.sessionId", &self.session_id),
            ("filter.key", &self.key),
        ] {
            id.iter()
                .try_for_each(|id| check::storable(field, id, input::MAX_ID_BYTES))?;
        }
        if self.any_of.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                Code::BadInput.error("filter.anyOf: give at least one filter, or leave it out")
            );
        }
        let lists = [
            self.agents.as_ref().map(Vec::len),
            self.actors.as_ref().map(Vec::len),
            self.ids.as_ref().map(Vec::len),
        ];
        lists
            .into_iter()
            .flatten()
            .try_for_each(|length| check::at_most("filter", length, MAX_LISTED))?;
        check::at_most("filter.tags", self.tags.len(), input::MAX_TAGS)?;
        self.tags
            .iter()
            .try_for_each(|tag| check::storable("filter.tags", tag, input::MAX_METADATA_BYTES))?;
        if self
            .statuses
            .as_ref()
            .is_some_and(|statuses| statuses.contains(&Status::Quarantined))
        {
            return Err(Code::BadInput.error(
                "filter.statuses: quarantined memories never come back from an ordinary read",
            ));
        }
        check::at_most("filter.metadata", self.metadata.len(), MAX_CONDITIONS)?;
        self.metadata
            .iter()
            .enumerate()
            .try_for_each(|(at, condition)| condition.check(&format!("filter.metadata[{at}]")))
    }
}
