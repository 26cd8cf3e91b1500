//! What becomes of the personal data in a query.

use crate::error::Result;
use crate::memory::prints::Prints;
use crate::pii::{Action, Categories, FreeText};
use crate::request::Snapshot;
use crate::tenant::Tx;
use crate::text;

fn as_content(query: &str) -> FreeText {
    FreeText {
        content: query.into(),
        ..FreeText::default()
    }
}

/// The query as an embedder may see it, which may be someone else's server.
pub(super) async fn for_embedder(snapshot: &Snapshot, query: &str) -> Result<String> {
    let (caller, mut text) = (snapshot.caller(), as_content(query));
    text.redact(Categories::ALL)?;
    if caller.services.embedder.is_remote() {
        let settings = async { caller.tenant.read().settings().await };
        let policy = &snapshot.in_own_transaction(settings).await?.pii_policy;
        let forbidden = policy.forbidden(false);
        caller
            .services
            .analyzer
            .find(&text, policy.sought(forbidden))
            .await?
            .redact(&mut text, forbidden)?;
    }
    Ok(text.content)
}

/// The terms to look up: the fingerprint of each value that has one, and the other words.
pub(super) async fn terms(tx: &Tx, query: &str) -> Result<Vec<String>> {
    let (settings, mut text) = (tx.settings().await?, as_content(query));
    let mut terms = Vec::new();
    if !text
        .redact(settings.pii_policy.set_to(Action::Fingerprint))?
        .is_empty()
    {
        terms =
            Prints::new(&tx.fingerprinter().await?, &settings.pii_policy).of(&as_content(query));
    }
    terms.extend(text::query_terms(&text.content, settings.language));
    terms.truncate(text::MAX_QUERY_TERMS);
    Ok(terms)
}

/// The categories of the values in a query that the org keeps no trace of.
pub(super) async fn unmatchable(tx: &Tx, query: &str) -> Result<Categories> {
    Ok(as_content(query).categories(tx.settings().await?.pii_policy.set_to(Action::Redact)))
}
