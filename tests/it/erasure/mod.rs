//! Erasure: that nothing is left, whatever happens meanwhile.

mod cache;
mod interrupted;
mod operator;
mod subjects;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::{Answer, App, Client, Value, json, text};

/// A word that only what is to be erased holds.
const WORD: &str = "quokka";
const ACTOR: &str = "ada@erased.example";
const NOWHERE: [&str; 0] = [];
const RECEIPT: &str = "id kind subject startedAt erasedAt cacheClearedAt
    memoriesErased revisionsErased relationshipsErased credentialsErased";

async fn erase_actor(client: &Client, actor: &str) -> Answer {
    let erase =
        format!("mutation($id: String!) {{ receipt: eraseActor(actorId: $id) {{ {RECEIPT} }} }}");
    client.send(&erase, json!({"id": actor})).await
}

async fn erase_agent(client: &Client, agent: &str) -> Answer {
    let erase =
        format!("mutation($id: ID!) {{ receipt: eraseAgent(agentId: $id) {{ {RECEIPT} }} }}");
    client.send(&erase, json!({"id": agent})).await
}

/// Memories, revisions, edges and keys.
fn counts(receipt: &Value) -> [i64; 4] {
    ["memories", "revisions", "relationships", "credentials"]
        .map(|name| receipt[format!("{name}Erased")].as_i64().unwrap())
}

/// Runs the real job loop until the guard is dropped.
fn run_jobs(app: &App) -> DropGuard {
    let stop = CancellationToken::new();
    tokio::spawn(app.gateway.jobs().run(stop.clone()));
    stop.drop_guard()
}

/// An org in which [`ACTOR`] has left every kind of trace, beside data that must stay.
struct Scene {
    org: Client,
    /// Has five of the actor's memories, one of another user's and a shared one.
    agent: String,
    /// Has one of the actor's memories and a shared one.
    second: String,
    /// The ids of the actor's memories with `agent`.
    memories: Vec<String>,
    actor_key: Client,
    agent_key: Client,
}

impl Scene {
    async fn new(app: &App) -> Self {
        let (org, agent) = app.org_with_agent().await;
        let second = org.create_agent("second").await;
        let actor_key = app.key(&org, &[], None, Some(ACTOR)).await;
        let agent_key = app.key(&org, &[], Some(&agent), None).await;
        let marked = |what: &str| {
            json!({"content": format!("{WORD} {what}"), "tags": [WORD], "metadata": {WORD: WORD},
                   "sessionId": WORD, "idempotencyKey": what})
        };
        let kinds = ["revised", "related", "superseded", "quarantined", "expired"];
        let memories = actor_key.remember_many(&agent, kinds.map(marked)).await;
        actor_key.remember_with(&second, marked("elsewhere")).await;
        let revised = json!({"content": format!("{WORD} again")});
        actor_key.update(&memories[0], revised).await.data();

        let shared = org.remember(&agent, "shared").await;
        org.remember(&second, "shared too").await;
        org.acting_for("bob").remember(&agent, "bob's own").await;
        for target in [&memories[1], &shared] {
            actor_key.relate(&memories[0], target).await.data();
        }
        for (voter, memory) in [(&actor_key, &shared), (&org, &memories[0])] {
            let vote =
                "mutation($id: ID!) { feedback(input: {memoryId: $id, helpful: true}) { id } }";
            voter.ask(vote, json!({"id": memory})).await;
        }
        app.sql(&format!(
            "INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
             VALUES ('{}', gen_random_uuid(), '{agent}', '{}', '{shared}', 0.9)",
            org.org, memories[1]
        ))
        .await;
        app.sql(&format!("INSERT INTO extractions (org_id, id, agent_id, actor_id, turns, due_at) VALUES ('{}', gen_random_uuid(), '{agent}', '{ACTOR}', '{{}}', now() + '1 day')", org.org)).await;
        app.index_everything().await;
        for agent in [&agent, &second] {
            org.hot(agent, 10).await;
            actor_key.search(agent, WORD).await;
        }
        app.sql(&format!(
            "SELECT set_local('app.writer', 'gateway');
             UPDATE memories SET status = 'superseded' WHERE id = '{}';
             UPDATE memories SET status = 'quarantined' WHERE id = '{}';
             UPDATE memories SET expires_at = now() WHERE id = '{}'",
            memories[2], memories[3], memories[4]
        ))
        .await;
        assert!(app.cached(org.org).await.contains(WORD));
        Self {
            org,
            agent,
            second,
            memories,
            actor_key,
            agent_key,
        }
    }

    /// Every row that the org has, table by table.
    async fn rows(&self, app: &App) -> Vec<String> {
        let (org, mut rows) = (self.org.org, Vec::new());
        for table in app.tenant_tables().await {
            let all = format!(
                "SELECT array_agg(t::text ORDER BY t::text) FROM {table} t WHERE org_id = '{org}'"
            );
            rows.push(text(&app.value(&all).await));
        }
        rows
    }
}

/// Asserts that none of `traces` is in any table, or in the org's part of Redis.
async fn assert_gone(app: &App, org: &Client, traces: &[&str]) {
    app.catch_up().await;
    let cached = app.cached(org.org).await;
    for trace in traces {
        assert_eq!(app.tables_holding(trace).await, NOWHERE, "{trace}");
        assert!(!cached.contains(trace), "{trace} is in Redis: {cached}");
    }
}
