//! The schema as a document.

use crate::support::{App, Value, json};

#[test]
fn the_committed_schema_is_current() {
    let committed = include_str!("../../schema/schema.graphql");
    assert!(
        committed == memward::graphql::sdl(),
        "run `cargo run -- schema > schema/schema.graphql`"
    );
}

#[tokio::test]
async fn everything_has_a_description() {
    fn undescribed(value: &Value, path: &str, found: &mut Vec<String>) {
        let path = format!("{path}.{}", value["name"].as_str().unwrap());
        if path.starts_with(".__") {
            return;
        }
        if value["description"].as_str().is_none_or(str::is_empty) && path != ".ID" {
            found.push(path.clone());
        }
        for part in ["fields", "inputFields", "enumValues", "args"] {
            value[part]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|inner| undescribed(inner, &path, found));
        }
    }
    let app = App::start().await;
    let query = "{ __schema { types { name description enumValues { name description } inputFields { name description }
        fields { name description args { name description } } } } }";
    let (schema, mut found) = (app.org("org").await.ask(query, json!({})).await, Vec::new());
    schema["__schema"]["types"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|kind| undescribed(kind, "", &mut found));
    assert_eq!(found, [""; 0]);
}
