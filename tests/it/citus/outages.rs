//! One worker is lost, and the other is not.

use super::*;

async fn only_its_own_orgs_miss_a_worker(lose: fn(&Proxy)) {
    let first = start().await;
    let (lost, lost_agent) = first.org_with_agent().await;
    let ((also_lost, _), (spared, agent)) = (
        org_placed(&first, &lost, true).await,
        org_placed(&first, &lost, false).await,
    );
    let proxy = behind_a_proxy(&first, port_of(&first, &lost).await).await;

    let app = first.replica(Options::default()).await;
    let [lost, also_lost, spared] = [lost, also_lost, spared].map(|org| org.through(&app));
    let (url, _jobs) = (app.listen().await, keep_working(&app));
    let mut waiting = Socket::subscribed(&url, &lost, EVENTS).await;
    let mut listening = Socket::subscribed(&url, &spared, EVENTS).await;
    let before = lost.remember(&lost_agent, "from before").await;
    assert_eq!(waiting.event().await["memoryId"], before);

    lose(&proxy);
    // Between them they ask for more connections than the pool has.
    let flood = [&lost, &also_lost].repeat(8).into_iter().map(|org| {
        org.send(
            r#"mutation { createAgent(input: {name: "late"}) { id } }"#,
            json!({}),
        )
    });
    for answer in futures::future::join_all(flood).await {
        assert_eq!(answer.code(), "UNAVAILABLE");
    }
    // From here on they are refused by the gateway, which waits for nothing.
    eventually("the worker counts as down", async || {
        lost.try_remember(&lost_agent, json!({"content": "never stored"}))
            .await
            .message()
            .contains("node that holds this org")
    })
    .await;

    let note = spared.remember(&agent, "lives in Lisbon").await;
    assert_eq!(spared.search(&agent, "Lisbon").await, ["lives in Lisbon"]);
    assert_eq!(listening.event().await["memoryId"], note);
    eventually("the log is sealed", async || is_audit_whole(&spared).await).await;
    first
        .sql(&format!(
            "UPDATE api_keys SET revoked_at = now() WHERE org_id = '{}'",
            spared.org
        ))
        .await;
    assert_eq!(listening.next().await["closed"], 4403);
    // A gateway still starts.
    first.replica(Options::default()).await;

    proxy.restore();
    eventually("the worker is back", async || {
        lost.send("{ agents { nodes { id } } }", json!({}))
            .await
            .body
            .get("errors")
            .is_none()
    })
    .await;
    let after = lost.remember(&lost_agent, "from after").await;
    assert_eq!(waiting.event().await["memoryId"], after);
    assert_eq!(
        lost.list(&lost_agent, json!({})).await,
        ["from after", "from before"]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Citus"]
async fn a_dead_worker_stops_only_its_own_orgs() {
    only_its_own_orgs_miss_a_worker(Proxy::cut).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Citus"]
async fn a_hung_worker_stops_only_its_own_orgs() {
    only_its_own_orgs_miss_a_worker(Proxy::hang).await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn an_erasure_waits_for_a_write_that_its_worker_has_yet_to_recover() {
    let app = start().await;
    let (org, agent) = app.org_with_agent().await;
    let (worker, name) = (
        worker_at(&app, port_of(&app, &org).await),
        &app.database.name,
    );
    let shard = app
        .value(&format!(
            "SELECT get_shard_id_for_distribution_column('memories', '{}'::uuid)",
            org.org
        ))
        .await;
    // Citus lets only itself prepare a transaction in which its triggers have run.
    run(&worker, &format!("BEGIN; SET LOCAL session_replication_role = replica;
        INSERT INTO memories_{shard} (org_id, agent_id, actor_id, content) VALUES ('{}', '{agent}', 'ana', 'zanzibar');
        PREPARE TRANSACTION '{name}'", org.org)).await;
    let erase = async || {
        org.send(
            r#"mutation { eraseActor(actorId: "ana") { memoriesErased } }"#,
            json!({}),
        )
        .await
    };
    let early = erase().await;
    run(&worker, &format!("COMMIT PREPARED '{name}'")).await;
    early.fails("UNAVAILABLE", "goes on in the background");
    assert_eq!(erase().await.data()["eraseActor"]["memoriesErased"], 1);
    assert_eq!(app.tables_holding("zanzibar").await, [""; 0]);
}
