//! Wakes the subscribers that an event concerns.
//!
//! One task asks a few times a second which orgs have new events. `NOTIFY` would make all writers
//! queue for one lock at commit, and `LISTEN` does not work through a transaction pooler.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{cursor::OutboxMark, reads::unseen};
use crate::{
    error::{Code, Result},
    request::{Caller, SharedReads},
    tenant::{Binding, CredentialId, Tenancy},
};

const POLL_EVERY: Duration = Duration::from_millis(100);
const MAX_SUBSCRIPTIONS: usize = 10_000;
/// How many connections an org's subscribers take between them. Its other requests do not queue behind the rest.
const READS_AT_ONCE: usize = 2;

/// The orgs to wake, each with the mark before its new events, if that is known.
type News = Vec<(Uuid, Option<OutboxMark>)>;

/// One gateway's subscribers, by org. `None` while there is no task to watch for them.
#[derive(Clone)]
pub struct Watchers {
    tenancy: Tenancy,
    orgs: Arc<Mutex<Option<HashMap<Uuid, Org>>>>,
}

struct Org {
    listeners: Vec<Weak<Listener>>,
    views: HashMap<(CredentialId, Binding), Weak<SharedReads>>,
    turns: Arc<Semaphore>,
}

struct Listener {
    actor: Option<String>,
    woken: Notify,
    /// Set while it has yet to wake: the mark up to which nothing concerned it, if that is known.
    quiet_until: Mutex<Option<Option<OutboxMark>>>,
}

/// Tells one subscription when to read, and with whom. It says nothing of what there is.
#[derive(Clone)]
pub struct Wakeups {
    listener: Arc<Listener>,
    pub(super) reads: Arc<SharedReads>,
    pub(super) begun: CancellationToken,
}

impl Wakeups {
    /// Nothing that concerns the subscriber came between the last call's return and the mark that this one returns.
    pub(super) async fn next(&self) -> Option<OutboxMark> {
        self.listener.woken.notified().await;
        self.listener.quiet_until.lock().take().flatten()
    }
}

impl Org {
    fn forget_ended(&mut self) {
        self.listeners
            .retain(|listener| listener.strong_count() > 0);
        self.views.retain(|_, reads| reads.strong_count() > 0);
    }
}

impl Watchers {
    pub fn new(tenancy: Tenancy) -> Self {
        Self {
            tenancy,
            orgs: Arc::default(),
        }
    }

    /// `begun` is cancelled once the subscription has its starting point.
    pub fn watch(&self, caller: &Caller, begun: CancellationToken) -> Result<Wakeups> {
        let (tenant, mut orgs) = (&caller.tenant, self.orgs.lock());
        let orgs = orgs.get_or_insert_with(|| {
            tokio::spawn(self.clone().run());
            HashMap::new()
        });
        let org = orgs.entry(tenant.org_id()).or_insert_with(|| Org {
            listeners: Vec::new(),
            views: HashMap::new(),
            turns: Arc::new(Semaphore::new(READS_AT_ONCE)),
        });
        if org.listeners.len() >= MAX_SUBSCRIPTIONS {
            org.forget_ended();
        }
        if org.listeners.len() >= MAX_SUBSCRIPTIONS {
            return Err(Code::RateLimited.error(format!(
                "this org already has {MAX_SUBSCRIPTIONS} subscriptions on this gateway"
            )));
        }
        let view = org
            .views
            .entry((tenant.credential_id(), tenant.binding().clone()))
            .or_default();
        let reads = view
            .upgrade()
            .unwrap_or_else(|| Arc::new(SharedReads::new(caller, org.turns.clone())));
        *view = Arc::downgrade(&reads);
        let listener = Arc::new(Listener {
            actor: tenant.actor_id().map(Into::into),
            woken: Notify::new(),
            quiet_until: Mutex::default(),
        });
        org.listeners.push(Arc::downgrade(&listener));
        Ok(Wakeups {
            listener,
            reads,
            begun,
        })
    }

