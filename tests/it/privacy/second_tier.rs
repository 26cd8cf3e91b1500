use super::{services::Services, *};
use crate::support::{Options, vector};

const PREVIEW: &str = "query($agent: ID!, $content: String!) { previewWrites(inputs: [{agentId: $agent, shared: true, content: $content}]) { redactions quarantined } }";
const SUPERSEDE: &str = "mutation($id: ID!, $agent: ID!, $content: String!) { supersede(id: $id, input: {agentId: $agent, content: $content}) { memory { content } } }";

async fn opted_in(app: &App) -> (Client, String) {
    let (org, agent) = app.org_with_agent().await;
    set_policy(&org, json!({"secondTier": true})).await;
    app.catch_up().await;
    (org, agent)
}

#[tokio::test]
async fn names_and_places_are_redacted_on_every_write_path() {
    let (app, services) = Services::start().await;
    let (org, agent) = opted_in(&app).await;
    let content = format!("🦘 Zoë Ångström ({EMAIL}) moved to Málaga");
    let redacted = "🦘 [REDACTED-person] ([REDACTED-email]) moved to [REDACTED-location]";
    let input = json!({"content": content, "tags": ["Málaga"], "metadata": {"Wombat": ["é Wombat"]}, "actorId": "Zoë", "embedding": vector(1)});
    let memory = org.try_remember(&agent, input).await.data()["remember"]["memory"].clone();
    assert_eq!(
        [&memory["content"], &memory["tags"][0], &memory["actorId"]],
        [redacted, "[REDACTED-location]", "Zoë"]
    );
    assert_eq!(
        memory["metadata"],
        json!({"[REDACTED-person]": ["é [REDACTED-person]"]})
    );
    assert_eq!(services.embedder.heard(), [redacted]);

    let id = org.remember(&agent, "plain").await;
    let variables = json!({"id": id, "agent": agent, "content": content});
    assert_eq!(
        org.update(&id, json!({"content": content})).await.data()["updateMemory"]["content"],
        redacted
    );
    assert_eq!(
        org.ask(PREVIEW, variables.clone()).await["previewWrites"][0]["redactions"],
        json!(["email", "person", "location"])
    );
    assert_eq!(
        org.ask(SUPERSEDE, variables).await["supersede"]["memory"]["content"],
        redacted
    );
    assert!(
        app.tables_holding("Ångström").await.is_empty() && !services.embedder.has_heard("Ångström")
    );
    assert!(!services.analyzer.has_heard("quokka"));

    let (other, agent) = app.org_with_agent().await;
    other.remember(&agent, "Wombat never opted in").await;
    assert!(!services.analyzer.has_heard("never opted"));
}

#[tokio::test]
async fn the_policys_other_actions_apply_to_names_too() {
    let (app, services) = Services::start().await;
    let (org, agent) = opted_in(&app).await;
    set_policy(&org, json!({"person": "QUARANTINE", "location": "REJECT"})).await;
    let batch = org
        .try_remember_many(
            &agent,
            [json!({"content": "fine"}), json!({"content": "Málaga"})],
        )
        .await;
    assert!(
        batch.code() == "PII_REJECTED" && batch.message().contains("inputs[1]"),
        "{}",
        batch.body
    );

    let id = hold(&org, &agent, json!({"content": "ask Wombat"})).await;
    assert_eq!(queue(&org).await[0]["content"], "ask [REDACTED-person]");
    assert!(!services.embedder.has_heard("Wombat"));
    release(&org, &id, false).await.data();
    app.catch_up().await;
    assert_eq!(org.list(&agent, json!({})).await, ["ask Wombat"]);
    assert_eq!(
        org.update(&id, json!({"tags": ["edited"]})).await.data()["updateMemory"],
        Value::Null
    );
    assert_eq!(
        release(&org, &id, true).await.data()["releaseMemory"]["content"],
        "ask [REDACTED-person]"
    );
}

#[tokio::test]
async fn without_the_analyzer_only_that_orgs_writes_fail() {
    let (app, services) = Services::start().await;
    let (org, agent) = opted_in(&app).await;
    let id = org.remember(&agent, "stored").await;
    let (other, other_agent) = app.org_with_agent().await;
    let unconfigured = app.replica(Options::default()).await;
    try_policy(
        &unconfigured.client(other.org, &other.key),
        json!({"secondTier": true}),
    )
    .await
    .fails("UNAVAILABLE", "MEMWARD_PRESIDIO_URL");
    services.analyzer.set_down(true);
    for org in [org.clone(), unconfigured.client(org.org, &org.key)] {
        let variables = json!({"id": id, "agent": agent, "content": "new"});
        org.try_remember(&agent, json!({"content": "new"}))
            .await
            .fails("UNAVAILABLE", "Presidio");
        org.update(&id, json!({"content": "new"}))
            .await
            .fails("UNAVAILABLE", "Presidio");
        org.send(PREVIEW, variables.clone())
            .await
            .fails("UNAVAILABLE", "Presidio");
        org.send(SUPERSEDE, variables)
            .await
            .fails("UNAVAILABLE", "Presidio");
        assert_eq!(org.list(&agent, json!({})).await, ["stored"]);
    }
    other.remember(&other_agent, "unaffected").await;
}

