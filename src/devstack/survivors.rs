//! Finds and ends server processes that outlived their parent.
//!
//! Saved process ids cannot be trusted, because ids are reused. Instead every server gets a locked
//! file as its standard input, and its children inherit it. The lock is free exactly when they are
//! all gone, and a process is ours exactly when that file is its standard input.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::account::Account;
use super::folder::{acquired, open_lock};
use super::programs::Source;

const BADGE: &str = "servers.lock";
/// Time for servers that are already shutting down to finish cleanly.
const GRACE: Duration = Duration::from_secs(1);
const LIMIT: Duration = Duration::from_secs(15);

/// The standard input for a server of `folder`.
pub(super) fn badge(folder: &Path) -> Result<File> {
    let file = open_lock(&folder.join(BADGE))?;
    file.lock_shared()?;
    Ok(file)
}

/// Blocks until no server process of `folder` is left. The caller holds the folder's lock.
pub(super) fn sweep(folder: &Path, account: Account, source: Source) -> Result<()> {
    let path = folder.join(BADGE);
    if !path.exists() {
        return Ok(());
    }
    let badge = open_lock(&path)?;
    let started = Instant::now();
    while !acquired(&badge)? {
        ensure!(
            started.elapsed() < LIMIT,
            "Postgres or Redis from an earlier run is still using {}, and cannot be stopped from \
             here. End the processes that have {path:?} open, then try again",
            folder.display()
        );
        if started.elapsed() > GRACE {
            // Postgres replays its log at the next start. A gentler signal would mean something
            // different to each of its processes.
            let wearers = match source {
                Source::Pinned(_) => account.inspect(|| wearers_in_proc(&badge))?,
                // Without lsof they may still end by themselves, and the user is told if they do not.
                Source::System => wearers_by_lsof(&path, account).unwrap_or_default(),
            };
            for pid in wearers {
                let _ = kill(pid, Signal::SIGKILL);
            }
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(badge.unlock()?)
}

/// macOS has no `/proc`, but comes with `lsof`.
fn wearers_by_lsof(badge: &Path, account: Account) -> io::Result<Vec<Pid>> {
    let mut lsof = Command::new("lsof");
    lsof.args(["-t", "-a", "-d", "0", "--"])
        .arg(badge)
        .env("PATH", "/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let listed = account.spawn(&mut lsof)?.wait_with_output()?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    let pids = listed.lines().filter_map(|pid| pid.parse().ok());
    Ok(pids.map(Pid::from_raw).collect())
}

fn wearers_in_proc(badge: &File) -> io::Result<Vec<Pid>> {
    let badge = badge.metadata()?;
    let wearer = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stdin = fs::metadata(entry.path().join("fd/0")).ok()?;
        ((stdin.dev(), stdin.ino()) == (badge.dev(), badge.ino())).then(|| Pid::from_raw(pid))
    };
    let processes = fs::read_dir("/proc")?.flatten();
    Ok(processes.filter_map(wearer).collect())
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn proc_shows_this_folders_servers_and_no_others() {
        sweep_ends_only_ours(Source::Pinned(""));
    }

    #[test]
    fn lsof_shows_this_folders_servers_and_no_others() {
        sweep_ends_only_ours(Source::System);
    }

    fn sweep_ends_only_ours(source: Source) {
        let account = Account::for_servers().unwrap();
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [mut ours, mut other] = dirs.each_ref().map(|dir| {
            let stdin = badge(dir.path()).unwrap();
            let mut command = Command::new("/bin/sleep");
            account.spawn(command.arg("60").stdin(stdin)).unwrap()
        });

        sweep(dirs[0].path(), account, source).unwrap();

        assert_eq!(ours.wait().unwrap().signal(), Some(Signal::SIGKILL as i32));
        assert!(other.try_wait().unwrap().is_none());
        other.kill().unwrap();
        other.wait().unwrap();
    }
}
