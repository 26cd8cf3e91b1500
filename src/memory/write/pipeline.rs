//! The one way by which text is stored.
//!
//! Nothing slow happens while a connection is held. A short read first learns the org's settings
//! and what is already stored. The PII policy is applied and the text indexed with no connection.
//! One transaction then confirms what was read, and stores rows, index, conflicts and audit entry
//! together. If anything has changed meanwhile, the write starts over. A write with nothing slow
//! to do reads in that same transaction.

use super::Target;
use std::collections::BTreeSet;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sea_orm::sea_query::{LockBehavior, LockType};
use sea_orm::{QueryOrder, QuerySelect};
use uuid::Uuid;

use super::entry::Terms;
use super::fence::Fence;
use super::{Entry, Reindex, store};
use crate::audit;
use crate::blocking::offload_if_large;
use crate::embed::EmbedError;
use crate::entity::memory;
use crate::error::{Code, Error, Result};
use crate::memory::Memory;
use crate::memory::Role;
use crate::memory::conflicts;
use crate::memory::conflicts::Statement;
use crate::memory::prints::{self, Prints};
use crate::memory::read::history;
use crate::memory::row::{Row, Stored, with_ids};
use crate::org::quota;
use crate::pii::Action;
use crate::pii::{Admitted, FreeText};
use crate::rank::Outline;
use crate::request::Caller;
use crate::tenant::{OrgSettings, Tx, WriteTx};
use crate::text::{self, Language};

/// How often a write starts over before it gives up.
const ATTEMPTS: usize = 4;

/// What one kind of write asks for, stage by stage. [`run`] does the rest.
pub(crate) trait Write {
    /// What one attempt has learnt so far.
    type Plan;
    type Output;

    /// Whether a text that the embedder refuses fails the write. Otherwise it is found by its words alone.
    const MAY_BE_REFUSED: bool = true;

    /// Whether it is small and brings its vectors, so that it may well have nothing to wait for. If so it
    /// reads under its [`Self::locks`], which must leave nothing to confirm.
    fn looks_quick(&self) -> bool {
        false
    }

    /// Reads what is stored, without locks.
    async fn read(&self, tx: &Tx) -> Result<Self::Plan>;

