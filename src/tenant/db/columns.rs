//! Reads a row's columns in order. On the paths that read many rows, finding each by name shows in a profile.

use sea_orm::{DbErr, QueryResult, RuntimeErr};
use sqlx::{Decode, Postgres, Row, Type, postgres::PgRow};

/// The columns of a row that have yet to be read.
pub struct Columns<'r> {
    row: &'r PgRow,
    taken: usize,
}

impl<'r> Columns<'r> {
    pub fn of(row: &'r QueryResult) -> Result<Self, DbErr> {
        let row = row.try_as_pg_row();
        let row = row.ok_or_else(|| DbErr::Type("not a row from Postgres".into()))?;
        Ok(Self { row, taken: 0 })
    }

    /// The next column.
    pub fn take<T: Decode<'r, Postgres> + Type<Postgres>>(&mut self) -> Result<T, DbErr> {
        self.taken += 1;
        (self.row.try_get(self.taken - 1))
            .map_err(|error| DbErr::Query(RuntimeErr::SqlxError(error.into())))
    }
}
