//! Decides what is to become of stored rows. Nothing here holds a connection.

use std::sync::Arc;

use super::{Rescan, Stored};
use crate::{
    access::Caller,
    embed::Embedding,
    error::Result,
    memory::{Status, write::crunch},
    pii::{Categories, Findings, Verdict},
    tenant::OrgSettings,
    text::{self, Language, Terms},
};

/// A change to a stored row. It never touches the text.
pub(in crate::memory) struct Finding {
    pub stored: Stored,
    pub verdict: Verdict,
    /// `None` if the row was caught.
    pub terms: Option<Terms>,
    pub vector: Option<Embedding>,
    needs_vector: bool,
}

impl Finding {
    /// The row is to be found by its text, with a new vector or the one it has.
    pub fn findable(
        stored: Stored,
        verdict: Verdict,
        language: Language,
        needs_vector: bool,
    ) -> Self {
        let memory = &stored.memory;
        Self {
            terms: Some(text::terms(&memory.text.content, language)),
            // Direct SQL can store a blank text, which a remote embedder would refuse for ever.
            needs_vector: needs_vector && !memory.text.content.trim().is_empty(),
            vector: None,
            verdict,
            stored,
        }
    }

    fn caught(stored: Stored, verdict: Verdict) -> Self {
        Self {
            stored,
            verdict,
            terms: None,
            vector: None,
            needs_vector: false,
        }
    }

    pub(super) fn is_caught(&self) -> bool {
        self.terms.is_none()
    }

    pub(super) fn lacks_vector(&self) -> bool {
        self.needs_vector && self.vector.is_none()
    }
}

/// A finding for each row that has to change.
pub(super) async fn examine(
    caller: &Caller,
    settings: Arc<OrgSettings>,
    rescan: Rescan,
    rows: Vec<Stored>,
) -> Result<Vec<Finding>> {
    let under = settings.clone();
    let first_tier = move || {
        rows.into_iter()
            .map(|stored| Check::first_tier(stored, &under, rescan))
            .collect()
    };
    let checks: Vec<Check> = crunch(usize::MAX, first_tier).await?;
    let questions = checks
        .iter()
        .map(|check| (&check.stored.memory.text, check.to_ask))
        .collect();
    let answers = caller.services.analyzer.find_each(questions).await?;
    let conclude = move || {
        let answered = checks.into_iter().zip(answers);
        let conclude = |(check, answer): (Check, Findings)| {
            check.conclude(answer.categories(), settings.language, rescan)
        };
        answered.filter_map(conclude).collect()
    };
    crunch(usize::MAX, conclude).await
}

/// A row between the two tiers.
struct Check {
    stored: Stored,
    found: Categories,
    /// What the analyzer is to look for.
    to_ask: Categories,
    /// It stays out of sight whatever the analyzer would say.
    is_settled: bool,
    /// The analyzer should have seen it, and was spared.
    is_unasked: bool,
}

impl Check {
    fn first_tier(stored: Stored, settings: &OrgSettings, rescan: Rescan) -> Self {
        let memory = &stored.memory;
        let forbidden = settings
            .pii_policy
            .unapproved(memory.actor_id.is_some(), memory.verdict);
        let mut found = memory.text.every_category(forbidden);
        let is_settled =
            !stored.is_legible || memory.status == Status::Quarantined || !found.is_empty();
        let is_due = stored.is_pending || rescan.second_tier || memory.verdict.unchecked;
        if !is_due {
            found = found.union(memory.verdict.found.intersection(forbidden));
        }
        // What the first tier caught goes to no other service.
        let to_ask = if is_due && !is_settled {
            forbidden
        } else {
            Categories::NONE
        };
        Self {
            stored,
            found,
            to_ask,
            is_settled,
            is_unasked: is_due && is_settled,
        }
    }

    fn conclude(self, named: Categories, language: Language, rescan: Rescan) -> Option<Finding> {
        let (stored, found) = (self.stored, self.found.union(named));
        let before = stored.memory.verdict;
        // A past revision has no status, so its verdict alone keeps it from a second-tier org.
        let unchecked = stored.is_past && (!stored.is_legible || self.is_unasked);
        let verdict = Verdict {
            unchecked,
            found,
            ..before
        };
        if self.is_settled || !found.is_empty() {
            let is_news = !stored.is_past || verdict != before;
            return is_news.then(|| Finding::caught(stored, verdict));
        }
        let needs_vector = stored.is_pending || verdict != before;
        (needs_vector || rescan.reindex)
            .then(|| Finding::findable(stored, verdict, language, needs_vector))
    }
}

/// Gives a vector to each finding that lacks one.
pub(in crate::memory) async fn embed(caller: &Caller, findings: &mut [Finding]) -> Result<()> {
    let lacking: Vec<_> = findings
        .iter_mut()
        .filter(|finding| finding.lacks_vector())
        .collect();
    let texts = lacking
        .iter()
        .map(|finding| finding.stored.memory.text.content.clone())
        .collect();
    let vectors = caller
        .services
        .embedder
        .embed_documents(caller.tenant.org_id(), texts)
        .await?;
    for (finding, vector) in lacking.into_iter().zip(vectors) {
        finding.vector = Some(vector);
    }
    Ok(())
}
