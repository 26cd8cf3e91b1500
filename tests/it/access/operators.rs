//! Sign-up and break-glass.

use futures::future::join_all;
use memward::tenant::{AccessSettings, OPERATORS};

use super::command;
use crate::support::{Answer, App, Client, Options, Socket, Value, column, json, text};

const ASK: &str = "memory:admin:cross_tenant";
const APPROVE: &str = "breakglass:approve";

async fn sign_up(operator: &Client, input: &Value) -> Answer {
    let create =
        "mutation($input: CreateOrgInput!) { createOrg(input: $input) { id created apiKey } }";
    operator.send(create, json!({"input": input})).await
}

async fn ask(operator: &Client, input: Value) -> Answer {
    let ask =
        "mutation($input: RequestBreakGlassInput!) { requestBreakGlass(input: $input) { id } }";
    operator.send(ask, json!({"input": input})).await
}

async fn request(operator: &Client, org: &Client, scopes: &[&str]) -> String {
    let input = json!({"orgId": org.org, "scopes": scopes, "reason": "ticket from bo@example.com"});
    text(&ask(operator, input).await.data()["requestBreakGlass"]["id"])
}

async fn step(operator: &Client, verb: &str, id: &str) -> Answer {
    let field = if verb == "redeem" { "secret" } else { "status" };
    operator
        .send(
            &format!("mutation($id: ID!) {{ done: {verb}BreakGlass(id: $id) {{ {field} }} }}"),
            json!({"id": id}),
        )
        .await
}

/// The requester, the approver, and a redeemed grant.
async fn grant(app: &App, org: &Client, scopes: &[&str]) -> [Client; 3] {
    let (ana, cy) = (
        app.operator("ana", &[ASK]).await,
        app.operator("cy", &[APPROVE]).await,
    );
    let id = request(&ana, org, scopes).await;
    step(&cy, "approve", &id).await.data();
    let grant = org.holding(&step(&ana, "redeem", &id).await.data()["done"]["secret"]);
    [ana, cy, grant]
}

#[tokio::test]
async fn only_the_command_line_makes_an_operator_and_never_with_a_tenants_scope() {
    let app = App::start().await;
    let create = async |scopes: &str| {
        command(
            &app,
            &["key", "create", "--operator", "Ana  Li", "--scopes", scopes],
        )
        .await
    };
    assert!(
        create("org:provision,memory:read")
            .await
            .unwrap_err()
            .contains("scopes[1]")
    );
    let made = create("org:provision").await.unwrap();
    let rotated = command(
        &app,
        &["key", "rotate", &text(&made[0]["id"]), "--operators"],
    )
    .await
    .unwrap();
    assert_eq!(rotated[0]["person"], "ana li");
    let operator = app.client(OPERATORS, &text(&rotated[0]["apiKey"]));
    operator
        .send("{ memories { nodes { id } } }", json!({}))
        .await
        .fails("FORBIDDEN", "memory:read");

    app.org("org").await;
    for mixed in ["scopes = '{org:provision}'", "scopes = '{memory:read}'"] {
        let update = sqlx::AssertSqlSafe(format!("UPDATE api_keys SET {mixed}"));
        let error = sqlx::raw_sql(update).execute(&app.admin).await.unwrap_err();
        assert!(error.to_string().contains("operators_stand_apart"));
    }
}

