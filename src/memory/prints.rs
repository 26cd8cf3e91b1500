//! Keyed fingerprints of redacted values, by which a search or a filter still finds their memory.
//!
//! A print is `PLACE:CATEGORY:VALUE`. Its place is the content, the tags, or one top-level key of the metadata.

use std::collections::BTreeSet;

use serde_json::json;

use crate::pii::{self, Action, Category, FreeText, Policy, Sought};
use crate::tenant::Fingerprinter;

const CONTENT: &str = "content:";

/// Makes one org's prints.
pub(crate) struct Prints<'a> {
    fingerprinter: &'a Fingerprinter,
    sought: Sought,
}

impl<'a> Prints<'a> {
    pub fn new(fingerprinter: &'a Fingerprinter, policy: &Policy) -> Self {
        Self {
            fingerprinter,
            sought: policy.set_to(Action::Fingerprint),
        }
    }

    /// Those of a text that is yet to be redacted, in order and each once.
    pub fn of(&self, text: &FreeText) -> Vec<String> {
        let mut prints = BTreeSet::new();
        self.each_text(text, |place, piece, label| {
            for hit in pii::find(piece, label, &self.sought) {
                let value = pii::canonical(hit.category, &piece[hit.range]);
                let print = self
                    .fingerprinter
                    .fingerprint(&[b"value", value.as_bytes()]);
                prints.insert(format!("{place}{}:{}", hit.category, print.simple()));
            }
        });
        Vec::from_iter(prints)
    }

    /// Those of `prints` whose place in `text` has a placeholder of their category.
    pub fn still_in(&self, text: &FreeText, prints: &[String]) -> Vec<String> {
        let mut places = BTreeSet::new();
        self.each_text(text, |place, piece, _| {
            let present = Category::ALL
                .into_iter()
                .filter(|category| piece.contains(category.placeholder()));
            places.extend(present.map(|category| format!("{place}{category}:")));
        });
        prints
            .iter()
            .filter(|print| places.iter().any(|place| print.starts_with(place)))
            .cloned()
            .collect()
    }

    fn each_text(&self, text: &FreeText, mut visit: impl FnMut(&str, &str, &str)) {
        visit(CONTENT, &text.content, "");
        text.tags.iter().for_each(|tag| visit("tags:", tag, ""));
        for (key, value) in text.metadata.as_object().into_iter().flatten() {
            // A key can be personal data too.
            let place = format!(
                "{:x}:",
                self.fingerprinter
                    .fingerprint(&[b"place", key.as_bytes()])
                    .as_u64_pair()
                    .0
            );
            let part = FreeText {
                metadata: json!({key: value}),
                ..FreeText::default()
            };
            part.each_text(&mut |piece, label| visit(&place, piece, label));
        }
    }
}

/// The prints that the text index holds beside a memory's words. No word has their form.
pub(crate) fn terms(prints: &[String]) -> impl Iterator<Item = &String> {
    prints.iter().filter(|print| print.starts_with(CONTENT))
}

/// Those of a memory's prints whose category the policy still fingerprints.
pub(crate) fn wanted_by(policy: &Policy, prints: &[String]) -> Vec<String> {
    let category = |print: &str| Category::from_name(print.split(':').nth(1)?);
    let is_wanted = |print: &&String| {
        category(print).is_some_and(|category| policy.setting(category) == Action::Fingerprint)
    };
    prints.iter().filter(is_wanted).cloned().collect()
}
