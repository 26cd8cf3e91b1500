//! Whether Redis is recent enough, and takes each command that the gateway sends. In a cluster, that
//! is asked of every node, because each has its own users and certificate.

use std::time::Duration;

use anyhow::{Context, ensure};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, InfoDict, Value};
use uuid::Uuid;

use super::Report;
use crate::{
    networks::is_loopback,
    tenant::{RedisUrls, is_redis_cluster},
};

pub(super) async fn check(urls: &str, report: &Report) -> anyhow::Result<()> {
    let urls = RedisUrls::parse(urls)?;
    let mut servers = urls.servers().to_vec();
    if let Some(host) = servers.iter().find_map(unverified_host) {
        report.warn(
            &format!("the connection to Redis at {host} does not verify who answers"),
            "use a rediss:// URL",
        );
    }
    let is_cluster = is_redis_cluster(&urls).await?;
    let (mut checked, mut needs_every_slot) = (0, false);
    while let Some(server) = servers.get(checked).cloned() {
        let check = async {
            let mut connection = connect(&server).await?;
            require_version(&mut connection).await?;
            if is_cluster {
                for node in nodes(&server, &mut connection).await? {
                    if servers.iter().all(|known| known.addr() != node.addr()) {
                        servers.push(node);
                    }
                }
                needs_every_slot |= requires_full_coverage(&mut connection).await;
            }
            try_commands(&mut connection, is_cluster).await
        };
        let outcome = tokio::time::timeout(Duration::from_secs(5), check).await;
        let outcome = outcome.context("no answer").flatten();
        outcome.with_context(|| format!("at {}", server.addr()))?;
        checked += 1;
    }
    if needs_every_slot {
        report.warn(
            "the Redis Cluster stops caching for all orgs while any one primary is lost",
            "set `cluster-require-full-coverage no` on every node",
        );
    }
    Ok(())
}

fn unverified_host(server: &ConnectionInfo) -> Option<&str> {
    match server.addr() {
        ConnectionAddr::Tcp(host, _)
        | ConnectionAddr::TcpTls {
            host,
            insecure: true,
            ..
        } if !is_loopback(host) => Some(host),
        _ => None,
    }
}

async fn connect(server: &ConnectionInfo) -> redis::RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    Client::open(server.clone())?
        .get_multiplexed_async_connection_with_config(&config)
        .await
}

/// The gateway needs no right to INFO. Without it, `PEXPIRE … NX` shows an old server. Valkey gives
/// the version of Redis that it is compatible with.
async fn require_version(connection: &mut MultiplexedConnection) -> anyhow::Result<()> {
    if let Ok(about) = redis::cmd("INFO")
        .arg("server")
        .query_async::<InfoDict>(connection)
        .await
    {
        let version: String = about.get("redis_version").unwrap_or_default();
        let major = version
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok());
        ensure!(
            major.is_none_or(|major| major >= 7),
            "it is version {version}, and 7 or later is needed"
        );
    }
    Ok(())
}

/// The primaries and replicas that `server` knows of, each with its login and CA.
async fn nodes(
    server: &ConnectionInfo,
    connection: &mut MultiplexedConnection,
) -> anyhow::Result<Vec<ConnectionInfo>> {
    let ranges: Vec<Vec<Value>> = (redis::cmd("CLUSTER").arg("SLOTS"))
        .query_async(connection)
        .await
        .context("it refuses CLUSTER SLOTS")?;
    let mut nodes = Vec::new();
    // A range is its first and last slot, and then its nodes.
    for node in ranges.iter().flat_map(|range| range.iter().skip(2)) {
        let Some([its_host, its_port, ..]) = node.as_sequence() else {
            continue;
        };
        let mut address = server.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            *port = redis::from_redis_value_ref(its_port)?;
            // A node that is given no host is on the same one.
            let its_host: Option<String> = redis::from_redis_value_ref(its_host)?;
            if let Some(its_host) = its_host.filter(|its_host| !its_host.is_empty()) {
                *host = its_host;
            }
        }
        nodes.push(server.clone().set_addr(address));
    }
    Ok(nodes)
}

/// False if the node will not say.
async fn requires_full_coverage(connection: &mut MultiplexedConnection) -> bool {
    let mut read = redis::cmd("CONFIG");
    read.arg("GET").arg("cluster-require-full-coverage");
    let setting = read.query_async::<Vec<(String, String)>>(connection).await;
    setting.is_ok_and(|setting| setting.iter().any(|(_, value)| value == "yes"))
}

async fn try_commands(
    connection: &mut MultiplexedConnection,
    is_cluster: bool,
) -> anyhow::Result<()> {
    // Shaped like the gateway's keys, so that the same ACL applies.
    let [body, hot, count] = ["memory", "hot_memories", "requests"]
        .map(|kind| format!("{{{}}}:{kind}:{}", Uuid::nil(), Uuid::new_v4()));
    let commands = format!(
        "PING,SETEX {body} 60 1,MGET {body},UNLINK {body},SCAN 0 COUNT 1,MULTI,ZADD {hot} 1 1,EXPIRE {hot} 60,\
         ZREVRANGE {hot} 0 0,ZREM {hot} 1,INCRBY {count} 1,PEXPIRE {count} 1000 NX,DEL {count},EXEC"
    );
    let mut was_redirected = false;
    for command in commands.split(',').chain(is_cluster.then_some("ASKING")) {
        let words = Vec::from_iter(command.split(' '));
        let answer = redis::cmd(words[0])
            .arg(&words[1..])
            .exec_async(connection)
            .await;
        match answer {
            // A node checks the user's rights before it looks whose the key is.
            Err(error) if is_cluster && error.redirect_node().is_some() => was_redirected = true,
            Err(error) if was_redirected && error.code() == Some("EXECABORT") => {}
            answer => answer.with_context(|| format!("it refuses {}", words[0]))?,
        }
    }
    Ok(())
}