#[tokio::test]
async fn a_retried_sign_up_makes_no_second_org_and_gives_no_key_to_one_in_use() {
    let app = App::start().await;
    let access = AccessSettings {
        region: Some("eu-1".into()),
        ..AccessSettings::default()
    };
    let gateway = app
        .replica(Options {
            access,
            ..Options::default()
        })
        .await;
    let operator = gateway.operator("billing", &["org:provision"]).await;
    let input = json!({"name": "Acme", "externalId": "cus_1", "piiPolicy": {"email": "REJECT"}});
    let tries = join_all((0..4).map(|_| sign_up(&operator, &input))).await;
    let tries: Vec<_> = tries
        .iter()
        .map(|answer| answer.data()["createOrg"].clone())
        .collect();
    assert_eq!(
        tries.iter().filter(|made| made["created"] == true).count(),
        1
    );
    assert!(tries.iter().all(|made| made["id"] == tries[0]["id"]));
    // A key that was replaced does not put the org in use.
    let last = sign_up(&operator, &input).await.data();
    for made in &tries {
        assert!(!operator.holding(&made["apiKey"]).is_let_in().await);
    }
    assert!(last["createOrg"]["apiKey"].is_string());
    let org = operator.holding(&sign_up(&operator, &input).await.data()["createOrg"]["apiKey"]);
    let agent = org.create_agent("agent").await;
    org.try_remember(&agent, json!({"content": "write to bo@example.com"}))
        .await
        .fails("PII_REJECTED", "email");
    assert_eq!(org.on(&app).knock().await, (403, "WRONG_REGION".into()));

    assert_eq!(
        sign_up(&operator, &input).await.data()["createOrg"],
        json!({"id": tries[0]["id"], "created": false, "apiKey": null})
    );
    assert!(org.is_let_in().await);
    sign_up(&operator, &json!({"name": "Other", "externalId": "cus_1"}))
        .await
        .fails("CONFLICT", "externalId");
    sign_up(
        &operator,
        &json!({"name": "x", "externalId": "x", "region": "EU 1"}),
    )
    .await
    .fails("BAD_INPUT", "region");
    assert_eq!(
        app.value("SELECT count(*) FROM orgs WHERE name <> 'operators'")
            .await,
        1
    );
}

#[tokio::test]
async fn sign_up_gives_no_key_to_an_org_that_the_command_line_made() {
    let app = App::start().await;
    let create = [
        "org",
        "create",
        "Acme",
        "--external-id",
        "cus_1",
        "--region",
        "eu-1",
    ];
    let made = command(&app, &create).await.unwrap();
    assert!(
        command(&app, &create)
            .await
            .unwrap_err()
            .contains(&text(&made[0]["id"]))
    );
    let operator = app.operator("billing", &["org:provision"]).await;
    let again = sign_up(
        &operator,
        &json!({"name": "Acme", "externalId": "cus_1", "region": "eu-1"}),
    )
    .await;
    assert_eq!(
        again.data()["createOrg"],
        json!({"id": made[0]["id"], "created": false, "apiKey": null})
    );
}

#[tokio::test]
async fn a_grant_takes_two_people_and_is_redeemed_once_by_the_one_who_asked() {
    let app = App::start().await;
    let org = app.org("org").await;
    let (ana, cy) = (
        app.operator("ana", &[ASK]).await,
        app.operator("cy", &[ASK, APPROVE]).await,
    );
    let id = request(&ana, &org, &["memory:read"]).await;
    step(&ana, "redeem", &id)
        .await
        .fails("CONFLICT", "is pending");
    step(&app.operator(" ANA", &[APPROVE]).await, "approve", &id)
        .await
        .fails("FORBIDDEN", "different person");
    let bystander = app.operator("di", &[ASK]).await;
    step(&bystander, "revoke", &id)
        .await
        .fails("NOT_FOUND", "id");
    let list = "{ breakGlassRequests { nodes { status reason requestedBy } } }";
    assert_eq!(
        bystander.ask(list, json!({})).await["breakGlassRequests"]["nodes"],
        json!([])
    );
    assert_eq!(
        cy.ask(list, json!({})).await["breakGlassRequests"]["nodes"],
        json!([{"status": "PENDING", "reason": "ticket from [REDACTED-email]", "requestedBy": "ana"}])
    );
    assert!(app.tables_holding("bo@example.com").await.is_empty());
    step(&cy, "approve", &id).await.data();
    step(&cy, "redeem", &id)
        .await
        .fails("FORBIDDEN", "person who asked");
    let tries = join_all((0..4).map(|_| step(&ana, "redeem", &id))).await;
    let mut codes: Vec<_> = tries.iter().map(Answer::code).collect();
    codes.sort();
    assert_eq!(codes, ["CONFLICT", "CONFLICT", "CONFLICT", "none"]);

    let stale = request(&ana, &org, &["memory:read"]).await;
    step(&cy, "approve", &stale).await.data();
    app.sql("UPDATE break_glass_requests SET requested_at = now() - interval '61 minutes'")
        .await;
    step(&ana, "redeem", &stale)
        .await
        .fails("CONFLICT", "is expired");

    for (field, value, code) in [
        ("scopes", json!(["key:manage"]), "FORBIDDEN"),
        ("scopes", json!(["token:issue"]), "FORBIDDEN"),
        ("scopes", json!([APPROVE]), "BAD_INPUT"),
        ("ttlSeconds", json!(901), "BAD_INPUT"),
        ("reason", json!(" "), "BAD_INPUT"),
        ("orgId", json!(OPERATORS), "NOT_FOUND"),
        ("orgId", json!(id), "NOT_FOUND"),
    ] {
        let mut input = json!({"orgId": org.org, "scopes": ["memory:read"], "reason": "why"});
        input[field] = value;
        assert_eq!(ask(&ana, input).await.code(), code, "{field}");
    }
}

