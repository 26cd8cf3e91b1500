//! What the connection shows decides where a key works.

use memward::http::{ClientAuth, ForwardingHeader};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

use super::{listen, pki::Ca, proxies::behind};
use crate::support::{App, Value, json, text};

async fn key_with(app: &App, mut input: Value) -> String {
    input["name"] = json!("limited");
    input["scopes"] = json!(["memory:read"]);
    let create = "mutation($input: CreateApiKeyInput!) { createApiKey(input: $input) { secret } }";
    let made = app
        .org("org")
        .await
        .send(create, json!({"input": input}))
        .await;
    text(&made.data()["createApiKey"]["secret"])
}

async fn status(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    key: &str,
    headers: &str,
) -> String {
    let request = format!(
        "GET /graphql?query=%7Bviewer%7Bscopes%7D%7D HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nauthorization: Bearer {key}\r\n{headers}\r\n"
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    reply.split(' ').nth(1).unwrap().into()
}

#[tokio::test]
async fn a_bound_key_works_only_with_its_certificate() {
    let (app, ca) = (App::start().await, Ca::new());
    let (own, other) = (ca.issue(), ca.issue());
    let key = key_with(&app, json!({"certificateSha256": own.fingerprint()})).await;
    let transport = ca
        .issue()
        .transport(Some((&ca, ClientAuth::Optional)))
        .await;
    let address = listen(app.gateway.router(), transport).await;
    for (shown, wanted) in [(Some(&own), "200"), (Some(&other), "401"), (None, "401")] {
        assert_eq!(
            status(ca.connect(address, shown).await.unwrap(), &key, "").await,
            wanted
        );
    }
}

#[tokio::test]
async fn an_address_list_is_met_only_through_a_trusted_proxy() {
    let app = App::start().await;
    let remote = key_with(&app, json!({"allowedCidrs": ["192.0.2.0/24"]})).await;
    let local = key_with(&app, json!({"allowedCidrs": ["127.0.0.1"]})).await;
    for (proxy, key, forwarded, wanted) in [
        ("127.0.0.1", &remote, "192.0.2.1", "200"),
        ("127.0.0.1", &remote, "192.0.2.1, 198.51.100.1", "403"),
        ("127.0.0.1", &local, "unknown", "403"),
        ("10.0.0.1", &remote, "192.0.2.1", "403"),
        ("10.0.0.1", &local, "192.0.2.1", "200"),
    ] {
        let address = listen(
            app.gateway.router(),
            behind(&[proxy], ForwardingHeader::XForwardedFor),
        )
        .await;
        let (stream, header) = (
            TcpStream::connect(address).await.unwrap(),
            format!("x-forwarded-for: {forwarded}\r\n"),
        );
        assert_eq!(
            status(stream, key, &header).await,
            wanted,
            "{proxy} {forwarded}"
        );
    }
}
