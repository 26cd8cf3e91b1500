//! Every tool of MCP and every call of mem0's API, held against other tenants.

use std::collections::BTreeSet;

use super::{
    cases::{MARK, Victim},
    every_field::marked_rows,
};
use crate::support::{App, Client, Value, column, json};

matrix!(
    iso_4_4_no_face_reads_or_changes_another_org,
    iso_4_3_no_face_reads_or_changes_another_actor,
    iso_4_3_no_face_reads_or_changes_another_agent,
    iso_4_3_no_argument_of_a_tool_picks_an_end_user,
);

/// Each is a name, a request line unless it is a tool's, and the arguments. Those that delete come last.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str)] = &[
    ("recall", "", r#"{"query": "zanzibar island"}"#),
    ("recall", "", r#"{"agent": "zanzibar agent"}"#),
    ("search", "", r#"{"query": "zanzibar island", "agent": "zanzibar agent"}"#),
    ("search", "", r#"{"query": "zanzibar cloves"}"#),
    ("remember", "", r#"{"content": "Likes tea"}"#),
    ("update", "", r#"{"id": $memory, "tags": ["new"]}"#),
    ("ping", "GET /v1/ping/", "null"),
    ("add", "POST /v3/memories/add/", r#"{"messages": [{"role": "user", "content": "Hello"}], "user_id": "someone else"}"#),
    ("search", "POST /v3/memories/search/", r#"{"query": "zanzibar island", "filters": {"user_id": $actor}}"#),
    ("search", "POST /v3/memories/search/", r#"{"query": "zanzibar island", "filters": {"user_id": [$actor, "another"]}}"#),
    ("get_all", "POST /v3/memories/", r#"{"filters": {"user_id": $actor, "agent_id": "zanzibar agent"}}"#),
    ("get_all", "POST /v3/memories/", r#"{"filters": {"OR": [{"user_id": [$actor, "another"]}, {"agent_id": "zanzibar agent"}]}}"#),
    ("get", "GET /v1/memories/$memory/", "null"),
    ("history", "GET /v1/memories/$memory/history/", "null"),
    ("update", "PUT /v1/memories/$memory/", r#"{"metadata": {"new": 1}}"#),
    ("batch_update", "PUT /v1/batch/", r#"{"memories": [{"memory_id": $memory, "metadata": {"new": 2}}]}"#),
    ("feedback", "POST /v1/feedback/", r#"{"memory_id": $memory, "feedback": "NEGATIVE"}"#),
    ("users", "GET /v1/entities/", "null"),
    ("event", "GET /v1/event/$other/", "null"),
    ("event", "GET /v1/event/$memory/", "null"),
    ("events", "GET /v1/events/", "null"),
    ("forget", "", r#"{"id": $passage}"#),
    ("delete", "DELETE /v1/memories/$memory/", "null"),
    ("batch_delete", "DELETE /v1/batch/", r#"{"memories": [{"memory_id": $other}]}"#),
    ("delete_all", "DELETE /v1/memories/?user_id=$actor", "null"),
    ("delete_users", "DELETE /v2/entities/run/zanzibar/", "null"),
    ("delete_users", "DELETE /v2/entities/user/$actor/", "null"),
];

/// The answer as text, and whether the call succeeded.
async fn send(
    client: &Client,
    victim: &Victim,
    (name, line, arguments): (&str, &str, &str),
) -> (String, bool) {
    let arguments = victim.aim(&arguments.replace("$actor", &json!(Victim::ACTOR).to_string()));
    let arguments: Value = serde_json::from_str(&arguments).unwrap();
    if line.is_empty() {
        let outcome = client.tool(name, arguments).await;
        return (format!("{outcome:?}"), outcome.is_ok());
    }
    let line = victim
        .aim(&line.replace("$actor", &Victim::ACTOR.replace(' ', "%20")))
        .replace('"', "");
    let answer = client.rest(&line, arguments).await;
    (answer.body.to_string(), answer.status == 200)
}

#[tokio::test]
async fn iso_4_4_every_tool_and_call_has_a_case_that_works_for_the_owner() {
    let app = App::start().await;
    let victim = Victim::new(&app).await;
    let named = |is_tool: bool| {
        BTreeSet::from_iter(
            CASES
                .iter()
                .filter(|case| case.1.is_empty() == is_tool)
                .map(|case| case.0.to_owned()),
        )
    };
    let tools = victim.owner.rpc("tools/list", json!({})).await.body;
    assert_eq!(
        named(true),
        BTreeSet::from_iter(column(&tools["result"]["tools"], "/name"))
    );
    let routes = regex::Regex::new(r#"run!\(\s*"(\w+)""#).unwrap();
    let routes = routes.captures_iter(include_str!("../../../src/mem0/mod.rs"));
    assert_eq!(
        named(false),
        routes.map(|route| route[1].to_owned()).collect()
    );

    let as_the_user = victim.owner.acting_for(Victim::ACTOR);
    for case in CASES {
        let (answer, worked) = send(
            if case.1.is_empty() {
                &as_the_user
            } else {
                &victim.owner
            },
            &victim,
            *case,
        )
        .await;
        assert!(worked, "{case:?}: {answer}");
        let reads = [
            "recall", "search", "get_all", "get", "history", "event", "events",
        ]
        .contains(&case.0);
        assert!(
            !reads || answer.contains("island") || answer.contains("cloves"),
            "{case:?}: {answer}"
        );
    }
}

/// No answer may hold a secret, and no row of the victim's may change.
async fn intrude(
    app: &App,
    victim: &Victim,
    intruder: &Client,
    secrets: &[&str],
    only_tools: bool,
) {
    let before = marked_rows(app, victim).await;
    for case in CASES.iter().filter(|case| case.1.is_empty() || !only_tools) {
        // Its own memory would bear the mark, in the name of its end user.
        if only_tools && intruder.is_bound && case.0 == "remember" {
            continue;
        }
        let (answer, _) = send(intruder, victim, *case).await;
        assert!(
            !answer.contains("INTERNAL") && !answer.contains("BAD_INPUT"),
            "{case:?}: {answer}"
        );
        for secret in secrets.iter().copied().chain([
            "island",
            "cloves",
            Victim::ACTOR,
            &victim.memory,
            &victim.other,
        ]) {
            assert!(
                !answer.contains(secret),
                "{case:?} gave away {secret}: {answer}"
            );
        }
    }
    assert_eq!(marked_rows(app, victim).await, before);
}

async fn iso_4_4_no_face_reads_or_changes_another_org(app: App) {
    let victim = Victim::new(&app).await;
    let (intruder, secrets) = (app.org("org").await, [MARK, &victim.owner.org.to_string()]);
    intrude(&app, &victim, &intruder, &secrets, false).await;
    intrude(
        &app,
        &victim,
        &intruder.acting_for(Victim::ACTOR),
        &secrets,
        true,
    )
    .await;
}

async fn iso_4_3_no_face_reads_or_changes_another_actor(app: App) {
    let victim = Victim::new(&app).await;
    intrude(
        &app,
        &victim,
        &app.key(&victim.owner, &[], None, Some("by key")).await,
        &[],
        false,
    )
    .await;
    intrude(
        &app,
        &victim,
        &victim.owner.acting_for("by header"),
        &[],
        false,
    )
    .await;
}

async fn iso_4_3_no_face_reads_or_changes_another_agent(app: App) {
    let victim = Victim::new(&app).await;
    let intruder = app
        .key(
            &victim.owner,
            &[],
            Some(&victim.owner.create_agent("own").await),
            None,
        )
        .await;
    intrude(&app, &victim, &intruder, &[MARK], false).await;
    intrude(
        &app,
        &victim,
        &intruder.acting_for(Victim::ACTOR),
        &[MARK],
        true,
    )
    .await;
}

/// The owner's own key, on a connection that names nobody.
async fn iso_4_3_no_argument_of_a_tool_picks_an_end_user(app: App) {
    let victim = Victim::new(&app).await;
    intrude(&app, &victim, &victim.owner, &[], true).await;
    for name in ["actorId", "user_id", "allActors", "shared"] {
        let refused = victim
            .owner
            .tool("search", json!({"query": "island", name: true}))
            .await
            .unwrap_err();
        assert!(
            refused.starts_with(&format!("BAD_INPUT: {name}: not supported")),
            "{refused}"
        );
    }
}
