//! Counts for dashboards.

use crate::support::Value;
use crate::support::text;
use crate::support::{App, Client, column, json};

async fn arrange(app: &App) -> (Client, String) {
    let (org, agent) = app.org_with_agent().await;
    let ids = org.remember_many(&agent, [
        json!({"content": "one", "tags": ["a", "a", "b"], "observedAt": "2024-03-30T23:30:00Z", "category": "EPISODIC"}),
        json!({"content": "mail x@example.com", "tags": ["a"], "observedAt": "2024-03-31T23:30:00Z", "actorId": "ana"}),
        json!({"content": "three", "tags": ["of bo"], "observedAt": "2024-04-03T12:00:00Z", "actorId": "bo"}),
        json!({"content": "gone", "tags": ["old"], "observedAt": "2020-01-01T00:00:00Z"}),
    ])
    .await;
    app.sql(&format!(
        "UPDATE memories SET status = 'superseded' WHERE id = '{}'",
        ids[3]
    ))
    .await;
    org.remember_with(
        &org.create_agent("second").await,
        json!({"content": "elsewhere", "observedAt": "2024-04-03T13:00:00Z"}),
    )
    .await;
    (org, agent)
}

#[tokio::test]
async fn counts_are_grouped_filtered_and_bound() {
    let app = App::start().await;
    let (org, agent) = arrange(&app).await;
    let panels = "query($agent: ID, $filter: MemoryFilter) { stats(agentId: $agent, filter: $filter) { memoryCount
        byAgent { agent { name } count } byCategory { category count } byStatus { status count } byTag { tag count } byRedaction { category count } } }";
    assert_eq!(
        org.ask(panels, json!({})).await["stats"],
        json!({
            "memoryCount": 4,
            "byAgent": [{"agent": {"name": "agent"}, "count": 3}, {"agent": {"name": "second"}, "count": 1}],
            "byCategory": [{"category": "FACTUAL", "count": 3}, {"category": "EPISODIC", "count": 1}],
            "byStatus": [{"status": "ACTIVE", "count": 4}, {"status": "SUPERSEDED", "count": 1}],
            "byTag": [{"tag": "a", "count": 2}, {"tag": "b", "count": 1}, {"tag": "of bo", "count": 1}],
            "byRedaction": [{"category": "email", "count": 1}],
        })
    );
    let of_bo = &org
        .acting_for("bo")
        .ask(panels, json!({"agent": agent}))
        .await["stats"];
    assert_eq!(
        (
            &of_bo["memoryCount"],
            column(&of_bo["byTag"], "/count"),
            &of_bo["byRedaction"]
        ),
        (&json!(2), vec!["1".into(); 3], &json!([]))
    );
    assert_eq!(
        org.ask(panels, json!({"filter": {"tags": ["a"]}})).await["stats"]["byStatus"],
        json!([{"status": "ACTIVE", "count": 2}])
    );

    app.sql("UPDATE memories SET tags = '{0@example.com}', redactions = '{1@example.com}' WHERE content IN ('three', 'elsewhere')").await;
    let guarded = org
        .ask(
            "{ stats { byTag(first: 2) { tag } byRedaction { category } } }",
            json!({}),
        )
        .await;
    assert_eq!(
        guarded["stats"],
        json!({"byTag": [{"tag": "a"}, {"tag": "b"}], "byRedaction": [{"category": "email"}]})
    );
}

#[tokio::test]
async fn a_series_follows_its_time_zone_and_fills_empty_buckets() {
    let app = App::start().await;
    let (org, _) = arrange(&app).await;
    let query = "query($interval: Interval!, $zone: String, $from: DateTime, $to: DateTime) {
        stats { series(interval: $interval, timeZone: $zone, from: $from, to: $to) { start count } } }";
    for (variables, first, counts) in [
        (
            json!({"interval": "DAY"}),
            "2024-03-30T00:00:00Z",
            "1 1 0 0 2",
        ),
        (
            json!({"interval": "DAY", "zone": "Europe/Lisbon"}),
            "2024-03-30T00:00:00Z",
            "1 0 1 0 2",
        ),
        (
            json!({"interval": "MONTH", "zone": "Europe/Lisbon"}),
            "2024-03-01T00:00:00Z",
            "1 3",
        ),
        (
            json!({"interval": "HOUR", "zone": "Asia/Kolkata", "from": "2024-04-03T11:00:00Z", "to": "2024-04-03T13:00:00Z"}),
            "2024-04-03T10:30:00Z",
            "0 1 0",
        ),
    ] {
        let series = &org.ask(query, variables.clone()).await["stats"]["series"];
        assert_eq!(
            (&series[0]["start"], column(series, "/count").join(" ")),
            (&json!(first), counts.into()),
            "{variables}"
        );
    }
    org.send(query, json!({"interval": "DAY", "zone": "UTC+3"}))
        .await
        .fails("BAD_INPUT", "timeZone");
    org.send(
        query,
        json!({"interval": "HOUR", "from": "0001-01-01T00:00:00Z"}),
    )
    .await
    .fails("LIMIT_EXCEEDED", "buckets");
    assert_eq!(
        app.org("empty")
            .await
            .ask(query, json!({"interval": "DAY"}))
            .await["stats"]["series"],
        json!([])
    );
}

