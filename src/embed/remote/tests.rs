//! The remote embedder against a local server that follows a script.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::post,
};
use futures::future::pending;
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{MAX_BATCH_BYTES, MAX_BATCH_TEXTS, MAX_TEXT_BYTES};
use crate::embed::Dialect;
use crate::embed::{EmbedError, Embedder, Embedding, RemoteSettings};

const TENANT: Uuid = Uuid::nil();

struct Service {
    settings: RemoteSettings,
    requests: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Service {
    /// `script` gets a request's number and inputs. It returns the response, or `None` to hang.
    async fn start(
        script: impl Fn(usize, &[&str]) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        let handler = move |headers: HeaderMap, Json(body): Json<Value>| async move {
            let number = {
                let mut log = log.lock();
                log.push((headers, body.clone()));
                log.len() - 1
            };
            match script(number, &inputs(&body)) {
                Some(response) => response,
                None => pending().await,
            }
        };
        let router = Router::new().route("/v1/embeddings", post(handler));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let settings = RemoteSettings {
            url: format!("http://{}/v1", listener.local_addr().unwrap())
                .parse()
                .unwrap(),
            model: "small".into(),
            api_key: Some("secret-key".into()),
            dimension: 2,
            timeout: Duration::from_secs(60),
            dialect: Default::default(),
        };
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { settings, requests }
    }

    fn embedder(&self) -> Embedder {
        Embedder::remote(self.settings.clone()).unwrap()
    }

    /// The message with which two documents fail.
    async fn failure(&self) -> String {
        let texts = vec!["secret text".into(), "b".into()];
        match self.embedder().embed_documents(TENANT, texts).await {
            Err(EmbedError::Unavailable(message) | EmbedError::Misconfigured(message))
                if !message.contains("secret") =>
            {
                message
            }
            other => panic!("expected a discreet failure, got {other:?}"),
        }
    }
}

fn inputs(body: &Value) -> Vec<&str> {
    let inputs = body["input"].as_array().unwrap();
    inputs.iter().map(|text| text.as_str().unwrap()).collect()
}

/// The service's vector for a text of this many bytes.
fn vector(bytes: usize) -> Embedding {
    Embedding::new(vec![bytes as f32, 100.0], 2).unwrap()
}

/// A correct answer, last item first.
fn answer(texts: &[&str]) -> Option<Response> {
    let item = |index: usize| json!({"index": index, "embedding": [texts[index].len(), 100]});
    let data: Vec<_> = (0..texts.len()).rev().map(item).collect();
    Some(Json(json!({ "data": data })).into_response())
}

fn status(code: u16) -> Option<Response> {
    Some((StatusCode::from_u16(code).unwrap(), "secret text").into_response())
}

#[tokio::test]
async fn vectors_come_back_in_input_order_however_the_service_orders_them() {
    // The first batch fails once, and so finishes last.
    let service = Service::start(|n, texts| if n == 0 { status(503) } else { answer(texts) }).await;
    let texts = (1..=100).map(|bytes| "x".repeat(bytes)).collect();
    let vectors = service.embedder().embed_documents(TENANT, texts).await;
    assert_eq!(vectors.unwrap(), (1..=100).map(vector).collect::<Vec<_>>());
}

#[tokio::test]
async fn requests_are_bounded_in_count_and_bytes() {
    let service = Service::start(|_, texts| answer(texts)).await;
    let mut texts = vec!["札".repeat(10_000); 20];
    texts.extend(vec![String::new(); 70]);
    let vectors = service.embedder().embed_documents(TENANT, texts).await;
    assert_eq!(vectors.unwrap().len(), 90);
    for (_, body) in service.requests.lock().iter() {
        let batch = inputs(body);
        assert!(batch.len() <= MAX_BATCH_TEXTS && batch.concat().len() <= MAX_BATCH_BYTES);
        assert!(
            batch
                .iter()
                .all(|text| (1..=MAX_TEXT_BYTES).contains(&text.len()))
        );
    }
}

#[tokio::test]
async fn the_url_may_be_the_base_or_the_endpoint() {
    let mut service = Service::start(|_, texts| answer(texts)).await;
    for path in ["/v1", "/v1/", "/v1/embeddings", "/v1/embeddings/"] {
        service.settings.url.set_path(path);
        assert_eq!(
            service.embedder().embed_query(TENANT, "abc").await,
            Ok(vector(3))
        );
    }
}

#[tokio::test]
async fn the_key_and_dimensions_are_sent_only_where_they_apply() {
    let mut service = Service::start(|_, texts| answer(texts)).await;
    service.embedder().embed_query(TENANT, "a").await.unwrap();
    service.settings.model = "text-embedding-3-small".into();
    service.settings.api_key = None;
    service.embedder().embed_query(TENANT, "a").await.unwrap();

    let requests = service.requests.lock();
    assert_eq!(requests[0].0["authorization"], "Bearer secret-key");
    assert_eq!(requests[0].1, json!({"model": "small", "input": ["a"]}));
    assert!(!requests[1].0.contains_key("authorization"));
    assert_eq!(requests[1].1["dimensions"], 2);
}

#[tokio::test]
async fn throttling_and_server_errors_are_retried() {
    let service = Service::start(|n, texts| match n {
        0 => Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response()),
        1 => status(500),
        _ => answer(texts),
    })
    .await;
    assert_eq!(
        service.embedder().embed_query(TENANT, "abc").await,
        Ok(vector(3))
    );
}

