//! `addMessages`.

use super::{listed, messages, say, try_add};
use crate::support::{App, column, json};

#[tokio::test]
async fn every_turn_is_kept_in_order_and_an_id_makes_a_resend_harmless() {
    let app = App::start().await;
    let ana = app.org("org").await.acting_for("ana");
    let added = say(
        &ana,
        &[
            "system: be kind",
            "user: yes",
            "assistant: sure?",
            "user: yes",
            "assistant:  ",
            "tool: 42",
        ],
    )
    .await;
    assert_eq!(
        added["results"][4],
        json!({"duplicate": false, "memory": null})
    );
    assert_eq!(
        (
            &added["extraction"],
            &added["results"][1]["memory"]["agent"]["name"]
        ),
        (&json!(null), &json!("default"))
    );
    let turns = ana
        .ask("{ memories { nodes { content role } } }", json!({}))
        .await;
    assert_eq!(
        column(&turns["memories"]["nodes"], "/content"),
        ["42", "yes", "sure?", "yes", "be kind"]
    );
    assert_eq!(
        listed(&ana, json!({"roles": ["USER", "TOOL"]})).await,
        ["42", "yes", "yes"]
    );

    let send = async |session: &str, content: &str, at: &str| {
        try_add(&ana, json!({"sessionId": session, "messages": [{"role": "USER", "content": " "}, {"role": "USER", "content": content, "id": "m1", "at": at}]})).await
    };
    for (session, at, is_repeat) in [
        ("a", "2024-01-01", false),
        ("a", "2024-01-02", true),
        ("b", "2024-01-01", false),
    ] {
        assert_eq!(
            send(session, "once", at).await.data()["addMessages"]["results"][1]["duplicate"],
            is_repeat
        );
    }
    send("a", "other words", "2024-01-01")
        .await
        .fails("CONFLICT", "messages[1].id");
    assert_eq!(
        listed(
            &ana,
            json!({"anyOf": [{"sessionId": "a"}, {"sessionId": "b"}]})
        )
        .await,
        ["once", "once"]
    );
}

#[tokio::test]
async fn ranking_goes_by_role_and_speaker_and_a_name_passes_the_policy() {
    let app = App::start().await;
    let org = app.org("org").await;
    let turn = |role: &str, name: &str, session: &str| json!({"sessionId": session, "messages": [{"role": role, "name": name, "content": "I paint on Sundays"}]});
    for input in [
        turn("USER", "Ana", "1"),
        turn("USER", "Ben", "2"),
        turn("ASSISTANT", "Cy", "3"),
    ] {
        try_add(&org, input).await.data();
    }
    let search = "query($query: String) { search(input: {query: $query}) { memory { speaker } } }";
    let speakers = async |query: &str| {
        column(
            &org.ask(search, json!({"query": query})).await["search"],
            "/memory/speaker",
        )
    };
    assert_eq!(speakers("when does Ana paint?").await, ["Ana", "Ben", "Cy"]);
    assert_eq!(speakers("when does Ben paint?").await, ["Ben", "Ana", "Cy"]);
    let added = try_add(&org, turn("USER", "dee@example.com", "4"))
        .await
        .data();
    assert_eq!(
        added["addMessages"]["results"][0]["memory"]["speaker"],
        "[REDACTED-email]"
    );
    assert_eq!(app.tables_holding("dee@").await, [""; 0]);
}

#[tokio::test]
async fn messages_must_say_whose_they_are() {
    let app = App::start().await;
    let org = app.org("org").await;
    say(&org.acting_for("ana"), &["user: mine"]).await;
    try_add(&org, json!({"messages": messages(&["user: whose?"])}))
        .await
        .fails("ACTOR_REQUIRED", "actorId");
    try_add(&org, json!({"actorId": null, "messages": []}))
        .await
        .fails("BAD_INPUT", "actorId");
    try_add(
        &org,
        json!({"shared": true, "messages": messages(&["user: a"; 101])}),
    )
    .await
    .fails("LIMIT_EXCEEDED", "messages");
    assert_eq!(listed(&org, json!({})).await, ["mine"]);
}
