use std::fs;

use memward::http::{ClientAuth, Tls};
use tokio::net::TcpStream;

use super::{listen, mirror, peer, pki::Ca};
use crate::support::{eventually, json};

#[tokio::test]
async fn https_is_served_and_plain_http_is_not() {
    let ca = Ca::new();
    let address = listen(mirror(), ca.issue().transport(None).await).await;
    assert_eq!(
        peer(TcpStream::connect(address).await.unwrap(), "").await,
        None
    );
    assert!(Ca::new().connect(address, None).await.is_err());
    let seen = peer(ca.connect(address, Some(&ca.issue())).await.unwrap(), "").await;
    assert_eq!(seen, Some(json!({"ip": "127.0.0.1", "certificate": null})));
}

#[tokio::test]
async fn only_a_current_certificate_of_the_client_ca_counts() {
    let (ca, clients, stranger) = (Ca::new(), Ca::new(), Ca::new());
    for (auth, without) in [
        (ClientAuth::Required, None),
        (ClientAuth::Optional, Some(json!(null))),
    ] {
        let address = listen(mirror(), ca.issue().transport(Some((&clients, auth))).await).await;
        let shown = async |leaf: Option<_>| {
            let stream = ca.connect(address, leaf.as_ref()).await.ok()?;
            Some(peer(stream, "").await?["certificate"].clone())
        };
        let good = clients.issue();
        let fingerprint = json!(good.fingerprint());
        assert_eq!(shown(Some(good)).await, Some(fingerprint));
        assert_eq!(shown(None).await, without);
        for bad in [stranger.issue(), ca.issue(), clients.issue_until(2001)] {
            assert_eq!(shown(Some(bad)).await, None);
        }
    }
}

#[tokio::test]
async fn bad_files_are_refused_with_their_cause() {
    let ca = Ca::new();
    let (leaf, other) = (ca.issue(), ca.issue());
    let (missing, cut) = (
        ca.path.with_extension("missing"),
        ca.path.with_extension("cut"),
    );
    fs::write(&cut, &fs::read(&leaf.path).unwrap()[..200]).unwrap();
    for (certificate, key, client_ca, cause) in [
        (
            &missing,
            &leaf.key_path,
            &ca.path,
            "cannot read the TLS certificate",
        ),
        (&cut, &leaf.key_path, &ca.path, "cut short"),
        (
            &leaf.key_path,
            &leaf.key_path,
            &ca.path,
            "holds no certificate",
        ),
        (&leaf.path, &leaf.path, &ca.path, "unencrypted private key"),
        (&leaf.path, &other.key_path, &ca.path, "does not belong"),
        (
            &leaf.path,
            &leaf.key_path,
            &missing,
            "cannot read the TLS client CA",
        ),
        (
            &leaf.path,
            &leaf.key_path,
            &leaf.key_path,
            "holds no certificate",
        ),
    ] {
        let files = memward::http::TlsFiles {
            certificate: certificate.clone(),
            key: key.clone(),
            client_ca: Some((client_ca.clone(), ClientAuth::Required)),
        };
        let error = Tls::load(files).await.err().unwrap().to_string();
        assert!(error.contains(cause), "wanted {cause:?}, got {error}");
    }
}

#[tokio::test]
async fn a_replaced_client_ca_shuts_out_its_clients() {
    let (ca, old, new) = (Ca::new(), Ca::new(), Ca::new());
    let address = listen(
        mirror(),
        ca.issue()
            .transport(Some((&old, ClientAuth::Required)))
            .await,
    )
    .await;
    let admits = async |clients: &Ca| {
        let stream = ca.connect(address, Some(&clients.issue())).await.unwrap();
        peer(stream, "").await.is_some()
    };
    assert!(admits(&old).await && !admits(&new).await);
    fs::copy(&new.path, &old.path).unwrap();
    eventually("the new CA counts", async || admits(&new).await).await;
    assert!(!admits(&old).await);
}
