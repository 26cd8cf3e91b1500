//! Agents that are large enough for the HNSW index.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{TOO_MANY, by_words, hits, pad, plain};
use crate::support::is_citus;
use crate::support::{App, Client, Login, Options, Uuid, Value, json, vector};

const ROWS: u64 = 400;

fn row(name: &str, n: u64) -> Value {
    let mut row =
        json!({"content": format!("{name} {n}"), "embedding": vector(n), "metadata": {"n": n}});
    if !n.is_multiple_of(2) {
        row["actorId"] = format!("user {}", n % 4).into();
    }
    row
}

async fn fill(org: &Client, agent: &str, name: &str, rows: u64) {
    for start in (0..rows).step_by(100) {
        org.remember_many(agent, (start..rows.min(start + 100)).map(|n| row(name, n)))
            .await;
    }
}

async fn indexed(app: &App) -> Value {
    app.value("SELECT count(*) FROM memories WHERE indexed")
        .await
}

#[tokio::test]
async fn an_agent_moves_into_the_index_and_out_again_and_its_answers_stay() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    fill(&org, &agent, "row", ROWS).await;
    let ask = async || {
        let mut pages = Vec::new();
        for caller in [org.clone(), org.acting_for("user 1")] {
            for below in [None, Some(200), Some(12)] {
                let filter = below.map(|below| json!({"metadata": [{"key": "n", "lte": below}]}));
                let page = hits(
                    &caller,
                    &agent,
                    json!({"embedding": vector(9_000), "filter": filter}),
                )
                .await;
                assert_eq!(page.len(), 10);
                pages.push(page);
            }
        }
        pages
    };
    let exact = ask().await;
    app.catch_up().await;
    assert_eq!(indexed(&app).await, 0);

    // Large, with nothing in the index yet; then all of it; then between the limits; then small.
    pad(&app, &org, &agent, TOO_MANY).await;
    assert_eq!(ask().await, exact);
    for (change, expected) in [(0, ROWS), (-TOO_MANY / 2, ROWS), (-TOO_MANY / 2, 0)] {
        pad(&app, &org, &agent, change).await;
        org.forget(&org.remember_with(&agent, row("passing", 0)).await)
            .await
            .data();
        app.catch_up().await;
        assert_eq!(indexed(&app).await, expected);
        assert_eq!(ask().await, exact);
    }
    assert_eq!(app.value("SELECT count(*) FROM vector_moves").await, 0);
}

#[tokio::test]
async fn a_large_agent_is_searched_through_the_index_and_finds_a_new_memory_at_once() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    pad(&app, &org, &agent, TOO_MANY).await;
    fill(&org, &agent, "row", ROWS).await;
    app.catch_up().await;
    org.remember_with(&agent, row("new", 7_000)).await;
    assert_eq!(indexed(&app).await, ROWS);
    for (n, content) in [(7_000, "new 7000"), (5, "row 5")] {
        assert_eq!(
            org.search_with(
                &agent,
                json!({"embedding": vector(n), "query": "anything in May"})
            )
            .await[0],
            content
        );
    }

    // Only a search that goes through the index can notice that the way to it is gone.
    app.sql("ALTER FUNCTION nearest_indexed RENAME TO gone")
        .await;
    super::try_search(&org, &agent, json!({"embedding": vector(5)}))
        .await
        .fails("INTERNAL", "");
}

#[tokio::test]
async fn a_small_tenant_gets_the_same_answers_beside_a_large_one() {
    let app = App::start().await;
    let ((small, agent), (large, its_agent)) =
        (app.org_with_agent().await, app.org_with_agent().await);
    fill(&small, &agent, "row", 30).await;
    let ask = async || {
        hits(
            &small,
            &agent,
            json!({"query": "row 3", "embedding": vector(200), "first": 30}),
        )
        .await
    };
    let alone = ask().await;
    pad(&app, &large, &its_agent, TOO_MANY).await;
    fill(&large, &its_agent, "row", ROWS).await;
    app.catch_up().await;
    assert_eq!(indexed(&app).await, ROWS);
    assert_eq!((alone.len(), ask().await), (30, alone));
}

