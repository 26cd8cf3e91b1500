//! `memoryEvents`, and the WebSocket under it.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use crate::support::{App, Login, Options, Socket, json, text};

const EVENTS: &str =
    "subscription { memoryEvents { kind memoryId memory { content agent { name } } } }";

#[tokio::test]
async fn changes_reach_another_replica_in_order_even_on_a_pool_of_one() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "before").await;
    let replica = app
        .replica(Options {
            pool_size: Some(1),
            ..Options::default()
        })
        .await;
    let mut socket = Socket::subscribed(&replica.listen().await, &org, EVENTS).await;

    let id = org.remember(&agent, "first").await;
    let event = |kind: &str, content: &str| json!({"kind": kind, "memoryId": id, "memory": {"content": content, "agent": {"name": "agent"}}});
    assert_eq!(socket.event().await, event("CREATED", "first"));
    org.update(&id, json!({"content": "second"})).await.data();
    assert_eq!(socket.event().await, event("UPDATED", "second"));
    org.forget(&id).await.data();
    assert_eq!(
        socket.event().await,
        json!({"kind": "FORGOTTEN", "memoryId": id, "memory": null})
    );

    // More than a page of the outbox, from direct SQL.
    app.sql(&format!("INSERT INTO memories (org_id, agent_id, content) SELECT '{}', '{agent}', 'n' || n FROM generate_series(1, 300) n", org.org)).await;
    for n in 1..=300 {
        assert_eq!(socket.event().await["memory"]["content"], format!("n{n}"));
    }
}

#[tokio::test]
async fn an_event_is_sent_only_after_commit_and_a_late_commit_is_not_missed() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let mut socket = Socket::subscribed(&app.listen().await, &org, EVENTS).await;
    let begin = async |content: &str| {
        let mut tx = app.admin.begin().await.unwrap();
        let insert = format!(
            "INSERT INTO memories (org_id, agent_id, content) VALUES ('{}', '{agent}', '{content}')",
            org.org
        );
        sqlx::query(AssertSqlSafe(insert))
            .execute(&mut *tx)
            .await
            .unwrap();
        tx
    };
    let (late, never) = (begin("late").await, begin("never").await);
    org.remember(&agent, "prompt").await;
    assert_eq!(socket.event().await["memory"]["content"], "prompt");
    never.rollback().await.unwrap();
    late.commit().await.unwrap();
    assert_eq!(socket.event().await["memory"]["content"], "late");
}

async fn events_keep_to_what_the_caller_may_see(login: Login) {
    let app = App::with(Options {
        login,
        ..Options::default()
    })
    .await;
    let ((org, agent), (stranger, foreign)) =
        (app.org_with_agent().await, app.org_with_agent().await);
    let (url, second) = (app.listen().await, org.create_agent("second").await);
    let mut socket = Socket::subscribed(
        &url,
        &app.key(&org, &[], Some(&agent), None)
            .await
            .acting_for("ana"),
        EVENTS,
    )
    .await;
    let mut filtered = Socket::subscribed(
        &url,
        &org,
        &EVENTS.replace(
            "memoryEvents",
            &format!("memoryEvents(agentId: \"{second}\")"),
        ),
    )
    .await;

    for (writer, agent) in [
        (&stranger, &foreign),
        (&org.acting_for("bo"), &agent),
        (&org, &second),
    ] {
        let id = writer.remember(agent, "not for ana").await;
        writer.update(&id, json!({"tags": ["x"]})).await.data();
        writer.forget(&id).await.data();
    }
    let insert = |content: &str, status: &str| {
        format!(
            "INSERT INTO memories (org_id, agent_id, content, status) VALUES ('{}', '{agent}', '{content}', '{status}');",
            org.org
        )
    };
    app.sql(
        &[
            insert("ana@example.com", "active"),
            insert("held", "quarantined"),
            "DELETE FROM memories WHERE content = 'held'".into(),
        ]
        .concat(),
    )
    .await;
    org.acting_for("ana").remember(&agent, "for ana").await;
    org.remember(&second, "for the filter").await;

    assert_eq!(socket.event().await["memory"]["content"], "for ana");
    assert_eq!(app.gateway.services.metrics.pii_reconfirm.get(), 1);
    for kind in ["CREATED", "UPDATED", "FORGOTTEN"] {
        assert_eq!(filtered.event().await["kind"], kind);
    }
    assert_eq!(
        filtered.event().await["memory"]["content"],
        "for the filter"
    );

    socket
        .start(
            "foreign",
            &format!("subscription {{ memoryEvents(agentId: \"{foreign}\") {{ kind }} }}"),
        )
        .await;
    let refused = socket.next().await;
    assert_eq!(
        (
            &refused["type"],
            &refused["payload"][0]["extensions"]["code"]
        ),
        (&json!("error"), &json!("AGENT_NOT_AUTHORIZED"))
    );
}

