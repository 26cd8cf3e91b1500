//! An org that calls whichever gateways are up, over real connections.

use std::sync::{Arc, Mutex};

use crate::support::{Value, eventually, json, text, vector};

/// What a caller may be told during a fault, or on a machine that is very busy.
const PASSING: [&str; 3] = ["UNAVAILABLE", "RATE_LIMITED", "LIMIT_EXCEEDED"];

/// Takes the place of a load balancer: the gateways' addresses, which get requests in turn.
#[derive(Clone)]
pub struct Balancer {
    pub http: reqwest::Client,
    addresses: Arc<Mutex<Vec<String>>>,
}

impl Balancer {
    pub fn new() -> Self {
        Self {
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            addresses: Arc::default(),
        }
    }

    pub fn add(&self, address: &str) {
        self.addresses.lock().unwrap().push(address.into());
    }

    pub fn remove(&self, address: &str) {
        self.addresses.lock().unwrap().retain(|had| had != address);
    }

    fn next(&self) -> Option<String> {
        let mut addresses = self.addresses.lock().unwrap();
        let next = addresses.pop()?;
        addresses.insert(0, next.clone());
        Some(next)
    }
}

#[derive(Clone)]
pub struct Tenant {
    pub org: String,
    pub key: String,
    /// Holds what the writers store, and nothing else.
    pub agent: String,
    pub balancer: Balancer,
}

impl Tenant {
    /// The body of one gateway's answer, if a whole one came.
    pub async fn send_to(&self, address: &str, query: &str, variables: &Value) -> Option<Value> {
        let request = self.balancer.http.post(format!("http://{address}/graphql"));
        let body = json!({"query": query, "variables": variables});
        let response = request.bearer_auth(&self.key).json(&body).send().await;
        response.ok()?.json().await.ok()
    }

    pub async fn send(&self, query: &str, variables: &Value) -> Option<Value> {
        self.send_to(&self.balancer.next()?, query, variables).await
    }

    /// The data, if this one attempt was acknowledged.
    pub async fn attempt(&self, query: &str, variables: &Value) -> Option<Value> {
        acknowledged(self.send(query, variables).await?)
    }

    /// The data of an operation that is safe to repeat until it succeeds.
    pub async fn ask(&self, query: &str, variables: Value) -> Value {
        let mut data = None;
        eventually(&format!("{query} succeeds"), async || {
            data = self.attempt(query, &variables).await;
            data.is_some()
        })
        .await;
        data.unwrap()
    }

    pub async fn create_agent(&self) -> String {
        let create = "mutation($name: String!) { createAgent(input: {name: $name}) { id } }";
        let mut data = None;
        eventually("an agent is made", async || {
            let name = json!({"name": uuid::Uuid::new_v4()});
            data = self.attempt(create, &name).await;
            data.is_some()
        })
        .await;
        text(&data.unwrap()["createAgent"]["id"])
    }

    /// Stores a memory that no ledger knows of, under an agent of its own, and returns its id.
    pub async fn remember_aside(&self, content: &str) -> String {
        let input = json!({"agentId": self.create_agent().await, "content": content, "embedding": vector(0)});
        let remember =
            "mutation($input: RememberInput!) { remember(input: $input) { memory { id } } }";
        text(&self.ask(remember, json!({"input": input})).await["remember"]["memory"]["id"])
    }

    /// A memory's content, or null. A read by id goes through Redis.
    pub async fn content(&self, id: &str) -> Value {
        let read = "query($id: ID!) { memory(id: $id) { content } }";
        self.ask(read, json!({"id": id})).await["memory"]["content"].clone()
    }

    pub fn cache_key(&self, memory: &str) -> String {
        format!("{{{}}}:memory:{memory}", self.org)
    }
}

/// The first error's code, or "none".
pub fn code(body: &Value) -> &str {
    let code = &body["errors"][0]["extensions"]["code"];
    code.as_str().unwrap_or("none")
}

/// The data of an answer with no errors. An error that no fault excuses fails the test.
pub fn acknowledged(mut body: Value) -> Option<Value> {
    if body.get("errors").is_none() {
        return Some(body["data"].take());
    }
    assert!(PASSING.contains(&code(&body)), "{body}");
    None
}
