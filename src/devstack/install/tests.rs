use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use aws_lc_rs::digest::{SHA256, digest};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;

/// A conda package with one file, `bin/tool`, which reads "genuine".
const ARCHIVE: &[u8] = include_bytes!("tool.tar.bz2");

fn pin(contents: &[u8]) -> String {
    let sha256 = hex::encode(digest(&SHA256, contents));
    format!("noarch/tool-1-0.tar.bz2 {} {sha256}", ARCHIVE.len())
}

/// A channel on loopback that cuts its first `cut` answers short. Counts the requests.
async fn channel(cut: usize) -> (Url, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let seen = requests.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut socket).lines();
            while lines
                .next_line()
                .await
                .unwrap()
                .is_some_and(|l| !l.is_empty())
            {}
            let length = ARCHIVE.len();
            let whole = seen.fetch_add(1, Ordering::SeqCst) >= cut;
            let body = &ARCHIVE[..if whole { length } else { length / 2 }];
            let head =
                format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
            let _ = socket.write_all(&[head.as_bytes(), body].concat()).await;
        }
    });
    (url.parse().unwrap(), requests)
}

async fn install(cache: &Path, channel: &Url) -> Result<PathBuf> {
    ensure_from(cache, &pin(ARCHIVE), channel).await
}

fn tool(bin: &Path) -> String {
    fs::read_to_string(bin.join("tool")).unwrap()
}

#[tokio::test]
async fn concurrent_and_later_starts_share_one_download() {
    let cache = tempfile::tempdir().unwrap();
    let (url, requests) = channel(0).await;
    let (a, b) = tokio::join!(install(cache.path(), &url), install(cache.path(), &url));
    for bin in [a, b, install(cache.path(), &url).await] {
        assert_eq!(tool(&bin.unwrap()), "genuine");
    }
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_download_that_breaks_once_is_retried() {
    let cache = tempfile::tempdir().unwrap();
    let (url, _) = channel(1).await;
    assert_eq!(tool(&install(cache.path(), &url).await.unwrap()), "genuine");
}

#[tokio::test]
async fn a_download_that_keeps_breaking_says_what_to_do_and_the_next_start_works() {
    let cache = tempfile::tempdir().unwrap();
    let (broken, _) = channel(usize::MAX).await;
    let error = install(cache.path(), &broken)
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("tool-1-0.tar.bz2"), "{error}");
    assert!(error.contains("run the same command again"), "{error}");
    let (url, _) = channel(0).await;
    assert_eq!(tool(&install(cache.path(), &url).await.unwrap()), "genuine");
}

#[tokio::test]
async fn a_package_with_the_wrong_checksum_is_never_installed() {
    let cache = tempfile::tempdir().unwrap();
    let (url, _) = channel(0).await;
    let result = ensure_from(cache.path(), &pin(b"something else"), &url).await;
    let error = format!("{:#}", result.unwrap_err());
    assert!(error.contains("hash mismatch"), "{error}");
}

#[tokio::test]
async fn an_interrupted_install_is_done_again() {
    let cache = tempfile::tempdir().unwrap();
    let (url, _) = channel(0).await;
    let bin = install(cache.path(), &url).await.unwrap();
    fs::remove_file(bin.with_file_name(COMPLETE)).unwrap();
    fs::write(bin.join("tool"), "gen").unwrap();
    assert_eq!(tool(&install(cache.path(), &url).await.unwrap()), "genuine");
}