#[tokio::test]
async fn only_passing_failures_are_retried_and_not_for_ever() {
    for (code, attempts, cause) in [
        (503, 3, "503"),
        (400, 2, "400 even to one word"),
        (401, 1, "API key"),
    ] {
        let service = Service::start(move |_, _| status(code)).await;
        assert!(service.failure().await.contains(cause));
        assert_eq!(service.requests.lock().len(), attempts);
    }
}

#[tokio::test]
async fn a_hung_service_times_out() {
    let mut service = Service::start(|_, _| None).await;
    service.settings.timeout = Duration::from_millis(50);
    assert!(service.failure().await.contains("in time"));
}

#[tokio::test]
async fn redirects_are_not_followed() {
    let redirect = || Redirect::temporary("/v1/embeddings").into_response();
    let service = Service::start(move |_, _| Some(redirect())).await;
    assert!(service.failure().await.contains("307"));
    assert_eq!(service.requests.lock().len(), 1);
}

#[tokio::test]
async fn a_wrong_answer_is_refused_with_its_cause() {
    let after_a_good_item = |index: usize, embedding: &[f32]| json!({"data": [{"embedding": [1, 0]}, {"index": index, "embedding": embedding}]});
    for (body, cause) in [
        (json!({"data": []}), "0 vectors for 2 texts"),
        (after_a_good_item(0, &[1.0, 0.0]), "indexes"),
        (after_a_good_item(2, &[1.0, 0.0]), "indexes"),
        (after_a_good_item(1, &[1.0; 3]), "3 dimensions, but 2"),
        (after_a_good_item(1, &[0.0; 2]), "no direction"),
        (json!({"data": "secret text"}), "other than a list"),
        (json!("x".repeat(1 << 20)), "too large"),
    ] {
        let service = Service::start(move |_, _| Some(Json(&body).into_response())).await;
        let message = service.failure().await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn a_stuck_bulk_write_holds_up_nothing_else() {
    let service = Service::start(|_, texts| answer(texts).filter(|_| texts[0] != "stuck")).await;
    let embedder = service.embedder();
    let write =
        |tenant, text: &str, count| embedder.embed_documents(tenant, vec![text.into(); count]);
    let others = async {
        assert_eq!(write(TENANT, "a", 100).await, Err(EmbedError::Busy));
        write(TENANT, "a", 1).await.unwrap();
        write(Uuid::max(), "a", 100).await.unwrap();
        embedder.embed_query(TENANT, "a").await.unwrap();
    };
    tokio::select! {
        biased;
        _ = write(TENANT, "stuck", 4090) => panic!("the service never answers this"),
        () = others => {}
    }
    // Dropping the stuck call gave its share back.
    write(TENANT, "a", 100).await.unwrap();
}

#[tokio::test]
async fn bad_settings_are_refused_and_the_key_is_never_shown() {
    let good = Service::start(|_, texts| answer(texts)).await.settings;
    assert!(!format!("{good:?}").contains("secret"));
    let refusal = |spoil: fn(&mut RemoteSettings)| {
        let mut settings = good.clone();
        spoil(&mut settings);
        format!("{:#}", Embedder::remote(settings).err().unwrap())
    };
    assert!(refusal(|s| s.url = "localhost:8080/v1".parse().unwrap()).contains("http://"));
    assert!(refusal(|s| s.model.clear()).contains("model"));
    assert!(refusal(|s| s.dimension = 0).contains("dimension"));
    assert!(refusal(|s| s.timeout = Duration::ZERO).contains("timeout"));
    let message = refusal(|s| s.api_key = Some("secret\nkey".into()));
    assert!(message.contains("API key") && !message.contains("secret"));
}

#[tokio::test]
async fn a_text_that_is_too_long_is_shortened_and_one_that_is_refused_spares_the_rest() {
    for (code, says) in [
        (400, ""),
        (413, ""),
        (422, ""),
        (500, "input is too large to process"),
    ] {
        let service = Service::start(move |_, texts| {
            let is_bad = texts
                .iter()
                .any(|text| text.len() > 2000 || text.contains('!'));
            if is_bad {
                Some((StatusCode::from_u16(code).unwrap(), says).into_response())
            } else {
                answer(texts)
            }
        })
        .await;
        let texts = [
            "a".into(),
            "x".repeat(9000),
            "!".repeat(500),
            "bb".into(),
            "ccc".into(),
        ];
        let vectors = service
            .embedder()
            .embed_accepted(TENANT, texts.into())
            .await;
        assert_eq!(
            vectors.unwrap(),
            [Some(1), Some(1580), None, Some(2), Some(3)].map(|bytes| bytes.map(vector))
        );
    }
}

#[tokio::test]
async fn a_model_with_longer_vectors_is_asked_for_the_dimension_from_then_on() {
    let long = || Some(Json(json!({"data": [{"embedding": [1, 2, 3]}]})).into_response());
    let service = Service::start(move |n, texts| if n == 0 { long() } else { answer(texts) }).await;
    let embedder = service.embedder();
    for _ in 0..2 {
        assert_eq!(embedder.embed_query(TENANT, "a").await, Ok(vector(1)));
    }
    let asked = Vec::from_iter(
        service
            .requests
            .lock()
            .iter()
            .map(|(_, body)| body["dimensions"].as_u64()),
    );
    assert_eq!(asked, [None, Some(2), Some(2)]);
}

#[tokio::test]
async fn prefixes_and_the_header_for_the_key_follow_the_settings() {
    let mut service = Service::start(|_, texts| answer(texts)).await;
    service
        .settings
        .url
        .set_query(Some("api-version=2024-10-21"));
    service.settings.dialect = Dialect {
        query_prefix: "query: ".into(),
        passage_prefix: "passage: ".into(),
        key_header: None,
    };
    service.embedder().embed_query(TENANT, "a").await.unwrap();
    service.settings.dialect.key_header = Some("X-Key".into());
    service
        .embedder()
        .embed_documents(TENANT, vec!["a".into()])
        .await
        .unwrap();
    for ((headers, body), (header, text)) in service
        .requests
        .lock()
        .iter()
        .zip([("api-key", "query: a"), ("x-key", "passage: a")])
    {
        assert!(headers[header] == "secret-key" && !headers.contains_key("authorization"));
        assert_eq!(inputs(body), [text]);
    }
    assert_ne!(service.embedder().model().name, "small");
}
