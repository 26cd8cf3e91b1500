//! Fills a shortlist with the best memories that pass the filter, which Postgres applies.
//!
//! It is asked about the best first, so that a broad filter costs little in a large scope, and for
//! all that pass once that is the cheaper question. Either way the shortlist is the same. Its
//! verdicts stay with the working set, so it is not asked about one row twice.

use rustc_hash::FxHashSet;
use uuid::Uuid;

use crate::memory::row::by_id;
use crate::{
    error::Result,
    memory::{
        read::filter::Filter,
        stamps::{self, Scope},
    },
    rank::{Scan, Shortlist},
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
    let digest = filter.is_selective().then(|| filter.digest(tx));
    digest.inspect(|digest| scan.drop_failing(*digest));
    let (mut seen, mut asked) = (0, 0);
    while shortlist.room() > 0 && scan.remaining() > 0 {
        // As many as should fill it, at the rate at which they have passed so far.
        let count = (shortlist.room() * (seen + 1) / (shortlist.taken() + 1))
            .min(8 * seen)
            .max(shortlist.room())
            * 5
            / 4;
        let mut next = scan.next(count);
        seen += next.len();
        let known = next
            .iter()
            .take_while(|candidate| candidate.passes.is_some())
            .count();
        next.drain(..known)
            .for_each(|candidate| shortlist.offer(candidate));
        let unknown = next.iter().filter(|candidate| candidate.passes.is_none());
        let unknown = Vec::from_iter(unknown.map(|candidate| candidate.item.id));
        if let Some(digest) = digest.filter(|_| shortlist.room() > 0 && !unknown.is_empty()) {
            asked += unknown.len();
            let is_for_all = filter.session_id.is_some() || asked * LOOKUP > scope.size();
            let passing = if is_for_all {
                all_passing(tx, scope, filter).await?
            } else {
                passing_among(tx, unknown, filter).await?
            };
            for candidate in next
                .iter_mut()
                .filter(|candidate| candidate.passes.is_none())
            {
                scan.judge(digest, candidate, passing.contains(&candidate.item.id));
            }
            if is_for_all {
                scan.judge_all(digest, |item| passing.contains(&item.id));
                seen = 0;
            }
        }
        // With no filter to ask about, the active ones are meant.
        next.retain(|candidate| candidate.passes.unwrap_or(candidate.item.is_active));
        next.into_iter()
            .for_each(|candidate| shortlist.offer(candidate));
    }
    Ok(shortlist)
}

async fn passing_among(tx: &Tx, mut ids: Vec<Uuid>, filter: &Filter) -> Result<FxHashSet<Uuid>> {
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
