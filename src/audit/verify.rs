//! Rebuilds the tree from the entries, and says where it first differs from what was signed.

use super::checkpoint::{self, Head};
use super::merkle::leaf_hash;
use super::{Checkpoint, Leaf, MAX_LEAVES};
use crate::audit::Auditor;
use crate::error::{Code, Result};

/// What is wrong with a log, and the first position that it may affect.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Fault {
    pub position: u64,
    pub problem: String,
}

/// The outcome of checking a whole log.
pub struct Verdict {
    pub fault: Option<Fault>,
    /// How many sealed entries were found sound.
    pub verified: u64,
    /// How many are committed and not yet sealed.
    pub unsealed: i64,
}

/// Goes through a log's leaves in order. The gateway and `memward audit verify` share it.
#[derive(Default)]
pub struct Replay {
    head: Head,
    /// The size up to which a signature has vouched for the leaves.
    vouched: u64,
}

impl Replay {
    pub fn size(&self) -> u64 {
        self.head.tree.size
    }

    /// Adds leaves, and confirms each checkpoint as its size is reached, or else at the end.
    pub fn run(&mut self, leaves: &[Leaf], mut checkpoints: Vec<Checkpoint>) -> Result<(), Fault> {
        checkpoints.sort_by_key(|checkpoint| checkpoint.size);
        let mut checkpoints = checkpoints.iter().peekable();
        for leaf in leaves {
            self.push(leaf)?;
            while let Some(checkpoint) =
                checkpoints.next_if(|checkpoint| checkpoint.size <= self.size())
            {
                self.confirm(checkpoint)?;
            }
        }
        checkpoints.try_for_each(|checkpoint| self.confirm(checkpoint))
    }

    /// Adds the next leaf, which must be what was sealed in that place.
    fn push(&mut self, leaf: &Leaf) -> Result<(), Fault> {
        let position = self.size();
        let fault = |what: &str| {
            Err(Fault {
                position,
                problem: format!("the entry at position {position} {what}"),
            })
        };
        let Some(data) = leaf.data.as_ref().filter(|_| leaf.position == position) else {
            return fault("has been removed");
        };
        if self.head.push(leaf_hash(data.as_bytes())) != leaf.subtrees
            || self.head.chain[..] != leaf.chain
        {
            return fault("has been changed or moved");
        }
        Ok(())
    }

    /// Holds the leaves so far against a checkpoint that claims that many, or more if they ran out.
    fn confirm(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (size, from) = (checkpoint.size, self.vouched);
        if !checkpoint.is_signed() {
            return Err(Fault {
                position: from,
                problem: format!("the checkpoint of size {size} has a false signature"),
            });
        }
        if size > self.size() {
            let problem = format!(
                "the log has been cut short: it has {} sealed entries, and a checkpoint has {size}",
                self.size()
            );
            return Err(Fault {
                position: self.size(),
                problem,
            });
        }
        if !checkpoint.describes(&self.head) {
            let problem = format!(
                "the entries before position {size} are not those that a checkpoint signed"
            );
            return Err(Fault {
                position: if from < size { from } else { 0 },
                problem,
            });
        }
        self.vouched = size;
        Ok(())
    }

    /// Fails if any leaves came after the last checkpoint. The sealer stores both together.
    pub fn finish(&self) -> Result<(), Fault> {
        if self.vouched == self.size() {
            return Ok(());
        }
        Err(Fault {
            position: self.vouched,
            problem: format!(
                "no checkpoint covers the entries from position {}",
                self.vouched
            ),
        })
    }
}

impl Auditor {
    /// Checks every sealed entry against every stored checkpoint, and against one kept elsewhere.
    pub async fn verify(&self, saved: Option<Checkpoint>) -> Result<Verdict> {
        if saved
            .as_ref()
            .is_some_and(|saved| !saved.is_signed() || saved.org_id != self.tx().tenant().org_id())
        {
            return Err(Code::BadInput.error("checkpoint: it is damaged, or is of another org"));
        }
        let mut replay = Replay::default();
        let fault = self.replay(&mut replay, saved).await?.err();
        let count = "SELECT (SELECT count(*) FROM audit_entries WHERE org_id = $1) - (SELECT count(*) FROM audit_seals WHERE org_id = $1)";
        let unsealed: i64 = self.tx().sql(count).value().await?.unwrap_or_default();
        Ok(Verdict {
            verified: fault.as_ref().map_or(replay.size(), |fault| fault.position),
            fault,
            unsealed: unsealed.max(0),
        })
    }

    async fn replay(
        &self,
        replay: &mut Replay,
        mut saved: Option<Checkpoint>,
    ) -> Result<Result<(), Fault>> {
        let key = checkpoint::public_key(self.tx()).await?;
        loop {
            let start = replay.size();
            let leaves = self.leaves(start, MAX_LEAVES).await?;
            // After the last leaf, any checkpoint that is left tells of entries that are gone.
            let end = if leaves.is_empty() {
                i64::MAX as u64
            } else {
                start + leaves.len() as u64
            };
            let mut due = checkpoint::stored(self.tx(), &key, start + 1, end, MAX_LEAVES).await?;
            due.extend(saved.take_if(|saved| saved.size <= end));
            let (mut moved, is_last) = (std::mem::take(replay), leaves.is_empty());
            let checking = tokio::task::spawn_blocking(move || (moved.run(&leaves, due), moved));
            let outcome;
            (outcome, *replay) = checking.await?;
            if outcome.is_err() || is_last {
                return Ok(outcome.and_then(|()| replay.finish()));
            }
        }
    }
}
