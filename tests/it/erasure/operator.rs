//! Erasing an org, and repeating erasures after a restore.

use memward::erasure;
use tokio::process::Command;

use super::{ACTOR, NOWHERE, Scene, WORD, assert_gone, erase_actor, erase_agent};
use crate::support::{App, Login, Options, Uuid, Value, column, json, memward};

fn org_command(app: &App, args: &[&str]) -> Command {
    let mut command = memward(&[&["org"], args].concat());
    command
        .env("MEMWARD_ADMIN_DATABASE_URL", &app.database.owner_url)
        .env("MEMWARD_REDIS_URL", &app.database.redis_url)
        .env("MEMWARD_SECRET_KEYS", App::SECRET_KEYS);
    command
}

/// The lines of JSON that it prints. It must fail with `advice`, or succeed if there is none.
async fn run(command: &mut Command, advice: Option<&str>) -> Vec<Value> {
    let output = command.output().await.unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.success(), advice.is_none(), "{message}");
    assert!(message.contains(advice.unwrap_or_default()), "{message}");
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    lines.map(Result::unwrap).collect()
}

async fn only_a_receipt_is_left(app: &App, org: Uuid) {
    assert_eq!(app.tables_holding(&org.to_string()).await, ["erasures"]);
    let kinds = format!("SELECT array_agg(kind) FROM erasures WHERE org_id = '{org}'");
    assert_eq!(app.value(&kinds).await, json!(["org"]));
    assert_eq!(app.cached(org).await, "");
}

#[tokio::test]
async fn iso_2_2_erasing_an_org_leaves_one_receipt_and_nothing_else() {
    for login in [Login::Unprivileged, Login::Superuser] {
        let app = App::with(Options {
            login,
            ..Options::default()
        })
        .await;
        let (scene, other) = (Scene::new(&app).await, Scene::new(&app).await);
        erase_actor(&scene.org, "nobody").await.data();
        let before = other.rows(&app).await;
        let tenant = app
            .gateway
            .tenancy
            .authenticate(&scene.org.key, &Default::default())
            .await
            .unwrap();

        let receipt = erasure::org(&tenant).await.unwrap();
        assert_eq!((receipt.memories, receipt.credentials), (9, 3));
        only_a_receipt_is_left(&app, scene.org.org).await;
        assert_eq!(other.rows(&app).await, before);
        assert!(app.cached(other.org.org).await.contains(WORD));
        let list = "{ erasures { nodes { id } } }";
        assert_eq!(
            scene.org.send(list, json!({})).await.code(),
            "UNAUTHENTICATED"
        );
        assert_eq!(
            other.org.ask(list, json!({})).await["erasures"]["nodes"],
            json!([])
        );
    }
}

#[tokio::test]
async fn app_user_can_delete_neither_a_receipt_nor_an_org_without_one() {
    let app = App::start().await;
    let org = app.org("org").await;
    erase_actor(&org, ACTOR).await.data();
    let tx = app.gateway.tenancy.system(org.org).write();
    for table in ["erasures", "orgs"] {
        let delete = tx.sql(format!("DELETE FROM {table} WHERE org_id = $1"));
        assert_eq!(delete.execute().await.unwrap(), 0, "{table}");
    }
}

#[tokio::test]
async fn the_command_asks_first_and_needs_no_redis() {
    let app = App::start().await;
    let (scene, kept) = (Scene::new(&app).await, app.org("kept").await);
    let (id, kept) = (scene.org.org.to_string(), kept.org.to_string());
    let list = async || {
        column(
            &run(&mut org_command(&app, &["list", "--json"]), None).await[0],
            "/id",
        )
    };
    run(&mut org_command(&app, &["erase", &id]), Some("--yes")).await;
    let unknown = Uuid::new_v4().to_string();
    run(
        &mut org_command(&app, &["erase", &unknown, "--yes"]),
        Some("no such org"),
    )
    .await;
    assert_eq!(list().await, [id.as_str(), &kept]);

    let erase = || org_command(&app, &["erase", &id, "--yes", "--json"]);
    let first = run(erase().env_remove("MEMWARD_REDIS_URL"), None).await;
    assert!(first[0]["memories"] == 9 && first[0]["cacheClearedAt"].is_string());
    assert_eq!(app.tables_holding(WORD).await, NOWHERE);
    let second = run(&mut erase(), None).await;
    assert_eq!(second, first);
    assert_eq!(list().await, [kept]);
}

#[tokio::test]
async fn receipts_repeat_their_erasures_on_a_restored_backup_once() {
    let (app, restored) = (App::start().await, App::start().await);
    let (scene, leaver) = (Scene::new(&app).await, app.org("leaver").await);
    for table in app.tenant_tables().await {
        let rows = app
            .value(&format!(
                "SELECT coalesce(jsonb_agg(t), '[]') FROM {table} t"
            ))
            .await;
        let columns = format!(
            "SELECT string_agg(column_name, ', ') FROM information_schema.columns WHERE table_name = '{table}' AND is_generated = 'NEVER'"
        );
        let columns = crate::support::text(&app.value(&columns).await);
        restored.sql(&format!(
            "SELECT set_local('session_replication_role', 'replica');
             INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM jsonb_populate_recordset(NULL::{table}, $rows${rows}$rows$)"
        )).await;
    }
    for node in crate::support::nodes(&restored.database.superuser_url) {
        crate::support::run(
            &node,
            "SELECT setval(ids, nextval(ids) + 1000) FROM to_regclass('memory_events_id_seq') ids",
        )
        .await;
    }
    erase_actor(&scene.org, ACTOR).await.data();
    erase_actor(&scene.org, "not yet there").await.data();
    erase_agent(&scene.org, &scene.second).await.data();
    erasure::org(&app.gateway.tenancy.system(leaver.org))
        .await
        .unwrap();

    let receipts = run(&mut org_command(&app, &["receipts"]), None).await;
    let lines: String = receipts
        .iter()
        .map(|receipt| format!("{receipt}\n"))
        .collect();
    assert!(receipts.len() == 4 && !lines.contains(ACTOR), "{lines}");
    let file = tempfile::NamedTempFile::new().unwrap();
    let repeat = || {
        org_command(
            &restored,
            &["repeat-erasures", file.path().to_str().unwrap()],
        )
    };
    std::fs::write(&file, format!("{lines}{{}}")).unwrap();
    run(&mut repeat(), Some("line 5")).await;
    std::fs::write(&file, lines).unwrap();
    assert!(!restored.tables_holding(WORD).await.is_empty());

    assert_eq!(run(&mut repeat(), None).await.len(), 4);
    let org = restored.client(scene.org.org, &scene.org.key);
    assert_gone(&restored, &org, &[WORD, ACTOR, "shared too", "leaver"]).await;
    for actor in [ACTOR, "not yet there"] {
        org.acting_for(actor).remember(&scene.agent, "since").await;
    }
    assert!(run(&mut repeat(), None).await.is_empty());
    assert_eq!(
        org.list(&scene.agent, json!({})).await,
        ["since", "since", "bob's own", "shared"]
    );
}
