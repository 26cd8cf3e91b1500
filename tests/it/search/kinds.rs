//! Kinds of memory and of question that a ranker is apt to get wrong, with the built-in model.

use chrono::{TimeDelta, Utc};

use super::{by_words, hits, plain, try_search};
use crate::support::{App, Client, Value, column, json};

/// A new agent with these memories.
async fn agent_of(org: &Client, memories: Vec<Value>) -> String {
    let agent = org
        .create_agent(&format!("agent of {}", memories.len()))
        .await;
    for batch in memories.chunks(100) {
        org.remember_many(&agent, batch.to_vec()).await;
    }
    agent
}

/// 140 facts about other things.
fn chatter() -> Vec<Value> {
    let people = [
        "Ana", "Ben", "Cy", "Dee", "Eli", "Fay", "Gus", "Hal", "Ivy", "Jo",
    ];
    let doings = [
        "plays the cello",
        "rows on Sundays",
        "collects stamps",
        "bakes rye bread",
        "reads crime novels",
        "grows tomatoes",
        "repairs bicycles",
        "paints in oils",
        "sings in a choir",
        "studies Korean",
        "keeps bees",
        "runs marathons",
        "knits scarves",
        "watches birds",
    ];
    Vec::from_iter(
        people
            .iter()
            .flat_map(|who| doings.map(|does| json!({"content": format!("{who} {does}")}))),
    )
}

fn score(hit: &Value) -> f64 {
    hit["score"].as_f64().unwrap()
}

#[tokio::test]
async fn one_shared_word_does_not_outweigh_the_meaning() {
    let app = App::start().await;
    let org = app.org("org").await;
    let facts = [
        "Works as head of procurement at Globex",
        "Cron jobs run in UTC",
    ];
    let agent = agent_of(&org, plain(facts)).await;
    assert_eq!(org.search(&agent, "what is her job").await, facts);
}

#[tokio::test]
async fn another_identifier_scores_low_and_a_label_is_no_speaker() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "Ticket 48235: Trial extended").await;
    org.remember(&agent, "Ticket: printer jammed").await;
    for hit in hits(&org, &agent, json!({"query": "ticket 48238"})).await {
        assert!(
            score(&hit) < 0.15 && hit["explanation"]["speaker"] == 0.0,
            "{hit}"
        );
    }
    assert!(score(&hits(&org, &agent, json!({"query": "ticket 48235"})).await[0]) > 0.9);
}

#[tokio::test]
async fn copies_of_one_text_do_not_fill_a_page() {
    let app = App::start().await;
    let org = app.org("org").await;
    let (question, answer) = ("What is the name of my pet?", "My dog is called Biscuit");
    for copies in [3, 90] {
        let asked = (0..copies).map(|n| json!({"content": question, "sessionId": format!("s{n}")}));
        let agent = agent_of(&org, asked.chain(plain([answer])).collect()).await;
        let found = org.search(&agent, question).await;
        assert!(found[..3].contains(&answer.into()), "{found:?}");
        assert_eq!(
            found.len(),
            10.min(copies + 1),
            "the copies come later, and are not lost"
        );
    }
}

