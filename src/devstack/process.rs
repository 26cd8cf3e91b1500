//! A child process that cannot outlive this one.
//!
//! Each child shares a process group of its own with a watchdog: a shell that reads a pipe from
//! us, and signals its group when the pipe closes. The kernel closes the pipe however we end.
//! (`PR_SET_PDEATHSIG` would fire when the spawning *thread* ends.) A terminal's Ctrl-C does not
//! reach the group, and its id cannot be reused before we reap the watchdog.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::folder::{Folder, private_file};
use super::survivors;

const WATCHDOG: &str = r#"trap '' TERM INT; read -r _; for s in "$@"; do kill -s "$s" 0; done"#;
const POLL: Duration = Duration::from_millis(10);
/// Long enough for Postgres to replay its log after a crash on a slow disk.
const START_LIMIT: Duration = Duration::from_secs(300);
const STOP_LIMIT: Duration = Duration::from_secs(30);

/// A program that the stack runs.
pub(super) struct Program {
    /// What messages call it.
    pub name: &'static str,
    /// The stem of its log.
    pub log: &'static str,
    /// Sent in order, these make it shut down cleanly.
    pub stop: &'static [Signal],
}

impl Program {
    /// Starts `executable` in `folder`, with the arguments that `configure` adds and a fresh log.
    pub(super) fn spawn(
        &'static self,
        executable: &Path,
        folder: &Folder,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Process> {
        let Folder { path, account, .. } = folder;
        let log = path.join(self.log).with_extension("log");
        if log.exists() {
            fs::rename(&log, log.with_extension("previous.log"))?;
        }
        let output = private_file().append(true).open(&log)?;
        let watchdog = Watchdog::spawn(self.stop)?;

        let mut command = Command::new(executable);
        // The user's PG* variables and locale must not shape the servers.
        configure(&mut command)
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("TZ", "UTC"), ("LC_ALL", "C")])
            .current_dir(path)
            .process_group(watchdog.group().as_raw())
            .stdin(survivors::badge(path)?)
            .stdout(output.try_clone()?)
            .stderr(output);
        let child = account.spawn(&mut command);
        let child = child.with_context(|| format!("cannot run {}", executable.display()))?;
        Ok(Process {
            program: self,
            log,
            child,
            watchdog,
        })
    }
}

/// A running program. Dropping it stops the program and blocks until it is gone.
pub(super) struct Process {
    program: &'static Program,
    log: PathBuf,
    child: Child,
    watchdog: Watchdog,
}

impl Process {
    /// Waits until the log shows `line`. Unlike an open port, that cannot be another program.
    pub(super) async fn logged(&mut self, line: &str) -> Result<()> {
        let started = Instant::now();
        while !self.read_log().contains(line) {
            if let Some(status) = self.child.try_wait()? {
                return Err(self.failure(&format!("could not start ({status})")));
            }
            if started.elapsed() > START_LIMIT {
                return Err(self.failure("took too long to start"));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Waits for a program that is meant to end, and requires success.
    pub(super) async fn finished(mut self) -> Result<()> {
        loop {
            match self.child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(self.failure(&format!("failed ({status})"))),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Resolves when a program that is meant to keep running ends.
    pub(super) async fn exited(&mut self) -> anyhow::Error {
        let cause = loop {
            match self.child.try_wait() {
                Ok(Some(status)) => break status.to_string(),
                Err(error) => break error.to_string(),
                Ok(None) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        };
        // The log is not quoted here: after serving queries it might hold stored text.
        let (name, log) = (self.program.name, self.log.display());
        anyhow!("{name} stopped unexpectedly ({cause}). Its log is {log}")
    }

    fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let text = self.read_log();
        let lines: Vec<_> = text.lines().collect();
        let tail = lines[lines.len().saturating_sub(6)..].join("\n  ");
        let (name, log) = (self.program.name, self.log.display());
        anyhow!("{name} {what}. Its log, {log}, ends with:\n  {tail}")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for &signal in self.program.stop {
            let _ = killpg(self.watchdog.group(), signal);
        }
        let started = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed() < STOP_LIMIT {
            std::thread::sleep(POLL);
        }
        // Does nothing to a child that has been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Watchdog(Child);

impl Watchdog {
    /// Started before the program it guards, so that the program is never unguarded.
    fn spawn(signals: &[Signal]) -> Result<Watchdog> {
        Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "memward-watchdog"])
            .args(signals.iter().map(|s| s.as_str().trim_start_matches("SIG")))
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Watchdog)
            .context("cannot run /bin/sh, which the dev stack needs")
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use nix::unistd::{getpgid, getpgrp};

    use super::super::account::Account;
    use super::super::programs::Source;
    use super::*;

    const SHELL: Program = Program {
        name: "The shell",
        log: "sh",
        stop: &[Signal::SIGTERM],
    };

    async fn run(script: &str) -> (Process, Folder, tempfile::TempDir) {
        let dir = tempfile::tempdir().unwrap();
        let account = Account::for_servers().unwrap();
        let folder = Folder::lock(dir.path(), account, Source::System)
            .await
            .unwrap();
        let process = SHELL.spawn(Path::new("/bin/sh"), &folder, |c| c.args(["-c", script]));
        (process.unwrap(), folder, dir)
    }

    #[tokio::test]
    async fn a_server_stops_when_its_parents_pipe_closes() {
        let (mut process, _folder, _dir) = run("echo up; exec sleep 60").await;
        process.logged("up").await.unwrap();
        drop(process.watchdog.0.stdin.take());
        let error = process.exited().await.to_string();
        assert!(error.contains("The shell stopped"), "{error}");
        assert!(error.contains("SIGTERM"), "{error}");
        assert!(error.contains("sh.log"), "{error}");
    }

    #[tokio::test]
    async fn a_server_is_outside_our_process_group_and_gone_once_dropped() {
        let (process, _folder, _dir) = run("exec sleep 60").await;
        let group = getpgid(Some(Pid::from_raw(process.child.id().cast_signed()))).unwrap();
        assert_ne!(group, getpgrp());
        drop(process);
        assert_eq!(killpg(group, None), Err(nix::errno::Errno::ESRCH));
    }

    #[tokio::test]
    async fn a_server_is_not_root_and_can_use_the_private_folder() {
        let (process, folder, _dir) = run(r#"id -u > "$PWD/uid""#).await;
        process.finished().await.unwrap();
        let uid = fs::read_to_string(folder.path.join("uid")).unwrap();
        assert_ne!(uid.trim().parse::<u32>().unwrap(), 0);
    }

    #[tokio::test]
    async fn a_failed_start_quotes_the_log() {
        let (mut process, _folder, _dir) = run("echo disk is full >&2; exit 3").await;
        let error = process.logged("ready").await.unwrap_err().to_string();
        assert!(error.contains("exit status: 3"), "{error}");
        assert!(error.contains("disk is full"), "{error}");
    }
}
