//! Reads the stores' URLs. No error repeats a password.
//!
//! The drivers pass over a setting that they do not know, though it may be one that asks for safety.

use anyhow::{Context, bail, ensure};
use redis::{Client, ConnectionInfo, TlsCertificates, cluster::ClusterClientBuilder};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use url::{Position, Url};

/// Reads a Postgres URL.
pub fn connect_options(url: &str) -> anyhow::Result<PgConnectOptions> {
    const INVALID: &str = "the database URL is not valid";

    ensure!(
        url.starts_with("postgres://") || url.starts_with("postgresql://"),
        "the database URL must start with postgres://"
    );
    let url = Url::parse(url).context(INVALID)?;
    require_honoured(&url, "database", |name, value| match name {
        "sslmode" | "ssl-mode" | "sslrootcert" | "ssl-root-cert" | "ssl-ca" | "sslcert"
        | "ssl-cert" | "sslkey" | "ssl-key" => true,
        "host" | "hostaddr" | "port" | "dbname" | "user" | "password" | "application_name"
        | "options" => true,
        // These values ask for nothing that the gateway does not do anyway.
        "channel_binding" | "gssencmode" => matches!(value, "disable" | "prefer"),
        "target_session_attrs" => matches!(value, "any" | "primary" | "read-write"),
        "client_encoding" => value.replace('-', "").eq_ignore_ascii_case("utf8"),
        _ => name.starts_with("options[") && name.ends_with(']'),
    })?;
    let options = PgConnectOptions::from_url(&url).context(INVALID)?;
    let name = options
        .get_application_name()
        .unwrap_or("memward")
        .to_owned();
    // Poolers refuse start-up parameters that they do not know.
    Ok(options
        .application_name(&name)
        .extra_float_digits(None)
        .statement_cache_capacity(256)
        .disable_statement_logging())
}

/// One Redis, or some nodes of a Redis Cluster. Not `Debug`, to keep the password out of logs.
#[derive(Clone)]
pub struct RedisUrls {
    servers: Vec<ConnectionInfo>,
    certificates: Option<TlsCertificates>,
}

impl RedisUrls {
    /// Reads URLs with commas between. As in a Postgres URL, `?sslrootcert=FILE` names a private CA.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        const INVALID: &str = "the Redis URL is not valid; it should look like redis://host:6379, \
                               or be several of those with commas between";
        let urls = split_urls(text).map(|url| Url::parse(url).context(INVALID));
        let urls: Vec<Url> = urls.collect::<anyhow::Result<_>>()?;
        let first = &urls[0];
        for url in &urls {
            ensure!(!url.host_str().unwrap_or_default().contains(','), INVALID);
            // The nodes that no URL names are reached in the same way too.
            ensure!(
                all_but_the_address(url) == all_but_the_address(first),
                "the URLs of a Redis Cluster's nodes may differ only in host and port"
            );
        }
        require_honoured(first, "Redis", |name, _| match name {
            "sslrootcert" | "protocol" => true,
            "db" | "user" | "pass" => first.scheme().ends_with("unix"),
            _ => false,
        })?;
        let certificates = redis_ca(first)?;
        let servers = urls.iter().map(|url| {
            let client = match certificates.clone() {
                Some(certificates) => Client::build_with_tls(url.as_str(), certificates),
                None => Client::open(url.as_str()),
            };
            Ok(client.context(INVALID)?.get_connection_info().clone())
        });
        Ok(Self {
            servers: servers.collect::<anyhow::Result<_>>()?,
            certificates,
        })
    }

    /// There is at least one.
    pub fn servers(&self) -> &[ConnectionInfo] {
        &self.servers
    }

    /// The hosts and ports, for a log.
    pub(super) fn addresses(&self) -> String {
        Vec::from_iter(self.servers.iter().map(|info| info.addr().to_string())).join(",")
    }

    /// The makings of a client that takes the servers for nodes of a cluster.
    pub(super) fn cluster(&self) -> ClusterClientBuilder {
        let builder = ClusterClientBuilder::new(self.servers.clone());
        match self.certificates.clone() {
            Some(certificates) => builder.certs(certificates),
            None => builder,
        }
    }
}

