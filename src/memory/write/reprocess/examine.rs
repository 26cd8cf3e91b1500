//! Decides what is to become of stored rows. Nothing here holds a connection.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use crate::error::Result;
use crate::memory::Memory;
use crate::memory::prints;
use crate::memory::row::Stored;
use crate::memory::write::{Entry, Reindex};
use crate::org::rescan::Rescan;
use crate::pii::Sought;
use crate::pii::{Categories, Findings, Verdict};
use crate::request::Caller;
use crate::tenant::{Fingerprinter, OrgSettings};

/// An entry for each row that has to change. None touches the text.
pub(super) async fn examine(
    caller: &Caller,
    settings: Arc<OrgSettings>,
    rescan: Rescan,
    rows: Vec<Stored>,
) -> Result<Vec<Entry>> {
    let fingerprinter = caller.tenant.fingerprinter().await?;

    let first_tier = move || {
        rows.into_iter()
            .map(|stored| Check::first_tier(stored, &settings, rescan))
            .collect()
    };
    let checks: Vec<Check> = spawn_blocking(first_tier).await?;
    let questions = checks
        .iter()
        .map(|check| (&check.stored.memory.text, check.to_ask.clone()))
        .collect();
    let answers = caller.services.analyzer.find_each(questions).await?;
    let conclude = move || {
        let answered = checks.into_iter().zip(answers);
        let conclude = |(check, answer): (Check, Findings)| {
            check.conclude(answer.categories(), rescan, &fingerprinter)
        };
        answered.filter_map(conclude).collect()
    };
    Ok(spawn_blocking(conclude).await?)
}

/// A row between the two tiers.
struct Check {
    stored: Stored,
    found: Categories,
    /// What the analyzer is to look for.
    to_ask: Sought,
    /// It stays out of sight whatever the analyzer would say.
    is_settled: bool,
    /// The analyzer should have seen it, and was spared.
    is_unasked: bool,
    /// The fingerprints that it keeps.
    prints: Vec<String>,
}

impl Check {
    fn first_tier(stored: Stored, settings: &OrgSettings, rescan: Rescan) -> Self {
        let memory = &stored.memory;
        let forbidden = settings
            .pii_policy
            .unapproved(memory.actor_id.is_some(), memory.verdict);
        let sought = settings.pii_policy.sought(forbidden);
        let mut found = memory.text.every_category(&sought);
        let is_settled = !stored.is_legible || stored.is_in_quarantine() || !found.is_empty();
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
            prints: prints::wanted_by(&settings.pii_policy, &memory.prints),
            stored,
            found,
            to_ask: sought.with(to_ask),
            is_settled,
            is_unasked: is_due && is_settled,
        }
    }

    fn conclude(
        self,
        named: Categories,
        rescan: Rescan,
        fingerprinter: &Fingerprinter,
    ) -> Option<Entry> {
        let (stored, found) = (self.stored, self.found.union(named));
        let before = stored.memory.verdict;
        // A past revision has no status, so its verdict alone keeps it from a second-tier org.
        let unchecked = stored.is_past && (!stored.is_legible || self.is_unasked);
        let verdict = Verdict {
            unchecked,
            found,
            ..before
        };
        let is_caught = self.is_settled || !found.is_empty();
        let is_news = stored.is_pending || verdict != before;
        let reindex = if is_news {
            Reindex::All
        } else {
            Reindex::Terms
        };
        let is_due = is_news
            || self.prints != stored.memory.prints
            || if is_caught {
                !stored.is_past
            } else {
                rescan.reindex
            };
        let memory = is_due.then(|| Memory {
            verdict,
            prints: self.prints,
            ..stored.memory.clone()
        })?;
        Some(Entry {
            reindex,
            ..Entry::rechecked(stored, memory, is_caught, fingerprinter)
        })
    }
}