#[tokio::test]
async fn a_grant_holds_one_org_and_its_scopes_and_all_of_it_is_in_that_orgs_log() {
    let app = App::with(Options {
        pool_size: Some(1),
        ..Options::default()
    })
    .await;
    let ((org, agent), (other, its_agent)) =
        (app.org_with_agent().await, app.org_with_agent().await);
    let memory = org.remember(&agent, "ours").await;
    other.remember(&its_agent, "theirs").await;
    let [_, cy, grant] = grant(&app, &org, &["memory:read"]).await;
    let read = "{ ...Aliased } fragment Aliased on Query { all: memories { nodes { content } } }";
    assert_eq!(
        column(
            &grant.ask(read, json!({})).await["all"]["nodes"],
            "/content"
        ),
        ["ours"]
    );
    grant
        .forget(&memory)
        .await
        .fails("FORBIDDEN", "memory:delete");
    let life = "SELECT expires_at - created_at BETWEEN '14 minutes' AND '15 minutes' FROM api_keys WHERE break_glass";
    assert_eq!(app.value(life).await, true);

    // No entry, no data.
    app.sql("ALTER TABLE audit_entries ADD CONSTRAINT full_disk CHECK (false) NOT VALID")
        .await;
    assert_eq!(grant.send(read, json!({})).await.body.get("data"), None);
    app.sql("ALTER TABLE audit_entries DROP CONSTRAINT full_disk")
        .await;

    step(&cy, "revoke", &grant.key_id()).await.data();
    assert!(!grant.is_let_in().await);
    let log = format!(
        "SELECT array_agg(concat_ws(' ', person, action, detail::jsonb->>'fields') ORDER BY at) FROM audit_entries
         WHERE org_id = '{}' AND grant_id = '{}'",
        org.org,
        grant.key_id()
    );
    assert_eq!(
        app.value(&log).await,
        json!([
            "ana breakglass.request",
            "cy breakglass.approve",
            "ana breakglass.redeem",
            "ana breakglass.use [\"memories\"]",
            "ana breakglass.use [\"forget\"]",
            "cy breakglass.revoke"
        ])
    );
    app.catch_up().await;
    assert_eq!(
        org.ask("{ verifyAuditLog { intact } }", json!({})).await["verifyAuditLog"]["intact"],
        true
    );
}

#[tokio::test]
async fn the_org_can_end_a_grant_but_not_prolong_it() {
    let app = App::start().await;
    let org = app.org("org").await;
    let [.., grant] = grant(&app, &org, &["memory:read"]).await;
    let rotate = "mutation($id: ID!) { rotateApiKey(id: $id) { secret } }";
    org.send(rotate, json!({"id": grant.key_id()}))
        .await
        .fails("CONFLICT", "break-glass");
    assert!(grant.is_let_in().await && org.revoke(&grant, false).await && !grant.is_let_in().await);
}

