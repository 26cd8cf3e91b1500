//! Fetches pinned files from the Hugging Face hub. A file gets its name only once it is verified.

use std::{
    fs::{self, File, TryLockError},
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::{io::AsyncWriteExt, task::spawn_blocking};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// A file whose exact content is known.
#[derive(Clone, Copy)]
pub(super) struct PinnedFile {
    pub name: &'static str,
    pub hub_path: &'static str,
    pub size: u64,
    pub sha256: &'static str,
}

/// One revision of one repository.
pub(super) struct Hub {
    /// May hold a mirror's password, so it is never shown.
    pub endpoint: String,
    pub source: &'static str,
    /// How long the server may send nothing.
    pub stall: Duration,
}

impl Hub {
    pub(super) fn from_env(source: &'static str) -> Self {
        let mirror = std::env::var("HF_ENDPOINT").ok();
        Self {
            endpoint: (mirror.filter(|url| !url.is_empty())).unwrap_or(DEFAULT_ENDPOINT.into()),
            source,
            stall: Duration::from_secs(60),
        }
    }

    /// The path of a verified copy of `file` in `dir`. If one is there already, this needs
    /// neither the network nor write access.
    pub(super) async fn ensure(&self, file: &PinnedFile, dir: &Path) -> anyhow::Result<PathBuf> {
        let path = dir.join(file.name);
        if is_intact(file, &path).await? {
            return Ok(path);
        }
        let _lock = lock(dir).await.with_context(|| {
            let dir = dir.display();
            format!("cannot write the embedding model to {dir}: make it writable or choose another folder")
        })?;
        if is_intact(file, &path).await? {
            return Ok(path);
        }
        if path.exists() {
            eprintln!("{} is damaged and will be replaced", path.display());
        }

        let partial = path.with_added_extension("part");
        if let Err(cause) = self.download(file, &partial).await {
            _ = fs::remove_file(&partial);
            return Err(anyhow!(
                "cannot download the embedding model's {}: {cause:#}. Check the network and the free \
                 disk space, then run the command again. Or set HF_ENDPOINT to a mirror, or save \
                 {DEFAULT_ENDPOINT}/{}/{} as {}",
                file.name,
                self.source,
                file.hub_path,
                path.display(),
            ));
        }
        fs::rename(&partial, &path)
            .with_context(|| format!("cannot replace {}", path.display()))?;
        Ok(path)
    }

    async fn download(&self, file: &PinnedFile, to: &Path) -> anyhow::Result<()> {
        let endpoint = self.endpoint.trim_end_matches('/');
        let url = url::Url::parse(&format!("{endpoint}/{}/{}", self.source, file.hub_path))
            .context("HF_ENDPOINT is not a URL")?;
        let client = reqwest::Client::builder()
            .user_agent(concat!("memward/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.stall)
            .read_timeout(self.stall)
            .build()?;

        let progress = Progress::start(file);
        let mut response = (client.get(url).send().await)
            .and_then(reqwest::Response::error_for_status)
            .map_err(reqwest::Error::without_url)?;
        let mut output = tokio::fs::File::create(to).await?;
        let mut received = 0;
        while let Some(chunk) = (response.chunk().await)
            .map_err(reqwest::Error::without_url)
            .context("the download was interrupted")?
        {
            received += chunk.len() as u64;
            ensure!(
                received <= file.size,
                "the server sent a larger file than the pinned one"
            );
            output.write_all(&chunk).await?;
            progress.advance_to(received);
        }
        output.flush().await?;
        output.sync_all().await?;
        ensure!(
            is_intact(file, to).await?,
            "what the server sent does not match the pinned checksum"
        );
        Ok(())
    }
}

/// Keeps other processes from downloading into `dir` until the file is dropped or this one dies.
async fn lock(dir: &Path) -> io::Result<File> {
    fs::create_dir_all(dir)?;
    let lock = File::create(dir.join(".lock"))?;
    let mut announced = false;
    // Polled, because a thread blocked on the lock would hold up the runtime's shutdown.
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if !std::mem::replace(&mut announced, true) {
            eprintln!("Waiting for another process to download the embedding model");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn is_intact(file: &PinnedFile, path: &Path) -> anyhow::Result<bool> {
    let owned = path.to_owned();
    match spawn_blocking(move || sha256(&owned)).await? {
        Ok(found) => Ok(found == file.sha256),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finish())),
            read => hash.update(&buffer[..read]),
        }
    }
}

/// A bar on a terminal; elsewhere, a line for each quarter of a large file.
struct Progress {
    bar: ProgressBar,
    size: u64,
    plain: bool,
}

impl Progress {
    fn start(file: &PinnedFile) -> Self {
        let PinnedFile { name, size, .. } = *file;
        eprintln!(
            "Downloading the embedding model's {name} ({})",
            HumanBytes(size)
        );
        let style = ProgressStyle::with_template("  {bar:40} {bytes}/{total_bytes}, {eta} left")
            .expect("the template is valid");
        Self {
            bar: (ProgressBar::new(size).with_style(style)).with_finish(ProgressFinish::AndClear),
            size,
            plain: !io::stderr().is_terminal() && size > 10_000_000,
        }
    }

    fn advance_to(&self, received: u64) {
        let quarter = |bytes| bytes * 4 / self.size;
        if self.plain && quarter(received) > quarter(self.bar.position()) {
            eprintln!("  {}%", quarter(received) * 25);
        }
        self.bar.set_position(received);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    };

    use axum::{Router, body::Body, http::StatusCode, response::IntoResponse, routing::get};
    use futures::{StreamExt, future::try_join_all, stream};

    use super::*;

    /// Holds "abc".
    const FILE: PinnedFile = PinnedFile {
        name: "model.bin",
        hub_path: "onnx/model.bin",
        size: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };

    /// A hub that always gives `answer`, and the number of requests it has had.
    async fn hub<R: IntoResponse + 'static>(answer: fn() -> R) -> (Hub, Arc<AtomicUsize>) {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let handler = move || async move {
            counter.fetch_add(1, SeqCst);
            answer().into_response()
        };
        let router = Router::new().route("/repo/onnx/model.bin", get(handler));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let hub = Hub {
            endpoint: format!("http://user:hunter2@{}/", listener.local_addr().unwrap()),
            source: "repo",
            stall: Duration::from_secs(60),
        };
        tokio::spawn(axum::serve(listener, router).into_future());
        (hub, requests)
    }

    /// The message of a download that must fail, advise, and leave no file behind.
    async fn failure(hub: Hub) -> String {
        let dir = tempfile::tempdir().unwrap();
        let message = format!("{:#}", hub.ensure(&FILE, dir.path()).await.unwrap_err());
        assert!(message.contains("run the command again"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
        let left = fs::read_dir(&dir)
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), [".lock"]);
        message
    }

    #[tokio::test]
    async fn concurrent_and_later_starts_share_one_download() {
        let (hub, requests) = hub(|| "abc").await;
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("new/folder");
        try_join_all((0..4).map(|_| hub.ensure(&FILE, &dir)))
            .await
            .unwrap();
        let path = hub.ensure(&FILE, &dir).await.unwrap();
        assert_eq!(fs::read(path).unwrap(), b"abc");
        assert_eq!(requests.load(SeqCst), 1);
    }

    #[tokio::test]
    async fn a_damaged_file_and_a_killed_downloads_leftover_are_replaced() {
        let (hub, _) = hub(|| "abc").await;
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("model.bin"), "abd").unwrap();
        fs::write(dir.path().join("model.bin.part"), "leftover").unwrap();
        let path = hub.ensure(&FILE, dir.path()).await.unwrap();
        assert_eq!(fs::read(path).unwrap(), b"abc");
    }

    #[tokio::test]
    async fn anything_but_the_pinned_file_is_refused() {
        assert!(failure(hub(|| "abd").await.0).await.contains("checksum"));
        assert!(failure(hub(|| "abcd").await.0).await.contains("larger"));
        assert!(
            failure(hub(|| StatusCode::NOT_FOUND).await.0)
                .await
                .contains("404")
        );
    }

    #[tokio::test]
    async fn a_stalled_download_gives_up() {
        let stalling = || {
            let start = stream::iter([io::Result::Ok("a")]);
            Body::from_stream(start.chain(stream::pending()))
        };
        let (mut hub, _) = hub(stalling).await;
        hub.stall = Duration::from_millis(100);
        assert!(failure(hub).await.contains("timed out"));
    }
}
