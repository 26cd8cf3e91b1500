//! Agents and actors.

use crate::support::{App, column, json};

#[tokio::test]
async fn an_agent_is_found_by_its_exact_name_and_can_be_renamed() {
    let app = App::start().await;
    let org = app.org("org").await;
    let id = org.create_agent("help@example.com").await;
    org.create_agent("taken").await;
    let named = async |name: &str| {
        org.ask(
            "query($n: String) { agent(name: $n) { id } }",
            json!({"n": name}),
        )
        .await["agent"]["id"]
            .clone()
    };
    assert_eq!(
        (
            named("help@example.com").await,
            named("HELP@example.com").await
        ),
        (json!(id), json!(null))
    );

    let rename =
        "mutation($id: ID!, $n: String!) { renameAgent(input: {id: $id, name: $n}) { name } }";
    org.send(rename, json!({"id": id, "n": "taken"}))
        .await
        .fails("CONFLICT", "name");
    org.send(rename, json!({"id": id, "n": " "}))
        .await
        .fails("BAD_INPUT", "name");
    org.ask(rename, json!({"id": id, "n": "support"})).await;
    assert_eq!(
        (named("support").await, named("help@example.com").await),
        (json!(id), json!(null))
    );
}

#[tokio::test]
async fn agents_page_in_both_directions() {
    let app = App::start().await;
    let org = app.org("org").await;
    for name in ["c", "a", "b"] {
        org.create_agent(name).await;
    }
    let page = "query($first: Int, $after: String, $last: Int, $before: String) {
        agents(first: $first, after: $after, last: $last, before: $before) { nodes { name } pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }";
    let first = &org.ask(page, json!({"first": 2})).await["agents"];
    assert_eq!(
        (
            column(&first["nodes"], "/name"),
            &first["pageInfo"]["hasNextPage"]
        ),
        (vec!["c".into(), "a".into()], &json!(true))
    );
    let second = &org
        .ask(page, json!({"after": first["pageInfo"]["endCursor"]}))
        .await["agents"];
    assert_eq!(
        (
            column(&second["nodes"], "/name"),
            &second["pageInfo"]["hasNextPage"]
        ),
        (vec!["b".into()], &json!(false))
    );
    let back = &org
        .ask(
            page,
            json!({"last": 1, "before": second["pageInfo"]["startCursor"]}),
        )
        .await["agents"];
    assert_eq!(
        (
            column(&back["nodes"], "/name"),
            &back["pageInfo"]["hasPreviousPage"]
        ),
        (vec!["a".into()], &json!(true))
    );

    org.send(page, json!({"after": "nonsense"}))
        .await
        .fails("BAD_INPUT", "after");
    org.send(page, json!({"first": 101}))
        .await
        .fails("LIMIT_EXCEEDED", "first");
    org.send(page, json!({"first": -1}))
        .await
        .fails("BAD_INPUT", "first");
}

#[tokio::test]
async fn actors_are_listed_with_their_counts() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let second = org.create_agent("second").await;
    for (agent, actor, content) in [
        (&agent, "bo@example.com", "one"),
        (&second, "bo@example.com", "two"),
        (&agent, "ana@example.com", "three"),
    ] {
        org.acting_for(actor).remember(agent, content).await;
    }
    org.remember(&agent, "shared").await;
    let actors = "query($agent: ID, $after: String) { actors(agentId: $agent, first: 1, after: $after) { nodes { id memoryCount } pageInfo { endCursor } } }";
    let first = &org.ask(actors, json!({})).await["actors"];
    assert_eq!(
        first["nodes"],
        json!([{"id": "ana@example.com", "memoryCount": 1}])
    );
    assert_eq!(
        org.ask(actors, json!({"after": first["pageInfo"]["endCursor"]}))
            .await["actors"]["nodes"],
        json!([{"id": "bo@example.com", "memoryCount": 2}])
    );
    assert_eq!(
        org.ask(actors, json!({"agent": second})).await["actors"]["nodes"],
        json!([{"id": "bo@example.com", "memoryCount": 1}])
    );
}
