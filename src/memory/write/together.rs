//! Single writes that would otherwise queue for Postgres share a transaction.
//!
//! Most of a small write's cost is in its statements and its commit, not in its row. Only the writes of
//! callers who are alike in every way go together, and none waits for company.

use std::{collections::HashMap, sync::LazyLock};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::{NewMemory, Remembered};
use crate::{
    error::{Code, Error, Result},
    memory::Writer,
    tenant::Identity,
};

/// Transactions that one caller has under way before its further writes gather.
const AT_ONCE: usize = 2;
const MOST_TOGETHER: usize = 32;

struct Waiting {
    writer: Writer,
    input: NewMemory,
    span: Span,
    answer: oneshot::Sender<Result<Remembered>>,
}

#[derive(Default)]
struct Queue {
    under_way: usize,
    waiting: Vec<Waiting>,
}

/// A caller is here only while it has a write under way.
static QUEUES: LazyLock<Mutex<HashMap<Identity, Queue>>> = LazyLock::new(Mutex::default);

/// One of a caller's places. However its write ends, it goes to those who wait.
struct Place(Identity);

impl Drop for Place {
    fn drop(&mut self) {
        let mut queues = QUEUES.lock();
        let Some(queue) = queues.get_mut(&self.0) else {
            return;
        };
        queue.waiting.retain(|one| !one.answer.is_closed());
        if let (false, Ok(runtime)) = (
            queue.waiting.is_empty(),
            tokio::runtime::Handle::try_current(),
        ) {
            let next = queue
                .waiting
                .drain(..queue.waiting.len().min(MOST_TOGETHER))
                .collect();
            // A runtime that is shutting down drops the task at once, and the place with it.
            drop(queues);
            runtime.spawn(store_all(next, Self(self.0.clone())));
        } else {
            queue.under_way -= 1;
            if queue.under_way == 0 {
                queues.remove(&self.0);
            }
        }
    }
}

impl Writer {
    /// [`Self::remember`] for one small memory that brings its vector.
    pub(super) async fn remember_small(&self, input: NewMemory) -> Result<Remembered> {
        let (identity, (answer, answered)) = (self.caller.tenant.identity(), oneshot::channel());
        let alone = {
            let mut queues = QUEUES.lock();
            let queue = queues.entry(identity.clone()).or_default();
            if queue.under_way < AT_ONCE {
                queue.under_way += 1;
                Some((input, Place(identity)))
            } else {
                queue.waiting.push(Waiting {
                    writer: self.clone(),
                    input,
                    span: Span::current(),
                    answer,
                });
                None
            }
        };
        match alone {
            Some((input, _place)) => self.store_one(input).await,
            None => answered
                .await
                .map_err(|_| Error::internal("a write's task ended early"))?,
        }
    }

    async fn store_one(&self, input: NewMemory) -> Result<Remembered> {
        Ok(self.store(vec![input], None, &()).await?.swap_remove(0))
    }
}

async fn store_all(all: Vec<Waiting>, _place: Place) {
    let (first, inputs) = (&all[0], all.iter().map(|one| one.input.clone()).collect());
    match first
        .writer
        .store_each(inputs)
        .instrument(first.span.clone())
        .await
    {
        Ok(results) => {
            for (one, result) in all.into_iter().zip(results) {
                one.writer.caller.tenant.confirm_as_one_alike();
                let _ = one.answer.send(Ok(result));
            }
        }
        // The commit itself may have failed, and then nobody knows what was stored.
        Err(error) if matches!(error.code, Code::Unavailable | Code::RateLimited) => {
            for one in all {
                let _ = one.answer.send(Err(error.clone()));
            }
        }
        // Nothing was stored, and one write's fault must not fail another.
        Err(_) => {
            for Waiting {
                writer,
                input,
                span,
                answer,
            } in all
            {
                let _ = answer.send(writer.store_one(input).instrument(span).await);
            }
        }
    }
}
