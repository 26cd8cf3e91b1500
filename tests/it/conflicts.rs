//! Opening, listing and settling conflicts, with the built-in model.

use crate::support::{Answer, App, Client, Value, column, json, text, vector};

const WRITE: &str = "mutation($inputs: [RememberInput!]!) { rememberMany(inputs: $inputs) {
    memory { id } conflicts { id incoming { content } existing { content } } } }";

/// Stores a batch, and returns the results.
pub async fn write(client: &Client, agent: &str, mut inputs: Vec<Value>) -> Value {
    for input in &mut inputs {
        input["agentId"] = agent.into();
    }
    client.ask(WRITE, json!({"inputs": inputs})).await["rememberMany"].clone()
}

/// What the result of one write says that it disagrees with.
async fn disputed(client: &Client, agent: &str, input: Value) -> Vec<String> {
    let results = write(client, agent, vec![input]).await;
    column(&results[0]["conflicts"], "/existing/content")
}

/// Opens a conflict, and returns its id and those of Lisbon and Porto.
pub async fn lisbon_then_porto(client: &Client, agent: &str) -> [String; 3] {
    let lisbon = client.remember(agent, "lives in Lisbon").await;
    let porto = &write(client, agent, vec![json!({"content": "lives in Porto"})]).await[0];
    let conflict = &porto["conflicts"][0];
    assert_eq!(conflict["existing"]["content"], "lives in Lisbon");
    [text(&conflict["id"]), lisbon, text(&porto["memory"]["id"])]
}

/// The incoming text of each open conflict.
pub async fn open(client: &Client) -> Vec<String> {
    let list = "{ conflicts(first: 100) { nodes { incoming { content } } } }";
    let nodes = &client.ask(list, json!({})).await["conflicts"]["nodes"];
    column(nodes, "/incoming/content")
}

pub async fn resolve(client: &Client, input: Value) -> Answer {
    let resolve = "mutation($input: ResolveConflictInput!) { resolveConflict(input: $input) {
        resolution incoming { status relationships { kind } } existing { status } } }";
    client.send(resolve, json!({"input": input})).await
}

#[tokio::test]
async fn a_write_names_what_it_disagrees_with_and_hides_nothing() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let [_, lisbon, _] = lisbon_then_porto(&org, &agent).await;
    org.remember_with(
        &agent,
        json!({"content": "likes tea", "category": "PREFERENCE"}),
    )
    .await;
    let denial = json!({"content": "doesn't like tea", "idempotencyKey": "k"});
    assert_eq!(disputed(&org, &agent, denial.clone()).await, ["likes tea"]);
    // A retry names the same conflict, and opens no other.
    assert_eq!(disputed(&org, &agent, denial).await, ["likes tea"]);
    for agreeable in [
        json!({"content": "likes coffee"}),
        json!({"content": "Bob lives in Lisbon"}),
        json!({"content": "lives in Faro", "category": "EPISODIC"}),
        json!({"content": "lives in Braga", "embedding": vector(1)}),
    ] {
        assert_eq!(disputed(&org, &agent, agreeable).await, [""; 0]);
    }
    assert_eq!(open(&org).await, ["doesn't like tea", "lives in Porto"]);
    assert_eq!(org.list(&agent, json!({})).await.len(), 8);
    let seen = org
        .memory(&lisbon, "conflicts { incoming { content } }")
        .await;
    assert_eq!(
        column(&seen["conflicts"], "/incoming/content"),
        ["lives in Porto"]
    );
}

#[tokio::test]
async fn only_memories_of_one_agent_and_one_actor_conflict_in_a_batch_or_apart() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let of = |actor: &str, content: &str| json!({"content": content, "actorId": actor});
    let batch = vec![
        of("ana", "lives in Lisbon"),
        of("rui", "lives in Braga"),
        json!({"content": "lives in Faro", "shared": true}),
        of("ana", "lives in Porto"),
    ];
    let results = write(&org, &agent, batch).await;
    assert_eq!(
        column(&results[3]["conflicts"], "/existing/content"),
        ["lives in Lisbon"]
    );
    org.remember_with(&agent, of("eva", "lives in Porto")).await;
    let elsewhere = org.create_agent("other").await;
    org.remember_with(&elsewhere, of("rui", "lives in Porto"))
        .await;
    assert_eq!(open(&org).await, ["lives in Porto"]);
    assert_eq!(open(&org.acting_for("ana")).await, ["lives in Porto"]);
    assert_eq!(open(&org.acting_for("rui")).await, [""; 0]);
}

