//! Finding memories by their words.

use super::{by_words, leaning, plain};
use crate::support::{App, json, vector};

#[tokio::test]
async fn words_are_found_whatever_their_case_accents_ending_or_script() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let long = format!("{} quokka", "filler words go on ".repeat(1_600));
    let cases = [
        ("ticket QX-4417", "QX-4417"),
        ("来週は札幌へ出張します", "札幌"),
        ("พรุ่งนี้ไปเชียงใหม่", "เชียงใหม่"),
        ("Met Zoë at the CAFÉ", "zoe cafe"),
        ("she was running late", "runs"),
        (long.as_str(), "quokka"),
    ];
    org.remember_many(&agent, plain(cases.map(|(content, _)| content)))
        .await;
    for (content, query) in cases {
        assert_eq!(by_words(&org, &agent, query).await, [content], "{query}");
        assert_eq!(org.search(&agent, query).await[0], content, "{query}");
    }
    assert_eq!(by_words(&org, &agent, "wombat").await, [""; 0]);
}

#[tokio::test]
async fn punctuation_in_a_query_is_never_syntax() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, plain(["green tea", "black coffee"]))
        .await;
    for query in [
        "-tea",
        "!tea & (",
        "tea:*",
        "\"tea",
        "tea'; --",
        "%tea_\\",
        "{tea,NULL}",
        "NOT tea",
    ] {
        assert_eq!(
            by_words(&org, &agent, query).await,
            ["green tea"],
            "{query}"
        );
    }
    assert_eq!(by_words(&org, &agent, "&|!").await, [""; 0]);
    assert_eq!(org.search(&agent, "&|!").await.len(), 2);
}

#[tokio::test]
async fn words_are_stemmed_in_the_orgs_language() {
    let app = App::start().await;
    let ((english, its_agent), (spanish, agent)) =
        (app.org_with_agent().await, app.org_with_agent().await);
    app.sql(&format!("UPDATE orgs SET settings = settings || '{{\"language\": \"spanish\"}}' WHERE org_id = '{}'", spanish.org)).await;
    for (org, agent, found) in [(&spanish, &agent, 1), (&english, &its_agent, 0)] {
        org.remember(agent, "estaban cantando").await;
        assert_eq!(by_words(org, agent, "cantaron").await.len(), found);
    }
}

#[tokio::test]
async fn an_identifier_or_a_rare_word_comes_first_whatever_the_vectors_and_neighbours_say() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let wanted = "is QX-4417 about Zanzibar?";
    let turn = |n| match n {
        20 => json!({"content": wanted, "embedding": leaning(0.0), "sessionId": "s"}),
        _ => {
            json!({"content": format!("the status of ticket QX-{} is open", 5000 + n), "embedding": leaning(0.9), "sessionId": "s"})
        }
    };
    org.remember_many(&agent, (0..60).map(turn)).await;
    for query in [
        "QX-4417",
        "qx4417",
        "what is the status of ticket QX-4417?",
        "zanzibar",
    ] {
        assert_eq!(
            org.search_with(&agent, json!({"query": query, "embedding": leaning(1.0)}))
                .await[0],
            wanted,
            "{query}"
        );
    }
    assert_eq!(by_words(&org, &agent, "zanzibar").await, [wanted]);
}

#[tokio::test]
async fn a_page_is_full_when_the_best_matches_are_superseded_or_withheld() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let weaker = (0..10).map(|n| json!({"content": format!("a long note {n} that mentions tea once"), "embedding": vector(n)}));
    org.remember_many(&agent, weaker).await;
    let add = async |count: usize, content: &str, status: &str| {
        app.sql(&format!(
            "INSERT INTO memories (org_id, agent_id, content, status, term_count, embedding, terms, frequencies)
             SELECT '{}', '{agent}', '{content}', '{status}', 2, '{:?}', '{{tea}}', '{{2}}' FROM generate_series(1, {count})",
            org.org,
            leaning(1.0)
        ))
        .await;
    };
    add(1_100, "tea tea", "superseded").await;
    add(120, "tea for ana@example.com", "active").await;
    for mode in ["TEXT", "HYBRID", "VECTOR"] {
        let found = org
            .search_with(
                &agent,
                json!({"query": "tea", "embedding": leaning(1.0), "mode": mode}),
            )
            .await;
        assert!(
            found.len() == 10 && found.iter().all(|content| content.ends_with("once")),
            "{mode}: {found:?}"
        );
    }
}
