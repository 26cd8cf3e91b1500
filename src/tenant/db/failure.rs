//! Turns database failures into errors for callers.

use sea_orm::{DbErr, RuntimeErr};
use sqlx::postgres::PgDatabaseError;

use crate::error::{Code, Error};

pub(in crate::tenant) fn unavailable() -> Error {
    Code::Unavailable.error("the database is unavailable; retry shortly")
}

/// Whether the connection is of no further use.
pub(in crate::tenant) fn is_fatal(error: &sqlx::Error) -> bool {
    match error.as_database_error().and_then(|error| error.code()) {
        // Connection exceptions, shutdowns, timeouts that end the session, and a demoted primary.
        Some(state) => {
            state.starts_with("08")
                || state.starts_with("57P")
                || matches!(&*state, "25P03" | "25006")
        }
        None => true,
    }
}

/// Whether Postgres answered, and says that it cannot reach another server.
pub(super) fn is_of_a_worker(error: &sqlx::Error) -> bool {
    let state = error.as_database_error().and_then(|error| error.code());
    state.is_some_and(|state| state == "08006")
}

/// How Citus reports a worker that goes away while rows are sent to it, or just before the commit.
fn has_lost_a_worker(reply: &PgDatabaseError) -> bool {
    let causes = [
        "failure on connection marked as essential",
        "could not commit transaction for shard",
    ];
    reply.code() == "58030"
        || causes
            .iter()
            .any(|cause| reply.message().starts_with(cause))
}

/// Postgres's messages can quote a row, so only its codes and names are logged.
pub(in crate::tenant) fn classify(error: &sqlx::Error) -> Error {
    let Some(reply) = error
        .as_database_error()
        .and_then(|error| error.try_downcast_ref::<PgDatabaseError>())
    else {
        tracing::warn!(%error, "lost the connection to Postgres");
        return unavailable();
    };
    match reply.code() {
        "57014" | "55P03" => {
            Code::LimitExceeded.error("the database's time limit for one statement was reached")
        }
        "40001" | "40P01" => {
            Code::Unavailable.error("this write collided with another and was not stored; retry it")
        }
        "MW001" => Code::Unavailable.error(
            "the embedding model is being switched, or has been; this gateway must be restarted with the new one",
        ),
        "MW002" => { tracing::warn!("this login is no longer admitted to the database; run `memward doctor`"); unavailable() }
"MW003" => Code::Unavailable.error("this org is being moved to another node; retry shortly"),
"MW004" => Code::Unavailable.error("the database node that holds this org is still recovering; retry shortly"),
"23503" => Code::Conflict
            .error("something this write refers to was deleted meanwhile; nothing was stored"),
        // Citus passes on only the message, and adds the shard's number to the name.
"23505" if reply.message().contains("agents_name_key") => {
            Code::Conflict.error("name: this org already has an agent with that name")
        }
        state if is_fatal(error) || state.starts_with("53") || has_lost_a_worker(reply) => {
            tracing::warn!(state, "Postgres cannot serve");
            unavailable()
        }
        state => {
            // Class 42 is about the statement itself, and never about a row.
            let message = if state.starts_with("42") {
                reply.message()
            } else {
                ""
            };
            Error::internal(format_args!(
                "Postgres error {state} in {} (table {:?}, constraint {:?}) {message}",
                reply.routine().unwrap_or("?"),
                reply.table(),
                reply.constraint(),
            ))
        }
    }
}

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        match error {
            DbErr::Query(RuntimeErr::SqlxError(cause)) => match &*cause {
                sqlx::Error::Configuration(inner) if inner.is::<Self>() => inner
                    .downcast_ref::<Self>()
                    .cloned()
                    .unwrap_or_else(unavailable),
                // Decoders quote the value that they could not read.
                sqlx::Error::ColumnDecode { index, .. } => {
                    Self::internal(format_args!("cannot decode column {index}"))
                }
                other => Self::internal(other),
            },
            DbErr::Json(_) => Self::internal("cannot decode a JSON column"),
            other => Self::internal(other),
        }
    }
}

/// Carries an error through sea-orm, whose own type has no place for one; `From` takes it out again.
pub(in crate::tenant) fn through_sea_orm(error: Error) -> DbErr {
    DbErr::Query(RuntimeErr::SqlxError(
        sqlx::Error::Configuration(Box::new(error)).into(),
    ))
}
