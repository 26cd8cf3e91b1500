//! The account stays exact when requests go wrong.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{Json, Router, http::StatusCode, response::IntoResponse, routing::post};
use nix::sys::signal::Signal;
use tokio::{net::TcpListener, sync::Semaphore};

use super::{Terminal, notes, stored};
use crate::support::{Running, Value, eventually, json, memward};

const FRIEND: &[&str] = &["--agent", "friend"];

enum Fault {
    None,
    /// The gateway stores the batch, and its answer is lost.
    AnswerLost,
    Refused(&'static str),
    HeldUntil(Arc<Semaphore>),
}

/// The same gateway behind a proxy. `fault` gets the number of each write and its size.
async fn through_proxy(
    terminal: &Terminal,
    fault: impl Fn(usize, usize) -> Fault + Send + Sync + 'static,
) -> Terminal {
    let shared = Arc::new((terminal.caller.clone(), AtomicUsize::new(0), fault));
    let forward = move |Json(request): Json<Value>| {
        let shared = shared.clone();
        async move {
            let (caller, writes, fault) = &*shared;
            let fault = match request["variables"]["items"].as_array() {
                Some(items) if request["query"].as_str().unwrap().starts_with("mutation") => {
                    fault(writes.fetch_add(1, Ordering::SeqCst), items.len())
                }
                _ => Fault::None,
            };
            let at_once = [("retry-after", "0")];
            match &fault {
                Fault::Refused(code) => {
                    let refusal =
                        json!({"errors": [{"message": "not now", "extensions": {"code": code}}]});
                    return (at_once, Json(refusal)).into_response();
                }
                Fault::HeldUntil(gate) => gate.acquire().await.unwrap().forget(),
                Fault::None | Fault::AnswerLost => {}
            }
            let answer = caller.post(request.to_string()).await;
            match fault {
                Fault::AnswerLost => (StatusCode::BAD_GATEWAY, at_once).into_response(),
                _ => Json(answer.body).into_response(),
            }
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/graphql", post(forward))).into_future(),
    );
    Terminal {
        url,
        caller: terminal.caller.clone(),
    }
}

#[tokio::test]
async fn throttling_and_lost_answers_change_no_count() {
    let (app, terminal) = Terminal::start().await;
    terminal
        .import(FRIEND, notes(1..=30))
        .await
        .counts("30 stored");
    let faulty = through_proxy(&terminal, |write, _| match write % 4 {
        0 => Fault::Refused("RATE_LIMITED"),
        1 => Fault::AnswerLost,
        2 => Fault::Refused("UNAVAILABLE"),
        _ => Fault::None,
    });
    faulty
        .await
        .import(FRIEND, notes(1..=150))
        .await
        .says("120 stored (0 private, 120 shared, 0 redacted), 30 repeated");
    assert_eq!(stored(&app).await.len(), 150);
}

#[tokio::test]
async fn a_gateway_too_slow_for_a_batch_gets_smaller_ones_in_order() {
    let (app, terminal) = Terminal::start().await;
    let slow = through_proxy(&terminal, |_, size| {
        if size > 20 {
            Fault::Refused("LIMIT_EXCEEDED")
        } else {
            Fault::None
        }
    });
    slow.await
        .import(FRIEND, notes(1..=70))
        .await
        .says("70 stored (0 private, 70 shared, 0 redacted), 0 repeated");
    assert_eq!(
        stored(&app).await,
        (1..=70).map(|n| format!("note {n}")).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn retries_end_and_the_lines_in_doubt_are_named() {
    let (app, terminal) = Terminal::start().await;
    let deaf = through_proxy(&terminal, |write, _| {
        if write == 0 {
            Fault::None
        } else {
            Fault::AnswerLost
        }
    });
    let ran = deaf.await.import(FRIEND, notes(1..=210)).await;
    ran.fails("did not say whether it stored line 101 to line 200")
        .counts("100 stored");
    assert_eq!(stored(&app).await.len(), 200);

    let throttled = through_proxy(&terminal, |_, _| Fault::Refused("RATE_LIMITED"));
    throttled
        .await
        .import(FRIEND, notes(300..=301))
        .await
        .fails("not now")
        .fails("Nothing was stored");
}

#[tokio::test]
async fn ctrl_c_finishes_the_batch_under_way_and_gives_the_account() {
    let (app, terminal) = Terminal::start().await;
    let (gate, arrived) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let ends = (gate.clone(), arrived.clone());
    let held = through_proxy(&terminal, move |_, _| {
        ends.1.add_permits(1);
        Fault::HeldUntil(ends.0.clone())
    });
    let (url, file) = (held.await.url, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, notes(1..=150)).unwrap();
    let args = [
        "import",
        file.path().to_str().unwrap(),
        "--agent",
        "friend",
        "--url",
        &url,
        "--key",
        "any",
    ];
    let mut import = Running::spawn(&mut memward(&args));
    eventually("the first write arrives", async || {
        arrived.available_permits() > 0
    })
    .await;
    import.signal(Signal::SIGINT);
    import.line_with("Finishing the batch").await;
    gate.add_permits(2);

    assert!(!import.wait().await.success());
    let said = import.output();
    assert!(
        said.contains("100 stored") && said.contains("through line 100"),
        "{said}"
    );
    assert_eq!(stored(&app).await.len(), 100);
}
