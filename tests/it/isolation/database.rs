//! What Postgres enforces by itself, with no help from the gateway's own filters.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::cases::Victim;
use crate::support::is_citus;
use crate::support::{App, Uuid, json};

matrix!(
    iso_1_3_a_function_that_passes_the_policies_keeps_to_them,
    iso_1_3_raw_sql_sees_only_its_org,
    iso_1_3_raw_sql_cannot_write_to_another_org,
    iso_1_4_the_database_refuses_an_edge_between_orgs,
    iso_4_3_unset_or_empty_bindings_never_widen,
);

const WHOLE_ORG: &str =
    "SELECT set_local('app.agent_id', '*'); SELECT set_local('app.enforce_actor_isolation', 'off')";

/// The number that `statement` gives `app_user` under these settings, or the error's SQLSTATE.
pub(super) async fn as_app_user(app: &App, settings: &str, statement: &str) -> Result<i64, String> {
    let mut connection = PgConnection::connect(&app.database.gateway_url)
        .await
        .unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!(
        "BEGIN; SET LOCAL ROLE app_user; {settings}"
    )))
    .execute(&mut connection)
    .await
    .unwrap();
    let result = sqlx::query_scalar(AssertSqlSafe(statement))
        .fetch_one(&mut connection)
        .await;
    result.map_err(|error| error.as_database_error().unwrap().code().unwrap().into())
}

pub(super) fn in_org(org: impl std::fmt::Display) -> String {
    format!("SELECT set_local('app.current_org_id', '{org}'); {WHOLE_ORG}")
}

async fn iso_1_3_raw_sql_sees_only_its_org(app: App) {
    let (a, _b) = (Victim::new(&app).await, Victim::new(&app).await);
    for table in app.tenant_tables().await {
        let own = app
            .value(&format!(
                "SELECT count(*) FROM {table} WHERE org_id = '{}'",
                a.owner.org
            ))
            .await
            .as_i64()
            .unwrap();
        let count = format!("SELECT count(*) FROM {table}");
        assert_eq!(
            as_app_user(&app, &in_org(a.owner.org), &count).await,
            Ok(own),
            "{table}"
        );
        assert_eq!(
            as_app_user(&app, WHOLE_ORG, &count).await,
            Ok(0),
            "{table} with no org"
        );
        assert_eq!(
            as_app_user(&app, &in_org(""), &count).await,
            Ok(0),
            "{table} with an empty org"
        );
    }
    assert_eq!(
        as_app_user(&app, &in_org(a.owner.org), "SELECT count(*) FROM memories").await,
        Ok(3)
    );
    assert_eq!(
        as_app_user(&app, "RESET ROLE", "SELECT count(*) FROM memories").await,
        Err("42501".into())
    );
}

async fn iso_1_3_raw_sql_cannot_write_to_another_org(app: App) {
    let (a, b) = (Victim::new(&app).await, Victim::new(&app).await);
    let changed = async |statement: String| {
        as_app_user(
            &app,
            &in_org(a.owner.org),
            &format!("WITH w AS ({statement} RETURNING 1) SELECT count(*) FROM w"),
        )
        .await
    };
    let insert = |of: &Victim| {
        format!(
            "INSERT INTO memories (org_id, agent_id, content) VALUES ('{}', '{}', 'x')",
            of.owner.org, of.agent
        )
    };
    assert_eq!(changed(insert(&a)).await, Ok(1));
    assert_eq!(changed(insert(&b)).await, Err("42501".into()));
    assert_eq!(
        changed(format!(
            "UPDATE memories SET org_id = '{}', agent_id = '{}'",
            b.owner.org, b.agent
        ))
        .await,
        // Citus lets nobody change a row's org.
        Err(if is_citus() { "0A000" } else { "42501" }.into())
    );
    assert_eq!(
        changed(format!(
            "UPDATE memories SET content = 'x' WHERE id = '{}'",
            b.memory
        ))
        .await,
        Ok(0)
    );
    assert_eq!(changed("DELETE FROM memories".into()).await, Ok(3));
}

