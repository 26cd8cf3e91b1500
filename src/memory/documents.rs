//! Documents. Each is its passages, which are memories like any other but for being replaced together.

use std::{collections::HashMap, sync::Arc};

use chrono::{SubsecRound, Utc};
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect};
use serde_json::json;
use uuid::Uuid;

use super::{
    Category, Deleter, Label, Memory, Reader, Status, Writer,
    model::DOCUMENT,
    retention,
    row::{READABLE, Row},
    whom,
    write::{self, Entry, Incoming, Target, Write, pipeline},
};
use crate::{
    agents,
    entity::hint,
    page::{Page, Window},
    tenant::Order,
};
use crate::{
    agents::Choice,
    audit,
    blocking::offload_if_large,
    check,
    entity::memory::{self, Column},
    error::{Code, Error, Result},
    pii::{Categories, FreeText, Policy},
    request::{Caller, LoaderKey, Snapshot, require_agent},
    tenant::{ActorId, Fingerprinter, OrgSettings, Tx, WriteTx},
    text,
};

pub const MAX_TEXT_BYTES: usize = 2 << 20;
/// Text that is nothing but headings would otherwise make hundreds of thousands.
const MAX_PASSAGES: usize = 20_000;

/// A text to store under a name.
pub struct NewDocument {
    pub agent: Choice,
    pub actor: Option<ActorId>,
    pub shared: Option<bool>,
    pub name: String,
    pub text: String,
}

/// What was stored.
pub struct Document {
    pub id: Uuid,
    pub name: String,
    pub passage_count: i64,
    pub actor_id: Option<String>,
}

/// The same name is the same document, with no table to say so.
pub(crate) fn id_of(
    fingerprinter: &Fingerprinter,
    agent: Uuid,
    actor: Option<&str>,
    name: &str,
) -> Uuid {
    fingerprinter.fingerprint(&[
        b"document",
        agent.as_bytes(),
        actor.unwrap_or_default().as_bytes(),
        name.as_bytes(),
    ])
}

impl Writer {
    /// Stores a document, in place of any of its name, in one transaction.
    pub async fn put_document(&self, new: NewDocument) -> Result<Document> {
        let tenant = &self.caller.tenant;
        check::filled("name", &new.name, check::MAX_NAME_BYTES)?;
        check::filled("text", &new.text, MAX_TEXT_BYTES)?;
        let actor = whom::in_write(tenant, new.actor.as_ref(), new.shared)?;
        let agent = new.agent.find_or_make(tenant).await?;
        let id = id_of(&tenant.fingerprinter().await?, agent, actor, &new.name);
        pipeline::run(
            &self.caller,
            &Put {
                caller: &self.caller,
                new: &new,
                id,
                agent,
                actor,
            },
        )
        .await
    }
}

