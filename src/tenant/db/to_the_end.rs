//! Work that finishes even when nobody waits for it any more.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use tokio::runtime::Handle;
use tracing::Instrument;

/// Runs in the task that awaits it, and moves to a task of its own if it is dropped unfinished.
/// A task for every piece of work would cost two hand-overs between threads.
pub(in crate::tenant) struct ToTheEnd<T: Send + 'static>(Option<BoxFuture<'static, T>>);

pub(in crate::tenant) fn to_the_end<T: Send>(
    work: impl Future<Output = T> + Send + 'static,
) -> ToTheEnd<T> {
    ToTheEnd(Some(work.boxed()))
}

impl<T: Send> Future for ToTheEnd<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // It is put back only while pending, so work that has panicked is never resumed.
        let mut work = self.0.take().expect("polled after it finished");
        let poll = work.as_mut().poll(cx);
        self.0 = poll.is_pending().then_some(work);
        poll
    }
}

impl<T: Send> Drop for ToTheEnd<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work.in_current_span());
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_that_is_dropped_halfway_goes_on() {
        let ((resume, resumed), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let mut work = to_the_end(async { finish.send(resumed.await.unwrap()) });
        assert!(futures::poll!(&mut work).is_pending());
        drop(work);
        resume.send(7).unwrap();
        assert_eq!(finished.await, Ok(7));
    }
}
