//! The nodes of a Citus cluster: which there are, and which are down. A single Postgres has none.
//!
//! Each node is asked by itself, and the orgs of one that is down are refused without a connection.
//! So a node that hangs holds up neither the other nodes' background work nor their requests.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    future::pending,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures::future::join_all;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, FromRow, PgConnection, Row, postgres::PgRow};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{failure::is_of_a_worker, hook::SILENCE, inspect::as_app_user, literal::Literal};
use crate::{
    error::{Code, Error, Result},
    tenant::{Stores, Tenancy},
};

const LIST_LASTS: Duration = Duration::from_secs(1);
/// How long a node may take over a question before it is probed, and the time between probes.
const PROBE_AFTER: Duration = Duration::from_millis(500);

/// A node's number, and an id in one of its shards, by which Citus routes a question there.
type Node = (i32, Uuid);
/// The same, with no id if the node has never held an org.
type Listed = (i32, Option<Uuid>);

#[derive(Default)]
pub(in crate::tenant) struct Nodes {
    list: Mutex<Option<(Instant, Vec<Listed>)>>,
    are_any: AtomicBool,
    probed: Mutex<BTreeSet<i32>>,
    down: watch::Sender<BTreeSet<i32>>,
    /// Used only while a node is down. The pool may then be full of those who wait for it.
    homes: tokio::sync::Mutex<(Option<PgConnection>, HashMap<Uuid, i32>)>,
}

/// Makes Citus run a function on the node that holds `org`.
fn on_node(org: Uuid, call: &str) -> String {
    format!(
        "SET LOCAL citus.node_connection_timeout = '1500ms'; \
         SELECT answer.* FROM (SELECT count(*) FROM orgs WHERE org_id = '{org}') here, {call} answer"
    )
}

async fn ask(connection: &mut PgConnection, question: &str) -> sqlx::Result<Vec<PgRow>> {
    sqlx::raw_sql(AssertSqlSafe(as_app_user(question)))
        .fetch_all(connection)
        .await
}

async fn home_of(connection: &mut PgConnection, org: Uuid) -> Option<i32> {
    let rows = ask(connection, &format!("SELECT node_of('{org}')"))
        .await
        .ok()?;
    rows.first()?.try_get(0).ok()
}

impl Stores {
    /// Does `work`, unless the org's node is down or goes down meanwhile.
    pub(super) async fn unless_down<T>(
        &self,
        org: Uuid,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !self.nodes.are_any.load(Relaxed) {
            return work.await;
        }
        let mut down = self.nodes.down.subscribe();
        let lost = async {
            while !Box::pin(self.is_down(org)).await {
                if down.changed().await.is_err() {
                    return pending().await;
                }
            }
        };
        if !Box::pin(self.is_down(org)).await {
            tokio::select! {
                done = work => return done,
                () = lost => {}
            }
        }
        Err(Code::Unavailable
            .error("the database node that holds this org is unavailable; retry shortly"))
    }

    async fn is_down(&self, org: Uuid) -> bool {
        if self.nodes.down.borrow().is_empty() {
            return false;
        }
        let (connection, homes) = &mut *self.nodes.homes.lock().await;
        if !homes.contains_key(&org) {
            let ask = async {
                let mut open = match connection.take() {
                    Some(open) => open,
                    None => self.pool.connect().await.ok()?,
                };
                let home = home_of(&mut open, org).await?;
                *connection = Some(open);
                Some(home)
            };
            homes.extend(
                timeout(SILENCE, ask)
                    .await
                    .ok()
                    .flatten()
                    .map(|node| (org, node)),
            );
        }
        homes
            .get(&org)
            .is_some_and(|node| self.nodes.down.borrow().contains(node))
    }
}

/// Counts a node as down for as long as the coordinator answers, and cannot reach it.
async fn probe(stores: Weak<Stores>, (node, org): Node) {
    while let Some(stores) = stores.upgrade() {
        let (nodes, mut is_down) = (&stores.nodes, false);
        if let Ok(mut connection) = stores.pool.connect().await {
            let fails = async {
                // The id may have moved since it was listed.
                home_of(&mut connection, org).await == Some(node)
                    && ask(&mut connection, &on_node(org, "this_node()"))
                        .await
                        .as_ref()
                        .is_err_and(is_of_a_worker)
            };
            is_down = timeout(SILENCE, fails).await.unwrap_or(false);
            let _ = timeout(SILENCE, connection.close()).await;
        }
        if !is_down {
            if nodes.down.send_if_modified(|down| down.remove(&node)) {
                tracing::info!(node, "a node of Citus answers again");
                *nodes.homes.lock().await = Default::default();
            }
            nodes.probed.lock().remove(&node);
            return;
        }
        if nodes.down.send_if_modified(|down| down.insert(node)) {
            tracing::warn!(
                node,
                "cannot reach a node of Citus; its orgs are refused until it answers"
            );
        }
        drop(stores);
        sleep(PROBE_AFTER).await;
    }
}

