//! Gives committed entries their places in the org's tree, and signs the result.

use uuid::Uuid;

use super::checkpoint::{self, Signer};
use super::entry::Logged;
use super::merkle::leaf_hash;
use super::tree;
use crate::error::{Error, Result};
use crate::tenant::WriteTx;

const BATCH: usize = 5000;

/// Seals one batch, and says whether more may be waiting. The caller is the org's only sealer.
pub async fn seal(tx: &WriteTx) -> Result<bool> {
    let entries: Vec<Logged> = tx
        .sql(
            "WITH taken AS (
                 DELETE FROM audit_queue WHERE org_id = $1 AND entry_id = ANY(ARRAY(
                     SELECT entry_id FROM audit_queue WHERE org_id = $1 ORDER BY entry_id LIMIT $2))
                 RETURNING entry_id)
             SELECT * FROM audit_entries e
             WHERE e.org_id = $1 AND e.id = ANY(ARRAY(SELECT entry_id FROM taken)) ORDER BY e.id",
        )
        .bind(BATCH as i64)
        .all()
        .await?;
    if entries.is_empty() {
        return Ok(false);
    }
    let (org, signer) = (tx.tenant().org_id(), Signer::ensure(tx).await?);
    // A new signature over a rewritten tree would make the rewrite look genuine.
    let mut head = match (
        tree::head(tx).await?,
        checkpoint::latest(tx, &signer.public_key()).await?,
    ) {
        (Some(head), None) if head.tree.size == 0 => head,
        (Some(head), Some(latest)) if latest.is_signed() && latest.describes(&head) => head,
        _ => {
            return Err(Error::internal(format_args!(
                "the audit log of org {org} does not match its last checkpoint, so no more is sealed"
            )));
        }
    };

    let (first, mut chains, mut subtrees) = (head.tree.size, Vec::new(), Vec::new());
    for entry in &entries {
        subtrees.push(head.push(leaf_hash(entry.leaf(head.tree.size).as_bytes())));
        chains.push(head.chain.to_vec());
    }
    tx.sql(
        "INSERT INTO audit_seals (org_id, position, entry_id, chain, subtrees)
         SELECT $1, $2 + s.nth - 1, s.id, s.chain, s.subtrees FROM unnest($3, $4, $5) WITH ORDINALITY s (id, chain, subtrees, nth)",
    )
    .bind(first as i64)
    .bind(entries.iter().map(|entry| entry.id).collect::<Vec<Uuid>>())
    .bind(chains)
    .bind(subtrees)
    .execute()
    .await?;
    signer.publish(tx, &head).await?;
    Ok(entries.len() == BATCH)
}
