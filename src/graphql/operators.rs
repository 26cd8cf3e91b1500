//! What operators do: sign-up and break-glass.

use async_graphql::{Context, Enum, ID, InputObject, Object, SimpleObject};

use super::Access;
use super::connection::connection;
use super::erasure::ErasureReceipt;
use super::privacy::PiiPolicyInput;
use super::scalars::{self, Time};
use crate::access::break_glass::Request;
use crate::access::{BreakGlassApprover, BreakGlassParty, BreakGlassRequester, Provisioner};
use crate::erasure::OrgEraser;
use crate::error::Result;
use crate::page::Window;
use crate::pii::redact_pii;
use crate::tenant::{OrgSettings, parse_region};

/// A new org.
#[derive(InputObject)]
struct CreateOrgInput {
    /// At most 256 bytes.
    name: String,
    /// Your own id for this customer; at most 256 bytes. The same id never makes a second org.
    external_id: String,
    /// Its home, which cannot be changed. When left out, this gateway's region, if it has one.
    region: Option<String>,
    /// Where its PII policy differs from the default. A retry does not change it.
    pii_policy: Option<PiiPolicyInput>,
}

/// The org that an external id stands for.
#[derive(SimpleObject)]
struct CreatedOrg {
    /// The org's id.
    id: ID,
    /// False if an earlier call made it.
    created: bool,
    /// Its first key, with every scope an org may hold. A retry revokes the earlier one and gives
    /// another, until one has been used; from then on this is null.
    api_key: Option<String>,
}

/// How far a request has come.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::access::break_glass::Status")]
enum BreakGlassStatus {
    /// Waiting for a second person.
    Pending,
    /// Ready to be redeemed.
    Approved,
    /// Its key has been given out.
    Redeemed,
    /// Its key's time is over, or it was not redeemed within an hour of being asked for.
    Expired,
    /// Withdrawn, declined or cut short by an operator.
    Revoked,
}

/// An operator's request for access to one org.
#[derive(SimpleObject)]
pub struct BreakGlassRequest {
    /// The request's id, which the org's log shows as the grant's.
    id: ID,
    /// The org asked for.
    org_id: ID,
    /// What the grant would allow.
    scopes: Vec<String>,
    /// Why, with any personal data redacted.
    reason: String,
    /// How long the grant lasts once redeemed.
    ttl_seconds: i32,
    /// How far it has come.
    status: BreakGlassStatus,
    /// The person who asked.
    requested_by: String,
    /// When they asked.
    requested_at: Time,
    /// The person who approved.
    approved_by: Option<String>,
    /// The person who revoked it.
    revoked_by: Option<String>,
    /// When the grant ends. Null until it is redeemed.
    expires_at: Option<Time>,
}

impl From<Request> for BreakGlassRequest {
    fn from(request: Request) -> Self {
        Self {
            status: request.status().into(),
            id: request.id.into(),
            org_id: request.target.into(),
            scopes: request.scopes,
            reason: redact_pii(&request.reason).text,
            ttl_seconds: request.seconds,
            requested_by: request.requested_by,
            requested_at: Time(request.requested_at),
            approved_by: request.approved_by,
            revoked_by: request.revoked_by,
            expires_at: request.expires_at.map(Time),
        }
    }
}

connection! {
    /// A page of break-glass requests.
    BreakGlassConnection, BreakGlassEdge, |request: BreakGlassRequest| request.id.0
}

/// A request for access to one org.
#[derive(InputObject)]
struct RequestBreakGlassInput {
    /// The org to enter.
    org_id: ID,
    /// An org's scopes, but not `key:manage` or `token:issue`.
    scopes: Vec<String>,
    /// Why; at most 2048 bytes. The approver and the org both see it.
    reason: String,
    /// How long the grant lasts once redeemed: 900 at most, and when left out.
    ttl_seconds: Option<i32>,
}

