//! A writer for each org, and the ledger of what it was told.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    site::Site,
    tenant::{Tenant, acknowledged},
};
use crate::support::{Value, column, eventually, json, vector};

pub const BATCH_SIZE: usize = 3;
/// Every memory's text begins with this, and nothing else that a gateway might log does.
pub const MARK: &str = "zqx";
pub const REMEMBER: &str =
    "mutation($inputs: [RememberInput!]!) { rememberMany(inputs: $inputs) { memory { id } } }";
/// Rounds that a writer may go beyond what was waited for, so that it is busy when a fault comes.
const SPARE_ROUNDS: usize = 4;

/// What became of the attempt to forget a batch's first memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Forgetting {
    NotAsked,
    InDoubt,
    Acknowledged,
}

/// One `rememberMany`, and what its sender knows of it.
pub struct Batch {
    number: u64,
    /// A term that only this batch's memories hold.
    pub word: String,
    pub was_answered: bool,
    /// Known once the batch has been acknowledged.
    pub ids: Option<Vec<String>>,
    pub forgetting: Forgetting,
}

impl Batch {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let number = NEXT.fetch_add(1, SeqCst);

        Self {
            number,
            // With a digit in it, a word matches only itself.
            word: format!("{MARK}{number}k"),
            was_answered: false,
            ids: None,
            forgetting: Forgetting::NotAsked,
        }
    }

    pub fn content(&self, item: usize) -> String {
        format!("{} part {item}", self.word)
    }

    pub fn vector(&self, item: usize) -> Vec<f32> {
        vector(self.number * BATCH_SIZE as u64 + item as u64)
    }

    /// For [`REMEMBER`].
    pub fn variables(&self, tenant: &Tenant) -> Value {
        let input = |item| json!({"agentId": tenant.agent, "content": self.content(item), "embedding": self.vector(item)});
        json!({"inputs": (0..BATCH_SIZE).map(input).collect::<Vec<_>>()})
    }

    pub fn record(&mut self, answer: Option<Value>) {
        self.was_answered = answer.is_some();
        let data = answer.and_then(acknowledged);
        self.ids = data.map(|data| column(&data["rememberMany"], "/memory/id"));
    }
}

/// Every batch that one org has sent, oldest first.
pub struct Ledger {
    pub tenant: Tenant,
    pub batches: Vec<Batch>,
}

impl Ledger {
    /// Fails if `served` is not this org's own text, or was forgotten.
    pub fn may_see(&self, served: &str) {
        let batch = self.batch_of(served);
        let is_forgotten =
            batch.forgetting == Forgetting::Acknowledged && served == batch.content(0);
        assert!(!is_forgotten, "{served:?} was forgotten, and then served");
    }

    pub fn batch_of(&self, content: &str) -> &Batch {
        let word = content.split(' ').next();
        let batch = self.batches.iter().find(|batch| Some(&*batch.word) == word);
        batch.unwrap_or_else(|| panic!("this org never wrote {content:?}"))
    }

    /// Stores a batch, forgets a memory that the last round cached, and reads. True if all succeeded.
    async fn round(&mut self) -> bool {
        let mut batch = Batch::new();
        batch.record(
            self.tenant
                .send(REMEMBER, &batch.variables(&self.tenant))
                .await,
        );
        let (is_stored, word) = (batch.ids.is_some(), batch.word.clone());
        self.batches.push(batch);
        if !is_stored {
            return false;
        }

        if let Some(earlier) = last_but_one(&mut self.batches) {
            let id = json!({"id": earlier.ids.as_ref().unwrap()[0]});
            earlier.forgetting = Forgetting::InDoubt;
            let forget = "mutation($id: ID!) { forget(id: $id) }";
            let Some(data) = self.tenant.attempt(forget, &id).await else {
                return false;
            };
            assert_eq!(data["forget"], true, "an acknowledged memory was missing");
            earlier.forgetting = Forgetting::Acknowledged;
        }

        let read = "query($agent: ID!, $word: String) { hotMemories(agentId: $agent, first: 10) { content }
            search(input: {agentId: $agent, query: $word, mode: TEXT}) { memory { content } } }";
        let variables = json!({"agent": self.tenant.agent, "word": word});
        let Some(data) = self.tenant.attempt(read, &variables).await else {
            return false;
        };
        let found = column(&data["search"], "/memory/content");
        assert_eq!(found.len(), BATCH_SIZE, "acknowledged, and not findable");
        for served in column(&data["hotMemories"], "/content")
            .iter()
            .chain(&found)
        {
            self.may_see(served);
        }
        true
    }
}

/// Of the batches that were acknowledged.
fn last_but_one(batches: &mut [Batch]) -> Option<&mut Batch> {
    let mut stored = batches.iter_mut().filter(|batch| batch.ids.is_some());
    stored.nth_back(1)
}

/// Counts whole rounds. The limit keeps the work the same however slow the machine is.
#[derive(Default)]
struct Progress {
    done: AtomicUsize,
    limit: AtomicUsize,
}

pub struct Load {
    writers: Vec<(Arc<Progress>, AbortOnDropHandle<Ledger>)>,
    stop: CancellationToken,
}

impl Load {
    /// Returns once every org has written, read and forgotten, and is still at it.
    pub async fn start(site: &Site) -> Self {
        let stop = CancellationToken::new();
        let writer = |tenant: &Tenant| {
            let progress = Arc::<Progress>::default();
            let task = tokio::spawn(write(tenant.clone(), progress.clone(), stop.clone()));
            (progress, AbortOnDropHandle::new(task))
        };
        let writers = site.tenants.iter().map(writer).collect();
        let load = Self { writers, stop };
        load.advance(3).await;
        load
    }

    /// Makes sure that no writer is resting.
    pub fn keep_busy(&self) {
        self.allow(SPARE_ROUNDS);
    }

    /// Waits until every org has had that many more rounds acknowledged from start to end.
    pub async fn advance(&self, rounds: usize) {
        let limits = self.allow(rounds + SPARE_ROUNDS);
        for ((progress, task), limit) in self.writers.iter().zip(limits) {
            eventually("the writers get on", async || {
                assert!(!task.is_finished(), "a writer failed");
                progress.done.load(SeqCst) >= limit - SPARE_ROUNDS
            })
            .await;
        }
    }

    fn allow(&self, rounds: usize) -> Vec<usize> {
        let allow = |(progress, _): &(Arc<Progress>, _)| {
            let limit = progress.done.load(SeqCst) + rounds;
            progress.limit.store(limit, SeqCst);
            limit
        };
        self.writers.iter().map(allow).collect()
    }

    /// Shows that every org is being served again, then ends the writers.
    pub async fn finish(self) -> Vec<Ledger> {
        self.advance(2).await;
        self.stop.cancel();
        let mut ledgers = Vec::new();
        for (_, task) in self.writers {
            ledgers.push(task.await.unwrap());
        }
        ledgers
    }
}

async fn write(tenant: Tenant, progress: Arc<Progress>, stop: CancellationToken) -> Ledger {
    let mut ledger = Ledger {
        tenant,
        batches: Vec::new(),
    };
    while !stop.is_cancelled() {
        if progress.done.load(SeqCst) < progress.limit.load(SeqCst) && ledger.round().await {
            progress.done.fetch_add(1, SeqCst);
        } else {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    ledger
}
