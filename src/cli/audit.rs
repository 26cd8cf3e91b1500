//! `memward audit verify`: checks a log on this machine, without trusting the gateway's verdict.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::{Client, Target},
    dev_file::read_json,
};
use crate::audit::{Checkpoint, Leaf, MAX_LEAVES, Replay};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download the org's log, rebuild its tree, and hold it against the checkpoints. Needs audit:read
    Verify(Verify),
}

#[derive(clap::Args)]
pub struct Verify {
    /// A checkpoint saved earlier: the log must still begin with the entries that it covers
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// If the log is intact, save its newest checkpoint here. It may be the same file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
struct SentLeaf {
    position: u64,
    data: Option<String>,
    subtrees: String,
    chain: String,
}

pub async fn run(
    Command::Verify(Verify {
        checkpoint,
        save,
        target,
    }): Command,
) -> anyhow::Result<()> {
    let saved: Option<Checkpoint> = checkpoint
        .map(|path| read_json(&path)?.with_context(|| format!("{} does not exist", path.display())))
        .transpose()?;
    ensure!(
        saved.as_ref().is_none_or(Checkpoint::is_signed),
        "the saved checkpoint is damaged: its signature does not fit it"
    );
    let client = Client::connect(target).await?;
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

    let sealed = replay(&client, newest.iter().chain(&saved).cloned().collect()).await?;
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
    println!(
        "The audit log is intact: {sealed} sealed entries verified, {unsealed}{} not yet sealed.",
        if unsealed == 100 { " or more" } else { "" }
    );
    match &saved {
        Some(saved) => println!(
            "It still begins with the {} entries of the checkpoint from {}.",
            saved.size,
            saved.at.to_rfc3339()
        ),
        None => println!(
            "To detect a log cut off together with its checkpoints, keep one with --save and give it as --checkpoint next time."
        ),
    }
    if let Some(path) = save {
        let newest = newest.context("nothing is sealed yet, so there is no checkpoint to save")?;
        let draft = path.with_added_extension("new");
        let write = std::fs::write(&draft, serde_json::to_vec_pretty(&newest)?)
            .and_then(|()| std::fs::rename(&draft, &path));
        write.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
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
