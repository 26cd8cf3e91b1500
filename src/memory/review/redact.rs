//! Redacts stored text by both tiers, for a reviewer's eyes or for a release.

use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::pii::Sought;
use crate::pii::{Analyzer, Categories, FreeText, SECOND_TIER};

pub(super) struct Redacted {
    pub text: FreeText,
    pub found: Categories,
    /// Set if two keys became the same. The metadata is then null, and the rest is still redacted.
    pub collision: Option<Error>,
}

impl Redacted {
    fn apply(&mut self, redact: impl Fn(&mut FreeText) -> Result<()>) -> Result<()> {
        redact(&mut self.text).or_else(|collision| {
            self.collision = Some(collision);
            self.text.metadata = Value::Null;
            redact(&mut self.text)
        })
    }

    fn first_tier(&mut self, wanted: &Sought) -> Result<()> {
        self.found = self.found.union(self.text.categories(wanted));
        self.apply(|text| text.redact(wanted).map(drop))
    }
}

/// Replaces the wanted categories in each text. The analyzer sees only what the first tier left.
pub(super) async fn redact_each(
    analyzer: &Analyzer,
    texts: Vec<FreeText>,
    wanted: Sought,
) -> Result<Vec<Redacted>> {
    let sought = wanted.clone();
    let first_tier = move |text| {
        let mut redacted = Redacted {
            text,
            found: Categories::NONE,
            collision: None,
        };
        redacted.first_tier(&sought).map(|()| redacted)
    };
    let all = move || {
        texts
            .into_iter()
            .map(first_tier)
            .collect::<Result<Vec<_>>>()
    };
    let mut all = spawn_blocking(all).await??;
    let questions = all.iter().map(|one| (&one.text, wanted.clone())).collect();
    let answers = analyzer.find_each(questions).await?;
    let second_tier = move || {
        for (one, names) in all.iter_mut().zip(answers) {
            if !names.categories().is_empty() {
                one.found = one.found.union(names.categories());
                one.apply(|text| names.redact(text, SECOND_TIER))?;
                one.first_tier(&wanted)?;
            }
        }
        Ok(all)
    };
    spawn_blocking(second_tier).await?
}
