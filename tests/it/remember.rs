//! Storing memories.

use futures::future::join_all;

use crate::support::{App, column, json, text, vector};

#[tokio::test]
async fn a_memory_comes_back_as_it_was_sent_and_is_found_at_once() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let sent = json!({
        "content": "Zoë said: \"it's 100% '); DROP TABLE memories; --\" \\ 🎉\r\n",
        "actorId": "zoe", "sessionId": "s1", "category": "EPISODIC", "tags": ["b", "a", "{,}"],
        "metadata": {"n": [1, 1.0, -2.5e-7, 18446744073709551615_u64, 1e300], "nested": {"null": null, "": true}},
        "observedAt": "2023-05-08T13:56:00.123456Z", "expiresAt": "2999-01-01T00:00:00Z",
    });
    let id = org.remember_with(&agent, sent.clone()).await;
    // The second read comes from Redis.
    for _ in 0..2 {
        assert_eq!(
            org.memory(
                &id,
                "content actorId sessionId category tags metadata observedAt expiresAt"
            )
            .await,
            sent
        );
    }
    assert_eq!(
        org.search(&agent, "what did zoe say?").await,
        [text(&sent["content"])]
    );
}

#[tokio::test]
async fn a_write_is_a_duplicate_only_if_it_repeats_every_given_field() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let base = json!({"content": "likes tea", "actorId": "ana", "sessionId": "s", "category": "PREFERENCE", "tags": ["a"],
        "metadata": {"x": 1, "y": 2}, "observedAt": "2024-01-01T00:00:00Z"});
    let with = |field: &str, value| {
        let mut input = base.clone();
        input[field] = value;
        input
    };
    let repeats = [
        base.clone(),
        with("metadata", json!({"y": 2, "x": 1})),
        with("observedAt", json!("2024-01-01T01:00:00+01:00")),
        json!({"content": "likes tea", "actorId": "ana", "sessionId": "s"}),
    ];
    let others = [
        with("content", json!("Likes tea")),
        with("actorId", json!("bo")),
        with("sessionId", json!("t")),
        with("category", json!("FACTUAL")),
        with("tags", json!([])),
        with("metadata", json!({"x": 1})),
        with("observedAt", json!("2024-01-02T00:00:00Z")),
        with("expiresAt", json!("2999-01-01T00:00:00Z")),
        with("embedding", json!(vector(1))),
    ];
    let expected: Vec<_> = [
        (1, "false"),
        (repeats.len(), "true"),
        (others.len(), "false"),
    ]
    .iter()
    .flat_map(|(count, flag)| vec![*flag; *count])
    .collect();
    let inputs: Vec<_> = std::iter::once(&base)
        .chain(&repeats)
        .chain(&others)
        .cloned()
        .collect();

    let mut one_by_one = Vec::new();
    for input in &inputs {
        one_by_one.push(org.try_remember(&agent, input.clone()).await.data()["remember"].clone());
    }
    let in_one_batch = org
        .try_remember_many(&org.create_agent("second").await, inputs)
        .await
        .data()["rememberMany"]
        .clone();
    for results in [json!(one_by_one), in_one_batch] {
        assert_eq!(column(&results, "/duplicate"), expected);
        let ids = column(&results, "/memory/id");
        assert!(ids[..=repeats.len()].iter().all(|id| *id == ids[0]));
    }
}

#[tokio::test]
async fn a_lasting_write_is_not_swallowed_by_one_that_expires() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let passing = org
        .remember_with(
            &agent,
            json!({"content": "same", "expiresAt": "2999-01-01T00:00:00Z"}),
        )
        .await;
    assert_ne!(org.remember(&agent, "same").await, passing);
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_equal_writes_at_once_make_one_row() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let replica = app.replica(Default::default()).await;
    let callers = [org.clone(), replica.client(org.org, &org.key)];
    for round in 0..5 {
        let input = json!({"content": format!("only once {round}"), "embedding": vector(round)});
        let answers =
            join_all((0..20).map(|at| callers[at % 2].try_remember(&agent, input.clone()))).await;
        let results = json!(
            answers
                .iter()
                .map(|answer| answer.data()["remember"].clone())
                .collect::<Vec<_>>()
        );
        assert_eq!(
            column(&results, "/duplicate")
                .iter()
                .filter(|flag| *flag == "false")
                .count(),
            1
        );
        assert_eq!(app.value("SELECT count(*) FROM memories").await, round + 1);
    }
}

