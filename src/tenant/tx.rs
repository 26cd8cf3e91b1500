//! A tenant's transaction, as a sea-orm connection.
//!
//! Dropping a future does not cancel its query, and can leave a connection in the middle of a
//! message. So every exchange with Postgres runs to its end, whoever still waits for it.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use futures::{FutureExt, future::BoxFuture};
use sea_orm::{ConnectionTrait, DbBackend, DbErr, ExecResult, QueryResult, Statement, Values};
use sea_query_sqlx::SqlxValues;
use sqlx::{AssertSqlSafe, PgConnection, Postgres, query::Query};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tracing::{Instrument, Span};

use super::{
    OrgSettings, Sql, TenantCtx,
    failure::through_sea_orm,
    hook::{Lease, Mode},
    to_the_end::to_the_end,
};
use crate::error::{Error, Result};

/// A transaction that has been, or will be before its first statement, through the hook.
pub struct Tx {
    tenant: TenantCtx,
    mode: Mode,
    state: Arc<Mutex<Option<Result<Entered>>>>,
    began: OnceLock<Instant>,
}

struct Entered {
    lease: Lease,
    settings: Arc<OrgSettings>,
}

type State = OwnedMutexGuard<Option<Result<Entered>>>;

impl Tx {
    pub(super) fn new(tenant: TenantCtx, mode: Mode) -> Self {
        Self {
            tenant,
            mode,
            state: Arc::default(),
            began: OnceLock::new(),
        }
    }

    pub fn tenant(&self) -> &TenantCtx {
        &self.tenant
    }

    /// A statement whose `$1` is this transaction's org.
    pub fn sql(&self, text: impl Into<String>) -> Sql<'_> {
        Sql::new(self, text.into())
    }

    /// The org's settings. Having them proves that the credential was live when this began.
    pub async fn settings(&self) -> Result<Arc<OrgSettings>> {
        entered(&mut self.enter().await?).map(|entered| entered.settings.clone())
    }

    /// How old what this transaction sees may be.
    pub fn age(&self) -> Duration {
        self.began.get().map_or(Duration::ZERO, Instant::elapsed)
    }

    /// Somewhere to read before slow work that must hold no connection. If this transaction has not
    /// begun, that is a short one of its own, and this one cannot begin until it is dropped, so a
    /// request still never holds two connections.
    pub async fn aside(&self) -> Aside<'_> {
        let turn = self.state.clone().lock_owned().await;
        let own = turn.is_none().then(|| (self.tenant.read(), turn));
        Aside { shared: self, own }
    }

    /// A span for a caller's exchange with Postgres. A statement's text holds no values, which
    /// travel as parameters. Background work has no request to belong to, and is left out.
    fn span(&self, name: &'static str, statement: &str) -> Span {
        if self.tenant.key.is_none() {
            return Span::none();
        }
        tracing::debug_span!(
            "postgres",
            otel.name = name,
            otel.kind = "client",
            db.query.text = statement
        )
    }

    /// Takes this transaction's turn, running the hook if nothing has yet.
    async fn enter(&self) -> Result<State> {
        let mut state = self.state.clone().lock_owned().await;
        if state.is_some() {
            return Ok(state);
        }
        // Boxed, or every future that might begin a transaction would carry its timers.
        let slot = Box::pin(self.tenant.stores.pool.slot(self.tenant.queue)).await;
        self.began.get_or_init(Instant::now);
        let (tenant, mode, span) = (self.tenant.clone(), self.mode, self.span("hook", ""));
        to_the_end(async move {
            let begun = async { Lease::begin(&tenant, mode, slot?).await }
                .instrument(span)
                .await;
            *state = Some(begun.map(|(lease, settings)| Entered { lease, settings }));
            Ok(state)
        })
        .await
    }

    async fn run<T: Send + 'static>(
        &self,
        span: Span,
        statement: impl for<'c> FnOnce(&'c mut PgConnection) -> BoxFuture<'c, sqlx::Result<T>>
        + Send
        + 'static,
    ) -> Result<T, DbErr> {
        let mut state = self.enter().await.map_err(through_sea_orm)?;
        self.tenant.stores.metrics.statements.inc();
        to_the_end(async move {
            entered(&mut state)?
                .lease
                .run(statement)
                .instrument(span)
                .await
        })
        .await
        .map_err(through_sea_orm)
    }
}

/// See [`Tx::aside`].
pub struct Aside<'t> {
    shared: &'t Tx,
    own: Option<(Tx, State)>,
}

impl Deref for Aside<'_> {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        self.own.as_ref().map_or(self.shared, |(own, _)| own)
    }
}

fn entered(state: &mut State) -> Result<&mut Entered> {
    match &mut **state {
        Some(Ok(entered)) => Ok(entered),
        Some(Err(error)) => Err(error.clone()),
        None => Err(Error::internal("a transaction was used before it began")),
    }
}

fn query(statement: Statement) -> Query<'static, Postgres, SqlxValues> {
    let values = statement.values.unwrap_or(Values(Vec::new()));
    sqlx::query_with(AssertSqlSafe(statement.sql), SqlxValues(values))
}

#[async_trait::async_trait]
impl ConnectionTrait for Tx {
    fn get_database_backend(&self) -> DbBackend {
        DbBackend::Postgres
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        self.run(self.span("sql", &statement.sql), |connection| {
            query(statement).execute(connection).boxed()
        })
        .await
        .map(Into::into)
    }

    /// Prepared all the same, which keeps it to a single statement.
    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.execute_raw(Statement::from_string(DbBackend::Postgres, sql))
            .await
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        Ok(self.query_all_raw(statement).await?.into_iter().next())
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let rows = self
            .run(self.span("sql", &statement.sql), |connection| {
                query(statement).fetch_all(connection).boxed()
            })
            .await?;
        Ok(rows.into_iter().map(Into::into).collect())
    }
}

/// A transaction that may write. It rolls back unless it is committed.
pub struct WriteTx(Tx);

impl WriteTx {
    pub(super) fn new(tenant: TenantCtx, mode: Mode) -> Self {
        Self(Tx::new(tenant, mode))
    }

    /// Succeeds only if Postgres has made every statement durable.
    pub async fn commit(self) -> Result<()> {
        let begun = self.0.enter().await?.take();
        let entered = begun
            .ok_or_else(|| Error::internal("a transaction was committed before it began"))??;
        to_the_end(entered.lease.commit().instrument(self.span("commit", ""))).await
    }
}

impl Deref for WriteTx {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.0
    }
}
