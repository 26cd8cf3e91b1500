//! What the guard must know about a stored text and cannot read from the text itself.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Categories, Category};

/// The `verdict` column. Nearly every row has the default, which is stored as NULL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// Direct SQL wrote the text, and it has not been through the write path yet.
    pub unchecked: bool,
    /// What a background check caught in it.
    pub found: Categories,
    /// What a reviewer let it keep.
    pub approved: Categories,
    /// The edition of the policy under which that was approved.
    pub edition: u32,
}

impl Verdict {
    /// Reads the column. A value that cannot be read vouches for nothing.
    pub fn read(column: Option<&str>) -> Self {
        column.map_or_else(Self::default, |json| {
            serde_json::from_str(json).unwrap_or(Self {
                unchecked: true,
                ..Self::default()
            })
        })
    }

    /// The column's value.
    pub fn column(self) -> Option<serde_json::Value> {
        (!self.is_default()).then(|| serde_json::json!(self))
    }

    /// Whether there is nothing to know.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Categories {
    /// The categories with these public names. Any other name is passed over.
    pub fn named(names: &[String]) -> Self {
        names
            .iter()
            .filter_map(|name| Category::from_name(name))
            .collect()
    }
    /// The public names, such as `credit_card`.
    pub fn names(self) -> Vec<String> {
        self.iter().map(|one| one.name().to_owned()).collect()
    }
}

impl Serialize for Categories {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter().map(Category::name))
    }
}

impl<'de> Deserialize<'de> for Categories {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::named(&Vec::deserialize(from)?))
    }
}
