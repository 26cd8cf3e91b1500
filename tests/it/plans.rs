//! Reads the plans that Postgres makes for the gateway, to see that each hint has its effect.

use std::sync::{Arc, Mutex};

use tracing::{Event, Subscriber, field::Field, subscriber::DefaultGuard};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
};

use crate::support::*;

/// Collects the plans that `auto_explain` sends as notices.
#[derive(Clone, Default)]
pub struct Plans(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Plans {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "sqlx::postgres::notice" {
            event.record(&mut |_: &Field, text: &dyn std::fmt::Debug| {
                self.0.lock().unwrap().push(format!("{text:?}"))
            });
        }
    }
}

impl Plans {
    /// Has the sessions that begin from now on send their plans, until the guard is dropped.
    pub async fn of(app: &App) -> (Self, DefaultGuard) {
        for setting in [
            "session_preload_libraries = auto_explain",
            "auto_explain.log_min_duration = 0",
            "auto_explain.log_level = notice",
            // Citus cannot explain a statement that has a function's variables in it.
            &format!("auto_explain.log_nested_statements = {}", !is_citus()),
        ] {
            app.sql(&format!(
                "SET LOCAL citus.enable_ddl_propagation = off; ALTER DATABASE {} SET {setting}",
                app.database.name
            ))
            .await;
        }
        let plans = Self::default();
        (
            plans.clone(),
            tracing::subscriber::set_default(tracing_subscriber::registry().with(plans)),
        )
    }

    /// The plans, since the last call, of the statements that have `text` in them.
    #[track_caller]
    pub fn take(&self, text: &str) -> String {
        let mut plans = std::mem::take(&mut *self.0.lock().unwrap());
        plans.retain(|plan| plan.contains(text));
        assert!(!plans.is_empty(), "no statement had {text:?}");
        plans.join("\n")
    }

    #[track_caller]
    fn assert_uses(&self, text: &str, index: &str) {
        let plan = self.take(text);
        let names_it = |word: &str| word.trim_end_matches("\\n") == index;
        assert!(
            plan.split_whitespace().any(names_it),
            "{index} is not in {plan}"
        );
        assert!(!plan.contains("Seq Scan on memor"), "{plan}");
    }
}

/// Many small orgs, as the planner's statistics will have them in production.
const NEIGHBOURS: &str = "SELECT set_local('app.writer', 'gateway');
    INSERT INTO orgs (org_id, name) SELECT gen_random_uuid(), 'small' FROM generate_series(1, 300);
    INSERT INTO agents (org_id, id, name) SELECT org_id, gen_random_uuid(), 'a' || n FROM orgs, generate_series(1, 2) n;
    INSERT INTO memories (org_id, agent_id, actor_id, content, term_count)
        SELECT org_id, id, nullif('user ' || n % 4, 'user 0'), 'note ' || n, 2 FROM agents, generate_series(1, 20) n;
    UPDATE memories SET claim = uuid_send(id), claim_reversed = uuid_send(id), category = 'factual';
    INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
        SELECT org_id, gen_random_uuid(), agent_id, ids[n], ids[n + 1], 1 FROM generate_series(1, 9) n,
            (SELECT org_id, agent_id, array_agg(id) AS ids FROM memories GROUP BY 1, 2) each;
    UPDATE memory_events SET due_at = now() + interval '1 day';
    ANALYZE";

