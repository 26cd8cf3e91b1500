//! Address lists, client certificates and the region lock.

use memward::{
    access::orgs,
    tenant::{AccessSettings, OrgSettings, Peer},
};

use super::{command, refusals};
use crate::support::{Answer, App, Client, Options, Socket, Uuid, Value, json};

async fn allow(org: &Client, cidrs: Value, lockout: bool) -> Answer {
    let set = "mutation($cidrs: [String!]!, $lockout: Boolean) { setAllowedCidrs(cidrs: $cidrs, allowLockout: $lockout) }";
    org.send(set, json!({"cidrs": cidrs, "lockout": lockout}))
        .await
}

#[tokio::test]
async fn both_kinds_of_list_match_v4_v6_and_mapped_addresses_and_fail_closed() {
    let app = App::start().await;
    let cidrs = json!(["192.0.2.0/24", "2001:db8::/32", "::ffff:198.51.100.7"]);
    let key = app
        .org("a")
        .await
        .create_key(json!({"scopes": ["memory:read"], "allowedCidrs": cidrs}))
        .await;
    let org = app.org("b").await;
    allow(&org.at("192.0.2.1"), cidrs, false).await.data();
    for caller in [key, org] {
        for ip in [
            "192.0.2.255",
            "::ffff:192.0.2.9",
            "2001:db8::1",
            "198.51.100.7",
        ] {
            assert!(caller.at(ip).is_let_in().await, "{ip}");
        }
        for outside in [
            caller.at("192.0.3.0"),
            caller.at("2001:db9::"),
            caller.at("::192.0.2.9"),
            caller,
        ] {
            assert_eq!(outside.knock().await, (403, "IP_NOT_ALLOWED".into()));
        }
    }
    assert_eq!(refusals(&app).await.len(), 8);
}

#[tokio::test]
async fn a_token_is_held_to_its_orgs_list_and_not_its_keys() {
    let app = App::start().await;
    let org = app.org("org").await.at("10.0.0.1");
    let key = org
        .create_key(json!({"scopes": ["token:issue", "memory:read"], "allowedCidrs": ["10.0.0.1"]}))
        .await;
    let token = key
        .token(json!({"scopes": ["memory:read"]}))
        .await
        .at("192.0.2.1");
    assert!(token.is_let_in().await);
    allow(&org, json!(["10.0.0.0/8"]), false).await.data();
    let answer = token.send("{ agents { nodes { id } } }", json!({})).await;
    assert_eq!(
        (answer.status, answer.code(), answer.body.get("data")),
        (403, "IP_NOT_ALLOWED", None)
    );
}

#[tokio::test]
async fn an_org_locks_itself_out_only_on_purpose_and_an_operator_lets_it_back() {
    let app = App::start().await;
    let org = app.org("org").await.at("192.0.2.1");
    allow(&org, json!(["10.0.0.0/8"]), false).await.fails(
        "BAD_INPUT",
        "lock you out, because your address is 192.0.2.1",
    );
    allow(&org, json!(["192.0.2.1/24"]), false)
        .await
        .fails("BAD_INPUT", "did you mean 192.0.2.0/24");
    allow(&org, json!(["::/0", "office"]), false)
        .await
        .fails("BAD_INPUT", "cidrs[1]");
    allow(&org, json!(vec!["192.0.2.1"; 101]), false)
        .await
        .fails("LIMIT_EXCEEDED", "cidrs");
    allow(&org.acting_for("ana"), json!([]), false)
        .await
        .fails("FORBIDDEN", "bound");
    allow(&org, json!(["10.0.0.0/8"]), true).await.data();
    assert!(!org.is_let_in().await);
    command(&app, &["org", "clear-allowlist", &org.org.to_string()])
        .await
        .unwrap();
    assert_eq!(
        org.ask("{ allowedCidrs }", json!({})).await["allowedCidrs"],
        json!([])
    );
}

#[tokio::test]
async fn a_key_bound_to_a_certificate_needs_that_one() {
    let app = App::start().await;
    let digest = ["AB"; 32].join(":");
    let mut key = app
        .org("org")
        .await
        .create_key(json!({"scopes": ["memory:read"], "certificateSha256": digest}))
        .await;
    for (certificate, status) in [
        (None, 401),
        (Some([0xab; 32]), 200),
        (Some([0xac; 32]), 401),
    ] {
        key.peer = Some(Peer {
            ip: None,
            certificate,
        });
        assert_eq!(key.knock().await.0, status);
    }
    assert_eq!(
        refusals(&app)
            .await
            .iter()
            .filter(|why| why.contains("certificate"))
            .count(),
        2
    );
}

#[tokio::test]
async fn an_org_with_a_home_is_served_only_there() {
    let app = App::start().await;
    let gateway = async |region: &str| {
        let access = AccessSettings {
            region: Some(region.into()),
            ..AccessSettings::default()
        };
        app.replica(Options {
            access,
            ..Options::default()
        })
        .await
    };
    let (home, abroad) = (gateway("eu-1").await, gateway("us-1").await);
    let settings = OrgSettings {
        region: Some("eu-1".into()),
        ..OrgSettings::default()
    };
    let key = orgs::create(
        &app.gateway.tenancy.system(Uuid::new_v4()),
        "org",
        &settings,
    )
    .await
    .unwrap();
    let org = home.client(key.org, &key.reveal());
    let token = org.token(json!({"scopes": ["agent:manage"]})).await;
    for caller in [org.on(&app), org.on(&abroad), token.on(&abroad)] {
        let answer = caller
            .send(
                "mutation { createAgent(input: {name: \"x\"}) { id } }",
                json!({}),
            )
            .await;
        answer.fails("WRONG_REGION", "eu-1");
        assert_eq!(answer.status, 403);
    }
    assert_eq!(
        org.ask(
            "{ viewer { org { region } } agents { nodes { id } } }",
            json!({})
        )
        .await,
        json!({"viewer": {"org": {"region": "eu-1"}}, "agents": {"nodes": []}})
    );
    assert!(app.org("homeless").await.on(&abroad).is_let_in().await);
}

#[tokio::test]
async fn a_socket_is_held_to_its_real_address_for_as_long_as_it_is_open() {
    let app = App::start().await;
    let (org, url) = (app.org("org").await, app.listen().await);
    let key = org
        .create_key(json!({"scopes": ["memory:read"], "allowedCidrs": ["127.0.0.1"]}))
        .await;
    let mut socket = Socket::open(&url, &key).await;
    allow(&org, json!(["192.0.2.0/24"]), true).await.data();
    socket.start("1", "{ __typename }").await;
    let answer = socket.next().await.to_string();
    assert!(answer.contains("the org's allowlist"), "{answer}");
}
