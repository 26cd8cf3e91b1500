//! DataLoader's spawner, which runs a request's batches when the request goes idle.
//!
//! A timer would cost a millisecond a level, and no delay at all splits a level into many batches.
//! Once nothing in the request can make progress, every key of that level has been asked for.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures::{future::BoxFuture, task::AtomicWaker};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

type Batch = BoxFuture<'static, ()>;

/// Runs one request and its batches, in one task.
pub(super) struct Dispatcher {
    due: Mutex<Vec<Batch>>,
    gathering: Mutex<VecDeque<Batch>>,
    /// What must end before the request takes a connection.
    pub unconnected_work: TaskTracker,
}

impl Default for Dispatcher {
    fn default() -> Self {
        let unconnected_work = TaskTracker::new();
        // A tracker that is still open never counts as finished.
        unconnected_work.close();
        Self {
            due: Mutex::default(),
            gathering: Mutex::default(),
            unconnected_work,
        }
    }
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
    pub fn run_now(&self, batch: Batch) {
        self.due.lock().push(batch);
    }

    /// These batches run one at a time, so that later ones go on gathering keys meanwhile.
    pub fn run_when_idle(&self, batch: Batch) {
        self.gathering.lock().push_back(batch);
    }

    pub async fn drive<F: Future>(&self, request: F) -> F::Output {
        let mut request = pin!(request);
        let activity = Arc::new(Activity {
            woken: AtomicBool::new(true),
            task: AtomicWaker::new(),
        });
        let waker = Waker::from(activity.clone());
        // Until the request is first idle, a field that must not hold a connection may yet say so.
        let mut starting = Some(self.unconnected_work.token());
        let mut running: Vec<Batch> = Vec::new();
        poll_fn(|cx| {
            activity.task.register(cx.waker());
            if activity.woken.swap(false, Ordering::SeqCst)
                && let Poll::Ready(output) = request.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Poll::Ready(output);
            }
            let is_idle = || !activity.woken.load(Ordering::SeqCst);
            starting.take_if(|_| is_idle());
            loop {
                running.retain_mut(|batch| batch.as_mut().poll(cx).is_pending());
                let mut next = std::mem::take(&mut *self.due.lock());
                if next.is_empty() && running.is_empty() && is_idle() {
                    next.extend(self.gathering.lock().pop_front());
                }
                if next.is_empty() {
                    return Poll::Pending;
                }
                running.append(&mut next);
            }
        })
        .await
    }
}
