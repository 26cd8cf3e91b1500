//! What a search accepts, and what it refuses.

use super::{hits, leaning, try_search};
use crate::support::{App, json, vector};

#[tokio::test]
async fn bad_input_is_refused_with_its_field() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    for (input, code, cause) in [
        (json!({}), "BAD_INPUT", "query: give"),
        (
            json!({"query": " \n"}),
            "BAD_INPUT",
            "query: must not be blank",
        ),
        (
            json!({"query": "a\0b"}),
            "BAD_INPUT",
            "query: must not contain",
        ),
        (
            json!({"query": "x".repeat(40_000)}),
            "LIMIT_EXCEEDED",
            "query",
        ),
        (
            json!({"embedding": vector(1), "mode": "TEXT"}),
            "BAD_INPUT",
            "query",
        ),
        (
            json!({"embedding": [1, 2, 3]}),
            "BAD_INPUT",
            "embedding: the vector has 3 dimensions",
        ),
        (
            json!({"embedding": vec![0; 384]}),
            "BAD_INPUT",
            "embedding: the vector has no direction",
        ),
        (
            json!({"query": "x", "first": 101}),
            "LIMIT_EXCEEDED",
            "first",
        ),
        (
            json!({"query": "x", "minScore": 1.5}),
            "BAD_INPUT",
            "minScore",
        ),
        (
            json!({"query": "x", "recencyWeight": -1}),
            "BAD_INPUT",
            "recencyWeight",
        ),
    ] {
        try_search(&org, &agent, input).await.fails(code, cause);
    }
}

#[tokio::test]
async fn an_empty_agent_and_an_empty_page_give_no_hits() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    for mode in ["HYBRID", "VECTOR", "TEXT"] {
        assert!(
            hits(&org, &agent, json!({"query": "tea", "mode": mode}))
                .await
                .is_empty()
        );
    }
    org.remember(&agent, "tea").await;
    assert!(
        hits(&org, &agent, json!({"query": "tea", "first": 0}))
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_query_is_redacted_before_it_is_embedded() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "write to me").await;
    let by_meaning =
        async |query| hits(&org, &agent, json!({"query": query, "mode": "VECTOR"})).await;
    assert_eq!(
        by_meaning("write to ana@example.com").await,
        by_meaning("write to [REDACTED-email]").await
    );
}

#[tokio::test]
async fn a_row_with_no_vector_and_no_terms_comes_last() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_with(
        &agent,
        json!({"content": "opposite", "embedding": leaning(-1.0)}),
    )
    .await;
    app.sql(&format!(
        "INSERT INTO memories (org_id, agent_id, content) VALUES ('{}', '{agent}', 'bare')",
        org.org
    ))
    .await;
    for mode in ["HYBRID", "VECTOR"] {
        let search = json!({"query": "anything", "embedding": leaning(1.0), "mode": mode});
        assert_eq!(org.search_with(&agent, search).await, ["opposite", "bare"]);
    }
}

#[tokio::test]
async fn any_mix_of_options_gives_a_full_ordered_page_whose_explanations_add_up() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let mut random = fastrand::Rng::with_seed(7);
    let inputs = (0..90).map(|n| {
        json!({
            "content": format!("{}: note {n} on {}?", ["Ana", "Ben"][n % 2], ["tea", "rain", "maps"][n % 3]),
            "embedding": vector(n as u64), "sessionId": format!("s{}", n / 30), "actorId": "ana", "tags": [format!("t{}", n % 2)],
            "observedAt": format!("2024-{:02}-03T00:00:00Z", 1 + n % 12),
        })
    });
    org.remember_many(&agent, inputs).await;
    let filters = [
        json!({}),
        json!({"tags": ["t0"]}),
        json!({"sessionId": "s1"}),
        json!({"actorId": "ana"}),
        json!({"asOf": "2999-01-01T00:00:00Z"}),
    ];
    for round in 0..80 {
        let input = json!({
            "query": random.choice(["note", "Ana's note on tea in March", "a note of 2024-05-03", "note 17"]),
            "mode": random.choice(["HYBRID", "VECTOR", "TEXT"]), "recencyWeight": random.choice([0.0, 0.3, 1.0]),
            "embedding": vector(round), "filter": random.choice(&filters), "first": 25,
        });
        let caller = if random.bool() {
            org.acting_for("ana")
        } else {
            org.clone()
        };
        let page = hits(&caller, &agent, input).await;
        let scores: Vec<f64> = page
            .iter()
            .map(|hit| hit["score"].as_f64().unwrap())
            .collect();
        assert!(
            scores.len() == 25 && scores.is_sorted_by(|a, b| a >= b),
            "round {round}: {scores:?}"
        );
        for (hit, score) in page.iter().zip(scores) {
            let parts: Vec<f64> = hit["explanation"]
                .as_object()
                .unwrap()
                .values()
                .map(|part| part.as_f64().unwrap())
                .collect();
            assert!(
                score <= 1.0
                    && parts.iter().all(|part| *part >= 0.0)
                    && (parts.iter().sum::<f64>() - score).abs() < 1e-9,
                "{hit}"
            );
        }
    }
}
