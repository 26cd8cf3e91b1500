//! `memward dev`: a whole deployment on one machine, from nothing.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;
use uuid::Uuid;

use super::dev_file::{self, DevFile};
use super::logging::Format;
use super::serve::{Serving, bind, stop_signal};
use crate::admin::{self, demo};
use crate::devstack::{Options, Stack};
use crate::gateway::Gateway;
use crate::tenant::{TenancySettings, random_bytes};

#[derive(clap::Args)]
#[command(
    after_help = "Data is kept in MEMWARD_DATA_DIR [default: memward in your data folder].\n\
                  MEMWARD_DEV_SERVERS is `pinned` to install Postgres and Redis, or `system` to use \
                  those on PATH [default: pinned on Linux x86-64, system elsewhere]."
)]
pub struct Args {
    #[command(flatten)]
    serving: Serving,
}

/// What must stay the same from one start to the next. It is saved before any of it is used.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Secrets {
    secret_key: String,
    gateway_password: String,
    /// Each demo org's id, and its key once its sample is stored.
    demos: [(Uuid, Option<String>); demo::ORGS.len()],
}

pub async fn run(Args { serving }: Args) -> anyhow::Result<()> {
    let _traces = serving.logging.start(LevelFilter::WARN, Format::Text)?;
    let stop = stop_signal()?;
    let Some(started) = stop.run_until_cancelled(Box::pin(start(&serving))).await else {
        return Ok(());
    };
    let (mut stack, gateway, listener, metrics) = started?;
    tokio::select! {
        () = gateway.run(listener, Some(metrics), stop) => {}
        error = stack.exited() => return Err(error),
    }
    stack.stop();
    eprintln!("Stopped. Your data is kept for the next start.");
    Ok(())
}

async fn start(serving: &Serving) -> anyhow::Result<(Stack, Gateway, TcpListener, TcpListener)> {
    let data_dir = dev_file::data_dir()?;
    // A second `dev` finds the port busy too, but the folder's lock says better what is wrong.
    let listener = bind(serving.listen, "--listen").await;
    let stack = Stack::start(&Options {
        data_dir: data_dir.clone(),
        cache_dir: serving.embedding.cache_dir()?,
        durable: true,
    })
    .await?;
    let listener = listener?;
    let metrics = bind(
        serving
            .metrics_listen
            .unwrap_or((Ipv4Addr::LOCALHOST, 0).into()),
        "--metrics-listen",
    )
    .await?;
    // Its presence means "ready". There is none to remove on a first start.
    let _ = fs::remove_file(DevFile::path()?);

    let secrets_path = data_dir.join("dev-secrets.json");
    let mut secrets = dev_file::read_json(&secrets_path)?.unwrap_or_else(|| Secrets {
        secret_key: hex::encode(random_bytes::<32>()),
        gateway_password: hex::encode(random_bytes::<24>()),
        demos: std::array::from_fn(|_| (Uuid::new_v4(), None)),
    });
    write_private(&secrets_path, &secrets)?;

    let admin_database_url = stack.admin_database_url();
    let database_url = with_login(
        &admin_database_url,
        "memward_gateway",
        &secrets.gateway_password,
    )?;
    let (model, logins) = (serving.embedding.model(), admin::Logins::of(&database_url));
    let (_, embedder) = tokio::try_join!(
        admin::migrate(&admin_database_url, &logins, &model),
        serving.embedding.embedder()
    )?;
    let settings = TenancySettings {
        database_url: database_url.clone(),
        pool_size: serving.pool_size.into(),
        redis_url: Some(stack.redis_url()),
        secret_keys: secrets.secret_key.parse()?,
        access: serving.access(),
        search_memory_mb: serving.search_memory_mb,
    };
    let gateway = serving.gateway(settings, embedder).await?;

    let mut keys = Vec::new();
    for (sample, (org, key)) in demo::ORGS.iter().zip(&mut secrets.demos) {
        let working = sample
            .ensure(&gateway.tenancy, gateway.system(*org), key.take())
            .await
            .context("cannot set up the demo org")?;
        keys.push(key.insert(working).clone());
    }
    write_private(&secrets_path, &secrets)?;

    let file = DevFile {
        url: format!("http://{}/graphql", reachable(listener.local_addr()?)),
        api_key: keys[0].clone(),
        database_url,
        admin_database_url,
        redis_url: stack.redis_url(),
        metrics_url: Some(format!(
            "http://{}/metrics",
            reachable(metrics.local_addr()?)
        )),
    };
    write_private(&DevFile::path()?, &file)?;
    greet(&file, &keys[1], &data_dir);
    Ok((stack, gateway, listener, metrics))
}

fn greet(DevFile { url, api_key, .. }: &DevFile, second_key: &str, data_dir: &Path) {
    // A browser sends no fragment to any server, and the page takes it out of the address.
    let origin = url.trim_end_matches("/graphql");
    let playground = format!("{origin}/playground#key={api_key}&key={second_key}");
    println!(
        "
memward is ready. Ctrl-C stops it.

  URL      {url}
  API key  {api_key}
  Data     {data_dir}

Open the playground, signed in to both demo orgs:

  {playground}

Or try it here:

  curl -s {url} -H 'Authorization: Bearer {api_key}' -H 'Content-Type: application/json' -d '{{\"query\": \"{{ memories(first: 3) {{ nodes {{ content agent {{ name }} }} }} }}\"}}'

Connect an MCP client, such as Claude Code, for one end user:

  claude mcp add --transport http memward {origin}/mcp --header 'Authorization: Bearer {api_key}' --header 'Memward-Actor: traveller-1'

A second org shares the database and sees none of that. Its key is {second_key}
",
        data_dir = data_dir.display(),
    );
}

/// An address that a client on this machine can connect to.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

fn with_login(url: &str, user: &str, password: &str) -> anyhow::Result<String> {
    let mut url = url::Url::parse(url)?;
    url.set_username(user)
        .and_then(|()| url.set_password(Some(password)))
        .map_err(|()| anyhow!("the dev database's URL has no host"))?;
    Ok(url.into())
}

/// Replaces a file in one step, readable by its owner alone.
fn write_private(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    let draft = path.with_extension("new");
    let write = || -> anyhow::Result<()> {
        let mut file = fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(value)?)?;
        file.sync_all()?;
        Ok(fs::rename(&draft, path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
