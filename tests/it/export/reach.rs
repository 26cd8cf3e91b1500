//! What an export holds, and what it owns up to leaving out.

use super::{fill, set_policy};
use crate::{
    import::{Terminal, notes},
    support::{Value, json},
};

const ANAS: [&str; 3] = [
    "Ana likes cocoa",
    "Ana lives in Lisbon",
    "Ana lives in Porto",
];
const SHARED: &str = "Write to [REDACTED-email]";

#[tokio::test]
async fn an_export_is_held_to_its_subject_and_to_the_callers_bindings() {
    let (app, terminal) = Terminal::start().await;
    let org = &terminal.caller;
    fill(&app, org).await;
    let (other, agent) = app.org_with_agent().await;
    other
        .remember_with(
            &agent,
            json!({"content": "Another org's Ana", "actorId": "ana"}),
        )
        .await;

    let ana = terminal.export(&["--actor", "ana"]).await;
    assert_eq!(ana.each("memory", "content"), ANAS);
    assert_eq!(
        ana.each("revision", "content"),
        ["Ana likes green tea", "Ana likes black coffee"]
    );
    assert_eq!(ana.each("relationship", "kind"), ["supersedes"]);
    assert_eq!(ana.each("agent", "name"), ["friend"]);

    let as_ana = terminal.with(app.key(org, &["memory:export"], None, Some("ana")).await);
    let seen = as_ana.export(&[]).await;
    assert_eq!(
        seen.each("memory", "content"),
        [&ANAS[..], &[SHARED]].concat()
    );
    assert_eq!(
        seen.each("relationship", "kind"),
        ["derived_from", "supersedes"]
    );
    as_ana
        .export(&["--actor", "bo"])
        .await
        .fails("bound to another actor");

    let tutor = terminal.agent("tutor").await;
    let as_tutor = terminal.with(app.key(org, &["memory:export"], Some(&tutor), None).await);
    let by_name = terminal.export(&["--agent", "tutor"]).await;
    assert_eq!(by_name.each("memory", "content"), ["Bo studies Latin"]);
    assert_eq!(as_tutor.export(&[]).await.records(), by_name.records());
    as_tutor
        .export(&["--agent", "friend"])
        .await
        .fails("no such agent");
    assert_eq!(
        terminal
            .export(&["--agent", "idle"])
            .await
            .each("agent", "name"),
        ["idle"]
    );

    assert_eq!(
        terminal
            .export(&["--actor", ""])
            .await
            .fails("actorId: must not be blank")
            .out,
        ""
    );
    terminal
        .with(app.key(org, &["memory:read"], None, None).await)
        .export(&[])
        .await
        .fails("memory:export");
}

#[tokio::test]
async fn every_page_size_gives_each_record_once() {
    let (app, terminal) = Terminal::start().await;
    fill(&app, &terminal.caller).await;
    let sorted = |mut records: Vec<Value>| {
        records.retain(|record| record["type"] != "end");
        records.sort_by_key(Value::to_string);
        records
    };
    let page = "query($first: Int, $after: String) { export(first: $first, after: $after) { records nextCursor } }";
    let whole = sorted(terminal.export(&[]).await.records());
    assert_eq!(whole.len(), 3 + 5 + 2 + 3);
    for first in 1..=5 {
        let (mut records, mut after) = (Vec::new(), Value::Null);
        loop {
            let page = terminal
                .caller
                .ask(page, json!({"first": first, "after": after}))
                .await["export"]
                .take();
            records.extend(page["records"].as_array().unwrap().clone());
            after = page["nextCursor"].clone();
            if after.is_null() {
                break;
            }
        }
        assert_eq!(sorted(records), whole, "pages of {first}");
    }
    terminal
        .caller
        .send(page, json!({"first": 0}))
        .await
        .fails("BAD_INPUT", "first");
    terminal
        .caller
        .send(page, json!({"after": "e30"}))
        .await
        .fails("BAD_INPUT", "after");
}

#[tokio::test]
async fn links_are_found_beyond_a_long_stretch_of_memories_that_have_none() {
    let (_app, terminal) = Terminal::start().await;
    terminal
        .import(&["--agent", "friend"], notes(1..=1010))
        .await
        .counts("1010 stored");
    let ids = terminal.export(&[]).await.each("memory", "id");
    assert_eq!(ids.len(), 1010);
    for source in [999, 1000, 1009] {
        terminal.caller.relate(&ids[source], &ids[0]).await.data();
    }
    let found = terminal
        .export(&["--agent", "friend"])
        .await
        .each("relationship", "sourceId");
    assert_eq!(found, [999, 1000, 1009].map(|at| ids[at].clone()));
}

#[tokio::test]
async fn what_the_guard_stops_is_counted_and_fails_the_command() {
    let (app, terminal) = Terminal::start().await;
    let tea = fill(&app, &terminal.caller).await;
    app.sql("UPDATE memory_revisions SET tags = '{536-22-8147}', content = 'SSN 536-22-8147' WHERE revision = 1").await;
    let ran = terminal.export(&[]).await;
    ran.fails("1 withheld by the PII guard");
    assert_eq!(ran.each("revision", "content"), ["Ana likes black coffee"]);

    app.sql(&format!(
        "UPDATE memories SET metadata = '{{\"ssn\": \"536-22-8147\"}}' WHERE id = '{tea}'"
    ))
    .await;
    let ran = terminal.export(&[]).await;
    ran.fails("1 withheld by the PII guard");
    assert!(
        !ran.out.contains(&tea) && !ran.out.contains("8147"),
        "{}",
        ran.out
    );
    assert_eq!(
        (ran.each("memory", "id").len(), ran.each("end", "withheld")),
        (4, vec!["1".to_owned()])
    );
}

#[tokio::test]
async fn expired_memories_are_exported_and_quarantined_ones_only_to_a_reviewer_redacted() {
    let (app, terminal) = Terminal::start().await;
    let (org, agent) = (
        &terminal.caller,
        terminal.caller.create_agent("friend").await,
    );
    set_policy(&app, org, json!({"email": "quarantine"})).await;
    org.remember(&agent, "a passing note").await;
    app.sql("UPDATE memories SET expires_at = now() - interval '1 hour'")
        .await;
    let held = org.remember(&agent, "an address is coming").await;
    org.update(&held, json!({"content": "it is ana@example.com"}))
        .await
        .data();

    let reviewed = terminal.export(&[]).await;
    assert!(reviewed.succeeded, "{reviewed:?}");
    assert_eq!(
        reviewed.each("memory", "content"),
        ["a passing note", "it is [REDACTED-email]"]
    );
    assert_eq!(reviewed.each("memory", "status"), ["active", "quarantined"]);
    assert_eq!(
        reviewed.each("revision", "content"),
        ["an address is coming"]
    );

    let plain = terminal
        .with(app.key(org, &["memory:export"], None, None).await)
        .export(&[])
        .await;
    plain.fails("1 withheld in quarantine, which needs the scope memory:review");
    assert!(!plain.out.contains(&held) && plain.out.contains("a passing note"));

    let copy = terminal.with(app.org("copy").await);
    copy.import(&[], &reviewed.out)
        .await
        .counts("1 stored (0 private, 1 shared, 0 redacted, 1 quarantined)")
        .counts("expired: 1");
    assert!(copy.caller.list(&agent, json!({})).await.is_empty());
    let unindexed = format!(
        "SELECT embedding IS NULL AND term_count = 0 FROM memories WHERE org_id = '{}'",
        copy.caller.org
    );
    assert_eq!(app.value(&unindexed).await, true);
}
