//! A memory.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::pii::{Admitted, Categories, FreeText, Guarded, Screened, Verdict};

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
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Category {
    #[default]
    Factual,
    Preference,
    Behavioral,
    Episodic,
    Procedural,
}

/// Where a memory is in its life.
#[derive(
    Clone,
    Default,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Active,
    Superseded,
    Quarantined,
}

/// Who said a turn, as chat APIs tell them apart.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    System,
    Tool,
}

// Names are free text, so they are kept under these keys of the metadata, where the PII policy and the guard see them.
pub const SPEAKER: &str = "speaker";
pub const DOCUMENT: &str = "document";

/// A category, and how sure the writer was of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]

pub struct Label {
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
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    pub id: Uuid,
    pub agent_id: Uuid,
    pub actor_id: Option<String>,
    pub session_id: Option<String>,
    /// At most one active memory of an agent and actor has it.
    pub key: Option<String>,
    /// Set for a turn of a conversation.
    pub role: Option<Role>,
    /// The caller's id for that turn in its session.
    pub message_id: Option<String>,
    /// Set for a passage: its document, and its number there.
    pub document_id: Option<Uuid>,
    pub passage: Option<i32>,
    /// A model made it, and it goes when a turn that it came from is forgotten.
    #[serde(default)]
    pub extracted: bool,
    pub text: FreeText,
    /// Most confident first, and never empty.
    pub labels: Vec<Label>,
    pub status: Status,
    pub redactions: Vec<String>,
    /// Fingerprints of redacted values. They are never served.
    pub prints: Vec<String>,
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
pub type ScreenedMemory = Arc<Screened<Memory>>;

impl Memory {
    /// Takes the text as the PII policy let it in.
    pub(crate) fn admitted(self, admitted: &Admitted) -> Self {
        Self {
            text: admitted.text.clone(),
            prints: admitted.prints.clone(),
            redactions: Categories::named(&self.redactions)
                .union(admitted.redactions)
                .names(),
            status: if admitted.quarantined {
                Status::Quarantined
            } else {
                self.status
            },
            ..self
        }
    }

    /// The name of whoever said this turn.
    pub fn speaker(&self) -> Option<&str> {
        self.role.and(self.text.metadata[SPEAKER].as_str())
    }

    /// The name of the document that this is a passage of.
    pub fn document_name(&self) -> Option<&str> {
        self.document_id.and(self.text.metadata[DOCUMENT].as_str())
    }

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

/// How a source memory stands to a target.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RelationshipKind {
    Supersedes,
    Contradicts,
    Specializes,
    Generalizes,
    MergedFrom,
    DerivedFrom,
}
