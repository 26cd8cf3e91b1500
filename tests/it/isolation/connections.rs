//! What one request may leave on a connection for the next: nothing.

use std::{future::poll_fn, pin::pin, task::Poll};

use sqlx::{Connection, PgConnection};

use crate::support::{App, Login, Options, eventually, json};

/// Polls a future a number of times and then drops it. True if it had finished by then.
async fn abandon(request: impl Future, mut polls: usize) -> bool {
    let mut request = pin!(request);
    poll_fn(|cx| match request.as_mut().poll(cx) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if polls == 0 => Poll::Ready(false),
        Poll::Pending => {
            polls -= 1;
            Poll::Pending
        }
    })
    .await
}

async fn nothing_is_left_behind(login: Login) {
    let app = App::with(Options {
        login,
        pool_size: Some(1),
        ..Options::default()
    })
    .await;
    let ((a, agent), (b, other)) = (app.org_with_agent().await, app.org_with_agent().await);
    a.remember(&agent, "of a").await;
    b.remember(&other, "of b").await;
    // Readiness and the hook begin by looking at whatever the connection still holds. Only the hook picks an isolation level of its own.
    app.sql(
        "CREATE FUNCTION is_clean() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
             ASSERT concat(current_org(), current_setting('app.agent_id', true), bound_actor(),
                           current_setting('app.enforce_actor_isolation', true), current_setting('app.writer', true)) = '';
             ASSERT current_setting('statement_timeout') = '0';
             ASSERT current_setting('transaction_isolation') = 'read committed' OR current_query() LIKE '%enter_tenant%';
             RETURN true;
         END $$;
         ALTER FUNCTION enter_tenant RENAME TO hook;
         CREATE FUNCTION enter_tenant(uuid, uuid, text, text, int, text, text, int) RETURNS text LANGUAGE sql
             RETURN CASE WHEN is_clean() THEN hook($1, $2, $3, $4, $5, $6, $7, $8) END;
         ALTER TABLE embedding_model ENABLE ROW LEVEL SECURITY;
         CREATE POLICY probe ON embedding_model USING (CASE WHEN current_query() LIKE '%enter_tenant%' OR session_user = 'app_user' THEN true ELSE is_clean() END)",
    )
    .await;
    let busy = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'memward' AND state <> 'idle'";

    let bound = a.acting_for("ana");
    for operation in [
        "query($a: ID!) { hotMemories(agentId: $a) { agent { name } relationships { kind } } memories { totalCount } }",
        "mutation($a: ID!) { remember(input: {agentId: $a, content: \"more\"}) { memory { agent { name } relationships { kind } } } }",
        "mutation($a: ID!) { renameAgent(input: {id: $a, name: \"x\"}) { id } forget(id: $a) }",
    ] {
        // With no pause, one tenant's read is ended by the message that begins the other's.
        for _ in 0..3 {
            bound.send(operation, json!({"a": agent})).await;
            assert_eq!(b.list(&other, json!({})).await, ["of b"]);
        }
        for polls in 0.. {
            let has_finished = abandon(bound.send(operation, json!({"a": agent})), polls).await;
            eventually("the connection is idle", async || {
                app.value(busy).await == 0
            })
            .await;
            app.gateway.tenancy.ping().await.unwrap();
            assert_eq!(b.list(&other, json!({})).await, ["of b"]);
            if has_finished {
                assert!(polls > 0);
                break;
            }
        }
    }
    a.send(
        "mutation { createAgent(input: {name: \"agent\"}) { id } }",
        json!({}),
    )
    .await
    .fails("CONFLICT", "name");
    app.gateway.tenancy.ping().await.unwrap();
}

#[tokio::test]
async fn iso_4_2_a_request_that_ends_fails_or_is_dropped_leaves_nothing_behind() {
    nothing_is_left_behind(Login::Unprivileged).await;
}

#[tokio::test]
async fn iso_4_2_nor_when_the_gateway_is_a_superuser() {
    nothing_is_left_behind(Login::Superuser).await;
}

#[tokio::test]
async fn iso_4_1_a_superusers_transactions_are_held_to_the_policies() {
    let app = App::with(Options {
        login: Login::Superuser,
        ..Options::default()
    })
    .await;
    let (a, _b) = (app.org("a").await, app.org("b").await);
    let tx = app.gateway.tenancy.system(a.org).read();
    let on_every_shard =
        "SELECT set_local('citus.multi_task_query_log_level', 'off') WHERE $1 IS NOT NULL";
    tx.sql(on_every_shard).execute().await.unwrap();
    let seen = tx
        .sql("SELECT current_user::text, count(*) FROM orgs WHERE $1 IS NOT NULL")
        .value::<(String, i64)>()
        .await;
    assert_eq!(seen, Ok(Some(("app_user".into(), 1))));
    assert!(
        tx.sql("SELECT count(*) FROM orgs")
            .value::<i64>()
            .await
            .is_err(),
        "a statement must name its org"
    );
}

#[tokio::test]
async fn a_failed_statement_does_not_fail_its_siblings() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "kept").await;
    app.sql("REVOKE SELECT ON memory_tallies FROM app_user")
        .await;
    let answer = org.send("{ agents { nodes { memoryCount name } } memories { nodes { content relationships { kind } } } }", json!({})).await;
    answer.fails("INTERNAL", "internal error");
    assert!(!answer.body.to_string().contains("memory_tallies"));
    let expected = json!({"agents": {"nodes": [{"memoryCount": null, "name": "agent"}]}, "memories": {"nodes": [{"content": "kept", "relationships": []}]}});
    assert_eq!(answer.body["data"], expected);
}

#[tokio::test]
async fn a_connection_that_died_while_idle_is_replaced() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let mut admin = PgConnection::connect(&app.database.superuser_url)
        .await
        .unwrap();
    let end = "SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'memward'";
    assert!(
        sqlx::query_scalar::<_, i64>(end)
            .fetch_one(&mut admin)
            .await
            .unwrap()
            > 0
    );
    org.remember(&agent, "after").await;
    assert_eq!(org.list(&agent, json!({})).await, ["after"]);
}
