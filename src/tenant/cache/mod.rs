//! One org's part of Redis. Every key is built here, from ids alone, behind the org's prefix.

pub(super) mod redis;

use std::time::Duration;

use uuid::Uuid;

use self::redis::Redis;
use super::Tx;

const TTL_SECONDS: u64 = 600;
const REQUEST_PATIENCE: Duration = Duration::from_millis(200);
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

/// A handle that can name only its own org's keys.
pub struct OrgCache<'a> {
    redis: &'a Redis,
    org: Uuid,
}

impl<'a> OrgCache<'a> {
    /// Nothing is cached from a snapshot older than this. A second sweep, later than this after the
    /// first, therefore catches any reader that saw a memory just before it was deleted.
    pub const FILL_WINDOW: Duration = Duration::from_millis(1500);

    pub(in crate::tenant) fn new(redis: &'a Redis, org: Uuid) -> Self {
        Self { redis, org }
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

    /// What an entry must begin with to count for this org, memory and cache token.
    fn seal(&self, memory: Uuid, token: Uuid) -> String {
        format!("{} {memory} {token} ", self.org)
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
            let entry = entries.next()??;
            entry
                .strip_prefix(self.seal(memory, token).as_bytes())
                .map(<[u8]>::to_vec)
        };
        wanted.iter().map(unseal).collect()
    }

    /// Caches bodies, each with its memory and token, that `read_in` has just read.
    pub async fn store_bodies(
        &self,
        read_in: &Tx,
        bodies: impl IntoIterator<Item = (Uuid, Uuid, String)>,
    ) {
        let mut commands = ::redis::pipe();
        for (memory, token, body) in bodies {
            commands
                .set_ex(
                    self.body_key(memory),
                    self.seal(memory, token) + &body,
                    TTL_SECONDS,
                )
                .ignore();
        }
        self.fill(read_in, &commands).await;
    }

    /// Replaces an agent's hot set with the ranks that `read_in` has just read.
    pub async fn store_hot_set(&self, read_in: &Tx, agent: Uuid, ranks: &[(f64, Uuid)]) {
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
        self.fill(read_in, &commands).await;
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

    async fn fill(&self, read_in: &Tx, commands: &::redis::Pipeline) {
        if !commands.is_empty() && read_in.age() < Self::FILL_WINDOW {
            self.redis.call::<()>(commands, REQUEST_PATIENCE).await;
        }
    }

    /// Removes every key of the org. False if Redis did not confirm it in time.
    pub async fn clear(&self) -> bool {
        let (pattern, mut cursor) = (format!("{{{}}}:*", self.org), 0);
        loop {
            let mut scan = ::redis::pipe();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern);
            scan.arg("COUNT").arg(2000);
            let page: Option<((u64, Vec<Vec<u8>>),)> = self.redis.call(&scan, SWEEP_PATIENCE).await;
            let Some(((next, keys),)) = page else {
                return false;
            };
            let mut unlink = ::redis::pipe();
            unlink.cmd("UNLINK").arg(&keys).ignore();
            if !keys.is_empty()
                && self
                    .redis
                    .call::<()>(&unlink, SWEEP_PATIENCE)
                    .await
                    .is_none()
            {
                return false;
            }
            if next == 0 {
                return true;
            }
            cursor = next;
        }
    }

    /// Removes memories, each given with its agent. False if Redis did not confirm it in time,
    /// of which there is more when no request is waiting.
    pub async fn evict(&self, memories: &[(Uuid, Uuid)], in_background: bool) -> bool {
        let patience = if in_background {
            SWEEP_PATIENCE
        } else {
            REQUEST_PATIENCE
        };
        let mut commands = ::redis::pipe();
        for &(memory, agent) in memories {
            commands
                .del(self.body_key(memory))
                .ignore()
                .zrem(self.hot_key(agent), memory.to_string())
                .ignore();
        }
        commands.is_empty() || self.redis.call::<()>(&commands, patience).await.is_some()
    }
}
