//! The parts of a memory in which a caller can write anything.

use super::Sought;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::borrow::Cow;

use super::{Categories, find, redact};
use crate::error::{Code, Result};

/// Content, tags and metadata. In metadata, keys and whole numbers count as text too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FreeText {
    pub content: String,
    pub tags: Vec<String>,
    pub metadata: Value,
}

impl FreeText {
    /// Which of the wanted categories occur anywhere in it.
    pub fn categories(&self, wanted: impl Into<Sought>) -> Categories {
        let (wanted, mut found): (Sought, _) = (wanted.into(), Categories::NONE);
        if !wanted.categories.is_empty() {
            self.each_text(&mut |text, label| {
                for hit in find(text, label, &wanted) {
                    found.insert(hit.category);
                }
            });
        }
        found
    }

    /// As [`Self::categories`], with those too that occur only inside a match of another.
    pub fn every_category(&self, wanted: &Sought) -> Categories {
        let mut found = Categories::NONE;
        loop {
            let more = self.categories(wanted.with(wanted.categories.difference(found)));
            if more.is_empty() {
                return found;
            }
            found = found.union(more);
        }
    }

    /// Replaces the wanted categories with placeholders, and says which there were.
    pub fn redact(&mut self, wanted: impl Into<Sought>) -> Result<Categories> {
        let (wanted, mut found): (Sought, _) = (wanted.into(), Categories::NONE);
        self.rewrite(&mut |text, label| {
            let (redacted, categories) = redact(text, label, &wanted);
            found = found.union(categories);
            (!categories.is_empty()).then(|| redacted.into_owned())
        })?;
        Ok(found)
    }

    /// Shows every piece of text, with the metadata keys that it sits under.
    pub fn each_text(&self, visit: &mut impl FnMut(&str, &str)) {
        visit(&self.content, "");
        self.tags.iter().for_each(|tag| visit(tag, ""));
        each_json_text(&self.metadata, "", visit);
    }

    /// Replaces each piece of text for which `change` returns another.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&str, &str) -> Option<String>) -> Result<()> {
        for text in std::iter::once(&mut self.content).chain(&mut self.tags) {
            if let Some(changed) = change(text, "") {
                *text = changed;
            }
        }
        rewrite_json(&mut self.metadata, "", change)
    }

    /// Roughly the bytes that it takes in memory.
    pub fn size(&self) -> usize {
        self.content.len()
            + self
                .tags
                .iter()
                .map(|tag| tag.len() + NODE_BYTES)
                .sum::<usize>()
            + self.metadata_size()
    }

    /// The metadata's part of [`Self::size`].
    pub fn metadata_size(&self) -> usize {
        json_size(&self.metadata)
    }
}

const NODE_BYTES: usize = 32;

fn json_size(value: &Value) -> usize {
    NODE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(json_size).sum(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| key.len() + json_size(field))
                .sum(),
            _ => 0,
        }
}

/// The label of a value under `key`: as much of the keys above it as is ever read, and then its own.
fn below<'k>(label: &str, key: &'k str) -> Cow<'k, str> {
    match &label[label.ceil_char_boundary(label.len().saturating_sub(96))..] {
        "" => key.into(),
        above => format!("{above} {key}").into(),
    }
}

/// What an entry such as `{"name": "DB_PASSWORD", "value": …}` calls its value, read as one more key above it.
fn entry_label(label: &str, fields: &Map<String, Value>) -> Option<String> {
    let is_name = |name: &&str| {
        name.len() <= 64
            && name
                .chars()
                .all(|c| c.is_ascii_alphabetic() || "_-.".contains(c))
    };
    fields.get("value")?;
    let name = ["name", "key", "type", "system"]
        .iter()
        .find_map(|key| fields.get(*key)?.as_str().filter(is_name))?;
    Some(below(label, name).into_owned())
}

fn each_json_text(value: &Value, label: &str, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(text, label),
        Value::Number(number) if !number.is_f64() => visit(&number.to_string(), label),
        Value::Array(items) => items
            .iter()
            .for_each(|item| each_json_text(item, label, visit)),
        Value::Object(fields) => {
            let entry = entry_label(label, fields);
            for (key, field) in fields {
                visit(key, "");
                let label = entry.as_deref().filter(|_| key == "value").unwrap_or(label);
                each_json_text(field, &below(label, key), visit);
            }
        }
        _ => {}
    }
}

fn rewrite_json(
    value: &mut Value,
    label: &str,
    change: &mut impl FnMut(&str, &str) -> Option<String>,
) -> Result<()> {
    let changed = match value {
        Value::String(text) => change(text, label),
        Value::Number(number) if !number.is_f64() => change(&number.to_string(), label),
        Value::Array(items) => {
            return items
                .iter_mut()
                .try_for_each(|item| rewrite_json(item, label, change));
        }
        Value::Object(fields) => return rewrite_object(fields, label, change),
        _ => None,
    };
    if let Some(changed) = changed {
        *value = Value::String(changed);
    }
    Ok(())
}

fn rewrite_object(
    fields: &mut Map<String, Value>,
    label: &str,
    change: &mut impl FnMut(&str, &str) -> Option<String>,
) -> Result<()> {
    let entry = entry_label(label, fields);
    for (key, mut field) in std::mem::take(fields) {
        let label = entry.as_deref().filter(|_| key == "value").unwrap_or(label);
        rewrite_json(&mut field, &below(label, &key), change)?;
        let key = match change(&key, "") {
            // The guard will read the value under its new key, which may say less about it.
            Some(changed) => {
                rewrite_json(&mut field, &below(label, &changed), change).map(|()| changed)?
            }
            None => key,
        };
        if fields.insert(key, field).is_some() {
            return Err(Code::BadInput.error(
                "metadata: two keys would be the same once redacted; put personal data in values",
            ));
        }
    }
    Ok(())
}
