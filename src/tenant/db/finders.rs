//! Where every query of the builder starts: already narrowed to the transaction's org.
//!
//! That filter is a second wall behind row-level security, and what leads every index.
#![expect(clippy::disallowed_methods, reason = "these add the org")]

use sea_orm::sea_query::OnConflict;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DbBackend, DeleteMany, EntityTrait, Insert,
    QueryFilter, QueryTrait, Select, UpdateMany,
};

use crate::entity::TenantTable;
use crate::error::Result;
use crate::tenant::{Tx, WriteTx};

impl Tx {
    /// The org's rows of a table.
    pub fn find<E: TenantTable>(&self, _table: E) -> Select<E> {
        E::find().filter(E::ORG.eq(self.tenant().org))
    }
}

impl WriteTx {
    /// A change to the org's rows of a table.
    pub fn update<E: TenantTable>(&self, _table: E) -> UpdateMany<E> {
        E::update_many().filter(E::ORG.eq(self.tenant().org))
    }

    /// A deletion from the org's rows of a table.
    pub fn delete<E: TenantTable>(&self, _table: E) -> DeleteMany<E> {
        E::delete_many().filter(E::ORG.eq(self.tenant().org))
    }

    /// A new row of the org.
    pub fn insert<A: ActiveModelTrait<Entity: TenantTable>>(&self, mut row: A) -> Insert<A> {
        row.set(A::Entity::ORG, self.tenant().org.into());
        A::Entity::insert(row)
    }

    /// Inserts a row unless it would break a unique index, and says whether it did.
    pub async fn insert_if_missing(
        &self,
        row: impl ActiveModelTrait<Entity: TenantTable>,
    ) -> Result<bool> {
        let insert = self
            .insert(row)
            .on_conflict(OnConflict::new().do_nothing().to_owned());
        Ok(self
            .execute_raw(insert.build(DbBackend::Postgres))
            .await?
            .rows_affected()
            > 0)
    }
}