#[tokio::test]
async fn erasing_an_org_needs_a_grant_and_leaves_the_operators_nothing_of_it() {
    let app = App::with(Options {
        pool_size: Some(1),
        ..Options::default()
    })
    .await;
    let operator = app.operator("billing", &["org:provision"]).await;
    let made = sign_up(&operator, &json!({"name": "Acme", "externalId": "cus_1"}))
        .await
        .data();
    let org = app.client(
        text(&made["createOrg"]["id"]).parse().unwrap(),
        &text(&made["createOrg"]["apiKey"]),
    );
    let erase = async |by: &Client, name: &str| {
        by.send(
            "mutation($name: String!) { eraseOrg(confirmName: $name) { kind } }",
            json!({"name": name}),
        )
        .await
    };
    let [.., narrow] = grant(&app, &org, &["memory:erase"]).await;
    for caller in [&org, &narrow] {
        erase(caller, "Acme")
            .await
            .fails("FORBIDDEN", "break-glass grant");
    }
    let [.., wide] = grant(&app, &org, &["memory:erase", "org:manage"]).await;
    erase(&wide.acting_for("someone"), "Acme")
        .await
        .fails("FORBIDDEN", "not bound");
    erase(&wide, "Acne").await.fails("BAD_INPUT", "confirmName");
    assert_eq!(erase(&wide, "Acme").await.data()["eraseOrg"]["kind"], "org");
    assert_eq!(app.tables_holding(&org.org.to_string()).await, ["erasures"]);
    assert!(
        app.tables_holding("cus_1").await.is_empty()
            && app.tables_holding("ticket from").await.is_empty()
    );
}

#[tokio::test]
async fn a_grant_is_logged_on_a_socket_too_and_its_end_closes_the_socket() {
    let app = App::start().await;
    let (org, url) = (app.org("org").await, app.listen().await);
    let [.., grant] = grant(&app, &org, &["memory:subscribe"]).await;
    let mut socket =
        Socket::subscribed(&url, &grant, "subscription { memoryEvents { kind } }").await;
    let used = "SELECT detail::jsonb->'fields' FROM audit_entries WHERE action = 'breakglass.use'";
    assert_eq!(app.value(used).await, json!(["memoryEvents"]));
    app.sql("UPDATE api_keys SET expires_at = now() WHERE break_glass")
        .await;
    assert_eq!(socket.next().await["closed"], 4403);
}

#[tokio::test]
async fn a_grant_needs_another_person_and_ends_with_the_key_that_redeemed_it() {
    let app = App::start().await;
    let org = app.org("org").await;
    let asker = app
        .operator("Ana Lee", &["memory:admin:cross_tenant"])
        .await;
    let ask = r#"mutation($org: ID!) { requestBreakGlass(input: {orgId: $org, scopes: ["memory:read"], reason: "why"}) { id } }"#;
    let id = asker.ask(ask, json!({"org": org.org})).await["requestBreakGlass"].clone();
    let approve = "mutation($id: ID!) { approveBreakGlass(id: $id) { id } }";
    app.operator("AnaLee", &["breakglass:approve"])
        .await
        .send(approve, id.clone())
        .await
        .fails("FORBIDDEN", "different person");
    app.operator("Bo", &["breakglass:approve"])
        .await
        .ask(approve, id.clone())
        .await;
    let redeemed = asker
        .ask(
            "mutation($id: ID!) { redeemBreakGlass(id: $id) { secret } }",
            id,
        )
        .await;
    let (grant, read) = (
        app.client(org.org, &text(&redeemed["redeemBreakGlass"]["secret"])),
        "{ stats { memoryCount } }",
    );
    grant.ask(read, json!({})).await;
    let key = memward::tenant::ApiKey::parse(&asker.key).unwrap().id;
    memward::access::keys::revoke(&app.gateway.tenancy.system(asker.org), key, false)
        .await
        .unwrap();
    assert_eq!(grant.send(read, json!({})).await.code(), "UNAUTHENTICATED");
}

#[tokio::test]
async fn a_grants_use_is_logged_through_every_face() {
    let app = App::start().await;
    let org = app.org("org").await;
    let [.., grant] = grant(&app, &org, &["memory:read"]).await;
    grant.tool("recall", json!({})).await.unwrap();
    grant.rest("GET /v1/entities/", Value::Null).await.ok();
    let uses = "SELECT array_agg(detail::jsonb -> 'fields' ->> 0 ORDER BY detail::text) FROM audit_entries WHERE action = 'breakglass.use'";
    assert_eq!(app.value(uses).await, json!(["mcp.recall", "mem0.users"]));
}
