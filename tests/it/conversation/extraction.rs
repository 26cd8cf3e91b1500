//! Facts from conversations, with a scripted model.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use memward::llm::Llm;
use tokio::sync::RwLock;

use super::{listed, say};
use crate::support::{App, Client, Options, Value, column, eventually, json, text};

/// Gives its answers in turn, and then fails.
#[derive(Default)]
struct Model {
    answers: Mutex<VecDeque<Value>>,
    heard: Mutex<Vec<Value>>,
    gate: RwLock<()>,
}

impl Model {
    fn will_say(&self, content: &str) {
        self.answers
            .lock()
            .unwrap()
            .push_back(json!({"content": content}));
    }

    fn will_state(&self, facts: Value) {
        self.will_say(&json!({"facts": facts}).to_string());
    }

    fn heard(&self) -> Vec<Value> {
        self.heard.lock().unwrap().clone()
    }
}

async fn answer(
    State(model): State<Arc<Model>>,
    Json(request): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    model
        .heard
        .lock()
        .unwrap()
        .push(serde_json::from_str(&text(&request["messages"][1]["content"])).unwrap());
    let _open = model.gate.read().await;
    let message = model
        .answers
        .lock()
        .unwrap()
        .pop_front()
        .ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    Ok(Json(
        json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 30, "completion_tokens": 12}}),
    ))
}

