//! Which memories are meant. Lists, searches and counts all get their SQL from here, which is why
//! a filter means the same in each.

use chrono::{DateTime, Utc};
use serde_json::Value;
use uuid::Uuid;

use super::history;
use crate::check;
use crate::entity::hint;
use crate::error::{Code, Result};
use crate::memory::row::READABLE;
use crate::memory::write::input;
use crate::memory::{Category, Status};
use crate::memory::{prints::Prints, row::object};
use crate::pii::{Action, FreeText};
use crate::tenant::Tx;
use crate::tenant::{ActorId, Sql, TenantCtx};
use serde_json::json;

const MAX_CONDITIONS: usize = 16;
const MAX_CHOICES: usize = 256;

/// Every part that is given must hold.
#[derive(Clone, Default, PartialEq)]
pub struct Filter {
    pub actor: Option<ActorId>,
    /// True for the shared memories alone, and false for the private ones.
    pub shared: Option<bool>,
    pub session_id: Option<String>,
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
}

/// A test of one top-level metadata key, within one JSON type.
#[derive(Clone, PartialEq)]
pub struct Condition {
    pub key: String,
    pub eq: Option<Value>,
    /// Equal to one of these.
    pub any_of: Option<Vec<Value>>,
    pub gte: Option<Value>,
    pub lte: Option<Value>,
}

impl Filter {
    /// Refuses a filter that could not be meant, or could not be sent to Postgres.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(session) = &self.session_id {
            check::storable("filter.sessionId", session, input::MAX_ID_BYTES)?;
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
        for (
            at,
            Condition {
                key,
                eq,
                any_of,
                gte,
                lte,
            },
        ) in filter.metadata.iter_mut().enumerate()
        {
            let field = format!("filter.metadata[{at}]");
            let under_key = |value: &Value| FreeText {
                metadata: json!({key.as_str(): value}),
                ..FreeText::default()
            };
            for value in any_of.iter().flatten().chain(&*gte).chain(&*lte) {
                store(&field, under_key(value), false)?;
            }
            if let Some(value) = eq {
                let stored = store(&field, under_key(value), true)?.metadata;
                (*key, *value) = object(stored).into_iter().next().unwrap_or_default();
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
        all.push(match &self.statuses {
            Some(statuses) => format!("m.status = ANY({})", sql.param(names(statuses))),
            None => "m.status = 'active'".to_owned(),
        });
        all.extend(agent.map(|agent| format!("m.agent_id = {}", sql.param(agent))));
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

impl Condition {
    fn check(&self, field: &str) -> Result<()> {
        check::storable(field, &self.key, input::MAX_METADATA_BYTES)?;
        if [&self.eq, &self.gte, &self.lte]
            .iter()
            .all(|operand| operand.is_none())
            && self.any_of.is_none()
        {
            return Err(Code::BadInput.error(format!("{field}: give eq, in, gte or lte")));
        }
        if self
            .gte
            .iter()
            .chain(&self.lte)
            .any(|bound| !bound.is_number() && !bound.is_string())
        {
            return Err(
                Code::BadInput.error(format!("{field}: gte and lte take a number or a string"))
            );
        }
        check::at_most(field, self.any_of.as_ref().map_or(0, Vec::len), MAX_CHOICES)?;
        self.eq
            .iter()
            .chain(self.any_of.iter().flatten())
            .chain(&self.gte)
            .chain(&self.lte)
            .try_for_each(|operand| input::check_json(field, operand))
    }

    fn push(&self, sql: &mut Sql<'_>, all: &mut Vec<String>) {
        let key = sql.param(&self.key);
        if let Some(value) = &self.eq {
            all.push(format!(
                "m.metadata -> {key} = {}",
                sql.param(value.clone())
            ));
        }
        if let Some(values) = &self.any_of {
            all.push(format!(
                "m.metadata -> {key} = ANY(ARRAY(SELECT jsonb_array_elements({})))",
                sql.param(json!(values))
            ));
        }
        for (operator, bound) in [(">=", &self.gte), ("<=", &self.lte)] {
            all.extend(bound.as_ref().map(|bound| match bound {
                // By code point, so the answer does not depend on the database's locale.
                Value::String(text) => format!(
                    "jsonb_typeof(m.metadata -> {key}) = 'string' AND (m.metadata ->> {key}) COLLATE \"C\" {operator} {}",
                    sql.param(text)
                ),
                number => format!("jsonb_typeof(m.metadata -> {key}) = 'number' AND m.metadata -> {key} {operator} {}", sql.param(number.clone())),
            }));
        }
    }
}