#[tokio::test]
async fn the_end_of_a_long_memory_is_found_in_other_words() {
    let app = App::start().await;
    let org = app.org("org").await;
    let section = |n| {
        format!(
            "Section {n} of the planning notes covers budget lines, hiring plans and the schedule for the office move. "
        )
    };
    let note = String::from_iter((0..27).map(section))
        + "The spare key to the cabin is under the blue flowerpot.";
    let agent = agent_of(&org, [chatter(), plain([&*note])].concat()).await;
    let ask = async |mode| {
        org.search_with(
            &agent,
            json!({"query": "how do I get into the cottage if I am locked out", "mode": mode}),
        )
        .await
    };
    for mode in ["HYBRID", "VECTOR"] {
        assert!(ask(mode).await[..3].contains(&note), "{mode}");
    }

    // As an earlier version left it: one vector, and no terms in its row.
    app.sql("SELECT set_local('app.writer', 'gateway'); UPDATE memories SET passages = NULL, terms = '{}', frequencies = '{}';
         CALL rescan_every_org(2); UPDATE reprocessing SET reindex = true").await;
    assert_eq!(by_words(&org, &agent, "flowerpot").await, [&*note]);
    app.catch_up().await;
    assert_eq!(
        app.value("SELECT count(*) FROM memories WHERE terms = '{}'")
            .await,
        0
    );
    assert!(ask("VECTOR").await[..3].contains(&note));
}

#[tokio::test]
async fn parts_typos_and_variants_of_a_word_match() {
    let app = App::start().await;
    let english = [
        ("The bug is in fetchInvoiceTotals", "invoice"),
        ("NullPointerException", "null pointer"),
        ("Runs PostgreSQL", "postgres"),
        ("Allergic to peanuts", "alergic to penuts"),
        ("كتاب جديد", "کتاب"),
        ("غرفة ٤١٢", "412"),
        ("see HTTPServer_config", "server"),
    ];
    let german = [
        ("Wohnt in Köln", "Koeln"),
        ("Hat eine Erdnussallergie", "Allergie"),
        ("Kommt aus Muenchen", "München"),
    ];
    for (language, cases) in [("English", &english[..]), ("German", &german)] {
        let org = app.org("org").await;
        org.ask(
            "mutation($l: String!) { setLanguage(language: $l) { language } }",
            json!({"l": language}),
        )
        .await;
        let agent = agent_of(
            &org,
            [chatter(), plain(cases.iter().map(|case| case.0))].concat(),
        )
        .await;
        for (content, query) in cases {
            assert_eq!(by_words(&org, &agent, query).await, [*content], "{query}");
            assert_eq!(org.search(&agent, query).await[0], *content, "{query}");
        }
    }
}

#[tokio::test]
async fn a_word_itself_comes_before_one_that_is_like_it() {
    let app = App::start().await;
    let org = app.org("org").await;
    let memories = [
        "we moved all of the billing data to postgres",
        "postgresql postgresql",
        "postgers",
    ];
    let agent = agent_of(&org, plain(memories)).await;
    let found = by_words(&org, &agent, "is it on postgres").await;
    assert_eq!((&*found[0], found.len()), (memories[0], 3));
}

#[tokio::test]
async fn what_happened_in_the_period_that_a_query_names_comes_first() {
    let app = App::start().await;
    let org = app.org("org").await;
    let months = (0..24).map(|n| format!("{}-{:02}", 2023 + n / 12, n % 12 + 1));
    let hike =
        |time: String| json!({"content": "Went hiking", "sessionId": time, "observedAt": time});
    let monthly = months.clone().map(|month| format!("{month}-10T09:00:00Z"));
    let lately = (Utc::now() - TimeDelta::days(7))
        .format("%FT%TZ")
        .to_string();
    let agent = agent_of(&org, monthly.chain([lately.clone()]).map(hike).collect()).await;
    let months = Vec::from_iter(months);
    let search = "query($input: SearchInput!) { search(input: $input) { memory { sessionId } } }";
    for (query, wanted) in [
        ("hiking from March to June 2024", &months[14..18]),
        ("hiking before May 2023", &months[..4]),
        ("hiking in 2023", &months[..12]),
        ("hiking last week", &[lately[..7].to_owned()]),
    ] {
        let found = org
            .ask(
                search,
                json!({"input": {"agentId": agent, "query": query, "first": wanted.len()}}),
            )
            .await;
        let mut found = Vec::from_iter(
            column(&found["search"], "/memory/sessionId")
                .iter()
                .map(|time| time[..7].to_owned()),
        );
        found.sort();
        assert_eq!(found, wanted, "{query}");
    }
}

#[tokio::test]
async fn days_begin_in_the_callers_time_zone() {
    let app = App::start().await;
    let org = app.org("org").await;
    let call = |who: &str, time: &str| json!({"content": format!("a call with {who}"), "observedAt": time});
    let agent = agent_of(
        &org,
        vec![
            call("Ana", "2024-05-07T16:00:00Z"),
            call("Ben", "2024-05-08T20:00:00Z"),
        ],
    )
    .await;
    let input = |zone| json!({"query": "the call on 8 May 2024", "timeZone": zone});
    for (zone, who) in [(None, "Ben"), (Some("Asia/Tokyo"), "Ana")] {
        assert!(
            org.search_with(&agent, input(zone)).await[0].ends_with(who),
            "{zone:?}"
        );
    }
    try_search(&org, &agent, input(Some("Mars/Olympus")))
        .await
        .fails("BAD_INPUT", "timeZone");
}

#[tokio::test]
async fn votes_decide_between_answers_and_lift_nothing_else() {
    let app = App::start().await;
    let org = app.org("org").await;
    let fixes = [
        "When the build runs out of memory, delete the lock file",
        "Raising the heap limit stops a build from running out of memory",
        "Lunch is at noon",
    ];
    let agent = agent_of(&org, plain(fixes)).await;
    let problem = "how to fix a build that runs out of memory";
    assert_eq!(org.search(&agent, problem).await, fixes);
    app.sql(
        "UPDATE memories SET unhelpful_votes = 20 WHERE content LIKE 'When%';
         UPDATE memories SET helpful_votes = 20 WHERE content LIKE 'Raising%';
         UPDATE memories SET helpful_votes = 100000 WHERE content LIKE 'Lunch%'",
    )
    .await;
    assert_eq!(
        org.search(&agent, problem).await,
        [fixes[1], fixes[0], fixes[2]]
    );
}
