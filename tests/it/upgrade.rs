//! What a released version stored opens whole in this one. `tests/releases` has the recordings.

use memward::admin::Logins;
use memward::{admin::migrate, migrations};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::*;

/// The recorded rows, in a database that the release's own migrations have set up.
pub async fn database_of(recording: &Value) -> Database {
    let database = Database::empty().await;
    let mut superuser = PgConnection::connect(&database.superuser_url)
        .await
        .unwrap();
    // As in a restore, no trigger fires and no foreign key is checked.
    let prepare = "CREATE EXTENSION vector; SET session_replication_role = replica";
    sqlx::raw_sql(prepare)
        .execute(&mut superuser)
        .await
        .unwrap();

    let mut owner = PgConnection::connect(&database.owner_url).await.unwrap();
    let search_path = sqlx::raw_sql("SET search_path = public, pg_temp");
    search_path.execute(&mut owner).await.unwrap();
    let last = recording["lastMigration"].as_i64().unwrap();
    migrations::migrator()
        .run_to(last, &mut owner)
        .await
        .unwrap();

    for (table, rows) in recording["tables"].as_object().unwrap() {
        assert_ne!(rows, &json!([]), "the recording has no row in {table}");
        let insert = format!(
            "INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM jsonb_populate_recordset(NULL::{table}, $1)"
        );
        let insert = sqlx::query(AssertSqlSafe(insert)).bind(rows);
        insert.execute(&mut superuser).await.unwrap();
    }
    let sequence =
        "SELECT setval(pg_get_serial_sequence('memory_events', 'id'), max(id)) FROM memory_events";
    sqlx::raw_sql(sequence)
        .execute(&mut superuser)
        .await
        .unwrap();
    database
}

/// Whether `now` says all that `then` did. An object may have gained fields.
fn still_says(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            (then.iter()).all(|(name, then)| now.get(name).is_some_and(|now| still_says(then, now)))
        }
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(a, b)| still_says(a, b))
        }
        _ => then == now,
    }
}

/// A gateway on the first release's rows, migrated, with their recording.
pub async fn upgraded() -> (App, Value) {
    upgrade(first_release()).await
}

pub fn first_release() -> Value {
    serde_json::from_str(include_str!("../releases/v1.json")).unwrap()
}

async fn upgrade(recording: Value) -> (App, Value) {
    let database = database_of(&recording).await;
    let (owner, gateway) = (&database.owner_url, &database.gateway_url);
    migrate(owner, &Logins::of(gateway), embedder().await.model())
        .await
        .unwrap();
    if is_citus() {
        for worker in &nodes(&database.superuser_url)[1..] {
            run(worker, "CREATE EXTENSION vector").await;
        }
        database.join_workers().await;
        memward::admin::distribute(owner).await.unwrap();
    }
    let options = Options {
        secret_keys: Some(text(&recording["secretKeys"])),
        ..Options::default()
    };
    (App::on(database, options).await, recording)
}

#[tokio::test]
async fn a_database_of_the_first_release_answers_as_it_did() {
    let (app, recording) = upgraded().await;

    // The work that the release left unfinished is taken up, and changes no answer.
    let pending = "SELECT count(*) FROM memories WHERE pending";
    for unfinished in [1, 0] {
        assert_eq!(app.value(pending).await, unfinished);
        for exchange in recording["exchanges"].as_array().unwrap() {
            let client = app.client(Uuid::nil(), &text(&exchange["key"]));
            // The changelog's upgrade step for an unbound caller that means everybody.
            let query =
                text(&exchange["query"]).replace("hotMemories(", "hotMemories(allActors: true, ");
            let mut variables = exchange["variables"].clone();
            if query.contains("search(") {
                variables["input"]["allActors"] = true.into();
            }
            let answer = client.send(&query, variables).await;
            match exchange["code"].as_str() {
                Some(code) => assert_eq!(answer.code(), code, "{query}"),
                None => {
                    let (then, now) = (&exchange["data"], answer.data());
                    assert!(still_says(then, &now), "{query}\nthen {then}\nnow  {now}");
                }
            }
        }
        app.settle().await;
    }

    let mut doctor = memward(&["doctor", "--database-url", &app.database.gateway_url]);
    let report = doctor.output().await.unwrap();
    assert!(report.status.success(), "{report:?}");
}

#[tokio::test]
async fn migrate_says_that_a_database_is_newer_than_it() {
    let app = App::start().await;
    app.sql("INSERT INTO _sqlx_migrations VALUES (9000, 'later', now(), true, '', 0)")
        .await;
    let refusal = migrate(
        &app.database.owner_url,
        &Logins::default(),
        embedder().await.model(),
    )
    .await;
    assert_eq!(
        format!("{:#}", refusal.unwrap_err()),
        "this database is newer than this memward: it has migration 9000. Use a later memward"
    );
}

#[test]
fn a_migration_starts_the_rescan_for_this_detector() {
    let call = format!("CALL rescan_every_org({});", memward::pii::VERSION);
    let migrator = migrations::migrator();
    assert!(migrator.iter().any(|it| it.sql.as_str().contains(&call)));
}

#[tokio::test]
async fn an_org_from_before_treats_the_new_categories_as_strictly_as_the_old() {
    let mut recording = first_release();
    let org = &mut recording["tables"]["orgs"][0];
    org["settings"] = json!({"pii_policy": {"actions": {"api_key": "allow", "url_with_token": "reject", "ip_address": "allow"}}});
    let (app, _) = upgrade(recording).await;
    let actions = "SELECT array_agg(DISTINCT concat(a ->> 'password', ' ', a ->> 'private_ip')) FROM orgs, jsonb_extract_path(settings, 'pii_policy', 'actions') a";
    assert_eq!(
        app.value(actions).await,
        json!(["redact redact", "reject allow"])
    );
}
