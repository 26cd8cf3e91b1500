//! Tokens, and the rotation of the secrets that they rest on.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use memward::tenant::{Peer, Purpose};

use super::{command, refusals};
use crate::support::{App, Client, Options, Value, eventually, json};

fn claims(token: &Client) -> Value {
    serde_json::from_slice(
        &BASE64_URL_SAFE_NO_PAD
            .decode(token.key.split('.').nth(1).unwrap())
            .unwrap(),
    )
    .unwrap()
}

fn read() -> Value {
    json!({"scopes": ["memory:read"]})
}

#[tokio::test]
async fn a_token_is_narrowed_works_on_any_replica_and_dies_with_its_key() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    for actor in ["ana", "bo"] {
        org.remember_with(
            &agent,
            json!({"content": format!("of {actor}"), "actorId": actor}),
        )
        .await;
    }
    let key = org
        .create_key(
            json!({"scopes": ["token:issue", "key:manage", "memory:read"], "agentId": agent}),
        )
        .await;
    let replica = app.replica(Options::default()).await;
    let token = key
        .token(json!({"scopes": ["memory:read"], "actorId": "ana"}))
        .await
        .on(&replica);
    assert_eq!(token.list(&agent, json!({})).await, ["of ana"]);
    assert_eq!(
        token.ask("{ viewer { scopes agentId } }", json!({})).await["viewer"],
        json!({"scopes": ["memory:read"], "agentId": agent})
    );
    assert_eq!(
        token.acting_for("bo").knock().await,
        (403, "FORBIDDEN".into())
    );
    assert!(refusals(&app).await[0].contains("Memward-Actor"));
    for scope in ["memory:write", "token:issue", "key:manage"] {
        key.try_token(json!({"scopes": [scope]}))
            .await
            .fails("FORBIDDEN", "scopes");
    }
    org.revoke(&key, false).await;
    assert_eq!(token.knock().await, (401, "UNAUTHENTICATED".into()));
}

#[tokio::test]
async fn a_token_lasts_15_minutes_a_day_at_most_and_never_past_its_key() {
    let app = App::start().await;
    let org = app.org("org").await;
    let life = |token: Client| {
        claims(&token)["exp"].as_i64().unwrap() - claims(&token)["nbf"].as_i64().unwrap()
    };
    assert!((800..=900).contains(&life(org.token(read()).await)));
    for seconds in [0, 86_401] {
        org.try_token(json!({"scopes": ["memory:read"], "ttlSeconds": seconds}))
            .await
            .fails("BAD_INPUT", "ttlSeconds");
    }
    app.sql("UPDATE api_keys SET expires_at = now() + interval '5 minutes'")
        .await;
    assert!((200..=300).contains(&life(org.token(read()).await)));
}

#[tokio::test]
async fn the_hook_ends_a_token_that_was_verified_while_it_was_live() {
    let app = App::start().await;
    let token = app
        .org("org")
        .await
        .token(json!({"scopes": ["memory:read"], "ttlSeconds": 4}))
        .await;
    let tenant = app
        .gateway
        .tenancy
        .authenticate(&token.key, &Peer::default())
        .await
        .unwrap();
    eventually("the token has expired", async || {
        tenant
            .read()
            .settings()
            .await
            .is_err_and(|error| error.code.status() == 401)
    })
    .await;
}

