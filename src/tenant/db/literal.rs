//! Values for a statement that shares the hook's message, where there can be no parameters.

use uuid::Uuid;

/// SQL for a value. It has only hex digits and fixed punctuation, whatever a caller sent.
pub struct Literal(pub(super) String);

impl Literal {
    pub fn flag(value: bool) -> Self {
        Self(value.to_string())
    }

    pub fn ids(ids: Option<&[Uuid]>) -> Self {
        Self(ids.map_or("NULL".into(), |ids| {
            format!(
                "'{{{}}}'",
                Vec::from_iter(ids.iter().map(Uuid::to_string)).join(",")
            )
        }))
    }

    pub fn hex(text: Option<&str>) -> Self {
        Self(text.map_or("NULL".into(), |text| format!("'{}'", hex::encode(text))))
    }

    pub fn each_hex(texts: impl Iterator<Item = String>) -> Self {
        Self(format!(
            "'{{{}}}'",
            Vec::from_iter(texts.map(|text| format!("\"{}\"", hex::encode(text)))).join(",")
        ))
    }
}