#[tokio::test]
async fn iso_4_3_events_keep_to_what_the_caller_may_see() {
    events_keep_to_what_the_caller_may_see(Login::Unprivileged).await;
}

#[tokio::test]
async fn iso_4_1_events_do_so_when_the_gateway_is_a_superuser() {
    events_keep_to_what_the_caller_may_see(Login::Superuser).await;
}

#[tokio::test]
async fn subscribing_and_reading_are_separate_scopes() {
    let app = App::start().await;
    let ((org, agent), url) = (app.org_with_agent().await, app.listen().await);
    let mut reader = Socket::open(&url, &app.key(&org, &["memory:read"], None, None).await).await;
    reader.start("1", EVENTS).await;
    assert_eq!(
        reader.next().await["payload"][0]["extensions"]["code"],
        "FORBIDDEN"
    );

    let mut subscriber = Socket::subscribed(
        &url,
        &app.key(&org, &["memory:subscribe"], None, None).await,
        EVENTS,
    )
    .await;
    let id = org.remember(&agent, "unread").await;
    let payload = &subscriber.next().await["payload"];
    assert_eq!(
        payload["data"]["memoryEvents"],
        json!({"kind": "CREATED", "memoryId": id, "memory": null})
    );
    assert_eq!(payload["errors"][0]["extensions"]["code"], "FORBIDDEN");
}

#[tokio::test]
async fn a_revoked_or_expired_key_closes_its_socket() {
    let app = App::start().await;
    let url = app.listen().await;
    for ending in ["revoked_at", "expires_at"] {
        let (org, agent) = app.org_with_agent().await;
        let (mut idle, mut busy) = (
            Socket::open(&url, &org).await,
            Socket::subscribed(&url, &org, EVENTS).await,
        );
        app.sql(&format!("UPDATE api_keys SET {ending} = now(); INSERT INTO memories (org_id, agent_id, content) VALUES ('{}', '{agent}', 'after')", org.org)).await;
        assert_eq!(
            (&idle.next().await["closed"], &busy.next().await["closed"]),
            (&json!(4403), &json!(4403))
        );
    }
}

#[tokio::test]
async fn a_slow_reader_gets_every_event_up_to_the_reason_it_was_cut_off() {
    let http = memward::http::Settings {
        socket_send_timeout: Duration::from_millis(200),
        ..Default::default()
    };
    let app = App::with(Options {
        http,
        ..Options::default()
    })
    .await;
    let (org, agent) = app.org_with_agent().await;
    let copies: String = (0..30).map(|at| format!("c{at}: content ")).collect();
    let mut socket = Socket::subscribed(
        &app.listen().await,
        &org,
        &format!("subscription {{ memoryEvents {{ memory {{ sessionId {copies} }} }} }}"),
    )
    .await;
    app.sql(&format!("INSERT INTO memories (org_id, agent_id, session_id, content) SELECT '{}', '{agent}', n, repeat('word ', 6000) FROM generate_series(0, 99) n", org.org)).await;

    // Once the subscription is gone, so is the org's watcher, and statements stop.
    let statements = &app.gateway.services.metrics.statements;
    crate::support::eventually("the gateway gives up", async || {
        let before = statements.get();
        tokio::time::sleep(Duration::from_millis(1500)).await;
        statements.get() == before
    })
    .await;
    for received in 0.. {
        let message = socket.next().await;
        if message["type"] != "next" {
            assert!(
                received < 100
                    && message["closed"] == 4420
                    && text(&message["reason"]).contains("too slowly"),
                "{message}"
            );
            break;
        }
        assert_eq!(
            message["payload"]["data"]["memoryEvents"]["memory"]["sessionId"],
            received.to_string()
        );
    }
}
