//! A tenant's transaction, as a sea-orm connection.
//!
//! Dropping a future does not cancel its query, and can leave a connection in the middle of a
//! message. So every exchange with Postgres runs to its end, whoever still waits for it.

use super::literal::Literal;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::postgres::PgRow;
use std::{ops::Deref, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use pgvector::Vector;
use sea_orm::{
    ConnectionTrait, DbBackend, DbErr, ExecResult, QueryResult, Statement, Value, Values,
};
use sea_query_sqlx::SqlxValues;
use sqlx::{
    Arguments, AssertSqlSafe, IntoArguments, PgConnection, Postgres, postgres::PgArguments,
};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

use super::{
    failure::through_sea_orm,
    hook::{Lease, Mode},
    to_the_end::to_the_end,
};
use crate::{
    error::{Error, Result},
    tenant::{OrgSettings, Sql, TenantCtx},
};

/// A transaction that has been, or will be before its first statement, through the hook.
pub struct Tx {
    tenant: TenantCtx,
    mode: Mode,
    state: Arc<Mutex<Option<Result<Entered>>>>,

    /// Work that must be over before this takes a connection.
    preceding: Option<TaskTracker>,
}

struct Entered {
    lease: Lease,
    settings: Arc<OrgSettings>,
}

type State = OwnedMutexGuard<Option<Result<Entered>>>;

impl Tx {
    pub(in crate::tenant) fn new(tenant: TenantCtx, mode: Mode) -> Self {
        Self {
            tenant,
            mode,
            state: Arc::default(),

            preceding: None,
        }
    }

    /// The same transaction, which does not begin while `work` has any under way.
    pub fn after(self, work: TaskTracker) -> Self {
        Self {
            preceding: Some(work),
            ..self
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
        Ok(self.enter_with(None).await?.0)
    }

    /// The rows are those of `opening`, if it went along with the hook.
    async fn enter_with(&self, opening: Option<&str>) -> Result<(State, Option<Vec<PgRow>>)> {
        let mut state = self.state.clone().lock_owned().await;
        if state.is_some() {
            return Ok((state, None));
        }
        if let Some(work) = &self.preceding {
            Box::pin(work.wait()).await;
        }
        let stores = self.tenant.stores.clone();
        // Boxed, or every future that might begin a transaction would carry its timers.
        let slot =
            Box::pin(stores.unless_down(self.tenant.org, stores.pool.slot(self.tenant.queue)))
                .await;

        let (tenant, mode, span) = (self.tenant.clone(), self.mode, self.span("hook", ""));
        let opening = opening.map(str::to_owned);
        to_the_end(async move {
            let begin = async { Lease::begin(&tenant, mode, slot?, opening.as_deref()).await };
            let begun = stores.unless_down(tenant.org, begin).instrument(span).await;
            let mut rows = None;
            *state = Some(begun.map(|(lease, settings, opened)| {
                rows = Some(opened);
                Entered { lease, settings }
            }));
            Ok((state, rows))
        })
        .await
    }

    /// Calls a database function that returns JSON, with the org and these arguments, in the hook's round trip if that is still to come.
    pub async fn call<T: DeserializeOwned>(
        &self,
        function: &'static str,
        arguments: &[Literal],
    ) -> Result<T> {
        let mut text = format!("SELECT {function}('{}'", self.tenant.org);
        arguments
            .iter()
            .for_each(|Literal(argument)| text.extend([", ", argument]));
        text.push(')');
        let opened = self.enter_with(Some(&text)).await?.1;
        let rows = match opened {
            Some(rows) => rows,
            None => {
                self.run(self.span("sql", function), |connection| {
                    sqlx::raw_sql(AssertSqlSafe(text))
                        .fetch_all(connection)
                        .boxed()
                })
                .await?
            }
        };
        let json: Option<&str> = rows.first().and_then(|row| row.try_get(0).ok());
        json.and_then(|json| serde_json::from_str(json).ok())
            .ok_or_else(|| Error::internal(format!("{function} gave no answer that can be read")))
    }

    pub(super) async fn execute_query(
        &self,
        Query { text, arguments }: Query,
    ) -> Result<ExecResult, DbErr> {
        let done = self.run(self.span("sql", &text), |connection| {
            sqlx::query_with(AssertSqlSafe(text), arguments)
                .execute(connection)
                .boxed()
        });
        done.await.map(Into::into)
    }

    pub(super) async fn fetch(
        &self,
        Query { text, arguments }: Query,
    ) -> Result<Vec<QueryResult>, DbErr> {
        let rows = self.run(self.span("sql", &text), |connection| {
            sqlx::query_with(AssertSqlSafe(text), arguments)
                .fetch_all(connection)
                .boxed()
        });
        Ok(rows.await?.into_iter().map(Into::into).collect())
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

fn entered(state: &mut State) -> Result<&mut Entered> {
    match &mut **state {
        Some(Ok(entered)) => Ok(entered),
        Some(Err(error)) => Err(error.clone()),
        None => Err(Error::internal("a transaction was used before it began")),
    }
}

/// A statement and its arguments, ready to be sent.
pub(super) struct Query {
    text: String,
    arguments: PgArguments,
}

impl Query {
    /// The vectors are the last parameter, which the text calls `$vectors`.
    pub(super) fn new(
        mut text: String,
        values: Vec<Value>,
        vectors: Option<Vec<Vector>>,
    ) -> Result<Self> {
        let mut arguments = IntoArguments::<Postgres>::into_arguments(SqlxValues(Values(values)));
        if let Some(vectors) = vectors {
            arguments.add(vectors).map_err(Error::internal)?;
            text = text.replace("$vectors", &format!("${}", arguments.len()));
        }
        Ok(Self { text, arguments })
    }

    fn built(Statement { sql, values, .. }: Statement) -> Result<Self, DbErr> {
        Self::new(sql, values.map(|values| values.0).unwrap_or_default(), None)
            .map_err(through_sea_orm)
    }
}

macro_rules! sea_orm_connection {
    ($tx:ty) => {
        #[async_trait::async_trait]
        impl ConnectionTrait for $tx {
            fn get_database_backend(&self) -> DbBackend {
                DbBackend::Postgres
            }

            async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
                self.execute_query(Query::built(statement)?).await
            }

            /// Prepared all the same, which keeps it to a single statement.
            async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
                let statement = Statement::from_string(DbBackend::Postgres, sql);
                self.execute_raw(statement).await
            }

            async fn query_one_raw(&self, query: Statement) -> Result<Option<QueryResult>, DbErr> {
                Ok(self.query_all_raw(query).await?.into_iter().next())
            }

            async fn query_all_raw(&self, query: Statement) -> Result<Vec<QueryResult>, DbErr> {
                self.fetch(Query::built(query)?).await
            }
        }
    };
}

sea_orm_connection!(Tx);
sea_orm_connection!(WriteTx);

/// A transaction that may write. It rolls back unless it is committed.
pub struct WriteTx(Tx);

impl WriteTx {
    pub(in crate::tenant) fn new(tenant: TenantCtx, mode: Mode) -> Self {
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
