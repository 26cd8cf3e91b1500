//! The client for a Presidio analyzer.
//!
//! No error here quotes the URL or the response: either could hold a secret or a memory's text.

use std::{sync::Arc, time::Duration};

use reqwest::{Client, redirect};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Category, Match};
use crate::error::{Code, Error, Result};
use crate::networks::endpoint;

const TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// Finds names and places. The default has no service behind it, and fails whenever it is needed.
#[derive(Clone, Default)]
pub struct Analyzer(Option<Arc<Service>>);

struct Service {
    client: Client,
    url: Url,
    language: String,
}

/// Presidio is written in Python, so its offsets count code points.
#[derive(Deserialize)]
struct Entity {
    entity_type: String,
    start: usize,
    end: usize,
}

impl Analyzer {
    /// Uses the service at `url`. Checks the settings, but sends nothing yet.
    pub fn at(url: &str, language: &str) -> anyhow::Result<Self> {
        let url = endpoint(url, "/analyze")?;
        // The text has names in it, so it goes nowhere but to the address that was given.
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .no_proxy();
        let client = client
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT)
            .build()?;
        Ok(Self(Some(Arc::new(Service {
            client,
            url,
            language: language.into(),
        }))))
    }

    /// Fails unless this gateway has been given a service.
    pub fn require(&self) -> Result<()> {
        self.service().map(drop)
    }

    fn service(&self) -> Result<&Service> {
        self.0
            .as_deref()
            .ok_or_else(|| unavailable("is not configured: set MEMWARD_PRESIDIO_URL"))
    }

    /// The names and places in a text, with their ranges in bytes.
    pub(super) async fn analyze(&self, text: &str) -> Result<Vec<Match>> {
        let Service {
            client,
            url,
            language,
        } = self.service()?;
        let question =
            json!({"text": text, "language": language, "entities": ["PERSON", "LOCATION"]});
        let lost = |error: reqwest::Error| {
            unavailable(if error.is_timeout() {
                "did not answer in time"
            } else {
                "cannot be reached"
            })
        };
        let mut response = client
            .post(url.clone())
            .json(&question)
            .send()
            .await
            .map_err(lost)?;
        if !response.status().is_success() {
            return Err(unavailable(&format!(
                "answered with status {}",
                response.status().as_u16()
            )));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(unavailable("gave an answer that is too large"));
            }
        }
        matches(text, &body).ok_or_else(|| unavailable("gave an answer that cannot be read"))
    }
}

fn matches(text: &str, body: &[u8]) -> Option<Vec<Match>> {
    let starts: Vec<usize> = text
        .char_indices()
        .map(|(at, _)| at)
        .chain([text.len()])
        .collect();
    let mut found = Vec::new();
    for Entity {
        entity_type,
        start,
        end,
    } in serde_json::from_slice::<Vec<Entity>>(body).ok()?
    {
        let category = match entity_type.as_str() {
            "PERSON" => Category::Person,
            "LOCATION" => Category::Location,
            _ => continue,
        };
        let span = starts.get(start..=end)?;
        found.push(Match {
            category,
            range: *span.first()?..*span.last()?,
        });
    }
    Some(found)
}

fn unavailable(what: &str) -> Error {
    Code::Unavailable.error(format!(
        "the second PII tier needs the Presidio analyzer, which {what}"
    ))
}
