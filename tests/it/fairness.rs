//! One org's share of a gateway, and the rates that an operator sets.

use std::time::Instant;

use futures::future::join_all;

use crate::support::{App, Client, Options, json, memward, text};

const PING: &str = "{ __typename }";

#[tokio::test]
async fn an_org_past_its_share_is_refused_while_others_are_served() {
    let app = App::start().await;
    let (loud, quiet) = (app.org("loud").await, app.org("quiet").await);
    let (tenant, mut turns) = (app.gateway.tenancy.system(loud.org), Vec::new());
    while let Ok(turn) = tenant.take_turn().await {
        turns.push(turn);
    }
    assert_eq!(turns.len(), 256);
    let refused = loud.send(PING, json!({})).await;
    assert_eq!(
        (
            refused.status,
            refused.code(),
            refused.headers["retry-after"].as_bytes()
        ),
        (429, "RATE_LIMITED", &b"1"[..])
    );
    quiet.ask(PING, json!({})).await;
    turns.pop();
    loud.ask(PING, json!({})).await;
}

#[tokio::test]
async fn an_org_cannot_hold_the_whole_pool() {
    let app = App::with(Options {
        pool_size: Some(4),
        ..Options::default()
    })
    .await;
    let (loud, quiet) = (app.org("loud").await, app.org("quiet").await);
    let snapshots: Vec<_> = (0..4)
        .map(|_| app.gateway.tenancy.system(loud.org).read())
        .collect();
    let mut all_begun = std::pin::pin!(join_all(snapshots.iter().map(|tx| tx.settings())));
    for _ in 0..20 {
        tokio::select! {
            biased;
            _ = &mut all_begun => panic!("one org got every connection"),
            _ = quiet.ask(PING, json!({})) => {}
        }
    }
}

/// Sends 40 requests, and checks that no more got in than `rate` allows in the seconds that took.
async fn is_held_to(callers: &[&Client], rate: u64) {
    // A gateway learns of a rate from the org's next transaction.
    join_all(callers.iter().map(|caller| caller.send(PING, json!({})))).await;
    let started = Instant::now();
    let answers =
        join_all((0..40).map(|at| callers[at % callers.len()].send(PING, json!({})))).await;
    let served = answers.iter().filter(|answer| answer.status == 200).count() as u64;
    assert!(
        served <= rate * (started.elapsed().as_secs() + 2),
        "{served}"
    );
    answers
        .iter()
        .filter(|answer| answer.status != 200)
        .for_each(|answer| answer.fails("RATE_LIMITED", "a second"));
}

#[tokio::test]
async fn a_rate_holds_across_replicas_and_on_each_one_without_redis() {
    let app = App::start().await;
    let (org, other) = (app.org("org").await, app.org("other").await);
    let key = text(
        &app.value(&format!(
            "SELECT id FROM api_keys WHERE org_id = '{}'",
            org.org
        ))
        .await,
    );
    let sibling = app.key(&org, &[], None, None).await;
    let rate = async |flags: &[&str]| {
        let mut command = memward(&[
            "org",
            "rate",
            &org.org.to_string(),
            "--admin-database-url",
            &app.database.owner_url,
        ]);
        assert!(command.args(flags).output().await.unwrap().status.success());
    };
    let is_free = async |caller: &Client| {
        join_all((0..20).map(|_| caller.send(PING, json!({}))))
            .await
            .iter()
            .all(|answer| answer.status == 200)
    };
    let replicas = join_all((0..4).map(|_| app.replica(Options::default()))).await;
    let clients: Vec<_> = replicas
        .iter()
        .map(|replica| replica.client(org.org, &org.key))
        .collect();

    rate(&["--key", &key, "--per-second", "1"]).await;
    is_held_to(&clients.iter().collect::<Vec<_>>(), 1).await;
    assert!(is_free(&sibling).await);

    rate(&["--key", &key, "--unlimited"]).await;
    rate(&["--per-second", "1"]).await;
    is_held_to(&[&org, &sibling], 1).await;
    assert!(is_free(&other).await);

    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let alone = app
        .replica(Options {
            redis_url: Some(format!("redis://{}", silent.local_addr().unwrap())),
            ..Options::default()
        })
        .await;
    is_held_to(&[&alone.client(org.org, &org.key)], 1).await;
}
