//! A caller, and what it was answered.

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderMap, Request, request::Builder},
};
use serde_json::{Value, json};
use tower::ServiceExt;
use uuid::Uuid;

use super::{column, text};

#[derive(Clone)]
pub struct Client {
    pub(super) router: Router,
    pub org: Uuid,
    pub key: String,
    /// Whether the credential or a header holds it to an actor.
    pub is_bound: bool,
    pub(super) headers: Vec<(&'static str, String)>,
    /// What the connection would say of this caller.
    pub peer: Option<memward::tenant::Peer>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Answer {
    /// The body of a call of mem0's API that must succeed.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    /// Asserts that a call of mem0's API failed for this cause.
    #[track_caller]
    pub fn refuses(&self, status: u16, cause: &str) {
        let detail = self.body["detail"].as_str().unwrap_or_default();
        assert!(
            self.status == status && detail.contains(cause),
            "wanted {status} with {cause:?}, got {} {}",
            self.status,
            self.body
        );
    }

    /// The data, which must have come with no errors.
    #[track_caller]
    pub fn data(&self) -> Value {
        assert!(
            self.status == 200 && self.body.get("errors").is_none(),
            "{} {}",
            self.status,
            self.body
        );
        self.body["data"].clone()
    }

    /// The first error's code, or "none".
    pub fn code(&self) -> &str {
        self.body["errors"][0]["extensions"]["code"]
            .as_str()
            .unwrap_or("none")
    }

    /// The first error's message.
    pub fn message(&self) -> &str {
        self.body["errors"][0]["message"]
            .as_str()
            .unwrap_or_default()
    }

    /// Asserts the first error's code, and that its message has `cause` in it.
    #[track_caller]
    pub fn fails(&self, code: &str, cause: &str) {
        assert!(
            self.code() == code && self.message().contains(cause),
            "wanted {code} with {cause:?}, got {}",
            self.body
        );
    }
}

impl Client {
    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client.is_bound |= name == "memward-actor";
        client
    }

    /// The same caller, at another gateway.
    pub fn through(&self, gateway: &super::App) -> Self {
        Self {
            router: gateway.client(self.org, "").router,
            ..self.clone()
        }
    }

    /// The same key, with each request bound to an end user.
    pub fn acting_for(&self, actor: &str) -> Self {
        self.with_header("memward-actor", actor)
    }

    /// Sends any request, with this caller's key and headers.
    pub async fn request(&self, request: Builder, body: impl Into<Body>) -> Answer {
        let request = request.header("authorization", format!("Bearer {}", self.key));
        let request = self.headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value.as_bytes())
        });
        let request = self
            .peer
            .iter()
            .fold(request, |request, peer| request.extension(peer.clone()));
        let (parts, body) = self
            .router
            .clone()
            .oneshot(request.body(body.into()).unwrap())
            .await
            .unwrap()
            .into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let body =
            serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
        Answer {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body,
        }
    }

    /// Posts a body as JSON, whatever it is.
    pub async fn post(&self, body: impl Into<Body>) -> Answer {
        self.request(
            Request::post("/graphql").header("content-type", "application/json"),
            body,
        )
        .await
    }

    pub async fn send(&self, query: &str, variables: Value) -> Answer {
        self.post(json!({"query": query, "variables": variables}).to_string())
            .await
    }

    /// The data of an operation that must succeed.
    pub async fn ask(&self, query: &str, variables: Value) -> Value {
        self.send(query, variables).await.data()
    }

    /// A JSON-RPC request to `/mcp`, as a client of a revision with sessions sends it.
    pub async fn rpc(&self, method: &str, params: Value) -> Answer {
        let request = Request::post("/mcp")
            .header("host", "memory.example.com")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2025-11-25");
        self.request(
            request,
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string(),
        )
        .await
    }

    /// A tool's structured result, or the text of its error.
    pub async fn tool(&self, name: &str, arguments: Value) -> Result<Value, String> {
        let answer = self
            .rpc("tools/call", json!({"name": name, "arguments": arguments}))
            .await;
        match &answer.body["result"] {
            Value::Null => Err(format!("{} {}", answer.status, answer.body)),
            result if result["isError"] == true => Err(text(&result["content"][0]["text"])),
            result => Ok(result["structuredContent"].clone()),
        }
    }

    /// A call of mem0's API, such as `GET /v1/ping/`. A null body is none.
    pub async fn rest(&self, line: &str, body: Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", "application/json");
        self.request(
            request,
            if body.is_null() {
                String::new()
            } else {
                body.to_string()
            },
        )
        .await
    }

    pub async fn create_agent(&self, name: &str) -> String {
        let create = "mutation($name: String!) { createAgent(input: {name: $name}) { id } }";
        text(&self.ask(create, json!({"name": name})).await["createAgent"]["id"])
    }

    /// A `RememberInput` for this agent, shared unless it or the caller names an actor.
    fn input(&self, agent: &str, mut input: Value) -> Value {
        input["agentId"] = agent.into();
        if input.get("actorId").is_none() && !self.is_bound {
            input["shared"] = true.into();
        }
        input
    }

    /// Sends `remember`, whose result is under `remember`.
    pub async fn try_remember(&self, agent: &str, input: Value) -> Answer {
        let input = self.input(agent, input);
        let remember = "mutation($input: RememberInput!) { remember(input: $input) {
            duplicate quarantined redactions memory { id content actorId tags metadata redactions category } } }";
        self.send(remember, json!({"input": input})).await
    }

    /// Stores a memory and returns its id.
    pub async fn remember_with(&self, agent: &str, input: Value) -> String {
        text(&self.try_remember(agent, input).await.data()["remember"]["memory"]["id"])
    }

    pub async fn remember(&self, agent: &str, content: &str) -> String {
        self.remember_with(agent, json!({"content": content})).await
    }

    pub async fn try_remember_many(
        &self,
        agent: &str,
        inputs: impl IntoIterator<Item = Value>,
    ) -> Answer {
        let with_agent = |input| self.input(agent, input);
        let remember = "mutation($inputs: [RememberInput!]!) { rememberMany(inputs: $inputs) { duplicate memory { id } } }";
        self.send(
            remember,
            json!({"inputs": inputs.into_iter().map(with_agent).collect::<Vec<_>>()}),
        )
        .await
    }

    /// Stores up to 100 memories and returns their ids.
    pub async fn remember_many(
        &self,
        agent: &str,
        inputs: impl IntoIterator<Item = Value>,
    ) -> Vec<String> {
        column(
            &self.try_remember_many(agent, inputs).await.data()["rememberMany"],
            "/memory/id",
        )
    }

    /// Sends `putDocument`, whose result is under `putDocument`.
    pub async fn put_document(&self, input: Value) -> Answer {
        self.send("mutation($input: PutDocumentInput!) { putDocument(input: $input) { id name passageCount } }", json!({"input": input})).await
    }

    /// Sends `updateAgent`, whose result is under `updateAgent`.
    pub async fn update_agent(&self, input: Value) -> Answer {
        self.send("mutation($input: UpdateAgentInput!) { updateAgent(input: $input) { reads { name } retentionDays extractFacts } }", json!({"input": input})).await
    }

    pub async fn relate(&self, source: &str, target: &str) -> Answer {
        let relate = "mutation($source: ID!, $target: ID!) { relate(input: {sourceId: $source, targetId: $target, kind: DERIVED_FROM}) { kind } }";
        self.send(relate, json!({"source": source, "target": target}))
            .await
    }

    pub async fn forget(&self, id: &str) -> Answer {
        self.send("mutation($id: ID!) { forget(id: $id) }", json!({"id": id}))
            .await
    }

    /// Sends `updateMemory`, whose result is under `updateMemory`.
    pub async fn update(&self, id: &str, mut input: Value) -> Answer {
        input["id"] = id.into();
        let update = "mutation($input: UpdateMemoryInput!) { updateMemory(input: $input) { content tags metadata redactions revision expiresAt } }";
        self.send(update, json!({"input": input})).await
    }

    /// Some fields of one memory, or null.
    pub async fn memory(&self, id: &str, fields: &str) -> Value {
        self.ask(
            &format!("query($id: ID!) {{ memory(id: $id) {{ {fields} }} }}"),
            json!({"id": id}),
        )
        .await["memory"]
            .clone()
    }

    /// The contents of up to 100 memories, newest first.
    pub async fn list(&self, agent: &str, filter: Value) -> Vec<String> {
        let list = "query($agent: ID, $filter: MemoryFilter) { memories(agentId: $agent, filter: $filter, first: 100) { nodes { content } } }";
        column(
            &self
                .ask(list, json!({"agent": agent, "filter": filter}))
                .await["memories"]["nodes"],
            "/content",
        )
    }

    /// The contents that a search finds, best first.
    pub async fn search_with(&self, agent: &str, mut input: Value) -> Vec<String> {
        input["agentId"] = agent.into();
        input["allActors"] = true.into();
        let search = "query($input: SearchInput!) { search(input: $input) { memory { content } } }";
        column(
            &self.ask(search, json!({"input": input})).await["search"],
            "/memory/content",
        )
    }

    pub async fn search(&self, agent: &str, query: &str) -> Vec<String> {
        self.search_with(agent, json!({"query": query})).await
    }

    /// The contents of the hot set, hottest first.
    pub async fn hot(&self, agent: &str, first: usize) -> Vec<String> {
        let hot = "query($agent: ID!, $first: Int) { hotMemories(agentId: $agent, first: $first, allActors: true) { content } }";
        column(
            &self.ask(hot, json!({"agent": agent, "first": first})).await["hotMemories"],
            "/content",
        )
    }
}
