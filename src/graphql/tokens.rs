//! Short-lived tokens.

use async_graphql::{Context, ID, InputObject, MaybeUndefined, Object, SimpleObject};

use super::Access;
use super::scalars::{self, Time};
use crate::access::TokenIssuer;
use crate::error::Result;
use crate::tenant::Binding;

/// A new token. A binding that is left out is inherited from the caller.
#[derive(InputObject)]
struct IssueTokenInput {
    /// What it may do: some of the caller's own scopes, but not `key:manage` or `token:issue`.
    scopes: Vec<String>,
    /// Binds the token to one agent.
    agent_id: Option<ID>,
    /// Binds the token to one end user. Its holder can read this id.
    actor_id: MaybeUndefined<String>,
    /// How long it lasts: 900 when left out, 86400 at most, and never longer than the caller's key.
    ttl_seconds: Option<i32>,
}

/// A token that has just been signed.
#[derive(SimpleObject)]
struct IssuedToken {
    /// A JWT, to send as the bearer credential.
    token: String,
    /// When it stops working, unless its key does first.
    expires_at: Time,
}

#[derive(Default)]
pub struct TokenMutation;

#[Object]
impl TokenMutation {
    /// Signs a short-lived credential for a browser. It dies with the caller's key.
    async fn issue_token(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The token.")] input: IssueTokenInput,
    ) -> Result<Option<IssuedToken>> {
        let permit = ctx.permit::<TokenIssuer>()?;
        let binding = Binding {
            agent: scalars::optional_uuid("agentId", input.agent_id)?,
            actor: scalars::actor("actorId", input.actor_id)?,
        };
        let token = permit
            .issue_token(&input.scopes, binding, input.ttl_seconds)
            .await?;
        Ok(Some(IssuedToken {
            token: token.text,
            expires_at: Time(token.expires_at),
        }))
    }
}
