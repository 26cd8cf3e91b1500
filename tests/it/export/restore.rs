//! Importing an export.

use super::{fill, set_policy};
use crate::{
    import::{Terminal, jsonl},
    support::{App, Value, json},
};

const RESTORE: &str = "mutation($records: [JSON!]!) { restore(records: $records) { outcome } }";
const ALL_OF_IT: &str = "5 stored (4 private, 1 shared, 0 redacted), 0 repeated\n\
    agents restored: 3\nrevisions restored: 2\nrelationships restored: 3";

/// A filled org, its export, the id of its revised memory, and an empty org.
async fn arrange() -> (App, Terminal, String, String, Terminal) {
    let (app, source) = Terminal::start().await;
    let tea = fill(&app, &source.caller).await;
    let (export, empty) = (source.export(&[]).await, source.with(app.org("copy").await));
    assert!(export.succeeded, "{export:?}");
    (app, source, export.out, tea, empty)
}

fn record(export: &str, kind: &str) -> Value {
    export
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .find(|record| record["type"] == kind)
        .unwrap()
}

#[tokio::test]
async fn an_empty_org_becomes_the_same_and_a_second_run_changes_nothing() {
    let (app, source, export, tea, copy) = arrange().await;
    copy.import(&["--dry-run"], &export)
        .await
        .says(&format!("Dry run, nothing written: {ALL_OF_IT}"));
    assert_eq!(copy.export(&[]).await.records().len(), 1);
    copy.import(&[], &export).await.says(ALL_OF_IT);
    for org in [&copy, &source] {
        org.import(&[], &export)
            .await
            .says("0 stored (0 private, 0 shared, 0 redacted), 5 repeated");
    }
    assert_eq!(
        copy.export(&[]).await.records(),
        source.export(&[]).await.records()
    );

    // What is derived and not exported comes out the same too.
    for (table, columns) in [
        (
            "memories",
            "id, hot_rank, term_count, helpful_votes, created_at, embedding IS NULL",
        ),
        ("memories", "id, terms, frequencies, claim"),
        (
            "memory_revisions",
            "memory_id, revision, term_count, cardinality(terms), embedding IS NULL",
        ),
    ] {
        let rows = async |org: &Terminal| {
            app.value(&format!("SELECT array_agg(({columns})::text ORDER BY ({columns})) FROM {table} WHERE org_id = '{}'", org.caller.org)).await
        };
        assert_eq!(rows(&copy).await, rows(&source).await, "{table}");
    }
    let fields =
        "agent { name memoryCount } history { content } relationships { kind target { content } }";
    assert_eq!(
        copy.caller.memory(&tea, fields).await,
        source.caller.memory(&tea, fields).await
    );
    let friend = copy.agent("friend").await;
    assert_eq!(
        copy.caller
            .search_with(&friend, json!({"query": "hot chocolate", "mode": "VECTOR"}))
            .await[0],
        "Ana likes cocoa"
    );
    let again = json!({"content": "Ana lives in Porto", "actorId": "ana"});
    assert_eq!(
        copy.caller.try_remember(&friend, again).await.data()["remember"]["duplicate"],
        true
    );
}

#[tokio::test]
async fn two_restores_at_once_store_each_record_once() {
    let (_app, source, export, _, copy) = arrange().await;
    let (one, other) = tokio::join!(copy.import(&[], &export), copy.import(&[], &export));
    assert!(one.succeeded && other.succeeded, "{one:?} {other:?}");
    assert_eq!(
        copy.export(&[]).await.records(),
        source.export(&[]).await.records()
    );
}

#[tokio::test]
async fn memories_can_move_to_another_agent_even_beside_their_originals() {
    let (_app, source, export, _, copy) = arrange().await;
    source
        .import(&["--agent", "twin"], &export)
        .await
        .counts("5 stored")
        .counts("relationships restored: 3");
    source
        .import(&["--agent", "twin"], &export)
        .await
        .counts("5 repeated");
    assert_eq!(
        source
            .export(&["--agent", "twin"])
            .await
            .each("revision", "revision"),
        ["1", "2"]
    );

    let namesake = copy.caller.create_agent("friend").await;
    copy.import(&[], &export)
        .await
        .counts("agents restored: 2")
        .counts("relationships restored: 3");
    assert_eq!(copy.caller.list(&namesake, json!({})).await.len(), 3);
}

#[tokio::test]
async fn a_cut_or_thinned_export_is_noticed_and_the_whole_one_completes_it() {
    let (_app, source, export, _, copy) = arrange().await;
    let lines: Vec<&str> = export.split_inclusive('\n').collect();
    copy.import(&[], lines[1..].concat())
        .await
        .fails("line 1: this record has no header");
    copy.import(&[], lines[..5].concat())
        .await
        .fails("the export is truncated")
        .counts("2 stored");
    copy.import(&[], &export[..export.len() - 9])
        .await
        .fails("not valid JSON");
    copy.import(&[], [&lines[..3], &lines[4..]].concat().concat())
        .await
        .fails("written with 13 records, but holds 12");
    copy.import(&[], export.replace("\"version\":1", "\"version\":2"))
        .await
        .fails("line 1: version");
    assert!(
        copy.import(&[], "")
            .await
            .err
            .contains("the input is empty")
    );
    assert!(copy.import(&[], export.repeat(2)).await.succeeded);
    assert_eq!(
        copy.export(&[]).await.records(),
        source.export(&[]).await.records()
    );
}

