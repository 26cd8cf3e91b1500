//! mem0's calls.

use crate::support::{Answer, App, Client, Value, column, json, text};

pub(super) async fn try_add(client: &Client, content: &str, mut arguments: Value) -> Answer {
    arguments["messages"] = json!([{"role": "user", "content": content}]);
    client.rest("POST /v3/memories/add/", arguments).await
}

pub(super) async fn add(client: &Client, content: &str, arguments: Value) -> String {
    text(&try_add(client, content, arguments).await.ok()["results"][0]["id"])
}

async fn stored(app: &App) -> Value {
    app.value("SELECT array_agg(content ORDER BY content) FROM memories")
        .await
}

#[tokio::test]
async fn a_call_that_names_no_entity_is_refused() {
    let app = App::start().await;
    let org = app.org("org").await;
    add(&org, "Likes tea", json!({"user_id": "ana"})).await;
    for filters in [
        json!({}),
        json!({"metadata": {"a": 1}}),
        json!({"agent_id": "*"}),
        json!({"run_id": "*"}),
        json!({"user_id": {"ne": "ben"}}),
        json!({"NOT": {"user_id": "ben"}}),
        json!({"OR": [{"user_id": "ben"}, {"categories": "episodic"}]}),
    ] {
        org.rest(
            "POST /v3/memories/search/",
            json!({"query": "tea", "filters": filters}),
        )
        .await
        .refuses(400, "give a user_id");
        for line in ["POST /v3/memories/", "DELETE /v1/memories/"] {
            org.rest(line, json!({"filters": filters}))
                .await
                .refuses(400, "give a user_id");
        }
    }
    try_add(&org, "Hello", json!({}))
        .await
        .refuses(400, "give a user_id");
    for (user, cause) in [
        (Value::Null, "not null"),
        (json!(""), "blank"),
        (json!("*"), "not supported"),
    ] {
        try_add(&org, "Hello", json!({"user_id": user, "agent_id": "new"}))
            .await
            .refuses(400, cause);
        org.rest(
            "POST /v3/memories/",
            json!({"filters": {"user_id": user, "agent_id": "default"}}),
        )
        .await
        .refuses(400, cause);
    }
    org.rest("DELETE /v1/memories//", Value::Null)
        .await
        .refuses(404, "no such memory");
    assert_eq!(stored(&app).await, json!(["Likes tea"]));
}

/// Python's client leaves out a `user_id` of `None`.
#[tokio::test]
async fn a_forgotten_user_id_is_an_error() {
    let app = App::start().await;
    let org = app.org("org").await;
    add(
        &org,
        "Likes tea",
        json!({"user_id": "ana", "agent_id": "bot", "run_id": "monday"}),
    )
    .await;
    try_add(&org, "Likes gin", json!({"agent_id": "bot"}))
        .await
        .refuses(400, "say whose");
    add(
        &org,
        "We sell tea",
        json!({"agent_id": "bot", "run_id": "set-up", "shared": true}),
    )
    .await;
    for filters in [json!({"agent_id": "bot"}), json!({"run_id": "monday"})] {
        org.rest(
            "POST /v3/memories/search/",
            json!({"query": "tea", "filters": filters}),
        )
        .await
        .refuses(400, "say whose");
        for line in ["POST /v3/memories/", "DELETE /v1/memories/"] {
            org.rest(line, json!({"filters": filters}))
                .await
                .refuses(400, "say whose");
        }
    }
    for mut arguments in [
        json!({"filters": {"agent_id": "bot"}, "shared": true}),
        json!({"filters": {"run_id": "set-up"}}),
    ] {
        assert_eq!(
            column(
                &org.rest("POST /v3/memories/", arguments.clone()).await.ok()["results"],
                "/memory"
            ),
            ["We sell tea"]
        );
        arguments["query"] = "tea".into();
        assert_eq!(
            column(
                &org.rest("POST /v3/memories/search/", arguments).await.ok()["results"],
                "/memory"
            ),
            ["We sell tea"]
        );
    }
}

#[tokio::test]
async fn a_user_id_narrows_as_the_header_does() {
    let app = App::start().await;
    let org = app.org("org").await;
    add(&org, "We sell tea", json!({"agent_id": "bot"})).await;
    for user in ["ana", "ben"] {
        add(
            &org,
            &format!("{user} likes tea"),
            json!({"user_id": user, "agent_id": "bot"}),
        )
        .await;
    }
    let search = json!({"query": "Who likes tea?", "filters": {"user_id": "ana"}});
    assert_eq!(
        column(
            &org.rest("POST /v3/memories/search/", search.clone())
                .await
                .ok()["results"],
            "/memory"
        ),
        ["ana likes tea", "We sell tea"]
    );
    org.acting_for("ben")
        .rest("POST /v3/memories/search/", search)
        .await
        .refuses(403, "bound to another");
    try_add(&org.acting_for("ben"), "Hello", json!({"user_id": "ana"}))
        .await
        .refuses(403, "bound to another");
    org.rest("DELETE /v1/memories/?user_id=ana", Value::Null)
        .await
        .ok();
    assert_eq!(stored(&app).await, json!(["We sell tea", "ben likes tea"]));
}

