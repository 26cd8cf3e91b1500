//! What erasing an actor or an agent removes, what it spares, and who may ask.

use super::{ACTOR, RECEIPT, Scene, WORD, assert_gone, counts, erase_actor, erase_agent};
use crate::support::{App, Uuid, Value, column, json};

/// Without this, a new table that names actors would pass the other tests by being empty.
#[tokio::test]
async fn the_scene_puts_the_actor_in_every_table_that_can_name_one() {
    let app = App::start().await;
    Scene::new(&app).await;
    let naming = "SELECT array_agg(table_name ORDER BY table_name) FROM information_schema.columns
        WHERE table_schema = 'public' AND column_name = 'actor_id' AND table_name <> 'erasures'";
    assert_eq!(
        json!(app.tables_holding(ACTOR).await),
        app.value(naming).await
    );
}

#[tokio::test]
async fn an_erased_actor_is_in_no_table_and_no_cache_and_all_else_stays() {
    let app = App::start().await;
    let scene = Scene::new(&app).await;
    let org = &scene.org;
    let receipt = &erase_actor(org, ACTOR).await.data()["receipt"];
    assert_eq!(counts(receipt), [6, 1, 2, 1]);
    assert!(receipt["erasedAt"].is_string() && receipt["cacheClearedAt"].is_string());
    assert_gone(&app, org, &[WORD, ACTOR]).await;
    let cached = app.cached(org.org).await;
    for memory in &scene.memories {
        assert!(!cached.contains(memory));
        let mut holding = app.tables_holding(memory).await;
        holding.retain(|table| table != "memory_events" && !table.starts_with("audit"));
        assert_eq!(holding, super::NOWHERE);
    }

    assert_eq!(
        org.list(&scene.agent, json!({})).await,
        ["bob's own", "shared"]
    );
    let counted = org
        .ask("{ agents { nodes { memoryCount } } }", json!({}))
        .await;
    assert_eq!(
        column(&counted["agents"]["nodes"], "/memoryCount"),
        ["2", "1"]
    );
    assert_eq!(scene.agent_key.hot(&scene.agent, 10).await.len(), 2);
    let viewer = scene
        .actor_key
        .send("{ viewer { actorId } }", json!({}))
        .await;
    assert_eq!(viewer.code(), "UNAUTHENTICATED");
    assert_eq!(
        app.value("SELECT sum(helpful_votes) FROM memories").await,
        0
    );
    let shown_to_all =
        "SELECT count(*) FROM memory_events WHERE kind = 'forgotten' AND actor_id IS NULL";
    assert_eq!(app.value(shown_to_all).await, 0);
}

#[tokio::test]
async fn an_erased_agent_goes_with_all_its_users_memories_and_its_keys() {
    let app = App::start().await;
    let scene = Scene::new(&app).await;
    let (org, agent) = (&scene.org, &scene.agent);
    let receipt = &erase_agent(org, agent).await.data()["receipt"];
    assert_eq!(counts(receipt), [7, 1, 2, 1]);
    assert_gone(&app, org, &["bob's own", "quokka again", "quokka revised"]).await;
    app.settle().await;
    // The audit log cannot be rewritten, and an agent's id is a random number.
    let mut holding = app.tables_holding(agent).await;
    holding.retain(|table| !table.starts_with("audit"));
    assert_eq!(holding, super::NOWHERE);
    assert!(!app.cached(org.org).await.contains(agent));
    assert_eq!(
        scene.actor_key.list(&scene.second, json!({})).await.len(),
        2
    );
    assert_eq!(erase_agent(org, agent).await.code(), "AGENT_NOT_AUTHORIZED");
}

#[tokio::test]
async fn the_same_actor_id_in_another_org_is_another_person() {
    let app = App::start().await;
    let (one, other) = (Scene::new(&app).await, Scene::new(&app).await);
    let before = other.rows(&app).await;
    let first = erase_actor(&one.org, ACTOR).await.data();
    assert_eq!(other.rows(&app).await, before);
    let second = erase_actor(&other.org, ACTOR).await.data();
    assert_ne!(first["receipt"]["subject"], second["receipt"]["subject"]);
}

