//! Checks an org's log on this machine, without trusting the gateway's verdict.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::audit::{Checkpoint, Leaf, MAX_LEAVES, Replay};

/// A log that was found intact.
pub struct Verified {
    pub newest: Option<Checkpoint>,
    pub sealed: u64,
    /// Counted up to 100.
    pub unsealed: usize,
}

#[derive(Deserialize)]
struct SentLeaf {
    position: u64,
    data: Option<String>,
    subtrees: String,
    chain: String,
}

/// Downloads the log, rebuilds its tree, and holds it against the newest checkpoint and a saved one.
pub async fn verify(client: &Client, saved: Option<&Checkpoint>) -> anyhow::Result<Verified> {
    let newest: Option<Checkpoint> = client
        .call(
            "{ result: auditCheckpoint { orgId size at root chain publicKey signature } }",
            json!({}),
        )
        .await?;
    if let (Some(saved), Some(newest)) = (&saved, &newest) {
        ensure!(
            saved.org_id == newest.org_id,
            "the saved checkpoint is of org {}, and this key is of org {}",
            saved.org_id,
            newest.org_id
        );
    }

    let sealed = replay(client, newest.iter().chain(saved).cloned().collect()).await?;
    if let (Some(saved), Some(newest)) = (&saved, &newest) {
        ensure!(
            saved.public_key == newest.public_key,
            "the audit log is NOT intact: its signing key has been replaced"
        );
    }
    let tail: Option<Value> = client
        .call(
            "{ result: auditLog(first: 100) { nodes { position } } }",
            json!({}),
        )
        .await?;
    let newest_entries = tail.as_ref().and_then(|page| page["nodes"].as_array());
    let unsealed = newest_entries
        .into_iter()
        .flatten()
        .filter(|entry| entry["position"].is_null())
        .count();
    Ok(Verified {
        newest,
        sealed,
        unsealed,
    })
}

/// Replays as many leaves as the checkpoints cover, and returns that number.
async fn replay(client: &Client, mut checkpoints: Vec<Checkpoint>) -> anyhow::Result<u64> {
    let query = "query($from: Int!, $count: Int!) { result: auditLeaves(from: $from, count: $count) { position data subtrees chain } }";
    let (mut replay, size) = (
        Replay::default(),
        checkpoints
            .iter()
            .map(|checkpoint| checkpoint.size)
            .max()
            .unwrap_or(0),
    );
    while replay.size() < size {
        let count = (size - replay.size()).min(MAX_LEAVES as u64);
        let sent: Vec<SentLeaf> = client
            .call(query, json!({"from": replay.size(), "count": count}))
            .await?
            .unwrap_or_default();
        let read = |SentLeaf {
                        position,
                        data,
                        subtrees,
                        chain,
                    }| {
            Ok(Leaf {
                position,
                data,
                subtrees: hex::decode(subtrees)?,
                chain: hex::decode(chain)?,
            })
        };
        let leaves: Vec<Leaf> = sent.into_iter().map(read).collect::<anyhow::Result<_>>()?;
        let end = if leaves.is_empty() {
            size
        } else {
            replay.size() + leaves.len() as u64
        };
        let due = checkpoints
            .extract_if(.., |checkpoint| checkpoint.size <= end)
            .collect();
        replay
            .run(&leaves, due)
            .context("the audit log is NOT intact")?;
    }
    // The sealer adds leaves and a checkpoint together, so leaves with none after them mean that one is gone.
    let beyond: Vec<SentLeaf> = client
        .call(query, json!({"from": size, "count": 1}))
        .await?
        .unwrap_or_default();
    if !beyond.is_empty() {
        let newest: Option<Value> = client
            .call("{ result: auditCheckpoint { size } }", json!({}))
            .await?;
        let is_covered = newest
            .and_then(|newest| newest["size"].as_u64())
            .is_some_and(|newest| newest > size);
        ensure!(
            is_covered,
            "the audit log is NOT intact: no checkpoint covers the entries from position {size}"
        );
    }
    Ok(size)
}
