//! A sea-orm entity for each table. A test holds them to the migrated database.
//!
//! A query starts from a transaction's `find`, `update`, `delete` or `insert`, which name the org.
//! `clippy.toml` forbids sea-orm's own starting points, which would not.

use sea_orm::EntityTrait;

/// A table whose every row belongs to one org.
pub trait TenantTable: EntityTrait {
    const ORG: Self::Column;
}

/// A module with one entity. Foreign keys are the database's business, so it has no relations.
macro_rules! table {
    (#[doc = $doc:literal] $(#[$more:meta])* $module:ident = $name:literal { $($columns:tt)* }) => {
        #[doc = $doc]
        pub mod $module {
            use sea_orm::entity::prelude::*;

            #[doc = $doc]
            #[derive(Clone, Debug, DeriveEntityModel)]
            $(#[$more])*
            #[sea_orm(table_name = $name)]
            pub struct Model { $($columns)* }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    };
}

/// As `table!`, with `org_id` at the head of the primary key.
macro_rules! tenant_table {
    (#[doc = $doc:literal] $(#[$more:meta])* $module:ident = $name:literal { $($columns:tt)* }) => {
        table! {
            #[doc = $doc]
            $(#[$more])*
            $module = $name {
                #[sea_orm(primary_key, auto_increment = false)]
                pub org_id: Uuid,
                $($columns)*
            }
        }

        impl $crate::entity::TenantTable for $module::Entity {
            const ORG: $module::Column = $module::Column::OrgId;
        }
    };
}

mod audit;
mod deployment;
pub mod hint;
mod memories;
mod tenancy;
mod work;

pub use self::{audit::*, deployment::*, memories::*, tenancy::*, work::*};
