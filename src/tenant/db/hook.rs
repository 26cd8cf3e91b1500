//! The hook: begins a transaction, drops to `app_user` and sets what the policies read.

use std::{sync::Arc, time::Duration};

use sqlx::{AssertSqlSafe, Row, postgres::PgRow};
use tokio::time::timeout;

use super::{
    failure::{classify, is_fatal, unavailable},
    pool::{Pooled, Slot},
};
use crate::{
    error::{Error, Result},
    tenant::{OrgSettings, TenantCtx, auth::credentials::ended},
};

const REQUEST_STATEMENT_TIMEOUT: Duration = Duration::from_secs(15);
const SYSTEM_STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long Postgres may stay silent when it has nothing to work on.
pub(super) const SILENCE: Duration = Duration::from_secs(3);

/// Citus opens a connection to send a cancellation whenever a savepoint is rolled back.
pub(super) const END_OF_READ: &str = "RELEASE entered; ROLLBACK;";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tenant) enum Mode {
    Read,
    Write,
    WriteAlone,
}

/// A connection inside a tenant's transaction. Dropping it rolls that back.
pub(in crate::tenant) struct Lease {
    /// Empty once the transaction has ended or the connection has broken.
    held: Option<(Pooled, Slot)>,
    mode: Mode,
    patience: Duration,
}

impl Lease {
    /// Runs the hook, in one round trip. `opening` is a statement that goes along, and its rows come last.
    pub(in crate::tenant) async fn begin(
        tenant: &TenantCtx,
        mode: Mode,
        slot: Slot,
        opening: Option<&str>,
    ) -> Result<(Self, Arc<OrgSettings>, Vec<PgRow>)> {
        let limit = if tenant.key.is_some() {
            REQUEST_STATEMENT_TIMEOUT
        } else {
            SYSTEM_STATEMENT_TIMEOUT
        };
        let patience = limit + SILENCE;
        let hook = hook(tenant, mode, limit) + "; " + opening.unwrap_or_default();
        // Only a writer can have a reason to wait here: the org's lock.
        let (pooled, mut reply) = first_exchange(
            &slot,
            &hook,
            if mode == Mode::Read {
                SILENCE
            } else {
                patience
            },
        )
        .await?;
        let lease = Self {
            held: Some((pooled, slot)),
            mode,
            patience,
        };

        let stored: Option<&str> = reply
            .first()
            .and_then(|row| row.try_get(0).ok())
            .ok_or_else(|| Error::internal("the hook gave no answer"))?;
        let settings: OrgSettings = match (stored, tenant.key) {
            (Some(json), _) => serde_json::from_str(json)
                .map_err(|_| Error::internal("an org's settings cannot be read"))?,
            // An org about to be made, or one whose last traces are being swept.
            (None, None) => OrgSettings::default(),
            (None, Some(key)) => {
                tenant.stores.verifier.forget(tenant.org, key);
                return Err(ended());
            }
        };
        // The row of a token's actor is the only one that has no columns.
        let has_actor = reply.get(1).is_some_and(Row::is_empty);
        if tenant.credential.pseudonym.is_some() && !has_actor {
            return Err(ended());
        }
        tenant.admit(&settings)?;
        reply.drain(..1 + usize::from(has_actor));
        Ok((lease, Arc::new(settings), reply))
    }

    /// Runs one statement. A reader survives its failure; a writer's transaction ends with it.
    pub(in crate::tenant) async fn run<T>(
        &mut self,
        statement: impl for<'c> FnOnce(
            &'c mut sqlx::PgConnection,
        ) -> futures::future::BoxFuture<'c, sqlx::Result<T>>
        + Send,
    ) -> Result<T> {
        let (mut pooled, slot) = self.held.take().ok_or_else(unavailable)?;
        let patience = self.patience;
        let answered = async { timeout(patience, statement(&mut pooled.connection)).await };
        let outcome = match self.mode {
            Mode::Read => slot.share.read(answered).await,
            Mode::Write | Mode::WriteAlone => Ok(answered.await),
        };
        let answer = match outcome {
            Ok(answer) => answer.map_err(|_| unavailable())?,
            // Its turn never came, so nothing was sent.
            Err(busy) => {
                self.held = Some((pooled, slot));
                return Err(busy);
            }
        };
        let error = match answer {
            Ok(value) => {
                self.held = Some((pooled, slot));
                return Ok(value);
            }
            Err(error) => error,
        };
        if !is_fatal(&error) {
            if self.mode != Mode::Read {
                finish(pooled, slot, "ROLLBACK", SILENCE).await?;
            } else if exchange(&mut pooled, "ROLLBACK TO SAVEPOINT entered", SILENCE)
                .await
                .is_ok()
            {
                self.held = Some((pooled, slot));
            }
        }
        Err(classify(&error))
    }

    pub(in crate::tenant) async fn commit(mut self) -> Result<()> {
        let (pooled, slot) = self.held.take().ok_or_else(unavailable)?;
        finish(pooled, slot, "COMMIT", self.patience).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // With no runtime left the connection just closes, which also rolls back.
        if let (Some((pooled, slot)), Ok(runtime)) =
            (self.held.take(), tokio::runtime::Handle::try_current())
        {
            match self.mode {
                Mode::Read => slot.give_back_open(pooled, &runtime),
                _ => drop(runtime.spawn(finish(pooled, slot, "ROLLBACK", SILENCE))),
            }
        }
    }
}

