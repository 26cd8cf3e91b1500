//! Rids this gateway's working sets of what has been forgotten, whether or not anyone searches them.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::held;
use crate::{
    error::Result,
    memory::stamps,
    metrics::Metrics,
    tenant::{Stamp, Tenancy, TenantCtx},
};

/// The pause between rounds, and the most that one may take. Together they are under a minute.
const PAUSE: Duration = Duration::from_secs(20);
const ROUND: Duration = Duration::from_secs(15);
/// A set that no search has used for this long is dropped. A large one, being slow to load, stays longer.
const IDLE: Duration = Duration::from_secs(600);
const IDLE_FOR_EACH_MEMORY: Duration = Duration::from_millis(500);
const ORGS_AT_ONCE: usize = 2;

/// Never returns.
pub async fn keep_checking(tenancy: &Tenancy, metrics: &Metrics) {
    loop {
        sleep(PAUSE).await;
        check_working_sets(tenancy, metrics).await;
    }
}

/// Brings every set up to date, and drops each that it cannot.
pub async fn check_working_sets(tenancy: &Tenancy, metrics: &Metrics) {
    tenancy.drop_held_answers();
    let end = Instant::now() + ROUND;
    let one_org = async |org| {
        let tenant = tenancy.system(org);
        if Instant::now() >= end
            || !matches!(timeout_at(end, check(&tenant, metrics)).await, Ok(Ok(())))
        {
            let sets = tenant.working_sets();
            sets.all()
                .iter()
                .for_each(|(partition, ..)| sets.discard(partition));
        }
    };
    stream::iter(tenancy.orgs_with_working_sets())
        .for_each_concurrent(ORGS_AT_ONCE, one_org)
        .await;
}

async fn check(tenant: &TenantCtx, metrics: &Metrics) -> Result<()> {
    let (sets, mut slots) = (tenant.working_sets(), HashMap::new());
    for (partition, slot, idle) in sets.all() {
        if idle > IDLE + IDLE_FOR_EACH_MEMORY * slot.latest().map_or(0, |set| set.size() as u32) {
            sets.discard(&partition);
        } else {
            slots.insert(partition, slot);
        }
    }
    let (tx, mut damaged) = (tenant.read(), Vec::new());
    for one in stamps::read(&tx, slots.keys().cloned().collect()).await? {
        let slot = &slots[&one.partition];
        let set = match slot.matching(one.stamp) {
            Some(set) => set,
            // A search is loading it for the first time.
            None if slot.latest().is_none() => continue,
            None if super::index::is_too_large(tenant, &one)? => {
                sets.discard(&one.partition);
                continue;
            }
            None => held::catch_up(&tx, &one, slot, metrics).await?,
        };
        if Stamp::of(&set) != one.stamp && !damaged.contains(&one.partition.agent) {
            damaged.push(one.partition.agent);
        }
        // An erased end user's id goes too.
        if set.size() == 0 {
            sets.discard(&one.partition);
        } else {
            sets.keep_only(&one.partition, slot, set);
        }
    }
    drop(tx);
    for agent in damaged {
        tracing::warn!(org = %tenant.org_id(), %agent, "an agent's rows were changed with the triggers off; repairing its tallies");
        let tx = tenant.write();
        stamps::repair(&tx, agent).await?;
        tx.commit().await?;
    }
    Ok(())
}
