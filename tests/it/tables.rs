//! The entities, held to the migrated database.

use memward::entity;
use sea_orm::{ColumnTrait, DatabaseConnection, EntityTrait, IdenStatic, Iterable};

use crate::support::*;
use crate::upgrade::upgraded;

/// Compares names and nullability, reads every row to try the types, and returns the table's name.
#[expect(clippy::disallowed_methods, reason = "a superuser reads every org")]
async fn check<E: EntityTrait>(app: &App, entity: E) -> &'static str {
    let table = entity.table_name();
    let declared =
        E::Column::iter().map(|column| (column.as_str().to_owned(), json!(column.def().is_null())));
    let actual = format!(
        "SELECT jsonb_object_agg(column_name, is_nullable = 'YES') FROM information_schema.columns
         WHERE table_schema = 'public' AND table_name = '{table}'"
    );
    assert_eq!(
        Value::Object(declared.collect()),
        app.value(&actual).await,
        "{table}"
    );
    let rows = E::find()
        .all(&DatabaseConnection::from(app.admin.clone()))
        .await;
    assert!(
        !rows
            .unwrap_or_else(|error| panic!("{table}: {error}"))
            .is_empty(),
        "{table}"
    );
    table
}

#[tokio::test]
async fn each_table_has_an_entity_that_reads_its_rows() {
    let (app, _) = upgraded().await;
    app.sql("INSERT INTO retention_changes SELECT org_id, id, now(), id FROM agents;
             INSERT INTO extractions (org_id, id, agent_id, turns) SELECT org_id, id, id, ARRAY[id] FROM agents").await;
    app.index_everything().await;
    macro_rules! check_each {
        ($($module:ident)+) => { vec![$(check(&app, entity::$module::Entity).await),+] };
    }
    let mut tables = check_each!(
        org org_secret agent api_key sign_up
        break_glass_request erasure memory memory_revision memory_term memory_vector usage_day
        relationship escalation memory_vote idempotency_record memory_event
        memory_tally vector_move retention_change extraction reprocessing audit_entry audit_pseudonym
        audit_queue audit_seal audit_checkpoint embedding_model expected_protection secret_check
    );
    tables.sort_unstable();
    let all = r#"SELECT array_agg(tablename::text ORDER BY tablename::text COLLATE "C") FROM pg_tables
        WHERE schemaname = 'public' AND tablename <> '_sqlx_migrations'"#;
    assert_eq!(json!(tables), app.value(all).await);
}

#[tokio::test]
async fn a_finder_keeps_to_its_org_even_with_no_row_level_security() {
    let app = App::start().await;
    let ((own, _), _other) = (app.org_with_agent().await, app.org_with_agent().await);
    app.sql("ALTER TABLE agents DISABLE ROW LEVEL SECURITY")
        .await;
    let (tx, agents) = (
        app.gateway.tenancy.system(own.org).write(),
        entity::agent::Entity,
    );
    assert_eq!(tx.find(agents).all(&tx).await.unwrap().len(), 1);
    let rename = tx
        .update(agents)
        .col_expr(entity::agent::Column::Name, "renamed".into());
    assert_eq!(rename.exec(&tx).await.unwrap().rows_affected, 1);
    assert_eq!(tx.delete(agents).exec(&tx).await.unwrap().rows_affected, 1);
}
