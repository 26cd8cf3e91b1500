//! Which memories are meant. Lists, searches and counts all get their SQL from here, which is why
//! a filter means the same in each.

use super::condition::Condition;
use crate::memory::Role;
use chrono::{DateTime, Utc};
use serde_json::Value;
use uuid::Uuid;

use super::history;
use crate::check;
use crate::entity::hint;
use crate::error::{Code, Result};
use crate::memory::prints::Prints;
use crate::memory::row::READABLE;
use crate::memory::write::input;
use crate::memory::{Category, Status};
use crate::pii::{Action, FreeText};
use crate::tenant::Tx;
use crate::tenant::{ActorId, Sql, TenantCtx};

const MAX_CONDITIONS: usize = 16;
/// Filters within one filter, at any depth.
const MAX_PARTS: usize = 32;

/// Every part that is given must hold.
#[derive(Clone, Default, PartialEq)]
pub struct Filter {
    pub actor: Option<ActorId>,
    /// True for the shared memories alone, and false for the private ones.
    pub shared: Option<bool>,
    pub session_id: Option<String>,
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
    /// Active alone when not given.
    pub statuses: Option<Vec<Status>>,
    /// Read memories as they were at this time.
    pub as_of: Option<DateTime<Utc>>,
    /// Has all of these fingerprints. Only [`Self::as_stored`] sets them.
    pub prints: Vec<String>,
    /// At least one of these holds. Within them, no statuses means any.
    pub any_of: Option<Vec<Filter>>,
    pub not: Option<Box<Filter>>,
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
        self.any_of.iter().flatten().chain(self.not.as_deref())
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

    /// The checked filter, with its values in the form that the org's policy stores them in.
    pub(crate) async fn as_stored(&self, tx: &Tx) -> Result<Self> {
        let mut filter = self.clone();
        for part in filter
            .any_of
            .iter_mut()
            .flatten()
            .chain(filter.not.as_deref_mut())
        {
            *part = Box::pin(part.as_stored(tx)).await?;
        }
        if self.tags.is_empty() && self.metadata.is_empty() {
            return Ok(filter);
        }
        let policy = &tx.settings().await?.pii_policy;
        let (mut redacted, fingerprinted) = (
            policy.set_to(Action::Redact),
            policy.set_to(Action::Fingerprint),
        );
        if self.shared == Some(true) {
            redacted.categories = redacted
                .categories
                .union(policy.set_to(Action::AllowPrivate).categories);
        }
        let mut asked = Vec::new();
        let mut store = |field: &str, mut text: FreeText, is_one_value: bool| {
            let unmatchable = if is_one_value {
                redacted.categories
            } else {
                redacted.categories.union(fingerprinted.categories)
            };
            if let Some(category) = text.categories(redacted.with(unmatchable)).iter().next() {
                return Err(Code::BadInput.error(format!("{field}: this org redacts {category}, so no memory can match this value; only eq and tags find one, under the action FINGERPRINT")));
            }
            let sent = text.clone();
            asked.extend((!text.redact(&fingerprinted)?.is_empty()).then_some(sent));
            Ok(text)
        };
        filter.tags = store(
            "filter.tags",
            FreeText {
                tags: filter.tags,
                ..FreeText::default()
            },
            true,
        )?
        .tags;
        for (at, condition) in filter.metadata.iter_mut().enumerate() {
            let (field, asked) = (format!("filter.metadata[{at}]"), condition.clone());
            let placed = |value: &Value| FreeText {
                metadata: asked.placed(value),
                ..FreeText::default()
            };
            for value in asked
                .any_of
                .iter()
                .flatten()
                .chain(&asked.contains)
                .chain(&asked.gte)
                .chain(&asked.lte)
            {
                store(&field, placed(value), false)?;
            }
            if let Some(value) = &asked.eq {
                condition.eq =
                    Some(condition.take_value(store(&field, placed(value), true)?.metadata));
            }
        }
        if !asked.is_empty() {
            let fingerprinter = tx.fingerprinter().await?;
            filter.prints = asked
                .iter()
                .flat_map(|text| Prints::new(&fingerprinter, policy).of(text))
                .collect();
        }
        Ok(filter)
    }