    async fn run(self) {
        let (mut seen, mut seen_by_org) = (None, HashMap::new());
        for round in 0_u64.. {
            sleep(POLL_EVERY).await;
            if round % 10 == 0 && !self.has_subscribers() {
                return;
            }
            let news = match self.tenancy.is_distributed().await {
                Ok(false) => self.news_of_all(&mut seen).await,
                Ok(true) => self.news_of_each(&mut seen_by_org).await,
                Err(_) => continue,
            };
            stream::iter(news.unwrap_or_default())
                .for_each_concurrent(READS_AT_ONCE, async |(org, before)| {
                    self.wake(org, before.as_ref()).await
                })
                .await;
        }
    }

    fn watched(&self) -> Vec<Uuid> {
        self.orgs
            .lock()
            .iter()
            .flat_map(HashMap::keys)
            .copied()
            .collect()
    }

    /// On a single Postgres one snapshot serves every org.
    async fn news_of_all(&self, seen: &mut Option<OutboxMark>) -> Result<News> {
        let (now, mut grown) = self
            .tenancy
            .orgs_with_events(seen.as_ref().map(|seen| seen.snapshot.as_str()))
            .await?;
        let now = OutboxMark::from(now);
        let before = seen
            .replace(now.clone())
            .filter(|before| now.follows(before));
        match before {
            Some(_) => grown.retain(|org| {
                self.orgs
                    .lock()
                    .as_ref()
                    .is_some_and(|orgs| orgs.contains_key(org))
            }),
            None => grown = self.watched(),
        }
        Ok(grown.into_iter().map(|org| (org, before.clone())).collect())
    }

    /// On Citus each org has its own.
    async fn news_of_each(&self, seen: &mut HashMap<Uuid, OutboxMark>) -> Result<News> {
        let watched = self.watched();
        *seen = watched
            .iter()
            .filter_map(|org| seen.remove_entry(org))
            .collect();
        let asked = Vec::from_iter(
            watched
                .into_iter()
                .map(|org| (org, seen.get(&org).map(|mark| mark.snapshot.clone()))),
        );
        let mut news = News::new();
        for (org, now, has_news) in self.tenancy.news_of(&asked).await? {
            let now = OutboxMark::from(now);
            let before = seen
                .insert(org, now.clone())
                .filter(|before| now.follows(before));
            if has_news || before.is_none() {
                news.push((org, before));
            }
        }
        Ok(news)
    }

    fn has_subscribers(&self) -> bool {
        let mut orgs = self.orgs.lock();
        orgs.take_if(|orgs| {
            orgs.retain(|_, org| {
                org.forget_ended();
                !org.listeners.is_empty()
            });
            orgs.is_empty()
        });
        orgs.is_some()
    }

    /// Wakes all of an org's subscribers but those who are bound to an actor that nothing new is for.
    async fn wake(&self, org: Uuid, before: Option<&OutboxMark>) {
        let listeners = Vec::from_iter(
            self.orgs
                .lock()
                .iter()
                .filter_map(|orgs| orgs.get(&org))
                .flat_map(|org| &org.listeners)
                .filter_map(Weak::upgrade),
        );
        let owners =
            match before.filter(|_| listeners.iter().any(|listener| listener.actor.is_some())) {
                Some(before) => self
                    .owners_since(org, before)
                    .await
                    .ok()
                    .filter(|owners| !owners.contains(&None)),
                None => None,
            };
        for listener in listeners {
            if listener.actor.is_none()
                || owners
                    .as_ref()
                    .is_none_or(|owners| owners.contains(&listener.actor))
            {
                listener
                    .quiet_until
                    .lock()
                    .get_or_insert_with(|| before.cloned());
                listener.woken.notify_one();
            }
        }
    }

    async fn owners_since(&self, org: Uuid, mark: &OutboxMark) -> Result<HashSet<Option<String>>> {
        let tx = self.tenancy.system(org).read();
        let select = tx.sql(format!(
            "SELECT DISTINCT actor_id FROM memory_events WHERE {} AND visible",
            unseen()
        ));
        Ok(select
            .bind(&mark.snapshot)
            .values()
            .await?
            .into_iter()
            .collect())
    }
}