#[tokio::test]
async fn personal_data_is_redacted_everywhere_before_it_is_stored() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let input = |email: &str| {
        json!({
            "content": format!("Mail {email} or call +1 415 555 2671; SSN 536-22-8147"), "actorId": "id@example.org",
            "tags": ["card 4111 1111 1111 1111"], "metadata": {"from": {"ip": "203.0.113.9"}, email: 1}, "embedding": vector(1),
        })
    };
    let first = org
        .try_remember(&agent, input("quokka@example.com"))
        .await
        .data()["remember"]["memory"]
        .clone();
    assert_eq!(
        first["content"],
        "Mail [REDACTED-email] or call [REDACTED-phone]; SSN [REDACTED-ssn]"
    );
    assert_eq!(
        (&first["tags"], &first["actorId"]),
        (
            &json!(["card [REDACTED-credit_card]"]),
            &json!("id@example.org")
        )
    );
    assert_eq!(
        first["metadata"],
        json!({"from": {"ip": "[REDACTED-ip_address]"}, "[REDACTED-email]": 1})
    );
    assert_eq!(
        first["redactions"],
        json!(["credit_card", "ssn", "phone", "email", "ip_address"])
    );
    for secret in ["quokka", "555 2671", "536-22", "4111 1111", "203.0.113"] {
        assert_eq!(app.tables_holding(secret).await, [""; 0], "{secret}");
    }
    // The caller's vector was of the text before redaction.
    let likeness = app
        .value(&format!(
            "SELECT 1 - (embedding <=> '{}') FROM memories",
            json!(vector(1))
        ))
        .await;
    assert!(likeness.as_f64().unwrap() < 0.5, "{likeness}");

    // Repeats are judged before redaction.
    assert_eq!(
        org.remember_with(&agent, input("quokka@example.com")).await,
        first["id"]
    );
    assert_ne!(
        org.remember_with(&agent, input("wombat@example.com")).await,
        first["id"]
    );
    let clash = json!({"content": "x", "metadata": {"a@example.com": 1, "b@example.com": 2}});
    org.try_remember(&agent, clash)
        .await
        .fails("BAD_INPUT", "two keys");
}

#[tokio::test]
async fn a_bad_item_is_named_and_nothing_of_its_batch_is_stored() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let deep = (0..17).fold(json!(1), |inner, _| json!({"a": inner}));
    for (field, value, code) in [
        ("content", json!(" \n\u{200b}"), "BAD_INPUT"),
        ("content", json!("a\0b"), "BAD_INPUT"),
        (
            "content",
            json!("x".repeat(32 * 1024 + 1)),
            "LIMIT_EXCEEDED",
        ),
        ("sessionId", json!("\0"), "BAD_INPUT"),
        ("actorId", json!("x".repeat(513)), "LIMIT_EXCEEDED"),
        ("tags", json!(vec!["t"; 33]), "LIMIT_EXCEEDED"),
        ("tags", json!([""]), "BAD_INPUT"),
        ("metadata", json!({"k\0": 1}), "BAD_INPUT"),
        ("metadata", json!({"k": ["\0"]}), "BAD_INPUT"),
        ("metadata", json!([1]), "BAD_INPUT"),
        (
            "metadata",
            json!({"k": "x".repeat(16 * 1024)}),
            "LIMIT_EXCEEDED",
        ),
        ("metadata", deep, "LIMIT_EXCEEDED"),
        ("embedding", json!([1.0, 2.0]), "BAD_INPUT"),
        ("embedding", json!(vec![0.0; 384]), "BAD_INPUT"),
        ("embedding", json!(vec![1e300; 384]), "BAD_INPUT"),
        (
            "labels",
            json!([{"category": "FACTUAL", "confidence": 1.5}]),
            "BAD_INPUT",
        ),
        (
            "labels",
            json!(vec![json!({"category": "FACTUAL", "confidence": 1}); 2]),
            "BAD_INPUT",
        ),
    ] {
        let mut bad = json!({"content": "second"});
        bad[field] = value;
        let answer = org
            .try_remember_many(&agent, [json!({"content": "first"}), bad])
            .await;
        answer.fails(code, &format!("inputs[1].{field}"));
        assert_eq!(answer.body["errors"][0]["extensions"]["item"], 1);
    }
    org.try_remember_many(&agent, vec![json!({"content": "x"}); 101])
        .await
        .fails("LIMIT_EXCEEDED", "inputs");
    assert_eq!(app.value("SELECT count(*) FROM memories").await, 0);
    assert_eq!(org.remember_many(&agent, []).await, [""; 0]);
}

