//! Gives a vector to every stored text that lacks one and may be sent to the embedder.

use crate::embed::EmbedError;
use backon::{ConstantBuilder, Retryable};
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressStyle};
use pgvector::Vector;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use crate::embed::{Embedder, Embedding};
use crate::pii::{FreeText, Guarded, Verdict};
use crate::tenant::OrgSettings;
use crate::{audit, tenant::Tenancy};
use serde_json::json;
use std::collections::HashSet;

const BATCH: usize = 128;
/// How often one batch waits for the service, and for how long at most.
const WAITS: usize = 20;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A table with vectors, and the names that its row `t` has for a text's place in it.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub name: &'static str,
    memory: &'static str,
    revision: &'static str,
}

pub(super) const TABLES: [Table; 2] = [
    Table {
        name: "memories",
        memory: "t.id",
        revision: "0",
    },
    Table {
        name: "memory_revisions",
        memory: "t.memory_id",
        revision: "t.revision",
    },
];

#[derive(Default)]
pub struct Done {
    pub embedded: usize,
    pub withheld: usize,
    pub refused: usize,
}

/// Org, memory and revision.
type RowKey = (Uuid, Uuid, i32);

struct Stored {
    text: FreeText,
    is_private: bool,
    verdict: Verdict,
}

impl Guarded for Stored {
    fn free_text(&self) -> &FreeText {
        &self.text
    }

    fn is_private(&self) -> bool {
        self.is_private
    }

    fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// Fills `column`. Each batch is committed by itself.
pub(super) async fn fill(
    admin: &mut PgConnection,
    tenancy: &Tenancy,
    embedder: &Embedder,
    column: &str,
) -> anyhow::Result<Done> {
    let (mut done, mut told) = (Done::default(), HashSet::new());
    let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template(
        "{human_pos} texts in {elapsed}",
    )?);
    for table in TABLES {
        let mut after = (Uuid::nil(), Uuid::nil(), -1);
        loop {
            let rows = read(admin, table, column, after).await?;
            let Some(last) = rows.last() else { break };
            after = key(last)?;
            let (mut keys, mut texts) = (Vec::new(), Vec::new());
            for row in &rows {
                if let Some(text) = sendable(row)? {
                    keys.push(key(row)?);
                    texts.push(text);
                }
            }
            for (org, ..) in keys.iter().filter(|(org, ..)| told.insert(*org)) {
                tell_org(tenancy, *org, embedder).await?;
            }
            let vectors = embed_patiently(embedder, &texts).await?;
            let refused = Vec::from_iter(
                keys.iter()
                    .zip(&vectors)
                    .filter(|(_, vector)| vector.is_none()),
            );
            for ((org, memory, revision), _) in &refused {
                let past = if *revision != 0 {
                    format!("revision {revision} of ")
                } else {
                    String::new()
                };
                progress
                    .suspend(|| eprintln!("The model refuses {past}memory {memory} of org {org}."));
            }
            write(admin, table, column, &keys, &texts, &vectors).await?;
            done.embedded += texts.len() - refused.len();
            done.refused += refused.len();
            done.withheld += rows.len() - texts.len();
            progress.inc(rows.len() as u64);
            if !std::io::stderr().is_terminal()
                && progress.position().is_multiple_of(100 * BATCH as u64)
            {
                eprintln!("{} texts", progress.position());
            }
        }
    }
    progress.finish_and_clear();
    Ok(done)
}

/// Nobody is waiting for an answer, so a service that asks for a long pause gets it.
pub(super) async fn embed_patiently(
    embedder: &Embedder,
    texts: &[String],
) -> Result<Vec<Option<Embedding>>, EmbedError> {
    let attempt = || embedder.embed_accepted(Uuid::nil(), texts.to_vec());
    attempt
        .retry(ConstantBuilder::new().with_max_times(WAITS))
        .adjust(|error, least| match error {
            EmbedError::Deferred(_, wait) if *wait <= LONGEST_WAIT => Some(least?.max(*wait)),
            _ => None,
        })
        .notify(|error, wait| eprintln!("Waiting {} seconds, because {error}.", wait.as_secs()))
        .await
}