#[tokio::test]
async fn restored_text_goes_through_the_receiving_orgs_policy() {
    let (app, source) = Terminal::start().await;
    set_policy(&app, &source.caller, json!({"email": "allow"})).await;
    let agent = source.caller.create_agent("friend").await;
    let id = source.caller.remember(&agent, "was old@example.com").await;
    source
        .caller
        .update(&id, json!({"content": "is new@example.com"}))
        .await
        .data();
    let export = source.export(&[]).await.out;
    source.caller.forget(&id).await.data();

    let strict = source.with(app.org("strict").await);
    set_policy(&app, &strict.caller, json!({"email": "reject"})).await;
    strict
        .import(&[], &export)
        .await
        .fails("line 3: content, tags or metadata: this org's policy rejects email");
    let usual = source.with(app.org("usual").await);
    usual.import(&[], &export).await.counts("1 redacted");
    assert_eq!(
        usual
            .caller
            .memory(&id, "content redactions history { content }")
            .await,
        json!({"content": "is [REDACTED-email]", "redactions": ["email"], "history": [{"content": "was [REDACTED-email]"}]})
    );
    assert!(app.tables_holding("example.com").await.is_empty());
}

#[tokio::test]
async fn text_that_redaction_made_longer_than_the_limit_comes_back() {
    let (app, source) = Terminal::start().await;
    let agent = source.caller.create_agent("friend").await;
    source
        .caller
        .remember_with(
            &agent,
            json!({"content": "a list", "tags": ["al@ex.com ".repeat(25)]}),
        )
        .await;
    let (export, copy) = (source.export(&[]).await, source.with(app.org("copy").await));
    assert!(export.each("memory", "tags")[0].len() > 300);
    copy.import(&[], &export.out).await.counts("1 stored");
}

#[tokio::test]
async fn nothing_is_overwritten_and_no_history_is_slipped_in() {
    let (_app, source, export, tea, _) = arrange().await;
    let org = &source.caller;
    org.update(&tea, json!({"content": "Ana likes water"}))
        .await
        .data();
    let before = source.export(&[]).await.records();
    source
        .import(&[], export.replace("Ana l", "Forged l"))
        .await
        .counts("differs from the export: 1");

    let mut later = record(&export, "revision");
    later["revision"] = 4.into();
    assert_eq!(
        org.ask(RESTORE, json!({"records": [later]})).await["restore"][0]["outcome"],
        "ORPHANED"
    );
    let mut stolen = record(&export, "memory");
    stolen["actorId"] = "bo".into();
    org.send(RESTORE, json!({"records": [stolen]}))
        .await
        .fails("CONFLICT", "records[0]: id");
    assert_eq!(source.export(&[]).await.records(), before);
}

#[tokio::test]
async fn a_caller_from_whom_anything_is_hidden_cannot_restore_or_learn_of_an_id() {
    let (app, source, export, _, copy) = arrange().await;
    let (org, friend) = (&source.caller, source.agent("friend").await);
    let (taken, mut free) = (record(&export, "memory"), record(&export, "memory"));
    free["id"] = json!(uuid::Uuid::new_v4());
    let limited = [
        app.key(org, &["memory:write"], None, None).await,
        app.key(org, &["memory:write", "memory:read"], None, None)
            .await,
        app.key(org, &["memory:write", "memory:review"], None, None)
            .await,
        app.key(org, &["memory:read", "memory:review"], None, None)
            .await,
        app.key(org, &[], Some(&friend), None).await,
        org.acting_for("bo"),
    ];
    for caller in limited {
        for operation in [
            RESTORE,
            "query($records: [JSON!]!) { previewRestore(records: $records) { outcome } }",
        ] {
            let answer = caller.send(operation, json!({"records": [taken]})).await;
            answer.fails("FORBIDDEN", "");
            assert_eq!(
                answer.body,
                caller
                    .send(operation, json!({"records": [free]}))
                    .await
                    .body
            );
        }
    }
    let scopes = ["memory:write", "memory:read", "memory:review"];
    source
        .with(app.key(org, &scopes, None, None).await)
        .import(&[], &export)
        .await
        .counts("5 repeated");
    copy.with(app.key(&copy.caller, &scopes, None, None).await)
        .import(&[], &export)
        .await
        .fails("agent:manage");
    copy.caller
        .send(RESTORE, json!({"records": [taken]}))
        .await
        .fails("AGENT_NOT_AUTHORIZED", "");
}

