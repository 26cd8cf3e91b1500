//! DataLoaders that dispatch when the request goes idle.
//!
//! A timer would cost a millisecond a level, and no delay at all splits a level into many batches.
//! Once nothing in the request can make progress, every key of that level has been asked for.

use std::{
    collections::{HashMap, VecDeque},
    future::poll_fn,
    hash::Hash,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker, ready},
};

use futures::{channel::oneshot, future::BoxFuture, task::AtomicWaker};
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// Runs one request's batches.
#[derive(Default)]
pub struct Dispatcher {
    queue: Mutex<VecDeque<BoxFuture<'static, ()>>>,
}

/// Notes that the request has something to do, and passes the wake-up on.
struct Activity {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Activity {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

impl Dispatcher {
    pub(super) fn schedule(&self, batch: BoxFuture<'static, ()>) {
        self.queue.lock().push_back(batch);
    }

    /// Runs the request, and its batches one at a time whenever it is idle.
    pub async fn drive<F: Future>(&self, request: F) -> F::Output {
        let mut request = pin!(request);
        let activity = Arc::new(Activity {
            woken: AtomicBool::new(true),
            task: AtomicWaker::new(),
        });
        let waker = Waker::from(activity.clone());
        let mut running: Option<BoxFuture<'static, ()>> = None;
        poll_fn(|cx| {
            activity.task.register(cx.waker());
            if activity.woken.swap(false, Ordering::SeqCst)
                && let Poll::Ready(output) = request.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Poll::Ready(output);
            }
            loop {
                if running.is_none() && !activity.woken.load(Ordering::SeqCst) {
                    running = self.queue.lock().pop_front();
                }
                let Some(batch) = &mut running else {
                    return Poll::Pending;
                };
                ready!(batch.as_mut().poll(cx));
                running = None;
            }
        })
        .await
    }
}

/// Collects keys into a batch, and remembers the answers. A key with no answer gets the default.
pub(super) struct Loader<K, V> {
    known: Mutex<HashMap<K, V>>,
    waiting: Mutex<Waiting<K, V>>,
}

type Waiting<K, V> = HashMap<K, Vec<oneshot::Sender<Result<V>>>>;

impl<K, V> Default for Loader<K, V> {
    fn default() -> Self {
        Self {
            known: Mutex::default(),
            waiting: Mutex::default(),
        }
    }
}

impl<K: Copy + Eq + Hash, V: Clone + Default> Loader<K, V> {
    /// The value for `key`. `schedule` is called if this key begins a new batch.
    pub(super) async fn load(&self, key: K, schedule: impl FnOnce()) -> Result<V> {
        if let Some(value) = self.peek(key) {
            return Ok(value);
        }
        let (sender, receiver) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            if waiting.is_empty() {
                schedule();
            }
            waiting.entry(key).or_default().push(sender);
        }
        receiver
            .await
            .map_err(|_| Error::internal("a batch was dropped before it ran"))?
    }

    pub(super) fn peek(&self, key: K) -> Option<V> {
        self.known.lock().get(&key).cloned()
    }

    pub(super) fn prime(&self, key: K, value: V) {
        self.known.lock().insert(key, value);
    }

    /// Fetches every waiting key at once.
    pub(super) async fn dispatch<F>(&self, fetch: impl FnOnce(Vec<K>) -> F)
    where
        F: Future<Output = Result<HashMap<K, V>>>,
    {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let fetched = fetch(waiting.keys().copied().collect()).await;
        for (key, senders) in waiting {
            let answer = fetched
                .as_ref()
                .map(|found| found.get(&key).cloned().unwrap_or_default())
                .map_err(Clone::clone);
            if let Ok(value) = &answer {
                self.prime(key, value.clone());
            }
            for sender in senders {
                // A field whose sibling failed has stopped listening.
                let _ = sender.send(answer.clone());
            }
        }
    }
}
