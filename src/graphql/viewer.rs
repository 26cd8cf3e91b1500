//! Who the caller is.

use async_graphql::{Context, ID, Object, SimpleObject};

use super::Access;
use crate::error::Result;
use crate::org::Member;

/// The credential behind this request.
#[derive(SimpleObject)]
pub struct Viewer {
    /// The org that the credential belongs to.
    org: Org,
    /// What the credential may do.
    scopes: Vec<String>,
    /// The agent that the credential is bound to.
    agent_id: Option<ID>,
    /// The end user that the request is bound to, by the credential or the `Memward-Actor` header.
    actor_id: Option<String>,
    /// The id of the key, or of the key that issued the token.
    key_id: Option<ID>,
}

/// A tenant.
#[derive(SimpleObject)]
pub struct Org {
    /// The org's id.
    id: ID,
    /// The name that it was made with.
    name: String,
    /// Its home region: only gateways there serve it.
    region: Option<String>,
}

#[derive(Default)]
pub struct ViewerQuery;

#[Object]
impl ViewerQuery {
    /// The credential behind this request, and its org.
    async fn viewer(&self, ctx: &Context<'_>) -> Result<Option<Viewer>> {
        let view = ctx.view();
        let org = view.permit::<Member>()?.org().await?;
        let (agent, actor) = view.bindings();
        Ok(Some(Viewer {
            org: Org {
                id: org.id.into(),
                name: org.name,
                region: org.region,
            },
            scopes: view.scopes().names(),
            agent_id: agent.map(Into::into),
            actor_id: actor.map(Into::into),
            key_id: view.key_id().map(Into::into),
        }))
    }
}
