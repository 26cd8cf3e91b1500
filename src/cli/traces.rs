//! Sends spans to an OpenTelemetry collector, over OTLP/HTTP.

use anyhow::Context;
use axum::http::{Request, Response};
use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::runtime::Handle;

/// The exporter runs on a thread of its own, which has no runtime for a request to run on.
#[derive(Debug)]
struct Client(reqwest::Client, Handle);

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, request) = (self.0.clone(), request.try_into()?);
        let status = self
            .1
            .spawn(async move { client.execute(request).await })
            .await??
            .status();
        Ok(Response::builder().status(status).body(Bytes::new())?)
    }
}

/// Exports in the background, and drops spans rather than hold a request up.
pub fn provider(collector: &str) -> anyhow::Result<SdkTracerProvider> {
    let url = url::Url::parse(collector)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("MEMWARD_OTLP_URL should look like http://collector:4318")?;
    let endpoint = format!(
        "{}/v1/traces",
        url.as_str()
            .trim_end_matches('/')
            .trim_end_matches("/v1/traces")
    );
    let client = reqwest::Client::builder()
        .timeout(std::time::Duration::from_secs(5))
        .build()?;
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(Client(client, Handle::current()))
        .with_endpoint(endpoint)
        .build()?;
    let resource = Resource::builder().with_service_name("memward").build();
    Ok(SdkTracerProvider::builder()
        .with_resource(resource)
        .with_batch_exporter(exporter)
        .build())
}