#[tokio::test]
async fn pages_cover_a_list_once() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let mut ids = org
        .acting_for("ana")
        .remember_many(
            &agent,
            (0..7).map(|n| json!({"content": format!("Note {n}")})),
        )
        .await;
    ids.reverse();
    for size in [1, 3, 7, 1000] {
        let (mut next, mut seen) = (json!(format!("/v3/memories/?page_size={size}")), Vec::new());
        while let Some(path) = next.as_str() {
            let page = org
                .rest(
                    &format!("POST {path}"),
                    json!({"filters": {"user_id": "ana"}}),
                )
                .await
                .ok();
            assert_eq!(
                (&page["count"], page["previous"].is_null()),
                (&json!(7), seen.is_empty())
            );
            seen.extend(column(&page["results"], "/id"));
            next = page["next"].clone();
        }
        assert_eq!(seen, ids);
    }
    let past = org
        .rest(
            "POST /v3/memories/?page=9",
            json!({"filters": {"user_id": "ana"}}),
        )
        .await
        .ok();
    assert_eq!((&past["count"], &past["results"]), (&json!(7), &json!([])));
    add(&org, "Hello", json!({"user_id": "ben"})).await;
    for (page, names) in [(1, &["agent", "default", "ana"][..]), (2, &["ben"])] {
        let entities = org
            .rest(
                &format!("GET /v1/entities/?page={page}&page_size=3"),
                Value::Null,
            )
            .await
            .ok();
        assert_eq!(
            (column(&entities["results"], "/name"), &entities["count"]),
            (
                names.iter().map(|name| name.to_string()).collect(),
                &json!(4)
            )
        );
    }
}

#[tokio::test]
async fn no_argument_is_silently_ignored() {
    let app = App::start().await;
    let org = app.org("org").await;
    let id = add(&org, "Likes tea", json!({"user_id": "ana"})).await;
    let (memory, ana, turn) = (
        format!("/v1/memories/{id}/"),
        json!({"user_id": "ana"}),
        json!({"role": "user", "content": "Hi"}),
    );
    for (line, body, cause) in [
        (
            "POST /v3/memories/add/",
            json!({"messages": [turn], "user_id": "ana", "custom_instructions": "x"}),
            "custom_instructions",
        ),
        (
            "POST /v3/memories/add/",
            json!({"messages": [turn], "user_id": "ana", "app_id": "x"}),
            "app_id",
        ),
        (
            "POST /v3/memories/add/",
            json!({"messages": [{"role": "user", "content": {"type": "image_url"}}], "user_id": "ana"}),
            "messages[0].content",
        ),
        (
            "POST /v3/memories/add/",
            json!({"messages": [{"role": "user", "content": "Hi", "files": [1]}], "user_id": "ana"}),
            "messages[0].files",
        ),
        (
            "POST /v3/memories/search/",
            json!({"query": "x", "filters": ana, "rerank": true}),
            "rerank",
        ),
        (
            "POST /v3/memories/search/",
            json!({"query": "x", "filters": ana, "reference_date": 1}),
            "reference_date",
        ),
        (
            "POST /v3/memories/",
            json!({"filters": ana, "show_expired": true}),
            "show_expired",
        ),
        (
            "POST /v3/memories/",
            json!({"filters": ana, "keywords": "x"}),
            "keywords",
        ),
        (
            "POST /v3/memories/",
            json!({"filters": ana, "fields": ["hash"]}),
            "fields: hash",
        ),
        (&format!("GET {memory}?user_id=ben"), Value::Null, "user_id"),
        (
            &format!("DELETE {memory}?user_id=ben"),
            Value::Null,
            "user_id",
        ),
        (
            &format!("PUT {memory}"),
            json!({"text": "x", "timestamp": 1}),
            "timestamp",
        ),
        (
            "DELETE /v1/memories/?user_id=ana&org_id=x",
            Value::Null,
            "org_id",
        ),
        (
            "DELETE /v2/entities/app/x/",
            Value::Null,
            "this type of entity",
        ),
        (
            "POST /v1/feedback/",
            json!({"memory_id": id, "feedback": "POSITIVE", "feedback_reason": "x"}),
            "feedback_reason",
        ),
    ] {
        org.rest(line, body)
            .await
            .refuses(400, &format!("{cause}: not supported"));
    }
    org.rest("DELETE /v1/memories/?user_id=ben&user_id=ana", Value::Null)
        .await
        .refuses(400, "more than once");
    org.rest("GET /api/v1/webhooks/projects/x/", Value::Null)
        .await
        .refuses(400, "GET /api/v1/webhooks: not supported");
    let inexact =
        r#"{"user_id": "ana", "messages": [], "metadata": {"n": 123456789012345678901234567890}}"#;
    org.request(
        axum::http::Request::post("/v3/memories/add/").header("content-type", "application/json"),
        inexact,
    )
    .await
    .refuses(400, "too many digits");
    assert_eq!(stored(&app).await, json!(["Likes tea"]));
}

