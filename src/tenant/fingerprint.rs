//! Keyed fingerprints of callers' text. A plain hash of something like an SSN could be guessed.

use std::sync::Arc;

use aws_lc_rs::hmac;
use uuid::Uuid;

use super::{Purpose, TenantCtx, Tx, random_bytes};
use crate::error::Result;

/// Makes fingerprints under one org's key.
#[derive(Clone)]
pub struct Fingerprinter(Arc<hmac::Key>);

impl Fingerprinter {
    fn new(key: &[u8]) -> Self {
        Self(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, key)))
    }

    /// 128 bits that depend on each part and on where it ends.
    pub fn fingerprint(&self, parts: &[&[u8]]) -> Uuid {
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
        let tx = self.write();
        let key = tx.ensure_org_secret(Purpose::Fingerprints).await?;
        tx.commit().await?;
        Ok(Fingerprinter::new(&key))
    }
}

impl Tx {
    /// A fingerprinter for comparing with what this transaction sees. If the org has no key yet it
    /// has no fingerprints either, so any key will do.
    pub async fn fingerprinter(&self) -> Result<Fingerprinter> {
        let key = self.org_secret(Purpose::Fingerprints).await?;
        Ok(Fingerprinter::new(&key.unwrap_or_else(random_bytes)))
    }
}