    /// `FROM … m WHERE …` clauses whose rows together are the memories meant, each read from one
    /// index in the order of `(created_at, id)` where one exists. A caller bound to an actor gets
    /// two, its own memories and the shared ones, so that it never walks past other users' rows.
    pub(crate) fn branches(
        &self,
        sql: &mut Sql<'_>,
        tenant: &TenantCtx,
        agent: Option<Uuid>,
    ) -> Vec<String> {
        let agent = agent.or(tenant.agent_id());
        let clause = self.clause(sql, agent);
        let has_index = self.actor.is_some()
            || self.document.is_some()
            || ((self.session_id.is_some() || self.shared == Some(true)) && agent.is_some());

        match (tenant.actor_id(), agent) {
            _ if has_index => vec![clause],
            (Some(actor), _) => vec![
                format!("{clause} AND m.actor_id = {}", sql.param(actor)),
                format!("{clause} AND m.actor_id IS NULL"),
            ],
            (None, Some(_)) => vec![format!("{clause} AND {}", hint::MEMORIES_OF_AGENT)],
            (None, None) => vec![format!("{clause} AND {}", hint::MEMORIES_OF_ORG)],
        }
    }

    /// One `FROM … m WHERE …` clause that favours no index, for a query that brings its own.
    pub(crate) fn clause(&self, sql: &mut Sql<'_>, agent: Option<Uuid>) -> String {
        let source = self.source(sql);
        format!("FROM {source} m WHERE {}", self.conditions(sql, agent))
    }

    /// Whether it may refuse most of an agent's, or of that one owner's, memories.
    pub(crate) fn is_selective(&self) -> bool {
        *self
            != Self {
                actor: self.actor.clone(),
                shared: self.shared.filter(|shared| *shared),
                ..Self::default()
            }
    }

    /// The relation that the memories are read from.
    pub(crate) fn source(&self, sql: &mut Sql<'_>) -> String {
        match self.as_of {
            Some(time) => history::memories_as_of(&sql.param(time)),
            None => "memories".to_owned(),
        }
    }

    /// What must hold of a row `m` of the source.
    pub(crate) fn conditions(&self, sql: &mut Sql<'_>, agent: Option<Uuid>) -> String {
        let mut all = vec!["m.org_id = $1".to_owned(), READABLE.to_owned()];
        all.extend(
            self.statuses
                .is_none()
                .then(|| "m.status = 'active'".to_owned()),
        );
        all.extend(agent.map(|agent| format!("m.agent_id = {}", sql.param(agent))));
        self.push_own(sql, all)
    }

    /// `all` and what each given part asks, joined.
    fn push_own(&self, sql: &mut Sql<'_>, mut all: Vec<String>) -> String {
        all.extend(
            self.statuses
                .as_ref()
                .map(|statuses| format!("m.status = ANY({})", sql.param(names(statuses)))),
        );
        all.extend(
            self.roles
                .as_ref()
                .map(|roles| format!("m.role = ANY({})", sql.param(names(roles)))),
        );
        all.extend(
            self.key
                .as_ref()
                .map(|key| format!("m.key = {}", sql.param(key))),
        );
        all.extend(
            self.document
                .map(|id| format!("m.document_id = {}", sql.param(id))),
        );
        if let Some(parts) = &self.any_of {
            let parts = Vec::from_iter(
                parts
                    .iter()
                    .map(|part| format!("({})", part.push_own(sql, Vec::new()))),
            );
            all.push(format!("({})", parts.join(" OR ")));
        }
        // A test of what a memory lacks is null, and has failed.
        all.extend(
            self.not
                .as_ref()
                .map(|part| format!("({}) IS NOT TRUE", part.push_own(sql, Vec::new()))),
        );
        all.extend(
            self.actor
                .as_ref()
                .map(|actor| format!("m.actor_id = {}", sql.param(actor.as_str()))),
        );
        all.extend(
            self.session_id
                .as_ref()
                .map(|session| format!("m.session_id = {}", sql.param(session))),
        );
        all.extend(
            self.observed_after
                .map(|time| format!("m.observed_at >= {}", sql.param(time))),
        );
        all.extend(
            self.observed_before
                .map(|time| format!("m.observed_at < {}", sql.param(time))),
        );
        all.extend(
            self.shared
                .map(|shared| format!("m.actor_id IS {}NULL", if shared { "" } else { "NOT " })),
        );
        if let Some(categories) = &self.categories {
            let wanted = sql.param(names(categories));
            all.push(format!(
                "(m.category = ANY({wanted}) OR (m.labels <> '[]' AND EXISTS (
                     SELECT FROM jsonb_array_elements(m.labels) label WHERE label ->> 'category' = ANY({wanted}))))"
            ));
        }
        if !self.tags.is_empty() {
            all.push(format!("m.tags @> {}", sql.param(self.tags.clone())));
        }
        if !self.prints.is_empty() {
            all.push(format!("m.prints @> {}", sql.param(self.prints.clone())));
        }
        for condition in &self.metadata {
            condition.push(sql, &mut all);
        }
        all.join(" AND ")
    }
}

fn names<T: Copy + Into<&'static str>>(values: &[T]) -> Vec<String> {
    values
        .iter()
        .map(|value| (*value).into().to_owned())
        .collect()
}
