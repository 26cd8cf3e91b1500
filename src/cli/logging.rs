//! Logs, on standard error.

use std::io::IsTerminal;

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
}

impl Logging {
    /// Starts logging, with these defaults for what was not set.
    pub fn start(&self, level: LevelFilter, format: Format) {
        start(self.log.unwrap_or(level), self.log_format.unwrap_or(format));
    }
}

/// Only memward's own events are written: a library's could hold a key or memory text.
pub fn start(level: LevelFilter, format: Format) {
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
        .with(layer)
        .with(Targets::new().with_target("memward", level))
        .init();
    // So could a panic's message, which is why only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            at = panic.location().map(tracing::field::display),
            "panicked"
        )
    }));
}
