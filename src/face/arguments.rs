//! Reads a call's JSON arguments. serde's own messages quote the value at fault, which may be a memory's text.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Code, Result};

/// The most of a caller's own name for something that an error repeats.
const MAX_NAME_BYTES: usize = 64;

/// `T` should deny unknown fields, so that no argument is silently ignored.
pub fn read<T: DeserializeOwned>(arguments: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        let (path, expected) = (
            short(&path),
            cause
                .rsplit_once(", expected ")
                .map(|(_, expected)| expected),
        );
        Code::BadInput.error(match (cause.strip_prefix("missing field "), expected) {
            (Some(field), _) if path == "." => format!("{}: required", field.trim_matches('`')),
            (Some(field), _) => format!("{path}.{}: required", field.trim_matches('`')),
            (_, Some(known)) if cause.starts_with("unknown field") => {
                format!("{path}: not supported; this takes {known}")
            }
            (_, None) if cause.starts_with("unknown field") => {
                format!("{path}: not supported; this takes no arguments")
            }
            (_, expected) => format!(
                "{path}: expected {}",
                expected.unwrap_or("another kind of value")
            ),
        })
    })
}

/// A name that the caller chose, cut to fit an error.
pub fn short(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}
