//! A memory, and how it is read from its row.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::pii::{self, FreeText, Guarded, Screened, Verdict};

/// What kind of knowledge a memory is. It sets how fast the memory cools.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    async_graphql::Enum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Category {
    /// Something that is so. Half-life: 180 days.
    #[default]
    Factual,
    /// Something liked or wanted. Half-life: 45 days.
    Preference,
    /// A habit. Half-life: 30 days.
    Behavioral,
    /// Something that happened. Half-life: 14 days.
    Episodic,
    /// How something is done. Half-life: 120 days.
    Procedural,
}

/// Where a memory is in its life.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    async_graphql::Enum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[graphql(name = "MemoryStatus")]
pub enum Status {
    /// It holds now.
    Active,
    /// Another memory has replaced it.
    Superseded,
    /// It is held for review because of the org's PII policy.
    Quarantined,
}

/// A category, and how sure the writer was of it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    async_graphql::SimpleObject,
    async_graphql::InputObject,
)]
#[graphql(input_name = "LabelInput")]
pub struct Label {
    /// The kind of knowledge.
    pub category: Category,
    /// From 0 to 1.
    pub confidence: f64,
}

impl Label {
    pub fn certain(category: Category) -> Self {
        Self {
            category,
            confidence: 1.0,
        }
    }
}

/// One revision of a memory. This is also the body that Redis holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    pub id: Uuid,
    pub agent_id: Uuid,
    pub actor_id: Option<String>,
    pub session_id: Option<String>,
    pub text: FreeText,
    /// Most confident first, and never empty.
    pub labels: Vec<Label>,
    pub status: Status,
    pub redactions: Vec<String>,
    pub revision: i32,
    pub helpful_votes: i32,
    pub unhelpful_votes: i32,
    pub observed_at: DateTime<Utc>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub superseded_at: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Verdict::is_default")]
    pub verdict: Verdict,
}

/// A memory that may be shown to the caller.
pub type Shown = Arc<Screened<Memory>>;

impl Memory {
    pub fn category(&self) -> Category {
        self.labels
            .first()
            .map(|label| label.category)
            .unwrap_or_default()
    }
}

impl Guarded for Memory {
    fn free_text(&self) -> &FreeText {
        &self.text
    }

    fn is_private(&self) -> bool {
        self.actor_id.is_some()
    }

    fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// What every ordinary read asks of a row `m`, beyond row-level security.
pub(super) const READABLE: &str =
    "m.status <> 'quarantined' AND (m.expires_at IS NULL OR m.expires_at > now())";

/// The columns of `m` that make a [`Row`].
pub(super) const COLUMNS: &str = "m.id, m.cache_token, m.agent_id, m.actor_id, m.session_id, m.content, m.tags, \
    m.metadata::text AS metadata, m.category, m.labels::text AS labels, m.status, m.redactions, m.revision, \
    m.helpful_votes, m.unhelpful_votes, m.observed_at, m.created_at, m.updated_at, m.expires_at, m.superseded_at, \
    m.verdict::text AS verdict";

/// A row as Postgres has it. Direct SQL may have put anything there.
#[derive(Clone, FromQueryResult)]
pub(super) struct Row {
    pub id: Uuid,
    pub cache_token: Uuid,
    pub agent_id: Uuid,
    pub actor_id: Option<String>,
    session_id: Option<String>,
    content: String,
    tags: Vec<String>,
    metadata: String,
    category: String,
    labels: String,
    status: String,
    redactions: Vec<String>,
    pub revision: i32,
    helpful_votes: i32,
    unhelpful_votes: i32,
    observed_at: DateTime<Utc>,
    pub created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
    superseded_at: Option<DateTime<Utc>>,
    verdict: Option<String>,
}

impl Row {
    /// The row with no text, for one whose text cannot be checked.
    pub(super) fn blanked(self) -> Self {
        Self {
            content: String::new(),
            tags: Vec::new(),
            metadata: "{}".into(),
            category: <&str>::from(Category::default()).into(),
            ..self
        }
    }

    /// `None` if the metadata is beyond what can be read, and so beyond what the guard can check.
    pub(super) fn into_memory(self) -> Option<Memory> {
        let category: Category = self.category.parse().ok()?;
        let labels = serde_json::from_str::<Vec<Label>>(&self.labels)
            .ok()
            .filter(|labels| {
                labels
                    .first()
                    .is_some_and(|label| label.category == category)
            });
        let mut redactions = self.redactions;
        redactions.retain(|name| pii::Category::from_name(name).is_some());
        Some(Memory {
            id: self.id,
            agent_id: self.agent_id,
            actor_id: self.actor_id,
            session_id: self.session_id,
            text: FreeText {
                content: self.content,
                tags: self.tags,
                metadata: serde_json::from_str(&self.metadata).ok()?,
            },
            labels: labels.unwrap_or_else(|| vec![Label::certain(category)]),
            status: self.status.parse().ok()?,
            redactions,
            revision: self.revision,
            helpful_votes: self.helpful_votes,
            unhelpful_votes: self.unhelpful_votes,
            observed_at: self.observed_at,
            created_at: self.created_at,
            updated_at: self.updated_at,
            expires_at: self.expires_at,
            superseded_at: self.superseded_at,
            verdict: Verdict::read(self.verdict.as_deref()),
        })
    }
}
