//! What an operator does with its customers' orgs, and what they have used.

use futures::future::join_all;

use crate::support::*;

const COUNTS: &str = "memoriesWritten searches storedMemories storedBytes";

async fn operator(app: &App) -> Client {
    app.operator("billing", &["org:provision"]).await
}

async fn update(operator: &Client, org: &Client, mut input: Value) -> Answer {
    input["id"] = json!(org.org);
    operator.send("mutation($input: UpdateOrgInput!) { updateOrg(input: $input) { name suspended maxMemories requestsPerSecond } }", json!({"input": input})).await
}

async fn usage(org: &Client) -> Value {
    org.ask(&format!("{{ usage {{ {COUNTS} }} }}"), json!({}))
        .await["usage"]
        .clone()
}

#[tokio::test]
async fn orgs_are_listed_by_page_and_a_retry_finds_a_renamed_one() {
    let app = App::start().await;
    let operator = operator(&app).await;
    let create = async |name: &str| {
        operator.ask("mutation($name: String!) { createOrg(input: {name: $name, externalId: $name}) { created id } }", json!({"name": name})).await["createOrg"].clone()
    };
    let (first, _, _) = (create("a").await, create("b").await, app.org("c").await);
    let renamed = app.client(text(&first["id"]).parse().unwrap(), "");
    for name in ["once", "twice"] {
        update(&operator, &renamed, json!({"name": name}))
            .await
            .data();
    }
    assert_eq!(
        create("a").await,
        json!({"created": false, "id": first["id"]})
    );

    let list = "query($after: String, $id: String) { orgs(first: 2, after: $after, externalId: $id) { nodes { name externalId } pageInfo { hasNextPage endCursor } } }";
    let page = &operator.ask(list, json!({})).await["orgs"];
    assert_eq!(
        page["nodes"],
        json!([{"name": "twice", "externalId": "a"}, {"name": "b", "externalId": "b"}])
    );
    let rest = &operator
        .ask(list, json!({"after": page["pageInfo"]["endCursor"]}))
        .await["orgs"];
    assert_eq!(
        (&rest["nodes"], &rest["pageInfo"]["hasNextPage"]),
        (&json!([{"name": "c", "externalId": null}]), &json!(false))
    );
    assert_eq!(
        column(
            &operator.ask(list, json!({"id": "b"})).await["orgs"]["nodes"],
            "/name"
        ),
        ["b"]
    );
    update(&operator, &operator, json!({"suspended": true}))
        .await
        .fails("NOT_FOUND", "no such org");
    update(
        &operator,
        &app.client(uuid::Uuid::new_v4(), ""),
        json!({"suspended": true}),
    )
    .await
    .fails("NOT_FOUND", "org");
}

#[tokio::test]
async fn suspension_holds_at_once_on_every_gateway_and_loses_nothing() {
    let app = App::start().await;
    let (other, operator, (org, agent)) = (
        app.replica(Options::default()).await,
        operator(&app).await,
        app.org_with_agent().await,
    );
    let elsewhere = org.through(&other);
    elsewhere.remember(&agent, "kept").await;
    assert_eq!(elsewhere.list(&agent, json!({})).await, ["kept"]);
    let mut socket = Socket::subscribed(
        &other.listen().await,
        &org,
        "subscription { memoryEvents { kind } }",
    )
    .await;

    update(&operator, &org, json!({"suspended": true}))
        .await
        .data();
    for query in [
        "{ memories(first: 100) { nodes { content } } }",
        "{ viewer { scopes } }",
        "{ __typename }",
    ] {
        elsewhere
            .send(query, json!({}))
            .await
            .fails("ORG_SUSPENDED", "suspended");
    }
    elsewhere
        .try_remember(&agent, json!({"content": "refused"}))
        .await
        .fails("ORG_SUSPENDED", "suspended");
    elsewhere
        .rest("GET /v1/ping/", Value::Null)
        .await
        .refuses(403, "suspended");
    while socket.next().await.get("closed").is_none() {}

    update(&operator, &org, json!({"suspended": false}))
        .await
        .data();
    assert_eq!(elsewhere.list(&agent, json!({})).await, ["kept"]);
}

