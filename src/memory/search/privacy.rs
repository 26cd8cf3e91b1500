//! What becomes of the personal data in a query.

use crate::blocking::offload_if_large;
use crate::error::Result;
use crate::memory::prints::Prints;
use crate::pii::{Action, Categories, FreeText};
use crate::rank::Question;
use crate::request::Snapshot;
use crate::tenant::Tx;
use crate::text;
use chrono::DateTime;
use chrono_tz::Tz;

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

/// The query by its words: the fingerprint of each value that has one, and the rest as they are.
pub(super) async fn question(tx: &Tx, query: &str, now: DateTime<Tz>) -> Result<Question> {
    let (settings, mut text) = (tx.settings().await?, as_content(query));
    let mut prints = Vec::new();
    if !text
        .redact(settings.pii_policy.set_to(Action::Fingerprint))?
        .is_empty()
    {
        prints =
            Prints::new(&tx.fingerprinter().await?, &settings.pii_policy).of(&as_content(query));
    }
    let mut question = offload_if_large(query.len(), move || {
        Question::read(&text.content, settings.language, now)
    })
    .await?;
    question.terms.splice(..0, prints);
    question.terms.truncate(text::MAX_QUERY_TERMS);
    Ok(question)
}

/// The categories of the values in a query that the org keeps no trace of.
pub(super) async fn unmatchable(tx: &Tx, query: &str) -> Result<Categories> {
    Ok(as_content(query).categories(tx.settings().await?.pii_policy.set_to(Action::Redact)))
}
