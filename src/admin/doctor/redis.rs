//! Whether Redis is recent enough, and takes each command that the gateway sends.

use std::time::Duration;

use anyhow::{Context, ensure};
use redis::{AsyncConnectionConfig, ConnectionAddr, InfoDict};
use uuid::Uuid;

use super::Report;
use crate::{networks::is_loopback, tenant::redis_client};

pub(super) async fn check(url: &str, report: &Report) -> anyhow::Result<()> {
    let client = redis_client(url)?;
    if let ConnectionAddr::Tcp(host, _)
    | ConnectionAddr::TcpTls {
        host,
        insecure: true,
        ..
    } = client.get_connection_info().addr()
        && !is_loopback(host)
    {
        report.warn(
            &format!("the connection to Redis at {host} does not verify who answers"),
            "use a rediss:// URL",
        );
    }
    tokio::time::timeout(Duration::from_secs(5), try_commands(client))
        .await
        .context("no answer")?
}

async fn try_commands(client: redis::Client) -> anyhow::Result<()> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    let mut connection = client
        .get_multiplexed_async_connection_with_config(&config)
        .await?;
    // The gateway needs no right to INFO. Without it, `PEXPIRE … NX` below shows an old server.
    if let Ok(about) = redis::cmd("INFO")
        .arg("server")
        .query_async::<InfoDict>(&mut connection)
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
    // Shaped like the gateway's keys, so that the same ACL applies.
    let [body, hot, count] = ["memory", "hot_memories", "requests"]
        .map(|kind| format!("{{{}}}:{kind}:{}", Uuid::nil(), Uuid::new_v4()));
    let commands = format!(
        "PING,SETEX {body} 60 1,MGET {body},UNLINK {body},SCAN 0 COUNT 1,MULTI,ZADD {hot} 1 1,EXPIRE {hot} 60,\
         ZREM {hot} 1,INCRBY {count} 1,PEXPIRE {count} 1000 NX,DEL {count},EXEC"
    );
    for command in commands.split(',') {
        let words = Vec::from_iter(command.split(' '));
        let answer = redis::cmd(words[0])
            .arg(&words[1..])
            .exec_async(&mut connection)
            .await;
        answer.with_context(|| format!("it refuses {}", words[0]))?;
    }
    Ok(())
}
