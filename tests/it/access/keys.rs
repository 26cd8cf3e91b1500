//! A key's life, and the rule that none reaches one wider than itself.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::future::join_all;
use memward::tenant::{AccessSettings, KeyHash};

use super::{command, refusals};
use crate::support::{Answer, App, Client, Options, Value, column, json};

const LATER: &str = "2999-01-01T00:00:00Z";

async fn rotate(by: &Client, key: &Client, grace: i32) -> Answer {
    let rotate = "mutation($id: ID!, $grace: Int) { rotateApiKey(id: $id, graceSeconds: $grace) {
        secret key { name agentId actorId allowedCidrs certificateSha256 expiresAt } } }";
    by.send(rotate, json!({"id": key.key_id(), "grace": grace}))
        .await
}

async fn listed(by: &Client) -> Vec<String> {
    column(
        &by.ask("{ apiKeys { nodes { id } } }", json!({})).await["apiKeys"]["nodes"],
        "/id",
    )
}

fn with(mut base: Value, field: &str, value: Value) -> Value {
    base[field] = value;
    base
}

/// A well-formed key that differs from this one in the 16 bytes from `at`.
fn altered(key: &Client, at: usize, seed: u64) -> Client {
    let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(&key.key[4..]).unwrap()[..64].to_vec();
    fastrand::Rng::with_seed(seed).fill(&mut bytes[at..at + 16]);
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    key.holding(&format!("mwk_{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)).into())
}

#[tokio::test]
async fn a_key_passes_on_its_limits_and_cannot_widen_any() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let other = org.create_agent("other").await;
    let limits = json!({"scopes": ["key:manage", "memory:read"], "agentId": agent, "actorId": "ana",
        "allowedCidrs": ["10.0.0.0/16"], "expiresAt": LATER});
    let maker = org.create_key(limits).await.at("10.0.0.1");
    let plain = json!({"name": "for ana@example.com", "scopes": ["memory:read"]});
    assert_eq!(
        maker.try_create_key(plain.clone()).await.data()["createApiKey"]["key"],
        json!({"name": "for [REDACTED-email]", "agentId": agent, "actorId": "ana",
            "allowedCidrs": ["10.0.0.0/16"], "certificateSha256": null, "expiresAt": LATER})
    );
    assert!(app.tables_holding("ana@example.com").await.is_empty());
    for (field, value, code) in [
        ("scopes", json!(["memory:write"]), "FORBIDDEN"),
        ("scopes", json!(["org:provision"]), "BAD_INPUT"),
        ("scopes", json!([]), "BAD_INPUT"),
        ("agentId", json!(other), "AGENT_NOT_AUTHORIZED"),
        ("actorId", json!("bo"), "FORBIDDEN"),
        ("actorId", json!(null), "BAD_INPUT"),
        ("allowedCidrs", json!(["10.0.0.0/8"]), "FORBIDDEN"),
        ("allowedCidrs", json!(["10.0.1.0/24", "::/0"]), "FORBIDDEN"),
        ("expiresAt", json!("2999-01-01T00:00:01Z"), "FORBIDDEN"),
        ("expiresAt", json!("2001-01-01T00:00:00Z"), "BAD_INPUT"),
        ("certificateSha256", json!("abcd"), "BAD_INPUT"),
    ] {
        maker
            .try_create_key(with(plain.clone(), field, value))
            .await
            .fails(code, field);
    }

    // A request that is bound by the header cannot see its key's row, and is held to it all the same.
    let ending = org
        .create_key(json!({"scopes": ["key:manage"], "expiresAt": LATER}))
        .await;
    let made = ending
        .acting_for("bo")
        .try_create_key(json!({"scopes": ["key:manage"]}))
        .await
        .data();
    let key = &made["createApiKey"]["key"];
    assert_eq!(
        (&key["actorId"], &key["expiresAt"]),
        (&json!("bo"), &json!(LATER))
    );
}

#[tokio::test]
async fn a_key_that_is_wider_in_any_way_cannot_be_listed_rotated_or_revoked() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let limits = json!({"scopes": ["key:manage"], "agentId": agent, "actorId": "ana",
        "allowedCidrs": ["10.0.0.0/16"], "certificateSha256": "07".repeat(32), "expiresAt": LATER});
    let mut manager = org.create_key(limits.clone()).await.at("10.0.0.1");
    manager.peer.as_mut().unwrap().certificate = Some([7; 32]);
    let mut wider = vec![
        with(
            limits.clone(),
            "scopes",
            json!(["key:manage", "memory:read"]),
        ),
        with(
            limits.clone(),
            "allowedCidrs",
            json!(["10.0.0.0/24", "10.1.0.0/24"]),
        ),
        with(limits.clone(), "expiresAt", json!("3000-01-01T00:00:00Z")),
    ];
    for field in [
        "agentId",
        "actorId",
        "allowedCidrs",
        "certificateSha256",
        "expiresAt",
    ] {
        wider.push(limits.clone());
        wider
            .last_mut()
            .unwrap()
            .as_object_mut()
            .unwrap()
            .remove(field);
    }
    for input in wider {
        let key = org.create_key(input.clone()).await;
        rotate(&manager, &key, 0).await.fails("NOT_FOUND", "id");
        assert!(!manager.revoke(&key, true).await, "{input}");
    }
    let narrower = org
        .create_key(with(limits, "allowedCidrs", json!(["10.0.3.0/24"])))
        .await;
    assert_eq!(
        listed(&manager).await,
        [manager.key_id(), narrower.key_id()]
    );
    assert!(manager.revoke(&narrower, false).await);
}

