//! What an import has done so far.

use std::fmt;

use serde::Deserialize;

/// What the gateway did with one memory, or would do.
#[derive(Deserialize)]
pub struct Report {
    pub duplicate: bool,
    pub quarantined: bool,
    pub private: bool,
    pub redactions: Vec<String>,
}

/// The counts that an import ends with. All but `repeated` are of stored memories.
#[derive(Default)]
pub struct Account {
    pub is_dry_run: bool,
    pub stored: u64,
    pub repeated: u64,
    private: u64,
    redacted: u64,
    quarantined: u64,
    /// The last line that is accounted for. So is every line before it.
    pub through: Option<u64>,
    /// The last line of a batch whose answer never came.
    pub in_doubt_through: Option<u64>,
}

impl Account {
    /// An account of nothing yet.
    pub fn new(is_dry_run: bool) -> Self {
        Self {
            is_dry_run,
            ..Self::default()
        }
    }

    /// Counts the memory on this line.
    pub fn add(&mut self, line: u64, report: &Report) {
        self.through = Some(line);
        if report.duplicate {
            self.repeated += 1;
        } else {
            self.stored += 1;
            self.private += u64::from(report.private);
            self.redacted += u64::from(!report.redactions.is_empty());
            self.quarantined += u64::from(report.quarantined);
        }
    }

    /// Where an import that stopped early has left things.
    pub fn extent(&self) -> String {
        let again = "Running the import again doubles nothing.";
        match (self.through, self.in_doubt_through) {
            _ if self.is_dry_run => "The counts are of the lines before the error.".to_owned(),
            (None, None) => "Nothing was stored.".to_owned(),
            (Some(line), None) => {
                format!("Everything through line {line} is stored, and nothing after it. {again}")
            }
            (done, Some(last)) => format!(
                "Lines {} to {last} got no answer and are not counted: either all of them are stored or none. \
                 Everything before them is stored, and nothing after. {again}",
                done.unwrap_or(0) + 1
            ),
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
        write!(out, "), {repeated} repeated")
    }
}
