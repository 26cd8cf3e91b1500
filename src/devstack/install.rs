//! Installs a set of pinned packages once, for every stack that shares the cache folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::Uid;
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use url::Url;

use super::folder::{acquired, open_lock, private_dir};
use super::{download, pins};

/// Written last. A prefix without it is the remains of an interrupted install.
const COMPLETE: &str = ".complete";

/// Returns the folder of the installed programs. Uses the network only if they are missing.
pub(super) async fn ensure(cache_dir: &Path, pins: &str) -> Result<PathBuf> {
    ensure_from(cache_dir, pins, &pins::channel_url()).await
}

async fn ensure_from(cache_dir: &Path, pins: &str, channel: &Url) -> Result<PathBuf> {
    // One folder a user, so that nobody runs programs that someone else could have replaced.
    let root = private_dir(&cache_dir.join(format!("servers-{}", Uid::effective())))?;
    let prefix = root.join(prefix_name(&root, pins));
    let complete = prefix.join(COMPLETE);
    if complete.exists() {
        return Ok(prefix.join("bin"));
    }

    let lock = open_lock(&root.join("install.lock"))?;
    if !acquired(&lock)? {
        eprintln!("Waiting for another process to finish installing Postgres and Redis");
        while !acquired(&lock)? {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    if !complete.exists() {
        let downloads = root.join("downloads");
        let cache = PackageCache::new(&downloads);
        let records = pins::records(pins, channel)?;
        download::fetch_all(&cache, &records).await?;

        eprintln!("Installing into {}", prefix.display());
        let link = async {
            if prefix.exists() {
                fs::remove_dir_all(&prefix)?;
            }
            let installer = Installer::new().with_package_cache(cache);
            installer.install(&prefix, records).await?;
            fs::write(&complete, pins)?;
            anyhow::Ok(fs::remove_dir_all(&downloads)?)
        };
        link.await.with_context(|| {
            format!(
                "could not install Postgres and Redis. Check the free disk space, delete {} and \
                 run the same command again",
                root.display()
            )
        })?;
    }
    Ok(prefix.join("bin"))
}

/// Installed programs have their own path written into them, so a moved cache needs a new
/// install just as new pins do.
fn prefix_name(root: &Path, pins: &str) -> String {
    let input = [root.as_os_str().as_encoded_bytes(), pins.as_bytes()].concat();
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &input);
    hex::encode(&digest.as_ref()[..6])
}

#[cfg(test)]
mod tests;
