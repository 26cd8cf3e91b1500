//! The terms under which a memory is found.

use chrono::{DateTime, Utc};

use crate::text::{self, Language, Terms};

/// The terms of a memory's text.
pub(crate) fn document_terms(
    content: &str,
    _observed_at: DateTime<Utc>,
    language: Language,
) -> Terms {
    text::terms(content, language)
}
