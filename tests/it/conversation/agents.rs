//! Agents by name, and agents that read others.

use super::{listed, messages, recalled, say, try_add, try_recall};
use crate::support::{App, Client, Value, column, json};

#[tokio::test]
async fn a_write_makes_its_agent_only_if_the_credential_may() {
    let app = App::start().await;
    let (org, other) = app.org_with_agent().await;
    let scopes = ["memory:read", "memory:write"];
    let write = async |client: &Client, name: &str| {
        try_add(
            client,
            json!({"agent": name, "messages": messages(&["user: hello"])}),
        )
        .await
    };
    let (writer, anas, bound) = (
        app.key(&org, &scopes, None, None).await,
        app.key(&org, &[], None, Some("ana")).await,
        app.key(&org, &[], Some(&other), None).await,
    );
    for caller in [&writer, &anas, &bound] {
        write(caller, "new")
            .await
            .fails("AGENT_NOT_AUTHORIZED", "agent:manage");
        try_recall(caller, json!({"agent": "new"}))
            .await
            .fails("AGENT_NOT_AUTHORIZED", "agent");
    }
    write(&bound, "default")
        .await
        .fails("AGENT_NOT_AUTHORIZED", "agent");
    let ben = org.acting_for("ben");
    assert_eq!(
        recalled(&ben, json!({"agent": "new", "query": "hello"})).await,
        [""; 0]
    );
    for answer in futures::future::join_all((0..8).map(|_| write(&ben, "new"))).await {
        answer.data();
    }
    for (caller, name) in [(&anas, "default"), (&bound, "agent")] {
        assert_eq!(
            say(caller, &["user: hi"]).await["results"][0]["memory"]["agent"]["name"],
            name
        );
    }
    let agents = org
        .ask("{ agents { nodes { name memoryCount } } }", json!({}))
        .await;
    assert_eq!(
        agents["agents"]["nodes"],
        json!([{"name": "agent", "memoryCount": 1}, {"name": "new", "memoryCount": 8}, {"name": "default", "memoryCount": 1}])
    );

    let preview = "{ previewWrites(inputs: [{agent: \"unmade\", content: \"x\"}, {agent: \"agent\", content: \"x\"}]) { duplicate } agent(name: \"unmade\") { id } }";
    assert_eq!(org.ask(preview, json!({})).await["agent"], json!(null));
}

async fn found(client: &Client, mut input: Value) -> Vec<String> {
    input["query"] = "tea".into();
    let search = "query($input: SearchInput!) { search(input: $input) { memory { content } } }";
    let mut contents = column(
        &client.ask(search, json!({"input": input})).await["search"],
        "/memory/content",
    );
    contents.sort();
    contents
}

