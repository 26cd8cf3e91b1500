//! The PII detector, and the org's policy and language.

use async_graphql::{Context, InputObject, Object, SimpleObject};

use super::Access;
use super::enums::PiiAction;
use crate::error::Result;
use crate::memory::PiiInspector;
use crate::memory::PolicyTester;
use crate::networks::Networks;
use crate::org::OrgManager;
use crate::org::policy::PolicyStatus;
use crate::pii::{self, Amendment, Category, Policy};

/// The personal data in a text.
#[derive(SimpleObject)]
struct PiiDetection {
    /// Whether anything matched.
    detected: bool,
    /// The categories that matched, most severe first, spelled as in the placeholders.
    categories: Vec<&'static str>,
    /// The highest severity among them, from 0 to 1.
    risk_score: f64,
    /// In order, and not overlapping.
    matches: Vec<PiiMatch>,
}

/// One piece of personal data. Offsets count Unicode code points, not bytes or UTF-16 units.
#[derive(SimpleObject)]
struct PiiMatch {
    /// Spelled as in the placeholders.
    category: &'static str,
    /// How much harm a leak of this category does, from 0 to 1.
    severity: f64,
    /// How many code points come before it.
    start: usize,
    /// How many code points come before its end.
    end: usize,
}

/// A text without its personal data.
#[derive(SimpleObject)]
struct PiiRedaction {
    /// The text, with `[REDACTED-<category>]` in place of every match.
    text: String,
    /// The categories that were replaced, most severe first.
    categories: Vec<&'static str>,
}

fn detect(text: &str) -> PiiDetection {
    let found = pii::detect_pii(text);
    // Matches are in order, so one pass over the text converts every offset.
    let (mut bytes, mut points) = (0, 0);
    let mut count_to = |offset: usize| {
        points += text[std::mem::replace(&mut bytes, offset)..offset]
            .chars()
            .count();
        points
    };
    let convert = |hit: pii::Match| PiiMatch {
        category: hit.category.name(),
        severity: hit.category.severity(),
        start: count_to(hit.range.start),
        end: count_to(hit.range.end),
    };
    PiiDetection {
        detected: found.detected,
        categories: found.categories.into_iter().map(Category::name).collect(),
        risk_score: found.risk_score,
        matches: found.matches.into_iter().map(convert).collect(),
    }
}

fn redact(text: &str) -> PiiRedaction {
    let pii::Redaction { text, categories } = pii::redact_pii(text);
    PiiRedaction {
        text,
        categories: categories.into_iter().map(Category::name).collect(),
    }
}

/// What an org has exempted from its PII policy.
#[derive(SimpleObject)]
struct NeverRedact {
    /// Email addresses at these domains and their subdomains.
    domains: Vec<String>,
    /// IP addresses in these blocks.
    cidrs: Vec<String>,
    /// These values, of any category.
    values: Vec<String>,
}

impl From<pii::ExemptLists> for NeverRedact {
    fn from(
        pii::ExemptLists {
            domains,
            cidrs,
            values,
        }: pii::ExemptLists,
    ) -> Self {
        Self {
            domains,
            cidrs: cidrs.names(),
            values,
        }
    }
}

/// Each list that is given replaces the stored one, and has at most 100 entries.
#[derive(InputObject, Default)]
struct NeverRedactInput {
    /// Email addresses at these domains and their subdomains.
    domains: Option<Vec<String>>,
    /// IP addresses in these blocks, such as 192.0.2.0/24.
    cidrs: Option<Vec<String>>,
    /// These values, of any category. An email's case and a number's layout do not matter.
    values: Option<Vec<String>>,
}

