//! A memory as its table has it: how it is read from a row, and what is written to one.

use chrono::{DateTime, Utc};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, DbErr, FromQueryResult, QueryFilter, QueryResult, QuerySelect, Select};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{Category, Label, Memory, Status};
use crate::entity::hint::PER_ROW;
use crate::entity::memory;
use crate::error::{Error, Result};
use crate::memory::ScreenedMemory;
use crate::pii::{self, FreeText, Verdict};
use crate::tenant::{Columns, Tx};

/// What every ordinary read asks of a row, beyond row-level security.
pub(crate) const READABLE: &str =
    "status <> 'quarantined' AND (expires_at IS NULL OR expires_at > now())";
/// What a row in quarantine meets.
pub(crate) const HELD: &str =
    "status = 'quarantined' AND (expires_at IS NULL OR expires_at > now())";
/// More text than any write can store, even once placeholders have made it longer.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// The columns by which a memory, or a past revision, is found.
pub(crate) const INDEXED: &[&str] = &[
    "term_count",
    "terms",
    "frequencies",
    "embedding",
    "passages",
];

/// Makes [`Row`], and the lists of columns that statements are put together from.
macro_rules! row {
    (@list $group:ident: $($column:ident)+) => {
        pub(crate) const $group: &[&str] = &[$(stringify!($column)),+];
    };
    (@list : $($column:ident)+) => {};
    ($($($group:ident)? { $($column:ident: $type:ty $(as $cast:ident)?,)+ })+) => {
        $(row!(@list $($group)?: $($column)+);)+
        /// The columns that make a [`Row`], in the order in which it reads them.
        pub(crate) const COLUMNS: &str = concat!("id", $($(", ", stringify!($column), $("::", stringify!($cast),)?)+)+);

        /// A row as Postgres has it. Direct SQL may have put anything there.
        #[derive(Clone)]
        pub(crate) struct Row { pub id: Uuid, $($(pub $column: $type,)+)+ }

        impl Row {
            pub(crate) fn take(columns: &mut Columns<'_>) -> Result<Self, DbErr> {
                Ok(Self { id: columns.take()?, $($($column: columns.take()?,)+)+ })
            }
        }
    };
}

row! {
    // The same through every revision.
    LASTING {
        cache_token: Uuid,
        agent_id: Uuid,
        actor_id: Option<String>,
        session_id: Option<String>,
        helpful_votes: i32,
        unhelpful_votes: i32,
        observed_at: DateTime<Utc>,
        created_at: DateTime<Utc>,
        expires_at: Option<DateTime<Utc>>,
        pending: bool,
        key: Option<String>,
        role: Option<String>,
        message_id: Option<String>,
        document_id: Option<Uuid>,
        passage: Option<i32>,
        extracted: bool,
    }
    // Also columns of `memory_revisions`.
    REVISED {
        revision: i32,
        content: String,
        tags: Vec<String>,
        metadata: String as text,
        category: String,
        labels: String as text,
        redactions: Vec<String>,
        prints: Vec<String>,
        verdict: Option<String> as text,
    }
    // Worked out for a past time, in `history`.
    {
        status: String,
        updated_at: DateTime<Utc>,
        superseded_at: Option<DateTime<Utc>>,
    }
}

impl FromQueryResult for Row {
    fn from_query_result(row: &QueryResult, _: &str) -> Result<Self, DbErr> {
        Self::take(&mut Columns::of(row)?)
    }
}

/// The memories with these ids, in whatever state.
pub(crate) fn with_ids(tx: &Tx, ids: impl Into<Vec<Uuid>>) -> Select<memory::Entity> {
    tx.find(memory::Entity)
        .filter(memory::Column::Id.eq_any(ids.into()))
}

/// [`READABLE`], for the query builder.
pub(crate) fn readable() -> Expr {
    Expr::cust(READABLE)
}

impl Row {
    /// Makes a finder select what a row is read from.
    pub(crate) fn select(finder: Select<memory::Entity>) -> Select<memory::Entity> {
        finder.select_only().expr(Expr::cust(COLUMNS))
    }

    pub(crate) async fn all(tx: &Tx, finder: Select<memory::Entity>) -> Result<Vec<Self>> {
        Ok(Self::select(finder).into_model().all(tx).await?)
    }

