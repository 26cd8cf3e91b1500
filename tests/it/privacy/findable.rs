//! Finding a memory by a value that was redacted, and values that never are.

use super::services::Services;
use super::*;
use crate::support::text;

fn from(address: &str) -> Value {
    json!({"metadata": [{"key": "from", "eq": address}]})
}

async fn ids(org: &Client, filter: Value) -> Vec<String> {
    let all = "query($filter: MemoryFilter) { memories(filter: $filter) { totalCount nodes { id } } stats(filter: $filter) { memoryCount } }";
    let found = org.ask(all, json!({"filter": filter})).await;
    let ids = column(&found["memories"]["nodes"], "/id");
    assert!(
        found["memories"]["totalCount"] == ids.len() && found["stats"]["memoryCount"] == ids.len()
    );
    ids
}

async fn search(org: &Client, agent: &str, query: &str) -> Value {
    let search = "query($input: SearchInput!) { hits: search(input: $input) { memory { id } } }";
    org.send(search, json!({"input": {"agentId": agent, "query": query}}))
        .await
        .body
}

#[tokio::test]
async fn a_fingerprint_finds_its_memory_through_changes_and_keeps_no_text() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    try_policy(&org, json!({"ssn": "FINGERPRINT"}))
        .await
        .fails("BAD_INPUT", "not for ssn");
    set_policy(
        &org,
        json!({"email": "FINGERPRINT", "phone": "FINGERPRINT"}),
    )
    .await;
    let ticket = |address: &str, phone: &str| json!({"content": format!("Ticket from {address}, call {phone}"), "tags": [address], "metadata": {"from": address}});
    let ana = org
        .remember_with(&agent, ticket("ana@example.com", "+33 6 21 45 67 88"))
        .await;
    let bob = org
        .remember_with(&agent, ticket("bob@example.com", "(415) 555-0132"))
        .await;
    assert_eq!(app.tables_holding("example.com").await, [""; 0]);
    let best = async |query: &str| {
        let found = search(&org, &agent, query).await;
        assert_eq!(found.get("extensions"), None);
        text(&found["data"]["hits"][0]["memory"]["id"])
    };
    // Terms are made again when the language changes.
    for language in ["english", "german"] {
        org.ask(
            "mutation($it: String!) { setLanguage(language: $it) { language } }",
            json!({"it": language}),
        )
        .await;
        app.catch_up().await;
        for (query, id) in [
            ("the ticket from Ana@Example.com", &ana),
            ("the ticket from bob@example.com", &bob),
            ("call 06 21 45 67 88", &ana),
            ("+1 415 555 0132", &bob),
        ] {
            assert_eq!(&best(query).await, id, "{query}");
        }
    }
    assert_eq!(ids(&org, from("ana@example.com")).await, [&*ana]);
    assert_eq!(
        ids(&org, json!({"tags": ["bob@example.com"]})).await,
        [&*bob]
    );

    let before = org.memory(&ana, "createdAt").await["createdAt"].clone();
    let change = json!({"content": "Closed: ticket from [REDACTED-email]", "metadata": {"from": "cy@example.com"}});
    org.update(&ana, change).await.data();
    assert_eq!(best("ana@example.com").await, ana);
    assert_eq!(
        ids(&org, json!({"tags": ["ana@example.com"]})).await,
        [&*ana]
    );
    assert_eq!(ids(&org, from("cy@example.com")).await, [&*ana]);
    let mut old = from("ana@example.com");
    assert_eq!(ids(&org, old.clone()).await, [""; 0]);
    old["asOf"] = before;
    assert_eq!(ids(&org, old).await.len(), 1);

    org.update(&ana, json!({"content": "Moved; call [REDACTED-phone]"}))
        .await
        .data();
    let in_content = format!(
        "SELECT count(*) FROM memories, unnest(prints) print WHERE id = '{ana}' AND print LIKE 'content:%'"
    );
    assert_eq!(
        app.value(&in_content).await,
        0,
        "the address has gone, and this number was never there"
    );

    let (other, theirs) = app.org_with_agent().await;
    set_policy(&other, json!({"email": "FINGERPRINT"})).await;
    other
        .remember_with(&theirs, ticket("bob@example.com", ""))
        .await;
    let shared = "SELECT count(*) FROM (SELECT print FROM memories, unnest(prints) print GROUP BY 1 HAVING count(DISTINCT org_id) > 1) shared";
    assert_eq!(app.value(shared).await, 0);

    set_policy(&org, json!({"email": "REDACT", "phone": "REDACT"})).await;
    app.catch_up().await;
    assert_eq!(
        app.tables_holding(":email:").await,
        ["memories"],
        "the other org's"
    );
    set_policy(&other, json!({"email": "REDACT"})).await;
    app.catch_up().await;
    assert_eq!(app.tables_holding(":email:").await, [""; 0]);
}