#[tokio::test]
async fn an_old_fact_is_found_behind_many_newer_memories_and_other_users() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let ana = org.acting_for("ana");
    ana.remember(&agent, "The user lives in Lisbon").await;
    let others = (0..100).map(|n| json!({"content": "The user lives in Porto", "actorId": format!("u{n}"), "embedding": vector(n)}));
    org.remember_many(&agent, others).await;
    let own = (0..100)
        .map(|n| json!({"content": format!("The user read book {n}"), "embedding": vector(n)}));
    ana.remember_many(&agent, own).await;
    let moved = json!({"content": "The user lives in Porto"});
    assert_eq!(
        disputed(&ana, &agent, moved).await,
        ["The user lives in Lisbon"]
    );
}

#[tokio::test]
async fn a_caller_that_may_not_read_learns_nothing() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "lives in Lisbon").await;
    let writer = app.key(&org, &["memory:write"], None, None).await;
    assert_eq!(
        disputed(&writer, &agent, json!({"content": "lives in Porto"})).await,
        [""; 0]
    );
    assert_eq!(open(&org).await, ["lives in Porto"]);
    let reviewer = app.key(&org, &["memory:review"], None, None).await;
    let answer = reviewer
        .send(
            "{ conflicts { nodes { existing { content } } } }",
            json!({}),
        )
        .await;
    answer.fails("FORBIDDEN", "memory:read");
}

#[tokio::test]
async fn each_resolution_does_what_it_says_once() {
    let app = App::start().await;
    for (resolution, keeps_lisbon, porto, lisbon, edges) in [
        ("DISMISS", false, "ACTIVE", "ACTIVE", json!([])),
        (
            "KEEP_BOTH",
            false,
            "ACTIVE",
            "ACTIVE",
            json!([{"kind": "CONTRADICTS"}]),
        ),
        (
            "SUPERSEDE",
            false,
            "ACTIVE",
            "SUPERSEDED",
            json!([{"kind": "SUPERSEDES"}]),
        ),
        (
            "SUPERSEDE",
            true,
            "SUPERSEDED",
            "ACTIVE",
            json!([{"kind": "SUPERSEDES"}]),
        ),
    ] {
        let (org, agent) = app.org_with_agent().await;
        let [id, lisbon_id, _] = lisbon_then_porto(&org, &agent).await;
        let astray = json!({"id": id, "resolution": resolution, "keepId": agent});
        resolve(&org, astray).await.fails("BAD_INPUT", "keepId");
        let input = json!({"id": id, "resolution": resolution, "keepId": keeps_lisbon.then_some(lisbon_id)});
        assert_eq!(
            resolve(&org, input.clone()).await.data()["resolveConflict"],
            json!({"resolution": resolution, "incoming": {"status": porto, "relationships": edges}, "existing": {"status": lisbon}})
        );
        resolve(&org, input).await.fails("CONFLICT", "already");
        assert_eq!(open(&org).await, [""; 0]);
        let settled = org
            .ask("{ conflicts(resolved: true) { nodes { id } } }", json!({}))
            .await;
        assert_eq!(column(&settled["conflicts"]["nodes"], "/id"), [id]);
    }
}

#[tokio::test]
async fn an_end_user_settles_its_own_conflicts_but_not_shared_ones() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let ana = org.acting_for("ana");
    let [shared, ..] = lisbon_then_porto(&org, &agent).await;
    let [own, ..] = lisbon_then_porto(&ana, &agent).await;
    let supersede = |id: &str| json!({"id": id, "resolution": "SUPERSEDE"});
    resolve(&ana, supersede(&shared))
        .await
        .fails("FORBIDDEN", "shared");
    resolve(&org.acting_for("rui"), supersede(&own))
        .await
        .fails("NOT_FOUND", "id");
    resolve(&ana, supersede(&own)).await.data();
}

