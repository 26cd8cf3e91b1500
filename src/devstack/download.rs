//! Fills rattler's package cache, which checks each archive against its pinned SHA-256.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use futures::stream::{FuturesUnordered, TryStreamExt};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rattler::package_cache::{CacheReporter, PackageCache};
use rattler_conda_types::RepoDataRecord;
use tokio::sync::Semaphore;

const AT_ONCE: usize = 6;
const RETRIES: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long a connection may stay silent. A slow download that still moves is never cut off.
const SILENCE: Duration = Duration::from_secs(20);

/// Fetches the packages that the cache does not have yet.
pub(super) async fn fetch_all(cache: &PackageCache, records: &[RepoDataRecord]) -> Result<()> {
    let client = reqwest::Client::builder()
        .user_agent(concat!("memward/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(SILENCE)
        .read_timeout(SILENCE)
        .build()
        .context("cannot set up HTTPS; check that the system's CA certificates are installed")?;

    let bytes: u64 = records.iter().filter_map(|r| r.package_record.size).sum();
    eprintln!(
        "Downloading Postgres, pgvector and Redis ({} packages, {} MB, first start only)",
        records.len(),
        bytes.div_ceil(1_000_000)
    );
    let style = ProgressStyle::with_template("  {bar:30} {decimal_bytes}/{decimal_total_bytes}")?;
    let bar = ProgressBar::new(bytes)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);

    let slots = Semaphore::new(AT_ONCE);
    let mut fetches = FuturesUnordered::new();
    for record in records {
        fetches.push(fetch(cache, &client, &slots, &bar, record));
    }
    let mut done = 0;
    while fetches.try_next().await?.is_some() {
        done += 1;
        if !std::io::stderr().is_terminal() && (done % 8 == 0 || done == records.len()) {
            eprintln!("  {done} of {} packages", records.len());
        }
    }
    Ok(())
}

async fn fetch(
    cache: &PackageCache,
    client: &reqwest::Client,
    slots: &Semaphore,
    bar: &ProgressBar,
    record: &RepoDataRecord,
) -> Result<()> {
    let _slot = slots.acquire().await?;
    let package = &record.package_record;
    let progress = Arc::new(Progress {
        bar: bar.clone(),
        counted: AtomicU64::new(0),
    });
    let attempt = || {
        let (url, client) = (record.url.clone(), client.clone().into());
        cache.get_or_fetch_from_url(package, url, client, Some(progress.clone()), None)
    };
    let backoff = ExponentialBuilder::new()
        .with_min_delay(RETRY_PAUSE)
        .with_max_times(RETRIES);
    attempt.retry(backoff).await.with_context(|| format!(
            "could not download an intact copy of {}. The first start needs the network: check your \
             connection, proxy (HTTPS_PROXY) and free disk space, then run the same command again. \
             Packages that have arrived are kept", record.identifier))?;
    progress.reach(package.size.unwrap_or(0));
    Ok(())
}

/// One package's share of the bar.
struct Progress {
    bar: ProgressBar,
    counted: AtomicU64,
}

impl Progress {
    /// Counts each byte once, however often the download starts over.
    fn reach(&self, bytes: u64) {
        let before = self.counted.fetch_max(bytes, Ordering::Relaxed);
        self.bar.inc(bytes.saturating_sub(before));
    }
}

impl CacheReporter for Progress {
    fn on_validate_start(&self) -> usize {
        0
    }
    fn on_validate_complete(&self, _: usize) {}
    fn on_download_start(&self) -> usize {
        0
    }
    fn on_download_progress(&self, _: usize, bytes: u64, _: Option<u64>) {
        self.reach(bytes);
    }
    fn on_download_completed(&self, _: usize) {}
}