impl Tenancy {
    async fn nodes(&self) -> Result<Vec<Listed>> {
        let known = match &*self.0.nodes.list.lock() {
            Some((read, list)) if read.elapsed() < LIST_LASTS => return Ok(list.clone()),
            known => Vec::from_iter(
                known
                    .iter()
                    .flat_map(|(_, list)| list)
                    .filter_map(|node| node.1),
            ),
        };
        let list: Vec<Listed> = self
            .ask_for(&format!(
                "SELECT * FROM nodes({})",
                Literal::ids(Some(&known)).0
            ))
            .await?;
        self.0.nodes.are_any.store(!list.is_empty(), Relaxed);
        *self.0.nodes.list.lock() = Some((Instant::now(), list.clone()));
        Ok(list)
    }

    /// Whether the database is spread over the nodes of Citus.
    pub async fn is_distributed(&self) -> Result<bool> {
        Ok(!self.nodes().await?.is_empty())
    }

    /// A function's rows from every node that answers, or from the single Postgres.
    pub(super) async fn ask_everywhere<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        call: &str,
    ) -> Result<Vec<T>> {
        let nodes = self.nodes().await?;
        if nodes.is_empty() {
            return self.ask_for(&format!("SELECT * FROM {call}")).await;
        }
        let with_orgs = nodes
            .into_iter()
            .filter_map(|(node, org)| Some((node, org?)));
        let answers = join_all(with_orgs.map(|node| self.ask_node(node, call))).await;
        Ok(answers
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .flatten()
            .collect())
    }

    /// Asks each node about those of the items that are its own. Gives the items and the rows of each that answers.
    pub(super) async fn ask_about<'i, I, T: for<'r> FromRow<'r, PgRow>>(
        &self,
        items: &'i [I],
        org_of: fn(&I) -> Uuid,
        call: fn(&[&I]) -> String,
    ) -> Result<Vec<(Vec<&'i I>, Vec<T>)>> {
        if !self.is_distributed().await? {
            let all = Vec::from_iter(items);
            let rows = self
                .ask_for(&format!("SELECT * FROM {}", call(&all)))
                .await?;
            return Ok(vec![(all, rows)]);
        }
        let orgs = Literal::ids(Some(&Vec::from_iter(items.iter().map(org_of))));
        let homes: Vec<(i32,)> = self
            .ask_for(&format!("SELECT node_of(unnest({}::uuid[]))", orgs.0))
            .await?;
        let mut groups = BTreeMap::<i32, Vec<&I>>::new();
        for (item, (node,)) in items.iter().zip(homes) {
            groups.entry(node).or_default().push(item);
        }
        let answers = join_all(groups.into_iter().map(async |(node, own)| {
            let rows = self.ask_node((node, org_of(own[0])), &call(&own)).await?;
            Ok(rows.map(|rows| (own, rows)))
        }));
        answers
            .await
            .into_iter()
            .filter_map(Result::transpose)
            .collect()
    }

    /// `None` if the node does not answer.
    async fn ask_node<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        node: Node,
        call: &str,
    ) -> Result<Option<Vec<T>>> {
        let nodes = &self.0.nodes;
        let doubt = || {
            if nodes.probed.lock().insert(node.0) {
                tokio::spawn(probe(Arc::downgrade(&self.0), node));
            }
        };
        let (question, mut down) = (on_node(node.1, call), nodes.down.subscribe());
        let slow = async {
            sleep(PROBE_AFTER).await;
            doubt();
            pending::<()>().await;
        };
        tokio::select! {
            biased;
            _ = down.wait_for(|down| down.contains(&node.0)) => Ok(None),
            () = slow => Ok(None),
            answer = self.ask_for(&question) => match answer {
                Err(Error { code: Code::Unavailable, .. }) => {
                    doubt();
                    Ok(None)
                }
                answer => answer.map(Some),
            },
        }
    }
}
