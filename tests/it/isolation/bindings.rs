//! Callers bound to an end user or an agent.

use crate::support::{App, column, json};

matrix!(
    iso_4_3_an_actor_sees_its_own_and_the_shared_on_every_hop,
    iso_4_3_an_actor_changes_only_its_own,
    iso_4_3_an_edge_does_not_lead_out_of_an_agent,
);

async fn iso_4_3_an_actor_sees_its_own_and_the_shared_on_every_hop(app: App) {
    let (org, agent) = app.org_with_agent().await;
    // Ids are opaque: a quote or an accent is part of one, and so is its case.
    let (ana, other) = (
        org.acting_for("Ana O'Neíl"),
        app.key(&org, &[], None, Some("ana o'neíl")).await,
    );
    let shared = org.remember(&agent, "note for all").await;
    for (user, note) in [(&ana, "note of Ana"), (&other, "note of the other")] {
        let own = user.remember(&agent, note).await;
        user.relate(&own, &shared).await.data();
    }
    assert_eq!(org.hot(&agent, 10).await.len(), 3);

    for mut seen in [
        ana.list(&agent, json!({})).await,
        ana.search(&agent, "note").await,
        ana.hot(&agent, 10).await,
    ] {
        seen.sort();
        assert_eq!(seen, ["note for all", "note of Ana"]);
    }
    let hops = ana
        .memory(
            &shared,
            "agent { memoryCount } relationships { source { content actorId } }",
        )
        .await;
    assert_eq!(
        hops,
        json!({"agent": {"memoryCount": 2}, "relationships": [{"source": {"content": "note of Ana", "actorId": "Ana O'Neíl"}}]})
    );
    let counts = ana
        .ask(
            "{ memories { totalCount } actors { nodes { id } } viewer { actorId } }",
            json!({}),
        )
        .await;
    assert_eq!(
        counts,
        json!({"memories": {"totalCount": 2}, "actors": {"nodes": [{"id": "Ana O'Neíl"}]}, "viewer": {"actorId": "Ana O'Neíl"}})
    );
    assert_eq!(
        ana.list(&agent, json!({"actorId": "ana o'neíl"})).await,
        [""; 0]
    );
    assert_eq!(
        ana.try_remember(&agent, json!({"content": "note of the other"}))
            .await
            .data()["remember"]["duplicate"],
        false
    );
}

async fn iso_4_3_an_actor_changes_only_its_own(app: App) {
    let (org, agent) = app.org_with_agent().await;
    let (shared, also_shared) = (
        org.remember(&agent, "shared").await,
        org.remember(&agent, "also shared").await,
    );
    let ana = org.acting_for("ana");
    ana.forget(&shared).await.fails("FORBIDDEN", "shared");
    ana.update(&shared, json!({"content": "changed"}))
        .await
        .fails("FORBIDDEN", "shared");
    ana.relate(&shared, &also_shared)
        .await
        .fails("FORBIDDEN", "shared");
    let supersede = "mutation($id: ID!, $agent: ID!) { supersede(id: $id, input: {agentId: $agent, content: \"x\"}) { duplicate } }";
    ana.send(supersede, json!({"id": shared, "agent": agent}))
        .await
        .fails("FORBIDDEN", "shared");
    ana.try_remember(&agent, json!({"content": "x", "actorId": "bo"}))
        .await
        .fails("FORBIDDEN", "actorId");
    assert_eq!(org.list(&agent, json!({})).await, ["also shared", "shared"]);

    let own = ana.remember(&agent, "own").await;
    assert_eq!(ana.forget(&own).await.data()["forget"], true);
}

async fn iso_4_3_an_edge_does_not_lead_out_of_an_agent(app: App) {
    let (org, first) = app.org_with_agent().await;
    let second = org.create_agent("second").await;
    let (inside, outside) = (
        org.remember(&first, "inside").await,
        org.remember(&second, "outside").await,
    );
    org.relate(&inside, &outside).await.data();
    let edges = "relationships { target { content } }";
    assert_eq!(
        column(
            &org.memory(&inside, edges).await["relationships"],
            "/target/content"
        ),
        ["outside"]
    );
    assert_eq!(
        app.key(&org, &[], Some(&first), None)
            .await
            .memory(&inside, edges)
            .await,
        json!({"relationships": []})
    );
}

#[tokio::test]
async fn the_actor_header_only_narrows_and_is_never_empty() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let ana = app.key(&org, &[], None, Some("ana")).await;
    for (caller, status, code) in [
        (ana.acting_for("ana"), 200, "none"),
        (ana.acting_for("bo"), 403, "FORBIDDEN"),
        (org.acting_for(""), 400, "BAD_INPUT"),
        (org.acting_for("ana").acting_for("bo"), 400, "BAD_INPUT"),
    ] {
        let answer = caller.send("{ viewer { actorId } }", json!({})).await;
        assert_eq!((answer.status, answer.code()), (status, code));
    }
    for nobody in [json!(""), json!(null)] {
        org.try_remember(&agent, json!({"content": "x", "actorId": nobody}))
            .await
            .fails("BAD_INPUT", "actorId");
        let list = "query($actor: String) { memories(filter: {actorId: $actor}) { totalCount } }";
        org.send(list, json!({"actor": nobody}))
            .await
            .fails("BAD_INPUT", "filter.actorId");
    }
}