#[tokio::test]
async fn a_quota_holds_for_writers_who_race_and_see_only_their_own() {
    let app = App::start().await;
    let (operator, (org, agent)) = (operator(&app).await, app.org_with_agent().await);
    let kept = org.remember(&agent, "first").await;
    update(&operator, &org, json!({"maxMemories": 5}))
        .await
        .data();
    // A slow commit gives every writer the time to count before another's rows can be seen.
    app.sql("CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END'").await;
    app.sql("CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON memories INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()").await;
    let write = async |at: u64| {
        org.acting_for(&format!("user {}", at % 3))
            .try_remember(
                &agent,
                json!({"content": format!("note {at}"), "embedding": vector(at)}),
            )
            .await
            .code()
            .to_owned()
    };
    let mut codes = join_all((0..15).map(write)).await;
    codes.sort();
    assert_eq!(
        codes,
        [["QUOTA_EXCEEDED"; 11].as_slice(), &["none"; 4]].concat()
    );
    assert_eq!(app.value("SELECT count(*) FROM memories").await, 5);

    // A full org can still repeat, correct and forget.
    assert_eq!(org.remember(&agent, "first").await, kept);
    org.update(&kept, json!({"content": "corrected"}))
        .await
        .data();
    org.put_document(json!({"agentId": agent, "shared": true, "name": "guide", "text": "A line."}))
        .await
        .fails("QUOTA_EXCEEDED", "at most 5");
    org.forget(&kept).await.data();
    assert_eq!(write(20).await, "none");
    let lifted = update(
        &operator,
        &org,
        json!({"maxMemories": null, "requestsPerSecond": 500}),
    )
    .await
    .data();
    assert_eq!(
        lifted["updateOrg"],
        json!({"name": "org", "suspended": false, "maxMemories": null, "requestsPerSecond": 500})
    );
    assert_eq!(write(21).await, "none");
    update(&operator, &org, json!({"maxMemories": -1}))
        .await
        .fails("BAD_INPUT", "maxMemories");
}

#[tokio::test]
async fn usage_is_counted_once_across_gateways_and_never_falls() {
    let app = App::start().await;
    let (other, (org, agent), idle) = (
        app.replica(Options::default()).await,
        app.org_with_agent().await,
        app.org("idle").await,
    );
    let gone = org.remember(&agent, "one").await;
    org.remember(&agent, "one").await;
    org.acting_for("ana")
        .through(&other)
        .remember(&agent, "another")
        .await;
    tokio::join!(app.catch_up(), other.catch_up());
    org.search(&agent, "one").await;
    org.through(&other).search(&agent, "one").await;
    assert_eq!(
        app.value("SELECT sum(searches) FROM usage_days").await,
        0,
        "a search itself writes nothing"
    );
    for gateway in [&app, &other, &app] {
        gateway.gateway.tenancy.save_usage().await;
    }
    let used = usage(&org).await;
    assert_eq!(
        [
            &used["memoriesWritten"],
            &used["searches"],
            &used["storedMemories"]
        ],
        [2; 3]
    );
    assert!(used["storedBytes"].as_f64().unwrap() >= "oneanother".len() as f64);

    org.forget(&gone).await.data();
    org.ask(
        "mutation { eraseActor(actorId: \"ana\") { id } }",
        json!({}),
    )
    .await;
    app.settle().await;
    assert_eq!(usage(&org).await, used);
    let billed = operator(&app)
        .await
        .ask(
            &format!("{{ orgs {{ nodes {{ usage {{ {COUNTS} }} }} }} }}"),
            json!({}),
        )
        .await;
    assert_eq!(
        billed["orgs"]["nodes"],
        json!([{"usage": used}, {"usage": usage(&idle).await}])
    );
    assert_eq!(usage(&idle).await["searches"], 0);
    assert_eq!(
        app.value("SELECT sum(memories) + sum(bytes) FROM usage_days")
            .await,
        0,
        "what is stored after today's last change"
    );

    // A day with no change stores what the day before it left.
    org.remember(&agent, "stays").await;
    app.settle().await;
    app.sql("UPDATE usage_days SET day = day - 2; UPDATE orgs SET created_at = now() - interval '2 days'").await;
    let days = &org
        .ask(
            "{ usage { days { memoriesWritten storedMemories } } }",
            json!({}),
        )
        .await["usage"]["days"];
    assert_eq!(
        [
            column(days, "/memoriesWritten"),
            column(days, "/storedMemories")
        ],
        [["3", "0", "0"], ["2", "1", "1"]]
    );
}

#[tokio::test]
async fn the_command_line_lists_changes_and_bills() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "one").await;
    app.catch_up().await;
    let (id, run) = (org.org.to_string(), async |args: &[&str]| -> Value {
        let output = memward(&[&["org"], args, &["--json"]].concat())
            .env("MEMWARD_DATABASE_URL", &app.database.gateway_url)
            .output()
            .await
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    });
    let changed = run(&[
        "update",
        &id,
        "--name",
        "Acme",
        "--suspend",
        "--max-memories",
        "9",
    ])
    .await;
    assert_eq!(
        [
            &changed["name"],
            &changed["suspended"],
            &changed["maxMemories"]
        ],
        [&json!("Acme"), &json!(true), &json!(9)]
    );
    assert_eq!(run(&["list"]).await, json!([changed]));
    org.send("{ viewer { scopes } }", json!({}))
        .await
        .fails("ORG_SUSPENDED", "suspended");
    assert_eq!(run(&["usage", &id]).await["days"][0]["memoriesWritten"], 1);
}
