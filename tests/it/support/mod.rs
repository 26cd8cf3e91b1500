//! What the tests share: the servers, a gateway of their own, and named callers.

mod app;
mod backend;
mod client;
mod process;
mod proxy;
mod socket;

pub use serde_json::{Value, json};
pub use uuid::Uuid;

pub use self::{
    app::{App, Login, Options},
    backend::{Database, cache_dir, embedder, is_citus, nodes, run},
    client::{Answer, Client},
    process::{Running, memward},
    proxy::Proxy,
    socket::Socket,
};

/// One field of each object in a list, as text.
pub fn column(list: &Value, pointer: &str) -> Vec<String> {
    let items = list
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"));
    items
        .iter()
        .map(|item| {
            text(
                item.pointer(pointer)
                    .unwrap_or_else(|| panic!("no {pointer} in {item}")),
            )
        })
        .collect()
}

/// A JSON string's own text, or any other value as JSON.
pub fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// A seeded vector for the built-in model, which spares a test the embedder.
pub fn vector(seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..384).map(|_| random.f32() - 0.5).collect()
}

/// Waits for something that another process or task is about to do.
pub async fn eventually(what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    for _ in 0..2400 {
        if has_happened().await {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("still waiting until {what}");
}
