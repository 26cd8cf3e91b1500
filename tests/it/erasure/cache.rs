//! Deleted text leaves Redis: by any way of deleting, past a slow reader, and after an outage.

use redis::AsyncCommands;

use super::{ACTOR, NOWHERE, Scene, WORD, counts, erase_actor, run_jobs};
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
async fn deleted_text_leaves_once_redis_is_back() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (gateway, proxy) = behind_proxy(&app).await;
    let _jobs = run_jobs(&gateway);
    for outage in [Proxy::cut, Proxy::hang] {
        let by_api = cached_memory(&app, &org, &agent, "quokka one").await;
        let by_sql = cached_memory(&app, &org, &agent, "quokka two").await;
        outage(&proxy);
        gateway
            .client(org.org, &org.key)
            .forget(&by_api)
            .await
            .data();
        app.sql(&format!("DELETE FROM memories WHERE id = '{by_sql}'"))
            .await;
        // More passes than it takes for the job to be done with a row that Redis has confirmed.
        for _ in 0..3 {
            gateway.settle().await;
        }
        assert_eq!(app.cached(org.org).await.matches(WORD).count(), 2);
        proxy.restore();
        leaves_redis(&app, &org, WORD).await;
    }
}

#[tokio::test]
async fn with_redis_down_the_receipt_says_so_and_is_completed_later() {
    let app = App::start().await;
    let scene = Scene::new(&app).await;
    let (gateway, proxy) = behind_proxy(&app).await;
    let org = gateway.client(scene.org.org, &scene.org.key);
    proxy.cut();
    let receipt = &erase_actor(&org, ACTOR).await.data()["receipt"];
    assert_eq!(counts(receipt), [6, 1, 2, 1]);
    assert!(receipt["erasedAt"].is_string() && receipt["cacheClearedAt"].is_null());
    assert_eq!(app.tables_holding(ACTOR).await, NOWHERE);
    assert!(app.cached(org.org).await.contains(WORD));

    let _jobs = run_jobs(&gateway);
    proxy.restore();
    let look = "query($id: ID!) { erasure(id: $id) { cacheClearedAt } }";
    eventually("the receipt is completed", async || {
        org.ask(look, json!({"id": receipt["id"]})).await["erasure"]["cacheClearedAt"].is_string()
    })
    .await;
    assert!(!app.cached(org.org).await.contains(WORD));
}

#[tokio::test]
async fn a_reader_with_an_older_snapshot_cannot_put_erased_text_back() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = cached_memory(&app, &org.acting_for(ACTOR), &agent, WORD).await;
    let tenant = app.gateway.tenancy.system(org.org);
    let snapshot = tenant.read();
    snapshot.settings().await.unwrap();
    let fill = async || {
        let body = (id.parse().unwrap(), org.org, WORD.to_owned());
        tenant.cache().store_bodies(&snapshot, [body]).await;
    };
    let keep_filling = async {
        loop {
            fill().await;
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        answer = erase_actor(&org, ACTOR) => answer.data(),
        never = keep_filling => never,
    };
    fill().await;
    let key = format!("{{{}}}:memory:{id}", org.org);
    assert!(!app.redis().await.exists::<_, bool>(key).await.unwrap());
}