/// Commits an audit entry, before any of the org's text goes to the model.
async fn tell_org(tenancy: &Tenancy, org: Uuid, embedder: &Embedder) -> crate::error::Result<()> {
    let (tx, model) = (tenancy.system(org).write(), embedder.model());
    let detail = json!({"model": model.name, "dimension": model.dimension});
    audit::Entry::new("org.reembed")
        .detail(detail)
        .record(&tx)
        .await?;
    tx.commit().await
}

async fn read(
    admin: &mut PgConnection,
    Table {
        name,
        memory,
        revision,
    }: Table,
    column: &str,
    after: RowKey,
) -> sqlx::Result<Vec<PgRow>> {
    let select = format!(
        "SELECT t.org_id, {memory}, {revision} AS revision, t.content, t.tags, t.metadata::text AS metadata, t.verdict::text AS verdict,
                m.actor_id IS NOT NULL AS private, m.status = 'quarantined' AS held, o.settings::text AS settings
         FROM {name} t JOIN memories m ON (m.org_id, m.id) = (t.org_id, {memory}) JOIN orgs o ON o.org_id = t.org_id
         WHERE (t.org_id, {memory}) >= ($1, $2) AND (t.org_id, {memory}, {revision}) > ($1, $2, $3)
           AND (m.org_id, m.id) >= ($1, $2) AND t.{column} IS NULL AND (m.expires_at IS NULL OR m.expires_at > now())
         ORDER BY 1, 2, 3 LIMIT {BATCH}"
    );
    let query = sqlx::query(AssertSqlSafe(select));
    (query
        .bind(after.0)
        .bind(after.1)
        .bind(after.2)
        .fetch_all(admin))
    .await
}

fn key(row: &PgRow) -> sqlx::Result<RowKey> {
    Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))
}

/// The row's content, if a read would show it. The embedder is one more way out.
fn sendable(row: &PgRow) -> anyhow::Result<Option<String>> {
    let settings: OrgSettings = serde_json::from_str(row.try_get("settings")?)
        .map_err(|_| anyhow!("an org's settings cannot be read"))?;
    let (false, Ok(metadata)) = (
        row.try_get::<bool, _>("held")?,
        serde_json::from_str(row.try_get("metadata")?),
    ) else {
        return Ok(None);
    };
    let stored = Stored {
        text: FreeText {
            content: row.try_get("content")?,
            tags: row.try_get("tags")?,
            metadata,
        },
        is_private: row.try_get("private")?,
        verdict: Verdict::read(row.try_get("verdict")?),
    };
    let screened = settings.pii_policy.guard(stored);
    Ok(screened.map(|stored| stored.text.content.clone()))
}

/// A text that has changed since it was read does not get the vector of what it said before.
async fn write(
    admin: &mut PgConnection,
    Table {
        name,
        memory,
        revision,
    }: Table,
    column: &str,
    keys: &[RowKey],
    texts: &[String],
    vectors: &[Option<Embedding>],
) -> sqlx::Result<()> {
    let update = format!(
        "UPDATE {name} t SET {column} = n.vector::halfvec
         FROM unnest($1::uuid[], $2::uuid[], $3::int[], $4::text[], $5::vector[]) n (org, memory, revision, content, vector)
         WHERE (t.org_id, {memory}, {revision}) = (n.org, n.memory, n.revision) AND t.content = n.content
           AND (SELECT m.status <> 'quarantined' FROM memories m WHERE (m.org_id, m.id) = (t.org_id, n.memory))"
    );

    sqlx::query(AssertSqlSafe(update))
        .bind(keys.iter().map(|key| key.0).collect::<Vec<_>>())
        .bind(keys.iter().map(|key| key.1).collect::<Vec<_>>())
        .bind(keys.iter().map(|key| key.2).collect::<Vec<_>>())
        .bind(texts)
        .bind(
            vectors
                .iter()
                .map(|vector| vector.as_ref().map(Vector::from))
                .collect::<Vec<_>>(),
        )
        .execute(admin)
        .await
        .map(drop)
}
