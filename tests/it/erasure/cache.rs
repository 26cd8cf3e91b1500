//! What Redis holds of deleted text: nothing that opens, and soon nothing at all.

use redis::AsyncCommands;

use super::{ACTOR, NOWHERE, Scene, WORD, counts, erase_actor, run_jobs};
use crate::support::text;
use crate::support::{App, Client, Options, Proxy, eventually, json};

/// Stores a memory, and reads it until Redis has it.
async fn cached_memory(app: &App, org: &Client, agent: &str, content: &str) -> String {
    let id = org.remember(agent, content).await;
    eventually("the memory is cached", async || {
        org.memory(&id, "content").await;
        app.cached(org.org).await.contains(content)
    })
    .await;
    id
}

async fn leaves_redis(app: &App, org: &Client, word: &str) {
    let is_gone = async || !app.cached(org.org).await.contains(word);
    eventually(&format!("{word} leaves Redis"), is_gone).await;
}

/// Another gateway on the database, whose Redis can be given an outage.
async fn behind_proxy(app: &App) -> (App, Proxy) {
    let proxy = Proxy::to(&app.database.redis_url).await;
    let options = Options {
        redis_url: Some(proxy.url.clone()),
        ..Options::default()
    };
    (app.replica(options).await, proxy)
}

#[tokio::test]
async fn the_job_loop_evicts_after_every_kind_of_delete() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let _jobs = run_jobs(&app);
    let id = cached_memory(&app, &org, &agent, WORD).await;
    org.forget(&id).await.data();
    leaves_redis(&app, &org, WORD).await;
    for statement in [
        "DELETE FROM memories",
        "TRUNCATE memories CASCADE",
        "DELETE FROM orgs",
    ] {
        cached_memory(&app, &org, &agent, WORD).await;
        app.sql(statement).await;
        leaves_redis(&app, &org, WORD).await;
    }
}

#[tokio::test]
async fn while_redis_is_away_the_outbox_is_written_once() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (gateway, proxy) = behind_proxy(&app).await;
    let id = cached_memory(&app, &org, &agent, WORD).await;
    proxy.cut();
    org.forget(&id).await.data();
    gateway.catch_up().await;
    let soon = "SELECT count(*) FROM memory_events WHERE due_at < now() + '30 s'";
    assert_eq!(app.value(soon).await, 0);
}

#[tokio::test]
async fn with_redis_down_an_erasure_completes_and_leaves_no_token_to_open_a_copy() {
    let app = App::start().await;
    let scene = Scene::new(&app).await;
    let (gateway, proxy) = behind_proxy(&app).await;
    let org = gateway.client(scene.org.org, &scene.org.key);
    let token = format!(
        "SELECT cache_token FROM memories WHERE id = '{}'",
        scene.memories[0]
    );
    let token = text(&app.value(&token).await);
    proxy.cut();
    let receipt = &erase_actor(&org, ACTOR).await.data()["receipt"];
    assert_eq!(counts(receipt), [6, 1, 2, 1]);
    assert!(receipt["erasedAt"].is_string() && receipt["cacheClearedAt"].is_string());
    assert_eq!(app.tables_holding(&token).await, NOWHERE);

    let key = format!("{{{}}}:memory:{}", org.org, scene.memories[0]);
    let copy: Vec<u8> = app.redis().await.get(key).await.unwrap();
    let copy = String::from_utf8_lossy(&copy);
    assert!(
        !copy.is_empty()
            && [WORD, ACTOR, &token]
                .iter()
                .all(|part| !copy.contains(part))
    );
}

#[tokio::test]
async fn an_erasure_that_an_older_gateway_sealed_is_completed_and_erases_nothing_more() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "restored since").await;
    app.sql(&format!(
        "INSERT INTO erasures (org_id, id, kind, subject, agent_id, erased_at)
         VALUES ('{}', '{agent}', 'agent', '{agent}', '{agent}', now())",
        org.org
    ))
    .await;
    app.catch_up().await;
    assert_eq!(
        app.value("SELECT count(cache_cleared_at) FROM erasures")
            .await,
        1
    );
    assert_eq!(org.list(&agent, json!({})).await, ["restored since"]);
}
