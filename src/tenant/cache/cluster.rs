//! A Redis Cluster. The redis crate's client keeps the map of slots and follows redirections, and
//! reaches each node through a [`Node`].

use std::sync::Arc;

use parking_lot::RwLock;
use redis::aio::ConnectionLike;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{
    MultipleNodeRoutingInfo, ResponsePolicy, Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr,
};
use redis::{Cmd, FromRedisValue, Pipeline, RedisFuture, Value};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::node::Node;
use super::server::Failure;
use super::{CONNECT_PATIENCE, RETRY_EVERY, absent_key, discovery};
use crate::tenant::RedisUrls;

/// Enough for a `MOVED` and then an `ASK`. Waiting out a fault would cost more than a miss does.
const RETRIES: u32 = 2;

pub(super) struct Cluster {
    state: Arc<State>,
    _watcher: AbortOnDropHandle<()>,
}

struct State {
    urls: RedisUrls,
    client: ClusterClient,
    router: RwLock<ClusterConnection<Node>>,
    /// Told when a call has not reached its node.
    doubted: Notify,
}

impl Cluster {
    pub(super) async fn open(urls: &RedisUrls) -> anyhow::Result<Self> {
        let client = (urls.cluster().retries(RETRIES))
            .min_retry_wait(0)
            .max_retry_wait(1)
            .build()?;
        let state = Arc::new(State {
            router: RwLock::new(client.get_async_generic_connection().await?),
            urls: urls.clone(),
            client,
            doubted: Notify::new(),
        });
        Ok(Self {
            _watcher: AbortOnDropHandle::new(tokio::spawn(state.clone().watch())),
            state,
        })
    }

    /// Sends `commands` to the primary that has the org's keys. The caller sets the time limit.
    pub(super) async fn call<T: FromRedisValue>(
        &self,
        org: Uuid,
        commands: &Pipeline,
    ) -> Result<T, Failure> {
        let route = Route::with_key(absent_key(org), SlotAddr::Master);
        let mut routed = self.state.to(SingleNodeRoutingInfo::SpecificNode(route));
        let reply = commands.query_async(&mut routed).await;
        let reply = reply.map_err(Failure::from);
        if let Err(Failure::Skipped | Failure::Unanswered) = reply {
            self.state.doubted.notify_one();
        }
        reply
    }
}

impl State {
    fn to(&self, route: SingleNodeRoutingInfo) -> Routed {
        let router = self.router.read().clone();
        Routed { router, route }
    }

    /// Looks for the node that has taken over from a lost one, which cannot redirect calls itself.
    async fn watch(self: Arc<Self>) {
        loop {
            self.doubted.notified().await;
            if self.any_node_answers().await {
                // Any node but the key's own says `MOVED`, on which the client reads the slots again.
                let mut anywhere = self.to(SingleNodeRoutingInfo::Random);
                let mut read = redis::pipe();
                read.cmd("MGET").arg(absent_key(Uuid::nil()));
                let _ = timeout(CONNECT_PATIENCE, read.exec_async(&mut anywhere)).await;
            } else if discovery::is_cluster(&self.urls).await.unwrap_or(false)
                && let Ok(router) = self.client.get_async_generic_connection().await
            {
                // The whole cluster has come back at other addresses.
                *self.router.write() = router;
            }
            sleep(RETRY_EVERY).await;
        }
    }

    async fn any_node_answers(&self) -> bool {
        let all = MultipleNodeRoutingInfo::AllNodes;
        let all = RoutingInfo::MultiNode((all, Some(ResponsePolicy::OneSucceeded)));
        // A `Node` answers a bare PING itself.
        let mut ping = redis::cmd("PING");
        ping.arg("memward");
        let mut router = self.router.read().clone();
        let answer = timeout(CONNECT_PATIENCE, router.route_command(ping, all)).await;
        matches!(answer, Ok(Ok(_)))
    }
}

/// The client, with the first node to try chosen. By itself it sends a `SCAN` to any node.
struct Routed {
    router: ClusterConnection<Node>,
    route: SingleNodeRoutingInfo,
}

impl ConnectionLike for Routed {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        let route = RoutingInfo::SingleNode(self.route.clone());
        Box::pin(self.router.route_command(command.clone(), route))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let (commands, route) = (commands.clone(), self.route.clone());
        Box::pin(self.router.route_pipeline(commands, offset, count, route))
    }

    fn get_db(&self) -> i64 {
        self.router.get_db()
    }
}
