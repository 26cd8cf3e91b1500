//! Tries to reach one made-up org from another, and leaves no trace of either.

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use uuid::Uuid;

use crate::tenant::protection::tenant_tables;

/// Returns each thing that `app_user` could do and must not. It never reads a row's contents.
pub async fn probe(connection: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let mut tx = connection.begin().await?;
    run(&mut tx, "SET LOCAL ROLE app_user; SELECT set_local('statement_timeout', '30s'), set_local('lock_timeout', '5s'),
         set_local('app.agent_id', '*'), set_local('app.enforce_actor_isolation', 'off')".into()).await?;
    let tables = tenant_tables(&mut tx).await?;
    let (other, own) = (Uuid::new_v4(), Uuid::new_v4());
    for org in [other, own] {
        run(
            &mut tx,
            format!(
                "SELECT set_local('app.current_org_id', '{org}');
             INSERT INTO orgs (org_id, name) VALUES ('{org}', 'probe');
             INSERT INTO agents (org_id, id, name) VALUES ('{org}', '{org}', 'probe');
             INSERT INTO memories (org_id, agent_id, content) VALUES ('{org}', '{org}', 'probe')"
            ),
        )
        .await?;
    }

    let mut breaches = Vec::new();
    // Seeing nothing of others proves little if nothing at all can be seen.
    if !exists(&mut tx, format!("memories WHERE org_id = '{own}'")).await? {
        breaches.push("an org cannot read its own memory".into());
    }
    for (what, statement) in [
        (
            "add to",
            format!(
                "INSERT INTO memories (org_id, agent_id, content) VALUES ('{other}', '{other}', 'probe')"
            ),
        ),
        (
            "change",
            format!("UPDATE memories SET content = 'changed' WHERE org_id = '{other}'"),
        ),
        (
            "delete",
            format!("DELETE FROM memories WHERE org_id = '{other}'"),
        ),
    ] {
        let mut attempt = tx.begin().await?;
        match run(&mut attempt, statement).await {
            Ok(0) => {}
            Ok(_) => breaches.push(format!("one org can {what} another's memories")),
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("42501") => {}
            Err(error) => return Err(error),
        }
        attempt.rollback().await?;
    }
    for (org, filter, who) in [
        (own.to_string(), format!("org_id <> '{own}'"), "another org"),
        (String::new(), "true".into(), "a transaction with no org"),
    ] {
        run(
            &mut tx,
            format!("SELECT set_local('app.current_org_id', '{org}')"),
        )
        .await?;
        for table in tables.iter().filter(|table| table.is_readable) {
            if exists(&mut tx, format!("{} WHERE {filter}", table.name)).await? {
                breaches.push(format!("{who} can read an org's rows in {}", table.name));
            }
        }
    }
    tx.rollback().await?;
    Ok(breaches)
}

async fn run(tx: &mut PgConnection, statements: String) -> sqlx::Result<u64> {
    Ok(sqlx::raw_sql(AssertSqlSafe(statements))
        .execute(tx)
        .await?
        .rows_affected())
}

async fn exists(tx: &mut PgConnection, rows: String) -> sqlx::Result<bool> {
    Ok(run(tx, format!("SELECT true FROM {rows} LIMIT 1")).await? > 0)
}