#[tokio::test]
async fn rotation_keeps_the_limits_and_ends_the_old_key_after_its_grace() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let made = org
        .try_create_key(json!({"scopes": ["key:manage"], "agentId": agent, "actorId": "ana", "allowedCidrs": ["::1"], "expiresAt": LATER}))
        .await
        .data();
    let old = org.holding(&made["createApiKey"]["secret"]).at("::1");
    let rotated = rotate(&org, &old, 600).await.data();
    assert_eq!(rotated["rotateApiKey"]["key"], made["createApiKey"]["key"]);
    let new = old.holding(&rotated["rotateApiKey"]["secret"]);
    assert!(old.is_let_in().await && new.is_let_in().await);
    rotate(&org, &old, 600)
        .await
        .fails("CONFLICT", "already been rotated");
    // What is left of the old key's life is all that it can pass on.
    old.try_create_key(json!({"scopes": ["key:manage"], "expiresAt": LATER}))
        .await
        .fails("FORBIDDEN", "expiresAt");
    assert!(!old.revoke(&new, false).await);

    rotate(&new, &new, -1)
        .await
        .fails("BAD_INPUT", "graceSeconds");
    let newest = new.holding(&rotate(&new, &new, 0).await.data()["rotateApiKey"]["secret"]);
    assert!(!new.is_let_in().await && newest.is_let_in().await);
}

#[tokio::test]
async fn revocation_holds_on_every_replica_and_takes_descendants_only_if_asked() {
    let app = App::start().await;
    let (org, replica) = (app.org("org").await, app.replica(Options::default()).await);
    let manage = json!({"scopes": ["key:manage"]});
    let parent = org.create_key(manage.clone()).await;
    let child = parent.create_key(manage.clone()).await;
    let grandchild = child.create_key(manage).await.on(&replica);
    assert!(parent.on(&replica).is_let_in().await);
    assert!(org.revoke(&parent, false).await && !org.revoke(&parent, false).await);
    assert_eq!(
        parent.on(&replica).knock().await,
        (401, "UNAUTHENTICATED".into())
    );
    assert!(child.is_let_in().await && grandchild.is_let_in().await);
    assert!(org.revoke(&parent, true).await);
    assert!(!child.is_let_in().await && !grandchild.is_let_in().await && org.is_let_in().await);
    assert_eq!(
        refusals(&app).await,
        ["this credential has been revoked or has expired"; 3]
    );
}

#[tokio::test]
async fn a_descendant_is_revoked_whoever_has_rotated_it() {
    let app = App::start().await;
    let org = app.org("org").await;
    let manage = json!({"scopes": ["key:manage"]});
    let leaked = org.create_key(manage.clone()).await;
    let child = leaked.create_key(manage).await;
    let successor = async |old: &Client| {
        org.holding(&rotate(&org, old, 600).await.data()["rotateApiKey"]["secret"])
    };
    let (of_leaked, of_child) = (successor(&leaked).await, successor(&child).await);
    assert!(org.revoke(&leaked, true).await);
    assert!(of_leaked.is_let_in().await && !of_child.is_let_in().await);
}

