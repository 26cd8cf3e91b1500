//! Sends one batch, and keeps the account exact when that fails.

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::{
    account::Report,
    input::Input,
    records::Record,
    source::{Line, Location},
};
use crate::{
    client::{Client, Failure},
    page::MAX_ITEMS,
    transfer::restore::Outcome,
};

/// A batch is closed at this much text, which the built-in embedder needs a few seconds for.
const TEXT_BYTES: usize = 48 * 1024;
/// With one more entry of the greatest length, this is still well within the limit on a body.
const BYTES: usize = 1 << 20;
pub const SHARING: &str = "--share-unowned does that for every line that names no user";

/// Something that goes to the gateway in batches.
pub trait Item {
    /// The operation that stores `$items`.
    const WRITE: &str;
    /// The operation that says what `WRITE` would do.
    const PREVIEW: &str;

    /// What is sent.
    fn json(&self) -> impl Serialize + Send + Sync;
    /// About how much there is to embed.
    fn text_bytes(&self) -> usize;
}

impl Item for Input {
    const WRITE: &str = "mutation($items: [RememberInput!]!) { \
        result: rememberMany(inputs: $items) { duplicate quarantined private redactions memory { id } } }";
    const PREVIEW: &str = "query($items: [RememberInput!]!) { \
        result: previewWrites(inputs: $items) { duplicate quarantined private redactions } }";

    fn json(&self) -> impl Serialize + Send + Sync {
        self
    }

    fn text_bytes(&self) -> usize {
        self.content.len()
    }
}

impl Item for Record {
    const WRITE: &str = "mutation($items: [JSON!]!) { \
        result: restore(records: $items) { outcome agentId quarantined private redactions } }";
    const PREVIEW: &str = "query($items: [JSON!]!) { \
        result: previewRestore(records: $items) { outcome agentId quarantined private redactions } }";

    fn json(&self) -> impl Serialize + Send + Sync {
        &self.fields
    }

    fn text_bytes(&self) -> usize {
        self.fields.size("content")
    }
}

#[derive(Serialize)]
struct Variables<T> {
    items: Vec<T>,
}

/// How far a batch got.
pub struct Sent {
    /// For the lines that went through, which are the first ones.
    pub reports: Vec<Report>,
    /// The lines after those, if they may have been stored too.
    pub in_doubt: Option<(Location, Location)>,
    pub end: Result<()>,
}

/// Whether these lines are enough for one request.
pub fn is_full<T: Item>(lines: &[Line<T>]) -> bool {
    lines.len() >= MAX_ITEMS
        || lines
            .iter()
            .map(|line| line.entry.text_bytes())
            .sum::<usize>()
            >= TEXT_BYTES
        || lines.iter().map(|line| line.bytes).sum::<usize>() >= BYTES
}

/// Stores the lines up to the first that the gateway refuses.
///
/// After a lost answer, a retry finds what the first attempt stored and calls it repeated. Only a
/// preview from before the first attempt can tell that from a true repeat.
pub async fn send<T: Item>(client: &Client, lines: &[Line<T>], is_dry_run: bool) -> Sent {
    let (previewed, _) = pass(client, T::PREVIEW, lines).await;
    if is_dry_run {
        return previewed;
    }
    let (mut sent, doubted) = pass(client, T::WRITE, &lines[..previewed.reports.len()]).await;
    for (report, preview) in sent.reports.iter_mut().zip(previewed.reports).take(doubted) {
        if matches!(report.outcome(), Outcome::Repeated | Outcome::Diverged) {
            *report = Report {
                memory: report.memory.take(),
                ..preview
            };
        }
    }
    let answered = sent.reports.len();
    sent.in_doubt =
        (answered < doubted).then(|| (lines[answered].location, lines[doubted - 1].location));
    Sent {
        end: sent.end.and(previewed.end),
        ..sent
    }
}

/// Runs one operation over the lines. The number is of those that an unanswered attempt reached.
async fn pass<T: Item>(client: &Client, operation: &str, lines: &[Line<T>]) -> (Sent, usize) {
    let mut sent = Sent {
        reports: Vec::new(),
        in_doubt: None,
        end: Ok(()),
    };
    let (mut size, mut doubted) = (lines.len(), 0);
    while sent.reports.len() < lines.len() && sent.end.is_ok() {
        let rest = &lines[sent.reports.len()..];
        size = size.min(rest.len());
        let items = rest[..size].iter().map(|line| line.entry.json()).collect();
        let (answer, in_doubt) = client
            .call_noting_doubt::<Vec<Report>>(operation, Variables { items })
            .await;
        if in_doubt {
            doubted = doubted.max(sent.reports.len() + size);
        }
        match answer {
            Ok(Some(reports)) if reports.len() == size => sent.reports.extend(reports),
            Ok(_) => {
                doubted = doubted.max(sent.reports.len() + size);
                sent.end = Err(anyhow!("the gateway's answer does not cover the batch"));
            }
            Err(failure) if !blames_the_batch(&failure) => sent.end = Err(failure.into()),
            // A batch is all or nothing, so the good lines before the bad one go again without it.
            Err(Failure {
                item: Some(item), ..
            }) if (1..size).contains(&item) => size = item,
            Err(Failure { item: None, .. }) if size > 1 => size /= 2,
            Err(failure) => {
                let (location, cause) = (rest[0].location, without_position(&failure.message));
                sent.end = Err(if failure.is("ACTOR_REQUIRED") {
                    anyhow!("{location}: {cause}; {SHARING}")
                } else {
                    anyhow!("{location}: {cause}")
                });
            }
        }
    }
    (sent, doubted)
}

/// A missed deadline is among these, so a slow gateway gets smaller batches.
fn blames_the_batch(failure: &Failure) -> bool {
    failure.item.is_some() || failure.is("BAD_INPUT") || failure.is("LIMIT_EXCEEDED")
}

/// The position in a batch means nothing to someone who is looking at a file.
fn without_position(message: &str) -> &str {
    let rest = ["inputs[", "records["]
        .iter()
        .find_map(|list| message.strip_prefix(list)?.split_once(']'));
    rest.map_or(message, |(_, rest)| {
        rest.trim_start_matches(['.', ':', ' '])
    })
}