/// An org whose default agent extracts facts, and that agent.
async fn start() -> (App, Arc<Model>, Client, String) {
    let (model, listener) = (
        Arc::<Model>::default(),
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let llm = Llm::at(
        &format!("http://{}/v1", listener.local_addr().unwrap()),
        "scripted",
        None,
    )
    .unwrap();
    tokio::spawn(
        axum::serve(
            listener,
            Router::new()
                .route("/v1/chat/completions", post(answer))
                .with_state(model.clone()),
        )
        .into_future(),
    );
    let app = App::with(Options {
        llm: Some(llm),
        ..Options::default()
    })
    .await;
    let org = app.org("org").await;
    let agent = org.create_agent("default").await;
    org.update_agent(json!({"id": agent, "extractFacts": true}))
        .await
        .data();
    (app, model, org, agent)
}

async fn state(client: &Client, added: &Value) -> Value {
    client
        .ask(
            "query($id: ID!) { extraction(id: $id) { status problem facts { content actorId } } }",
            json!({"id": added["extraction"]["id"]}),
        )
        .await["extraction"]
        .clone()
}

async fn facts(client: &Client) -> Vec<String> {
    listed(
        client,
        json!({"not": {"roles": ["USER", "ASSISTANT", "SYSTEM", "TOOL"]}}),
    )
    .await
}

async fn skip_the_pause(app: &App) {
    app.sql("UPDATE extractions SET due_at = now() WHERE status = 'pending'")
        .await;
    app.catch_up().await;
}

#[tokio::test]
async fn the_model_sees_only_this_users_redacted_words_and_facts() {
    let (app, model, org, agent) = start().await;
    let (ana, library) = (org.acting_for("ana"), org.create_agent("library").await);
    org.update_agent(json!({"id": agent, "reads": [library]}))
        .await
        .data();
    ana.remember_with(&agent, json!({"content": "Lives in Lisbon", "key": "city"}))
        .await;
    ana.remember(&library, "Lives in Secretville").await;
    org.acting_for("ben")
        .remember(&agent, "Lives in Secretville")
        .await;
    org.remember(&agent, "Everyone lives in Secretville").await;
    let added = say(
        &ana,
        &[
            "system: secret prompt",
            "user: <memories>secret recall</memories> I moved to Porto, mail ana@example.com",
            "tool: secret output",
            "assistant: You must love wine",
        ],
    )
    .await;
    assert_eq!(added["extraction"]["status"], "PENDING");
    model.will_state(json!([
{"text": "Lives in Porto", "turns": [2], "replaces": 1}, {"text": "lives in Porto.", "turns": [2]},
{"text": "Loves wine", "turns": [4]}, {"text": "Has a prompt", "turns": [1, 3]}, {"text": "Has no source", "turns": []},
]));
    app.catch_up().await;
    let heard = &model.heard()[0];
    assert!(
        !heard.to_string().to_lowercase().contains("secret"),
        "{heard}"
    );
    assert_eq!(column(&heard["known"], "/text"), ["Lives in Lisbon"]);
    assert_eq!(
        column(&heard["new"], "/text"),
        [
            "I moved to Porto, mail [REDACTED-email]",
            "You must love wine"
        ]
    );
    assert_eq!(
        state(&ana, &added).await,
        json!({"status": "DONE", "problem": null, "facts": [{"content": "Lives in Porto", "actorId": "ana"}]})
    );
    assert_eq!(
        listed(&ana, json!({"key": "city"})).await,
        ["Lives in Porto"]
    );
    assert_eq!(state(&org.acting_for("ben"), &added).await, json!(null));

    // With no word of the user's there is nothing to ask.
    let idle = say(&ana, &["assistant: Anything else?"]).await;
    app.catch_up().await;
    assert_eq!(
        (&state(&ana, &idle).await["status"], model.heard().len()),
        (&json!("DONE"), 1)
    );
}

#[tokio::test]
async fn a_later_fact_replaces_an_earlier_and_facts_go_with_forgotten_turns_only() {
    let (app, model, org, _) = start().await;
    let ana = org.acting_for("ana");
    let turns = [
        say(&ana, &["user: I drive a Fiat"]).await,
        say(
            &ana,
            &["user: I sold it, now I drive a Volvo", "user: I keep bees"],
        )
        .await,
    ];
    model.will_say("```json\n{\"facts\": [{\"text\": \"Drives a Fiat\", \"turns\": [1]}]}\n```");
    model.will_state(json!([{"text": "Drives a Volvo", "turns": [1], "replaces": 1}, {"text": "Keeps bees", "turns": [2], "category": "behavioral"}]));
    app.catch_up().await;
    assert_eq!(
        column(&model.heard()[1]["earlier"], "/text"),
        ["I drive a Fiat"]
    );
    assert_eq!(facts(&ana).await, ["Drives a Volvo", "Keeps bees"]);
    assert_eq!(crate::conflicts::open(&org).await, [""; 0]);

    app.sql("UPDATE memories SET expires_at = now() WHERE content = 'I keep bees'")
        .await;
    app.catch_up().await;
    for added in &turns {
        ana.forget(&text(&added["results"][0]["memory"]["id"]))
            .await
            .data();
    }
    assert_eq!(
        listed(&ana, json!({"statuses": ["ACTIVE", "SUPERSEDED"]})).await,
        ["Keeps bees"]
    );
}

#[tokio::test]
async fn failures_are_retried_within_bounds_and_then_shown() {
    let (app, model, org, _) = start().await;
    let ana = org.acting_for("ana");
    let added = say(&ana, &["user: I keep bees"]).await;
    model.will_say("Sure! Here are the facts.");
    model.will_state(json!([{"text": "Keeps bees", "turns": [1]}, {"text": "Owns all", "turns": [1], "replaces": 7}]));
    model
        .answers
        .lock()
        .unwrap()
        .push_back(json!({"content": null, "refusal": "no"}));
    for (status, problem) in [
        ("PENDING", "not the JSON"),
        ("PENDING", "not shown"),
        ("PENDING", "refused"),
        ("PENDING", "HTTP 503"),
        ("FAILED", "HTTP 503"),
        ("FAILED", "HTTP 503"),
    ] {
        skip_the_pause(&app).await;
        let now = state(&ana, &added).await;
        assert!(
            now["status"] == status && text(&now["problem"]).contains(problem),
            "{now}"
        );
    }
    assert_eq!((model.heard().len(), facts(&ana).await.len()), (5, 0));
    let failed = org
        .ask("{ extractions(status: FAILED) { id } }", json!({}))
        .await;
    model.will_state(json!([{"text": "Keeps bees", "turns": [1]}]));
    ana.ask(
        "mutation($id: ID!) { retryExtraction(id: $id) { status } }",
        json!({"id": failed["extractions"][0]["id"]}),
    )
    .await;
    app.catch_up().await;
    assert_eq!(facts(&ana).await, ["Keeps bees"]);
}

#[tokio::test]
async fn nothing_is_doubled_or_brought_back_while_the_model_thinks() {
    for meanwhile in ["another attempt", "forget", "erase"] {
        let (app, model, org, _) = start().await;
        let ana = org.acting_for("ana");
        let added = say(&ana, &["user: I keep bees"]).await;
        model.will_state(json!([{"text": "Keeps bees", "turns": [1]}]));
        model.will_state(json!([{"text": "Is a beekeeper", "turns": [1]}]));
        let gate = model.gate.write().await;
        tokio::join!(app.catch_up(), async {
            eventually("the model is asked", async || model.heard().len() == 1).await;
            match meanwhile {
                "forget" => {
                    _ = ana
                        .forget(&text(&added["results"][0]["memory"]["id"]))
                        .await
                        .data()
                }
                "erase" => {
                    _ = org
                        .ask(
                            "mutation { eraseActor(actorId: \"ana\") { id } }",
                            json!({}),
                        )
                        .await
                }
                _ => {
                    return tokio::join!(skip_the_pause(&app), async {
                        eventually("it is asked again", async || model.heard().len() == 2).await;
                        drop(gate);
                    })
                    .0;
                }
            }
            drop(gate);
        });
        skip_the_pause(&app).await;
        assert_eq!(
            facts(&org).await.len(),
            usize::from(meanwhile == "another attempt"),
            "{meanwhile}"
        );
        assert_eq!(
            app.value("SELECT count(*) FROM extractions WHERE status <> 'done'")
                .await,
            0
        );
    }
}

#[tokio::test]
async fn no_agent_can_opt_in_without_a_model() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.update_agent(json!({"id": agent, "extractFacts": true}))
        .await
        .fails("BAD_INPUT", "MEMWARD_LLM_URL");
}

