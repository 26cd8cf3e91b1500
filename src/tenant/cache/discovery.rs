//! Finds out whether the URLs lead to one server or to a cluster.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use bb8_redis::RedisConnectionManager;
use bb8_redis::bb8::ManageConnection;
use futures::future::select_ok;
use redis::{ConnectionInfo, Value};
use tokio::time::timeout;

use super::CONNECT_PATIENCE;
use crate::tenant::RedisUrls;

/// Goes by the first server to answer, and fails if none does.
pub async fn is_cluster(urls: &RedisUrls) -> anyhow::Result<bool> {
    let answers = urls.servers().iter().map(|info| Box::pin(is_node(info)));
    let first = timeout(CONNECT_PATIENCE, select_ok(answers)).await;
    let (is_cluster, _) = first.context("no answer")??;
    ensure!(
        is_cluster || urls.servers().len() == 1,
        "several URLs must be the nodes of one Redis Cluster, and these are not"
    );
    Ok(is_cluster)
}

/// Asks with `HELLO`, because no ACL can withhold that.
async fn is_node(info: &ConnectionInfo) -> anyhow::Result<bool> {
    let mut link = RedisConnectionManager::new(info.clone())?.connect().await?;
    link.set_response_timeout(CONNECT_PATIENCE);
    // A server that wants a password says so here, and is not taken for a proxy below.
    redis::cmd("PING").exec_async(&mut link).await?;
    let hello = redis::cmd("HELLO");
    match hello.query_async::<HashMap<String, Value>>(&mut link).await {
        Ok(about) => Ok(about.get("mode") == Some(&Value::BulkString(b"cluster".into()))),
        // A proxy that stands for one server may not know the command.
        Err(error) if error.code().is_some() => Ok(false),
        Err(error) => Err(error.into()),
    }
}