/// Splits only where a scheme follows the comma, since a password or a file's name may hold one.
fn split_urls(text: &str) -> impl Iterator<Item = &str> {
    let mut starts = vec![0];
    starts.extend(text.match_indices(',').filter_map(|(at, _)| {
        let (scheme, _) = text[at + 1..].trim_start().split_once("://")?;
        let is_scheme = scheme.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_scheme.then_some(at + 1)
    }));
    starts.push(text.len() + 1);
    (1..starts.len()).map(move |next| &text[starts[next - 1]..starts[next] - 1])
}

fn all_but_the_address(url: &Url) -> (&str, &str) {
    (&url[..Position::BeforeHost], &url[Position::AfterPort..])
}

fn redis_ca(url: &Url) -> anyhow::Result<Option<TlsCertificates>> {
    let Some((_, path)) = url.query_pairs().find(|(name, _)| name == "sslrootcert") else {
        return Ok(None);
    };
    ensure!(
        url.scheme() == "rediss",
        "a Redis URL with sslrootcert must start with rediss://"
    );
    let pem = std::fs::read(&*path).with_context(|| format!("cannot read Redis's CA {path}"))?;
    ensure!(
        matches!(CertificateDer::pem_slice_iter(&pem).next(), Some(Ok(_))),
        "{path} holds no certificate in PEM form"
    );
    Ok(Some(TlsCertificates {
        client_tls: None,
        root_cert: Some(pem),
    }))
}

fn require_honoured(
    url: &Url,
    store: &str,
    is_honoured: impl Fn(&str, &str) -> bool,
) -> anyhow::Result<()> {
    let Some((name, _)) = url
        .query_pairs()
        .find(|(name, value)| !is_honoured(name, value))
    else {
        return Ok(());
    };
    // What follows a `?` or `&` in a password that was not percent-encoded reads as a setting.
    let is_name = name
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte));
    let name = if is_name { &name } else { "a setting" };
    bail!("the {store} URL has {name}, which memward cannot honour as it is given; take it out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_would_be_ignored_is_refused() {
        let refusal = |query| {
            connect_options(&format!("postgres://u@db/d?{query}"))
                .err()
                .map(|error| error.to_string())
        };
        assert_eq!(
            refusal("sslmode=require&channel_binding=prefer&options=-c%20a%3Db"),
            None
        );
        for (query, named) in [
            ("sslmode=require&channel_binding=require", "channel_binding"),
            ("sslcrl=/x", "sslcrl"),
            ("ssl_mode=verify-full", "ssl_mode"),
            ("target_session_attrs=standby", "target_session_attrs"),
            ("password=hunter&2hunter", "a setting"),
        ] {
            let refusal = refusal(query).unwrap();
            assert!(
                refusal.contains(named) && !refusal.contains("hunter"),
                "{refusal}"
            );
        }
        assert!(redis_refusal("redis://cache?ssl=true").contains("has ssl,"));
    }

    fn redis_refusal(urls: &str) -> String {
        format!("{:#}", RedisUrls::parse(urls).err().unwrap())
    }

    #[test]
    fn a_comma_parts_redis_urls_but_not_a_password() {
        let login = "redis://user:one,redis,two@";
        let urls = format!("{login}a:1,{login}b:2, {login}c");
        let urls = RedisUrls::parse(&urls).unwrap();
        assert_eq!(urls.addresses(), "a:1,b:2,c:6379");
        for server in urls.servers() {
            assert_eq!(server.redis_settings().password(), Some("one,redis,two"));
        }
    }

    #[test]
    fn redis_urls_that_are_not_whole_or_not_alike_are_refused() {
        for (urls, why) in [
            ("", "not valid"),
            ("redis://:hunter2@a,b", "not valid"),
            ("redis://:hunter2@a:1,b:2", "not valid"),
            ("redis://:hunter2@a:1,", "not valid"),
            ("redis://a,redis://:hunter2@b", "only in host and port"),
            ("rediss://a,redis://b", "only in host and port"),
            (
                "rediss://a,rediss://b?sslrootcert=ca",
                "only in host and port",
            ),
        ] {
            let refusal = redis_refusal(urls);
            assert!(refusal.contains(why), "{urls}: {refusal}");
            assert!(!refusal.contains("hunter2"), "{refusal}");
        }
    }
}
