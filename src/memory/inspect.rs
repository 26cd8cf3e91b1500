//! The first-tier detector as a service, for text that is not stored.

use super::{View, write::crunch};
use crate::{
    access::{Permit, can},
    error::{Code, Result},
};

const MAX_TEXT_BYTES: usize = 256 * 1024;
/// A text made of matches grows in the answer, so it costs the request's budget this many times its size.
const GROWTH: usize = 16;

impl Permit<can::DetectPii, View> {
    /// Runs a detector over a caller's text, off the async threads if it is long.
    pub async fn inspect<T: Send + 'static>(
        &self,
        text: String,
        detector: fn(&str) -> T,
    ) -> Result<T> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(
                Code::LimitExceeded.error(format!("text: longer than {MAX_TEXT_BYTES} bytes"))
            );
        }
        self.spend(text.len() * GROWTH)?;
        crunch(text.len(), move || detector(&text)).await
    }
}
