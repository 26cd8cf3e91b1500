//! Automatic persisted queries: a client sends a document once, and its hash from then on.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use quick_cache::{Weighter, sync, unsync};
use serde_json::Value;
use uuid::Uuid;

use super::shape::MAX_DOCUMENT_BYTES;
use crate::{
    error::{Code, Result},
    tenant::TenantCtx,
};

const ORGS: usize = 256;
const BYTES_PER_ORG: u64 = 256 * 1024;

/// The hash, and the bindings of who sent it: a document's literals can be as private as a memory.
type Key = (String, Option<Uuid>, Option<String>);
type Documents = Mutex<unsync::Cache<Key, String, ByLength>>;

#[derive(Clone)]
struct ByLength;

impl Weighter<Key, String> for ByLength {
    fn weight(&self, (hash, _, actor): &Key, document: &String) -> u64 {
        (128 + hash.len() + actor.as_ref().map_or(0, String::len) + document.len()) as u64
    }
}

/// Each org has its own room, so it can neither see nor push out another's documents.
pub(super) struct Persisted(sync::Cache<Uuid, Arc<Documents>>);

impl Default for Persisted {
    fn default() -> Self {
        Self(sync::Cache::new(ORGS))
    }
}

impl Persisted {
    /// The document that a request with this `persistedQuery` extension means.
    pub fn document(
        &self,
        tenant: &TenantCtx,
        extension: &Value,
        sent: Option<String>,
    ) -> Result<String> {
        let Some(hash) = extension["sha256Hash"]
            .as_str()
            .filter(|hash| hash.len() == 64 && extension["version"] == 1)
        else {
            return Err(Code::BadInput.error(
                "extensions.persistedQuery: needs version 1 and a sha256Hash of 64 hex digits",
            ));
        };
        let key = (
            hash.to_ascii_lowercase(),
            tenant.agent_id(),
            tenant.actor_id().map(str::to_owned),
        );
        let Some(document) = sent else {
            let known = self
                .0
                .get(&tenant.org_id())
                .and_then(|documents| documents.lock().get(&key).cloned());
            // Clients look for these very words before they send the document.
            return known
                .ok_or_else(|| Code::PersistedQueryNotFound.error("PersistedQueryNotFound"));
        };
        if hex::encode(digest(&SHA256, document.as_bytes())) != key.0 {
            return Err(Code::BadInput
                .error("extensions.persistedQuery: sha256Hash is not the hash of the query"));
        }
        if document.len() <= MAX_DOCUMENT_BYTES {
            let room = || {
                Ok(Arc::new(Mutex::new(unsync::Cache::with_weighter(
                    256,
                    BYTES_PER_ORG,
                    ByLength,
                ))))
            };
            self.0
                .get_or_insert_with::<_, crate::error::Error>(&tenant.org_id(), room)?
                .lock()
                .insert(key, document.clone());
        }
        Ok(document)
    }
}
