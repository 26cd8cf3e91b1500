//! Gets a partition's working set, exactly as the caller's snapshot has it.
//!
//! The stamp is the judge. Whatever is held is used only if its own stamp is the same, and each
//! cheaper way of catching up is followed by a dearer one until it is.

use rustc_hash::{FxHashMap, FxHashSet};
use uuid::Uuid;

use super::load;
use crate::{
    blocking::offload_if_large,
    error::Result,
    memory::stamps::Stamped,
    metrics::Metrics,
    rank::{Item, Loaded, WorkingSet},
    tenant::{Slot, Stamp, Tx},
};

/// How many of the latest events are tried, in turn, before every row's token is read.
const EVENTS: [usize; 3] = [3, 48, 768];

pub(super) async fn working_set(tx: &Tx, one: &Stamped, metrics: &Metrics) -> Result<WorkingSet> {
    let sets = tx.tenant().working_sets();
    let slot = sets.slot(&one.partition);
    if let Some(set) = slot.matching(one.stamp) {
        return Ok(set);
    }
    let _loading = slot.loading.lock().await;
    if let Some(set) = slot.matching(one.stamp) {
        return Ok(set);
    }
    let set = catch_up(tx, one, &slot, metrics).await?;
    sets.keep(&one.partition, &slot, set.clone());
    Ok(set)
}

/// The result is right even if the stamp is not, because the last resort reads the rows themselves.
pub(super) async fn catch_up(
    tx: &Tx,
    Stamped {
        partition, stamp, ..
    }: &Stamped,
    slot: &Slot,
    metrics: &Metrics,
) -> Result<WorkingSet> {
    let size = stamp.size.max(0) as usize;
    let mut set = match slot.latest() {
        Some(set) => set,
        None => {
            metrics.working_set_loads.inc();
            WorkingSet::new(tx.tenant().dimension()?)
        }
    };
    if set.size() == 0 && size <= load::PAGE {
        return changed(set, |_| true, load::whole(tx, partition).await?).await;
    }
    let fewest = set.size().abs_diff(size);
    for events in EVENTS
        .into_iter()
        .filter(|events| (fewest..=size.max(16) / 4).contains(events))
    {
        let (touched, mut rows) = load::latest(tx, partition, events).await?;
        let mut tokens = FxHashMap::from_iter(touched.into_iter().map(|id| (id, None)));
        tokens.extend(
            rows.iter()
                .map(|row| (row.item().id, Some(row.item().token))),
        );
        let same = FxHashSet::from_iter(
            set.items()
                .filter(|item| tokens.get(&item.id) == Some(&Some(item.token)))
                .map(|item| item.id),
        );
        rows.retain(|row| !same.contains(&row.item().id));
        set = changed(
            set,
            move |item| {
                tokens
                    .get(&item.id)
                    .is_some_and(|token| *token != Some(item.token))
            },
            rows,
        )
        .await?;
        if Stamp::of(&set) == *stamp {
            return Ok(set);
        }
    }
    let sets = tx.tenant().working_sets();
    let _turn = if fewest > load::PAGE {
        sets.turn_to_load().await
    } else {
        None
    };
    let listed = load::tokens(tx, partition).await?;
    let held = FxHashSet::<(Uuid, Uuid)>::from_iter(set.items().map(|item| (item.id, item.token)));
    let lacking = Vec::from_iter(
        listed
            .iter()
            .filter(|row| !held.contains(row))
            .map(|(id, _)| *id),
    );
    let (rows, listed) = (
        load::with_ids(tx, partition, &lacking).await?,
        FxHashSet::from_iter(listed),
    );
    changed(
        set,
        move |item| !listed.contains(&(item.id, item.token)),
        rows,
    )
    .await
}

/// [`WorkingSet::changed`], off the async threads if that is much work.
pub(super) async fn changed(
    set: WorkingSet,
    gone: impl Fn(&Item) -> bool + Send + 'static,
    added: Vec<Loaded>,
) -> Result<WorkingSet> {
    offload_if_large(set.size() + added.len() * 16, move || {
        set.changed(gone, added)
    })
    .await
}
