//! Filters and cursors.

use std::collections::BTreeSet;

use crate::support::{App, column, json, vector};

#[tokio::test]
async fn a_filter_means_the_same_in_lists_counts_and_searches() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, [
        json!({"content": "note nine", "metadata": {"priority": 9, "done": true}, "tags": ["a"], "sessionId": "s1", "actorId": "u1", "observedAt": "2024-01-01T00:00:00Z"}),
        json!({"content": "note ten", "metadata": {"priority": 10, "owner": null}, "tags": ["a", "b"], "sessionId": "s10", "actorId": "u10", "observedAt": "2024-02-01T00:00:00Z"}),
        json!({"content": "note hundred", "metadata": {"priority": 100.0, "list": [1, 2]}, "category": "EPISODIC", "sessionId": "S1", "observedAt": "2024-03-01T00:00:00Z"}),
        json!({"content": "note high", "metadata": {"priority": "high"}, "category": "PREFERENCE", "sessionId": "s%", "observedAt": "2024-04-01T00:00:00Z"}),
    ])
    .await;
    let priority = |test: &str, value| json!({"metadata": [{"key": "priority", test: value}]});
    for (filter, expected) in [
        (json!({}), "high hundred nine ten"),
        (priority("gte", json!(10)), "hundred ten"),
        (priority("lte", json!(10)), "nine ten"),
        (priority("gte", json!("a")), "high"),
        (priority("eq", json!(100)), "hundred"),
        (priority("eq", json!("10")), ""),
        (
            json!({"metadata": [{"key": "priority", "gte": 9.5, "lte": 99}]}),
            "ten",
        ),
        (
            json!({"metadata": [{"key": "priority", "gte": 1}, {"key": "done", "eq": true}]}),
            "nine",
        ),
        (json!({"metadata": [{"key": "owner", "eq": null}]}), "ten"),
        (json!({"metadata": [{"key": "list", "eq": [1]}]}), ""),
        (json!({"metadata": [{"key": "'; --", "eq": 1}]}), ""),
        (json!({"tags": ["a"]}), "nine ten"),
        (json!({"tags": ["a", "b"]}), "ten"),
        (json!({"sessionId": "s1"}), "nine"),
        (json!({"sessionId": "s%"}), "high"),
        (json!({"actorId": "u1"}), "nine"),
        (
            json!({"categories": ["EPISODIC", "PREFERENCE"]}),
            "high hundred",
        ),
        (
            json!({"observedAfter": "2024-02-01T00:00:00Z", "observedBefore": "2024-04-01T00:00:00Z"}),
            "hundred ten",
        ),
    ] {
        let mut answers = vec![org.list(&agent, filter.clone()).await];
        for mode in ["HYBRID", "VECTOR", "TEXT"] {
            answers.push(
                org.search_with(
                    &agent,
                    json!({"query": "note", "mode": mode, "filter": filter}),
                )
                .await,
            );
        }
        for mut found in answers {
            found.sort();
            assert_eq!(found.join(" ").replace("note ", ""), expected, "{filter}");
        }
        let count = org
            .ask(
                "query($f: MemoryFilter) { memories(filter: $f) { totalCount } }",
                json!({"f": filter}),
            )
            .await;
        assert_eq!(
            count["memories"]["totalCount"],
            expected.split_whitespace().count(),
            "{filter}"
        );
    }
    for bad in [
        json!({"metadata": [{"key": "k"}]}),
        priority("gte", json!([1])),
        priority("eq", json!("\0")),
        json!({"sessionId": "\0"}),
    ] {
        org.send(
            "query($f: MemoryFilter) { memories(filter: $f) { totalCount } }",
            json!({"f": bad}),
        )
        .await
        .fails("BAD_INPUT", "filter.");
    }
}

#[tokio::test]
async fn cursors_visit_each_row_once_when_rows_share_a_time_and_writes_go_on() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let note = |at: u64| {
        let mut note = json!({"content": format!("note {at}"), "embedding": vector(at)});
        if at.is_multiple_of(3) {
            note["actorId"] = "ana".into();
        }
        note
    };
    let mut ids = org.remember_many(&agent, (0..50).map(note)).await;
    assert_eq!(
        app.value("SELECT count(DISTINCT created_at) FROM memories")
            .await,
        1
    );
    ids.reverse();
    let page = "query($agent: ID, $first: Int, $after: String, $last: Int, $before: String) {
        memories(agentId: $agent, first: $first, after: $after, last: $last, before: $before) {
            edges { node { id } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }";

    let mut written = 50;
    for (caller, agent_id) in [
        (org.clone(), json!(agent)),
        (org.clone(), json!(null)),
        (org.acting_for("ana"), json!(agent)),
    ] {
        let (mut seen, mut after) = (Vec::new(), json!(null));
        loop {
            let found = &caller
                .ask(page, json!({"agent": agent_id, "first": 7, "after": after}))
                .await["memories"];
            seen.extend(column(&found["edges"], "/node/id"));
            written += 1;
            org.remember_with(&agent, note(written)).await;
            if found["pageInfo"]["hasNextPage"] == false {
                break;
            }
            after = found["pageInfo"]["endCursor"].clone();
        }
        assert_eq!(seen[seen.len() - 50..], ids);
        assert_eq!(seen.iter().collect::<BTreeSet<_>>().len(), seen.len());
    }

    let oldest = &org.ask(page, json!({"last": 7})).await["memories"];
    let earlier = &org
        .ask(
            page,
            json!({"last": 7, "before": oldest["pageInfo"]["startCursor"]}),
        )
        .await["memories"];
    assert_eq!(
        [
            column(&earlier["edges"], "/node/id"),
            column(&oldest["edges"], "/node/id")
        ]
        .concat(),
        ids[36..]
    );
}
