//! The graphql-transport-ws protocol, apart from what its events say.

use crate::support::*;

const EVENTS: &str = "subscription { memoryEvents { kind } }";

#[tokio::test]
async fn a_socket_runs_queries_and_mutations_behind_the_same_shape_check() {
    let app = App::start().await;
    let mut socket = Socket::open(&app.listen().await, &app.org("org").await).await;
    for _ in 0..2 {
        socket.start("same id", "{ viewer { org { name } } }").await;
        assert_eq!(
            socket.next().await,
            json!({"id": "same id", "type": "next", "payload": {"data": {"viewer": {"org": {"name": "org"}}}}})
        );
        assert_eq!(
            socket.next().await,
            json!({"id": "same id", "type": "complete"})
        );
    }
    for (document, code) in [
        (
            format!(
                "subscription {{ memoryEvents(agentId: {}) {{ kind }} }}",
                "[".repeat(2000)
            ),
            "LIMIT_EXCEEDED",
        ),
        ("subscription { nonsense }".into(), "BAD_INPUT"),
        (
            "subscription { ... on Subscription @skip(if: true) { memoryEvents { kind } } }".into(),
            "BAD_INPUT",
        ),
    ] {
        socket.start("bad", &document).await;
        let answer = socket.next().await;
        assert_eq!(
            (&answer["type"], &answer["payload"][0]["extensions"]["code"]),
            (&json!("error"), &json!(code)),
            "{answer}"
        );
    }
    socket
        .start(
            "write",
            "mutation { createAgent(input: {name: \"by socket\"}) { name } }",
        )
        .await;
    assert_eq!(
        socket.next().await["payload"]["data"]["createAgent"]["name"],
        "by socket"
    );
}

#[tokio::test]
async fn breaking_the_protocol_closes_the_socket_with_its_code() {
    let app = App::start().await;
    let (org, url) = (app.org("org").await, app.listen().await);
    let init = |payload| json!({"type": "connection_init", "payload": payload});
    let bearer = format!("Bearer {}", org.key);
    let (good, subscribe) = (
        init(json!({"headers": {"authorization": bearer}})),
        json!({"type": "subscribe", "id": "1", "payload": {"query": EVENTS}}),
    );
    for (messages, code) in [
        (vec![init(json!(null))], 4403),
        (vec![init(json!({"authorization": "Bearer wrong"}))], 4403),
        (
            vec![init(json!({"authorization": bearer, "actor": null}))],
            4400,
        ),
        (
            vec![init(json!({"authorization": bearer, "actor": ""}))],
            4400,
        ),
        (vec![subscribe.clone()], 4401),
        (vec![json!({"type": "nonsense"})], 4400),
        (vec![good.clone(), good.clone()], 4429),
        (vec![good, subscribe.clone(), subscribe], 4409),
    ] {
        let mut socket = Socket::connect(&url).await;
        for message in &messages {
            socket.send(message.clone()).await;
        }
        if messages.len() > 1 {
            assert_eq!(socket.next().await["type"], "connection_ack");
        }
        assert_eq!(socket.next().await["closed"], code);
    }
}

#[tokio::test]
async fn a_clients_close_is_answered() {
    let app = App::start().await;
    let mut socket = Socket::subscribed(&app.listen().await, &app.org("org").await, EVENTS).await;
    socket.close().await;
    assert_eq!(socket.next().await["closed"], 1000);
}

#[tokio::test]
async fn a_subscriptions_field_may_be_inside_a_fragment() {
    let app = App::start().await;
    let ((org, agent), url) = (app.org_with_agent().await, app.listen().await);
    for query in [
        "subscription { ... on Subscription { memoryEvents { kind memory { content } } } }",
        "subscription($on: Boolean = true) { ...Outer @include(if: $on) } fragment Outer on Subscription { ...Inner }
         fragment Inner on Subscription { memoryEvents { kind memory { content } } }",
    ] {
        let mut socket = Socket::subscribed(&url, &org, query).await;
        for news in ["first", "second"] {
            let content = format!("{news} of {}", query.len());
            org.remember(&agent, &content).await;
            assert_eq!(socket.event().await, json!({"kind": "CREATED", "memory": {"content": content}}));
        }
    }
}

#[tokio::test]
async fn a_socket_runs_32_operations_and_an_id_is_free_once_completed() {
    let app = App::start().await;
    let mut socket = Socket::open(&app.listen().await, &app.org("org").await).await;
    for id in 0..=32 {
        socket.start(&id.to_string(), EVENTS).await;
    }
    let refusal = socket.next().await;
    assert_eq!(
        [
            &refusal["id"],
            &refusal["type"],
            &refusal["payload"][0]["extensions"]["code"]
        ],
        ["32", "error", "LIMIT_EXCEEDED"]
    );

    socket.send(json!({"type": "complete", "id": "0"})).await;
    socket.start("0", "{ __typename }").await;
    assert_eq!(
        socket.next().await,
        json!({"id": "0", "type": "next", "payload": {"data": {"__typename": "Query"}}})
    );
    assert_eq!(socket.next().await, json!({"id": "0", "type": "complete"}));
}
