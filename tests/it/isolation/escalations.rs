//! Escalations and votes stay with their memories, and go with them.

use sqlx::AssertSqlSafe;

use super::database::{as_app_user, in_org};
use crate::{
    conflicts::{lisbon_then_porto, open, resolve},
    feedback::vote,
    support::{App, json},
};

matrix!(
    iso_1_7_an_escalation_is_neither_read_from_nor_points_into_another_org,
    iso_2_1_deleting_a_memory_removes_its_escalations_and_votes,
    iso_4_3_a_voter_reaches_only_its_own_vote,
);

async fn iso_1_7_an_escalation_is_neither_read_from_nor_points_into_another_org(app: App) {
    let ((a, a_agent), (b, b_agent)) = (app.org_with_agent().await, app.org_with_agent().await);
    let [conflict, lisbon, _] = lisbon_then_porto(&a, &a_agent).await;
    let faro = b.remember(&b_agent, "lives in Faro").await;
    assert_eq!(open(&b).await, [""; 0]);
    let dismissal = resolve(&b, json!({"id": conflict, "resolution": "DISMISS"})).await;
    dismissal.fails("NOT_FOUND", "no such conflict");
    for (org, count) in [(a.org, 1), (b.org, 0)] {
        let seen = as_app_user(&app, &in_org(org), "SELECT count(*) FROM escalations").await;
        assert_eq!(seen, Ok(count));
        let across = format!(
            "INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
             VALUES ('{org}', gen_random_uuid(), '{b_agent}', '{faro}', '{lisbon}', 1)"
        );
        // Not even a superuser, whom no policy stops.
        let error = sqlx::raw_sql(AssertSqlSafe(across))
            .execute(&app.admin)
            .await
            .unwrap_err();
        assert!(
            error
                .as_database_error()
                .unwrap()
                .is_foreign_key_violation(),
            "{error}"
        );
    }
}

async fn iso_2_1_deleting_a_memory_removes_its_escalations_and_votes(app: App) {
    for end in 0..2 {
        let (org, agent) = app.org_with_agent().await;
        let [_, ends @ ..] = lisbon_then_porto(&org, &agent).await;
        vote(&org.acting_for("ana"), &ends[end], true).await.data();
        org.forget(&ends[end]).await.data();
        let left =
            "SELECT (SELECT count(*) FROM escalations) + (SELECT count(*) FROM memory_votes)";
        assert_eq!(app.value(left).await, 0);
    }
}

async fn iso_4_3_a_voter_reaches_only_its_own_vote(app: App) {
    let (org, agent) = app.org_with_agent().await;
    let shared = org.remember(&agent, "the shop opens at nine").await;
    let private = org.acting_for("rui").remember(&agent, "has a cat").await;
    for voter in [org.clone(), org.acting_for("ana"), org.acting_for("rui")] {
        vote(&voter, &shared, true).await.data();
    }
    let as_ana = format!(
        "{}; SELECT set_local('app.enforce_actor_isolation', 'on'); SELECT set_local('app.actor_id', 'ana')",
        in_org(org.org)
    );
    let cast = |memory: &str, actor: &str| {
        format!(
            "INSERT INTO memory_votes (org_id, memory_id, actor_id, helpful) VALUES ('{}', '{memory}', '{actor}', true) RETURNING 1",
            org.org
        )
    };
    for (statement, expected) in [
        ("SELECT 1 FROM memory_votes".to_owned(), Ok(1)),
        ("DELETE FROM memory_votes RETURNING 1".into(), Ok(1)),
        (
            "UPDATE memories SET helpful_votes = 9 RETURNING 1".into(),
            Ok(0),
        ),
        (
            format!("UPDATE memory_votes SET memory_id = '{private}' RETURNING 1"),
            Err("42501".into()),
        ),
        (cast(&shared, "eva"), Err("42501".into())),
        (cast(&private, "ana"), Err("42501".into())),
    ] {
        let count = format!("WITH rows AS ({statement}) SELECT count(*) FROM rows");
        assert_eq!(
            as_app_user(&app, &as_ana, &count).await,
            expected,
            "{statement}"
        );
    }
}
