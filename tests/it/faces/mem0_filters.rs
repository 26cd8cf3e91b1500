//! Random filter trees, against a plain reading of each.

use std::collections::BTreeSet;

use super::mem0::add;
use crate::support::{App, Value, column, json};

const USERS: [&str; 3] = ["ana", "ben", "cy"];

fn leaf(random: &mut fastrand::Rng) -> Value {
    let (order, equality) = (
        ["eq", "ne", "gt", "gte", "lt", "lte"][random.usize(..6)],
        ["eq", "ne"][random.usize(..2)],
    );
    let (user, n) = (USERS[random.usize(..3)], random.usize(..3));
    match random.u8(..7) {
        0 => json!({"user_id": {equality: user}}),
        1 => json!({"user_id": {"in": [user, USERS[n]]}}),
        2 => json!({"agent_id": {equality: format!("agent {n}")}}),
        3 => json!({"run_id": {equality: format!("run {n}")}}),
        4 => json!({"run_id": {"eq": "*"}}),
        5 => json!({"metadata": {"n": {order: n}}}),
        _ => json!({"created_at": {order: format!("2024-01-0{}", n + 1)}}),
    }
}

fn tree(random: &mut fastrand::Rng, depth: u8) -> Value {
    match ["AND", "OR", "NOT", ""][random.usize(..4)] {
        operator if depth > 0 && !operator.is_empty() => {
            json!({operator: [tree(random, depth - 1), tree(random, depth - 1)]})
        }
        _ => leaf(random),
    }
}

/// Whether a memory passes, given the arguments that it was added with. `named` gets the users that the tree asks for.
fn passes(tree: &Value, memory: &Value, named: &mut Vec<Value>) -> bool {
    let first = |object: &Value| {
        object
            .as_object()
            .unwrap()
            .clone()
            .into_iter()
            .next()
            .unwrap()
    };
    let (field, test) = first(tree);
    if let Value::Array(parts) = &test {
        let (mut ignored, count) = (Vec::new(), parts.len());
        let named = if field == "NOT" { &mut ignored } else { named };
        let passed = parts
            .iter()
            .filter(|part| passes(part, memory, named))
            .count();
        return match field.as_str() {
            "AND" => passed == count,
            "OR" => passed > 0,
            _ => passed == 0,
        };
    }
    let (value, (operator, operand)) = match field.as_str() {
        "metadata" => (memory["metadata"]["n"].clone(), first(&test["n"])),
        "created_at" => (
            memory["timestamp"].as_str().unwrap()[..10].into(),
            first(&test),
        ),
        _ => (memory[&field].clone(), first(&test)),
    };
    let choices = operand.as_array().cloned().unwrap_or(vec![operand.clone()]);
    named.extend(
        choices
            .iter()
            .filter(|_| field == "user_id" && operator != "ne")
            .cloned(),
    );
    let order = value.to_string().cmp(&operand.to_string());
    match operator.as_str() {
        "ne" => value != operand,
        _ if value.is_null() => false,
        "eq" | "in" => operand == "*" || choices.contains(&value),
        "gt" => order.is_gt(),
        "gte" => order.is_ge(),
        "lt" => order.is_lt(),
        _ => order.is_le(),
    }
}

#[tokio::test]
async fn a_filter_reaches_what_it_says_among_the_users_that_it_names() {
    let app = App::start().await;
    let (org, mut random, mut memories) = (
        app.org("org").await,
        fastrand::Rng::with_seed(14),
        Vec::new(),
    );
    for at in 0..32 {
        let mut n = || random.usize(..3);
        let mut memory = json!({"agent_id": format!("agent {}", n()), "timestamp": format!("2024-01-0{}T12:00:00Z", n() + 1)});
        for (field, value) in [
            ("run_id", json!(format!("run {}", n()))),
            ("metadata", json!({"n": n()})),
        ] {
            if n() > 0 {
                memory[field] = value;
            }
        }
        match USERS.get(at % 4) {
            Some(user) => memory["user_id"] = json!(user),
            None => memory["shared"] = json!(true),
        }
        memories.push((
            add(&org, &format!("Note {at}"), memory.clone()).await,
            memory,
        ));
    }
    for _ in 0..120 {
        let entity = json!({"OR": [{"user_id": {"eq": USERS[random.usize(..3)]}}, {"agent_id": {"in": ["agent 0", "agent 1"]}}]});
        let (filters, mut named) = (json!({"AND": [entity, tree(&mut random, 2)]}), Vec::new());
        let mut is_meant = |memory: &Value| {
            passes(&filters, memory, &mut named)
                && (memory["shared"] == true || named.contains(&memory["user_id"]))
        };
        let meant = BTreeSet::from_iter(
            memories
                .iter()
                .filter(|(_, memory)| is_meant(memory))
                .map(|(id, _)| id.clone()),
        );
        let listed = org
            .rest("POST /v3/memories/", json!({"filters": filters}))
            .await
            .ok();
        assert_eq!(
            BTreeSet::from_iter(column(&listed["results"], "/id")),
            meant,
            "{filters}"
        );
        let found = org
            .rest(
                "POST /v3/memories/search/",
                json!({"query": "Note", "filters": filters, "top_k": 100}),
            )
            .await
            .ok();
        let found = BTreeSet::from_iter(column(&found["results"], "/id"));
        // A search for one user adds shared memories.
        let added = memories
            .iter()
            .filter(|(id, _)| found.contains(id) && !meant.contains(id));
        assert!(
            found.is_superset(&meant) && added.clone().all(|(_, memory)| memory["shared"] == true),
            "{filters}"
        );
    }
}

#[tokio::test]
async fn what_a_filter_cannot_say_is_refused() {
    let app = App::start().await;
    let org = app.org("org").await;
    for (part, cause) in [
        (
            json!({"keywords": {"icontains": "x"}}),
            "keywords: not supported",
        ),
        (json!({"colour": "red"}), "colour: not supported"),
        (json!({"run_id": {"gt": "a"}}), "run_id.gt: not supported"),
        (
            json!({"created_at": {">=": "2024-01-01"}}),
            "created_at.>=: not supported",
        ),
        (json!({"created_at": {"gte": "01/02/2024"}}), "give a date"),
        (json!({"metadata": {"n": {"$gt": 1}}}), "not supported"),
        (
            json!({"metadata": {"n": {"icontains": "x"}}}),
            "not supported",
        ),
        (json!({"NOT": []}), "must not be empty"),
        (json!({"NOT": {"user_id": {"in": []}}}), "not empty"),
        (
            json!({"OR": vec![json!({"run_id": "a"}); 40]}),
            "filters: more than 32",
        ),
    ] {
        org.rest(
            "POST /v3/memories/",
            json!({"filters": {"AND": [{"user_id": "ana"}, part]}}),
        )
        .await
        .refuses(400, cause);
    }
}
