//! Keeps long computations off the async threads.

use crate::error::Result;

/// The bytes of text that can be processed without holding up other requests.
pub const SMALL: usize = 4096;

/// Processes `bytes` of text, on a thread of its own if that is enough to hold up other requests.
pub async fn offload_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes < SMALL {
        Ok(work())
    } else {
        Ok(tokio::task::spawn_blocking(work).await?)
    }
}
