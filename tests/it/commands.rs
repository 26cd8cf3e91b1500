//! The binary, as an operator and a newcomer use it.

use std::{os::unix::fs::PermissionsExt, path::Path};

use nix::sys::signal::Signal;
use sqlx::{Connection, PgConnection};
use tokio::process::Command;

use crate::support::{App, Database, Running, Value, eventually, json, memward, text};

async fn succeeds(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub async fn fails(command: &mut Command, advice: &str) {
    let output = command.output().await.unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && message.contains(advice) && !message.contains("hunter2"),
        "wanted {advice:?}, got {message}"
    );
}

fn serve(database: &Database) -> Command {
    let mut command = memward(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--metrics-listen",
        "127.0.0.1:0",
    ]);
    command
        .env("MEMWARD_DATABASE_URL", &database.gateway_url)
        .env("MEMWARD_REDIS_URL", &database.redis_url)
        .env("MEMWARD_SECRET_KEYS", App::SECRET_KEYS);
    command
}

pub async fn post(url: &str, key: &str, query: &str) -> reqwest::Response {
    reqwest::Client::new()
        .post(url)
        .bearer_auth(key)
        .json(&json!({"query": query}))
        .send()
        .await
        .unwrap()
}

#[tokio::test]
async fn an_operator_migrates_makes_keys_serves_and_stops_gracefully() {
    let database = Database::empty().await;
    let admin = |args: &[&str]| {
        let mut command = memward(args);
        command.env("MEMWARD_ADMIN_DATABASE_URL", &database.owner_url);
        command
    };
    fails(&mut serve(&database), "memward migrate").await;
    fails(&mut admin(&["migrate"]), "CREATE EXTENSION vector").await;
    let mut superuser = PgConnection::connect(&database.superuser_url)
        .await
        .unwrap();
    sqlx::raw_sql("CREATE EXTENSION vector")
        .execute(&mut superuser)
        .await
        .unwrap();
    let (mut one, mut other) = (admin(&["migrate"]), admin(&["migrate"]));
    other.env("MEMWARD_DATABASE_URL", &database.gateway_url);
    tokio::join!(succeeds(&mut one), succeeds(&mut other));

    let org: Value =
        serde_json::from_str(&succeeds(&mut admin(&["org", "create", "Acme", "--json"])).await)
            .unwrap();
    let (id, key) = (text(&org["id"]), text(&org["apiKey"]));
    let narrow = succeeds(&mut admin(&[
        "key",
        "create",
        "--org",
        &id,
        "--scopes",
        "memory:read",
        "--actor",
        "ana",
        "--json",
    ]))
    .await;
    let narrow = text(&serde_json::from_str::<Value>(&narrow).unwrap()["apiKey"]);
    fails(
        &mut admin(&["key", "create", "--org", &id, "--scopes", "memory:all"]),
        "not one of memory:read",
    )
    .await;
    fails(
        &mut admin(&["key", "create", "--org", &uuid::Uuid::nil().to_string()]),
        "no such org",
    )
    .await;

    let mut gateway = Running::spawn(&mut serve(&database));
    let listening: Value = serde_json::from_str(&gateway.line_with("listening").await).unwrap();
    let (base, url) = (
        format!("http://{}", text(&listening["address"])),
        format!("http://{}/graphql", text(&listening["address"])),
    );
    for (path, status) in [("healthz", 200), ("readyz", 200), ("metrics", 404)] {
        assert_eq!(
            reqwest::get(format!("{base}/{path}"))
                .await
                .unwrap()
                .status(),
            status
        );
    }
    let viewer: Value = post(&url, &narrow, "{ viewer { org { name } scopes actorId } }")
        .await
        .json()
        .await
        .unwrap();
    assert_eq!(
        viewer["data"]["viewer"],
        json!({"org": {"name": "Acme"}, "scopes": ["memory:read"], "actorId": "ana"})
    );
    let refused = post(&url, "wrong", "{ quokka }").await;
    gateway
        .line_with(refused.headers()["x-request-id"].to_str().unwrap())
        .await;
    let metrics = reqwest::get(format!("http://{}/metrics", text(&listening["metrics"])))
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        metrics.contains("memward_errors_total{code=\"UNAUTHENTICATED\"} 1")
            && !metrics.contains(&id)
    );

    // A write that is held up by a lock when the signal comes is still answered.
    sqlx::raw_sql("BEGIN; LOCK agents IN SHARE MODE")
        .execute(&mut superuser)
        .await
        .unwrap();
    let write = post(
        &url,
        &key,
        "mutation { createAgent(input: {name: \"quokka\"}) { name } }",
    );
    let stop = async {
        let waiting = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'agents'::regclass)";
        eventually("the write waits", async || {
            sqlx::query_scalar(waiting)
                .fetch_one(&mut superuser)
                .await
                .unwrap()
        })
        .await;
        gateway.signal(Signal::SIGTERM);
        gateway.line_with("stopping").await;
        sqlx::raw_sql("COMMIT")
            .execute(&mut superuser)
            .await
            .unwrap();
    };
    assert_eq!(
        tokio::join!(write, stop).0.json::<Value>().await.unwrap(),
        json!({"data": {"createAgent": {"name": "quokka"}}})
    );
    assert!(gateway.wait().await.success());
    let log = gateway.output();
    assert!(
        log.lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok())
            && !log.contains("quokka")
            && !log.contains("mwk_"),
        "{log}"
    );
    database.discard();
}

