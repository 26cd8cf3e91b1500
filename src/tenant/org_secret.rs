//! An org's own secrets, which are kept in the database wrapped by `MEMWARD_SECRET_KEYS`.

use sea_orm::{ColumnTrait, QueryFilter};
use uuid::Uuid;

use super::{SecretKeys, Tx, WriteTx, random_bytes};
use crate::entity::org_secret;
use crate::error::{Code, Error, Result};

/// What a secret is for. An org has one for each.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Fingerprints,
    AuditCheckpoints,
    Tokens,
}

impl Tx {
    /// `None` until a writer has needed it.
    pub async fn org_secret(&self, purpose: Purpose) -> Result<Option<[u8; 32]>> {
        let select = self
            .find(org_secret::Entity)
            .filter(org_secret::Column::Purpose.eq(<&str>::from(purpose)));
        let Some(org_secret::Model { wrapped, .. }) = select.one(self).await? else {
            return Ok(None);
        };
        let secret = self
            .tenant()
            .stores
            .secret_keys
            .unwrap(&self.label(purpose), &wrapped)?;
        secret
            .try_into()
            .map(Some)
            .map_err(|_| Error::internal("an org's secret has the wrong length"))
    }

    fn label(&self, purpose: Purpose) -> String {
        label(self.tenant().org, purpose.into())
    }
}

/// Ties a wrapped secret to its row, so that it cannot be moved to another org or use.
pub(super) fn label(org: Uuid, purpose: &str) -> String {
    format!("secret for {purpose} of org {org}")
}

impl SecretKeys {
    /// A row's secret under the current key, or `None` if it is so already.
    pub fn rewrap(&self, org: Uuid, purpose: &str, wrapped: &[u8]) -> Result<Option<Vec<u8>>> {
        let label = label(org, purpose);
        match self.open(&label, wrapped)? {
            (0, _) => Ok(None),
            (_, secret) => self.wrap(&label, &secret).map(Some),
        }
    }
}

impl WriteTx {
    /// The secret, made now if there is none. It lasts only if this transaction commits.
    pub async fn ensure_org_secret(&self, purpose: Purpose) -> Result<[u8; 32]> {
        if let Some(secret) = self.org_secret(purpose).await? {
            return Ok(secret);
        }
        self.sql("INSERT INTO org_secrets (org_id, purpose, wrapped) SELECT org_id, $2, $3 FROM orgs WHERE org_id = $1 ON CONFLICT DO NOTHING")
            .bind(<&str>::from(purpose))
            .bind(self.tenant().stores.secret_keys.wrap(&self.label(purpose), &random_bytes::<32>())?)
            .execute()
            .await?;
        self.org_secret(purpose)
            .await?
            .ok_or_else(|| Code::NotFound.error("no such org"))
    }
}
