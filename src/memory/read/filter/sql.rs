//! A filter as SQL.

use super::Filter;

use crate::agents::Choice;
use crate::{memory::row::by_id, tenant::Tx};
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
        let agent = self.only_agent(tenant, agent);
        let (source, conditions) = (self.source(sql), self.conditions(sql, agent));
        let clause = format!("FROM {source} m WHERE {conditions}");
        if self.has_own_index(agent) {
            return vec![clause];
        }
        let own = tenant
            .actor_id()
            .map(|actor| format!("{clause} AND m.actor_id = {}", sql.param(actor)));
        let rest = match &self.among {
            Some(ids) => {
                let rest = if own.is_some() {
                    " AND m.actor_id IS NULL"
                } else {
                    ""
                };
                format!(
                    "FROM unnest({}::uuid[]) wanted, {} WHERE {conditions}{rest}",
                    sql.param(ids.clone()),
                    by_id(&source, "wanted")
                )
            }
            None => format!("{clause} AND {}", self.wide_index(tenant, agent)),
        };
        own.into_iter().chain([rest]).collect()
    }

    /// The agent that every match belongs to, if there is one.
    pub(crate) fn only_agent(&self, tenant: &TenantCtx, named: Option<Uuid>) -> Option<Uuid> {
        let only = self
            .agents
            .as_deref()
            .filter(|agents| agents.len() == 1)
            .and_then(|agents| agents[0].id());
        named.or(tenant.agent_id()).or(only)
    }

    /// Whether it names something that an index holds few rows for.
    pub(crate) fn has_own_index(&self, agent: Option<Uuid>) -> bool {
        self.actor.is_some()
            || self.document.is_some()
            || (self.session_id.is_some() && agent.is_some())
    }

    /// Opens the index that has all the memories which are not a bound caller's own.
    pub(crate) fn wide_index(&self, tenant: &TenantCtx, agent: Option<Uuid>) -> &'static str {
        match agent {
            _ if tenant.actor_id().is_some() => "m.actor_id IS NULL",
            Some(_) if self.shared == Some(true) => "m.actor_id IS NULL",
            Some(_) if self.as_of.is_some() => hint::PAST_MEMORIES_OF_AGENT,
            Some(_) => hint::MEMORIES_OF_AGENT,
            None => hint::MEMORIES_OF_ORG,
        }
    }

    /// The same for filters that mean the same, within this process.
    pub(crate) fn digest(&self, tx: &Tx) -> u64 {
        let mut sql = tx.sql("");
        let clause = self.clause(&mut sql, None);
        sql.push(&clause);
        sql.digest()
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

        all.extend(agent.map(|agent| format!("m.agent_id = {}", sql.param(agent))));
        all.push(self.own_conditions(sql));
        all.join(" AND ")
    }

    /// What must hold of a row that is known to be the org's, and readable.
    pub(crate) fn own_conditions(&self, sql: &mut Sql<'_>) -> String {
        self.push_own(
            sql,
            Vec::from_iter(
                self.statuses
                    .is_none()
                    .then(|| "m.status = 'active'".to_owned()),
            ),
        )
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