async fn iso_1_4_the_database_refuses_an_edge_between_orgs(app: App) {
    let (a, b) = (Victim::new(&app).await, Victim::new(&app).await);
    a.owner
        .relate(&a.memory, &b.memory)
        .await
        .fails("NOT_FOUND", "targetId");
    for org in [a.owner.org, b.owner.org] {
        let edge = format!(
            "INSERT INTO relationships (org_id, source_id, target_id, kind) VALUES ('{org}', '{}', '{}', 'contradicts')",
            a.memory, b.memory
        );
        // Not even a superuser, whom no policy stops.
        let error = sqlx::raw_sql(AssertSqlSafe(edge))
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

async fn iso_4_3_unset_or_empty_bindings_never_widen(app: App) {
    let victim = Victim::new(&app).await;
    victim
        .owner
        .remember_with(
            &victim.agent,
            json!({"content": "shared", "idempotencyKey": "k"}),
        )
        .await;
    app.index_everything().await;
    let (stranger, unset) = (Uuid::new_v4().to_string(), None);
    for (agent, enforce, actor, expected) in [
        (Some("*"), Some("off"), unset, 4),
        (
            Some(victim.agent.as_str()),
            Some("on"),
            Some(Victim::ACTOR),
            4,
        ),
        (Some("*"), Some("on"), Some("someone else"), 1),
        (Some("*"), Some("on"), Some(""), 1),
        (Some("*"), Some(""), unset, 1),
        (Some("*"), unset, unset, 1),
        (Some(stranger.as_str()), Some("off"), unset, 0),
        (Some(""), Some("off"), unset, 0),
        (unset, Some("off"), unset, 0),
    ] {
        let given = [
            ("agent_id", agent),
            ("enforce_actor_isolation", enforce),
            ("actor_id", actor),
        ];
        let mut settings = format!(
            "SELECT set_local('app.current_org_id', '{}')",
            victim.owner.org
        );
        settings.extend(given.iter().filter_map(|(name, value)| {
            Some(format!("; SELECT set_local('app.{name}', '{}')", (*value)?))
        }));
        for rows in [
            "count(*) FROM memories",
            "count(DISTINCT memory_id) FROM memory_terms",
            "count(DISTINCT memory_id) FROM memory_events",
            "coalesce(sum(active), 0)::bigint FROM memory_tallies WHERE owner <> '+'",
            "count(*) FROM memory_vectors",
        ] {
            assert_eq!(
                as_app_user(&app, &settings, &format!("SELECT {rows}")).await,
                Ok(expected),
                "{rows}: {settings}"
            );
        }
        for private in ["relationships", "memory_revisions"] {
            let count =
                as_app_user(&app, &settings, &format!("SELECT count(*) FROM {private}")).await;
            assert_eq!(count, Ok((expected == 4).into()), "{private}: {settings}");
        }
    }
}

#[tokio::test]
async fn iso_4_4_every_table_is_protected_or_known_to_hold_no_tenant_data() {
    let app = App::start().await;
    let unprotected = "SELECT array_agg(relname ORDER BY relname) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm') AND NOT (relrowsecurity AND relforcerowsecurity)
            AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')";
    assert_eq!(
        app.value(unprotected).await,
        json!([
            "_sqlx_migrations",
            "embedding_model",
            "expected_protection",
            "secret_checks"
        ])
    );

    let not_led_by_org = "SELECT array_agg(conname) FROM pg_constraint c JOIN pg_class t ON t.oid = conrelid
        WHERE t.relforcerowsecurity AND contype IN ('p', 'u', 'f')
          AND conkey[1] IS DISTINCT FROM (SELECT attnum FROM pg_attribute WHERE attrelid = conrelid AND attname = 'org_id')";
    assert_eq!(app.value(not_led_by_org).await, json!(null));

    let powers = "SELECT rolsuper OR rolbypassrls OR rolinherit OR rolcreaterole OR EXISTS (SELECT FROM pg_class WHERE relowner = r.oid)
        FROM pg_roles r WHERE rolname = 'app_user'";
    assert_eq!(app.value(powers).await, false);

    let unpinned = "SELECT array_agg(proname) FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND prosecdef
        AND NOT coalesce(array_to_string(proconfig, ';') ~ 'search_path=[^;]*pg_temp', false)";
    assert_eq!(app.value(unpinned).await, json!(null));
}

/// They use indexes that row-level security would not let the caller use.
async fn iso_1_3_a_function_that_passes_the_policies_keeps_to_them(app: App) {
    let (victim, other) = (
        Victim::new(&app).await,
        app.org("other").await.org.to_string(),
    );
    let (org, memory) = (victim.owner.org.to_string(), &victim.memory);
    let tagged = format!(r#"memories_with('{org}', NULL, '[{{"tags": ["zanzibar"]}}]', 10)"#);
    let logged = format!("audit_entries_about('{org}', '{memory}')");
    for (own, agent, isolation, sees) in [
        (&org, "*", "off", true),
        (&other, "*", "off", false),
        (&org, &other, "off", false),
        (&org, "*", "on", false),
        (&org, "", "", false),
    ] {
        let settings = format!(
            "SELECT set_local('app.current_org_id', '{own}'); SELECT set_local('app.agent_id', '{agent}'); SELECT set_local('app.enforce_actor_isolation', '{isolation}')"
        );
        for function in [&tagged, &logged] {
            let found =
                as_app_user(&app, &settings, &format!("SELECT count(*) FROM {function}")).await;
            assert_eq!(
                found.map(|count| count > 0),
                Ok(sees),
                "{function}: {settings}"
            );
        }
    }
}
