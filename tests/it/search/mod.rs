//! What a search finds, in which order, and at any size.

mod held;
mod input;
mod kinds;
mod large;
mod ranking;
mod words;

use crate::support::{Answer, App, Client, Value, json};

async fn try_search(org: &Client, agent: &str, mut input: Value) -> Answer {
    input["agentId"] = agent.into();
    input["allActors"] = true.into();
    let search = "query($input: SearchInput!) { search(input: $input) {
        score memory { content } explanation { vector text exact context speaker date votes recency } } }";
    org.send(search, json!({"input": input})).await
}

/// Each hit's content, score and explanation.
async fn hits(org: &Client, agent: &str, input: Value) -> Vec<Value> {
    try_search(org, agent, input).await.data()["search"]
        .as_array()
        .unwrap()
        .clone()
}

async fn by_words(org: &Client, agent: &str, query: &str) -> Vec<String> {
    org.search_with(agent, json!({"query": query, "mode": "TEXT"}))
        .await
}

fn plain<'t>(contents: impl IntoIterator<Item = &'t str>) -> Vec<Value> {
    contents
        .into_iter()
        .map(|content| json!({"content": content}))
        .collect()
}

/// The unit vector whose cosine with `leaning(1.0)` is `cosine`.
fn leaning(cosine: f32) -> Vec<f32> {
    let mut vector = vec![0.0; 384];
    vector[..2].copy_from_slice(&[cosine, (1.0 - cosine * cosine).sqrt()]);
    vector
}

/// More memories than a working set can hold.
pub const TOO_MANY: i64 = 280_000;

/// Makes an agent count as `extra` memories larger, which spares a test from storing them.
pub async fn pad(app: &App, org: &Client, agent: &str, extra: i64) {
    app.sql(&format!(
        "INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms) SELECT '{}', '{agent}', unnest(ARRAY[NULL, '']), 0, {extra}, 0",
        org.org
    ))
    .await;
}
