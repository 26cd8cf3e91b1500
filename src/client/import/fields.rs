//! Takes a JSON object apart field by field. Errors name the field and never quote its text.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, anyhow, bail};
use chrono::{DateTime, Utc};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::iso8601;

/// The fields that have not been taken yet, each as it was written.
#[derive(Clone, Default)]
pub struct Fields(Vec<(String, Box<RawValue>)>);

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Fields;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Fields)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

impl Fields {
    /// Reads one object.
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| {
            if error.is_data() {
                return anyhow!("must be a JSON object");
            }
            if error.is_eof() {
                return anyhow!(
                    "not valid JSON: it ends too soon; each line must hold one whole object"
                );
            }
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            anyhow!("not valid JSON: {cause} at column {}", error.column())
        })
    }

    /// Whether the field is there, even if it is null.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(key, _)| key == name)
    }

    /// The length of the field as it was written.
    pub fn size(&self, name: &str) -> usize {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map_or(0, |(_, value)| value.get().len())
    }

    /// The field as it was written. Null counts as left out.
    pub fn raw(&mut self, name: &str) -> Result<Option<Box<RawValue>>> {
        let Some(at) = self.0.iter().position(|(key, _)| key == name) else {
            return Ok(None);
        };
        let (_, value) = self.0.remove(at);
        if self.has(name) {
            bail!("{name}: given twice");
        }
        Ok(Some(value).filter(|value| value.get() != "null"))
    }

    /// The field's value. `kind` completes the words "must be".
    pub fn take<T: DeserializeOwned>(&mut self, name: &str, kind: &str) -> Result<Option<T>> {
        let read = |value: Box<RawValue>| {
            serde_json::from_str(value.get()).map_err(|_| anyhow!("{name}: must be {kind}"))
        };
        self.raw(name)?.map(read).transpose()
    }

    /// A string.
    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name, "a string of valid Unicode")
    }

    /// An id of the caller's own, which many programs write as a number.
    pub fn identifier(&mut self, name: &str) -> Result<Option<String>> {
        let read = |raw: Box<RawValue>| match raw.get() {
            digits
                if digits
                    .trim_start_matches('-')
                    .bytes()
                    .all(|byte| byte.is_ascii_digit()) =>
            {
                Ok(digits.to_owned())
            }
            json => serde_json::from_str(json).map_err(|_| {
                anyhow!("{name}: must be a string of valid Unicode, or a whole number")
            }),
        };
        self.raw(name)?.map(read).transpose()
    }

    /// Spells each name as Python does: `userId` becomes `user_id`. A null is dropped, so that it cannot clash.
    pub fn in_snake_case(self) -> Self {
        let snake = |name: String| {
            name.chars()
                .flat_map(|c| {
                    c.is_ascii_uppercase()
                        .then_some('_')
                        .into_iter()
                        .chain([c.to_ascii_lowercase()])
                })
                .collect()
        };
        let mut fields = Vec::from_iter(self.rest().map(|(name, value)| (snake(name), value)));
        let mut seen = HashSet::<(String, String)>::new();
        fields.retain(|(name, value): &(String, Box<RawValue>)| {
            seen.insert((name.clone(), value.get().to_owned()))
        });
        Self(fields)
    }

    /// A moment in any of the usual ISO 8601 spellings.
    pub fn time(&mut self, name: &str) -> Result<Option<DateTime<Utc>>> {
        let kind = "an ISO 8601 date or time, such as \"2024-03-01T09:30:00Z\"";
        let read =
            |text: String| iso8601::parse(&text).ok_or_else(|| anyhow!("{name}: must be {kind}"));
        self.take(name, kind)?.map(read).transpose()
    }

    /// Adds a field that must not be there yet.
    pub fn add(&mut self, name: &str, value: impl Serialize) -> Result<()> {
        if self.has(name) {
            bail!("already has a field {name:?}");
        }
        self.0
            .push((name.to_owned(), serde_json::value::to_raw_value(&value)?));
        Ok(())
    }

    /// The fields that are left and are not null.
    pub fn rest(self) -> impl Iterator<Item = (String, Box<RawValue>)> {
        self.0
            .into_iter()
            .filter(|(_, value)| value.get() != "null")
    }

    /// Refuses whatever is left, which would otherwise be dropped in silence.
    pub fn finish(self, known: &str) -> Result<()> {
        match self.0.first() {
            Some((name, _)) => bail!(
                "unknown field {:?}; the fields are {known}",
                name.chars().take(40).collect::<String>()
            ),
            None => Ok(()),
        }
    }
}
