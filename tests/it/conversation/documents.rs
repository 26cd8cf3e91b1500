//! Documents.

use super::{listed, recalled};
use crate::support::{App, Client, Value, column, json};

fn runbook(sections: std::ops::Range<usize>) -> String {
    let section = |n| {
        format!(
            "## Service {n}\n\n{}\n\n",
            format!("Step one for service {n} is to read its logs. ").repeat(20)
        )
    };
    format!(
        "# Runbook\n\n{}## Quokka pager\n\nCall the on-call engineer.\n",
        String::from_iter(sections.map(section))
    )
}

async fn put(org: &Client, text: &str) -> Value {
    org.put_document(json!({"name": "runbook.md", "text": text}))
        .await
        .data()["putDocument"]
        .clone()
}

#[tokio::test]
async fn a_document_is_found_by_its_headings_and_swapped_where_it_changed() {
    let app = App::start().await;
    let org = app.org("org").await;
    let first = put(&org, &runbook(1..45)).await;
    assert_eq!(first["passageCount"], 133);
    let search = "{ search(input: {query: \"who answers the quokka pager?\", first: 1}) { memory { id content passage document { id name passageCount } } } }";
    let hit = &org.ask(search, json!({})).await["search"][0]["memory"];
    assert_eq!(
        (&hit["content"], &hit["passage"], &hit["document"]),
        (
            &json!("Runbook > Quokka pager\n\nCall the on-call engineer."),
            &json!(133),
            &first
        )
    );
    org.update(hit["id"].as_str().unwrap(), json!({"content": "x"}))
        .await
        .fails("CONFLICT", "put the document again");
    assert_eq!(
        recalled(&org, json!({})).await,
        [""; 0],
        "passages are not hot"
    );

    let rows = "SELECT array_agg(id) FROM memories";
    let before = column(&app.value(rows).await, "");
    let second = put(
        &org,
        &format!("\u{feff}{}", runbook(0..44).replace('\n', "\r\n")),
    )
    .await;
    let after = column(&app.value(rows).await, "");
    assert_eq!(
        (
            second,
            after.len(),
            after.iter().filter(|id| !before.contains(id)).count()
        ),
        (first.clone(), 133, 3)
    );
    let in_order = app
        .value("SELECT array_agg(content ORDER BY passage) FROM memories")
        .await;
    assert_eq!(
        column(&in_order, ""),
        memward::text::passages_of_document(&runbook(0..44))
    );

    let forget = "mutation($id: ID!) { forgetDocument(id: $id) }";
    org.acting_for("ana")
        .send(forget, json!({"id": first["id"]}))
        .await
        .fails("FORBIDDEN", "shared");
    for existed in [true, false] {
        assert_eq!(
            org.ask(forget, json!({"id": first["id"]})).await["forgetDocument"],
            existed
        );
    }
    assert_eq!(app.tables_holding("quokka").await, [""; 0]);
}

#[tokio::test]
async fn versions_put_at_once_never_mix() {
    let app = App::start().await;
    let org = app.org("org").await;
    let versions = Vec::from_iter(
        (0..6).map(|n| format!("# A\n\nversion {n}\n\n# B\n\nversion {n}\n\n# C\n\nthe same")),
    );
    futures::future::join_all(versions.iter().map(|text| put(&org, text))).await;
    let stored = listed(&org, json!({})).await;
    assert!(
        stored.len() == 3 && stored[0][1..] == stored[1][1..],
        "{stored:?}"
    );
}

#[tokio::test]
async fn the_policy_sees_the_whole_text_and_bad_input_changes_nothing() {
    let app = App::start().await;
    let org = app.org("org").await;
    // Wherever the cut falls, no half of the number is stored.
    for filler in 110..122 {
        put(
            &org,
            &format!("{}4111 1111 1111 1111 and more", "word ".repeat(filler)),
        )
        .await;
        assert!(!listed(&org, json!({})).await.concat().contains("1111"));
    }
    let before = listed(&org, json!({})).await;
    org.ask(
        "mutation { setPiiPolicy(input: {phone: QUARANTINE}) { language } }",
        json!({}),
    )
    .await;
    for (name, text, code, cause) in [
        (
            "runbook.md",
            "x".repeat((2 << 20) + 1),
            "LIMIT_EXCEEDED",
            "text",
        ),
        ("runbook.md", " ".into(), "BAD_INPUT", "text"),
        (
            "runbook.md",
            "call +1 415 555 2671".into(),
            "PII_REJECTED",
            "review",
        ),
        ("ana@example.com", "x".into(), "BAD_INPUT", "name"),
    ] {
        org.put_document(json!({"name": name, "text": text}))
            .await
            .fails(code, cause);
    }
    assert_eq!(listed(&org, json!({})).await, before);
}
