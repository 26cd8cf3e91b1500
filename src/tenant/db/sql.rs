//! Statements written in SQL, for what the query builder cannot say: search, the outbox and bulk work.

use pgvector::Vector;
use sea_orm::{FromQueryResult, QueryResult, Statement, TryGetableMany, Value};
use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use super::tx::Query;
use crate::embed::Embedding;
use crate::error::{Error, Result};
use crate::tenant::Tx;

/// A statement under construction. `$1` is the org, and every statement must use it: the explicit
/// filter is a second wall behind row-level security, and what leads every index.
pub struct Sql<'t> {
    tx: &'t Tx,
    text: String,
    values: Vec<Value>,
    vectors: Option<Vec<Vector>>,
}

impl<'t> Sql<'t> {
    pub(in crate::tenant) fn new(tx: &'t Tx, text: String) -> Self {
        Self {
            tx,
            text,
            values: vec![tx.tenant().org_id().into()],
            vectors: None,
        }
    }

    /// A statement that the query builder began.
    pub(super) fn continuing(tx: &'t Tx, Statement { sql, values, .. }: Statement) -> Self {
        Self {
            tx,
            text: sql,
            values: values.map(|values| values.0).unwrap_or_default(),
            vectors: None,
        }
    }

    /// Gives `$vectors` its value, a `vector[]`. sea-orm's values have no such array.
    pub fn bind_vectors<'e>(mut self, vectors: impl Iterator<Item = &'e Embedding>) -> Self {
        self.vectors = Some(vectors.map(Vector::from).collect());
        self
    }

    /// Gives the next parameter its value, starting with `$2`.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Adds a parameter and returns its placeholder, for text that is put together piece by piece.
    pub fn param(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    /// Appends SQL. A caller's values go through [`Self::param`], never here.
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Appends the first rows of several selects, each of which an index gives in the order of `ending`.
    pub fn merge(&mut self, selects: impl Iterator<Item = String>, ending: &str) {
        let selects = Vec::from_iter(selects.map(|select| format!("({select} {ending})")));
        self.push(&selects.join(" UNION ALL "));
        if selects.len() > 1 {
            self.push(ending);
        }
    }

    /// Takes back the text so far. Its parameters stay.
    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub(super) fn tx(&self) -> &'t Tx {
        self.tx
    }

    /// A hash of the text and the values, with a key that only this process has.
    pub fn digest(&self) -> u64 {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        KEY.hash_one((&self.text, format!("{:?}", self.values)))
    }

    /// Every row, read by column name.
    pub async fn all<T: FromQueryResult>(self) -> Result<Vec<T>> {
        self.rows()
            .await?
            .iter()
            .map(|row| Ok(T::from_query_result(row, "")?))
            .collect()
    }

    /// Every row, as a value or a tuple.
    pub async fn values<T: TryGetableMany>(self) -> Result<Vec<T>> {
        self.rows()
            .await?
            .iter()
            .map(|row| Ok(row.try_get_many_by_index()?))
            .collect()
    }

    /// The first row, as a value or a tuple.
    pub async fn value<T: TryGetableMany>(self) -> Result<Option<T>> {
        Ok(self.values().await?.into_iter().next())
    }

    /// The number of rows changed.
    pub async fn execute(self) -> Result<u64> {
        Ok(self.tx.execute_query(self.query()?).await?.rows_affected())
    }

    /// Every row, as it came.
    pub async fn rows(self) -> Result<Vec<QueryResult>> {
        Ok(self.tx.fetch(self.query()?).await?)
    }

    fn query(mut self) -> Result<Query> {
        // Without it Citus would send the rows by COPY, which row-level security forbids.
        if self.text.starts_with("INSERT") && !self.text.contains("RETURNING") {
            self.push(" RETURNING true");
        }
        let mut after_each_use = self.text.split("$1").skip(1);
        if after_each_use.all(|rest| rest.starts_with(|next: char| next.is_ascii_digit())) {
            return Err(Error::internal("a statement does not name its org"));
        }
        Query::new(self.text, self.values, self.vectors)
    }
}
