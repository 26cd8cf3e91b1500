//! Subscriptions that go on from a cursor.

use crate::support::*;

fn after(cursor: &Value) -> String {
    format!("subscription {{ memoryEvents(after: {cursor}) {{ cursor memoryId }} }}")
}

async fn current_cursor(client: &Client) -> Value {
    client.ask("{ eventCursor }", json!({})).await["eventCursor"].clone()
}

#[tokio::test]
async fn a_subscriber_that_leaves_anywhere_gets_each_event_once_from_any_gateway() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let other = app.replica(Options::default()).await;
    let urls = [app.listen().await, other.listen().await];
    org.remember(&agent, "before the cursor").await;
    let mut cursor = current_cursor(&org).await;
    let (mut written, mut heard) = (Vec::new(), Vec::new());
    // It leaves within a batch, at a page's end, and with all read.
    for (round, (batches, taken)) in [(3, 1), (1, 256), (0, 143), (1, 100)]
        .into_iter()
        .enumerate()
    {
        for _ in 0..batches {
            let numbers = (written.len() as u64..).take(100);
            let notes =
                numbers.map(|n| json!({"content": format!("note {n}"), "embedding": vector(n)}));
            written.extend(org.remember_many(&agent, notes).await);
        }
        app.catch_up().await;
        let mut socket = Socket::open(&urls[round % 2], &org).await;
        socket.start("events", &after(&cursor)).await;
        for _ in 0..taken {
            let event = socket.event().await;
            heard.push(text(&event["memoryId"]));
            cursor = event["cursor"].clone();
        }
    }
    assert_eq!(heard, written);
}

#[tokio::test]
async fn a_cursor_opens_only_in_its_org_and_widens_nothing() {
    let app = App::start().await;
    let ((org, agent), url) = (app.org_with_agent().await, app.listen().await);
    let cursor = current_cursor(&org).await;
    org.acting_for("ana").remember(&agent, "hers").await;
    let own = org.acting_for("bob").remember(&agent, "his").await;
    let mut bob = Socket::open(&url, &org.acting_for("bob")).await;
    bob.start("events", &after(&cursor)).await;
    assert_eq!(bob.event().await["memoryId"], own);

    for (caller, cursor) in [(app.org("other").await, cursor), (org, json!("rubbish"))] {
        let mut socket = Socket::open(&url, &caller).await;
        socket.start("events", &after(&cursor)).await;
        let refusal = socket.next().await;
        assert!(
            refusal.to_string().contains("after: not a cursor"),
            "{refusal}"
        );
    }
}
