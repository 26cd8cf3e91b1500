//! Requests and responses, apart from what they are about.

use axum::http::Request;

use crate::support::{App, json};

#[tokio::test]
async fn only_a_whole_live_key_gets_in() {
    let app = App::start().await;
    let org = app.org("org").await;
    let stored = app.value("SELECT secret_hash FROM api_keys").await;
    assert!(
        stored.as_str().unwrap().starts_with("$argon2id$")
            && app.tables_holding(&org.key[50..80]).await.is_empty()
    );
    org.ask("{ __typename }", json!({})).await;

    // The right ids and checksum around another secret, for a gateway that knows the key and one that does not.
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
    let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(&org.key[4..]).unwrap()[..64].to_vec();
    bytes[63] ^= 1;
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    let forged = format!("mwk_{}", BASE64_URL_SAFE_NO_PAD.encode(bytes));
    let of_another_database = App::start().await.org("other").await.key;
    for gateway in [&app, &app.replica(Default::default()).await] {
        for key in [
            "",
            "nonsense",
            &org.key[..60],
            &forged,
            &of_another_database,
        ] {
            let answer = gateway
                .client(org.org, key)
                .send("{ __schema { types { name } } }", json!({}))
                .await;
            assert_eq!(
                (answer.status, answer.code(), answer.body.get("data")),
                (401, "UNAUTHENTICATED", None)
            );
        }
    }
}

#[tokio::test]
async fn a_revoked_key_is_refused_on_its_next_request_whatever_it_asks() {
    let app = App::start().await;
    let org = app.org("org").await;
    for operation in [
        "{ __typename }",
        "{ viewer { scopes } }",
        "{ nonsense }",
        "mutation { createAgent(input: {name: \"x\"}) { id } }",
    ] {
        app.sql("UPDATE api_keys SET revoked_at = NULL").await;
        org.ask("{ __typename }", json!({})).await;
        app.sql("UPDATE api_keys SET revoked_at = now()").await;
        let answer = org.send(operation, json!({})).await;
        assert_eq!(
            (answer.status, answer.code(), answer.body.get("data")),
            (401, "UNAUTHENTICATED", None),
            "{operation}"
        );
    }
}

