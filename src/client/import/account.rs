//! What an import has done so far.

use super::versions::Effect;
use std::fmt;

use serde::Deserialize;
use uuid::Uuid;

use super::{records::Kind, source::Location};
use crate::transfer::restore::Outcome;

/// What the gateway did with one memory or record, or would do.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Given for a memory that was written.
    #[serde(default)]
    pub duplicate: bool,
    /// Given for a record that was restored.
    pub outcome: Option<Outcome>,
    pub agent_id: Option<Uuid>,
    /// Given for a memory that was written, unless it is in quarantine.
    pub memory: Option<Stored>,
    pub quarantined: bool,
    pub private: bool,
    pub redactions: Vec<String>,
}

#[derive(Deserialize)]
pub struct Stored {
    pub id: Uuid,
}

impl Report {
    /// What became of it, whichever way it was sent.
    pub fn outcome(&self) -> Outcome {
        self.outcome.unwrap_or(if self.duplicate {
            Outcome::Repeated
        } else {
            Outcome::Stored
        })
    }
}

/// The counts that an import ends with.
#[derive(Default)]
pub struct Account {
    pub is_dry_run: bool,
    pub stored: u64,
    pub repeated: u64,
    private: u64,
    redacted: u64,
    quarantined: u64,
    diverged: u64,
    updated: u64,
    erased: u64,
    /// Memories that were passed over because their time had already run out.
    pub expired: u64,
    agents: u64,
    revisions: u64,
    relationships: u64,
    orphaned: u64,
    /// mem0 rows that were passed over for having no user.
    pub unowned: u64,
    /// The last location that is accounted for. So is every location before it.
    through: Option<Location>,
    /// The first and last location of a batch whose answer never came.
    pub in_doubt: Option<(Location, Location)>,
}

impl Account {
    /// An account of nothing yet.
    pub fn new(is_dry_run: bool) -> Self {
        Self {
            is_dry_run,
            ..Self::default()
        }
    }

    /// Counts what was at this location.
    pub fn add(&mut self, location: Location, kind: Kind, report: &Report) {
        self.through = Some(location);
        match (kind, report.outcome()) {
            (Kind::Memory, Outcome::Stored) => {
                self.stored += 1;
                self.private += u64::from(report.private);
                self.redacted += u64::from(!report.redactions.is_empty());
                self.quarantined += u64::from(report.quarantined);
            }
            (Kind::Memory, Outcome::Repeated) => self.repeated += 1,
            (Kind::Agent, Outcome::Stored) => self.agents += 1,
            (Kind::Revision, Outcome::Stored) => self.revisions += 1,
            (Kind::Relationship, Outcome::Stored) => self.relationships += 1,
            (_, Outcome::Repeated) => {}
            (_, Outcome::Diverged) => self.diverged += 1,
            (_, Outcome::Expired) => self.expired += 1,
            (_, Outcome::Erased) => self.erased += 1,
            (_, Outcome::Orphaned) => self.orphaned += 1,
        }
    }

    /// Counts a mem0 row that was not stored as a new memory.
    pub fn add_version(&mut self, location: Location, effect: Effect) {
        self.through = Some(location);
        *match effect {
            Effect::Repeated => &mut self.repeated,
            Effect::Updated => &mut self.updated,
            Effect::Outdated => &mut self.diverged,
            Effect::Expired => &mut self.expired,
            Effect::Erased => &mut self.erased,
        } += 1;
    }

    /// Where an import that stopped early has left things.
    pub fn extent(&self) -> String {
        let again = "Running the import again doubles nothing.";
        match (self.through, self.in_doubt) {
            _ if self.is_dry_run => "The counts are of what came before the error.".to_owned(),
            (_, Some((first, last))) => format!(
                "The gateway did not say whether it stored {first} to {last}, and the counts leave \
                 them out. Everything before is imported, and nothing after. {again}"
            ),
            (Some(location), None) => {
                format!("Everything through {location} is imported, and nothing after it. {again}")
            }
            (None, None) => "Nothing was stored.".to_owned(),
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            stored,
            repeated,
            private,
            redacted,
            quarantined,
            ..
        } = self;
        if self.is_dry_run {
            write!(out, "Dry run, nothing written: ")?;
        }
        let shared = stored - private;
        write!(
            out,
            "{stored} stored ({private} private, {shared} shared, {redacted} redacted"
        )?;
        if *quarantined > 0 {
            write!(out, ", {quarantined} quarantined")?;
        }
        write!(out, "), {repeated} repeated")?;
        let others = [
            ("memories updated", self.updated),
            ("agents restored", self.agents),
            ("revisions restored", self.revisions),
            ("relationships restored", self.relationships),
            (
                "memories left as they are here, which differs from the export",
                self.diverged,
            ),
            ("memories skipped as expired", self.expired),
            (
                "memories skipped because their user has since been erased",
                self.erased,
            ),
            (
                "revisions and relationships skipped for want of their memory",
                self.orphaned,
            ),
            ("rows skipped for having no user", self.unowned),
        ];
        others
            .iter()
            .filter(|(_, count)| *count > 0)
            .try_for_each(|(what, count)| write!(out, "\n{what}: {count}"))
    }
}
