//! Lending part of a key's reach to a browser, for a short while.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::json;
use uuid::Uuid;

use crate::access::TokenIssuer;
use crate::audit::Entry;
use crate::error::{Code, Result};
use crate::request::require_agent;
use crate::tenant::{ActorId, Binding, Reach, Scopes};

const DEFAULT_SECONDS: i32 = 15 * 60;
const MAX_SECONDS: i32 = 86_400;

/// A signed token.
pub struct Token {
    pub text: String,
    pub expires_at: DateTime<Utc>,
}

/// Reads the scopes asked for a token or a break-glass grant.
pub(super) fn lendable(names: &[String]) -> Result<Scopes> {
    let scopes = Scopes::parse(names)?;
    if scopes.within(Scopes::lendable()) != scopes {
        return Err(Code::Forbidden
            .error("scopes: a short-lived credential cannot hold key:manage or token:issue"));
    }
    Ok(scopes)
}

impl TokenIssuer {
    /// Signs a token that is no wider than the caller, and ends no later.
    pub async fn issue_token(
        &self,
        scopes: &[String],
        binding: Binding,
        seconds: Option<i32>,
    ) -> Result<Token> {
        let (scopes, seconds) = (lendable(scopes)?, seconds.unwrap_or(DEFAULT_SECONDS));
        if !(1..=MAX_SECONDS).contains(&seconds) {
            return Err(Code::BadInput.error(format!(
                "ttlSeconds: must be from 1 to {MAX_SECONDS} (a day)"
            )));
        }
        let tx = self.caller.tenant.write();
        let Reach {
            binding,
            expires_at,
            ..
        } = tx.reach().await?.narrow(Reach {
            binding,
            ..Reach::of(scopes)
        })?;
        require_agent(&tx, binding.agent).await?;
        let asked = Utc::now() + TimeDelta::seconds(seconds.into());
        let (id, expires_at) = (
            Uuid::now_v7(),
            expires_at
                .map_or(asked, |end| end.min(asked))
                .trunc_subsecs(0),
        );
        Entry::new("token.issue")
            .subjects([id])
            .agent(binding.agent)
            .actor(binding.actor.as_ref().map(ActorId::as_str))
            .detail(json!({"scopes": scopes.names(), "expiresAt": expires_at}))
            .record(&tx)
            .await?;
        let text = tx.sign_token(id, scopes, &binding, expires_at).await?;
        tx.commit().await?;
        Ok(Token { text, expires_at })
    }
}