    /// Applies the PII policy, and says what is to be stored. No connection is held.
    async fn apply_policy(
        &self,
        plan: &mut Self::Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>>;

    /// Whether to give up, or to go on with entries that lack their vectors.
    fn embedder_failed(&self, _plan: &mut Self::Plan, error: Error) -> Result<()> {
        Err(error)
    }

    /// The agents and actors that it could bring back from an erasure.
    fn owners(&self) -> Vec<(Uuid, Option<&str>)> {
        Vec::new()
    }

    /// Advisory locks, which are held from before [`Self::confirm`] until the commit.
    fn locks(&self) -> Vec<i64> {
        Vec::new()
    }

    /// Locks what the write depends on, and fits the entries to it. False starts the write over.
    async fn confirm(
        &self,
        plan: &mut Self::Plan,
        tx: &WriteTx,
        entries: &mut Vec<Entry>,
    ) -> Result<bool>;

    /// What the audit log is told.
    fn audit(
        &self,
        plan: &Self::Plan,
        entries: &[Entry],
    ) -> impl IntoIterator<Item = audit::Entry> + Send;

    /// Does what else belongs in the transaction. `saved` has each memory's row that was written.
    async fn finish(&self, plan: Self::Plan, tx: &WriteTx, saved: Vec<Row>)
    -> Result<Self::Output>;
}

/// Carries out a write, all or nothing.
pub(crate) async fn run<W: Write>(caller: &Caller, write: &W) -> Result<W::Output> {
    let fence = Fence::new(caller.tenant.fingerprinter().await?);
    for _ in 0..ATTEMPTS {
        let mut kept = write.looks_quick().then(|| caller.tenant.write());
        let (settings, mut plan) = match &kept {
            Some(tx) => {
                fence.check(tx, write.owners(), write.locks()).await?;
                look(write, tx).await?
            }
            None => look(write, &caller.tenant.read()).await?,
        };
        kept.take_if(|_| settings.pii_policy.second_tier);
        let entries = write.apply_policy(&mut plan, &settings).await?;
        let mut entries = find_terms(entries, settings.language).await?;
        kept.take_if(|_| entries.iter().any(Entry::lacks_vector));
        if let Err(error) = embed::<W>(caller, &mut entries).await {
            write.embedder_failed(&mut plan, error)?;
        }

        let tx = match kept {
            Some(tx) => tx,
            None => {
                let tx = caller.tenant.write();
                fence.check(&tx, write.owners(), write.locks()).await?;
                if tx.settings().await? != settings
                    || !write.confirm(&mut plan, &tx, &mut entries).await?
                {
                    continue;
                }
                tx
            }
        };
        let claims = entries.iter().filter_map(Entry::as_claim).collect();
        let disagreements = conflicts::find(&tx, claims).await?;
        let saved = store::save(&tx, &entries).await?;
        conflicts::open(&tx, disagreements).await?;
        let logged = Vec::from_iter(write.audit(&plan, &entries));
        audit::Entry::record_all(logged, &tx).await?;
        let output = write.finish(plan, &tx, saved).await?;
        if entries
            .iter()
            .any(|entry| matches!(entry.target, Target::New | Target::Restored))
        {
            quota::require_room(&tx).await?;
        }
        tx.commit().await?;
        return Ok(output);
    }
    Err(Code::Unavailable
        .error("what this write depends on kept changing, and nothing was stored; retry it"))
}

/// The stages that store nothing, which are all that a preview needs.
pub(crate) async fn rehearse<W: Write>(
    caller: &Caller,
    write: &W,
) -> Result<(Arc<OrgSettings>, W::Plan, Vec<Entry>)> {
    let (settings, mut plan) = look(write, &caller.tenant.read()).await?;
    let entries = write.apply_policy(&mut plan, &settings).await?;
    Ok((settings, plan, entries))
}

async fn look<W: Write>(write: &W, tx: &Tx) -> Result<(Arc<OrgSettings>, W::Plan)> {
    Ok((tx.settings().await?, write.read(tx).await?))
}

/// Text on its way in.
pub(crate) struct Incoming {
    /// Its place in the caller's batch, for errors.
    pub item: usize,
    pub text: FreeText,
    pub is_private: bool,
}

/// Takes each text through both tiers of the policy.
pub(crate) async fn admit(
    caller: &Caller,
    settings: &Arc<OrgSettings>,
    texts: Vec<Incoming>,
) -> Result<Vec<Admitted>> {
    let bytes = texts.iter().map(|one| 256 + one.text.size()).sum();
    let (items, private): (Vec<_>, Vec<_>) =
        texts.iter().map(|one| (one.item, one.is_private)).unzip();
    let under = settings.clone();
    let keeps_prints = !settings
        .pii_policy
        .set_to(Action::Fingerprint)
        .categories
        .is_empty();
    let fingerprinter = if keeps_prints {
        Some(caller.tenant.fingerprinter().await?)
    } else {
        None
    };
    let first_tier = move |one: Incoming| {
        let prints = fingerprinter
            .as_ref()
            .map(|key| Prints::new(key, &under.pii_policy).of(&one.text));
        let admitted = under.pii_policy.admit(one.text, one.is_private);
        admitted
            .map(|admitted| Admitted {
                prints: prints.unwrap_or_default(),
                ..admitted
            })
            .map_err(|error| error.at(one.item))
    };
    let all = move || {
        texts
            .into_iter()
            .map(first_tier)
            .collect::<Result<Vec<_>>>()
    };
    let mut admitted = offload_if_large(bytes, all).await??;
    let texts = admitted.iter_mut().zip(private).collect();
    let second_tier = caller.services.analyzer.admit(&settings.pii_policy, texts);
    second_tier.await.map_err(|error| Error {
        item: error.item.map(|at| items[at]),
        ..error
    })?;
    Ok(admitted)
}

async fn find_terms(mut entries: Vec<Entry>, language: Language) -> Result<Vec<Entry>> {
    let bytes = entries
        .iter()
        .map(|entry| 256 + entry.memory.text.content.len());
    offload_if_large(bytes.sum(), move || {
        for entry in &mut entries {
            let is_due = entry.is_findable() && entry.reindex != Reindex::Nothing;
            entry.terms = is_due.then(|| {
                let Memory { text, prints, .. } = &entry.memory;
                let prints = BTreeSet::from_iter(prints::terms(prints).cloned());
                let (memory, content) = (&entry.memory, &text.content);
                // The speaker counts as it does in a text that begins with a name and a colon.
                let named = memory.speaker().map(|name| format!("{name}: {content}"));
                let mut outline = Outline::of(named.as_ref().unwrap_or(content), language, prints);
                if let Some(role) = memory.role {
                    outline.mark_role(role == Role::User);
                }
                Terms {
                    outline,
                    statement: Statement::read(content, language)
                        .filter(|_| memory.document_id.is_none()),
                }
            });
        }
        entries
    })
    .await
}

async fn embed<W: Write>(caller: &Caller, entries: &mut [Entry]) -> Result<()> {
    let lacking: Vec<_> = entries
        .iter_mut()
        .filter(|entry| entry.lacks_vector())
        .collect();
    let texts = Vec::from_iter(
        lacking
            .iter()
            .map(|entry| entry.memory.text.content.clone()),
    );
    let bytes = texts.iter().map(String::len).sum();
    let split = move || {
        Vec::from_iter(
            texts
                .iter()
                .map(|text| Vec::from_iter(text::passages(text).into_iter().map(String::from))),
        )
    };
    let passages = offload_if_large(bytes, split).await?;
    let embedder = &caller.services.embedder;
    let mut vectors = embedder
        .embed_accepted(caller.tenant.org_id(), passages.concat())
        .await?
        .into_iter();
    for (entry, passages) in lacking.into_iter().zip(passages) {
        let mut own = Vec::from_iter(vectors.by_ref().take(passages.len()).flatten()).into_iter();
        (entry.vector, entry.passages) = (own.next(), own.collect());
        if entry.vector.is_none() && W::MAY_BE_REFUSED {
            return Err(Error {
                item: entry.item,
                ..Code::BadInput.error(format!("content: {}", EmbedError::Refused))
            });
        }
        entry.reindex = if entry.vector.is_some() {
            entry.reindex
        } else {
            Reindex::Terms
        };
    }
    Ok(())
}

/// Locks the memories whose rows the entries replace, and returns the [`Stored::key`] of each of
/// those rows that is still as it was read. `skip_locked` passes over any that is being written.
pub(crate) async fn lock_unchanged(
    tx: &WriteTx,
    entries: &[Entry],
    skip_locked: bool,
) -> Result<HashSet<(Uuid, i32)>> {
    let read: HashMap<_, _> = entries
        .iter()
        .filter_map(Entry::replaced)
        .map(|old| (old.key(), old))
        .collect();
    let select =
        with_ids(tx, Vec::from_iter(read.keys().map(|key| key.0))).order_by_asc(memory::Column::Id);
    let select = if skip_locked {
        select.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked)
    } else {
        select.lock(LockType::NoKeyUpdate)
    };
    let current = Row::all(tx, select).await?;
    let is_locked = |old: &Stored| old.is_past && current.iter().any(|row| row.id == old.memory.id);
    let past = read
        .iter()
        .filter(|(_, old)| is_locked(old))
        .map(|(key, _)| *key)
        .collect();
    let past = history::revisions(tx, past)
        .await?
        .into_iter()
        .map(Stored::past);
    let now: Vec<_> = current
        .into_iter()
        .map(Stored::current)
        .chain(past)
        .collect::<Result<_>>()?;
    let is_unchanged = |now: &&Stored| read.get(&now.key()).is_some_and(|old| old.is_still(now));
    Ok(now.iter().filter(is_unchanged).map(Stored::key).collect())
}