impl Deleter {
    /// True if there was such a document.
    pub async fn forget_document(&self, id: Uuid) -> Result<bool> {
        let tx = self.caller.tenant.write();
        lock(&tx, id).await?;
        let ids = ids(&tx, id).into_tuple::<Uuid>().all(&tx).await?;
        let (seen, gone) = (ids.len(), write::delete_all(&tx, ids).await?);
        if gone == 0 && seen > 0 {
            return Err(write::read_only());
        }
        tx.commit().await.map(|()| gone > 0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PassagesOf(Uuid);

impl LoaderKey for PassagesOf {
    type Value = i64;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, i64>> {
        let select = format!(
            "SELECT document_id, count(*) FROM memories WHERE org_id = $1 AND document_id = ANY($2) AND {READABLE} GROUP BY 1"
        );
        let counts = snapshot
            .tx()
            .sql(select)
            .bind(Vec::from_iter(keys.iter().map(|key| key.0)))
            .values::<(Uuid, i64)>()
            .await?;
        Ok(counts
            .into_iter()
            .map(|(id, count)| (Self(id), count))
            .collect())
    }
}

impl Reader {
    /// An agent's documents, or all that the caller can see, in no meaningful order.
    pub async fn documents(
        &self,
        agent: Option<Uuid>,
        window: &Window<Uuid>,
    ) -> Result<Page<Document>> {
        agents::reach(&self.snapshot, agent).await?;
        let mut sql = self
            .snapshot
            .tx()
            .sql("")
            .bind(agent.or(self.caller.tenant.agent_id()));
        let owners = match self.caller.tenant.actor_id() {
            Some(actor) => [format!("= {}", sql.param(actor)), "IS NULL".into()]
                .map(|owner| format!("actor_id {owner} AND {}", hint::PASSAGES_OF_ACTORS))
                .into(),
            None => vec!["true".to_owned()],
        };
        let (bounds, ending) = sql.keyset(Order::Ascending(&["document_id"]), window);
        let select = |owner| {
            format!("SELECT document_id, (array_agg(id ORDER BY passage))[1] FROM memories WHERE org_id = $1 AND document_id IS NOT NULL
             AND {owner} AND (agent_id = $2) IS NOT FALSE AND {READABLE}{bounds} GROUP BY document_id")
        };
        sql.merge(owners.iter().map(select), &ending);
        let Page {
            items,
            has_next,
            has_previous,
        } = window.page(sql.values::<(Uuid, Uuid)>().await?);
        // A document's name is in its passages, where the guard sees it.
        let passages = self
            .memories_among(&Vec::from_iter(items.iter().map(|row| row.1)))
            .await?;
        let documents =
            futures::future::try_join_all(passages.iter().map(|passage| self.document_of(passage)))
                .await?;
        Ok(Page {
            items: documents.into_iter().flatten().collect(),
            has_next,
            has_previous,
        })
    }

    /// The document that a memory is a passage of.
    pub async fn document_of(&self, passage: &Memory) -> Result<Option<Document>> {
        let Some(id) = passage.document_id else {
            return Ok(None);
        };
        let name = passage.document_name().unwrap_or_default().into();
        Ok(Some(Document {
            id,
            name,
            actor_id: passage.actor_id.clone(),
            passage_count: self.snapshot.load(PassagesOf(id)).await?,
        }))
    }
}

/// Makes those who change one document take turns.
async fn lock(tx: &WriteTx, id: Uuid) -> Result<()> {
    tx.sql("SELECT true FROM pg_advisory_xact_lock(uuid_hash_extended($1, 0) # uuid_hash_extended($2, 0))").bind(id).execute().await.map(drop)
}

fn passages(tx: &Tx, id: Uuid) -> sea_orm::Select<memory::Entity> {
    tx.find(memory::Entity)
        .filter(Column::DocumentId.eq(id))
        .order_by_asc(Column::Passage)
        .order_by_asc(Column::Id)
}

fn ids(tx: &Tx, id: Uuid) -> sea_orm::Select<memory::Entity> {
    passages(tx, id).select_only().column(Column::Id)
}

struct Put<'a> {
    caller: &'a Caller,
    new: &'a NewDocument,
    id: Uuid,
    agent: Uuid,
    actor: Option<&'a str>,
}

struct Plan {
    stored: Vec<Row>,
    /// The stored passages that the new text has too, each with its new number.
    kept: HashMap<Uuid, i32>,
    count: usize,
}

fn cannot_be_held() -> Error {
    Code::PiiRejected.error("text: this org's policy would hold it for review, which a document cannot be; take the personal data out")
}

/// A passage goes out by itself, and may read differently so. It passes the policy once more.
fn split(policy: &Policy, whole: &FreeText, is_private: bool) -> Result<Vec<FreeText>> {
    let contents = text::passages_of_document(&whole.content);
    if contents.is_empty() {
        return Err(Code::BadInput.error("text: must not be blank"));
    }
    check::at_most("text: its passages", contents.len(), MAX_PASSAGES)?;
    let admit = |content| {
        let admitted = policy.admit(
            FreeText {
                content,
                tags: Vec::new(),
                metadata: whole.metadata.clone(),
            },
            is_private,
        )?;
        if admitted.quarantined {
            Err(cannot_be_held())
        } else {
            Ok(admitted.text)
        }
    };
    contents.into_iter().map(admit).collect()
}

impl Write for Put<'_> {
    type Plan = Plan;
    type Output = Document;

    async fn read(&self, tx: &Tx) -> Result<Plan> {
        require_agent(tx, Some(self.agent)).await?;
        if self.actor.is_none()
            && self.new.shared.is_none()
            && !whom::holding_private(tx, vec![self.agent])
                .await?
                .is_empty()
        {
            return Err(whom::unsaid_in_write());
        }
        Ok(Plan {
            stored: Row::all(tx, passages(tx, self.id)).await?,
            kept: HashMap::new(),
            count: 0,
        })
    }

    async fn apply_policy(
        &self,
        plan: &mut Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>> {
        let (is_private, metadata) = (self.actor.is_some(), json!({DOCUMENT: self.new.name}));
        let content = self
            .new
            .text
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n");
        let text = FreeText {
            content,
            tags: Vec::new(),
            metadata: metadata.clone(),
        };
        let whole = pipeline::admit(
            self.caller,
            settings,
            vec![Incoming {
                item: 0,
                text,
                is_private,
            }],
        )
        .await
        .map_err(Error::without_item)?
        .remove(0);
        if whole.quarantined {
            return Err(cannot_be_held());
        }
        if whole.text.metadata != metadata {
            return Err(Code::BadInput
                .error("name: holds personal data that this org redacts; choose another"));
        }
        let under = settings.clone();
        let texts = offload_if_large(whole.text.size(), move || {
            split(&under.pii_policy, &whole.text, is_private)
        })
        .await??;

        let now = Utc::now().trunc_subsecs(6);
        let is_served = |row: &&Row| {
            row.status == <&str>::from(Status::Active)
                && !row.pending
                && row.verdict.is_none()
                && row.expires_at.is_none_or(|end| end > now)
        };
        let mut same = HashMap::<&str, Vec<Uuid>>::new();
        plan.stored
            .iter()
            .rev()
            .filter(is_served)
            .for_each(|row| same.entry(&row.content).or_default().push(row.id));
        plan.count = texts.len();
        let mut entries = Vec::new();
        for (number, text) in (1..).zip(texts) {
            if let Some(id) = same.get_mut(text.content.as_str()).and_then(Vec::pop) {
                plan.kept.insert(id, number);
                continue;
            }
            let redactions = Categories::ALL
                .iter()
                .filter(|category| text.content.contains(category.placeholder()));
            entries.push(Entry::new(
                Memory {
                    id: Uuid::now_v7(),
                    agent_id: self.agent,
                    actor_id: self.actor.map(Into::into),
                    document_id: Some(self.id),
                    passage: Some(number),
                    redactions: Categories::from_iter(redactions).names(),
                    text,
                    labels: vec![Label::certain(Category::default())],
                    revision: 1,
                    observed_at: now,
                    ..Memory::default()
                },
                Target::New,
            ));
        }
        Ok(entries)
    }

    fn owners(&self) -> Vec<(Uuid, Option<&str>)> {
        vec![(self.agent, self.actor)]
    }

    async fn confirm(&self, plan: &mut Plan, tx: &WriteTx, _: &mut Vec<Entry>) -> Result<bool> {
        lock(tx, self.id).await?;
        // Whatever another writer has added goes, so only the passages that are kept must still be there.
        let mut stored = ids(tx, self.id)
            .lock_exclusive()
            .into_tuple::<Uuid>()
            .all(tx)
            .await?;
        let gone = Vec::from_iter(stored.extract_if(.., |id| !plan.kept.contains_key(id)));
        if stored.len() != plan.kept.len() {
            return Ok(false);
        }
        tx.delete(memory::Entity)
            .filter(Column::Id.eq_any(gone))
            .exec(tx)
            .await?;
        let renumber = "UPDATE memories SET passage = ($3::jsonb ->> id::text)::int
            WHERE org_id = $1 AND id = ANY($2) AND passage <> ($3 ->> id::text)::int";
        tx.sql(renumber)
            .bind(stored.clone())
            .bind(json!(plan.kept))
            .execute()
            .await?;
        retention::renew(tx, stored).await.map(|()| true)
    }

    fn audit(
        &self,
        plan: &Plan,
        entries: &[Entry],
    ) -> impl IntoIterator<Item = audit::Entry> + Send {
        let detail = json!({"passages": plan.count, "new": entries.len()});
        Some(
            audit::Entry::new("document.put")
                .subjects([self.id])
                .agent(self.agent)
                .actor(self.actor)
                .detail(detail),
        )
    }

    async fn finish(&self, plan: Plan, _: &WriteTx, _: Vec<Row>) -> Result<Document> {
        Ok(Document {
            id: self.id,
            name: self.new.name.clone(),
            passage_count: plan.count as i64,
            actor_id: self.actor.map(Into::into),
        })
    }
}
