//! Finds personal data and secrets in text, and keeps them from being stored or served.
//!
//! ```
//! use memward::pii::{Category, detect_pii, redact_pii};
//!
//! let text = "Write to ana@example.com";
//! assert_eq!(detect_pii(text).categories, [Category::Email]);
//! assert_eq!(redact_pii(text).text, "Write to [REDACTED-email]");
//! ```

mod analyzer;
mod detect;
mod free_text;
mod guard;
mod policy;
mod second_tier;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::{
    analyzer::Analyzer,
    detect::*,
    free_text::FreeText,
    guard::{Guarded, Screened},
    policy::{Action, Admitted, Amendment, Policy, SECOND_TIER},
    second_tier::Findings,
    verdict::Verdict,
};