#[tokio::test]
async fn a_missing_id_or_a_partial_credential_erases_nothing() {
    let app = App::start().await;
    let scene = Scene::new(&app).await;
    let (org, agent) = (&scene.org, &scene.agent);
    let both = app.key(org, &[], Some(agent), Some(ACTOR)).await;
    for blank in ["", " "] {
        erase_actor(org, blank).await.fails("BAD_INPUT", "actorId");
        erase_agent(org, blank).await.fails("BAD_INPUT", "agentId");
    }
    for missing in ["eraseActor", "eraseActor(actorId: null)", "eraseAgent"] {
        let answer = org
            .send(&format!("mutation {{ {missing} {{ id }} }}"), json!({}))
            .await;
        assert_eq!(answer.code(), "BAD_INPUT");
    }
    for partial in [&scene.agent_key, &both] {
        erase_actor(partial, ACTOR)
            .await
            .fails("FORBIDDEN", "not bound to");
    }
    for partial in [&scene.actor_key, &both, &org.acting_for(ACTOR)] {
        erase_agent(partial, agent)
            .await
            .fails("FORBIDDEN", "not bound to");
    }
    erase_actor(&org.acting_for("bob"), ACTOR)
        .await
        .fails("FORBIDDEN", "another actor");
    for out_of_reach in [&scene.second, &Uuid::nil().to_string()] {
        let answer = erase_agent(&scene.agent_key, out_of_reach).await;
        assert_eq!(answer.code(), "AGENT_NOT_AUTHORIZED");
    }
    assert_eq!(app.value("SELECT count(*) FROM erasures").await, 0);
    for near_miss in ["%", "*", &ACTOR.to_uppercase()] {
        assert_eq!(
            counts(&erase_actor(org, near_miss).await.data()["receipt"]),
            [0; 4]
        );
    }
    assert_eq!(app.value("SELECT count(*) FROM memories").await, 9);
}

#[tokio::test]
async fn a_key_that_erases_itself_still_finishes_and_gets_its_receipt() {
    let app = App::with(crate::support::Options {
        pool_size: Some(1),
        ..Default::default()
    })
    .await;
    let scene = Scene::new(&app).await;
    let receipt = erase_actor(&scene.actor_key, ACTOR).await.data();
    assert_eq!(counts(&receipt["receipt"]), [6, 1, 2, 1]);
    assert_gone(&app, &scene.org, &[WORD, ACTOR]).await;
    let receipt = erase_agent(&scene.agent_key, &scene.agent).await.data();
    assert_eq!(counts(&receipt["receipt"]), [2, 0, 0, 1]);
    assert_gone(&app, &scene.org, &["bob's own"]).await;
}

#[tokio::test]
async fn receipts_are_found_by_id_and_by_actor() {
    let app = App::start().await;
    let (org, _) = app.org_with_agent().await;
    let mut receipts: Vec<Value> = Vec::new();
    for actor in [ACTOR, "bob", ACTOR] {
        receipts.push(erase_actor(&org, actor).await.data()["receipt"].clone());
    }
    let look = format!(
        "query($id: ID!, $actor: String) {{ erasure(id: $id) {{ {RECEIPT} }}
             erasures(actorId: $actor) {{ nodes {{ {RECEIPT} }} }} last: erasures(last: 2) {{ nodes {{ {RECEIPT} }} }} }}"
    );
    let variables = json!({"id": receipts[1]["id"], "actor": ACTOR});
    let found = org.ask(&look, variables.clone()).await;
    assert_eq!(found["erasure"], receipts[1]);
    assert_eq!(
        found["erasures"]["nodes"],
        json!([receipts[0], receipts[2]])
    );
    assert_eq!(found["last"]["nodes"], json!(receipts[1..]));
    org.acting_for("bob")
        .send(&look, variables)
        .await
        .fails("FORBIDDEN", "bound");
}
