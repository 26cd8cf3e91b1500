//! The flags for TLS and proxies, on the gateway's side and on a client's.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ipnet::IpNet;
use reqwest::{Certificate, ClientBuilder, Identity};

use crate::http::{ClientAuth, ForwardingHeader, Proxies, Tls, TlsFiles, Transport};

/// How `serve` takes connections.
#[derive(clap::Args)]
#[command(next_help_heading = "Connections")]
pub struct Connections {
    /// Serve HTTPS with this PEM certificate chain; the TLS files are reloaded when they change
    #[arg(
        long,
        env = "MEMWARD_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(
        long,
        env = "MEMWARD_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// Verify clients' certificates against the CAs in this file
    #[arg(
        long,
        env = "MEMWARD_TLS_CLIENT_CA",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_client_ca: Option<PathBuf>,
    /// Whether every client must show a certificate [default: required]
    #[arg(
        long,
        env = "MEMWARD_TLS_CLIENT_AUTH",
        value_name = "MODE",
        requires = "tls_client_ca"
    )]
    tls_client_auth: Option<ClientAuth>,
    /// Proxies whose forwarding header is believed, with commas between [default: none]
    #[arg(long, env = "MEMWARD_TRUSTED_PROXIES", value_name = "CIDRS", value_delimiter = ',', value_parser = Proxies::network)]
    trusted_proxies: Vec<IpNet>,
    /// The header that those proxies set [default: x-forwarded-for]
    #[arg(
        long,
        env = "MEMWARD_FORWARDING_HEADER",
        value_name = "NAME",
        ignore_case = true,
        requires = "trusted_proxies"
    )]
    forwarding_header: Option<ForwardingHeader>,
    /// The most open connections, WebSockets included; keep it below `ulimit -n`
    #[arg(long, env = "MEMWARD_MAX_CONNECTIONS", value_name = "N", default_value_t = Transport::default().max_connections as u32, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    max_connections: u32,
}

impl Connections {
    /// Reads and checks the TLS files.
    pub async fn transport(self) -> anyhow::Result<Transport> {
        let auth = self.tls_client_auth.unwrap_or_default();
        let client_ca = self.tls_client_ca.map(|path| (path, auth));
        let tls = match self.tls_cert.zip(self.tls_key) {
            Some((certificate, key)) => Some(
                Tls::load(TlsFiles {
                    certificate,
                    key,
                    client_ca,
                })
                .await?,
            ),
            None => None,
        };
        Ok(Transport {
            tls,
            proxies: Proxies {
                trusted: self.trusted_proxies,
                header: self.forwarding_header.unwrap_or_default(),
            },
            max_connections: self.max_connections as usize,
            ..Transport::default()
        })
    }
}

/// How a command reaches a gateway that has a private CA, or wants a certificate.
#[derive(clap::Args)]
pub struct ClientTls {
    /// Trust only the CAs in this PEM file [default: the system's]
    #[arg(long, env = "MEMWARD_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// A PEM certificate to show the gateway
    #[arg(
        long,
        env = "MEMWARD_CLIENT_CERT",
        value_name = "FILE",
        requires = "client_key"
    )]
    client_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(
        long,
        env = "MEMWARD_CLIENT_KEY",
        value_name = "FILE",
        requires = "client_cert"
    )]
    client_key: Option<PathBuf>,
}

impl ClientTls {
    /// A client that is set up with these files.
    pub fn builder(&self) -> anyhow::Result<ClientBuilder> {
        let read = |path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut builder = reqwest::Client::builder();
        if let Some(path) = &self.ca_cert {
            let roots = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
            ensure!(
                !roots.is_empty(),
                "--ca-cert: {} holds no certificate in PEM form",
                path.display()
            );
            builder = builder.tls_certs_only(roots);
        }
        if let (Some(certificate), Some(key)) = (&self.client_cert, &self.client_key) {
            let identity = Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n')).ok();
            builder = builder.identity(identity.context("--client-cert and --client-key must be a certificate and an unencrypted key in PEM form")?);
        }
        Ok(builder)
    }
}