/// A request that has just been redeemed.
#[derive(SimpleObject)]
struct BreakGlassGrant {
    /// The request, with the grant's end.
    request: BreakGlassRequest,
    /// The bearer credential for the org. Shown this once.
    secret: String,
}

#[derive(Default)]
pub struct OperatorQuery;

#[Object]
impl OperatorQuery {
    /// One request: any for an approver, and otherwise the caller's own.
    async fn break_glass_request(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The request's id.")] id: ID,
    ) -> Result<Option<BreakGlassRequest>> {
        let permit = ctx.permit::<BreakGlassParty>()?;
        Ok(permit.request(scalars::lookup(&id)).await?.map(Into::into))
    }

    /// Requests, newest first: all for an approver, and otherwise the caller's own.
    async fn break_glass_requests(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<BreakGlassConnection>> {
        let permit = ctx.permit::<BreakGlassParty>()?;
        let page = permit
            .requests(&Window::parse(first, after, last, before)?)
            .await?;
        Ok(Some(BreakGlassConnection(page.map(Into::into))))
    }
}

#[derive(Default)]
pub struct OperatorMutation;

#[Object]
impl OperatorMutation {
    /// Makes an org and its first key. Safe to retry.
    async fn create_org(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The org.")] input: CreateOrgInput,
    ) -> Result<Option<CreatedOrg>> {
        let permit = ctx.permit::<Provisioner>()?;
        let mut settings = OrgSettings {
            region: input.region.as_deref().map(parse_region).transpose()?,
            ..OrgSettings::default()
        };
        if let Some(policy) = input.pii_policy {
            settings.pii_policy = settings.pii_policy.amended(&policy.try_into()?)?.0;
        }
        let made = permit
            .create_org(&input.external_id, &input.name, settings)
            .await?;
        Ok(Some(CreatedOrg {
            id: made.org.into(),
            created: made.created,
            api_key: made.key.map(|key| key.reveal()),
        }))
    }

    /// Asks for access to one org. The request appears in that org's audit log.
    async fn request_break_glass(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The request.")] input: RequestBreakGlassInput,
    ) -> Result<Option<BreakGlassRequest>> {
        let permit = ctx.permit::<BreakGlassRequester>()?;
        let org = scalars::uuid("orgId", &input.org_id)?;
        Ok(Some(
            permit
                .ask(org, &input.scopes, &input.reason, input.ttl_seconds)
                .await?
                .into(),
        ))
    }

    /// Approves another person's request.
    async fn approve_break_glass(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The request's id.")] id: ID,
    ) -> Result<Option<BreakGlassRequest>> {
        let permit = ctx.permit::<BreakGlassApprover>()?;
        Ok(Some(permit.approve(scalars::lookup(&id)).await?.into()))
    }

    /// Turns the caller's own approved request into a short-lived credential, once.
    async fn redeem_break_glass(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The request's id.")] id: ID,
    ) -> Result<Option<BreakGlassGrant>> {
        let permit = ctx.permit::<BreakGlassRequester>()?;
        let (request, key) = permit.redeem(scalars::lookup(&id)).await?;
        Ok(Some(BreakGlassGrant {
            request: request.into(),
            secret: key.reveal(),
        }))
    }

    /// Withdraws or declines a request, and ends its credential if it has one.
    async fn revoke_break_glass(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The request's id.")] id: ID,
    ) -> Result<Option<BreakGlassRequest>> {
        let permit = ctx.permit::<BreakGlassParty>()?;
        Ok(Some(permit.revoke(scalars::lookup(&id)).await?.into()))
    }

    /// Erases the whole org, its keys and audit log included. Needs a break-glass grant with both
    /// `memory:erase` and `org:manage`. If the request ends first, the erasure still finishes.
    async fn erase_org(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The org's exact name, as a guard against slips.")] confirm_name: String,
    ) -> Result<Option<ErasureReceipt>> {
        let permit = ctx.permit::<OrgEraser>()?;
        Ok(Some(permit.erase_org(&confirm_name).await?.into()))
    }
}
