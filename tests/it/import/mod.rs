//! `memward import`, as the real binary against a gateway on loopback.

mod chats;
mod faults;
mod lines;
mod mem0;

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::support::{App, Client, Value, memward, text};

/// A gateway that listens, and a caller of it.
pub struct Terminal {
    pub url: String,
    pub caller: Client,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub succeeded: bool,
    pub out: String,
    pub err: String,
}

impl Terminal {
    /// A gateway and the first key of an empty org.
    pub async fn start() -> (App, Self) {
        let app = App::start().await;
        let terminal = Self {
            url: app.listen().await,
            caller: app.org("org").await,
        };
        (app, terminal)
    }

    pub fn with(&self, caller: Client) -> Self {
        Self {
            url: self.url.clone(),
            caller,
        }
    }

    pub async fn run(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut command = memward(args);
        command
            .env("MEMWARD_URL", &self.url)
            .env("MEMWARD_KEY", &self.caller.key);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A command that meets a bad line stops reading, so the write may fail.
        let feed = async move { stdin.write_all(input).await.is_ok() };
        Ran::from(tokio::join!(feed, child.wait_with_output()).1.unwrap())
    }

    /// Imports from standard input.
    pub async fn import(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        self.run(&[&["import", "-"], args].concat(), input.as_ref())
            .await
    }

    pub async fn agent(&self, name: &str) -> String {
        let query = "query($name: String) { agent(name: $name) { id } }";
        text(
            &self
                .caller
                .ask(query, serde_json::json!({"name": name}))
                .await["agent"]["id"],
        )
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            succeeded: output.status.success(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Ran {
    /// Asserts success and all that was printed.
    #[track_caller]
    pub fn says(&self, account: &str) {
        assert!(
            self.succeeded && self.out.trim_end() == account,
            "wanted {account:?}, got {self:#?}"
        );
    }

    #[track_caller]
    pub fn fails(&self, cause: &str) -> &Self {
        assert!(
            !self.succeeded && self.err.contains(cause),
            "wanted {cause:?}, got {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn counts(&self, part: &str) -> &Self {
        assert!(self.out.contains(part), "wanted {part:?}, got {self:#?}");
        self
    }
}

pub fn jsonl(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// Numbered notes that bring their own vectors, which spares a test the embedder.
pub fn notes(numbers: std::ops::RangeInclusive<u64>) -> String {
    jsonl(numbers.map(|n| serde_json::json!({"content": format!("note {n}"), "embedding": crate::support::vector(n)})))
}

/// The contents of all memories, in the order in which they were stored.
pub async fn stored(app: &App) -> Vec<String> {
    let all = app
        .value("SELECT coalesce(array_agg(content ORDER BY created_at, id), '{}') FROM memories")
        .await;
    serde_json::from_value(all).unwrap()
}
