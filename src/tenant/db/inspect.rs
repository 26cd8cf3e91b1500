//! The few fixed questions that are asked outside any org. None of them can return tenant data.

use super::literal::Literal;
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail};
use sqlx::{Connection, postgres::PgRow};
use uuid::Uuid;

use super::hook::first_exchange;
use crate::tenant::CredentialId;
use crate::tenant::{protection::Flaw, secret_check};
use crate::{
    embed::ModelInfo,
    error::{Error, Result},
    tenant::{Tenancy, protection},
};

const PATIENCE: Duration = Duration::from_secs(3);

/// What the gateway checks before it serves.
pub struct Deployment {
    /// Whether the login could bypass row-level security if it did not drop to `app_user`.
    pub privileged_login: bool,
    /// Each applied migration's version and checksum.
    pub migrations: Vec<(i64, Vec<u8>)>,
    pub model: Option<ModelInfo>,
    /// The model that an unfinished `memward reembed` is switching to.
    pub next_model: Option<String>,
}

impl Tenancy {
    /// Connects once, with errors meant for the operator.
    pub async fn inspect(&self) -> anyhow::Result<Deployment> {
        let mut connection = self
            .0
            .pool
            .connect()
            .await
            .context("cannot connect to Postgres")?;
        let mut tx = connection.begin().await?;
        if let Some(Flaw { problem, mend, .. }) = protection::obstacle(&mut tx).await? {
            bail!("{problem}; {mend}");
        }
        let privileged_login = protection::is_privileged(&mut tx).await?;
        sqlx::raw_sql("SET LOCAL ROLE app_user")
            .execute(&mut *tx)
            .await?;
        let migrations = sqlx::query_as(
            "SELECT version, checksum FROM _sqlx_migrations WHERE success ORDER BY 1",
        )
        .fetch_all(&mut *tx)
        .await?;
        let model: Option<(String, i32, Option<String>)> =
            sqlx::query_as("SELECT name, dimension, next_name FROM embedding_model")
                .fetch_optional(&mut *tx)
                .await?;
        tx.rollback().await?;
        connection.close().await?;
        let next_model = model.as_ref().and_then(|(.., next)| next.clone());
        let model = model.map(|(name, dimension, _)| ModelInfo {
            name,
            dimension: dimension as usize,
        });
        Ok(Deployment {
            privileged_login,
            migrations,
            model,
            next_model,
        })
    }

    /// Fails if this process has secret keys, and they are not the database's.
    pub async fn check_secret_keys(&self) -> anyhow::Result<()> {
        if self.0.secret_keys.is_empty() {
            return Ok(());
        }
        let mut connection = self.0.pool.connect().await?;
        let mut tx = connection.begin().await?;
        sqlx::raw_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL ROLE app_user")
            .execute(&mut *tx)
            .await?;
        secret_check::claim(&mut tx, &self.0.secret_keys).await?;
        tx.commit().await?;
        Ok(connection.close().await?)
    }

    /// Fails if a tenant table is unprotected, and warns of lesser damage.
    pub async fn check_protection(&self) -> anyhow::Result<()> {
        let mut connection = self.0.pool.connect().await?;
        let mut tx = connection.begin().await?;
        sqlx::query("SET LOCAL ROLE app_user")
            .execute(&mut *tx)
            .await?;
        let flaws = protection::examine(&mut tx).await?;
        tx.rollback().await?;
        connection.close().await?;
        let mut exposures = Vec::new();
        for flaw in flaws {
            if flaw.exposes {
                exposures.push(flaw.problem);
            } else {
                tracing::warn!("{}; run `memward doctor`", flaw.problem);
            }
        }
        if !exposures.is_empty() {
            bail!(
                "this database is not fit to serve: {}. `memward doctor` says how to mend it",
                exposures.join("; ")
            );
        }
        Ok(())
    }

    /// Whether Postgres answers, is the primary, and still records this process's model.
    pub async fn ping(&self) -> Result<()> {
        let question = format!(
            "SELECT require_model({}, false)",
            super::hook::model(&self.0)
        );
        self.ask(&question).await.map(drop)
    }

    /// Each org that has background work waiting, with the name of the job.
    pub async fn due_work(&self) -> Result<Vec<(Uuid, String)>> {
        self.ask_everywhere("due_work()").await
    }

