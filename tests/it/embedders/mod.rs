//! The gateway and `memward reembed` with an OpenAI-compatible service on loopback.

mod gateway;
mod reembed;

use axum::response::{IntoResponse, Response};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use memward::embed::{Embedder, RemoteSettings};
use tokio::net::TcpListener;

use crate::support::{Database, Value, json, memward};

const MODEL: &str = "letters";

/// Embeds a text as the counts of its bytes, and answers in reverse order.
#[derive(Clone)]
struct Service {
    url: String,
    dimension: usize,
    state: Arc<Mutex<Log>>,
    /// No request is answered while a test holds this.
    pause: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Log {
    received: Vec<String>,
    /// Answered, one each, to the next requests.
    refusals: Vec<StatusCode>,
    retry_after: u64,
    /// A request with this text in it gets this answer.
    poison: Option<(&'static str, StatusCode)>,
}

impl Service {
    async fn start(dimension: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            dimension,
            state: Arc::default(),
            pause: Arc::default(),
        };
        let router = Router::new()
            .route("/v1/embeddings", post(answer))
            .with_state(service.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        service
    }

    fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.state.lock().unwrap()
    }

    fn embedder(&self) -> Embedder {
        Embedder::remote(RemoteSettings {
            url: self.url.parse().unwrap(),
            model: MODEL.into(),
            api_key: None,
            dimension: self.dimension,
            timeout: Duration::from_secs(30),
            dialect: Default::default(),
        })
        .unwrap()
    }

    /// Runs `memward reembed` to this service's model.
    async fn reembed(&self, database: &Database) -> Result<String, String> {
        let dimension = self.dimension.to_string();
        let flags = [
            "--embedding-url",
            &self.url,
            "--embedding-model",
            MODEL,
            "--embedding-dimension",
            &dimension,
        ];
        reembed(&database.owner_url, &flags).await
    }
}

/// What the command printed, if it succeeded, and otherwise its error.
async fn reembed(admin_url: &str, flags: &[&str]) -> Result<String, String> {
    let mut command = memward(&["reembed", "--admin-database-url", admin_url]);
    // Nothing listens there, so a text that went to the proxy would fail.
    command
        .env("HTTP_PROXY", "http://127.0.0.1:0")
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let output = command.args(flags).output().await.unwrap();
    if output.status.success() {
        Ok(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

async fn answer(
    State(service): State<Service>,
    Json(body): Json<Value>,
) -> Result<Json<Value>, Response> {
    let texts: Vec<String> = serde_json::from_value(body["input"].clone()).unwrap();
    service.log().received.extend(texts.clone());
    drop(service.pause.lock().await);
    let mut log = service.log();
    if let Some((poison, status)) = log.poison
        && texts.iter().any(|text| text == poison)
    {
        return Err(status.into_response());
    }
    if let Some(status) = log.refusals.pop() {
        return Err((status, [("retry-after", log.retry_after.to_string())]).into_response());
    }
    let item = |(index, text): (usize, &String)| {
        let mut counts = vec![0; service.dimension];
        text.bytes()
            .for_each(|byte| counts[usize::from(byte) % service.dimension] += 1);
        json!({"index": index, "embedding": counts})
    };
    let data: Vec<_> = texts.iter().enumerate().rev().map(item).collect();
    Ok(Json(json!({"data": data})))
}
