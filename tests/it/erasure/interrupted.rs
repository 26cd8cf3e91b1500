//! Erasures that are cut short, and writes that overlap one.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use memward::embed::{Embedder, RemoteSettings};
use memward::erasure::ActorEraser;
use memward::error::Code;
use memward::request::View;
use memward::tenant::ActorId;
use sqlx::{Postgres, Transaction};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{ACTOR, RECEIPT, WORD, assert_gone, counts, erase_actor, erase_agent, run_jobs};
use crate::support::{App, Client, Options, Value, eventually, json, vector};

/// More than two batches of the actor's memories. The transaction holds one of them locked, so an
/// erasure cannot end before it does.
async fn many_memories(app: &App) -> (Client, String, Transaction<'static, Postgres>) {
    let (org, agent) = app.org_with_agent().await;
    app.sql(&format!(
        "SELECT set_local('app.writer', 'gateway');
         INSERT INTO memories (org_id, agent_id, actor_id, content)
         SELECT '{}', '{agent}', '{ACTOR}', '{WORD} ' || n FROM generate_series(1, 2300) n",
        org.org
    ))
    .await;
    let mut obstacle = app.admin.begin().await.unwrap();
    let lock =
        sqlx::query("SELECT id FROM memories WHERE org_id = $1 LIMIT 1 FOR UPDATE").bind(org.org);
    lock.execute(&mut *obstacle).await.unwrap();
    (org, agent, obstacle)
}

/// The org's only receipt, once the job loop has finished it.
async fn finished_by_the_job(app: &App, org: &Client) -> Value {
    let _jobs = run_jobs(app);
    let list = format!("{{ erasures {{ nodes {{ {RECEIPT} }} }} }}");
    let receipts = async || org.ask(&list, json!({})).await["erasures"]["nodes"].clone();
    eventually("the erasure is finished", async || {
        receipts().await[0]["cacheClearedAt"].is_string()
    })
    .await;
    assert_eq!(receipts().await.as_array().unwrap().len(), 1);
    receipts().await[0].clone()
}

#[tokio::test]
async fn after_a_crash_another_gateway_finishes_with_true_counts() {
    let app = App::start().await;
    let (org, agent, obstacle) = many_memories(&app).await;
    let own_key = app.key(&org, &[], None, Some(ACTOR)).await;
    let request = tokio::spawn(async move { erase_actor(&own_key, ACTOR).await });
    eventually("all but the locked memory are gone", async || {
        app.value("SELECT memories FROM erasures").await == 2299
    })
    .await;
    request.abort();
    assert!(request.await.unwrap_err().is_cancelled());
    obstacle.rollback().await.unwrap();

    let during = json!({"content": "meanwhile", "actorId": ACTOR});
    org.try_remember(&agent, during)
        .await
        .fails("CONFLICT", "erasure");
    org.acting_for("bob").remember(&agent, "unaffected").await;
    let other = app.replica(Options::default()).await;
    assert_eq!(
        counts(&finished_by_the_job(&other, &org).await),
        [2300, 0, 0, 1]
    );
    assert_gone(&app, &org, &[WORD, ACTOR]).await;
}

#[tokio::test]
async fn past_the_deadline_the_error_names_the_receipt_and_a_retry_joins_it() {
    let app = App::start().await;
    let (org, _, obstacle) = many_memories(&app).await;
    let permit = View::new(app.gateway.system(org.org))
        .permit::<ActorEraser>()
        .unwrap();
    let actor = ActorId::parse("actor", ACTOR).unwrap();
    let error = permit
        .erase_actor(&actor, Instant::now())
        .await
        .unwrap_err();
    assert_eq!(error.code, Code::LimitExceeded);
    assert_eq!(
        permit
            .erase_actor(&actor, Instant::now())
            .await
            .unwrap_err(),
        error
    );
    obstacle.rollback().await.unwrap();

    let receipt = finished_by_the_job(&app, &org).await;
    assert!(error.message.contains(receipt["id"].as_str().unwrap()));
    assert_eq!(counts(&receipt), [2300, 0, 0, 0]);
}

