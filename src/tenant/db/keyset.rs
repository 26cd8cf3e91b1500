//! Keyset paging in SQL. Every list is read through this.

use chrono::{DateTime, Datelike, Utc, serde::ts_microseconds};
use sea_orm::QuerySelect;
use sea_orm::{DbBackend, EntityTrait, FromQueryResult, QueryTrait, Select, Value};
use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use crate::error::Result;
use crate::page::{Counted, Numbered};
use crate::page::{Page, Window};
use crate::tenant::{Sql, Tx};

/// The order of a list, by columns that together tell its rows apart.
#[derive(Clone, Copy)]
pub enum Order {
    Ascending(&'static [&'static str]),
    Descending(&'static [&'static str]),
}

impl Order {
    /// Ids are made in time order.
    pub const OLDEST_FIRST: Self = Self::Ascending(&["id"]);
    pub const NEWEST_FIRST: Self = Self::Descending(&["id"]);
}

/// A row's values of the columns of an [`Order`].
pub trait Position {
    fn values(&self) -> Vec<Value>;
}

impl Position for Uuid {
    fn values(&self) -> Vec<Value> {
        vec![(*self).into()]
    }
}

/// A place in an order by time. The id settles ties, so a cursor visits each row once.
#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub struct Timed(
    #[serde(
        serialize_with = "ts_microseconds::serialize",
        deserialize_with = "storable"
    )]
    pub DateTime<Utc>,
    pub Uuid,
);

fn storable<'de, D: Deserializer<'de>>(micros: D) -> Result<DateTime<Utc>, D::Error> {
    Some(ts_microseconds::deserialize(micros)?)
        .filter(|time| time.year() >= 1)
        .ok_or_else(|| serde::de::Error::custom("too early"))
}

impl Position for Timed {
    fn values(&self) -> Vec<Value> {
        vec![self.0.into(), self.1.into()]
    }
}

impl Position for String {
    fn values(&self) -> Vec<Value> {
        vec![self.into()]
    }
}

impl Sql<'_> {
    /// The two parts that hold a statement to a window: conditions that each begin with `AND`, and
    /// `ORDER BY … LIMIT …`. The rows come in the direction of travel.
    pub fn keyset(&mut self, order: Order, window: &Window<impl Position>) -> (String, String) {
        let (columns, descends, later, earlier) = match order {
            Order::Ascending(columns) => (columns, false, ">", "<"),
            Order::Descending(columns) => (columns, true, "<", ">"),
        };
        let mut bounds = String::new();
        for (operator, bound) in [(later, &window.after), (earlier, &window.before)] {
            if let Some(position) = bound {
                let values: Vec<_> = position
                    .values()
                    .into_iter()
                    .map(|value| self.param(value))
                    .collect();
                bounds += &format!(
                    " AND ({}) {operator} ({})",
                    columns.join(", "),
                    values.join(", ")
                );
            }
        }
        let direction = if descends == window.backwards {
            "ASC"
        } else {
            "DESC"
        };
        let (columns, limit) = (
            columns.join(&format!(" {direction}, ")),
            self.param(window.limit() as i64),
        );
        (
            bounds,
            format!("ORDER BY {columns} {direction} LIMIT {limit}"),
        )
    }

    /// Ends a statement whose last clause is its `WHERE`, and reads the window's rows.
    pub async fn window<T: FromQueryResult>(
        mut self,
        order: Order,
        window: &Window<impl Position>,
    ) -> Result<Vec<T>> {
        let (bounds, ending) = self.keyset(order, window);
        self.push(&format!("{bounds} {ending}"));
        self.all().await
    }
}

impl Sql<'_> {
    /// As [`Self::window`], for a table with an index on its org, actor and id. A caller who is bound to an
    /// actor reads its own rows and the shared ones from there, and walks past no other's.
    pub async fn own_window<T: FromQueryResult>(
        mut self,
        order: Order,
        window: &Window<Uuid>,
    ) -> Result<Vec<T>> {
        let Some(actor) = self.tx().tenant().actor_id() else {
            return self.window(order, window).await;
        };
        let (select, actor, (bounds, ending)) = (
            self.take_text(),
            self.param(actor),
            self.keyset(order, window),
        );
        // No other index has this order. With `=` for the actor, the primary key would.
        let direction = if ending.contains("DESC") {
            "DESC"
        } else {
            "ASC"
        };
        let by_actor = ending.replace("ORDER BY", &format!("ORDER BY actor_id {direction},"));
        let (own, shared) = (
            format!("actor_id BETWEEN {actor} AND {actor}"),
            "actor_id IS NULL",
        );
        self.push(&format!("({select}{bounds} AND {own} {by_actor}) UNION ALL ({select}{bounds} AND {shared} {by_actor}) {ending}"));
        self.all().await
    }
}

impl Tx {
    /// A numbered page of an ordered query.
    pub async fn numbered<T: FromQueryResult>(
        &self,
        select: Select<impl EntityTrait>,
        page: Numbered,
    ) -> Result<Counted<T>> {
        let items = select
            .clone()
            .offset(page.skip)
            .limit(page.size)
            .into_model()
            .all(self)
            .await?;
        let total = match page.total(items.len()) {
            Some(total) => total,
            None => {
                let mut whole = select.build(DbBackend::Postgres);
                whole.sql = format!("SELECT count(*) FROM ({}) whole", whole.sql);
                Sql::continuing(self, whole)
                    .value::<i64>()
                    .await?
                    .unwrap_or_default() as u64
            }
        };
        Ok(Counted { items, total })
    }

    /// One page of what a finder selects. It must have no order or limit of its own.
    pub async fn page<T: FromQueryResult>(
        &self,
        select: Select<impl EntityTrait>,
        order: Order,
        window: &Window<impl Position>,
    ) -> Result<Page<T>> {
        Ok(window.page(self.continuing(select).window(order, window).await?))
    }

    /// A finder's statement, to be finished in SQL.
    pub fn continuing(&self, select: Select<impl EntityTrait>) -> Sql<'_> {
        Sql::continuing(self, select.build(DbBackend::Postgres))
    }
}
