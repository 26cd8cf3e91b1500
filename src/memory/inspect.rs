//! The first-tier detector as a service, for text that is not stored.

use super::{
    PolicyTester,
    write::{Incoming, input::MAX_CONTENT_BYTES, pipeline},
};
use crate::blocking::offload_if_large;
use crate::check;
use crate::error::Result;
use crate::memory::PiiInspector;
use crate::{
    error::Error,
    pii::{Admitted, Amendment, FreeText},
};
use std::sync::Arc;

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

impl PolicyTester {
    /// What a write of this text would store, if the org's policy were amended so. Nothing is saved.
    pub async fn try_policy(
        &self,
        content: String,
        amendment: Option<&Amendment>,
        is_private: bool,
    ) -> Result<Admitted> {
        check::filled("text", &content, MAX_CONTENT_BYTES)?;
        self.snapshot
            .in_own_transaction(async {
                let mut settings =
                    Arc::unwrap_or_clone(self.caller.tenant.read().settings().await?);
                if let Some(amendment) = amendment {
                    settings.pii_policy = settings.pii_policy.amended(amendment)?.0;
                }
                if settings.pii_policy.second_tier {
                    self.caller.services.analyzer.require()?;
                }
                let incoming = Incoming {
                    item: 0,
                    text: FreeText {
                        content,
                        ..FreeText::default()
                    },
                    is_private,
                };
                Ok(
                    pipeline::admit(&self.caller, &settings.into(), vec![incoming])
                        .await
                        .map_err(Error::without_item)?
                        .remove(0),
                )
            })
            .await
    }
}
