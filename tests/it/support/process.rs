//! The real binary.

use std::{
    process::{ExitStatus, Stdio},
    sync::{Arc, Mutex},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
};

use super::{cache_dir, eventually};

/// The `memward` command, with none of this machine's own `MEMWARD_*` settings or dev data.
pub fn memward(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memward"));
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("MEMWARD_"))
    {
        command.env_remove(name);
    }
    let nowhere = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-dev-stack");
    command
        .args(args)
        .env("MEMWARD_CACHE_DIR", cache_dir())
        .env("MEMWARD_DATA_DIR", nowhere)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// A command that keeps running, and all that it has printed. It is killed when dropped.
pub struct Running {
    child: Child,
    output: Arc<Mutex<String>>,
    readers: Vec<tokio::task::JoinHandle<()>>,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = Arc::<Mutex<String>>::default();
        let readers = vec![
            tokio::spawn(collect(child.stdout.take().unwrap(), output.clone())),
            tokio::spawn(collect(child.stderr.take().unwrap(), output.clone())),
        ];
        Self {
            child,
            output,
            readers,
        }
    }

    pub fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    /// Waits for a line with `text` in it, and returns that line.
    pub async fn line_with(&mut self, text: &str) -> String {
        eventually(&format!("it prints {text:?}"), async || {
            self.output().contains(text) || self.child.try_wait().unwrap().is_some()
        })
        .await;
        let output = self.output();
        output
            .lines()
            .find(|line| line.contains(text))
            .unwrap_or_else(|| panic!("no {text:?} in:\n{output}"))
            .into()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap() as i32), signal).unwrap();
    }

    /// Waits until it has ended and all of its output has been read.
    pub async fn wait(&mut self) -> ExitStatus {
        let status = self.child.wait().await.unwrap();
        futures::future::join_all(self.readers.drain(..)).await;
        status
    }
}

async fn collect(stream: impl AsyncRead + Unpin, output: Arc<Mutex<String>>) {
    let mut lines = BufReader::new(stream).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        *output.lock().unwrap() += &format!("{line}\n");
    }
}
