//! The cycles, pages and inputs of the product's schema, with every page full.

use std::sync::LazyLock;

use async_graphql::{EmptySubscription, Enum, ID, InputObject, Json, Object, Schema, SimpleObject};

type Metadata = Json<serde_json::Value>;

pub static SCHEMA: LazyLock<Schema<Query, Mutation, EmptySubscription>> =
    LazyLock::new(|| Schema::new(Query, Mutation, EmptySubscription));

pub fn is_type(name: &str) -> bool {
    matches!(
        name,
        "Category" | "JSON" | "RememberInput" | "SearchInput" | "Memory"
    )
}

fn page<T: Clone>(item: T, first: Option<i32>, default: i32) -> async_graphql::Result<Vec<T>> {
    match first.unwrap_or(default) {
        count @ 0..=100 => Ok(vec![item; count as usize]),
        _ => Err("first is out of range".into()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Enum)]
enum Category {
    Factual,
    Episodic,
}

#[derive(Clone, Default, SimpleObject)]
struct Agent {
    id: ID,
    name: String,
    memory_count: i32,
}

#[derive(Clone, Default, SimpleObject)]
#[graphql(complex)]
struct Memory {
    id: ID,
    agent: Agent,
    actor_id: Option<String>,
    session_id: Option<String>,
    content: String,
    category: Option<Category>,
    status: String,
    tags: Vec<String>,
    metadata: Metadata,
    redactions: Vec<String>,
    observed_at: String,
    created_at: String,
    expires_at: Option<String>,
}

#[async_graphql::ComplexObject]
impl Memory {
    async fn relationships(&self, first: Option<i32>) -> async_graphql::Result<Vec<Relationship>> {
        page(Relationship::default(), first, 20)
    }
}

#[derive(Clone, Default, SimpleObject)]
struct Relationship {
    kind: String,
    source: Memory,
    target: Memory,
}

#[derive(SimpleObject)]
struct Connection {
    nodes: Vec<Memory>,
    total_count: i32,
}

#[derive(Clone, Default, SimpleObject)]
struct Hit {
    memory: Memory,
    score: f64,
}

#[derive(Default, SimpleObject)]
struct Stats {
    memory_count: i32,
}

#[derive(InputObject)]
struct SearchInput {
    query: Option<String>,
    embedding: Option<Vec<f64>>,
    categories: Option<Vec<Category>>,
    first: Option<i32>,
}

#[derive(InputObject)]
struct RememberInput {
    content: String,
    metadata: Option<Metadata>,
    embedding: Option<Vec<f64>>,
}

pub struct Query;

#[Object]
impl Query {
    async fn memory(&self) -> Memory {
        Memory::default()
    }

    async fn memories(
        &self,
        first: Option<i32>,
        last: Option<i32>,
    ) -> async_graphql::Result<Connection> {
        Ok(Connection {
            nodes: page(Memory::default(), first.or(last), 20)?,
            total_count: 100,
        })
    }

    async fn search(&self, input: SearchInput) -> async_graphql::Result<Vec<Hit>> {
        page(Hit::default(), input.first, 10)
    }

    async fn stats(&self) -> Stats {
        Stats::default()
    }

    async fn echo(&self, value: Option<Metadata>) -> Option<Metadata> {
        value
    }
}

pub struct Mutation;

#[Object]
impl Mutation {
    async fn remember_many(&self, inputs: Vec<RememberInput>) -> Vec<Memory> {
        let memory = |input: RememberInput| Memory {
            content: input.content,
            metadata: input.metadata.unwrap_or_default(),
            ..Memory::default()
        };
        inputs.into_iter().map(memory).collect()
    }
}
