//! The hot set.

use chrono::{Duration, Utc};
use redis::AsyncCommands;

use crate::support::{App, Options, json, vector};

#[tokio::test]
async fn memories_cool_by_their_categorys_half_life_and_their_confidence() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let aged = |name: &str, category: &str, days: i64, confidence: f64| json!({"content": name, "observedAt": Utc::now() - Duration::days(days), "labels": [{"category": category, "confidence": confidence}]});
    org.remember_many(
        &agent,
        [
            aged("episodic", "EPISODIC", 10, 1.0),
            aged("factual", "FACTUAL", 10, 1.0),
            aged("doubtful", "FACTUAL", 10, 0.5),
            aged("behavioral", "BEHAVIORAL", 10, 1.0),
            aged("procedural", "PROCEDURAL", 10, 1.0),
            aged("preference", "PREFERENCE", 10, 1.0),
            aged("stale", "FACTUAL", 1000, 1.0),
            aged("dated ahead", "EPISODIC", -1000, 1.0),
        ],
    )
    .await;
    assert_eq!(
        org.hot(&agent, 10).await,
        [
            "factual",
            "doubtful",
            "procedural",
            "preference",
            "behavioral",
            "dated ahead",
            "episodic",
            "stale"
        ]
    );
}

#[tokio::test]
async fn every_caller_gets_a_full_page_whatever_state_redis_is_in() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let notes = |actor: &'static str, count: u64| {
        (0..count).map(move |at| json!({"content": format!("{actor} {at}"), "actorId": actor, "embedding": vector(at)}))
    };
    org.remember_many(&agent, notes("ana", 5)).await;
    org.remember_many(&agent, notes("bo", 70)).await;
    let (whole, ana) = (
        org.hot(&agent, 60).await,
        org.acting_for("ana").hot(&agent, 3).await,
    );
    assert_eq!(
        (whole.len(), &ana[..]),
        (
            60,
            &["ana 4".into(), "ana 3".into(), "ana 2".to_owned()][..]
        )
    );

    // Damage to a sorted set is noticed, and mended.
    let (mut redis, key) = (
        app.redis().await,
        format!("{{{}}}:hot_memories:{agent}:all", org.org),
    );
    let members: Vec<String> = redis.zrange(&key, 0, -1).await.unwrap();
    assert_eq!(members.len(), 75 + 1);
    for (member, rank) in [("planted", 1e9), (&members[1], 1e9), (&members[75], 0.0)] {
        redis.zadd::<_, _, _, ()>(&key, member, rank).await.unwrap();
        assert_eq!(org.hot(&agent, 60).await, whole);
        assert_eq!(
            redis.zrange::<_, Vec<String>>(&key, 0, -1).await.unwrap(),
            members
        );
    }
    redis.zrem::<_, _, ()>(&key, &members[75]).await.unwrap();
    assert_eq!(org.hot(&agent, 60).await, whole);

    // A Redis that accepts connections and never answers.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let without = app
        .replica(Options {
            redis_url: Some(format!("redis://{}", silent.local_addr().unwrap())),
            ..Options::default()
        })
        .await;
    let org = without.client(org.org, &org.key);
    assert_eq!(
        (
            org.hot(&agent, 60).await,
            org.acting_for("ana").hot(&agent, 3).await
        ),
        (whole, ana)
    );
    assert_eq!(
        org.request(axum::http::Request::get("/readyz"), "")
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn the_order_comes_from_redis_only_while_its_stamp_is_current() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "older").await;
    org.remember(&agent, "newer").await;
    assert_eq!(org.hot(&agent, 10).await, ["newer", "older"]);

    // With the triggers off no stamp moves, so only an order that Postgres gave would change.
    app.sql(
        "SELECT set_local('session_replication_role', 'replica'); UPDATE memories SET hot_rank = -hot_rank",
    )
    .await;
    assert_eq!(org.hot(&agent, 10).await, ["newer", "older"]);
    app.sql("UPDATE memories SET helpful_votes = 50 WHERE content = 'older'")
        .await;
    assert_eq!(org.hot(&agent, 10).await, ["older", "newer"]);
}