#[tokio::test]
async fn a_bad_record_is_refused_by_field_without_being_quoted() {
    let (_app, source, export, _, _) = arrange().await;
    let cases = [
        (
            "memory",
            "content",
            json!(" "),
            "content: must not be blank",
        ),
        (
            "memory",
            "content",
            json!("quokka ".repeat(5000)),
            "content: longer than",
        ),
        ("memory", "tags", json!("quokka"), "tags: not a value"),
        ("memory", "status", json!("quokka"), "status: not a value"),
        ("memory", "labels", json!([]), "labels: give at least one"),
        ("memory", "actorId", json!(""), "actorId: must not be blank"),
        ("memory", "revision", json!(0), "revision: must be from 1"),
        (
            "memory",
            "helpfulVotes",
            json!(i32::MAX),
            "helpfulVotes: must be from 0",
        ),
        (
            "memory",
            "createdAt",
            json!("+12024-01-01T00:00:00Z"),
            "createdAt",
        ),
        ("memory", "extra", json!("quokka"), "extra: no such field"),
        (
            "revision",
            "validUntil",
            json!("2001-01-01T00:00:00Z"),
            "validUntil",
        ),
        ("relationship", "kind", json!("quokka"), "kind: not a value"),
        (
            "agent",
            "name",
            json!("a\0"),
            "name: must not contain a NUL",
        ),
    ];
    for (kind, field, value, cause) in cases {
        let mut bad = record(&export, kind);
        bad[field] = value;
        let ran = source
            .import(
                &[],
                jsonl([record(&export, "header"), record(&export, "memory"), bad]),
            )
            .await;
        assert!(
            !ran.fails(&format!("line 3: {cause}"))
                .counts("1 repeated")
                .err
                .contains("quokka")
        );
    }
    let mut unowned = record(&export, "memory");
    unowned.as_object_mut().unwrap().remove("actorId");
    source
        .caller
        .send(RESTORE, json!({"records": [unowned]}))
        .await
        .fails("BAD_INPUT", "actorId: is missing");
}

#[tokio::test]
async fn a_history_with_a_wide_gap_is_still_read() {
    let (_app, _, export, tea, copy) = arrange().await;
    copy.import(
        &[],
        export.replace("\"revision\":3", "\"revision\":900000000"),
    )
    .await
    .counts("5 stored");
    let history = copy
        .caller
        .memory(&tea, "history(first: 1) { content }")
        .await;
    assert_eq!(
        history,
        json!({"history": [{"content": "Ana likes black coffee"}]})
    );
}

#[tokio::test]
async fn an_export_does_not_bring_back_a_user_who_has_been_erased_since() {
    let (app, terminal) = Terminal::start().await;
    let (org, agent) = (
        &terminal.caller,
        terminal.caller.create_agent("agent").await,
    );
    let id = org.acting_for("ana").remember(&agent, "quokka").await;
    org.update(&id, json!({"content": "quokka again"}))
        .await
        .data();
    let before = terminal.run(&["export"], b"").await.out;
    org.ask(
        r#"mutation { eraseActor(actorId: "ana") { id } }"#,
        json!({}),
    )
    .await;
    let id = org
        .acting_for("ana")
        .remember(&agent, "since she came back")
        .await;
    let since = terminal.run(&["export"], b"").await.out;
    org.forget(&id).await.data();
    terminal
        .import(&[], before)
        .await
        .counts("0 stored")
        .counts("since been erased: 1");
    terminal.import(&[], since).await.counts("1 stored");
    assert_eq!(app.tables_holding("quokka").await, [""; 0]);
}

#[tokio::test]
async fn keys_turns_documents_and_an_agents_settings_are_restored() {
    let (app, source) = Terminal::start().await;
    let (org, copy) = (&source.caller, source.with(app.org("copy").await));
    let turn = json!({"role": "USER", "content": "hello ana@example.com", "messageId": "1"});
    let (agent, library) = (
        org.create_agent("agent").await,
        org.create_agent("library").await,
    );
    org.update_agent(json!({"id": agent, "reads": [library], "retentionDays": 9}))
        .await
        .data();
    for input in [
        json!({"key": "city", "content": "Lisbon"}),
        json!({"key": "city", "content": "Porto"}),
        turn.clone(),
    ] {
        org.remember_with(&agent, input).await;
    }
    app.sql("UPDATE memories SET extracted = true WHERE content = 'Porto'")
        .await;
    let guide = json!({"agentId": library, "name": "guide", "text": "# A\n\none\n\n# B\n\ntwo"});
    org.put_document(guide.clone()).await.data();
    let export = source.export(&[]).await;
    for field in [
        "key",
        "role",
        "passage",
        "extracted",
        "reads",
        "retentionDays",
    ] {
        assert!(
            export
                .records()
                .iter()
                .any(|record| record.get(field).is_some()),
            "{field}"
        );
    }
    copy.import(&[], &export.out).await.counts("5 stored");
    copy.caller.put_document(guide).await.data();
    copy.caller.remember_with(&agent, turn).await;
    assert_eq!(copy.export(&[]).await.records(), export.records());
}
