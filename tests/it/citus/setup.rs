//! Where statements go, and what `serve` and `doctor` say of a cluster that is set up wrongly.

use std::collections::BTreeSet;

use super::*;
use crate::{
    deployment::{migrate_with, new_login},
    doctor::{doctor, outcome, serve},
    plans::Plans,
};

#[tokio::test]
#[ignore = "needs Citus"]
async fn every_statement_of_a_request_goes_to_the_worker_of_its_org() {
    let first = start().await;
    let (org, agent) = first.org_with_agent().await;
    let port = port_of(&first, &org).await;
    // Plans do not show all that Citus sends, so the other worker is out of reach as well.
    let other = port_of(&first, &org_placed(&first, &org, false).await.0).await;
    let proxy = behind_a_proxy(&first, other).await;
    proxy.cut();
    let ana = org.acting_for("ana");

    let id = org
        .remember_with(
            &agent,
            json!({"content": "lives in Lisbon", "tags": ["home"], "key": "home"}),
        )
        .await;
    let own = ana.remember(&agent, "likes Porto").await;
    ana.relate(&own, &id).await.data();
    org.update(&id, json!({"content": "lives in Faro"}))
        .await
        .data();
    let gone = org.remember(&agent, "goes").await;
    org.forget(&gone).await.data();
    org.ask(
        r#"mutation { eraseActor(actorId: "bob") { id } }"#,
        json!({}),
    )
    .await;

    // Citus cannot explain an insert of many rows that has parameters, so the plans are those of the reads.
    let (plans, _listening) = Plans::of(&first).await;
    let app = first.replica(Options::default()).await;
    let (org, ana) = (org.through(&app), ana.through(&app));
    plans.take("Query Text");
    ana.search(&agent, "Faro").await;
    ana.hot(&agent, 5).await;
    ana.list(&agent, json!({"tags": ["home"]})).await;
    ana.memory(&own, "relationships { kind } conflicts { id }")
        .await;
    let dashboard = "query($id: ID) { stats { byTag { tag } } eventCursor auditLog(filter: {subjectId: $id}) { nodes { id } } }";
    org.ask(dashboard, json!({"id": id})).await;

    let plans = plans.take("Task Count");
    let each = |pattern| {
        BTreeSet::from_iter(
            regex::Regex::new(pattern)
                .unwrap()
                .captures_iter(&plans)
                .map(|found| found[1].parse::<u16>().unwrap()),
        )
    };
    assert_eq!(each(r"Task Count: (\d+)"), [1].into());
    assert_eq!(each(r"Node: host=\S+ port=(\d+)"), [port].into());
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn the_hook_refuses_a_plan_with_more_than_one_task() {
    let app = start().await;
    let org = app.org("org").await;
    let count = async |filter: &str| {
        let tx = app.gateway.tenancy.system(org.org).read();
        tx.sql(format!("SELECT count(*) FROM api_keys WHERE {filter}"))
            .value::<i64>()
            .await
    };
    assert_eq!(count("org_id = $1").await, Ok(Some(1)));
    assert!(count("org_id >= $1").await.is_err());
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_wrong_setting_on_any_node_is_named_and_stops_a_gateway() {
    let shard = "(SELECT min(shard_name(logicalrelid, shardid)) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = 'memories'::regclass AND groupid = this_node())";
    let open_shard = format!(
        "DO $$ BEGIN EXECUTE format('CREATE POLICY wide ON %s USING (true)', {shard}); END $$"
    );
    for (node, damage, named) in [
        (
            0,
            "ALTER DATABASE {db} SET citus.propagate_set_commands = 'local'",
            "citus.propagate_set_commands is not none",
        ),
        (
            1,
            "ALTER DATABASE {db} SET log_min_error_statement = 'error'",
            "with its log_min_error_statement",
        ),
        (
            2,
            "REVOKE CONNECT ON DATABASE {db} FROM app_user",
            "does not answer as app_user",
        ),
        (1, &open_shard, "is not protected as memories is"),
        (
            2,
            "CREATE OR REPLACE FUNCTION all_actors() RETURNS boolean LANGUAGE sql RETURN true",
            "differ from the coordinator's",
        ),
        (
            1,
            "CREATE ROLE {db} LOGIN NOINHERIT IN ROLE app_user; GRANT CONNECT ON DATABASE {db} TO {db}",
            "can become app_user and connect",
        ),
    ] {
        let app = start().await;
        let Database {
            name,
            gateway_url,
            redis_url,
            superuser_url,
            ..
        } = &app.database;
        let here = "SET citus.enable_ddl_propagation = off; SET citus.enable_manual_changes_to_shards = on";
        run(
            &nodes(superuser_url)[node],
            &format!("{here}; {}", damage.replace("{db}", name)),
        )
        .await;
        for (is_content, said) in [
            doctor(gateway_url, redis_url).await,
            outcome(&mut serve(gateway_url, redis_url)).await,
        ] {
            assert!(!is_content && said.contains(named), "{damage}: {said}");
        }
    }
    let app = start().await;
    let worker = &nodes(&app.database.superuser_url)[1];
    let (is_content, said) = doctor(worker, &app.database.redis_url).await;
    assert!(
        !is_content && said.contains("give the URL of the coordinator"),
        "{said}"
    );
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn distributing_leaves_no_row_on_the_coordinator() {
    let (app, _) = crate::upgrade::upgraded().await;
    assert_ne!(app.value("SELECT count(*) FROM memories").await, 0);
    let bytes =
        "SELECT sum(pg_relation_size(logicalrelid)) FROM pg_dist_partition WHERE partmethod = 'h'";
    assert_eq!(app.value(bytes).await, 0);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_login_that_only_holds_app_user_cannot_connect_until_it_is_admitted() {
    let app = start().await;
    let (login, url) = new_login(&app.database);
    app.sql(&format!(
        "CREATE ROLE {login} LOGIN NOINHERIT PASSWORD 'hunter2' IN ROLE app_user"
    ))
    .await;
    for (flags, may_serve) in [
        (vec![], false),
        (vec!["--admit", &login], true),
        (vec!["--dismiss", &login], false),
    ] {
        let (has_passed, said) = migrate_with(&app.database, &flags).await;
        assert!(has_passed, "{said}");
        let (is_content, said) = doctor(&url, &app.database.redis_url).await;
        assert_eq!(
            (is_content, said.contains("permission denied for database")),
            (may_serve, !may_serve),
            "{said}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_database_whose_policies_have_been_altered_is_not_distributed() {
    let database = Database::empty().await;
    for node in nodes(&database.superuser_url) {
        run(&node, "CREATE EXTENSION vector").await;
    }
    assert!(migrate_with(&database, &[]).await.0);
    run(
        &database.owner_url,
        "ALTER POLICY tenant_select ON memories USING ((SELECT true))",
    )
    .await;
    database.join_workers().await;
    let (has_passed, said) = migrate_with(&database, &["--distribute"]).await;
    assert!(
        !has_passed && said.contains("tenant_select on memories has been altered"),
        "{said}"
    );
    database.discard();
}
