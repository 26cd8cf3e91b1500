//! What holds because every kind of write takes one path.

use futures::future::join;

use crate::support::*;

#[tokio::test]
async fn two_memories_that_supersede_each_other_at_once_leave_one_active() {
    let app = App::start().await;
    let org = app.org("org").await;
    let supersede = "mutation($id: ID!, $input: RememberInput!) { supersede(id: $id, input: $input) { duplicate } }";
    for round in 0..20 {
        let agent = org.create_agent(&format!("agent {round}")).await;
        let input = |seed: u64| json!({"agentId": agent, "content": format!("text {seed}"), "embedding": vector(seed)});
        let ids = org.remember_many(&agent, [input(0), input(1)]).await;
        let replace =
            |old: usize, by| org.send(supersede, json!({"id": ids[old], "input": input(by)}));
        let (one, other) = join(replace(0, 1), replace(1, 0)).await;
        assert_eq!((one.code(), other.code()), ("none", "none"));
        assert_eq!(org.list(&agent, json!({})).await.len(), 1, "round {round}");
    }
}

#[tokio::test]
async fn an_update_changes_only_what_it_names() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "likes tea").await;
    // More digits than the gateway can hold, so a rewrite of the column would show.
    let exact = r#"{"n": 0.12345678901234567890123}"#;
    app.sql(&format!("UPDATE memories SET metadata = '{exact}'"))
        .await;
    app.catch_up().await;
    org.update(&id, json!({"tags": ["drinks"]})).await.data();
    assert_eq!(
        app.value("SELECT metadata::text FROM memories").await,
        exact
    );
    assert_eq!(
        org.search_with(&agent, json!({"query": "tea", "mode": "TEXT"}))
            .await,
        ["likes tea"]
    );
}

#[tokio::test]
async fn fields_with_transactions_of_their_own_take_turns_at_one_connection() {
    let first = App::start().await;
    let (org, agent) = first.org_with_agent().await;
    let connections = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = 'gateway' AND wait_event_type = 'Lock'";
    let mut blocker = first.admin.begin().await.unwrap();
    sqlx::raw_sql("LOCK TABLE memories")
        .execute(&mut *blocker)
        .await
        .unwrap();
    let fields: String = (0..4).map(|n| format!("p{n}: previewWrites(inputs: [{{agentId: $agent, content: \"a\"}}]) {{ duplicate }} ")).collect();
    let query = format!("query($agent: ID!) {{ {fields} }}");
    let meanwhile = async {
        eventually("a preview waits", async || {
            first.value(connections).await != 0
        })
        .await;
        // The org's share is four connections, so this gets one only if the previews left some.
        org.ask("{ viewer { org { name } } }", json!({})).await;
        assert_eq!(first.value(connections).await, 1);
        blocker.rollback().await.unwrap();
    };
    join(org.ask(&query, json!({"agent": agent})), meanwhile).await;
}

#[tokio::test]
async fn single_writes_that_share_a_transaction_keep_their_own_outcomes() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.ask(
        "mutation { setPiiPolicy(input: {email: REJECT}) { language } }",
        json!({}),
    )
    .await;
    for (round, rejected) in [(0, None), (1, Some(7))] {
        let write = async |at: u64| {
            let (user, content) = (
                format!("user {}", at % 2),
                if rejected == Some(at) {
                    "ana@example.com".into()
                } else {
                    format!("note {round} {at}")
                },
            );
            let answer = org
                .acting_for(&user)
                .try_remember(
                    &agent,
                    json!({"content": content, "embedding": vector(round * 100 + at)}),
                )
                .await;
            if rejected == Some(at) {
                return answer.fails("PII_REJECTED", "email");
            }
            let memory = &answer.data()["remember"]["memory"];
            assert_eq!([&memory["content"], &memory["actorId"]], [&content, &user]);
        };
        futures::future::join_all((0..24).map(write)).await;
    }
    assert_eq!(app.value("SELECT count(*) FROM memories").await, 47);
    assert!(
        app.value("SELECT count(DISTINCT xmin::text) < 47 FROM memories")
            .await
            == true,
        "some went together"
    );
    let entries = org
        .ask(
            "{ auditLog(first: 100, filter: {action: \"memory.remember\"}) { nodes { id } } }",
            json!({}),
        )
        .await;
    assert_eq!(column(&entries["auditLog"]["nodes"], "/id").len(), 47);
}
