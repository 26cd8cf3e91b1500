//! The audit log.

use futures::future::join_all;
use memward::audit::{Entry, merkle};
use sqlx::AssertSqlSafe;
use tokio_util::sync::CancellationToken;

use crate::support::Options;
use crate::support::{App, Client, Value, column, eventually, json, memward, text, vector};

const CHECKPOINT: &str = "{ auditCheckpoint { orgId size at root chain publicKey signature } }";

async fn verdict(org: &Client, saved: &Value) -> Value {
    let verify = "query($saved: AuditCheckpointInput) { verifyAuditLog(checkpoint: $saved) { intact verified unsealed problem position } }";
    org.ask(verify, json!({"saved": saved})).await["verifyAuditLog"].clone()
}

/// An org whose log has ten entries, with checkpoints after six and after all.
async fn sealed_org(app: &App) -> (Client, Value) {
    let org = app.org("org").await;
    for at in 2..10 {
        org.create_agent(&format!("agent {at}")).await;
        if at == 5 || at == 9 {
            app.catch_up().await;
        }
    }
    let checkpoint = org.ask(CHECKPOINT, json!({})).await["auditCheckpoint"].clone();
    (org, checkpoint)
}

#[tokio::test]
async fn entries_tell_who_did_what_with_no_text_and_no_actor_id() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.acting_for("wombat").remember(&agent, "quokka").await;
    org.remember(&agent, "shared").await;
    org.forget(&id).await.data();
    app.catch_up().await;

    let log = "query($filter: AuditFilter, $after: String) { auditLog(filter: $filter, first: 4, after: $after) {
        nodes { action position actorId agentId subjectIds keyId } pageInfo { endCursor } } }";
    let first = &org.ask(log, json!({})).await["auditLog"];
    let rest = &org
        .ask(log, json!({"after": first["pageInfo"]["endCursor"]}))
        .await["auditLog"];
    let actions = [
        column(&first["nodes"], "/action"),
        column(&rest["nodes"], "/action"),
    ]
    .concat();
    assert_eq!(
        actions,
        [
            "memory.forget",
            "memory.remember",
            "memory.remember",
            "agent.create",
            "key.create",
            "org.create"
        ]
    );
    let key = app.value("SELECT id FROM api_keys").await;
    let forgotten = json!({"action": "memory.forget", "position": 5, "actorId": "wombat", "agentId": agent, "subjectIds": [id], "keyId": key});
    assert_eq!(first["nodes"][0], forgotten);
    for (filter, positions) in [
        (json!({"actorId": "wombat"}), &["5", "3"][..]),
        (
            json!({"subjectId": id, "action": "memory.remember"}),
            &["3"],
        ),
        (json!({"until": "2000-01-01T00:00:00Z"}), &[]),
    ] {
        assert_eq!(
            column(
                &org.ask(log, json!({"filter": filter})).await["auditLog"]["nodes"],
                "/position"
            ),
            positions
        );
    }

    app.settle().await;
    assert_eq!(
        (
            app.tables_holding("quokka").await,
            app.tables_holding("wombat").await
        ),
        (vec![], vec!["audit_pseudonyms".into()])
    );
    app.sql("DELETE FROM audit_pseudonyms").await;
    assert_eq!(verdict(&org, &json!(null)).await["intact"], true);
    org.acting_for("wombat")
        .send(log, json!({}))
        .await
        .fails("FORBIDDEN", "bound");
}

#[tokio::test]
async fn a_change_and_its_entry_commit_together_or_not_at_all() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    app.sql("REVOKE INSERT ON audit_entries FROM app_user")
        .await;
    org.try_remember(&agent, json!({"content": "unlogged"}))
        .await
        .fails("INTERNAL", "");
    assert_eq!(org.list(&agent, json!({})).await, [""; 0]);
}

#[tokio::test]
async fn refusals_are_recorded_at_a_bounded_rate() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let reader = app.key(&org, &["memory:read"], None, None).await;
    for _ in 0..25 {
        reader
            .try_remember(&agent, json!({"content": "x"}))
            .await
            .fails("FORBIDDEN", "memory:write");
    }
    let log = org
        .ask(
            "{ auditLog(filter: {action: \"request.refused\"}) { nodes { detail } } }",
            json!({}),
        )
        .await;
    assert_eq!(
        column(&log["auditLog"]["nodes"], "/detail/code"),
        ["FORBIDDEN"; 10]
    );
}