#[tokio::test]
async fn a_request_and_the_job_together_count_each_memory_once() {
    let app = App::start().await;
    let (org, agent, obstacle) = many_memories(&app).await;
    obstacle.rollback().await.unwrap();
    let jobs = run_jobs(&app);
    let receipt = erase_agent(&org, &agent).await.data();
    assert_eq!(counts(&receipt["receipt"]), [2300, 0, 0, 0]);
    drop(jobs);
    app.settle().await;
    assert_gone(&app, &org, &[WORD, ACTOR]).await;
}

/// An embedder that tells `asked` of each request, and answers it when `answer` is told.
async fn held_embedder(asked: Arc<Notify>, answer: Arc<Notify>) -> Embedder {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let embed = move |_: String| async move {
        asked.notify_one();
        answer.notified().await;
        Json(json!({"data": [{"index": 0, "embedding": vector(1)}]}))
    };
    let router = Router::new().route("/v1/embeddings", post(embed));
    tokio::spawn(memward::http::serve(listener, router, Default::default()));
    Embedder::remote(RemoteSettings {
        url: url.parse().unwrap(),
        model: Embedder::BUILTIN_MODEL.into(),
        api_key: None,
        dimension: Embedder::BUILTIN_DIMENSION,
        timeout: Duration::from_secs(60),
        dialect: Default::default(),
    })
    .unwrap()
}

#[tokio::test]
async fn a_write_that_was_being_embedded_is_refused_and_a_later_one_is_not() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (asked, answer) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let embedder = Some(held_embedder(asked.clone(), answer.clone()).await);
    let slow = app
        .replica(Options {
            embedder,
            ..Options::default()
        })
        .await;
    let writer = slow.client(org.org, &org.key);
    let overlap = async |actor: &str, content: &str, erase: &str| {
        let write = writer.try_remember(&agent, json!({"content": content, "actorId": actor}));
        let erasure = async {
            asked.notified().await;
            org.ask(&format!("mutation {{ {erase} {{ id }} }}"), json!({}))
                .await;
            answer.notify_one();
        };
        tokio::join!(write, erasure).0
    };
    let of_actor = format!("eraseActor(actorId: {ACTOR:?})");
    overlap("bob", "unaffected", &of_actor).await.data();
    overlap(ACTOR, WORD, &of_actor)
        .await
        .fails("CONFLICT", "actorId");
    assert_gone(&app, &org, &[WORD, ACTOR]).await;

    let returned = org.acting_for(ACTOR);
    returned.remember(&agent, "a fresh start").await;
    assert_eq!(returned.list(&agent, json!({})).await, ["a fresh start"]);

    let of_agent = format!("eraseAgent(agentId: {agent:?})");
    overlap(ACTOR, WORD, &of_agent)
        .await
        .fails("CONFLICT", "agentId");
    assert_gone(&app, &org, &[WORD]).await;
}

#[tokio::test]
async fn a_write_that_has_yet_to_commit_is_waited_for_and_erased() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "shared").await;
    let tx = app.gateway.tenancy.system(org.org).write();
    let insert = format!(
        "INSERT INTO memories (org_id, agent_id, actor_id, content) VALUES ($1, '{agent}', '{ACTOR}', '{WORD}')"
    );
    tx.sql(insert).execute().await.unwrap();
    let commit = async {
        let waiting = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')
            OR EXISTS (SELECT id FROM erasures WHERE erased_at IS NOT NULL)";
        eventually("the erasure waits or ends", async || {
            app.value(waiting).await == true
        })
        .await;
        tx.commit().await.unwrap();
    };
    let (answer, ()) = tokio::join!(erase_actor(&org, ACTOR), commit);
    assert_eq!(counts(&answer.data()["receipt"]), [1, 0, 0, 0]);
    assert_gone(&app, &org, &[WORD, ACTOR]).await;
}
