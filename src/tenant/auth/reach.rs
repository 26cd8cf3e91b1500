//! Everything that limits a credential, and the rule that none makes one wider than itself.

use chrono::{DateTime, Utc};

use crate::networks::Networks;
use crate::{
    error::{Code, Error, Result},
    tenant::{Binding, Scopes, Tx},
};

/// What a credential may do, for whom, from where and until when. A limit left out is no limit.
#[derive(Clone, Default)]
pub struct Reach {
    pub scopes: Scopes,
    pub binding: Binding,
    pub networks: Networks,
    /// SHA-256 of the client certificate that must come with it.
    pub certificate: Option<Vec<u8>>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Reach {
    /// These scopes, with no other limit.
    pub fn of(scopes: Scopes) -> Self {
        Self {
            scopes,
            ..Self::default()
        }
    }

    /// What `asked` becomes when this credential makes it: a limit that it leaves out is inherited,
    /// and one that is wider is refused.
    pub fn narrow(&self, asked: Self) -> Result<Self> {
        let wider = |field: &str| {
            Code::Forbidden.error(format!(
                "{field}: a credential cannot make one that is wider than itself"
            ))
        };
        if asked.scopes.within(self.scopes) != asked.scopes {
            return Err(wider("scopes"));
        }
        let networks = if asked.networks.is_empty() {
            self.networks.clone()
        } else {
            asked.networks
        };
        if !self.networks.covers(&networks) {
            return Err(wider("allowedCidrs"));
        }
        if asked
            .expires_at
            .zip(self.expires_at)
            .is_some_and(|(asked, own)| asked > own)
        {
            return Err(wider("expiresAt"));
        }
        Ok(Self {
            scopes: asked.scopes,
            binding: Binding {
                agent: same(
                    &self.binding.agent,
                    asked.binding.agent,
                    Error::agent_not_authorized,
                )?,
                actor: same(&self.binding.actor, asked.binding.actor, || {
                    wider("actorId")
                })?,
            },
            networks,
            certificate: same(&self.certificate, asked.certificate, || {
                wider("certificateSha256")
            })?,
            expires_at: asked.expires_at.or(self.expires_at),
        })
    }

    /// Reads a certificate's SHA-256 in hex, with or without the colons that openssl prints.
    pub fn parse_certificate(field: &str, text: &str) -> Result<Vec<u8>> {
        hex::decode(text.replace(':', ""))
            .ok()
            .filter(|digest| digest.len() == 32)
            .ok_or_else(|| {
                Code::BadInput.error(format!("{field}: not a SHA-256 digest of 64 hex digits"))
            })
    }
}

fn same<T: Clone + PartialEq>(
    own: &Option<T>,
    asked: Option<T>,
    refusal: impl FnOnce() -> Error,
) -> Result<Option<T>> {
    match (own, asked) {
        (Some(own), Some(asked)) if *own != asked => Err(refusal()),
        (own, asked) => Ok(asked.or_else(|| own.clone())),
    }
}

impl Tx {
    /// The caller's own reach, as it was when this transaction began.
    pub async fn reach(&self) -> Result<Reach> {
        let tenant = self.tenant();
        if tenant.key.is_none() {
            return Ok(Reach::of(Scopes::possible_in(tenant.org)));
        }
        // Rotation moves a key's end, and a request bound more tightly than its key cannot see the
        // key's row. So the hook, which can, leaves the end here.
        let select = self.sql("SELECT nullif(current_setting('app.key_expires_at', true), '')::timestamptz WHERE $1 = current_org()");
        let key_expiry: Option<DateTime<Utc>> = select
            .value()
            .await?
            .ok_or_else(|| Error::internal("the hook set no org"))?;
        Ok(Reach {
            scopes: tenant.scopes,
            binding: tenant.binding.clone(),
            networks: tenant.credential.networks.clone(),
            certificate: tenant.credential.certificate.clone(),
            expires_at: key_expiry
                .into_iter()
                .chain(tenant.credential.token_expiry)
                .min(),
        })
    }
}
