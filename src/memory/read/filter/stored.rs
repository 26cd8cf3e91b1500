//! A filter in the terms that the database has: agents by id, and values as the PII policy stores them.

use super::Filter;

use crate::agents;
use crate::agents::Choice;
use serde_json::Value;

use crate::error::{Code, Result};
use crate::memory::prints::Prints;
use crate::pii::{Action, FreeText};
use crate::tenant::Tx;

impl Filter {
    /// The checked filter, with its values in the form that the org's policy stores them in.
    pub(crate) async fn as_stored(&self, tx: &Tx) -> Result<Self> {
        let mut filter = self.clone();
        for part in filter
            .any_of
            .iter_mut()
            .flatten()
            .chain(filter.not.as_deref_mut())
            .chain(&mut filter.all_of)
        {
            *part = Box::pin(part.as_stored(tx)).await?;
        }
        if let Some(agents) = &self.agents {
            filter.agents = Some(
                agents::ids_among(tx, agents)
                    .await?
                    .into_iter()
                    .map(Choice::Id)
                    .collect(),
            );
        }
        if self.tags.is_empty() && self.metadata.is_empty() {
            return Ok(filter);
        }
        let policy = &tx.settings().await?.pii_policy;
        let (mut redacted, fingerprinted) = (
            policy.set_to(Action::Redact),
            policy.set_to(Action::Fingerprint),
        );
        if self.shared == Some(true) {
            redacted.categories = redacted
                .categories
                .union(policy.set_to(Action::AllowPrivate).categories);
        }
        let mut asked = Vec::new();
        let mut store = |field: &str, mut text: FreeText, is_one_value: bool| {
            let unmatchable = if is_one_value {
                redacted.categories
            } else {
                redacted.categories.union(fingerprinted.categories)
            };
            if let Some(category) = text.categories(redacted.with(unmatchable)).iter().next() {
                return Err(Code::BadInput.error(format!("{field}: this org redacts {category}, so no memory can match this value; only eq and tags find one, under the action FINGERPRINT")));
            }
            let sent = text.clone();
            asked.extend((!text.redact(&fingerprinted)?.is_empty()).then_some(sent));
            Ok(text)
        };
        filter.tags = store(
            "filter.tags",
            FreeText {
                tags: filter.tags,
                ..FreeText::default()
            },
            true,
        )?
        .tags;
        for (at, condition) in filter.metadata.iter_mut().enumerate() {
            let (field, asked) = (format!("filter.metadata[{at}]"), condition.clone());
            let placed = |value: &Value| FreeText {
                metadata: asked.placed(value),
                ..FreeText::default()
            };
            for value in asked
                .any_of
                .iter()
                .flatten()
                .chain(&asked.contains)
                .chain(&asked.gte)
                .chain(&asked.lte)
            {
                store(&field, placed(value), false)?;
            }
            if let Some(value) = &asked.eq {
                condition.eq =
                    Some(condition.take_value(store(&field, placed(value), true)?.metadata));
            }
        }
        if !asked.is_empty() {
            let fingerprinter = tx.fingerprinter().await?;
            filter.prints = asked
                .iter()
                .flat_map(|text| Prints::new(&fingerprinter, policy).of(text))
                .collect();
        }
        Ok(filter)
    }
}
