//! Keyed fingerprints of callers' text. A plain hash of something like an SSN could be guessed.

use std::sync::Arc;

use aws_lc_rs::hmac;
use uuid::Uuid;

use super::{Binding, TenantCtx, Tx, random_bytes};
use crate::error::{Code, Result};

/// Makes fingerprints under one org's key.
#[derive(Clone)]
pub struct Fingerprinter(Arc<hmac::Key>);

impl Fingerprinter {
    fn new(key: &[u8]) -> Self {
        Self(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, key)))
    }

    /// 128 bits that depend on each part and on where it ends.
    pub fn print(&self, parts: &[&[u8]]) -> Uuid {
        let mut digest = hmac::Context::with_key(&self.0);
        for part in parts {
            digest.update(&(part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        Uuid::from_slice(&digest.sign().as_ref()[..16])
            .expect("a SHA-256 tag has 16 bytes and more")
    }
}

impl TenantCtx {
    /// This org's fingerprinter. It may need a connection, so call it while holding none.
    pub async fn fingerprinter(&self) -> Result<Fingerprinter> {
        self.stores
            .fingerprinters
            .get_or_insert_async(&self.org, Box::pin(self.load_fingerprinter()))
            .await
    }

    async fn load_fingerprinter(&self) -> Result<Fingerprinter> {
        // The key belongs to the org as a whole, whoever happens to write first.
        let tx = Self {
            binding: Binding::default(),
            ..self.clone()
        }
        .write();
        tx.sql(
            "UPDATE orgs SET fingerprint_key = $2 WHERE org_id = $1 AND fingerprint_key IS NULL",
        )
        .bind(
            self.stores
                .secret_keys
                .wrap(&purpose(self.org), &random_bytes::<32>())?,
        )
        .execute()
        .await?;
        let stored = tx.stored_fingerprinter().await?;
        tx.commit().await?;
        stored.ok_or_else(|| Code::NotFound.error("no such org"))
    }
}

impl Tx {
    /// A fingerprinter for comparing with what this transaction sees. If the org has no key yet it
    /// has no fingerprints either, so any key will do.
    pub async fn fingerprinter(&self) -> Result<Fingerprinter> {
        Ok(self
            .stored_fingerprinter()
            .await?
            .unwrap_or_else(|| Fingerprinter::new(&random_bytes::<32>())))
    }

    async fn stored_fingerprinter(&self) -> Result<Option<Fingerprinter>> {
        let select =
            "SELECT fingerprint_key FROM orgs WHERE org_id = $1 AND fingerprint_key IS NOT NULL";
        let (wrapped, tenant) = (self.sql(select).value::<Vec<u8>>().await?, self.tenant());
        let key = wrapped
            .map(|wrapped| {
                tenant
                    .stores
                    .secret_keys
                    .unwrap(&purpose(tenant.org), &wrapped)
            })
            .transpose()?;
        Ok(key.map(|key| Fingerprinter::new(&key)))
    }
}

fn purpose(org: Uuid) -> String {
    format!("fingerprint key of org {org}")
}