#[tokio::test]
async fn a_batch_that_stops_says_how_far_it_came() {
    let app = App::start().await;
    let org = app.org("org").await;
    let (one, two) = (
        add(&org, "One", json!({"user_id": "ana"})).await,
        add(&org, "Two", json!({"user_id": "ana"})).await,
    );
    let batch = json!({"memories": [{"memory_id": one, "text": "Uno"}, {"memory_id": uuid::Uuid::nil(), "text": "x"}, {"memory_id": two, "text": "Dos"}]});
    org.rest("PUT /v1/batch/", batch).await.refuses(
        404,
        "memories[1].memory_id: no such memory; the 1 before it were updated",
    );
    assert_eq!(stored(&app).await, json!(["Two", "Uno"]));
}

#[tokio::test]
async fn a_vote_can_be_withdrawn() {
    let app = App::start().await;
    let org = app.org("org").await;
    let id = add(&org, "Likes tea", json!({"user_id": "ana"})).await;
    for (feedback, votes) in [
        (json!("POSITIVE"), [1, 0]),
        (json!("VERY_NEGATIVE"), [0, 1]),
        (Value::Null, [0, 0]),
    ] {
        org.rest(
            "POST /v1/feedback/",
            json!({"memory_id": id, "feedback": feedback}),
        )
        .await
        .ok();
        assert_eq!(
            app.value("SELECT ARRAY[helpful_votes, unhelpful_votes] FROM memories")
                .await,
            json!(votes)
        );
    }
}

#[tokio::test]
async fn deleting_a_user_is_an_erasure() {
    let app = App::start().await;
    let org = app.org("org").await;
    add(&org, "Likes swordfish", json!({"user_id": "ana/ü ?"})).await;
    let line = "DELETE /v2/entities/user/ana%2F%C3%BC%20%3F/";
    app.key(&org, &["memory:read", "memory:delete"], None, None)
        .await
        .rest(line, Value::Null)
        .await
        .refuses(403, "memory:erase");
    assert_eq!(
        org.rest(line, Value::Null).await.ok()["receipt"]["memories"],
        1
    );
    for trace in ["swordfish", "ana/ü"] {
        assert_eq!(app.tables_holding(trace).await, [""; 0]);
    }
}

#[tokio::test]
async fn what_is_added_for_a_run_alone_reaches_no_user() {
    let app = App::start().await;
    let org = app.org("org").await;
    for run in ["monday", "tuesday"] {
        add(&org, &format!("Tea on {run}"), json!({"run_id": run})).await;
    }
    let search = async |filters: Value| {
        org.rest(
            "POST /v3/memories/search/",
            json!({"query": "tea on monday", "filters": filters}),
        )
        .await
    };
    assert_eq!(
        search(json!({"user_id": "ben"})).await.ok()["results"],
        json!([])
    );
    search(json!({"user_id": "mem0-run:monday"}))
        .await
        .refuses(400, "must not begin");
    let found = search(json!({"run_id": "monday"})).await.ok();
    assert_eq!(
        (
            column(&found["results"], "/memory"),
            &found["results"][0]["user_id"]
        ),
        (vec!["Tea on monday".into()], &Value::Null)
    );
    assert_eq!(
        column(
            &search(json!({"run_id": ["monday", "tuesday"]})).await.ok()["results"],
            "/run_id"
        ),
        ["monday", "tuesday"]
    );
    assert_eq!(
        column(
            &org.rest("GET /v1/entities/", Value::Null).await.ok()["results"],
            "/type"
        ),
        ["agent", "run", "run"]
    );
    org.rest("DELETE /v1/memories/?run_id=monday", Value::Null)
        .await
        .ok();
    assert_eq!(stored(&app).await, json!(["Tea on tuesday"]));
}