#[tokio::test]
async fn metadata_that_could_not_come_back_exactly_is_refused() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    for number in [
        "123456789012345678901234567890",
        "0.12345678901234567890123",
        "1e-999",
    ] {
        let query = "mutation($a: ID!, $m: JSON) { remember(input: {agentId: $a, content: \\\"x\\\", metadata: $m}) { duplicate } }";
        let body = format!(
            r#"{{"query": "{query}", "variables": {{"a": "{agent}", "m": {{"n": {number}}}}}}}"#
        );
        org.post(body)
            .await
            .fails("BAD_INPUT", "metadata: a number");
        let inline = format!(
            "mutation {{ remember(input: {{agentId: \"{agent}\", content: \"x\", metadata: {{n: {number}}}}}) {{ duplicate }} }}"
        );
        org.send(&inline, json!({}))
            .await
            .fails("BAD_INPUT", "metadata: a number");
    }
}

#[tokio::test]
async fn a_caller_that_may_only_write_learns_only_what_it_sent() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org
        .remember_with(
            &agent,
            json!({"content": "known", "tags": ["hidden"], "metadata": {"hidden": 1}}),
        )
        .await;
    let other = org.remember(&agent, "hidden too").await;
    let writer = app.key(&org, &["memory:write"], None, None).await;

    let repeat = writer
        .try_remember(&agent, json!({"content": "known"}))
        .await
        .data()["remember"]
        .clone();
    assert_eq!(
        (
            &repeat["duplicate"],
            &repeat["memory"]["id"],
            &repeat["memory"]["tags"]
        ),
        (&json!(true), &json!(id), &json!([]))
    );
    for operation in [
        format!(
            "mutation {{ remember(input: {{agentId: \"{agent}\", content: \"known\"}}) {{ memory {{ agent {{ name }} }} }} }}"
        ),
        format!(
            "mutation {{ remember(input: {{agentId: \"{agent}\", content: \"known\"}}) {{ memory {{ agent {{ memoryCount }} }} }} }}"
        ),
        format!(
            "mutation {{ remember(input: {{agentId: \"{agent}\", content: \"known\"}}) {{ memory {{ relationships {{ kind }} }} }} }}"
        ),
        format!(
            "mutation {{ remember(input: {{agentId: \"{agent}\", content: \"known\"}}) {{ memory {{ history {{ content }} }} }} }}"
        ),
        format!("mutation {{ updateMemory(input: {{id: \"{other}\"}}) {{ content }} }}"),
        format!(
            "mutation {{ relate(input: {{sourceId: \"{id}\", targetId: \"{other}\", kind: CONTRADICTS}}) {{ target {{ content }} }} }}"
        ),
    ] {
        let answer = writer.send(&operation, json!({})).await;
        answer.fails("FORBIDDEN", "memory:read");
        assert!(!answer.body.to_string().contains("hidden"));
    }
}

#[tokio::test]
async fn a_preview_says_what_a_write_would_do_and_stores_nothing() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "known").await;
    let inputs = json!([{"agentId": agent, "content": "known", "shared": true}, {"agentId": agent, "content": "a@example.com", "actorId": "ana"}]);
    let preview = "query($inputs: [RememberInput!]!) { previewWrites(inputs: $inputs) { duplicate private redactions } }";
    let expected = json!([{"duplicate": true, "private": false, "redactions": []}, {"duplicate": false, "private": true, "redactions": ["email"]}]);
    assert_eq!(
        org.ask(preview, json!({"inputs": inputs})).await["previewWrites"],
        expected
    );
    assert_eq!(org.list(&agent, json!({})).await, ["known"]);
}