#[tokio::test]
async fn last_use_is_saved_apart_from_requests_and_once_for_many() {
    let app = App::start().await;
    let org = app.org("org").await;
    let last = async || {
        let seen = org
            .ask("{ apiKeys { nodes { lastUsedAt } } }", json!({}))
            .await;
        app.gateway.tenancy.save_key_uses().await;
        seen["apiKeys"]["nodes"][0]["lastUsedAt"].clone()
    };
    assert!(last().await.is_null());
    let first = last().await;
    assert!(first.is_string() && last().await == first);
}

#[tokio::test]
async fn hashes_of_both_kinds_verify_whichever_is_set() {
    let app = App::start().await;
    let access = AccessSettings {
        key_hash: KeyHash::Bcrypt,
        region: None,
    };
    let with_bcrypt = app
        .replica(Options {
            access,
            ..Options::default()
        })
        .await;
    let key = app
        .org("org")
        .await
        .on(&with_bcrypt)
        .create_key(json!({"scopes": ["memory:read"]}))
        .await;
    let kinds = "SELECT array_agg(split_part(secret_hash, '$', 2) ORDER BY id) FROM api_keys";
    assert_eq!(app.value(kinds).await, json!(["argon2id", "2b"]));
    assert!(key.on(&app).is_let_in().await);
}

#[tokio::test]
async fn the_hint_alone_lets_nobody_in() {
    let app = App::start().await;
    let org = app.org("org").await;
    let guess = altered(&org, 32, 1);
    let hint = memward::tenant::ApiKey::parse(&guess.key).unwrap().hint();
    app.sql(&format!("UPDATE api_keys SET secret_hint = {hint}"))
        .await;
    assert!(!guess.is_let_in().await);
}

#[tokio::test]
async fn a_flood_of_wrong_keys_leaves_others_served_and_the_log_short() {
    let app = App::with(Options {
        pool_size: Some(2),
        ..Options::default()
    })
    .await;
    let org = app.org("org").await;
    let unused = org.create_key(json!({"scopes": ["memory:read"]})).await;
    // Unknown orgs, unknown keys of a real org, and wrong secrets for a key that is not yet verified.
    let wrong: Vec<_> = (0..300)
        .map(|seed| altered(&unused, 16 * (seed % 3), seed as u64))
        .collect();
    let (flood, signed_in, newcomer) = tokio::join!(
        join_all(wrong.iter().map(Client::knock)),
        org.create_key(json!({"scopes": ["memory:read"]})),
        unused.is_let_in(),
    );
    assert!(flood.iter().all(|(status, _)| *status == 401));
    assert!(newcomer && signed_in.is_let_in().await);
    assert_eq!(refusals(&app).await, ["the API key is not valid"; 10]);
    let blamed =
        "SELECT array_agg(DISTINCT key_id) FROM audit_entries WHERE action = 'request.refused'";
    assert_eq!(app.value(blamed).await, json!([unused.key_id()]));
}

#[tokio::test]
async fn the_command_line_makes_lists_rotates_and_revokes() {
    let app = App::start().await;
    let org = app.org("org").await.at("192.0.2.1");
    let id = org.org.to_string();
    let key =
        async |args: &[&str]| command(&app, &[&["key"][..], args, &["--org", &id]].concat()).await;
    let made = key(&[
        "create",
        "--allowed-cidrs",
        "192.0.2.0/24",
        "--expires-at",
        LATER,
    ])
    .await
    .unwrap();
    let old = org.holding(&made[0]["apiKey"]);
    assert!(old.is_let_in().await && !old.at("192.0.3.1").is_let_in().await);
    let new = org.holding(
        &key(&["rotate", &old.key_id(), "--grace", "0"])
            .await
            .unwrap()[0]["apiKey"],
    );
    assert!(!old.is_let_in().await && new.is_let_in().await);
    key(&["revoke", &new.key_id()]).await.unwrap();
    assert!(!new.is_let_in().await);
    assert!(
        key(&["revoke", &new.key_id()])
            .await
            .unwrap_err()
            .contains("already been revoked")
    );
    assert_eq!(
        column(&key(&["list"]).await.unwrap().into(), "/id"),
        listed(&org).await
    );
    assert!(
        key(&["create", "--scopes", "org:provision"])
            .await
            .unwrap_err()
            .contains("scopes[0]")
    );
}
