//! What the search benchmarks share: a client for a running `memward dev`, and readers for the public data.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod data;

use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use memward::embed::Embedder;
use serde_json::{Value, json};

/// The arguments, without the flag that `cargo bench` adds.
pub fn arguments() -> Vec<String> {
    std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect()
}

fn folder(variable: &str, default: Option<PathBuf>) -> Result<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from);
    set.or_else(|| Some(default?.join("memward")))
        .with_context(|| format!("set {variable}"))
}

/// The data folder of the `memward dev` under test.
pub fn data_dir() -> Result<PathBuf> {
    folder("MEMWARD_DATA_DIR", dirs::data_dir())
}

/// One field of its `dev.json`.
pub fn dev(field: &str) -> Result<String> {
    let file = std::fs::read(data_dir()?.join("dev.json"))
        .context("no dev.json: start `memward dev` first")?;
    Ok(serde_json::from_slice::<Value>(&file)?[field]
        .as_str()
        .with_context(|| format!("dev.json has no {field}"))?
        .to_owned())
}

/// The built-in model.
pub async fn embedder() -> Result<Embedder> {
    let cache = folder("MEMWARD_CACHE_DIR", dirs::cache_dir())?;
    Embedder::builtin(&cache.join("models").join(Embedder::BUILTIN_MODEL)).await
}

/// Its vector for each text.
pub async fn embed(texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
    let embedder = embedder().await?;
    let mut vectors = Vec::new();
    for batch in texts.chunks(100) {
        let embedded = embedder
            .embed_documents(uuid::Uuid::nil(), batch.to_vec())
            .await?;
        vectors.extend(embedded.iter().map(|vector| vector.as_slice().to_vec()));
    }
    Ok(vectors)
}

/// One org's connection to the gateway.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    pub key: String,
    /// Sent as `Memward-Actor`.
    pub actor: Option<String>,
}

impl Client {
    pub fn new(key: &str) -> Result<Self> {
        Ok(Self {
            http: reqwest::Client::builder().no_proxy().build()?,
            url: dev("url")?,
            key: key.to_owned(),
            actor: None,
        })
    }

    /// A client for a new org. `MEMWARD_BIN` names the binary of another version under test.
    pub fn create_org(name: &str) -> Result<Self> {
        let made = Command::new(
            std::env::var_os("MEMWARD_BIN").unwrap_or(env!("CARGO_BIN_EXE_memward").into()),
        )
        .args(["org", "create", name, "--json"])
        .output()?;
        ensure!(
            made.status.success(),
            "{}",
            String::from_utf8_lossy(&made.stderr)
        );
        Self::new(
            serde_json::from_slice::<Value>(&made.stdout)?["apiKey"]
                .as_str()
                .context("no key was printed")?,
        )
    }

    /// The operation's data, and the time from sending it to having the reply's last byte.
    async fn send(&self, query: &str, variables: Value) -> Result<(Value, Duration)> {
        let mut request = self
            .http
            .post(&self.url)
            .bearer_auth(&self.key)
            .json(&json!({"query": query, "variables": variables}));
        if let Some(actor) = &self.actor {
            request = request.header("Memward-Actor", actor);
        }
        let sent = Instant::now();
        let body = request.send().await?.bytes().await?;
        let took = sent.elapsed();
        let mut reply: Value = serde_json::from_slice(&body)?;
        ensure!(reply["errors"].is_null(), "{}", reply["errors"]);
        Ok((reply["data"].take(), took))
    }

    /// The new agent's id.
    pub async fn create_agent(&self, name: &str) -> Result<Value> {
        let query = "mutation($name: String!) { createAgent(input: {name: $name}) { id } }";
        Ok(self.send(query, json!({"name": name})).await?.0["createAgent"]["id"].take())
    }

    pub async fn remember(&self, inputs: &[Value]) -> Result<()> {
        for batch in inputs.chunks(100) {
            self.send("mutation($inputs: [RememberInput!]!) { rememberMany(inputs: $inputs) { duplicate } }", json!({"inputs": batch})).await?;
        }
        Ok(())
    }

    /// The number that each memory in a recall's text has as `row`, and the text's tokens.
    pub async fn recall(&self, input: Value) -> Result<(Vec<usize>, f64)> {
        let query = "query($input: RecallInput!) { recall(input: $input) { tokens memories { metadata } } }";
        let recalled = &self.send(query, json!({"input": input})).await?.0["recall"];
        let rows = recalled["memories"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|memory| Some(memory["metadata"]["row"].as_u64()? as usize));
        Ok((
            rows.collect::<Option<_>>()
                .context("a memory is not one of the benchmark's")?,
            recalled["tokens"].as_f64().unwrap_or_default(),
        ))
    }

    /// The number that each hit has as `row` in its metadata, their scores, and how long the search took.
    pub async fn search(&self, input: Value) -> Result<(Vec<usize>, Vec<f64>, Duration)> {
        let query = "query($input: SearchInput!) { search(input: $input) { score memory { id content metadata } } }";
        let (data, took) = self.send(query, json!({"input": input})).await?;
        let rows = data["search"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|hit| Some(hit["memory"]["metadata"]["row"].as_u64()? as usize));
        Ok((
            rows.collect::<Option<_>>()
                .context("a hit is not one of the benchmark's memories")?,
            data["search"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|hit| hit["score"].as_f64())
                .collect(),
            took,
        ))
    }
}

pub fn median_ms(times: impl IntoIterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times
        .get(times.len() / 2)
        .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
}