#[tokio::test]
async fn no_connection_is_held_while_the_analyzer_works() {
    let (app, services) = Services::start().await;
    let (org, agent) = opted_in(&app).await;
    set_policy(&org, json!({"person": "QUARANTINE"})).await;
    let id = org.remember(&agent, "stored").await;
    hold(&org, &agent, json!({"content": "Wombat"})).await;
    let (asked, gate) = (
        services.analyzer.heard().len(),
        services.analyzer.gate.write().await,
    );
    tokio::join!(
        org.remember(&agent, "new"),
        async { org.update(&id, json!({"content": "changed"})).await.data() },
        org.ask(PREVIEW, json!({"agent": agent, "content": "previewed"})),
        queue(&org),
        async {
            crate::support::eventually("all four wait", async || {
                services.analyzer.heard().len() == asked + 4
            })
            .await;
            assert_eq!(org.list(&agent, json!({})).await, ["stored"]);
            drop(gate);
        }
    );
}

#[tokio::test]
async fn rows_from_direct_sql_stay_hidden_until_analyzed_even_if_cached() {
    let (app, _services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let named = plant(&app, &org, &agent, "Wombat").await;
    assert_eq!(org.hot(&agent, 5).await, ["Wombat"]);
    set_policy(&org, json!({"secondTier": true})).await;
    plant(&app, &org, &agent, "tulips").await;
    assert!(org.hot(&agent, 5).await.is_empty() && org.list(&agent, json!({})).await.is_empty());
    app.catch_up().await;
    assert_eq!(org.hot(&agent, 5).await, ["tulips"]);
    assert_eq!(held_ids(&org).await, [named]);
}

#[tokio::test]
async fn opting_in_catches_stored_names_and_those_in_history() {
    let (app, _services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (named, revised) = (
        org.remember(&agent, "Wombat").await,
        org.remember(&agent, "in Málaga").await,
    );
    org.update(&revised, json!({"content": "somewhere"}))
        .await
        .data();
    for change in [json!({"secondTier": true}), json!({"phone": "REJECT"})] {
        set_policy(&org, change).await;
        app.catch_up().await;
        assert_eq!(held_ids(&org).await, [named.as_str()]);
        assert_eq!(
            org.memory(&revised, "history { content }").await["history"],
            json!([])
        );
    }
}

#[tokio::test]
async fn a_restore_is_analyzed_and_an_export_lets_no_quarantined_name_out() {
    let (app, services) = Services::start().await;
    let (source, agent) = app.org_with_agent().await;
    let id = source.remember(&agent, "Wombat called").await;
    source
        .update(&id, json!({"content": "moved to Málaga"}))
        .await
        .data();
    source.remember(&agent, "ask Wombat").await;
    let embedded = services.embedder.heard().len();

    let (org, _) = opted_in(&app).await;
    set_policy(&org, json!({"person": "QUARANTINE"})).await;
    let restore = "mutation($records: [JSON!]!) { restore(records: $records) { agentId } }";
    let own = org
        .ask("{ agent(name: \"agent\") { id } }", json!({}))
        .await;
    let mut records = export(&source).await;
    records.retain(|record| record["type"] != "agent");
    records
        .iter_mut()
        .for_each(|record| record["agentId"] = own["agent"]["id"].clone());
    org.ask(restore, json!({"records": records})).await;

    assert_eq!(
        services.embedder.heard()[embedded..],
        ["moved to [REDACTED-location]"]
    );
    assert_eq!(
        org.memory(&id, "history { content }").await["history"],
        json!([])
    );
    assert_eq!(queue(&org).await[0]["content"], "ask [REDACTED-person]");
    let exported = json!(export(&org).await).to_string();
    assert!(exported.contains("moved to") && !exported.contains("Wombat"));
}

async fn export(org: &Client) -> Vec<Value> {
    let (mut records, mut after) = (Vec::new(), Value::Null);
    loop {
        let page = "query($after: String) { export(after: $after) { records next: nextCursor } }";
        let page = org.ask(page, json!({"after": after})).await["export"].clone();
        records.extend(page["records"].as_array().unwrap().clone());
        after = page["next"].clone();
        if after.is_null() {
            return records;
        }
    }
}