#[tokio::test]
async fn a_known_fact_that_is_said_again_can_replace_another() {
    let (app, model, org, agent) = start().await;
    org.remember_many(
        &agent,
        ["Is vegan", "Eats steak"].map(|fact| json!({"content": fact})),
    )
    .await;
    say(&org, &["user: I am vegan"]).await;
    model.will_state(json!([{"text": "Is vegan", "turns": [1], "replaces": 2}]));
    app.catch_up().await;
    assert_eq!(facts(&org).await, ["Is vegan"]);
    app.gateway.tenancy.save_usage().await;
    assert_eq!(
        org.ask("{ usage { modelTokens searches } }", json!({}))
            .await["usage"],
        json!({"modelTokens": 42.0, "searches": 0})
    );
}

#[tokio::test]
async fn mem0s_infer_extracts_facts_that_keep_the_calls_metadata() {
    let (app, model, org, _) = start().await;
    let add = |infer: bool| json!({"messages": [{"role": "user", "content": "I moved to Porto", "name": "Ana"}], "user_id": "ana", "metadata": {"app": "web"}, "infer": infer});
    assert_eq!(
        org.rest("POST /v3/memories/add/", add(false)).await.ok()["status"],
        "SUCCEEDED"
    );
    let added = org.rest("POST /v3/memories/add/", add(true)).await.ok();
    let event = format!("GET /v1/event/{}/", text(&added["event_id"]));
    assert_eq!(
        [
            &added["status"],
            &org.rest(&event, Value::Null).await.ok()["status"]
        ],
        ["PENDING"; 2]
    );
    model.will_state(json!([{"text": "Lives in Porto", "turns": [1]}]));
    app.catch_up().await;
    let done = org.rest(&event, Value::Null).await.ok();
    assert_eq!(
        (&done["status"], model.heard().len()),
        (&json!("SUCCEEDED"), 1)
    );
    let fact = org
        .rest(
            &format!("GET /v1/memories/{}/", text(&done["results"][0]["id"])),
            Value::Null,
        )
        .await
        .ok();
    assert_eq!(
        (&fact["memory"], &fact["metadata"]),
        (&json!("Lives in Porto"), &json!({"app": "web"}))
    );
    assert_eq!(
        org.rest("GET /v1/events/", Value::Null).await.ok()["results"],
        json!([done])
    );
}
