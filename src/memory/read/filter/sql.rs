//! A filter as SQL.

use super::Filter;

use crate::agents::Choice;
use uuid::Uuid;

use crate::entity::hint;
use crate::memory::read::history;
use crate::memory::row::READABLE;
use crate::tenant::{Sql, TenantCtx};

impl Filter {
    /// `FROM … m WHERE …` clauses whose rows together are the memories meant, each read from one
    /// index in the order of `(created_at, id)` where one exists. A caller bound to an actor gets
    /// two, its own memories and the shared ones, so that it never walks past other users' rows.
    pub(crate) fn branches(
        &self,
        sql: &mut Sql<'_>,
        tenant: &TenantCtx,
        agent: Option<Uuid>,
    ) -> Vec<String> {
        let only = self
            .agents
            .as_deref()
            .filter(|agents| agents.len() == 1)
            .and_then(|agents| agents[0].id());
        let agent = agent.or(tenant.agent_id()).or(only);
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
        if let Some(agents) = &self.agents {
            all.push(format!(
                "m.agent_id = ANY({})",
                sql.param(Vec::from_iter(agents.iter().filter_map(Choice::id)))
            ));
        }
        if let Some(actors) = &self.actors {
            all.push(format!(
                "m.actor_id = ANY({})",
                sql.param(Vec::from_iter(
                    actors.iter().map(|actor| actor.as_str().to_owned())
                ))
            ));
        }
        all.extend(
            self.ids
                .as_ref()
                .map(|ids| format!("m.id = ANY({})", sql.param(ids.clone()))),
        );
        all.extend(
            self.has_session
                .then(|| "m.session_id IS NOT NULL".to_owned()),
        );
        all.extend(
            self.all_of
                .iter()
                .map(|part| part.push_own(sql, Vec::new())),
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
        for (test, time) in [
            ("observed_at >=", self.observed_after),
            ("observed_at <", self.observed_before),
            ("updated_at >=", self.updated_after),
            ("updated_at <", self.updated_before),
        ] {
            all.extend(time.map(|time| format!("m.{test} {}", sql.param(time))));
        }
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
