//! The client for an OpenAI-compatible chat endpoint.
//!
//! No error here quotes the URL or the response: either could hold a key or a memory's text.

use std::time::Duration;

use anyhow::Context;
use http_body_util::{BodyExt, Limited};
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use serde_json::{Value, json};

use crate::networks::{endpoint, is_loopback};

pub const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// A model, and where it is served.
pub struct Llm {
    client: Client,
    url: Url,
    model: String,
}

impl Llm {
    /// Checks the settings, but sends nothing yet.
    pub fn at(url: &str, model: &str, key: Option<&str>) -> anyhow::Result<Self> {
        let url = endpoint(url, "/chat/completions")?;
        let mut headers = HeaderMap::new();
        if let Some(key) = key.map(str::trim).filter(|key| !key.is_empty()) {
            let mut value = HeaderValue::try_from(format!("Bearer {key}"))
                .context("its key holds a character that cannot go in a header")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let client = Client::builder()
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT);
        // A proxy named in the environment would see the text and the key.
        let client = if url.host_str().is_some_and(is_loopback) {
            client.no_proxy()
        } else {
            client
        };
        Ok(Self {
            client: client.build()?,
            url,
            model: model.into(),
        })
    }

    /// The model's answer, which it is asked to give in `schema`. The error says what went wrong, for the caller.
    pub async fn ask(
        &self,
        instructions: &str,
        data: &str,
        schema: Value,
        spent: impl FnOnce(u32),
    ) -> Result<String, String> {
        let question = json!({
        "model": self.model,
        "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": data}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}},
        });
        let lost = |error: reqwest::Error| {
            String::from(if error.is_timeout() {
                "the model did not answer in time"
            } else {
                "the model cannot be reached"
            })
        };
        let response = self
            .client
            .post(self.url.clone())
            .json(&question)
            .send()
            .await
            .map_err(lost)?;
        if !response.status().is_success() {
            return Err(format!(
                "the model's server answered HTTP {}",
                response.status().as_u16()
            ));
        }
        let body = Limited::new(reqwest::Body::from(response), MAX_ANSWER_BYTES)
            .collect()
            .await
            .map_err(|_| "the model's answer was too large, or was cut off")?;
        let answer: Value = serde_json::from_slice(&body.to_bytes())
            .map_err(|_| "the model's server did not answer in JSON")?;
        // An answer that is of no use has cost its tokens all the same.
        let tokens = |kind: &str| {
            answer["usage"][kind]
                .as_u64()
                .and_then(|count| u32::try_from(count).ok())
        };
        spent(tokens("total_tokens").unwrap_or_else(|| {
            tokens("prompt_tokens")
                .unwrap_or(0)
                .saturating_add(tokens("completion_tokens").unwrap_or(0))
        }));
        let message = &answer["choices"][0]["message"];
        match message["content"].as_str() {
            _ if message["refusal"]
                .as_str()
                .is_some_and(|refusal| !refusal.is_empty()) =>
            {
                Err("the model refused".into())
            }
            Some(content) => Ok(content.into()),
            None => Err("the model's answer has no text".into()),
        }
    }
}
