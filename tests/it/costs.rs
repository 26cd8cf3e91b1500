//! What makes calls cheap must change no answer.

use crate::support::{App, Client, Socket, Value, column, json};

#[tokio::test]
async fn a_held_page_is_given_again_only_while_nothing_about_it_has_changed() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (ana, ben, statements) = (
        org.acting_for("ana"),
        org.acting_for("ben"),
        &app.gateway.services.metrics.statements,
    );
    let own = ana.remember(&agent, "Works at 10.1.2.3").await;
    let shared = org.remember(&agent, "Opens at nine").await;
    // Each answer is read twice, and the second time from what is held.
    let page = async |client: &Client| {
        let (first, before) = (client.list(&agent, json!({})).await, statements.get());
        assert_eq!(
            (&client.list(&agent, json!({})).await, statements.get()),
            (&first, before)
        );
        first
    };
    assert_eq!(page(&ana).await.len(), 2);
    assert_eq!(page(&ben).await, ["Opens at nine"]);
    let stranger = app
        .key(&org, &[], Some(&org.create_agent("other").await), None)
        .await;
    page(&org).await;
    stranger
        .send(
            "query($a: ID) { memories(agentId: $a) { nodes { id } } }",
            json!({"a": agent}),
        )
        .await
        .fails("AGENT_NOT_AUTHORIZED", "");

    org.update(&shared, json!({"content": "Opens at ten"}))
        .await
        .data();
    assert_eq!(page(&ben).await, ["Opens at ten"]);
    org.ask(
        "mutation { setPiiPolicy(input: {email: ALLOW}) { language } }",
        json!({}),
    )
    .await;
    ana.update(&own, json!({"content": "Is ana@example.com"}))
        .await
        .data();
    assert_eq!(page(&ana).await, ["Opens at ten", "Is ana@example.com"]);
    org.ask(
        "mutation { setPiiPolicy(input: {email: REDACT}) { language } }",
        json!({}),
    )
    .await;
    assert_eq!(page(&ana).await, ["Opens at ten"]);

    app.sql(
        "SELECT set_local('app.writer', 'gateway'); UPDATE memories SET expires_at = now() + '1 second'",
    )
    .await;
    ben.list(&agent, json!({})).await;
    app.sql("SELECT pg_sleep_until(max(expires_at)) FROM memories")
        .await;
    assert_eq!(page(&ben).await, [""; 0]);
}

/// Every memory that the filter lists, read in pages of three from one end, and its count.
async fn everything(
    client: &Client,
    agent: Value,
    filter: &Value,
    backwards: bool,
) -> (Vec<String>, Value) {
    let (size, from, edge) = if backwards {
        ("last", "before", "startCursor")
    } else {
        ("first", "after", "endCursor")
    };
    let list = format!("query($agent: ID, $filter: MemoryFilter, $from: String) {{ stats(agentId: $agent, filter: $filter) {{ memoryCount }}
        memories(agentId: $agent, filter: $filter, {size}: 3, {from}: $from) {{ totalCount nodes {{ content }} pageInfo {{ {edge} }} }} }}");
    let (mut found, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let data = client
            .ask(
                &list,
                json!({"agent": agent, "filter": filter, "from": cursor}),
            )
            .await;
        let (page, nodes) = (
            &data["memories"],
            column(&data["memories"]["nodes"], "/content"),
        );
        assert_eq!(data["stats"]["memoryCount"], page["totalCount"]);
        found.extend(nodes.iter().cloned());
        cursor = page["pageInfo"][edge].clone();
        if nodes.len() < 3 || found.len() >= 9 {
            return (found, page["totalCount"].clone());
        }
    }
}

