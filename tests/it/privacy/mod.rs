//! PII policies, quarantine, reprocessing and the second tier.

mod findable;
mod policy;
mod reprocess;
mod review;
mod second_tier;
mod services;

use crate::support::{Answer, App, Client, Value, column, json};

const EMAIL: &str = "quokka@example.com";

async fn try_policy(org: &Client, input: Value) -> Answer {
    let set = "mutation($input: PiiPolicyInput!) { setPiiPolicy(input: $input) { reprocessing pii { email phone secondTier } } }";
    org.send(set, json!({"input": input})).await
}

async fn set_policy(org: &Client, input: Value) {
    try_policy(org, input).await.data();
}

/// The review queue.
async fn queue(reviewer: &Client) -> Value {
    let list =
        "{ quarantinedMemories(first: 100) { nodes { id content tags metadata categories } } }";
    reviewer.ask(list, json!({})).await["quarantinedMemories"]["nodes"].clone()
}

async fn held_ids(reviewer: &Client) -> Vec<String> {
    column(&queue(reviewer).await, "/id")
}

/// Stores a memory that the policy quarantines, and returns its id.
async fn hold(org: &Client, agent: &str, input: Value) -> String {
    let result = &org.try_remember(agent, input).await.data()["remember"];
    assert_eq!(
        (&result["quarantined"], &result["memory"]),
        (&json!(true), &Value::Null)
    );
    held_ids(org).await.pop().unwrap()
}

async fn release(reviewer: &Client, id: &str, redact: bool) -> Answer {
    let release = "mutation($id: ID!, $redact: Boolean!) { releaseMemory(id: $id, redact: $redact) { content status redactions } }";
    reviewer
        .send(release, json!({"id": id, "redact": redact}))
        .await
}

async fn by_words(org: &Client, agent: &str, query: &str) -> Vec<String> {
    org.search_with(agent, json!({"query": query, "mode": "TEXT"}))
        .await
}

/// Inserts a memory by direct SQL, and returns its id.
async fn plant(app: &App, org: &Client, agent: &str, content: &str) -> String {
    let (id, org) = (uuid::Uuid::now_v7(), org.org);
    app.sql(&format!("INSERT INTO memories (org_id, id, agent_id, content) VALUES ('{org}', '{id}', '{agent}', '{content}')")).await;
    id.to_string()
}

/// A memory's status, and whether it has a vector and terms.
async fn state(app: &App, id: &str) -> Value {
    let terms = "terms <> '{}'";
    app.value(&format!("SELECT jsonb_build_array(status, embedding IS NOT NULL, {terms}) FROM memories m WHERE id = '{id}'")).await
}
