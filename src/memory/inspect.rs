//! The first-tier detector as a service, for text that is not stored.

use crate::blocking::offload_if_large;
use crate::check;
use crate::error::Result;
use crate::memory::PiiInspector;

const MAX_TEXT_BYTES: usize = 256 * 1024;
/// A text made of matches grows in the answer, so it costs the request's budget this many times its size.
const GROWTH: usize = 16;

impl PiiInspector {
    /// Runs a detector over a caller's text, off the async threads if it is long.
    pub async fn inspect<T: Send + 'static>(
        &self,
        text: String,
        detector: fn(&str) -> T,
    ) -> Result<T> {
        check::no_longer("text", &text, MAX_TEXT_BYTES)?;
        self.snapshot.spend(text.len() * GROWTH)?;
        offload_if_large(text.len(), move || detector(&text)).await
    }
}
