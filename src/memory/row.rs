//! How a memory is read from its row.

use chrono::{DateTime, Utc};
use sea_orm::{DbErr, FromQueryResult, QueryResult};
use uuid::Uuid;

use super::{Category, Label, Memory};
use crate::{
    pii::{self, FreeText, Verdict},
    tenant::Columns,
};

/// What every ordinary read asks of a row `m`, beyond row-level security.
pub(super) const READABLE: &str =
    "m.status <> 'quarantined' AND (m.expires_at IS NULL OR m.expires_at > now())";

/// The columns of `m` that make a [`Row`], in the order in which it reads them.
pub(super) const COLUMNS: &str = "m.id, m.cache_token, m.agent_id, m.actor_id, m.session_id, m.content, m.tags, \
    m.metadata::text AS metadata, m.category, m.labels::text AS labels, m.status, m.redactions, m.revision, \
    m.helpful_votes, m.unhelpful_votes, m.observed_at, m.created_at, m.updated_at, m.expires_at, m.superseded_at, \
    m.verdict::text AS verdict";

/// A row as Postgres has it. Direct SQL may have put anything there.
#[derive(Clone)]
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

impl FromQueryResult for Row {
    fn from_query_result(row: &QueryResult, _: &str) -> Result<Self, DbErr> {
        Self::take(&mut Columns::of(row)?)
    }
}

impl Row {
    pub(super) fn take(columns: &mut Columns<'_>) -> Result<Self, DbErr> {
        Ok(Self {
            id: columns.take()?,
            cache_token: columns.take()?,
            agent_id: columns.take()?,
            actor_id: columns.take()?,
            session_id: columns.take()?,
            content: columns.take()?,
            tags: columns.take()?,
            metadata: columns.take()?,
            category: columns.take()?,
            labels: columns.take()?,
            status: columns.take()?,
            redactions: columns.take()?,
            revision: columns.take()?,
            helpful_votes: columns.take()?,
            unhelpful_votes: columns.take()?,
            observed_at: columns.take()?,
            created_at: columns.take()?,
            updated_at: columns.take()?,
            expires_at: columns.take()?,
            superseded_at: columns.take()?,
            verdict: columns.take()?,
        })
    }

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