    /// The present snapshot, with its horizon and time, and the orgs that have events which `seen` did not see.
    pub async fn orgs_with_events(
        &self,
        seen: Option<&str>,
    ) -> Result<((String, i64, DateTime<Utc>), Vec<Uuid>)> {
        let seen = seen.map_or("s".into(), snapshot);
        let question = format!(
            "SELECT s::text, pg_snapshot_xmax(s)::text::bigint, now(), orgs_with_events({seen}) FROM pg_current_snapshot() s"
        );
        let (snapshot, horizon, taken, orgs) = self
            .ask_for(&question)
            .await?
            .pop()
            .ok_or_else(|| Error::internal("Postgres gave no snapshot"))?;
        Ok(((snapshot, horizon, taken), orgs))
    }

    /// On Citus, for each org whose node answers: its present snapshot, as above, and whether it has events that the given one did not see.
    pub async fn news_of(
        &self,
        seen: &[(Uuid, Option<String>)],
    ) -> Result<Vec<(Uuid, (String, i64, DateTime<Utc>), bool)>> {
        let call = |seen: &[&(Uuid, Option<String>)]| {
            let orgs = Literal::ids(Some(&Vec::from_iter(seen.iter().map(|(org, _)| *org))));
            let snapshots = Vec::from_iter(
                seen.iter()
                    .map(|(_, seen)| seen.as_deref().map_or("NULL".into(), snapshot)),
            );
            format!(
                "(SELECT org, latest::text, pg_snapshot_xmax(latest)::text::bigint, now(), has_news
                      FROM news_of({}, ARRAY[{}]::pg_snapshot[]))",
                orgs.0,
                snapshots.join(",")
            )
        };
        let answers = self.ask_about(seen, |(org, _)| *org, call).await?;
        Ok(answers
            .into_iter()
            .flat_map(|(_, rows)| rows)
            .map(|(org, snapshot, horizon, taken, has_news)| {
                (org, (snapshot, horizon, taken), has_news)
            })
            .collect())
    }

    /// For each credential, `None` if it has ended, and otherwise a number that changes with its org's settings.
    /// Those of a node that does not answer are left out.
    pub async fn credential_states(
        &self,
        credentials: &[CredentialId],
    ) -> Result<Vec<(CredentialId, Option<i64>)>> {
        let call = |credentials: &[&CredentialId]| {
            let list = |part: fn(&CredentialId) -> Option<Uuid>| {
                Vec::from_iter(
                    credentials
                        .iter()
                        .map(|id| part(id).map_or("NULL".into(), |part| part.simple().to_string())),
                )
                .join(",")
            };
            let (orgs, keys, pseudonyms) = (
                list(|id| Some(id.org)),
                list(|id| id.key),
                list(|id| id.pseudonym),
            );
            format!("credential_states('{{{orgs}}}', '{{{keys}}}', '{{{pseudonyms}}}')")
        };
        let mut states = Vec::new();
        for (asked, live) in self.ask_about(credentials, |id| id.org, call).await? {
            let live = HashMap::<i64, i64>::from_iter(live);
            states.extend(
                asked
                    .into_iter()
                    .zip(1..)
                    .map(|(id, nth)| (*id, live.get(&nth).copied())),
            );
        }
        Ok(states)
    }

    pub(super) async fn ask_for<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        question: &str,
    ) -> Result<Vec<T>> {
        self.ask(question)
            .await?
            .iter()
            .map(T::from_row)
            .collect::<sqlx::Result<_>>()
            .map_err(Error::internal)
    }

    async fn ask(&self, question: &str) -> Result<Vec<PgRow>> {
        let slot = self.0.pool.slot(Uuid::nil()).await?;

        let (pooled, rows) = first_exchange(&slot, &as_app_user(question), PATIENCE).await?;
        slot.give_back(pooled).await;
        Ok(rows)
    }
}

fn snapshot(text: &str) -> String {
    format!(
        "convert_from('\\x{}', 'UTF8')::pg_snapshot",
        hex::encode(text)
    )
}

/// With no org set, it sees no tenant's rows.
pub(super) fn as_app_user(question: &str) -> String {
    format!("BEGIN READ ONLY; SET LOCAL ROLE app_user; {question}; ROLLBACK")
}
