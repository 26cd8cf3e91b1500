//! A forgotten user id is an error, never a leak.

use crate::import::{Terminal, jsonl, notes};
use crate::support::*;

/// Sends the inputs just as they are, but for the agent.
async fn write(client: &Client, agent: &str, mut inputs: Value) -> Answer {
    for input in inputs.as_array_mut().unwrap() {
        input["agentId"] = agent.into();
    }
    let write =
        "mutation($inputs: [RememberInput!]!) { rememberMany(inputs: $inputs) { duplicate } }";
    client.send(write, json!({"inputs": inputs})).await
}

/// What `search` and `hotMemories` both give, in order of content, or the code that both fail with.
async fn read(client: &Client, agent: &str, whose: &str, all_actors: bool) -> Vec<String> {
    let both = format!(
        r#"{{
        search(input: {{agentId: "{agent}", query: "tea", filter: {{{whose}}}, allActors: {all_actors}}}) {{ memory {{ content }} }}
        hotMemories(agentId: "{agent}", allActors: {all_actors}, {whose}) {{ content }} }}"#
    );
    let Answer { body, .. } = client.send(&both, json!({})).await;
    let mut each = match body.get("errors") {
        Some(errors) => Vec::from_iter(
            column(errors, "/extensions/code")
                .into_iter()
                .map(|code| vec![code]),
        ),
        None => vec![
            column(&body["data"]["search"], "/memory/content"),
            column(&body["data"]["hotMemories"], "/content"),
        ],
    };
    each.iter_mut().for_each(|found| found.sort());
    assert_eq!(each[0], each[1]);
    each.remove(0)
}

#[tokio::test]
async fn a_read_for_a_prompt_must_say_whom_it_means_once_the_agent_holds_private_memories() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "tea").await;
    org.acting_for("eve")
        .remember(&org.create_agent("other").await, "elsewhere")
        .await;
    assert_eq!(read(&org, &agent, "", false).await, ["tea"]);
    let ids = [
        org.acting_for("ana").remember(&agent, "ana's").await,
        org.acting_for("bob").remember(&agent, "bob's").await,
    ];
    for (whose, all_actors, expected) in [
        ("", false, &["ACTOR_REQUIRED"][..]),
        ("shared: false", false, &["ACTOR_REQUIRED"]),
        ("shared: true", false, &["tea"]),
        ("actorId: \"ana\"", false, &["ana's"]),
        ("shared: false", true, &["ana's", "bob's"]),
        ("", true, &["ana's", "bob's", "tea"]),
    ] {
        assert_eq!(
            read(&org, &agent, whose, all_actors).await,
            expected,
            "{whose}"
        );
    }
    for all_actors in [false, true] {
        assert_eq!(
            read(&org.acting_for("ana"), &agent, "", all_actors).await,
            ["ana's", "tea"]
        );
    }
    assert_eq!(org.list(&agent, json!({})).await.len(), 3);
    assert_eq!(org.list(&agent, json!({"shared": true})).await, ["tea"]);
    for id in ids {
        org.forget(&id).await.data();
    }
    assert_eq!(read(&org, &agent, "", false).await, ["tea"]);
}

#[tokio::test]
async fn a_write_must_name_an_end_user_or_say_that_it_is_shared() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let early = json!([{"content": "early", "idempotencyKey": "k"}]);
    write(&org, &agent, early.clone()).await.data();
    let private = json!({"content": "hers", "actorId": "ana"});
    write(&org, &agent, json!([{"content": "slip"}, private]))
        .await
        .fails("ACTOR_REQUIRED", "inputs[0].actorId");
    write(&org, &agent, json!([{"content": "slip", "shared": false}]))
        .await
        .fails("ACTOR_REQUIRED", "");
    write(
        &org,
        &agent,
        json!([private, {"content": "all", "shared": true}]),
    )
    .await
    .data();
    write(&org, &agent, json!([{"content": "slip"}]))
        .await
        .fails("ACTOR_REQUIRED", "shared: true");
    write(
        &org,
        &agent,
        json!([{"content": "slip", "actorId": "ana", "shared": true}]),
    )
    .await
    .fails("BAD_INPUT", "not both");
    write(
        &org.acting_for("ana"),
        &agent,
        json!([{"content": "slip", "shared": true}]),
    )
    .await
    .fails("FORBIDDEN", "shared");
    write(&org, &agent, early).await.data();

    let supersede = "mutation($id: ID!, $input: RememberInput!) { supersede(id: $id, input: $input) { private } }";
    for (old, is_private) in [(json!({"content": "old"}), false), (private, true)] {
        let id = org.remember_with(&agent, old).await;
        let with = |content, shared| json!({"id": id, "input": {"agentId": agent, "content": content, "shared": shared}});
        org.send(supersede, with("slip", Some(is_private)))
            .await
            .fails("BAD_INPUT", "shared");
        assert_eq!(
            org.ask(supersede, with("new", None)).await["supersede"]["private"],
            is_private
        );
    }
    assert_eq!(app.tables_holding("slip").await, [""; 0]);
}

#[tokio::test]
async fn a_repeated_turn_is_a_new_event_and_its_retry_is_not() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let said = [
        "Renew the plan?",
        "yes",
        "Delete the workspace?",
        "yes",
        "yes",
    ];
    let turn = |at: usize| json!({"content": said[at], "sessionId": "s", "idempotencyKey": at.to_string()});
    for batch in [&[0, 1][..], &[2], &[3, 4], &[3], &[0, 1, 2, 3, 4]] {
        org.remember_many(&agent, batch.iter().copied().map(turn))
            .await;
    }
    org.remember_with(&agent, json!({"content": "yes", "sessionId": "s"}))
        .await;
    assert_eq!(crate::import::stored(&app).await, said);
}

#[tokio::test]
async fn import_stops_at_a_line_that_lost_its_user() {
    let (_app, terminal) = Terminal::start().await;
    let private = jsonl([json!({"content": "hers", "actorId": "ana"})]);
    let shared = jsonl((0..120).map(
        |n| json!({"content": format!("for all {n}"), "shared": true, "embedding": vector(n)}),
    ));
    let file = private + &shared + &notes(1..=1);
    for args in [&["--agent", "a", "--dry-run"][..], &["--agent", "a"]] {
        terminal
            .import(args, &file)
            .await
            .fails("line 122: actorId")
            .fails("--share-unowned")
            .counts("121 stored");
    }
    terminal
        .import(&["--agent", "a"], notes(1..=1))
        .await
        .fails("line 1: actorId")
        .fails("--share-unowned");
    let ran = terminal
        .import(&["--agent", "a", "--share-unowned"], &file)
        .await;
    ran.says("1 stored (0 private, 1 shared, 0 redacted), 121 repeated");
}