    /// `None` if the metadata is beyond what can be read, and so beyond what the guard can check.
    pub(crate) fn into_memory(self) -> Option<Memory> {
        let category: Category = self.category.parse().ok()?;
        let labels = serde_json::from_str::<Vec<Label>>(&self.labels).ok();
        let labels = labels.filter(|labels| {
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
            key: self.key,
            message_id: self.message_id,
            role: self.role.and_then(|role| role.parse().ok()),
            document_id: self.document_id,
            passage: self.passage,
            extracted: self.extracted,
            text: FreeText {
                content: self.content,
                tags: self.tags,
                metadata: serde_json::from_str(&self.metadata).ok()?,
            },
            labels: labels.unwrap_or_else(|| vec![Label::certain(category)]),
            status: self.status.parse().ok()?,
            prints: self.prints,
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

/// A memory's values, by column. A field of [`Memory`] is stored in the column of its name.
pub(crate) fn values(memory: &Memory) -> Map<String, Value> {
    let mut values = object(json!(memory));
    let text = values.remove("text").unwrap_or_default();
    let (category, labels) = stored_labels(&memory.labels);
    values.extend(object(text));
    values.extend(object(
        json!({"category": category, "labels": labels, "verdict": memory.verdict.column()}),
    ));
    values
}

/// The fields of a JSON object.
pub(crate) fn object(json: Value) -> Map<String, Value> {
    match json {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// The `category` and `labels` columns. The usual single certain label takes no room.
pub(crate) fn stored_labels(labels: &[Label]) -> (Category, &[Label]) {
    let category = labels
        .first()
        .map(|label| label.category)
        .unwrap_or_default();
    let is_usual = labels == [Label::certain(category)];
    (category, if is_usual { &[] } else { labels })
}

/// A memory, or one of its past revisions, as it is stored and before any guard.
#[derive(Clone)]
pub(crate) struct Stored {
    pub memory: Memory,
    pub is_past: bool,
    /// Direct SQL wrote it, and it has yet to go through the write path.
    pub is_pending: bool,
    /// False if direct SQL stored text too large, or metadata too odd, to check. The text is then blank here.
    pub is_legible: bool,
}

impl Stored {
    pub fn current(row: Row) -> Result<Self> {
        let (is_pending, legible) = (row.pending, row.clone().into_memory());
        let legible = legible.filter(|memory| memory.text.size() <= MAX_TEXT_BYTES);
        let blank = Row {
            content: String::new(),
            tags: Vec::new(),
            metadata: "{}".into(),
            category: <&str>::from(Category::default()).into(),
            ..row
        };
        Ok(Self {
            is_past: false,
            is_pending,
            is_legible: legible.is_some(),
            memory: legible
                .or_else(|| blank.into_memory())
                .ok_or_else(|| Error::internal("a memory has an unknown status"))?,
        })
    }

    /// A memory that has passed the guard, for a write that leaves its check to others.
    pub fn of(memory: &ScreenedMemory) -> Self {
        Self {
            memory: Memory::clone(memory),
            is_past: false,
            is_pending: false,
            is_legible: true,
        }
    }

    pub fn past(row: Row) -> Result<Self> {
        Ok(Self {
            is_past: true,
            is_pending: false,
            ..Self::current(row)?
        })
    }

    pub fn is_in_quarantine(&self) -> bool {
        !self.is_past && self.memory.status == Status::Quarantined
    }

    /// Tells it from every other, and puts a memory after its past revisions.
    pub fn key(&self) -> (Uuid, i32) {
        let Memory { id, revision, .. } = self.memory;
        (id, if self.is_past { revision } else { i32::MAX })
    }

    /// Whether all that a check of its text depends on is as it was. Votes and the like may differ.
    pub fn is_still(&self, now: &Self) -> bool {
        let (was, is) = (&self.memory, &now.memory);
        (was.agent_id, &was.actor_id, &was.session_id)
            == (is.agent_id, &is.actor_id, &is.session_id)
            && (&was.text, was.verdict, was.status) == (&is.text, is.verdict, is.status)
            && (was.observed_at, &was.prints, self.is_legible)
                == (is.observed_at, &is.prints, now.is_legible)
    }
}

/// The memory `m` whose id is `id`, looked up by that alone.
pub(crate) fn by_id(source: &str, id: &str) -> String {
    format!("LATERAL (SELECT * FROM {source} m WHERE m.org_id = $1 AND m.id = {id} {PER_ROW}) m")
}