#[tokio::test]
async fn a_dashboard_of_thirty_panels_fits_the_limits() {
    let app = App::start().await;
    let (org, _) = arrange(&app).await;
    let panel = "stats { memoryCount byAgent { agent { id name } count } byTag { tag count } series(interval: DAY) { start count } }";
    let dashboard: String = (0..30).map(|at| format!("p{at}: {panel} ")).collect();
    assert_eq!(
        org.ask(&format!("{{ {dashboard} }}"), json!({})).await["p29"]["memoryCount"],
        4
    );
}

#[tokio::test]
async fn end_users_and_weeks_are_counted_and_a_bad_zone_fails_only_its_field() {
    let app = App::start().await;
    let (org, agent) = arrange(&app).await;
    org.acting_for("bo")
        .remember_with(
            &agent,
            json!({"content": "four", "observedAt": "2024-04-08"}),
        )
        .await;
    let query = "{ stats { actorCount byActor { actorId count } series(interval: WEEK) { start count } bad: series(interval: DAY, timeZone: \"Mars\") { count } } }";
    let answer = org.send(query, json!({})).await;
    answer.fails("BAD_INPUT", "timeZone");
    let stats = &answer.body["data"]["stats"];
    assert_eq!(
        (&stats["actorCount"], &stats["byActor"]),
        (
            &json!(2),
            &json!([{"actorId": "bo", "count": 2}, {"actorId": "ana", "count": 1}])
        )
    );
    assert_eq!(
        (
            &stats["series"][0]["start"],
            column(&stats["series"], "/count").join(" ")
        ),
        (&json!("2024-03-25T00:00:00Z"), "2 2 1".into())
    );
    assert_eq!(
        org.acting_for("ana").send(query, json!({})).await.body["data"]["stats"]["byActor"],
        json!([{"actorId": "ana", "count": 1}])
    );
}

#[tokio::test]
async fn lists_page_in_each_order_and_direction() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (second, mut ids) = (org.create_agent("second").await, Vec::new());
    for (of, content, year) in [
        (&agent, "a", 2022),
        (&second, "b", 2023),
        (&agent, "c", 2021),
    ] {
        ids.push(
            org.remember_with(
                of,
                json!({"content": content, "observedAt": format!("{year}-01-01")}),
            )
            .await,
        );
    }
    org.update(&ids[0], json!({"content": "A"})).await.data();
    let list = "query($by: TimeField, $direction: Direction, $after: String) { memories(orderBy: $by, direction: $direction, first: 1, after: $after) { nodes { content } pageInfo { endCursor } } }";
    for (by, oldest_first) in [
        ("CREATED_AT", "Abc"),
        ("OBSERVED_AT", "cAb"),
        ("UPDATED_AT", "bcA"),
    ] {
        for (direction, wanted) in [
            ("OLDEST_FIRST", oldest_first.into()),
            (
                "NEWEST_FIRST",
                String::from_iter(oldest_first.chars().rev()),
            ),
        ] {
            let (mut after, mut seen) = (Value::Null, String::new());
            for _ in 0..3 {
                let page = &org
                    .ask(
                        list,
                        json!({"by": by, "direction": direction, "after": after}),
                    )
                    .await["memories"];
                seen += &text(&page["nodes"][0]["content"]);
                after = page["pageInfo"]["endCursor"].clone();
            }
            assert_eq!(seen, wanted, "{by} {direction}");
        }
    }
}
