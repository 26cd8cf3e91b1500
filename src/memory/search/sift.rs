//! Fills a shortlist with the best memories that pass the filter, which Postgres applies.
//!
//! It is asked about the best first, so that a broad filter costs little in a large scope, and for
//! all that pass once that is the cheaper question. Either way the shortlist is the same.

use rustc_hash::FxHashSet;
use uuid::Uuid;

use super::load::by_id;
use crate::{
    error::Result,
    memory::{
        read::filter::Filter,
        stamps::{self, Scope},
    },
    rank::{Candidate, Scan, Shortlist},
    tenant::Tx,
};

/// Looking a row up costs about as much as scanning this many.
const LOOKUP: usize = 5;

pub(super) async fn shortlist(
    tx: &Tx,
    scan: &mut Scan,
    scope: &Scope,
    filter: &Filter,
    size: usize,
) -> Result<Shortlist> {
    let mut shortlist = Shortlist::for_page_of(size);
    let (mut is_sifted, mut seen) = (!filter.is_selective(), 0);
    while shortlist.room() > 0 && scan.remaining() > 0 {
        // As many as should fill it, at the rate at which they have passed so far.
        let count = (shortlist.room() * (seen + 1) / (shortlist.taken() + 1))
            .min(8 * seen)
            .max(shortlist.room())
            * 5
            / 4;
        if !is_sifted && (filter.session_id.is_some() || (seen + count) * LOOKUP > scan.remaining())
        {
            let passing = all_passing(tx, scope, filter).await?;
            scan.retain(|item| passing.contains(&item.id));
            (is_sifted, seen) = (true, 0);
            continue;
        }
        let mut next = scan.next(count);
        seen += next.len();
        if !filter.is_selective() {
            next.retain(|candidate| candidate.item.is_active);
        } else if !is_sifted {
            let passing = passing_among(tx, &next, filter).await?;
            next.retain(|candidate| passing.contains(&candidate.item.id));
        }
        next.into_iter()
            .for_each(|candidate| shortlist.offer(candidate));
    }
    Ok(shortlist)
}

async fn passing_among(
    tx: &Tx,
    candidates: &[Candidate],
    filter: &Filter,
) -> Result<FxHashSet<Uuid>> {
    let mut ids = Vec::from_iter(candidates.iter().map(|candidate| candidate.item.id));
    // In the order of the index, so that its pages are at hand.
    ids.sort_unstable();
    let mut sql = tx.sql("").bind(ids);
    let (source, conditions) = (filter.source(&mut sql), filter.conditions(&mut sql, None));
    sql.push(&format!(
        "SELECT m.id FROM unnest($2::uuid[]) wanted (id), {} WHERE {conditions}",
        by_id(&source, "wanted.id")
    ));
    Ok(sql.values::<Uuid>().await?.into_iter().collect())
}

async fn all_passing(tx: &Tx, scope: &Scope, filter: &Filter) -> Result<FxHashSet<Uuid>> {
    let mut sql = tx.sql("");
    let clause = filter.clause(&mut sql, None);
    let selects = Vec::from_iter(scope.partitions.iter().map(|one| {
        // A session has a better index of its own.
        let rows = if filter.session_id.is_some() {
            one.partition.conditions(&mut sql)
        } else {
            stamps::rows_of(&one.partition, &mut sql)
        };
        format!("SELECT m.id {clause} AND {rows}")
    }));
    sql.push(&selects.join(" UNION ALL "));
    Ok(sql.values::<Uuid>().await?.into_iter().collect())
}
