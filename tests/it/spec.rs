//! What the GraphQL specification, and clients built on it, expect.

use crate::support::*;

#[tokio::test]
async fn a_variable_must_be_declared_with_the_type_of_its_place() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let values = json!({"id": agent, "n": 1, "tag": "a", "yes": true});
    for query in [
        "query($id: String!) { memory(id: $id) { id } }",
        "query($id: ID) { memory(id: $id) { id } }",
        "query($id: ID = null) { memory(id: $id) { id } }",
        "query($n: Float) { ...F } fragment F on Query { memories { nodes { history(first: $n) { revision } } } }",
        "query($tag: String) { memories(filter: {tags: [$tag]}) { totalCount } }",
        "query($tag: String!) { memories(filter: {tags: $tag}) { totalCount } }",
        "query($tag: ID!) { memories(filter: {metadata: {key: $tag, eq: 1}}) { totalCount } }",
        "query($yes: Boolean) { __typename @skip(if: $yes) }",
        "query($id: ID!, $n: String) { node(id: $id) { ... on Memory { history(first: $n) { revision } } } }",
    ] {
        org.send(query, values.clone())
            .await
            .fails("BAD_INPUT", "is used where");
    }
    for query in [
        "query($id: ID!) { memories(agentId: $id) { totalCount } }",
        "query($id: ID = \"x\") { memory(id: $id) { id } }",
        "query($tag: String!) { memories(filter: {tags: [$tag], metadata: [{key: $tag, eq: {a: $tag}}]}) { totalCount } }",
    ] {
        org.ask(query, values.clone()).await;
    }
}

#[tokio::test]
async fn escapes_make_whole_characters_and_half_of_one_names_its_field() {
    let app = App::start().await;
    let org = app.org("org").await;
    let echo = async |literal: &str| {
        org.send(
            &format!("{{ redactPii(text: {literal}) {{ text }} }} # \\ud83d"),
            json!({}),
        )
        .await
    };
    for (literal, text) in [
        (r#""a\uD83D\ude00b\u00e9""#, "a😀bé"),
        (r#""\u{1F600}\u{22}\u{a}""#, "😀\"\n"),
        (r#""\\ud83d""#, r"\ud83d"),
        (r#""""\ud83d\ude00""""#, r"\ud83d\ude00"),
    ] {
        assert_eq!(echo(literal).await.data()["redactPii"]["text"], text);
    }
    for half in [r"\ud83d", r"\ude00", r"\ud83d\u0041"] {
        echo(&format!("\"{half}\""))
            .await
            .fails("BAD_INPUT", "text: has half");
        for (input, field) in [
            (format!(r#""content": "{half}""#), "content"),
            (format!(r#""metadata": {{"secret": "{half}"}}"#), "metadata"),
        ] {
            let body = format!(
                r#"{{"query": "{{ __typename }}", "variables": {{"inputs": [{{{input}}}]}}}}"#
            );
            org.post(body).await.fails(
                "BAD_INPUT",
                &format!("variables.inputs[0].{field}: has half"),
            );
        }
    }
}

#[tokio::test]
async fn a_read_of_the_past_has_an_id_of_its_own_that_still_names_the_memory() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org
        .remember_with(
            &agent,
            json!({"content": "then", "observedAt": "2024-03-01"}),
        )
        .await;
    let was = org.memory(&id, "createdAt observedAt").await;
    assert_eq!(was["observedAt"], "2024-03-01T00:00:00Z");
    org.update(&id, json!({"content": "now"})).await.data();
    let past = format!("{id}@{}", text(&was["createdAt"]));
    let reads = r#"query($id: ID!, $past: ID!, $agent: ID!, $at: DateTime) {
        memory(id: $id, asOf: $at) { ...M } node(id: $past) { ...M } memories(filter: {asOf: $at}) { nodes { ...M } }
        search(input: {agentId: $agent, query: "then", filter: {asOf: $at}}) { memory { ...M } } }
        fragment M on Memory { id memoryId content }"#;
    let found = org
        .ask(
            reads,
            json!({"id": id, "past": past, "agent": agent, "at": was["createdAt"]}),
        )
        .await;
    for read in ["/memory", "/node", "/memories/nodes/0", "/search/0/memory"] {
        assert_eq!(
            found.pointer(read).unwrap(),
            &json!({"id": past, "memoryId": id, "content": "then"})
        );
    }
    assert_eq!(
        org.memory(&past, "id content").await,
        json!({"id": id, "content": "now"})
    );
    assert_eq!(org.forget(&past).await.data()["forget"], true);
}
