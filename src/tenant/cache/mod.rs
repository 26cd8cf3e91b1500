//! One org's part of Redis. Every key is built here, from ids alone, behind the org's prefix.
//!
//! A body is sealed under its row's cache token, which Redis never sees and which any change to the
//! row destroys. So no copy outlives its row, and eviction only frees room.

pub(super) mod redis;

use crate::tenant::SecretKeys;
use std::time::Duration;

use uuid::Uuid;

use self::redis::Redis;

const TTL_SECONDS: u64 = 600;
const REQUEST_PATIENCE: Duration = Duration::from_millis(200);
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

/// A handle that can name only its own org's keys.
pub struct OrgCache<'a> {
    redis: &'a Redis,
    keys: &'a SecretKeys,
    org: Uuid,
}

impl<'a> OrgCache<'a> {
    pub(in crate::tenant) fn new(redis: &'a Redis, keys: &'a SecretKeys, org: Uuid) -> Self {
        Self { redis, keys, org }
    }

    /// The braces keep an org in one slot of a Redis Cluster.
    fn key(&self, kind: &str, id: Uuid) -> String {
        format!("{{{}}}:{kind}:{id}", self.org)
    }

    fn body_key(&self, memory: Uuid) -> String {
        self.key("memory", memory)
    }

    fn hot_key(&self, agent: Uuid) -> String {
        self.key("hot_memories", agent)
    }

    /// What a body is sealed under, beside the deployment's secret.
    fn context(&self, memory: Uuid, token: Uuid) -> Vec<u8> {
        [
            b"body",
            &self.org.as_bytes()[..],
            memory.as_bytes(),
            token.as_bytes(),
        ]
        .concat()
    }

    async fn send(&self, commands: &::redis::Pipeline, patience: Duration) {
        if !commands.is_empty() {
            self.redis.call::<()>(commands, patience).await;
        }
    }

    /// The cached body for each memory and token that Postgres has just returned.
    pub async fn bodies(&self, wanted: &[(Uuid, Uuid)]) -> Vec<Option<Vec<u8>>> {
        let mut commands = ::redis::pipe();
        commands.cmd("MGET").arg(
            wanted
                .iter()
                .map(|(memory, _)| self.body_key(*memory))
                .collect::<Vec<_>>(),
        );
        let reply: Option<(Vec<Option<Vec<u8>>>,)> =
            self.redis.call(&commands, REQUEST_PATIENCE).await;
        let mut entries = reply.unwrap_or_default().0.into_iter();
        let unseal = |&(memory, token): &(Uuid, Uuid)| {
            self.keys
                .unseal(&self.context(memory, token), &entries.next()??)
        };
        wanted.iter().map(unseal).collect()
    }

    /// Caches bodies, each given with its memory and token.
    pub async fn store_bodies(&self, bodies: impl IntoIterator<Item = (Uuid, Uuid, Vec<u8>)>) {
        let mut commands = ::redis::pipe();
        for (memory, token, body) in bodies {
            if let Some(sealed) = self.keys.seal(&self.context(memory, token), body) {
                commands
                    .set_ex(self.body_key(memory), sealed, TTL_SECONDS)
                    .ignore();
            }
        }
        self.send(&commands, REQUEST_PATIENCE).await;
    }

    /// Replaces an agent's hot set.
    pub async fn store_hot_set(&self, agent: Uuid, ranks: &[(f64, Uuid)]) {
        let (key, mut commands) = (self.hot_key(agent), ::redis::pipe());
        commands.atomic().del(&key).ignore();
        if !ranks.is_empty() {
            let members: Vec<_> = ranks
                .iter()
                .map(|(rank, memory)| (*rank, memory.to_string()))
                .collect();
            commands
                .zadd_multiple(&key, &members)
                .ignore()
                .expire(&key, TTL_SECONDS as i64)
                .ignore();
        }
        self.send(&commands, REQUEST_PATIENCE).await;
    }

    /// Counts a request of the org, or of one of its keys, in a window that begins with the first.
    /// Returns the count so far, or `None` without Redis.
    pub(in crate::tenant) async fn count_request(
        &self,
        key: Option<Uuid>,
        window: Duration,
    ) -> Option<u32> {
        let (counter, mut commands) = (
            self.key("requests", key.unwrap_or(self.org)),
            ::redis::pipe(),
        );
        commands.atomic().incr(&counter, 1);
        commands
            .cmd("PEXPIRE")
            .arg(&counter)
            .arg(window.as_millis() as u64)
            .arg("NX")
            .ignore();
        self.redis
            .call(&commands, REQUEST_PATIENCE)
            .await
            .map(|(count,)| count)
    }

    /// Removes every key of the org, if Redis is there.
    pub async fn clear(&self) {
        let (pattern, mut cursor) = (format!("{{{}}}:*", self.org), 0);
        loop {
            let mut scan = ::redis::pipe();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern);
            scan.arg("COUNT").arg(2000);
            let page: Option<((u64, Vec<Vec<u8>>),)> = self.redis.call(&scan, SWEEP_PATIENCE).await;
            let ((next, keys),) = page.unwrap_or_default();
            if !keys.is_empty() {
                self.send(::redis::pipe().unlink(keys).ignore(), SWEEP_PATIENCE)
                    .await;
            }
            if next == 0 {
                return;
            }
            cursor = next;
        }
    }

    /// Removes memories, each given with its agent, if Redis is there.
    pub async fn evict(&self, memories: &[(Uuid, Uuid)]) {
        let mut commands = ::redis::pipe();
        for &(memory, agent) in memories {
            commands.del(self.body_key(memory)).ignore();
            commands
                .zrem(self.hot_key(agent), memory.to_string())
                .ignore();
        }
        self.send(&commands, SWEEP_PATIENCE).await;
    }
}
