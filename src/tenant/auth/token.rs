//! Short-lived JWTs. Each org signs with a secret of its own, and a token names the key that it
//! dies with, which the hook then checks as it would for that key.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use quick_cache::sync::Cache;
use sea_orm::{ColumnTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::credentials::{as_stranger, ended};
use crate::entity::audit_pseudonym;
use crate::error::{Code, Error, Result};
use crate::tenant::context::Credential;
use crate::tenant::{ActorId, Binding, Denied, Peer, Purpose, Scopes, Tenancy, TenantCtx, WriteTx};

const ISSUER: &str = "memward";
const AUDIENCE: &str = "memward/graphql";
const MAX_BYTES: usize = 8 * 1024;
/// How far one gateway's clock may run ahead of another's. Expiry gets no such allowance.
const SKEW_SECONDS: u64 = 30;

#[derive(Serialize, Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    /// The key that issued it.
    sub: Uuid,
    jti: Uuid,
    nbf: i64,
    exp: i64,
    scope: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: Option<String>,
    /// The actor's pseudonym in the audit log. Erasing the actor deletes it, which ends the token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pseudonym: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    person: Option<String>,
}

/// The orgs' secrets, and the rules that every token is held to.
pub(in crate::tenant) struct Tokens {
    secrets: Cache<Uuid, Arc<DecodingKey>>,
    rules: Validation,
}

impl Default for Tokens {
    fn default() -> Self {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_issuer(&[ISSUER]);
        rules.set_audience(&[AUDIENCE]);
        rules.set_required_spec_claims(&["iss", "aud", "sub", "nbf", "exp"]);
        rules.leeway = SKEW_SECONDS;
        rules.validate_nbf = true;
        // Checked below, where the refusal can be put down to the token's key.
        rules.validate_exp = false;
        Self {
            secrets: Cache::new(100_000),
            rules,
        }
    }
}

fn invalid() -> Error {
    Code::Unauthenticated.error("the token is not valid")
}

impl Tenancy {
    pub(in crate::tenant) async fn verify_token(
        &self,
        token: &str,
        peer: &Peer,
    ) -> Result<TenantCtx, Denied> {
        let org = Some(token)
            .filter(|token| token.len() <= MAX_BYTES)
            .and_then(|token| jsonwebtoken::decode_header(token).ok()?.kid?.parse().ok())
            .ok_or_else(invalid)?;
        let secret = match self.0.tokens.secrets.get(&org) {
            Some(secret) => secret,
            None => Box::pin(self.load_token_secret(org)).await?,
        };
        let claims: Claims = jsonwebtoken::decode(token, &secret, &self.0.tokens.rules)
            .map_err(|_| invalid())?
            .claims;
        let credential = Credential {
            token_expiry: Some(DateTime::from_timestamp(claims.exp, 0).ok_or_else(invalid)?),
            person: claims.person,
            pseudonym: claims.pseudonym,
            ..Credential::default()
        };
        if credential.has_expired() {
            return Err(Denied {
                error: ended(),
                key: Some((org, claims.sub)),
            });
        }
        let scopes: Vec<_> = claims.scope.split(' ').map(String::from).collect();
        Ok(TenantCtx {
            key: Some(claims.sub),
            scopes: Scopes::stored(&scopes).within(Scopes::lendable()),
            binding: Binding {
                agent: claims.agent,
                actor: claims.actor.map(ActorId::stored),
            },
            credential: Arc::new(credential),
            peer: peer.clone(),
            ..self.system(org)
        })
    }

    async fn load_token_secret(&self, org: Uuid) -> Result<Arc<DecodingKey>> {
        let stored = self
            .stranger(org)
            .read()
            .org_secret(Purpose::Tokens)
            .await
            .map_err(as_stranger)?;
        let secret = Arc::new(
            DecodingKey::from_secret(&stored.ok_or_else(invalid)?).map_err(Error::internal)?,
        );
        self.0.tokens.secrets.insert(org, secret.clone());
        Ok(secret)
    }
}

impl WriteTx {
    /// Signs a token for this transaction's key. The caller has checked that it is no wider, and
    /// has recorded it in the audit log.
    pub(crate) async fn sign_token(
        &self,
        id: Uuid,
        scopes: Scopes,
        binding: &Binding,
        until: DateTime<Utc>,
    ) -> Result<String> {
        let tenant = self.tenant();
        let pseudonym = match &binding.actor {
            Some(actor) => {
                let known = self
                    .find(audit_pseudonym::Entity)
                    .filter(audit_pseudonym::Column::ActorId.eq(actor.as_str()));
                let found = known.one(self).await?.map(|known| known.pseudonym);
                Some(found.ok_or_else(|| {
                    Code::Conflict.error("actorId: this actor was erased just now")
                })?)
            }
            None => None,
        };
        let claims = Claims {
            pseudonym,
            iss: ISSUER.into(),
            aud: AUDIENCE.into(),
            sub: tenant
                .key
                .ok_or_else(|| Error::internal("a token needs a key to die with"))?,
            jti: id,
            nbf: Utc::now().timestamp(),
            exp: until.timestamp(),
            scope: scopes.names().join(" "),
            agent: binding.agent,
            actor: binding.actor.as_ref().map(|actor| actor.as_str().into()),
            person: tenant.person().map(String::from),
        };
        let mut header = Header::new(Algorithm::HS256);
        header.kid = Some(tenant.org.to_string());
        let secret = self.ensure_org_secret(Purpose::Tokens).await?;
        EncodingKey::from_secret(&secret)
            .and_then(|secret| jsonwebtoken::encode(&header, &claims, &secret))
            .map_err(Error::internal)
    }
}