#[tokio::test]
async fn an_agent_reads_those_it_is_given_and_no_more() {
    let app = App::start().await;
    let org = app.org("org").await;
    let mut ids = Vec::new();
    for name in ["support", "library", "vault"] {
        let id = org.create_agent(name).await;
        org.remember(&id, &format!("{name} tea")).await;
        for user in ["ana", "ben"] {
            org.acting_for(user)
                .remember(&id, &format!("{name} tea of {user}"))
                .await;
        }
        ids.push(id);
    }
    let [support, library, vault] = &ids[..] else {
        unreachable!()
    };
    let key = app.key(&org, &[], Some(support), None).await;
    let ana = key.acting_for("ana");
    let own = ["support tea", "support tea of ana"];
    assert_eq!(found(&ana, json!({})).await, own);

    org.update_agent(json!({"id": library, "reads": [vault]}))
        .await
        .data();
    let changed = org
        .update_agent(json!({"id": support, "reads": [library, support, library]}))
        .await
        .data();
    assert_eq!(
        changed["updateAgent"]["reads"],
        json!([{"name": "library"}])
    );
    let both = [
        "library tea",
        "library tea of ana",
        "support tea",
        "support tea of ana",
    ];
    for input in [
        json!({}),
        json!({"agent": "support"}),
        json!({"agentIds": [library, support]}),
    ] {
        assert_eq!(found(&ana, input).await, both);
    }
    assert_eq!(
        found(&org.acting_for("ana"), json!({"agentId": support})).await,
        both
    );
    assert_eq!(
        found(&ana, json!({"agentId": library})).await,
        both[..2],
        "it is not passed on"
    );
    assert_eq!(found(&ana, json!({"agentIds": [support]})).await, own);
    try_recall(&ana, json!({"agentIds": [vault]}))
        .await
        .fails("AGENT_NOT_AUTHORIZED", "agent");
    try_recall(&key, json!({}))
        .await
        .fails("ACTOR_REQUIRED", "actorId");
    key.update_agent(json!({"id": support, "reads": [vault]}))
        .await
        .fails("FORBIDDEN", "not bound");
    let (_, foreign) = app.org_with_agent().await;
    org.update_agent(json!({"id": support, "reads": [foreign]}))
        .await
        .fails("AGENT_NOT_AUTHORIZED", "reads");

    app.sql("SELECT set_local('app.writer', 'gateway'); UPDATE memories SET status = 'quarantined' WHERE content = 'library tea'").await;
    assert_eq!(
        key.ask("{ quarantinedMemories { nodes { id } } }", json!({}))
            .await["quarantinedMemories"]["nodes"],
        json!([])
    );
    assert_eq!(listed(&ana, json!({})).await, own);
    org.update_agent(json!({"id": support, "reads": []}))
        .await
        .data();
    assert_eq!(found(&ana, json!({})).await, own);
    org.ask(
        "mutation($id: ID!) { eraseAgent(agentId: $id) { id } }",
        json!({"id": vault}),
    )
    .await;
    assert_eq!(
        app.value("SELECT sum(cardinality(reads)) FROM agents")
            .await,
        0
    );
}

#[tokio::test]
async fn postgres_itself_lets_a_reader_change_nothing() {
    let app = App::start().await;
    let (org, own) = app.org_with_agent().await;
    let library = org.create_agent("library").await;
    let (mine, theirs) = (
        org.remember(&own, "mine").await,
        org.remember(&library, "theirs").await,
    );
    org.update_agent(json!({"id": own, "reads": [library]}))
        .await
        .data();
    let enter = format!(
        "SET LOCAL ROLE app_user; SELECT enter_tenant('{}', NULL, '{own}', NULL, 60000, 'shared')",
        org.org
    );
    for (table, values) in [
        (
            "relationships (org_id, source_id, target_id, kind)",
            format!("'{mine}', '{theirs}', 'contradicts'"),
        ),
        (
            "relationships (org_id, source_id, target_id, kind)",
            format!("'{theirs}', '{mine}', 'contradicts'"),
        ),
        (
            "memory_votes (org_id, memory_id, key_id, helpful)",
            format!("'{theirs}', '{mine}', true"),
        ),
        (
            "idempotency_records (org_id, key_print, request_print, memory_id, duplicate)",
            format!("'{mine}', '{mine}', '{theirs}', false"),
        ),
        (
            "memories (org_id, agent_id, content)",
            format!("'{library}', 'planted'"),
        ),
    ] {
        let insert = sqlx::AssertSqlSafe(format!(
            "{enter}; INSERT INTO {table} VALUES ('{}', {values})",
            org.org
        ));
        let refusal = sqlx::raw_sql(insert)
            .execute(&app.admin)
            .await
            .unwrap_err()
            .to_string();
        assert!(refusal.contains("row-level security"), "{table}: {refusal}");
    }
    app.sql(&format!(
        "{enter}; DELETE FROM memories WHERE org_id = '{}'",
        org.org
    ))
    .await;
    assert_eq!(listed(&org, json!({})).await, ["theirs"]);
}