#[tokio::test]
async fn the_log_is_append_only_even_for_a_superuser_who_leaves_the_triggers_on() {
    let app = App::start().await;
    let (org, _) = sealed_org(&app).await;
    for table in ["audit_entries", "audit_seals", "audit_checkpoints"] {
        for change in [
            "DELETE FROM {}",
            "UPDATE {} SET org_id = org_id",
            "TRUNCATE {}",
        ] {
            let error = sqlx::raw_sql(AssertSqlSafe(change.replace("{}", table)))
                .execute(&app.admin)
                .await
                .unwrap_err();
            assert!(
                error.to_string().contains("append-only"),
                "{table}: {error}"
            );
        }
        assert_eq!(
            app.value(&format!(
                "SELECT has_table_privilege('app_user', '{table}', 'UPDATE, DELETE, TRUNCATE')"
            ))
            .await,
            false
        );
    }
    app.sql(&format!("DELETE FROM orgs WHERE org_id = '{}'", org.org))
        .await;
    assert_eq!(app.value("SELECT count(*) FROM audit_entries").await, 0);
}

#[tokio::test]
async fn tampering_is_detected_and_located() {
    let app = App::start().await;
    let url = app.listen().await;
    let folder = tempfile::tempdir().unwrap();
    let entry = "id = (SELECT entry_id FROM audit_seals WHERE org_id = :org AND position = 4)";
    let fields = [
        "action = 'x'",
        "at = timezone('UTC', timezone('UTC', at) + '1 microsecond')",
        "key_id = NULL",
        "person = 'x'",
        "grant_id = id",
        "agent_id = id",
        "actor = id",
        "subjects = ARRAY[id]",
        "detail = '{ }'",
    ];
    let mut cases: Vec<_> = fields
        .iter()
        .map(|field| {
            (
                format!("UPDATE audit_entries SET {field} WHERE {entry}"),
                4,
                "changed",
            )
        })
        .collect();
    let cut = "DELETE FROM audit_entries WHERE id IN (SELECT entry_id FROM audit_seals WHERE org_id = :org AND position >= 6);
               DELETE FROM audit_seals WHERE org_id = :org AND position >= 6";
    cases.extend([
        (format!("DELETE FROM audit_entries WHERE {entry}"), 4, "removed"),
        (format!("DELETE FROM audit_entries WHERE {entry}; DELETE FROM audit_seals WHERE org_id = :org AND position = 4"), 4, "removed"),
        ("UPDATE audit_seals s SET entry_id = (SELECT entry_id FROM audit_seals WHERE org_id = :org AND position = 9 - s.position)
          WHERE org_id = :org AND position IN (2, 7)".into(), 2, "moved"),
        ("UPDATE audit_checkpoints SET root = chain WHERE org_id = :org AND size = 10".into(), 6, "false signature"),
        (cut.into(), 6, "cut short"),
        (format!("{cut}; DELETE FROM audit_checkpoints WHERE org_id = :org AND size > 6"), 6, "cut short"),
    ]);
    for (at, (tampering, position, problem)) in cases.into_iter().enumerate() {
        let (org, saved) = sealed_org(&app).await;
        let file = folder.path().join(format!("{at}.json"));
        let verify = async |flag: &str| {
            memward(&[
                "audit",
                "verify",
                "--url",
                &url,
                "--key",
                &org.key,
                flag,
                file.to_str().unwrap(),
            ])
            .output()
            .await
            .unwrap()
        };
        assert_eq!(
            verdict(&org, &saved).await,
            json!({"intact": true, "verified": 10, "unsealed": 0, "problem": null, "position": null})
        );
        let uses_command = at >= fields.len() - 1;
        assert!(!uses_command || verify("--save").await.status.success());

        let tampering = tampering.replace(":org", &format!("'{}'", org.org));
        app.sql(&format!(
            "BEGIN; SELECT set_local('session_replication_role', 'replica'); {tampering}; COMMIT"
        ))
        .await;
        let found = verdict(&org, &saved).await;
        assert!(
            found["intact"] == false
                && found["position"] == position
                && text(&found["problem"]).contains(problem),
            "{tampering}: {found}"
        );
        if uses_command {
            let output = verify("--checkpoint").await;
            assert!(
                !output.status.success()
                    && String::from_utf8_lossy(&output.stderr).contains(problem),
                "{tampering}: {output:?}"
            );
        }
    }
}

#[tokio::test]
async fn the_sealer_does_not_sign_over_a_rewritten_log() {
    let app = App::start().await;
    let (org, _) = sealed_org(&app).await;
    app.sql("BEGIN; SELECT set_local('session_replication_role', 'replica'); DELETE FROM audit_checkpoints WHERE size = 10; COMMIT").await;
    org.create_agent("later").await;
    assert!(app.gateway.jobs().catch_up().await.is_err());
    let found = verdict(&org, &json!(null)).await;
    assert_eq!(
        (&found["intact"], &found["position"], &found["unsealed"]),
        (&json!(false), &json!(6), &json!(1))
    );
}

#[tokio::test]
async fn proofs_from_the_api_verify_against_its_checkpoints() {
    let app = App::start().await;
    let (org, old) = sealed_org(&app).await;
    org.create_agent("one more").await;
    assert_eq!(verdict(&org, &old).await["unsealed"], 1);
    app.catch_up().await;
    let new = org.ask(CHECKPOINT, json!({})).await["auditCheckpoint"].clone();
    let bytes = |value: &Value| hex::decode(text(value)).unwrap();
    let hashes = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(bytes)
            .collect::<Vec<_>>()
    };

    for position in 0..11 {
        let ask = "query($at: Int!) { auditLeaves(from: $at, count: 1) { data } auditInclusionProof(position: $at, size: 11) }";
        let data = org.ask(ask, json!({"at": position})).await;
        let leaf = merkle::leaf_hash(text(&data["auditLeaves"][0]["data"]).as_bytes());
        assert!(merkle::verify_inclusion(
            position,
            11,
            &leaf,
            &hashes(&data["auditInclusionProof"]),
            &bytes(&new["root"])
        ));
    }
    let proof = org
        .ask("{ auditConsistencyProof(from: 10, to: 11) }", json!({}))
        .await;
    assert!(merkle::verify_consistency(
        10,
        11,
        &bytes(&old["root"]),
        &bytes(&new["root"]),
        &hashes(&proof["auditConsistencyProof"])
    ));
    org.send("{ auditInclusionProof(position: 11, size: 12) }", json!({}))
        .await
        .fails("NOT_FOUND", "size");
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_writers_neither_queue_nor_raise_a_false_alarm() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (replica, stop) = (
        app.replica(Default::default()).await,
        CancellationToken::new(),
    );
    let _stop_sealers = stop.clone().drop_guard();
    for gateway in [&app, &replica] {
        tokio::spawn(gateway.gateway.jobs().run(stop.clone()));
    }
    // An entry that is made first and commits last holds nobody up, and is not passed over.
    let slow = app.gateway.tenancy.system(org.org).write();
    Entry::new("test.slow").record(&slow).await.unwrap();

    join_all((0..32).map(async |writer| {
        for at in 0..3 {
            org.remember_with(
                &agent,
                json!({"content": format!("{writer} {at}"), "embedding": vector(writer * 3 + at)}),
            )
            .await;
        }
        assert_eq!(verdict(&org, &json!(null)).await["intact"], true);
    }))
    .await;
    eventually("all is sealed", async || {
        verdict(&org, &json!(null)).await["verified"] == 99
    })
    .await;
    slow.commit().await.unwrap();
    eventually("the late entry is sealed", async || {
        verdict(&org, &json!(null)).await["verified"] == 100
    })
    .await;
    assert_eq!(
        app.gateway.services.metrics.job_failures.get()
            + replica.gateway.services.metrics.job_failures.get(),
        0
    );
}

#[tokio::test]
async fn each_page_of_an_export_is_logged_and_an_unknown_user_is_not_stored() {
    let app = App::with(Options {
        pool_size: Some(1),
        ..Options::default()
    })
    .await;
    let (org, agent) = app.org_with_agent().await;
    org.acting_for("ana").remember(&agent, "hers").await;
    let both = r#"{ a: export(actorId: "ana", agentName: "agent") { records } b: export(actorId: "erased@example.com") { records } }"#;
    org.ask(both, json!({})).await;
    let log = org
        .ask(
            r#"{ auditLog(filter: {action: "memory.export"}) { nodes { actorId } } }"#,
            json!({}),
        )
        .await;
    let mut actors = column(&log["auditLog"]["nodes"], "/actorId");
    actors.sort();
    assert_eq!(actors, ["ana", "null"]);
}
