//! Names and places: what the analyzer finds in a memory, and what the policy does about it.

use super::Sought;
use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use futures::{FutureExt, StreamExt, TryStreamExt};

use super::{
    Action, Admitted, Analyzer, Categories, Category, FreeText, Match, Policy, SECOND_TIER,
    policy::{MEMORY_FIELDS, refuse},
    replace,
};
use crate::error::Result;

/// Calls in flight for one batch, which leaves room at the analyzer for other tenants.
const AT_ONCE: usize = 4;
/// A memory's pieces go in one call. The full stop keeps the model from reading two as one name.
const SEPARATOR: &str = " .\n\n";

/// The matches in each piece of a memory's text that has any.
#[derive(Default)]
pub struct Findings(HashMap<String, Vec<Match>>);

impl Findings {
    /// The categories that were found.
    pub fn categories(&self) -> Categories {
        self.0.values().flatten().map(|hit| hit.category).collect()
    }

    /// Replaces the wanted categories in the text that was analyzed.
    pub fn redact(&self, text: &mut FreeText, wanted: Categories) -> Result<()> {
        text.rewrite(&mut |piece, _| {
            let mut hits = self.0.get(piece)?.clone();
            hits.retain(|hit| wanted.contains(hit.category));
            (!hits.is_empty()).then(|| replace(piece, &hits))
        })
    }
}

impl Analyzer {
    /// Finds the wanted categories of the second tier. If there are none, no call is made.
    pub async fn find(&self, text: &FreeText, wanted: Sought) -> Result<Findings> {
        let mut findings = Findings::default();
        if wanted.categories.intersection(SECOND_TIER).is_empty() {
            return Ok(findings);
        }
        let (mut joined, mut pieces, mut seen) = (String::new(), Vec::new(), HashSet::new());
        text.each_text(&mut |piece, _| {
            if piece.contains(char::is_alphabetic) && seen.insert(piece.to_owned()) {
                if !joined.is_empty() {
                    joined += SEPARATOR;
                }
                pieces.push(joined.len()..joined.len() + piece.len());
                joined += piece;
            }
        });
        if pieces.is_empty() {
            return Ok(findings);
        }
        let hits = self.analyze(&joined).await?;
        for piece in pieces {
            let mut inside = within(&joined, &piece, &hits);
            inside.retain(|hit| {
                wanted.includes(hit.category, &joined[piece.clone()][hit.range.clone()])
            });
            if !inside.is_empty() {
                findings.0.insert(joined[piece].to_owned(), inside);
            }
        }
        Ok(findings)
    }

    /// As [`Self::find`] for each text, in the order given.
    pub async fn find_each(&self, texts: Vec<(&FreeText, Sought)>) -> Result<Vec<Findings>> {
        let mut calls = Vec::with_capacity(texts.len());
        for (text, wanted) in texts {
            calls.push(self.find(text, wanted).boxed());
        }
        futures::stream::iter(calls)
            .buffered(AT_ONCE)
            .try_collect::<Vec<_>>()
            .boxed()
            .await
    }

    /// Applies the second tier to texts that the first has admitted, each given with whether it is
    /// private. What the first tier redacted therefore never reaches the analyzer.
    pub async fn admit(&self, policy: &Policy, texts: Vec<(&mut Admitted, bool)>) -> Result<()> {
        if !policy.second_tier {
            return Ok(());
        }
        let asked = texts
            .iter()
            .map(|(admitted, private)| (&admitted.text, policy.sought(policy.forbidden(*private))))
            .collect();
        let findings = self.find_each(asked).await?;
        for (at, ((admitted, private), found)) in texts.into_iter().zip(findings).enumerate() {
            policy
                .apply(admitted, private, &found)
                .map_err(|error| error.at(at))?;
        }
        Ok(())
    }
}

impl Policy {
    fn apply(&self, admitted: &mut Admitted, private: bool, findings: &Findings) -> Result<()> {
        let found = findings.categories();
        let those_to = |wanted| {
            self.categories(private, |action| action == wanted)
                .intersection(found)
        };
        refuse(MEMORY_FIELDS, those_to(Action::Reject))?;
        admitted.quarantined |= !those_to(Action::Quarantine).is_empty();
        let redacted = those_to(Action::Redact);
        if !redacted.is_empty() {
            findings.redact(&mut admitted.text, redacted)?;
            // A placeholder can change how the text beside it reads to the first tier.
            let again = self.admit(std::mem::take(&mut admitted.text), private)?;
            admitted.text = again.text;
            admitted.redactions = admitted.redactions.union(redacted).union(again.redactions);
            admitted.quarantined |= again.quarantined;
        }
        Ok(())
    }
}

/// The parts of the hits that lie in one piece, counted from its start. Placeholders are cut out,
/// because a model readily takes one for a name.
fn within(joined: &str, piece: &Range<usize>, hits: &[Match]) -> Vec<Match> {
    let text = &joined[piece.clone()];
    let (mut stretches, mut from) = (Vec::new(), 0);
    for (at, _) in text.match_indices('[') {
        let mut placeholders = Category::ALL.into_iter().map(Category::placeholder);
        if let Some(placeholder) = placeholders.find(|one| text[at..].starts_with(one)) {
            stretches.push(from..at);
            from = at + placeholder.len();
        }
    }
    stretches.push(from..text.len());
    let mut inside = Vec::new();
    for hit in hits {
        let [first, last] =
            [hit.range.start, hit.range.end].map(|at| at.saturating_sub(piece.start));
        let reached = stretches.partition_point(|stretch| stretch.end <= first);
        for stretch in stretches[reached..]
            .iter()
            .take_while(|stretch| stretch.start < last)
        {
            let start = first.max(stretch.start);
            let part = &text[start..last.min(stretch.end)];
            if part.contains(char::is_alphanumeric) {
                let start = start + part.len() - part.trim_start().len();
                inside.push(Match {
                    category: hit.category,
                    range: start..start + part.trim().len(),
                });
            }
        }
    }
    inside
}
