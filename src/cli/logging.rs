//! Logs, on standard error.

use std::io::IsTerminal;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logging {
    /// error, warn, info (a line for each request) or debug [default: info; for dev, warn]
    #[arg(long, env = "MEMWARD_LOG", value_name = "LEVEL")]
    log: Option<LevelFilter>,
    /// [default: json; for dev, text]
    #[arg(long, env = "MEMWARD_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
    /// Send traces to this OpenTelemetry collector over OTLP/HTTP, such as http://collector:4318
    #[arg(
        long,
        env = "MEMWARD_OTLP_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    otlp_url: Option<String>,
}

/// Sends the spans that are still waiting when it is dropped.
pub struct Traces(Option<SdkTracerProvider>);

impl Drop for Traces {
    fn drop(&mut self) {
        if self
            .0
            .as_ref()
            .is_some_and(|provider| provider.shutdown().is_err())
        {
            tracing::warn!("the last traces could not be sent");
        }
    }
}

impl Logging {
    /// Starts logging and tracing, with these defaults for what was not set.
    pub fn start(&self, level: LevelFilter, format: Format) -> anyhow::Result<Traces> {
        let provider = self
            .otlp_url
            .as_deref()
            .map(super::traces::provider)
            .transpose()?;
        install(
            self.log.unwrap_or(level),
            self.log_format.unwrap_or(format),
            provider.as_ref(),
        );
        Ok(Traces(provider))
    }
}

/// Starts logging alone.
pub fn start(level: LevelFilter, format: Format) {
    install(level, format, None);
}

/// Only memward's own events and spans are kept: a library's could hold a key or memory text.
fn install(level: LevelFilter, format: Format, traces: Option<&SdkTracerProvider>) {
    let own = |level| Targets::new().with_target("memward", level);
    let traces = traces.map(|provider| {
        opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("memward"))
            .with_filter(own(LevelFilter::DEBUG))
    });
    let layer = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match format {
        Format::Json => layer
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
        Format::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(own(level)))
        .with(traces)
        .init();
    // So could a panic's message, which is why only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            at = panic.location().map(tracing::field::display),
            "panicked"
        )
    }));
}
