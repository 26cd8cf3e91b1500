//! A real Redis Cluster of three primaries, and an operator's ways to change it.

use std::{net::Ipv4Addr, path::PathBuf};

use memward::devstack::Programs;
use redis::{FromRedisValue, cmd};
use tempfile::TempDir;
use tokio::{net::TcpSocket, process::Command};

use super::checks::command;
use crate::{
    support::{Running, cache_dir, eventually},
    tls::pki::Ca,
};

/// The gateway's. It has a comma, as a list of URLs does.
pub const PASSWORD: &str = "hunter2,hunter3";
/// The rights that `docs/operations.md` gives the gateway's user.
const RIGHTS: &str = "~* +ping +cluster|slots +asking +mget +setex +del +unlink +scan +multi +exec \
                      +zadd +zrem +zrevrange +expire +pexpire +incrby";

pub struct Node {
    pub process: Running,
    pub port: u16,
    pub tls_port: u16,
    bus_port: u16,
    /// Keeps the ports from other tests, also once the node is dead.
    _reserved: [TcpSocket; 3],
    _folder: TempDir,
}

impl Node {
    /// Runs a command, given as words with spaces between, as the operator.
    pub async fn run<T: FromRedisValue>(&self, line: &str) -> T {
        let words = Vec::from_iter(line.split(' '));
        let url = format!("redis://:operator@127.0.0.1:{}", self.port);
        command(&url, cmd(words[0]).arg(&words[1..])).await
    }

    /// As the gateway's user.
    pub fn url(&self) -> String {
        format!("redis://gateway:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    pub async fn keys_of(&self, org: &str) -> Vec<String> {
        self.run(&format!("KEYS {{{org}}}:*")).await
    }

    async fn id(&self) -> String {
        self.run("CLUSTER MYID").await
    }

    async fn until_it_says(&self, line: &str, text: &str) {
        eventually(&format!("{line} gives {text}"), async || {
            self.run::<String>(line).await.contains(text)
        })
        .await;
    }
}

pub struct Cluster {
    /// The three primaries, and then any replica.
    pub nodes: Vec<Node>,
    pub ca: Ca,
    program: PathBuf,
}

impl Cluster {
    pub async fn start() -> Self {
        let mut cluster = Self {
            nodes: Vec::new(),
            ca: Ca::new(),
            program: Programs::locate(&cache_dir()).await.unwrap().redis,
        };
        for slots in ["0 5000", "5001 10000", "10001 16383"] {
            let node = cluster.add_node().await;
            node.run::<()>(&format!("CLUSTER ADDSLOTSRANGE {slots}"))
                .await;
        }
        for node in &cluster.nodes {
            node.until_it_says("CLUSTER INFO", "cluster_slots_ok:16384")
                .await;
            node.until_it_says("CLUSTER INFO", "cluster_state:ok").await;
        }
        cluster
    }

    async fn add_node(&mut self) -> &Node {
        let reserved = [(); 3].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).unwrap();
            socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
            socket
        });
        let [port, tls_port, bus_port] = reserved
            .each_ref()
            .map(|socket| socket.local_addr().unwrap().port());
        let (folder, leaf) = (tempfile::tempdir().unwrap(), self.ca.issue());
        let (certificate, key) = (&leaf.path, &leaf.key_path);
        let settings = format!(
            "bind 127.0.0.1\nport {port}\nsave \"\"\n\
             requirepass operator\nmasterauth operator\nuser gateway on >{PASSWORD} {RIGHTS}\n\
             tls-port {tls_port}\ntls-cert-file {certificate:?}\ntls-key-file {key:?}\ntls-auth-clients no\n\
             cluster-enabled yes\ncluster-port {bus_port}\ncluster-node-timeout 2000\n\
             cluster-announce-hostname localhost\ncluster-require-full-coverage no\n\
             repl-diskless-sync-delay 0\n"
        );
        std::fs::write(folder.path().join("redis.conf"), settings).unwrap();
        let mut server = Command::new(&self.program);
        server
            .arg("redis.conf")
            .current_dir(&folder)
            .kill_on_drop(true);
        let mut node = Node {
            process: Running::spawn(&mut server),
            port,
            tls_port,
            bus_port,
            _reserved: reserved,
            _folder: folder,
        };
        node.process.line_with("Ready to accept connections").await;
        let epoch = self.nodes.len() + 1;
        node.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"))
            .await;
        for Node { port, bus_port, .. } in &self.nodes {
            node.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {port} {bus_port}"))
                .await;
        }
        self.nodes.push(node);
        self.nodes.last().unwrap()
    }

    /// Gives the first primary a replica that is ready to take over.
    pub async fn add_replica(&mut self) {
        let primary = self.nodes[0].id().await;
        let replica = self.add_node().await;
        replica
            .until_it_says("CLUSTER INFO", "cluster_slots_ok:16384")
            .await;
        replica
            .run::<()>(&format!("CLUSTER REPLICATE {primary}"))
            .await;
        replica
            .until_it_says("INFO replication", "master_link_status:up")
            .await;
        for node in &self.nodes {
            node.until_it_says("CLUSTER NODES", &format!("slave {primary}"))
                .await;
        }
    }

    pub async fn configure(&self, setting: &str) {
        for node in &self.nodes {
            node.run::<()>(&format!("CONFIG SET {setting}")).await;
        }
    }

    pub async fn slot_of(&self, org: &str) -> u16 {
        self.nodes[0].run(&format!("CLUSTER KEYSLOT {org}")).await
    }

    /// Moves an org's slot, and its keys, to the primary with this index.
    pub async fn place(&self, org: &str, to: usize) {
        let from = match self.slot_of(org).await {
            ..=5000 => 0,
            5001..=10000 => 1,
            _ => 2,
        };
        if from != to {
            self.begin_move(org, from, to).await.finish().await;
        }
    }

    /// Leaves an org's slot between two primaries, with all its keys still on the first.
    pub async fn begin_move(&self, org: &str, from: usize, to: usize) -> Move<'_> {
        let (slot, from, to) = (self.slot_of(org).await, &self.nodes[from], &self.nodes[to]);
        to.run::<()>(&format!(
            "CLUSTER SETSLOT {slot} IMPORTING {}",
            from.id().await
        ))
        .await;
        from.run::<()>(&format!(
            "CLUSTER SETSLOT {slot} MIGRATING {}",
            to.id().await
        ))
        .await;
        Move {
            cluster: self,
            slot,
            from,
            to,
        }
    }
}

pub struct Move<'a> {
    cluster: &'a Cluster,
    slot: u16,
    from: &'a Node,
    to: &'a Node,
}

impl Move<'_> {
    /// Returns false if no key was left to move.
    pub async fn carry(&self, at_most: usize) -> bool {
        let list = format!("CLUSTER GETKEYSINSLOT {} {at_most}", self.slot);
        let keys: Vec<String> = self.from.run(&list).await;
        if !keys.is_empty() {
            // The empty word stands where a single key would.
            let migrate = format!(
                "MIGRATE 127.0.0.1 {}  0 60000 REPLACE AUTH operator",
                self.to.port
            );
            self.from
                .run::<()>(&format!("{migrate} KEYS {}", keys.join(" ")))
                .await;
        }
        !keys.is_empty()
    }

    pub async fn finish(self) {
        while self.carry(100).await {}
        let assign = format!("CLUSTER SETSLOT {} NODE {}", self.slot, self.to.id().await);
        self.to.run::<()>(&assign).await;
        for primary in &self.cluster.nodes[..3] {
            primary.run::<()>(&assign).await;
        }
    }
}
