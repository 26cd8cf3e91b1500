//! The gateway's certificate and client CA, read from files and kept up with them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::RwLock;
use rustls::{
    RootCertStore, ServerConfig, ServerConnection,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio_rustls::TlsAcceptor;

const POLL_EVERY: Duration = Duration::from_secs(1);

/// Whether a client may connect with no certificate. One that it does show is always verified.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum ClientAuth {
    #[default]
    Required,
    Optional,
}

/// Where the PEM files are.
pub struct TlsFiles {
    /// The gateway's certificate, then any intermediates.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Turns on mutual TLS.
    pub client_ca: Option<(PathBuf, ClientAuth)>,
}

/// Compared by content: modification times miss a swapped symbolic link.
#[derive(Clone, PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    client_ca: Vec<u8>,
}

/// The last good configuration that the files gave.
pub struct Tls {
    files: TlsFiles,
    first: Contents,
    config: RwLock<Arc<ServerConfig>>,
}

impl Tls {
    /// Reads and checks the files.
    pub async fn load(files: TlsFiles) -> anyhow::Result<Arc<Self>> {
        let first = files.read().await?;
        let config = RwLock::new(files.configure(&first)?);
        Ok(Arc::new(Self {
            files,
            first,
            config,
        }))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.read().clone().into()
    }

    /// Takes up a change once two looks in a row agree, because a chain or a bundle that is cut
    /// short between two certificates is valid too. Each change is tried, and reported, once.
    pub(super) async fn watch(self: Arc<Self>) {
        let mut seen = Ok(self.first.clone());
        let mut tried = seen.clone();
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let now = self
                .files
                .read()
                .await
                .map_err(|error| format!("{error:#}"));
            if now == seen && now != tried {
                tried = now.clone();
                let contents = now.clone().map_err(anyhow::Error::msg);
                match contents.and_then(|contents| self.files.configure(&contents)) {
                    Ok(config) => {
                        *self.config.write() = config;
                        tracing::info!("reloaded the TLS files");
                    }
                    Err(error) => tracing::warn!(
                        error = format!("{error:#}"),
                        "keeping the earlier TLS files"
                    ),
                }
            }
            seen = now;
        }
    }
}

impl TlsFiles {
    async fn read(&self) -> anyhow::Result<Contents> {
        Ok(Contents {
            certificate: read("certificate", &self.certificate).await?,
            key: read("key", &self.key).await?,
            client_ca: match &self.client_ca {
                Some((path, _)) => read("client CA", path).await?,
                None => Vec::new(),
            },
        })
    }

    fn configure(&self, contents: &Contents) -> anyhow::Result<Arc<ServerConfig>> {
        let (certificate_path, key_path) = (self.certificate.display(), self.key.display());
        let chain = certificates(&self.certificate, &contents.certificate)?;
        // The parser's own errors quote lines of the file.
        let key = PrivateKeyDer::from_pem_slice(&contents.key).map_err(|_| {
            anyhow!("{key_path} holds no whole, unencrypted private key in PEM form")
        })?;
        let provider = Arc::new(default_provider());
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some((path, auth)) => {
                let mut roots = RootCertStore::empty();
                for root in certificates(path, &contents.client_ca)? {
                    roots.add(root).with_context(|| {
                        format!("{} holds a damaged certificate", path.display())
                    })?;
                }
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                match auth {
                    ClientAuth::Required => verifier.build()?,
                    ClientAuth::Optional => verifier.allow_unauthenticated().build()?,
                }
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => anyhow!("the key in {key_path} does not belong to the first certificate in {certificate_path}"),
                other => anyhow!("cannot use {certificate_path} with {key_path}: {other}"),
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        if self.client_ca.is_some() {
            // A resumed session is not verified again, so it could outlive its certificate.
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        Ok(Arc::new(config))
    }
}

async fn read(what: &str, path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = tokio::fs::read(path).await;
    read.with_context(|| format!("cannot read the TLS {what} {}", path.display()))
}

fn certificates(path: &Path, pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|_| anyhow!("{} is cut short, or is not valid PEM", path.display()))?;
    ensure!(
        !found.is_empty(),
        "{} holds no certificate in PEM form",
        path.display()
    );
    Ok(found)
}

/// SHA-256 of the certificate that the client proved to be its own.
pub(super) fn client_fingerprint(connection: &ServerConnection) -> Option<[u8; 32]> {
    let certificate = connection.peer_certificates()?.first()?;
    digest(&SHA256, certificate).as_ref().try_into().ok()
}