#[tokio::test]
async fn each_hint_opens_the_index_that_it_names_on_one_postgres() {
    let first = App::start().await;
    first.sql(NEIGHBOURS).await;
    let (plans, _listening) = Plans::of(&first).await;
    let app = first.replica(Options::default()).await;
    let (org, agent) = app.org_with_agent().await;
    let mut socket = Socket::subscribed(
        &app.listen().await,
        &org,
        "subscription { memoryEvents { kind } }",
    )
    .await;

    let id = org.remember(&agent, "lives in Lisbon").await;
    plans.assert_uses("claim_reversed DESC", "memories_claims_reversed");
    org.remember(&agent, "lives in Porto").await;
    socket.event().await;
    plans.assert_uses("id + 0", "memory_events_recent");

    let list = "query($agent: ID) { memories(agentId: $agent) { nodes { id } } }";
    org.ask(list, json!({})).await;
    plans.assert_uses("ORDER BY created_at DESC", "memories_newest");
    org.ask(list, json!({"agent": agent})).await;
    plans.assert_uses("ORDER BY created_at DESC", "memories_agent_newest");
    org.ask("{ actors { nodes { id } } }", json!({})).await;
    plans.assert_uses("GROUP BY actor_id", "memories_private");
    org.hot(&agent, 5).await;
    plans.assert_uses("ORDER BY hot_rank", "memories_shared");

    org.memory(&id, "conflicts { id }").await;
    let plan = plans.take("FROM escalations");
    assert!(
        plan.contains("escalations_incoming") && !plan.contains("escalations_open"),
        "{plan}"
    );

    let ana = org.acting_for("ana");
    for (list, text, index) in [
        (
            "{ conflicts { nodes { id } } }",
            "FROM escalations",
            "escalations_of_actor",
        ),
        (
            "{ extractions { id } }",
            "extractions",
            "extractions_of_actor",
        ),
        (
            "{ quarantinedMemories { nodes { id } } }",
            "status = 'quarantined'",
            "memories_quarantined_of_actor",
        ),
        (
            r#"{ memories(filter: {tags: ["rare"]}) { totalCount } }"#,
            "jsonb_array_elements(any_of)",
            "memories_facets",
        ),
    ] {
        ana.ask(list, json!({})).await;
        plans.assert_uses(text, index);
    }
    org.ask(
        r#"{ memories(filter: {observedBefore: "2001-01-01"}) { totalCount } }"#,
        json!({}),
    )
    .await;
    plans.assert_uses("FROM agents a, LATERAL", "memories_observed");
    for (filter, index) in [
        (json!({}), "time"),
        (json!({"action": "a"}), "action"),
        (json!({"keyId": id}), "key"),
        (json!({"agentId": id}), "agent"),
        (json!({"grantId": id}), "grant"),
        (json!({"actorId": "a"}), "actor"),
        (json!({"subjectId": id}), "subject"),
    ] {
        org.ask(
            "query($filter: AuditFilter) { auditLog(filter: $filter) { nodes { id } } }",
            json!({"filter": filter}),
        )
        .await;
        plans.assert_uses("audit_entries", &format!("audit_entries_by_{index}"));
    }
    org.ask(
        "{ stats { byTag { tag } byCategory { count } series(interval: DAY) { count } } }",
        json!({}),
    )
    .await;
    let plan = plans.take("GROUPING SETS");
    assert!(
        plan.matches("Query Text").count() == 1 && plan.matches("Hash Key: (CASE").count() == 3,
        "{plan}"
    );

    ana.remember(&agent, "likes Lisbon").await;
    ana.search(&agent, "Lisbon").await;
    let plan = plans.take("m.frequencies");
    assert!(
        plan.contains("memories_private") && !plan.contains("Seq Scan"),
        "{plan}"
    );
    for caller in [&ana, &org] {
        caller.search(&agent, "Lisbon").await;
        plans.assert_uses("bit_xor(t.stamp)", "memory_tallies_partition");
        caller.remember(&agent, "went to Lisbon").await;
        caller.search(&agent, "Lisbon").await;
        plans.assert_uses("latest", "memory_events_partition");
    }

    crate::search::pad(&app, &org, &agent, 2_000).await;
    org.hot(&agent, 5).await;
    plans.assert_uses("ORDER BY hot_rank", "memories_hot_shared");
    // Each candidate is looked up by its id, whatever else the filter could be served by.
    crate::search::pad(&app, &org, &agent, crate::search::TOO_MANY).await;
    org.search(&agent, "Lisbon").await;
    plans.assert_uses("WITH sought", "memories_pkey");

    app.catch_up().await;
    plans.assert_uses("ORDER BY due_at", "memory_events_due");
    app.catch_up().await;
    plans.assert_uses("work_in_tables", "memories_expired");
    org.forget(&id).await.data();
    app.catch_up().await;
    plans.assert_uses("INSERT INTO vector_moves", "memories_by_indexed");
}