macro_rules! policy_types {
    ($($(#[doc = $doc:tt])+ $field:ident: $category:ident,)*) => {
        /// What the org does with each category of personal data.
        #[derive(SimpleObject)]
        struct PiiPolicy {
            $($(#[doc = $doc])+ $field: PiiAction,)*
            /// Whether a Presidio analyzer looks for names and places.
            second_tier: bool,
            /// What is left as it is, whatever its category's action.
            never_redact: NeverRedact,
        }

        /// A change to a PII policy. Fields left out keep their values; a new org redacts everything but private addresses, and has no second tier.
        #[derive(InputObject, Default)]
        pub(super) struct PiiPolicyInput {
            $($(#[doc = $doc])+ $field: Option<PiiAction>,)*
            /// Whether a Presidio analyzer looks for names and places. While it is down, writes fail with `UNAVAILABLE`.
            second_tier: Option<bool>,
            /// What is left as it is, whatever its category's action.
            never_redact: Option<NeverRedactInput>,
        }

        impl From<&Policy> for PiiPolicy {
            fn from(policy: &Policy) -> Self {
                Self { $($field: policy.setting(Category::$category).into(),)* second_tier: policy.second_tier, never_redact: policy.never_redact.lists().into() }
            }
        }

        impl TryFrom<PiiPolicyInput> for Amendment {
            type Error = crate::error::Error;

            fn try_from(input: PiiPolicyInput) -> Result<Self> {
                let actions = [$(input.$field.map(|action| (Category::$category, action.into()))),*];
                let NeverRedactInput { domains, cidrs, values } = input.never_redact.unwrap_or_default();
                Ok(Self {
                    actions: actions.into_iter().flatten().collect(),
                    second_tier: input.second_tier,
                    exempt_domains: domains,
                    exempt_cidrs: cidrs.map(|cidrs| Networks::parse("neverRedact.cidrs", &cidrs)).transpose()?,
                    exempt_values: values,
                })
            }
        }
    };
}

policy_types! {
    /// Providers' keys, bearer tokens, session cookies and private keys.
    api_key: ApiKey,
    /// Values that are named as passwords.
    password: Password,
    /// Payment card numbers and security codes.
    credit_card: CreditCard,
    /// US Social Security numbers.
    ssn: Ssn,
    /// International bank account numbers.
    iban: Iban,
    /// URLs that carry a token.
    url_with_token: UrlWithToken,
    /// Telephone numbers.
    phone: Phone,
    /// Email addresses.
    email: Email,
    /// Public IPv4 and IPv6 addresses.
    ip_address: IpAddress,
    /// Addresses in private ranges, such as 10.0.0.0/8.
    private_ip: PrivateIp,
    /// People's names. Applies only with the second tier.
    person: Person,
    /// Places. Applies only with the second tier.
    location: Location,
}

/// How the org's text is treated.
#[derive(SimpleObject)]
struct OrgPolicy {
    /// What happens to personal data.
    pii: PiiPolicy,
    /// Whose stemmer and stop words search uses, such as `english`, or `none`.
    language: &'static str,
    /// Whether stored memories are still being checked or indexed after a change or direct SQL.
    reprocessing: bool,
}

impl From<PolicyStatus> for OrgPolicy {
    fn from(
        PolicyStatus {
            settings,
            is_reprocessing,
        }: PolicyStatus,
    ) -> Self {
        Self {
            pii: (&settings.pii_policy).into(),
            language: settings.language.name(),
            reprocessing: is_reprocessing,
        }
    }
}

/// What a policy makes of a text.
#[derive(SimpleObject)]
struct PiiTrial {
    /// As it would be stored.
    text: String,
    /// The categories that would be replaced by placeholders.
    redactions: Vec<String>,
    /// Whether it would be held for review.
    quarantined: bool,
}

#[derive(Default)]
pub struct PrivacyQuery;

#[Object]
impl PrivacyQuery {
    /// What the org's policy would make of a memory's text. One that it rejects gets `PII_REJECTED`. Nothing is stored or changed.
    async fn try_pii_policy(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 32 KiB.")] text: String,
        #[graphql(desc = "A change to try with it, as `setPiiPolicy` takes it.")] policy: Option<
            PiiPolicyInput,
        >,
        #[graphql(desc = "Whether the memory would be private to an end user.")] private: Option<
            bool,
        >,
    ) -> Result<Option<PiiTrial>> {
        let (tester, amendment) = (
            ctx.permit::<PolicyTester>()?,
            policy.map(TryInto::try_into).transpose()?,
        );
        let tried = tester
            .try_policy(text, amendment.as_ref(), private == Some(true))
            .await?;
        Ok(Some(PiiTrial {
            text: tried.text.content,
            redactions: tried.redactions.names(),
            quarantined: tried.quarantined,
        }))
    }

    /// Finds every first-tier category in a text but private addresses, whatever the org's policy. Nothing is stored.
    async fn detect_pii(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 256 KiB.")] text: String,
    ) -> Result<Option<PiiDetection>> {
        ctx.permit::<PiiInspector>()?
            .inspect(text, detect)
            .await
            .map(Some)
    }

    /// Replaces every first-tier category in a text but private addresses, whatever the org's policy. Nothing is stored.
    async fn redact_pii(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 256 KiB.")] text: String,
    ) -> Result<Option<PiiRedaction>> {
        ctx.permit::<PiiInspector>()?
            .inspect(text, redact)
            .await
            .map(Some)
    }

    /// The org's PII policy and language. Not for a caller bound to an agent or an actor.
    async fn org_policy(&self, ctx: &Context<'_>) -> Result<Option<OrgPolicy>> {
        Ok(Some(ctx.permit::<OrgManager>()?.policy().await?.into()))
    }
}

#[derive(Default)]
pub struct PrivacyMutation;

#[Object]
impl PrivacyMutation {
    /// Changes the PII policy, at once on every gateway. Stored memories that it catches are quarantined in the background, never rewritten.
    async fn set_pii_policy(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The change.")] input: PiiPolicyInput,
    ) -> Result<Option<OrgPolicy>> {
        let manager = ctx.permit::<OrgManager>()?;
        Ok(Some(
            manager.set_pii_policy(&input.try_into()?).await?.into(),
        ))
    }

    /// Changes the language of text search. Stored memories are indexed again in the background.
    async fn set_language(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Its English name, such as `german`, or `none` for no stemming.")]
        language: String,
    ) -> Result<Option<OrgPolicy>> {
        let manager = ctx.permit::<OrgManager>()?;
        Ok(Some(manager.set_language(&language).await?.into()))
    }
}