#[tokio::test]
async fn under_plain_redaction_a_filter_is_refused_and_a_search_says_so() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "Ticket from bob@example.com").await;
    for filter in [
        from(EMAIL),
        json!({"tags": [EMAIL]}),
        json!({"metadata": [{"key": "from", "gte": EMAIL}]}),
        json!({"metadata": [{"key": "from", "in": ["a", EMAIL]}]}),
    ] {
        let answer = org
            .send(
                "query($filter: MemoryFilter) { stats(filter: $filter) { memoryCount } }",
                json!({"filter": filter}),
            )
            .await;
        answer.fails("BAD_INPUT", "redacts email");
        assert!(!answer.message().contains(EMAIL));
    }
    let notice =
        &search(&org, &agent, "the ticket from ana@example.com").await["extensions"]["notices"][0];
    assert_eq!(
        (&notice["code"], &notice["path"]),
        (&json!("UNMATCHABLE_VALUE"), &json!(["hits"]))
    );
}

#[tokio::test]
async fn listed_values_and_private_addresses_stay_until_the_org_says_otherwise() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    try_policy(&org, json!({"neverRedact": {"domains": ["*"]}}))
        .await
        .fails("BAD_INPUT", "domains[0]");
    set_policy(
        &org,
        json!({"neverRedact": {"domains": ["Acme.example"], "cidrs": ["203.0.113.0/24"]}}),
    )
    .await;
    set_policy(
        &org,
        json!({"neverRedact": {"values": ["+1 800 555 0199"]}}),
    )
    .await;
    let kept = "help@acme.example, it@eu.acme.example, 203.0.113.7, 10.0.3.17, (800) 555-0199";
    let input = json!({"content": format!("{kept}; a@notacme.example, 198.51.100.7, +44 800 555 0199"), "metadata": {"phoneNumbers": [{"type": "mobile", "number": "4155550132"}]}});
    let id = org.remember_with(&agent, input).await;
    app.catch_up().await;
    let shown = org.memory(&id, "content metadata").await;
    assert_eq!(
        shown["content"],
        format!("{kept}; [REDACTED-email], [REDACTED-ip_address], [REDACTED-phone]")
    );
    assert_eq!(
        shown["metadata"]["phoneNumbers"][0]["number"],
        "[REDACTED-phone]"
    );
    assert!(
        !app.tables_holding("555 0199")
            .await
            .contains(&"audit_entries".into())
    );

    set_policy(&org, json!({"neverRedact": {"domains": []}})).await;
    assert_eq!(org.memory(&id, "id").await, Value::Null);
    app.catch_up().await;
    assert_eq!(held_ids(&org).await, [id]);
}

#[tokio::test]
async fn names_in_a_query_reach_no_remote_embedder() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    set_policy(
        &org,
        json!({"secondTier": true, "neverRedact": {"values": ["Wombat"]}}),
    )
    .await;
    org.search(&agent, "Did Zoë Ångström buy a Wombat?").await;
    assert_eq!(
        services.embedder.heard(),
        ["Did [REDACTED-person] buy a Wombat?"]
    );
    services.analyzer.set_down(true);
    assert_eq!(
        search(&org, &agent, "Zoë Ångström").await["errors"][0]["extensions"]["code"],
        "UNAVAILABLE"
    );
    assert!(!services.embedder.has_heard("Zoë"));
}
