//! The threads that run the model, so that the async threads never do.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use anyhow::anyhow;
use parking_lot::{Condvar, Mutex};
use rten::ThreadPool;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::queue::{Job, Queue};
use crate::embed::{EmbedError, Embedding, Lane};

/// Embeds one text, using only the given pool.
type Infer = dyn Fn(&str, &Arc<ThreadPool>) -> anyhow::Result<Embedding> + Send + Sync;

/// The running threads. They stop when this is dropped.
pub(in crate::embed) struct Workers(Arc<Shared>);

struct Shared {
    /// `None` once the workers are to stop.
    queue: Mutex<Option<Queue<Task>>>,
    wake: Condvar,
}

struct Task {
    text: String,
    reply: oneshot::Sender<Embedding>,
}

impl Job for Task {
    fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }
}

impl Workers {
    pub(super) fn start(count: usize, infer: Arc<Infer>) -> io::Result<Self> {
        let workers = Self(Arc::new(Shared {
            queue: Mutex::new(Some(Queue::new())),
            wake: Condvar::new(),
        }));
        for index in 0..count {
            let (shared, infer) = (workers.0.clone(), infer.clone());
            thread::Builder::new()
                .name(format!("embed-{index}"))
                .spawn(move || {
                    // The loop lives on the pool's only thread, which saves two hand-overs a text.
                    let pool = Arc::new(ThreadPool::with_num_threads(1));
                    pool.run(|| shared.work(&*infer, &pool));
                })?;
        }
        Ok(workers)
    }

    pub(in crate::embed) async fn embed(
        &self,
        tenant: Uuid,
        lane: Lane,
        texts: Vec<String>,
    ) -> Result<Vec<Embedding>, EmbedError> {
        let (tasks, answers): (Vec<_>, Vec<_>) = texts
            .into_iter()
            .map(|text| {
                let (reply, answer) = oneshot::channel();
                (Task { text, reply }, answer)
            })
            .unzip();
        if let Some(queue) = &mut *self.0.queue.lock() {
            queue.push(tenant, lane, tasks)?;
        }
        match lane {
            Lane::Bulk => _ = self.0.wake.notify_all(),
            Lane::Query | Lane::Single => _ = self.0.wake.notify_one(),
        }

        let mut vectors = Vec::with_capacity(answers.len());
        for answer in answers {
            let failed = |_| EmbedError::Unavailable("the built-in embedding model failed".into());
            vectors.push(answer.await.map_err(failed)?);
        }
        Ok(vectors)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        *self.0.queue.lock() = None;
        self.0.wake.notify_all();
    }
}

impl Shared {
    fn work(&self, infer: &Infer, pool: &Arc<ThreadPool>) {
        while let Some(task) = self.next() {
            let outcome = catch_unwind(AssertUnwindSafe(|| infer(&task.text, pool)));
            match outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                Ok(vector) => _ = task.reply.send(vector),
                // Dropping the reply tells the caller.
                Err(error) => tracing::error!(%error, "the built-in embedding model failed"),
            }
        }
    }

    fn next(&self) -> Option<Task> {
        let mut queue = self.queue.lock();
        loop {
            if let Some(task) = queue.as_mut()?.pop() {
                return Some(task);
            }
            self.wake.wait(&mut queue);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::{FutureExt, poll};

    use super::*;

    const TENANT: Uuid = Uuid::nil();

    /// One worker that reports each text as it starts on it, then waits for leave to finish.
    fn stepped() -> (Workers, mpsc::Receiver<String>, mpsc::Sender<()>) {
        let (report, started) = mpsc::channel();
        let (step, steps) = mpsc::channel();
        let steps = Mutex::new(steps);
        let infer: Arc<Infer> = Arc::new(move |text, _| {
            report.send(text.to_owned())?;
            _ = steps.lock().recv();
            assert_ne!(text, "panic");
            Ok(Embedding::new(vec![1.0], 1)?)
        });
        (Workers::start(1, infer).unwrap(), started, step)
    }

    fn texts(texts: &[&str]) -> Vec<String> {
        texts.iter().map(ToString::to_string).collect()
    }

    #[tokio::test]
    async fn a_search_waits_for_one_text_and_a_dropped_write_is_not_finished() {
        let (workers, started, step) = stepped();
        let mut bulk = (workers.embed(TENANT, Lane::Bulk, texts(&["a", "b", "c"]))).boxed();
        assert!(poll!(&mut bulk).is_pending());
        assert_eq!(started.recv().unwrap(), "a");

        let mut search = workers.embed(TENANT, Lane::Query, texts(&["q"])).boxed();
        assert!(poll!(&mut search).is_pending());
        step.send(()).unwrap();
        assert_eq!(started.recv().unwrap(), "q");

        drop((bulk, step));
        search.await.unwrap();
        let later = workers.embed(TENANT, Lane::Bulk, texts(&["x", "y"]));
        later.await.unwrap();
        drop(workers);
        // The channel ends only when the thread has.
        assert_eq!(started.iter().collect::<Vec<_>>(), ["x", "y"]);
    }

    #[tokio::test]
    async fn a_panic_fails_one_call_and_spares_the_worker() {
        let (workers, _started, step) = stepped();
        drop(step);
        let failed = workers.embed(TENANT, Lane::Query, texts(&["panic"])).await;
        assert!(matches!(failed, Err(EmbedError::Unavailable(_))));
        let next = workers.embed(TENANT, Lane::Query, texts(&["fine"])).await;
        assert_eq!(next.unwrap().len(), 1);
    }
}