/// The contents of the 20 rows that HNSW gives `app_user` in `org`, when it asks for those of `asked`.
async fn by_hnsw(app: &App, org: Uuid, asked: Uuid, agent: &str, ef_search: u32) -> Vec<String> {
    let mut connection = PgConnection::connect(&app.database.gateway_url)
        .await
        .unwrap();
    let enter = format!(
        "BEGIN; SET LOCAL ROLE app_user; SELECT enter_tenant('{org}', NULL, '*', NULL, 60000, 'none')"
    );
    sqlx::raw_sql(AssertSqlSafe(enter))
        .execute(&mut connection)
        .await
        .unwrap();
    let nearest = format!(
        "SELECT nearest_indexed('{asked}', '{agent}', '{:?}', 20, {ef_search}) FROM orgs WHERE org_id = '{org}'",
        vector(0)
    );
    let ids: Vec<Uuid> = sqlx::query_scalar(AssertSqlSafe(nearest))
        .fetch_all(&mut connection)
        .await
        .unwrap();
    let mut index = "memory_vectors_nearest".to_owned();
    if is_citus() {
        index += &format!(
            "_{}",
            app.value(&format!(
                "SELECT get_shard_id_for_distribution_column('memory_vectors', '{org}'::uuid)"
            ))
            .await
        );
    }
    let scans = "SELECT pg_stat_get_xact_numscans(to_regclass($1)) FROM orgs WHERE org_id = $2";
    let scans: i64 = sqlx::query_scalar(scans)
        .bind(index)
        .bind(org)
        .fetch_one(&mut connection)
        .await
        .unwrap();
    assert!(scans > 0 || ids.is_empty(), "HNSW was not used");
    let contents = "SELECT content FROM unnest($1) WITH ORDINALITY found (id, place) JOIN memories USING (id) ORDER BY place";
    sqlx::query_scalar(contents)
        .bind(ids)
        .fetch_all(&app.admin)
        .await
        .unwrap()
}

#[tokio::test]
async fn iso_1_5_orgs_with_one_vector_each_find_their_own_by_scan_and_by_hnsw() {
    for login in [Login::Unprivileged, Login::Superuser] {
        let app = App::with(Options {
            login,
            ..Options::default()
        })
        .await;
        let ((a, agent), b) = (app.org_with_agent().await, app.org("b").await);
        app.sql(&format!(
            "INSERT INTO agents (org_id, id, name) VALUES ('{}', '{agent}', 'twin')",
            b.org
        ))
        .await;
        let sides = [(&a, "a", &b), (&b, "b", &a)];
        let assert_own = |found: Vec<String>, name: &str| {
            assert!(
                found.len() == 20
                    && found[0] == format!("{name} 0")
                    && found.iter().all(|row| row.starts_with(name)),
                "{found:?}"
            );
        };
        let search = json!({"embedding": vector(0), "first": 20});
        for (org, name, _) in sides {
            fill(org, &agent, name, 100).await;
        }
        for (org, name, _) in sides {
            assert_own(org.search_with(&agent, search.clone()).await, name);
            pad(&app, org, &agent, TOO_MANY).await;
        }
        app.catch_up().await;
        assert_eq!(indexed(&app).await, 200);
        for (org, name, other) in sides {
            assert_own(org.search_with(&agent, search.clone()).await, name);
            for ef_search in [10, 40, 100] {
                assert_own(
                    by_hnsw(&app, org.org, org.org, &agent, ef_search).await,
                    name,
                );
                assert_eq!(
                    by_hnsw(&app, org.org, other.org, &agent, ef_search).await,
                    [""; 0]
                );
            }
        }
    }
}

#[tokio::test]
async fn words_dates_neighbours_and_the_past_count_in_an_agent_too_large_to_hold() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    pad(&app, &org, &agent, TOO_MANY).await;
    fill(&org, &agent, "row", 200).await;
    org.remember_many(&agent, plain(["Runs PostgreSQL", "Allergic to peanuts"]))
        .await;
    let hike = |month| json!({"content": format!("went hiking, trail {month}"), "observedAt": format!("2024-{month:02}-10T09:00:00Z")});
    org.remember_many(&agent, (1..=12).map(hike)).await;
    let turn = |content| json!({"content": content, "sessionId": "s"});
    org.remember_many(
        &agent,
        ["Ana: where did you go camping?", "Ben: by the lake"].map(turn),
    )
    .await;
    let id = org.remember(&agent, "owns a quokka").await;
    let then = org.memory(&id, "createdAt").await["createdAt"].clone();
    org.update(&id, json!({"content": "owns a wombat"}))
        .await
        .data();

    // Before the job has put them into the indexes, and after.
    for has_postings in [false, true] {
        assert_eq!(
            app.value("SELECT count(*) > 0 FROM memory_terms").await,
            has_postings
        );
        for (query, first) in [
            ("alergic to penuts", "Allergic to peanuts"),
            ("postgres", "Runs PostgreSQL"),
            ("hiking in May 2024", "went hiking, trail 5"),
            ("row 77", "row 77"),
            ("wombat", "owns a wombat"),
        ] {
            assert_eq!(org.search(&agent, query).await[0], first, "{query}");
        }
        assert_eq!(
            by_words(&org, &agent, "penuts").await,
            ["Allergic to peanuts"]
        );
        assert_eq!(by_words(&org, &agent, "quokka").await, [""; 0]);
        assert!(org.search(&agent, "camping spot").await[..3].contains(&"Ben: by the lake".into()));
        let past = json!({"query": "quokka", "filter": {"asOf": then}});
        assert_eq!(org.search_with(&agent, past).await[0], "owns a quokka");
        let seen = org
            .acting_for("user 1")
            .search_with(
                &agent,
                json!({"query": "row 3", "mode": "TEXT", "first": 100}),
            )
            .await;
        assert!(
            seen.len() == 100 && !seen.contains(&"row 3".into()),
            "{seen:?}"
        );
        app.catch_up().await;
    }
}
