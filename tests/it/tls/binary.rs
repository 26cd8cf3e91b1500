//! The real binary, with TLS in front of it and behind it.

use std::{
    fs,
    net::SocketAddr,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
    sync::Arc,
};

use memward::devstack::{Options, Stack};
use sqlx::{Connection, PgConnection};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::pki::{Ca, Leaf};
use crate::{
    doctor::{outcome, serve},
    support::{App, Running, Value, cache_dir, eventually, memward, text},
};

async fn address(gateway: &mut Running) -> SocketAddr {
    let listening: Value = serde_json::from_str(&gateway.line_with("listening").await).unwrap();
    text(&listening["address"]).parse().unwrap()
}

#[tokio::test]
async fn serve_takes_up_a_whole_new_pair_and_commands_reach_it_with_certificates() {
    let (app, ca) = (App::start().await, Ca::new());
    let (org, first, second, client) = (app.org("org").await, ca.issue(), ca.issue(), ca.issue());
    let mut gateway = Running::spawn(
        serve(&app.database.gateway_url, &app.database.redis_url)
            .env("MEMWARD_TLS_CERT", &first.path)
            .env("MEMWARD_TLS_KEY", &first.key_path)
            .env("MEMWARD_TLS_CLIENT_CA", &ca.path),
    );
    let address = address(&mut gateway).await;
    let shown = async || {
        let stream = ca.connect(address, Some(&client)).await.unwrap();
        stream.get_ref().1.peer_certificates().unwrap()[0].clone()
    };
    fs::write(&first.path, &fs::read(&second.path).unwrap()[..200]).unwrap();
    gateway.line_with("cut short").await;
    assert_eq!(shown().await, first.der);
    fs::copy(&second.path, &first.path).unwrap();
    gateway.line_with("does not belong").await;
    assert_eq!(shown().await, first.der);
    fs::copy(&second.key_path, &first.key_path).unwrap();
    gateway.line_with("reloaded").await;
    assert_eq!(shown().await, second.der);

    let input = ca.path.with_extension("jsonl");
    fs::write(&input, "{\"content\": \"sent over mutual TLS\"}\n").unwrap();
    let mut import = memward(&[
        "import",
        input.to_str().unwrap(),
        "--agent",
        "a",
        "--key",
        &org.key,
    ]);
    import.env(
        "MEMWARD_URL",
        format!("https://localhost:{}", address.port()),
    );
    import
        .env("MEMWARD_CLIENT_CERT", &client.path)
        .env("MEMWARD_CLIENT_KEY", &client.key_path);
    let (passed, said) = outcome(import.env("MEMWARD_CA_CERT", &client.path)).await;
    assert!(!passed && said.contains("certificate"), "{said}");
    let (passed, said) = outcome(import.env("MEMWARD_CA_CERT", &ca.path)).await;
    assert!(passed, "{said}");
    assert_eq!(
        app.value("SELECT content FROM memories").await,
        "sent over mutual TLS"
    );
}

async fn turn_on_tls(postgres: &str, leaf: &Leaf) {
    let mut admin = PgConnection::connect(postgres).await.unwrap();
    let data: String = sqlx::query_scalar("SHOW data_directory")
        .fetch_one(&mut admin)
        .await
        .unwrap();
    for (from, name) in [(&leaf.path, "server.crt"), (&leaf.key_path, "server.key")] {
        let to = Path::new(&data).join(name);
        fs::copy(from, &to).unwrap();
        fs::set_permissions(&to, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&to, Some(fs::metadata(&data).unwrap().uid()), None).unwrap();
    }
    for statement in ["ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()"] {
        sqlx::raw_sql(statement).execute(&mut admin).await.unwrap();
    }
    let url = format!("{postgres}?sslmode=require");
    eventually("Postgres offers TLS", async || {
        PgConnection::connect(&url).await.is_ok()
    })
    .await;
}

/// Ends TLS in front of Redis, and returns the URL that goes through it.
async fn front(redis: &str, leaf: &Leaf) -> String {
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![leaf.der.clone()], leaf.key.clone_key());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut url = Url::parse(&redis.replace("redis://", "rediss://")).unwrap();
    let port = url.port().unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port()))
        .unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = acceptor.accept(stream);
            tokio::spawn(async move {
                let (mut client, mut server) = (
                    handshake.await?,
                    TcpStream::connect(("127.0.0.1", port)).await?,
                );
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    url.into()
}

#[tokio::test]
async fn the_stores_are_reached_over_tls_and_only_with_the_right_ca_and_name() {
    let (folder, ca, wrong) = (tempfile::tempdir().unwrap(), Ca::new(), Ca::new());
    let options = Options {
        data_dir: folder.path().into(),
        cache_dir: cache_dir(),
        durable: false,
    };
    let (stack, leaf) = (Stack::start(&options).await.unwrap(), ca.issue());
    let plain = stack.admin_database_url();
    let plain = plain.split('?').next().unwrap();
    turn_on_tls(plain, &leaf).await;
    let fronted = front(&stack.redis_url(), &leaf).await;
    let urls = |host: &str, ca: &Ca| {
        let ca = ca.path.display();
        [
            format!("{plain}?sslmode=verify-full&sslrootcert={ca}"),
            format!("{fronted}?sslrootcert={ca}"),
        ]
        .map(|url| url.replace("127.0.0.1", host))
    };
    let [postgres, redis] = urls("localhost", &ca);
    let (passed, said) = outcome(&mut memward(&[
        "migrate",
        "--admin-database-url",
        &postgres,
    ]))
    .await;
    assert!(passed, "{said}");
    let doctor = |postgres: &str, redis: &str| {
        memward(&["doctor", "--database-url", postgres, "--redis-url", redis])
    };
    let (passed, said) = outcome(&mut doctor(&postgres, &redis)).await;
    assert!(passed && said.contains("Redis takes"), "{said}");

    let mut gateway = Running::spawn(&mut serve(&postgres, &redis));
    let ready = reqwest::get(format!("http://{}/readyz", address(&mut gateway).await)).await;
    assert_eq!(ready.unwrap().status(), 200);
    assert!(!gateway.output().contains("cannot reach Redis"));
    let encrypted: bool = sqlx::query_scalar("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'memward'")
        .fetch_one(&mut PgConnection::connect(plain).await.unwrap()).await.unwrap();
    assert!(encrypted);

    for [postgres, redis] in [urls("localhost", &wrong), urls("127.0.0.1", &ca)] {
        let (passed, said) = outcome(&mut doctor(&postgres, &redis)).await;
        assert!(!passed && said.matches("FAIL").count() == 2, "{said}");
        assert!(
            said.lines()
                .filter(|line| line.starts_with("FAIL"))
                .all(|line| line.contains("certificate")),
            "{said}"
        );
        let (passed, said) = outcome(&mut serve(&postgres, &redis)).await;
        assert!(!passed && said.contains("certificate"), "{said}");
    }
}
