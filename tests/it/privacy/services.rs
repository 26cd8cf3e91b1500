//! An embedder and a Presidio analyzer on loopback, which note what they are sent.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use memward::{
    embed::{Embedder, RemoteSettings},
    pii::Analyzer,
};
use tokio::{net::TcpListener, sync::RwLock};

use crate::support::{App, Options, Value, eventually, json, text, vector};

/// What the analyzer knows. Like the real model, it can take a placeholder for a name.
const ENTITIES: [(&str, &str); 4] = [
    ("Zoë Ångström", "PERSON"),
    ("Wombat", "PERSON"),
    ("REDACTED", "PERSON"),
    ("Málaga", "LOCATION"),
];

#[derive(Default)]
pub struct Service {
    heard: Mutex<Vec<String>>,
    is_down: AtomicBool,
    /// While this is locked for writing, answers wait.
    pub gate: RwLock<()>,
}

impl Service {
    pub fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    pub fn has_heard(&self, part: &str) -> bool {
        self.heard().iter().any(|text| text.contains(part))
    }

    pub async fn until_heard(&self, part: &str) {
        eventually("the service is called", async || self.has_heard(part)).await;
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::SeqCst);
    }

    async fn answer(&self, texts: Vec<String>, answer: Value) -> Result<Json<Value>, StatusCode> {
        self.heard.lock().unwrap().extend(texts);
        drop(self.gate.read().await);

        if self.is_down.load(Ordering::SeqCst) {
            Err(StatusCode::SERVICE_UNAVAILABLE)
        } else {
            Ok(Json(answer))
        }
    }
}

async fn embed(
    State(service): State<Arc<Service>>,
    Json(question): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let texts: Vec<String> = question["input"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();
    let item = |(index, text): (usize, &String)| json!({"index": index, "embedding": vector(text.len() as u64)});
    let data: Value = texts.iter().enumerate().map(item).collect();
    service.answer(texts, json!({"data": data})).await
}

async fn analyze(
    State(service): State<Arc<Service>>,
    Json(question): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let (text, mut found) = (text(&question["text"]), Vec::new());
    for (name, kind) in ENTITIES {
        for (at, _) in text.match_indices(name) {
            let start = text[..at].chars().count();
            found.push(json!({"entity_type": kind, "start": start, "end": start + name.chars().count(), "score": 0.85}));
        }
    }
    service.answer(vec![text], json!(found)).await
}

pub struct Services {
    pub embedder: Arc<Service>,
    pub analyzer: Arc<Service>,
    url: String,
}

impl Services {
    /// A gateway that uses them. It has one connection, so nothing else could run if a call held it.
    pub async fn start() -> (App, Self) {
        let (embedder, analyzer) = (Arc::<Service>::default(), Arc::<Service>::default());
        let router = Router::new()
            .route("/embeddings", post(embed).with_state(embedder.clone()))
            .route("/analyze", post(analyze).with_state(analyzer.clone()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        let services = Self {
            embedder,
            analyzer,
            url,
        };
        (App::with(services.options()).await, services)
    }

    pub fn options(&self) -> Options {
        let embedder = Embedder::remote(RemoteSettings {
            url: self.url.parse().unwrap(),
            model: Embedder::BUILTIN_MODEL.into(),
            dimension: Embedder::BUILTIN_DIMENSION,
            api_key: None,
            timeout: Duration::from_secs(60),
            dialect: Default::default(),
        });
        Options {
            pool_size: Some(1),
            embedder: Some(embedder.unwrap()),
            analyzer: Analyzer::at(&self.url, "en").unwrap(),
            ..Options::default()
        }
    }
}
