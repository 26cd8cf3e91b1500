//! What decides the order and the scores.

use chrono::{TimeDelta, Utc};

use super::{hits, leaning, plain};
use crate::support::{App, Value, json, vector};

fn at(content: &str, cosine: f32, session: &str) -> Value {
    json!({"content": content, "embedding": leaning(cosine), "sessionId": session})
}

/// Enough memories, closer than `cosine`, that nothing at it is a candidate by its vector.
fn crowd(cosine: f32) -> impl Iterator<Item = Value> {
    (0..60).map(move |n| json!({"content": format!("filler {n}"), "embedding": leaning(cosine + 0.05), "observedAt": "2020-01-01T00:00:00Z"}))
}

#[tokio::test]
async fn a_paraphrase_is_found_with_no_word_in_common() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(
        &agent,
        plain([
            "Works as a nurse",
            "Has a golden retriever",
            "Drives an old Subaru",
        ]),
    )
    .await;
    assert_eq!(
        org.search(&agent, "what dog do they own?").await[0],
        "Has a golden retriever"
    );
}

#[tokio::test]
async fn a_search_by_vector_alone_is_in_the_order_of_cosines() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(
        &agent,
        [
            at("c", -0.2, "s"),
            at("a", 1.0, "s"),
            at("tea", -0.6, "s"),
            at("b", 0.5, "t"),
        ],
    )
    .await;
    for input in [
        json!({"embedding": leaning(1.0)}),
        json!({"embedding": leaning(1.0), "query": "tea", "mode": "VECTOR"}),
    ] {
        assert_eq!(
            org.search_with(&agent, input.clone()).await,
            ["a", "b", "c", "tea"]
        );
        let scores: Vec<_> = hits(&org, &agent, input)
            .await
            .iter()
            .map(|hit| hit["score"].as_f64().unwrap())
            .collect();
        assert_eq!(scores, [1.0, 0.5, 0.0, 0.0]);
    }
    assert_eq!(
        org.search_with(&agent, json!({"embedding": leaning(1.0), "minScore": 0.5}))
            .await,
        ["a", "b"]
    );
}

#[tokio::test]
async fn an_answer_is_found_through_the_question_before_it() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let talk = [
        at("where did you go camping?", 0.6, "s"),
        at("said elsewhere", 0.1, "t"),
        at("by the lake", 0.1, "s"),
    ];
    org.remember_many(&agent, talk.into_iter().chain(crowd(0.1)))
        .await;
    let found = org
        .search_with(
            &agent,
            json!({"query": "camping spot", "embedding": leaning(1.0)}),
        )
        .await;
    assert_eq!(found[..2], ["where did you go camping?", "by the lake"]);
    assert!(!found.contains(&"said elsewhere".into()));
}

#[tokio::test]
async fn a_turn_by_the_named_speaker_comes_before_one_that_mentions_them() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(
        &agent,
        [
            at("Ana: Ben, I paint", 0.5, "s"),
            at("Ben: Ana, I paint", 0.5, "t"),
        ],
    )
    .await;
    for name in ["Ana", "Ben"] {
        let found = org
            .search_with(
                &agent,
                json!({"query": format!("what does {name} paint"), "embedding": leaning(1.0)}),
            )
            .await;
        assert!(found[0].starts_with(name), "{found:?}");
    }
}

#[tokio::test]
async fn a_date_in_the_query_lifts_what_was_observed_then() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let on = |day| json!({"content": format!("entry {}", char::from(b'a' + day)), "embedding": leaning(0.1), "observedAt": format!("2023-05-{day:02}T09:00:00Z")});
    org.remember_many(&agent, [on(8), on(20)].into_iter().chain(crowd(0.1)))
        .await;
    for (query, first) in [
        ("what happened on 8 May 2023", "entry i"),
        ("news of 2023-05-20", "entry u"),
        ("on May 8th", "entry i"),
    ] {
        assert_eq!(
            org.search_with(&agent, json!({"query": query, "embedding": leaning(1.0)}))
                .await[0],
            first,
            "{query}"
        );
    }
}

#[tokio::test]
async fn recency_counts_only_when_it_is_asked_for() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let fresh = json!({"content": "a fresh and much longer filler", "embedding": leaning(0.4), "observedAt": Utc::now() - TimeDelta::days(1)});
    org.remember_many(&agent, [fresh].into_iter().chain(crowd(0.4)))
        .await;
    for mode in ["HYBRID", "VECTOR", "TEXT"] {
        for (weight, place) in [(None, None), (Some(0.5), Some(0))] {
            let found = org.search_with(&agent, json!({"query": "filler", "embedding": leaning(1.0), "mode": mode, "recencyWeight": weight})).await;
            assert_eq!(
                found.iter().position(|content| content.contains("fresh")),
                place,
                "{mode}"
            );
        }
    }
}

#[tokio::test]
async fn scores_owe_nothing_to_memories_that_the_caller_cannot_see() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (ana, ben) = (org.acting_for("ana"), org.acting_for("ben"));
    let noise = |from: u64| {
        (from..from + 40).map(|n| json!({"content": format!("tea? tea {n}"), "embedding": vector(n), "sessionId": "s"}))
    };
    let say = |content: &str, cosine, minute: u8| json!({"content": content, "embedding": leaning(cosine), "sessionId": "s", "observedAt": format!("2024-01-01T00:0{minute}:00Z")});
    ana.remember_many(
        &agent,
        [
            say("which tea?", 0.6, 0),
            say("jasmine", 0.2, 2),
            say("and rain", 0.1, 4),
        ],
    )
    .await;
    let ask = async || {
        let mut pages = Vec::new();
        for mode in ["HYBRID", "TEXT"] {
            pages.push(
                hits(
                    &ana,
                    &agent,
                    json!({"query": "tea and rain", "embedding": leaning(1.0), "mode": mode}),
                )
                .await,
            );
        }
        pages
    };
    let alone = ask().await;
    assert_eq!((alone[0].len(), alone[1].len()), (3, 2));

    ben.remember_many(
        &agent,
        noise(0).chain([
            say("tea in between", 1.0, 1),
            say("rain in between", 1.0, 1),
        ]),
    )
    .await;
    ana.remember_many(&org.create_agent("other").await, noise(100))
        .await;
    let (stranger, its_agent) = app.org_with_agent().await;
    stranger.remember_many(&its_agent, noise(200)).await;
    assert_eq!(ask().await, alone);
}