#[tokio::test]
async fn a_failed_field_is_null_and_its_siblings_keep_their_data_and_order() {
    let app = App::start().await;
    let org = app.org("org").await;
    let reads = org
        .send(
            "{ z: viewer { org { name } } bad: agents(first: 101) { nodes { id } } a: __typename }",
            json!({}),
        )
        .await;
    assert_eq!(
        (reads.status, reads.body["data"].to_string()),
        (
            200,
            r#"{"z":{"org":{"name":"org"}},"bad":null,"a":"Query"}"#.into()
        )
    );
    let error = &reads.body["errors"][0];
    assert_eq!(
        (&error["path"], &error["extensions"]),
        (
            &json!(["bad"]),
            &json!({"code": "LIMIT_EXCEEDED", "status": 400})
        )
    );

    // Validation lets a string through as an input object, so `two` fails only when its turn comes.
    let writes = "mutation { one: createAgent(input: {name: \"one\"}) { name } two: createAgent(input: \"private words\") { name }
        three: createAgent(input: {name: \"one\"}) { name } four: createAgent(input: {name: \"four\"}) { name } }";
    let writes = org.send(writes, json!({})).await;
    assert_eq!(
        writes.body["data"],
        json!({"one": {"name": "one"}, "two": null, "three": null, "four": {"name": "four"}})
    );
    assert_eq!(
        (&writes.body["errors"][0]["path"], writes.code()),
        (&json!(["two"]), "BAD_INPUT")
    );
    assert!(!writes.body.to_string().contains("private words"));
    assert!(
        app.gateway
            .services
            .metrics
            .render()
            .contains("memward_errors_total{code=\"CONFLICT\"} 1")
    );
}

#[tokio::test]
async fn a_variable_that_is_not_sent_takes_its_default_or_counts_as_left_out() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let document = "
        query Other($actor: String!) { memories(filter: {actorId: $actor}) { totalCount } ...Viewer }
        mutation Write($agent: ID!, $actor: String, $full: Boolean = true) {
            remember(input: {agentId: $agent, content: \"x\", actorId: $actor}) { duplicate @include(if: $full) private } }
        fragment Viewer on Query { viewer { scopes } }";
    let send = async |variables| {
        org.post(
            json!({"query": document, "operationName": "Write", "variables": variables})
                .to_string(),
        )
        .await
    };
    assert_eq!(
        send(json!({"agent": agent})).await.data()["remember"],
        json!({"duplicate": false, "private": false})
    );
    let missing = send(json!({})).await;
    missing.fails("BAD_INPUT", "$agent");
    assert_eq!((missing.status, missing.body.get("data")), (400, None));
}

#[tokio::test]
async fn a_request_that_is_not_graphql_over_json_is_refused_with_its_cause() {
    let app = App::start().await;
    let org = app.org("org").await;
    for (body, cause) in [
        ("", "JSON"),
        ("{", "JSON"),
        ("[]", "batches"),
        ("{}", "query"),
        (r#"{"query": "{ a }", "variables": "secret"}"#, "variables"),
        (r#"{"query": "{"}"#, ""),
    ] {
        let answer = org.post(body).await;
        answer.fails("BAD_INPUT", cause);
        assert!(
            answer.status == 400 && !answer.message().contains("secret"),
            "{body}"
        );
    }
    let plain = org
        .request(
            Request::post("/graphql").header("content-type", "text/plain"),
            r#"{"query": "{ __typename }"}"#,
        )
        .await;
    assert_eq!(plain.status, 415);
    let read = org
        .request(Request::get("/graphql?query=%7B__typename%7D"), "")
        .await;
    assert_eq!(
        (read.data(), read.headers["cache-control"].to_str().unwrap()),
        (json!({"__typename": "Query"}), "no-store")
    );
    let write = org
        .request(
            Request::get(
                "/graphql?query=mutation%7BcreateAgent(input:%7Bname:%22x%22%7D)%7Bid%7D%7D",
            ),
            "",
        )
        .await;
    assert_eq!(
        (write.status, app.value("SELECT count(*) FROM agents").await),
        (405, json!(0))
    );
}

#[tokio::test]
async fn a_request_past_a_limit_is_refused_and_the_gateway_lives() {
    let app = App::start().await;
    let org = app.org("org").await;
    let nested = |open: &str, inner: &str, close: &str, depth| {
        format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
    };
    let fragments = |count, spreads| {
        let each = (0..count).map(|at: usize| {
            format!(
                "fragment f{at} on Query {{ {} }}",
                format!("...f{} ", at + 1).repeat(spreads)
            )
        });
        format!(
            "{{ ...f0 }} {} fragment f{count} on Query {{ __typename }}",
            each.collect::<String>()
        )
    };
    for document in [
        format!("{{ memory(id: {}) {{ id }} }}", nested("[", "1", "]", 2000)),
        fragments(20_000, 1),
        fragments(2000, 1),
        fragments(28, 2),
        format!(
            "{{ {} }}",
            (0..5000)
                .map(|at| format!("a{at}: __typename "))
                .collect::<String>()
        ),
        format!("{{ __typename {} }}", "@skip(if: false) ".repeat(5000)),
        format!(
            "{{ memory(id: \"x\") {} }}",
            nested("{ relationships(first: 100) { target ", "{ id }", " } }", 3)
        ),
    ] {
        let answer = org.send(&document, json!({})).await;
        assert_eq!(
            (answer.status, answer.code()),
            (400, "LIMIT_EXCEEDED"),
            "{}",
            &document[..60]
        );
    }
    let deep = org
        .post(format!(
            r#"{{"query": "{{ __typename }}", "variables": {{"v": {}}}}}"#,
            nested("[", "1", "]", 100_000)
        ))
        .await;
    assert_eq!((deep.status, deep.code()), (400, "LIMIT_EXCEEDED"));
    let huge = org.post(" ".repeat((4 << 20) + 1)).await;
    assert_eq!((huge.status, huge.code()), (413, "LIMIT_EXCEEDED"));
    org.ask("{ __typename }", json!({})).await;
}

#[tokio::test]
async fn the_deepest_query_allowed_runs_and_aliases_cannot_inflate_an_answer_without_end() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (big, small) = (
        org.remember(&agent, &"word ".repeat(6500)).await,
        org.remember(&agent, "small").await,
    );
    org.relate(&small, &big).await.data();
    let deepest = format!(
        "{}content{}",
        "relationships(first: 1) { source { ".repeat(9),
        " } }".repeat(9)
    );
    assert!(
        org.memory(&small, &deepest)
            .await
            .to_string()
            .contains("small")
    );

    let long = (0..4).map(|at| json!({"content": format!("{at} {}", "word ".repeat(6500))}));
    org.remember_many(&agent, long).await;
    let aliases: String = (0..900).map(|at| format!("a{at}: content ")).collect();
    let inflated = format!("{{ memories {{ nodes {{ {aliases} }} }} }}");
    org.send(&inflated, json!({}))
        .await
        .fails("LIMIT_EXCEEDED", "MiB");
}

#[tokio::test]
async fn a_mutation_field_that_is_selected_again_runs_once() {
    let app = App::start().await;
    let org = app.org("org").await;
    let repeated = r#"mutation { createAgent(input: {name: "a"}) { name } ...F ...F }
        fragment F on Mutation { createAgent(input: {name: "a"}) { memoryCount } }"#;
    assert_eq!(
        org.ask(repeated, json!({})).await,
        json!({"createAgent": {"name": "a", "memoryCount": 0}})
    );
    let differing = r#"mutation { createAgent(input: {name: "b"}) { id }
        ... on Mutation { createAgent(input: {name: "c"}) { id } } }"#;
    let refused = org.send(differing, json!({})).await;
    refused.fails("BAD_INPUT", "different aliases");
    assert_eq!(app.value("SELECT count(*) FROM agents").await, 1);
}