#[tokio::test]
async fn a_conflict_lapses_when_either_end_no_longer_stands() {
    let app = App::start().await;
    for (n, change) in [
        "expires_at = now()",
        "status = 'superseded'",
        "status = 'quarantined'",
        "content = 'has a cat'",
        "category = 'episodic'",
        "actor_id = 'ana'",
        "tags = '{ana@example.com}'",
    ]
    .into_iter()
    .enumerate()
    {
        let (org, agent) = app.org_with_agent().await;
        let [id, ends @ ..] = lisbon_then_porto(&org, &agent).await;
        app.sql(&format!(
            "UPDATE memories SET {change} WHERE id = '{}'",
            ends[n % 2]
        ))
        .await;
        assert_eq!(open(&org).await, [""; 0], "{change}");
        let other = org.memory(&ends[1 - n % 2], "conflicts { id }").await;
        assert_eq!(other["conflicts"], json!([]), "{change}");
        let dismissal = resolve(&org, json!({"id": id, "resolution": "DISMISS"})).await;
        dismissal.fails("NOT_FOUND", "no such conflict");
    }
}

#[tokio::test]
async fn a_revised_or_superseding_text_is_judged_afresh() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let [_, lisbon, porto] = lisbon_then_porto(&org, &agent).await;
    org.update(&porto, json!({"tags": ["home"]})).await.data();
    assert_eq!(open(&org).await, ["lives in Porto"]);
    org.update(&porto, json!({"content": "lives in Madrid"}))
        .await
        .data();
    assert_eq!(open(&org).await, ["lives in Madrid"]);
    org.update(&porto, json!({"content": "has a cat"}))
        .await
        .data();
    assert_eq!(open(&org).await, [""; 0]);
    let supersede = "mutation($id: ID!, $agent: ID!) {
        supersede(id: $id, input: {agentId: $agent, content: \"lives in Porto\"}) { conflicts { id } } }";
    let result = org
        .ask(supersede, json!({"id": lisbon, "agent": agent}))
        .await;
    assert_eq!(result["supersede"]["conflicts"], json!([]));
    assert_eq!(app.value("SELECT count(*) FROM escalations").await, 0);
}

#[tokio::test]
async fn pages_are_full_and_visit_each_conflict_once() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let rooms =
        (0..8).map(|n| json!({"content": format!("sits in room {n}"), "embedding": vector(0)}));
    let ids = org.remember_many(&agent, rooms).await;
    // Each write opens at most five: 1 + 2 + 3 + 4 + 5 + 5, and the last one's five are withheld.
    app.sql(&format!(
        "UPDATE memories SET tags = '{{ana@example.com}}' WHERE id = '{}'",
        ids[7]
    ))
    .await;
    let list =
        "query($agent: ID, $after: String) { conflicts(agentId: $agent, first: 4, after: $after) {
        nodes { id } pageInfo { hasNextPage endCursor } } }";
    let (mut seen, mut after) = (std::collections::BTreeSet::new(), Value::Null);
    for page in 1..=5 {
        let found = &org.ask(list, json!({"agent": agent, "after": after})).await["conflicts"];
        seen.extend(column(&found["nodes"], "/id"));
        assert_eq!(
            (seen.len(), &found["pageInfo"]["hasNextPage"]),
            (page * 4, &json!(page < 5))
        );
        after = found["pageInfo"]["endCursor"].clone();
    }
    let back = "query($before: String) { conflicts(last: 4, before: $before) {
        nodes { id } pageInfo { hasPreviousPage startCursor } } }";
    let (oldest_first, mut before) = (Vec::from_iter(seen), Value::Null);
    for (page, expected) in oldest_first.chunks(4).enumerate() {
        let found = &org.ask(back, json!({"before": before})).await["conflicts"];
        assert!(column(&found["nodes"], "/id").iter().rev().eq(expected));
        assert_eq!(found["pageInfo"]["hasPreviousPage"], page < 4);
        before = found["pageInfo"]["startCursor"].clone();
    }
}

#[tokio::test]
async fn a_move_is_a_conflict_and_another_invoice_is_none() {
    let app = App::start().await;
    let org = app.org("org").await;
    for (first, second, is_conflict) in [
        (
            "Invoice INV-1001 was paid",
            "Invoice INV-1002 was paid",
            false,
        ),
        ("Lives in Lisbon", "Moved to Porto", true),
        ("I live in Lisbon", "I just moved to Porto!", true),
    ] {
        let agent = org.create_agent(first).await;
        org.remember(&agent, first).await;
        let found = disputed(&org, &agent, json!({"content": second})).await;
        assert_eq!(
            found,
            Vec::from_iter(is_conflict.then_some(first)),
            "{second}"
        );
    }
}