#[tokio::test]
async fn a_filter_that_an_index_serves_gives_what_reading_everything_does() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.create_agent("other").await;
    app.sql("SELECT set_local('app.writer', 'gateway');
        INSERT INTO memories (org_id, agent_id, actor_id, content, created_at, observed_at, tags, metadata, category, labels, status, session_id)
        SELECT org_id, id, (ARRAY['ana', 'ben'])[n % 5], name || n, now() - n * interval '1 hour', '2020-01-01'::date + n * 7 % 1000,
            ARRAY['all', 't' || n % 97, 'old' || n / 900], jsonb_build_object('n', n % 131, 'deep', jsonb_build_object('list', ARRAY[n % 211], 'none', null)),
            CASE WHEN n % 173 = 0 THEN 'procedural' ELSE 'factual' END,
            CASE WHEN n % 191 = 0 THEN '[{\"category\": \"factual\", \"confidence\": 1}, {\"category\": \"episodic\", \"confidence\": 1}]'::jsonb ELSE '[]' END,
            CASE WHEN n % 89 = 0 THEN 'superseded' ELSE 'active' END, 's' || n % 151
        FROM agents, generate_series(1, 1200) n").await;
    let mut random = fastrand::Rng::with_seed(15);
    for _ in 0..80 {
        let mut part = || {
            let n = random.u32(..97);
            match random.u8(..11) {
                0 => json!({"tags": ["all", format!("t{n}")]}),
                1 => json!({"tags": ["old1"]}),
                2 => json!({"metadata": [{"key": "n", "eq": f64::from(n)}]}),
                3 => json!({"metadata": [{"key": "n", "in": [n, n + 1, "x"]}]}),
                4 => json!({"metadata": [{"key": "deep", "path": ["list"], "contains": n}]}),
                5 => json!({"metadata": [{"key": "deep", "eq": {"list": [n], "none": null}}]}),
                6 => json!({"categories": ["PROCEDURAL", "EPISODIC"]}),
                7 => json!({"statuses": ["SUPERSEDED"]}),
                8 => json!({"sessionId": format!("s{n}")}),
                9 => json!({"shared": true, "tags": [format!("t{n}")]}),
                _ => {
                    json!({"observedAfter": "2020-03-01", "observedBefore": format!("2020-03-{}", 10 + n % 20)})
                }
            }
        };
        let (mut filter, other) = (part(), part());
        match random.u8(..4) {
            0 => filter = json!({"anyOf": [filter, other]}),
            1 => filter["anyOf"] = json!([other]),
            _ => {}
        }
        // No index serves what is under `not`.
        let unindexed = json!({"not": {"not": filter}, "statuses": filter["statuses"]});
        let client = if random.bool() {
            org.acting_for("ana")
        } else {
            org.clone()
        };
        let (agent, backwards) = (json!(random.bool().then_some(&agent)), random.bool());
        assert_eq!(
            everything(&client, agent.clone(), &filter, backwards).await,
            everything(&client, agent, &unindexed, backwards).await,
            "{filter}"
        );
    }
}

async fn count(org: &Client, agent: &str) -> Value {
    org.ask(
        "query($id: ID) { agent(id: $id) { memoryCount } }",
        json!({"id": agent}),
    )
    .await["agent"]["memoryCount"]
        .clone()
}

#[tokio::test]
async fn a_tally_below_a_floor_is_never_missed() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    // It begins before a fold, and commits after it.
    let mut late = app.admin.begin().await.unwrap();
    sqlx::raw_sql(
        "INSERT INTO memories (org_id, agent_id, content) SELECT org_id, id, 'late' FROM agents",
    )
    .execute(&mut *late)
    .await
    .unwrap();
    for note in ["one", "two"] {
        org.remember(&agent, note).await;
    }
    app.catch_up().await;
    assert_eq!(
        app.value("SELECT count(floor) FROM memory_tallies").await,
        2
    );
    late.commit().await.unwrap();
    assert_eq!(count(&org, &agent).await, 3);

    // As after a restore from a cluster whose transactions had higher numbers.
    app.sql("UPDATE memory_tallies SET xid = '99999999999', floor = CASE WHEN floor IS NOT NULL THEN '99999999999'::xid8 END").await;
    org.remember(&agent, "three").await;
    assert_eq!(count(&org, &agent).await, 4);
    app.catch_up().await;
    assert_eq!(
        (
            count(&org, &agent).await,
            app.value("SELECT count(*) FROM memory_tallies").await
        ),
        (json!(4), json!(2))
    );
}

#[tokio::test]
async fn only_a_new_vector_goes_into_the_vector_index() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "Opens at nine").await;
    app.index_everything().await;
    let entry = async || {
        app.value(
            "SELECT v.xmin::text FROM memory_vectors v JOIN memories m USING (org_id, embedding)",
        )
        .await
    };
    let first = entry().await;
    org.update(&id, json!({"tags": ["hours"]})).await.data();
    org.ask(
        "mutation($id: ID!) { feedback(input: {memoryId: $id, helpful: true}) { id } }",
        json!({"id": id}),
    )
    .await;
    assert_eq!(entry().await, first);
    org.update(&id, json!({"content": "Closes at five"}))
        .await
        .data();
    assert!(![first, Value::Null].contains(&entry().await));
}

#[tokio::test]
async fn subscribers_with_one_view_share_their_reads_and_others_do_not() {
    const EVENTS: &str = "subscription { memoryEvents { memory { content agent { name } } } }";
    let app = App::start().await;
    let ((org, agent), url) = (app.org_with_agent().await, app.listen().await);
    let (ana, mut sockets) = (org.acting_for("ana"), Vec::new());
    for _ in 0..60 {
        sockets.push(Socket::subscribed(&url, &ana, EVENTS).await);
    }
    let mut ben = Socket::subscribed(&url, &org.acting_for("ben"), EVENTS).await;
    let (statements, mut costs) = (&app.gateway.services.metrics.statements, Vec::new());
    for note in ["one", "two", "three", "four"] {
        let before = statements.get();
        ana.remember(&agent, note).await;
        for socket in &mut sockets {
            assert!(socket.event().await.to_string().contains(note));
        }
        costs.push(statements.get() - before);
    }
    // The first read is from wherever each began.
    assert!(costs[1..].iter().any(|cost| *cost < 60), "{costs:?}");
    org.remember(&agent, "for all").await;
    assert!(ben.event().await.to_string().contains("for all"));
}
