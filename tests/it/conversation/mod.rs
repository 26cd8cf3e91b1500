//! An agent's whole loop, and what it is made of.

mod agents;
mod documents;
mod extraction;
mod forgetting;
mod keys;
mod messages;
mod recall;

use crate::support::{Answer, Client, Value, column, json};

async fn try_add(client: &Client, input: Value) -> Answer {
    let add = "mutation($input: AddMessagesInput!) { addMessages(input: $input) {
        results { duplicate memory { id content role speaker agent { name } } } extraction { id status } } }";
    client.send(add, json!({"input": input})).await
}

/// Messages from lines such as `user: hello`.
fn messages(lines: &[&str]) -> Value {
    let message = |line: &&str| {
        let (role, content) = line.split_once(": ").unwrap();
        json!({"role": role.to_uppercase(), "content": content})
    };
    lines.iter().map(message).collect()
}

/// Adds turns to the default agent, and returns the result.
async fn say(client: &Client, lines: &[&str]) -> Value {
    try_add(
        client,
        json!({"sessionId": "s", "messages": messages(lines)}),
    )
    .await
    .data()["addMessages"]
        .clone()
}

async fn try_recall(client: &Client, input: Value) -> Answer {
    client.send("query($input: RecallInput!) { recall(input: $input) { text tokens memories { content } } }", json!({"input": input})).await
}

async fn recalled(client: &Client, input: Value) -> Vec<String> {
    column(
        &try_recall(client, input).await.data()["recall"]["memories"],
        "/content",
    )
}

/// The contents of what the caller can list, sorted.
async fn listed(client: &Client, filter: Value) -> Vec<String> {
    let list = "query($filter: MemoryFilter) { memories(filter: $filter, first: 100) { nodes { content } } }";
    let mut contents = column(
        &client.ask(list, json!({"filter": filter})).await["memories"]["nodes"],
        "/content",
    );
    contents.sort();
    contents
}
