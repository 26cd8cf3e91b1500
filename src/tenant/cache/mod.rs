//! One org's part of Redis. Every key is built here, from ids alone, behind the org's prefix.
//!
//! A body is sealed under its row's cache token, which Redis never sees and which any change to the
//! row destroys. So no copy outlives its row, and eviction only frees room.

mod cluster;
pub(super) mod discovery;
mod node;
pub(super) mod redis;
mod server;

use super::{Owner, Partition, Stamp};
use crate::page::MAX_ITEMS;
use crate::tenant::SecretKeys;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use std::collections::HashSet;
use std::time::Duration;

use uuid::Uuid;

use self::redis::Redis;

const TTL_SECONDS: u64 = 600;
const REQUEST_PATIENCE: Duration = Duration::from_millis(200);
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);
const CONNECT_PATIENCE: Duration = Duration::from_secs(1);
/// How often a Redis that does not answer is tried again.
const RETRY_EVERY: Duration = Duration::from_millis(250);

/// The braces keep an org in one slot of a Redis Cluster.
fn org_key(org: Uuid, kind: &str, id: Uuid) -> String {
    format!("{{{org}}}:{kind}:{id}")
}

/// A key in the org's slot that is never set.
fn absent_key(org: Uuid) -> String {
    org_key(org, "memory", Uuid::nil())
}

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

    fn body_key(&self, memory: Uuid) -> String {
        org_key(self.org, "memory", memory)
    }

    /// An end user's id is not for Redis to know.
    fn hot_key(&self, Partition { agent, owner }: &Partition) -> String {
        let key = org_key(self.org, "hot_memories", *agent);
        match owner {
            Owner::Shared => key,
            Owner::Everyone => key + ":all",
            Owner::Actor(actor) => format!(
                "{key}:{}",
                self.keys.tag(
                    &[
                        b"actor",
                        &self.org.as_bytes()[..],
                        actor.as_str().as_bytes()
                    ]
                    .concat()
                )
            ),
        }
    }

    /// The member of a sorted set that vouches for the rest: that these were a partition's hottest at this stamp.
    fn voucher(&self, key: &str, stamp: Stamp, ranks: &[(f64, Uuid)]) -> String {
        let mut vouched = [
            key.as_bytes(),
            &stamp.hash.to_be_bytes(),
            &stamp.size.to_be_bytes(),
        ]
        .concat();
        for (rank, memory) in ranks {
            vouched.extend(rank.to_be_bytes().iter().chain(memory.as_bytes()));
        }
        self.keys.tag(&vouched)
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
            self.redis.call::<()>(self.org, commands, patience).await;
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
            self.redis.call(self.org, &commands, REQUEST_PATIENCE).await;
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

    /// A partition's hottest, with their ranks, if Redis has those of this very stamp.
    pub async fn hot_set(&self, partition: &Partition, stamp: Stamp) -> Option<Vec<(f64, Uuid)>> {
        let key = self.hot_key(partition);
        let (mut members,): (Vec<(String, f64)>,) = self
            .redis
            .call(
                self.org,
                ::redis::pipe().zrevrange_withscores(&key, 0, MAX_ITEMS as isize),
                REQUEST_PATIENCE,
            )
            .await?;
        let (voucher, _) = members.pop()?;
        let ranks: Vec<_> = members
            .into_iter()
            .map(|(memory, rank)| Some((rank, memory.parse().ok()?)))
            .collect::<Option<_>>()?;
        let is_vouched = verify_slices_are_equal(
            voucher.as_bytes(),
            self.voucher(&key, stamp, &ranks).as_bytes(),
        )
        .is_ok();
        (is_vouched && !self.keys.is_empty()).then_some(ranks)
    }

    /// Replaces a partition's hot set.
    pub async fn store_hot_set(&self, partition: &Partition, stamp: Stamp, ranks: &[(f64, Uuid)]) {
        let (key, mut commands) = (self.hot_key(partition), ::redis::pipe());
        let members = ranks
            .iter()
            .map(|(rank, memory)| (*rank, memory.to_string()));
        let members = Vec::from_iter(members.chain([(f64::MIN, self.voucher(&key, stamp, ranks))]));
        commands
            .atomic()
            .del(&key)
            .zadd_multiple(&key, &members)
            .expire(&key, TTL_SECONDS as i64);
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
            org_key(self.org, "requests", key.unwrap_or(self.org)),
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
            .call(self.org, &commands, REQUEST_PATIENCE)
            .await
            .map(|(count,)| count)
    }

    /// Removes every key of the org, if Redis is there.
    pub async fn clear(&self) {
        // A cluster redirects only commands that name a key, and SCAN names none. Sent by itself, it
        // goes to the slot's owner as last known. Sent behind this, it follows the slot, even to a
        // node that is still taking it over.
        let mut follow = ::redis::pipe();
        if self.redis.is_cluster() {
            follow.cmd("MGET").arg(absent_key(self.org)).ignore();
            self.send(&follow, SWEEP_PATIENCE).await;
            self.scan_and_unlink(&::redis::pipe()).await;
        }
        self.scan_and_unlink(&follow).await;
    }

    async fn scan_and_unlink(&self, before_each_page: &::redis::Pipeline) {
        let (pattern, mut cursor) = (format!("{{{}}}:*", self.org), 0);
        loop {
            let mut scan = before_each_page.clone();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern);
            scan.arg("COUNT").arg(2000);
            let page: Option<((u64, Vec<Vec<u8>>),)> =
                self.redis.call(self.org, &scan, SWEEP_PATIENCE).await;
            let ((next, keys),) = page.unwrap_or_default();
            // A cluster refuses a command whose keys are on both sides of a move.
            let mut unlink = ::redis::pipe();
            for key in keys {
                unlink.unlink(key).ignore();
            }
            self.send(&unlink, SWEEP_PATIENCE).await;
            if next == 0 {
                return;
            }
            cursor = next;
        }
    }

    /// Removes memories, each given with its partition, and the hot sets that could name them, if Redis is there.
    pub async fn evict(&self, memories: &[(Uuid, Partition)]) {
        let whole = |(_, partition): &(Uuid, Partition)| Partition {
            agent: partition.agent,
            owner: Owner::Everyone,
        };
        let partitions = memories
            .iter()
            .map(|(_, partition)| partition.clone())
            .chain(memories.iter().map(whole));
        self.evict_hot_sets(HashSet::<Partition>::from_iter(partitions))
            .await;
        self.delete(
            memories
                .iter()
                .map(|(memory, _)| self.body_key(*memory))
                .collect(),
        )
        .await;
    }

    pub async fn evict_hot_sets(&self, partitions: impl IntoIterator<Item = Partition>) {
        self.delete(
            partitions
                .into_iter()
                .map(|partition| self.hot_key(&partition))
                .collect(),
        )
        .await;
    }

    async fn delete(&self, keys: Vec<String>) {
        if !keys.is_empty() {
            self.send(::redis::pipe().del(keys).ignore(), SWEEP_PATIENCE)
                .await;
        }
    }
}
