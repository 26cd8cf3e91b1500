//! Reads the stores' URLs. No error repeats a password.
//!
//! The drivers pass over a setting that they do not know, though it may be one that asks for safety.

use anyhow::{Context, bail, ensure};
use redis::{Client, TlsCertificates};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use url::Url;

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

/// Reads a Redis URL. As in a Postgres URL, `?sslrootcert=FILE` names a private CA.
pub fn redis_client(url: &str) -> anyhow::Result<Client> {
    const INVALID: &str = "the Redis URL is not valid; it should look like redis://host:6379";
    let parsed = Url::parse(url).context(INVALID)?;
    require_honoured(&parsed, "Redis", |name, _| match name {
        "sslrootcert" | "protocol" => true,
        "db" | "user" | "pass" => parsed.scheme().ends_with("unix"),
        _ => false,
    })?;
    let Some((_, path)) = parsed.query_pairs().find(|(name, _)| name == "sslrootcert") else {
        return Client::open(url).context(INVALID);
    };
    ensure!(
        parsed.scheme() == "rediss",
        "a Redis URL with sslrootcert must start with rediss://"
    );
    let pem = std::fs::read(&*path).with_context(|| format!("cannot read Redis's CA {path}"))?;
    ensure!(
        matches!(CertificateDer::pem_slice_iter(&pem).next(), Some(Ok(_))),
        "{path} holds no certificate in PEM form"
    );
    let certificates = TlsCertificates {
        client_tls: None,
        root_cert: Some(pem),
    };
    Client::build_with_tls(url, certificates).context(INVALID)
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
        assert!(
            redis_client("redis://cache?ssl=true")
                .unwrap_err()
                .to_string()
                .contains("has ssl,")
        );
    }
}
