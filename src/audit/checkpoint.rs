//! Signed statements of what an org's log held at some size.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use chrono::{DateTime, SubsecRound, Utc};
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect, Set};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::merkle::{Frontier, Hash, sha256};
use crate::entity::audit_checkpoint::{ActiveModel, Column, Entity, Model};
use crate::error::{Error, Result};
use crate::tenant::{Purpose, Tx, WriteTx};

/// The state of a log: its tree, and the hash chain over the same leaves.
#[derive(Default)]
pub(super) struct Head {
    pub tree: Frontier,
    pub chain: Hash,
}

impl Head {
    /// Adds a leaf, and returns the hashes of the subtrees that it completes.
    pub fn push(&mut self, leaf: Hash) -> Vec<u8> {
        self.chain = sha256(&[&[2], &self.chain, &leaf]);
        self.tree.push(leaf).concat()
    }
}

/// Hashes, the key and the signature are in hex.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub org_id: Uuid,
    pub size: u64,
    pub at: DateTime<Utc>,
    pub root: String,
    pub chain: String,
    pub public_key: String,
    pub signature: String,
}

impl Checkpoint {
    fn message(&self) -> String {
        let Self {
            org_id,
            size,
            at,
            root,
            chain,
            ..
        } = self;
        format!(
            "memward audit checkpoint v1\n{org_id}\n{size}\n{}\n{root}\n{chain}\n",
            at.timestamp_micros()
        )
    }

    /// Whether the signature is that of its own public key.
    pub fn is_signed(&self) -> bool {
        let (Ok(key), Ok(signature)) =
            (hex::decode(&self.public_key), hex::decode(&self.signature))
        else {
            return false;
        };
        UnparsedPublicKey::new(&ED25519, key)
            .verify(self.message().as_bytes(), &signature)
            .is_ok()
    }

    pub(super) fn describes(&self, head: &Head) -> bool {
        self.size == head.tree.size
            && self.root == hex::encode(head.tree.root())
            && self.chain == hex::encode(head.chain)
    }
}

/// An org's signing key. The public half is always derived from the wrapped secret and never
/// stored, so someone who can write to the database cannot put their own in its place.
pub(super) struct Signer(Ed25519KeyPair);

impl Signer {
    pub async fn find(tx: &Tx) -> Result<Option<Self>> {
        tx.org_secret(Purpose::AuditCheckpoints)
            .await?
            .map(Self::from_seed)
            .transpose()
    }

    pub async fn ensure(tx: &WriteTx) -> Result<Self> {
        Self::from_seed(tx.ensure_org_secret(Purpose::AuditCheckpoints).await?)
    }

    fn from_seed(seed: [u8; 32]) -> Result<Self> {
        Ed25519KeyPair::from_seed_unchecked(&seed)
            .map(Self)
            .map_err(Error::internal)
    }

    pub fn public_key(&self) -> String {
        hex::encode(self.0.public_key())
    }

    /// Signs and stores a checkpoint of `head`.
    pub async fn publish(&self, tx: &WriteTx, head: &Head) -> Result<()> {
        let checkpoint = Checkpoint {
            org_id: tx.tenant().org_id(),
            size: head.tree.size,
            at: Utc::now().trunc_subsecs(6),
            root: hex::encode(head.tree.root()),
            chain: hex::encode(head.chain),
            public_key: self.public_key(),
            signature: String::new(),
        };
        let signature = self.0.sign(checkpoint.message().as_bytes());
        let row = ActiveModel {
            size: Set(checkpoint.size as i64),
            at: Set(checkpoint.at),
            root: Set(head.tree.root().into()),
            chain: Set(head.chain.into()),
            signature: Set(signature.as_ref().into()),
            ..Default::default()
        };
        tx.insert(row).exec_without_returning(tx).await?;
        Ok(())
    }
}

/// The stored checkpoints whose sizes are in `from..=to`, largest first, as signed by `public_key`.
pub(super) async fn stored(
    tx: &Tx,
    public_key: &str,
    from: u64,
    to: u64,
    limit: usize,
) -> Result<Vec<Checkpoint>> {
    let select = tx
        .find(Entity)
        .filter(Column::Size.between(from as i64, to as i64));
    let rows = select
        .order_by_desc(Column::Size)
        .limit(limit as u64)
        .all(tx)
        .await?;
    let checkpoint = |row: Model| Checkpoint {
        org_id: row.org_id,
        size: row.size as u64,
        at: row.at,
        root: hex::encode(row.root),
        chain: hex::encode(row.chain),
        public_key: public_key.into(),
        signature: hex::encode(row.signature),
    };
    Ok(rows.into_iter().map(checkpoint).collect())
}

pub(super) async fn latest(tx: &Tx, public_key: &str) -> Result<Option<Checkpoint>> {
    Ok(stored(tx, public_key, 0, i64::MAX as u64, 1).await?.pop())
}

/// The org's public key, which is empty until its log is first sealed.
pub(super) async fn public_key(tx: &Tx) -> Result<String> {
    Ok(Signer::find(tx)
        .await?
        .map(|signer| signer.public_key())
        .unwrap_or_default())
}
