//! Throwaway certificate authorities.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use memward::http::{ClientAuth, Tls, TlsFiles, Transport};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer},
};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::support::Uuid;

pub struct Ca {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
    pub path: PathBuf,
}

/// A certificate for `localhost`, good for either end of a connection.
pub struct Leaf {
    pub der: CertificateDer<'static>,
    pub key: PrivateKeyDer<'static>,
    pub path: PathBuf,
    pub key_path: PathBuf,
}

fn save(folder: &TempDir, label: &str, der: &[u8]) -> PathBuf {
    let lines: String = der
        .chunks(48)
        .map(|line| BASE64_STANDARD.encode(line) + "\n")
        .collect();
    let path = folder.path().join(format!("{}.pem", Uuid::new_v4()));
    std::fs::write(
        &path,
        format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n"),
    )
    .unwrap();
    path
}

impl Ca {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, Uuid::new_v4().to_string());
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        Self {
            path: save(&folder, "CERTIFICATE", issuer.der()),
            issuer,
            folder,
        }
    }

    pub fn issue(&self) -> Leaf {
        self.issue_until(3000)
    }

    pub fn issue_until(&self, year: i32) -> Leaf {
        let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let der = params.signed_by(&key, &self.issuer).unwrap().der().clone();
        Leaf {
            path: save(&self.folder, "CERTIFICATE", &der),
            key_path: save(&self.folder, "PRIVATE KEY", &key.serialize_der()),
            key: PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            der,
        }
    }

    /// Shakes hands as a client that trusts this CA alone.
    pub async fn connect(
        &self,
        address: SocketAddr,
        client: Option<&Leaf>,
    ) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
        let config = match client {
            Some(leaf) => config
                .with_client_auth_cert(vec![leaf.der.clone()], leaf.key.clone_key())
                .unwrap(),
            None => config.with_no_client_auth(),
        };
        let stream = TcpStream::connect(address).await?;
        TlsConnector::from(Arc::new(config))
            .connect("localhost".try_into().unwrap(), stream)
            .await
    }
}

impl Leaf {
    pub fn fingerprint(&self) -> String {
        hex::encode(digest(&SHA256, &self.der))
    }

    pub fn files(&self, clients: Option<(&Ca, ClientAuth)>) -> TlsFiles {
        TlsFiles {
            certificate: self.path.clone(),
            key: self.key_path.clone(),
            client_ca: clients.map(|(ca, auth)| (ca.path.clone(), auth)),
        }
    }

    /// Serves with this certificate.
    pub async fn transport(&self, clients: Option<(&Ca, ClientAuth)>) -> Transport {
        Transport {
            tls: Some(Tls::load(self.files(clients)).await.unwrap()),
            ..Transport::default()
        }
    }
}