#[tokio::test]
async fn bad_settings_are_refused_at_start_without_being_repeated() {
    let app = App::start().await;
    for (name, value, advice) in [
        (
            "MEMWARD_DATABASE_URL",
            "mysql://u:hunter2@127.0.0.1/db",
            "postgres://",
        ),
        (
            "MEMWARD_DATABASE_URL",
            "postgres://u:hunter2@127.0.0.1:port/db",
            "not valid",
        ),
        (
            "MEMWARD_REDIS_URL",
            "http://u:hunter2@127.0.0.1",
            "redis://",
        ),
        ("MEMWARD_SECRET_KEYS", "hunter2", "shorter than 32"),
        ("MEMWARD_POOL_SIZE", "0", "--pool-size"),
        ("MEMWARD_EMBEDDING_MODEL", "other", "--embedding-url"),
    ] {
        fails(serve(&app.database).env(name, value), advice).await;
    }
    fails(
        serve(&app.database).env_remove("MEMWARD_SECRET_KEYS"),
        "set MEMWARD_SECRET_KEYS",
    )
    .await;
    fails(&mut memward(&["org", "create", "x"]), "start `memward dev`").await;
    app.sql("UPDATE embedding_model SET name = 'another-model'")
        .await;
    fails(&mut serve(&app.database), "another-model").await;
}

/// `memward dev` on a free port.
pub fn dev(folder: &Path) -> Command {
    let mut command = memward(&["dev", "--listen", "127.0.0.1:0"]);
    command.env("MEMWARD_DATA_DIR", folder);
    command
}

/// Waits until it is ready, and returns its `dev.json` too.
pub async fn start_dev(command: &mut Command, folder: &Path) -> (Running, Value) {
    let mut dev = Running::spawn(command);
    dev.line_with("curl").await;
    (
        dev,
        serde_json::from_slice(&std::fs::read(folder.join("dev.json")).unwrap()).unwrap(),
    )
}

#[tokio::test]
async fn dev_keeps_its_data_through_a_kill_and_stops_its_servers_on_ctrl_c() {
    // The shared backend has done the downloads once this returns.
    Database::empty().await.discard();
    let folder = tempfile::tempdir().unwrap();
    let mut command = dev(folder.path());
    let (mut dev, first) = start_dev(&mut command, folder.path()).await;
    assert_eq!(
        std::fs::metadata(folder.path().join("dev.json"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let (url, key) = (text(&first["url"]), text(&first["apiKey"]));
    assert_eq!(
        post(
            &url,
            &key,
            "mutation { createAgent(input: {name: \"kept\"}) { id } }"
        )
        .await
        .status(),
        200
    );
    succeeds(memward(&["org", "create", "second"]).env("MEMWARD_DATA_DIR", folder.path())).await;

    let taken = url
        .trim_start_matches("http://")
        .trim_end_matches("/graphql");
    fails(
        memward(&["dev", "--listen", taken]).env("MEMWARD_DATA_DIR", folder.path()),
        "MEMWARD_DATA_DIR",
    )
    .await;
    let elsewhere = tempfile::tempdir().unwrap();
    fails(
        memward(&["dev", "--listen", taken]).env("MEMWARD_DATA_DIR", elsewhere.path()),
        "--listen",
    )
    .await;

    dev.signal(Signal::SIGKILL);
    dev.wait().await;
    let (mut dev, second) = start_dev(&mut command, folder.path()).await;
    let agents: Value = post(
        &text(&second["url"]),
        &key,
        "{ agents { nodes { name memoryCount } } }",
    )
    .await
    .json()
    .await
    .unwrap();
    assert_eq!(
        agents["data"]["agents"]["nodes"],
        json!([{"name": "concierge", "memoryCount": 17}, {"name": "planner", "memoryCount": 9}, {"name": "kept", "memoryCount": 0}])
    );

    dev.signal(Signal::SIGINT);
    assert!(dev.wait().await.success(), "{}", dev.output());
    assert!(
        PgConnection::connect(&text(&second["adminDatabaseUrl"]))
            .await
            .is_err()
    );
    assert!(
        redis::Client::open(text(&second["redisUrl"]))
            .unwrap()
            .get_multiplexed_async_connection()
            .await
            .is_err()
    );
}
