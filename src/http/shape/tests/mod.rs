//! The guard in front of a small real schema, on the stack of a tokio worker.

mod admitted;
mod costly;
mod fuzz;
mod numbers;
mod refused;
mod schema;

use async_graphql::{Request, Response, Variables};
use serde_json::Value as Json;

use super::{Checked, Refusal};

fn page_size(field: &str) -> Option<u32> {
    match field {
        "memories" | "relationships" => Some(20),
        "search" => Some(10),
        "rememberMany" => Some(100),
        _ => None,
    }
}

fn on_worker_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(2 * 1024 * 1024);
        worker.spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

/// Guards a request and, if it is admitted, validates and executes it.
fn run_named(query: &str, operation: Option<&str>, variables: Json) -> Result<Response, Refusal> {
    on_worker_stack(|| {
        let variables = Variables::from_json(variables);
        let checked = Checked::parse_with_types(query, schema::is_type)?;
        checked.admit(operation, &variables, page_size)?;
        let mut request = Request::new(query).variables(variables);
        request.operation_name = operation.map(str::to_owned);
        request.set_parsed_query(checked.document().clone());
        Ok(futures::executor::block_on(schema::SCHEMA.execute(request)))
    })
}

fn run(query: &str, variables: Json) -> Result<Response, Refusal> {
    run_named(query, None, variables)
}

fn repeat(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect::<Vec<_>>().join(" ")
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn nested_json(depth: usize) -> Json {
    (0..depth).fold(Json::from(1), |inner, _| serde_json::json!({ "k": inner }))
}
