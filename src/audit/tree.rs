//! Reads the tree's stored hashes. Any node takes at most one row for each level.

use std::collections::HashMap;
use std::ops::Range;

use sea_orm::{ColumnTrait, QueryFilter, QueryOrder};

use super::checkpoint::Head;
use super::merkle::{Frontier, Hash, join, whole_subtrees};
use crate::entity::audit_seal::{Column, Entity, Model};
use crate::error::Result;
use crate::tenant::Tx;

/// The hashes of whole subtrees. `None` if the table lacks one.
async fn read(tx: &Tx, subtrees: &[Range<u64>]) -> Result<Option<Vec<Hash>>> {
    let last_leaves: Vec<i64> = subtrees
        .iter()
        .map(|leaves| leaves.end as i64 - 1)
        .collect();
    let select = tx
        .find(Entity)
        .filter(Column::Position.eq_any(last_leaves.clone()));
    let seals = select.all(tx).await?.into_iter();
    let rows: HashMap<_, _> = seals.map(|seal| (seal.position, seal.subtrees)).collect();
    let hash = |(leaves, last): (&Range<u64>, i64)| {
        rows.get(&last)?
            .as_chunks()
            .0
            .get((leaves.end - leaves.start).ilog2() as usize)
            .copied()
    };
    Ok(subtrees.iter().zip(last_leaves).map(hash).collect())
}

/// The hash of each node. `None` if they reach past what is sealed.
pub(super) async fn nodes(tx: &Tx, nodes: Vec<Range<u64>>) -> Result<Option<Vec<Hash>>> {
    let parts: Vec<Vec<_>> = nodes
        .into_iter()
        .map(|node| whole_subtrees(node).collect())
        .collect();
    let Some(mut hashes) = read(tx, &parts.concat()).await? else {
        return Ok(None);
    };
    Ok(Some(
        parts
            .iter()
            .map(|part| join(&hashes.drain(..part.len()).collect::<Vec<_>>()))
            .collect(),
    ))
}

/// The log's state as the seals have it. `None` if they are damaged.
pub(super) async fn head(tx: &Tx) -> Result<Option<Head>> {
    let last = tx.find(Entity).order_by_desc(Column::Position);
    let Some(Model {
        position, chain, ..
    }) = last.one(tx).await?
    else {
        return Ok(Some(Head::default()));
    };
    let (Ok(position), Ok(chain)) = (u64::try_from(position), Hash::try_from(chain)) else {
        return Ok(None);
    };
    let subtrees = read(tx, &whole_subtrees(0..position + 1).collect::<Vec<_>>()).await?;
    Ok(subtrees.map(|subtrees| Head {
        tree: Frontier {
            size: position + 1,
            subtrees,
        },
        chain,
    }))
}