#[tokio::test]
async fn a_token_with_the_wrong_algorithm_issuer_audience_time_or_org_is_refused() {
    let app = App::start().await;
    let (org, other) = (app.org("org").await, app.org("other").await);
    let genuine = claims(&org.token(read()).await);
    let of_other = claims(&other.token(read()).await);
    let secret = app
        .gateway
        .tenancy
        .system(org.org)
        .read()
        .org_secret(Purpose::Tokens)
        .await
        .unwrap()
        .unwrap();
    assert!(app.tables_holding(&hex::encode(secret)).await.is_empty());
    let signed = |algorithm, of: &Client, claims: &Value| {
        let mut header = Header::new(algorithm);
        header.kid = Some(of.org.to_string());
        org.holding(
            &jsonwebtoken::encode(&header, claims, &EncodingKey::from_secret(&secret).unwrap())
                .unwrap()
                .into(),
        )
    };
    let changed = |claim: &str, value: Value| {
        let mut claims = genuine.clone();
        claims[claim] = value;
        signed(Algorithm::HS256, &org, &claims)
    };
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let unsigned = format!(
        "{}.{}.",
        encode(&json!({"alg": "none", "kid": org.org})),
        encode(&genuine)
    );
    let now = chrono::Utc::now().timestamp();
    assert!(signed(Algorithm::HS256, &org, &genuine).is_let_in().await);
    for (fault, token) in [
        ("algorithm", signed(Algorithm::HS384, &org, &genuine)),
        ("no algorithm", org.holding(&unsigned.into())),
        ("org", signed(Algorithm::HS256, &other, &of_other)),
        ("key", changed("sub", of_other["sub"].clone())),
        ("issuer", changed("iss", "else".into())),
        ("audience", changed("aud", "else".into())),
        ("expired", changed("exp", (now - 1).into())),
        ("no expiry", changed("exp", Value::Null)),
        ("early", changed("nbf", (now + 600).into())),
        ("nonsense", org.holding(&"a.b.c".into())),
    ] {
        assert_eq!(
            token.knock().await,
            (401, "UNAUTHENTICATED".into()),
            "{fault}"
        );
    }
    changed("scope", "token:issue memory:read".into())
        .try_token(read())
        .await
        .fails("FORBIDDEN", "token:issue");
}

#[tokio::test]
async fn tokens_fingerprints_and_checkpoints_outlive_a_rolling_change_of_secret() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (old, new) = (App::SECRET_KEYS, "n".repeat(32));
    let token = org.token(read()).await;
    org.remember(&agent, "tea at four").await;
    app.catch_up().await;
    let signer = "{ auditCheckpoint { publicKey } verifyAuditLog { intact } }";
    let before = org.ask(signer, json!({})).await;
    assert_eq!(before["verifyAuditLog"]["intact"], true);
    let serves = async |keys: String| {
        let gateway = app
            .replica(Options {
                secret_keys: Some(keys),
                ..Options::default()
            })
            .await;
        assert!(token.on(&gateway).is_let_in().await);
        let again = org
            .on(&gateway)
            .try_remember(&agent, json!({"content": "tea at four"}))
            .await;
        assert_eq!(again.data()["remember"]["duplicate"], true);
        gateway.catch_up().await;
        assert_eq!(org.on(&gateway).ask(signer, json!({})).await, before);
        gateway
    };
    let rewrap =
        async |keys: &str| command(&app, &["secrets", "rewrap", "--secret-keys", keys]).await;

    let (behind, ahead) = (
        serves(format!("{old},{new}")).await,
        serves(format!("{new},{old}")).await,
    );
    assert!(
        ahead
            .org("made meanwhile")
            .await
            .token(read())
            .await
            .on(&behind)
            .is_let_in()
            .await
    );
    assert!(
        rewrap(&new)
            .await
            .unwrap_err()
            .contains("list the older keys")
    );
    assert_eq!(
        rewrap(&format!("{new},{old}")).await.unwrap(),
        [json!({"rewrapped": 3, "alreadyCurrent": 1})]
    );
    serves(new).await;
}

#[tokio::test]
async fn a_token_dies_when_its_actor_is_erased_and_stays_dead() {
    let app = App::start().await;
    let org = app.org("org").await;
    let token = async |actor: &str| {
        org.token(json!({"scopes": ["memory:read"], "actorId": actor}))
            .await
    };
    let (ana, bo) = (token("ana").await, token("bo").await);
    assert!(ana.is_let_in().await);
    org.ask(
        "mutation { eraseActor(actorId: \"ana\") { id } }",
        json!({}),
    )
    .await;
    assert!(token("ana").await.is_let_in().await && bo.is_let_in().await);
    assert!(!ana.is_let_in().await);
}
