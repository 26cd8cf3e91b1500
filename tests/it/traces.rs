//! OpenTelemetry traces from the real binary.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, routing::post};
use nix::sys::signal::Signal;

use crate::support::{App, Running, Value, json, memward, text};

#[tokio::test]
async fn a_trace_follows_a_request_from_http_to_sql_without_its_text() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let received = Arc::new(Mutex::new(Vec::<u8>::new()));
    let (sink, listener) = (
        received.clone(),
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let collector = format!("http://{}", listener.local_addr().unwrap());
    let collect = Router::new().route(
        "/v1/traces",
        post(async move |body: Bytes| sink.lock().unwrap().extend(body)),
    );
    tokio::spawn(async { axum::serve(listener, collect).await });

    let mut serve = memward(&["serve", "--listen", "127.0.0.1:0", "--otlp-url", &collector]);
    serve
        .env("MEMWARD_DATABASE_URL", &app.database.gateway_url)
        .env("MEMWARD_REDIS_URL", &app.database.redis_url)
        .env("MEMWARD_SECRET_KEYS", App::SECRET_KEYS);
    let mut gateway = Running::spawn(&mut serve);
    let listening: Value = serde_json::from_str(&gateway.line_with("listening").await).unwrap();
    let trace = "0123456789abcdef0123456789abcdef";
    let query = format!(
        "mutation quokka {{ quokka: remember(input: {{agentId: \"{agent}\", content: \"quokka\"}}) {{ duplicate }} }}"
    );
    let request = reqwest::Client::new()
        .post(format!("http://{}/graphql", text(&listening["address"])))
        .bearer_auth(&org.key);
    let request = request
        .header("traceparent", format!("00-{trace}-0123456789abcdef-01"))
        .header("memward-actor", "quokka");
    let answer: Value = request
        .json(&json!({"query": query}))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(answer, json!({"data": {"quokka": {"duplicate": false}}}));
    gateway.signal(Signal::SIGTERM);
    assert!(gateway.wait().await.success());

    let spans = received.lock().unwrap().clone();
    let count = |needle: &[u8]| {
        spans
            .windows(needle.len())
            .filter(|window| *window == needle)
            .count()
    };
    assert!(
        count(&hex::decode(trace).unwrap()) > 5,
        "the request's statements join the caller's trace"
    );
    assert_eq!(
        [
            count(b"INSERT INTO memories ("),
            count(b"quokka"),
            count(org.key.as_bytes())
        ],
        [1, 0, 0]
    );
}
