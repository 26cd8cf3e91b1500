//! Prometheus metrics. No label ever names a tenant.

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};
use strum::VariantArray;

use crate::error::Code;

/// A counter for each value of one label.
pub type CounterBy<V> = Family<[(&'static str, V); 1], Counter>;

/// One gateway's metrics.
pub struct Metrics {
    registry: Registry,
    errors: CounterBy<&'static str>,
    pub requests: CounterBy<u16>,
    pub request_duration: Histogram,
    pub statements: Counter,
    pub cache_hits: Counter,
    pub cache_misses: Counter,
    pub redis_failures: Counter,
    pub pii_reconfirm: Counter,
    pub job_failures: Counter,
    pub job_panics: Counter,
    pub working_set_loads: Counter,
    pub working_set_bytes: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("memward");
        let (errors, requests) = (CounterBy::default(), CounterBy::default());
        let request_duration = Histogram::new(exponential_buckets(0.0005, 2.0, 16));
        registry.register("errors", "Errors sent to callers, by code", errors.clone());
        registry.register(
            "requests",
            "GraphQL requests, by HTTP status",
            requests.clone(),
        );
        registry.register_with_unit(
            "request_duration",
            "Time to answer a GraphQL request",
            Unit::Seconds,
            request_duration.clone(),
        );
        let working_set_bytes = Gauge::default();
        registry.register(
            "working_set_bytes",
            "Memory that working sets take",
            working_set_bytes.clone(),
        );
        let mut counter = |name: &str, help: &str| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        };
        let metrics = Self {
            statements: counter(
                "sql_statements",
                "Statements run inside tenant transactions",
            ),
            cache_hits: counter("cache_hits", "Memory bodies that Redis supplied"),
            cache_misses: counter(
                "cache_misses",
                "Memory bodies that had to be read from Postgres",
            ),
            redis_failures: counter("redis_failures", "Redis calls that failed or timed out"),
            pii_reconfirm: counter(
                "pii_reconfirm",
                "Rows that the PII guard withheld on the way out",
            ),
            job_failures: counter("job_failures", "Background job runs that failed"),
            job_panics: counter("job_panics", "Those among them that met a bug"),
            working_set_loads: counter(
                "working_set_loads",
                "Working sets that had to be loaded whole",
            ),
            working_set_bytes,
            errors,
            requests,
            request_duration,
            registry,
        };
        // A series that starts at zero lets an alert see its first error.
        for code in Code::VARIANTS {
            metrics.errors(*code);
        }
        metrics
    }
}

impl Metrics {
    /// The count of errors with this code.
    pub fn errors(&self, code: Code) -> Counter {
        self.errors.get_or_create(&[("code", code.into())]).clone()
    }

    /// Every metric in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a String accepts every write");
        text
    }
}
