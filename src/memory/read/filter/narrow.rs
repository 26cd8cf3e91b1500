//! Asks an index for the few memories that a selective filter can match, so that the rest are never read.

use serde_json::{Value, json};
use uuid::Uuid;

use super::Filter;
use crate::{entity::hint, error::Result, memory::Status, tenant::Tx};

/// The most alternatives that one filter looks up.
const MAX_LOOKUPS: usize = 32;

/// Looking up more memories than this, one by one, may cost more than a scan.
const FEW: usize = 2000;

/// Alternatives, each a part of what the SQL function `facets` makes of a memory.
type Facets = Vec<Value>;

impl Filter {
    /// Whether [`Self::narrowed`] has an index to ask.
    pub(crate) fn can_narrow(&self, tx: &Tx, agent: Option<Uuid>) -> bool {
        // The indexes know nothing of the past.
        self.as_of.is_none()
            && !self.has_own_index(agent)
            && (self.ids.is_some() || self.facets().is_some() || self.range(tx).is_some())
    }

    /// The filter, for a statement that reads all its matches.
    pub(crate) async fn for_all_matches(self, tx: &Tx, agent: Option<Uuid>) -> Result<Self> {
        Ok(self.narrowed(tx, agent, FEW).await?.unwrap_or(self))
    }

    /// The same filter held to its candidates, if an index has no more than `most` for it.
    pub(crate) async fn narrowed(
        &self,
        tx: &Tx,
        agent: Option<Uuid>,
        most: usize,
    ) -> Result<Option<Self>> {
        let agent = self.only_agent(tx.tenant(), agent);
        if !self.can_narrow(tx, agent) {
            return Ok(None);
        }
        let start = || tx.sql("").bind(agent).bind(most as i64 + 1);
        let by_facets = self.facets().map(|facets| {
            let mut sql = start().bind(Value::from(facets));
            sql.push("SELECT memories_with($1, $2, $4, $3) FROM orgs WHERE org_id = $1");
            sql
        });
        let by_range = self.range(tx).map(|(range, index)| {
            let mut sql = start();
            let conditions = range.conditions(&mut sql, None);
            sql.push(&format!("SELECT m.id FROM agents a, LATERAL (SELECT id FROM memories m WHERE {conditions} AND m.agent_id = a.id AND {index} {}) m
                 WHERE a.org_id = $1 AND (a.id = $2) IS NOT FALSE LIMIT $3", hint::PER_ROW));
            sql
        });
        let mut among = self.ids.clone();
        for sql in by_facets.into_iter().chain(by_range) {
            if among.is_none() {
                among = Some(sql.values().await?).filter(|ids| ids.len() <= most);
            }
        }
        Ok(among.map(|mut ids| {
            ids.sort_unstable();
            ids.dedup();
            Self {
                among: Some(ids),
                ..self.clone()
            }
        }))
    }

    /// Its part that a B-tree serves, with what opens that. Those have every user's rows, so a bound caller gets none.
    fn range(&self, tx: &Tx) -> Option<(Self, &'static str)> {
        let (statuses, session_id) = (self.statuses.clone(), self.session_id.clone());
        match (self.observed_after, self.observed_before) {
            _ if tx.tenant().actor().is_some() => None,
            _ if session_id.is_some() => Some((
                Self {
                    statuses,
                    session_id,
                    ..Self::default()
                },
                "true",
            )),
            (None, None) => None,
            (observed_after, observed_before) => Some((
                Self {
                    statuses,
                    observed_after,
                    observed_before,
                    ..Self::default()
                },
                hint::MEMORIES_BY_OBSERVATION,
            )),
        }
    }

    /// Every match has one of these. A part that would make too many is left to the filter itself.
    fn facets(&self) -> Option<Facets> {
        let is_plain = |value: &&Value| !value.is_object() && !value.is_array();
        let mut parts: Vec<Facets> = Vec::new();
        parts.extend((!self.tags.is_empty()).then(|| vec![json!({"tags": self.tags})]));
        parts.extend(self.key.as_ref().map(|key| vec![json!({"key": key})]));
        parts.extend(
            (self.statuses.as_deref() == Some(&[Status::Superseded]))
                .then(|| vec![json!({"status": Status::Superseded})]),
        );
        for condition in &self.metadata {
            let at = |value: &Value| json!({"metadata": condition.placed(value)});
            parts.extend(
                condition
                    .eq
                    .iter()
                    .filter(is_plain)
                    .map(|value| vec![at(value)]),
            );
            parts.extend(
                condition
                    .contains
                    .iter()
                    .filter(is_plain)
                    .map(|member| vec![at(&json!([member]))]),
            );
            parts.extend(
                condition
                    .any_of
                    .iter()
                    .filter(|values| values.iter().all(|value| is_plain(&value)))
                    .map(|values| values.iter().map(at).collect()),
            );
        }
        parts.extend(self.categories.iter().map(|names| {
            names
                .iter()
                .map(|name| json!({"categories": [name]}))
                .collect()
        }));
        parts.extend(
            self.roles
                .iter()
                .map(|roles| roles.iter().map(|role| json!({"role": role})).collect()),
        );
        parts.extend(self.all_of.iter().filter_map(Self::facets));
        parts.extend(self.any_of.iter().filter_map(|branches| {
            Some(
                branches
                    .iter()
                    .map(Self::facets)
                    .collect::<Option<Vec<_>>>()?
                    .concat(),
            )
        }));
        parts.retain(|part| part.len() <= MAX_LOOKUPS);
        parts
            .into_iter()
            .reduce(|so_far, part| match so_far.len() * part.len() {
                ..=MAX_LOOKUPS => so_far
                    .iter()
                    .flat_map(|one| part.iter().map(|other| both(one.clone(), other)))
                    .collect(),
                _ => so_far,
            })
    }
}

/// Where the two ask different things of one place, the first is enough.
fn both(mut one: Value, other: &Value) -> Value {
    if let (Some(fields), Some(more)) = (one.as_object_mut(), other.as_object()) {
        for (key, value) in more {
            let merged = fields
                .get(key)
                .map_or_else(|| value.clone(), |own| both(own.clone(), value));
            fields.insert(key.clone(), merged);
        }
    }
    one
}