/// Several statements in one message take no parameters, so this holds only UUIDs, numbers and hex.
fn hook(tenant: &TenantCtx, mode: Mode, statement_timeout: Duration) -> String {
    let (begin, lock, then) = match mode {
        Mode::Read => ("REPEATABLE READ READ ONLY", "none", "; SAVEPOINT entered"),
        Mode::Write => ("READ COMMITTED", "shared", ""),
        Mode::WriteAlone => ("READ COMMITTED", "alone", ""),
    };
    let org = tenant.org;
    let key = tenant.key.map_or("NULL".into(), |key| format!("'{key}'"));
    let agent = tenant
        .agent_id()
        .map_or("*".into(), |agent| agent.to_string());
    let actor = tenant
        .actor_id()
        .map_or("NULL".into(), |actor| format!("'{}'", hex::encode(actor)));
    let model = model(&tenant.stores);
    let millis = statement_timeout.as_millis();
    let actor_check = tenant.credential.pseudonym.map_or_else(String::new, |pseudonym| {
        format!("; SELECT FROM audit_pseudonyms WHERE org_id = '{org}' AND pseudonym = '{pseudonym}'")
    });
    format!(
        "BEGIN ISOLATION LEVEL {begin}; SET LOCAL ROLE app_user; \
         SELECT enter_tenant('{org}', {key}, '{agent}', {actor}, {millis}, '{lock}', {model}){actor_check}{then}"
    )
}

/// This process's embedding model, as two arguments for Postgres to compare with its own.
pub(in crate::tenant) fn model(stores: &crate::tenant::Stores) -> String {
    stores.model.get().map_or("NULL, NULL".into(), |model| {
        format!("'{}', {}", hex::encode(&model.name), model.dimension)
    })
}

/// Sends a transaction's first message, on a new connection if the idle one turns out to be dead.
/// On failure the connection is closed, so nothing half begun is ever reused.
pub(in crate::tenant) async fn first_exchange(
    slot: &Slot,
    sql: &str,
    patience: Duration,
) -> Result<(Pooled, Vec<PgRow>)> {
    if let Some(mut pooled) = slot.reuse() {
        let ending = if std::mem::take(&mut pooled.is_open) {
            END_OF_READ
        } else {
            ""
        };
        match exchange(&mut pooled, &format!("{ending}{sql}"), patience).await {
            Ok(rows) => return Ok((pooled, rows)),
            Err(error) if is_fatal(&error) => slot.discard_idle(),
            Err(error) => return Err(classify(&error)),
        }
    }
    let mut pooled = slot.connect().await?;
    let rows = exchange(&mut pooled, sql, patience)
        .await
        .map_err(|error| classify(&error))?;
    Ok((pooled, rows))
}

pub(super) async fn exchange(
    pooled: &mut Pooled,
    sql: &str,
    patience: Duration,
) -> sqlx::Result<Vec<PgRow>> {
    timeout(
        patience,
        sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut pooled.connection),
    )
    .await
    .unwrap_or_else(|_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())))
}

pub(super) async fn finish(
    mut pooled: Pooled,
    slot: Slot,
    ending: &'static str,
    patience: Duration,
) -> Result<()> {
    exchange(&mut pooled, ending, patience)
        .await
        .map_err(|error| classify(&error))?;
    slot.give_back(pooled).await;
    Ok(())
}
