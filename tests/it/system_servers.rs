//! `memward dev` with the Postgres and Redis on PATH, as it runs where no packages are pinned.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use memward::devstack::Programs;
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    commands::{dev, fails, post, start_dev},
    support::{Database, Value, cache_dir, text},
};

/// A data folder, and a PATH that has only what the test puts there.
struct Machine {
    root: TempDir,
    real: Programs,
}

impl Machine {
    async fn new() -> Self {
        // The shared backend has done the downloads once this returns.
        Database::empty().await.discard();
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("bin")).unwrap();
        let real = Programs::locate(&cache_dir()).await.unwrap();
        Self { root, real }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn script(&self, name: &str, body: &str) {
        let path = self.path("bin").join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn link(&self, name: &str, real: &Path) {
        symlink(real, self.path("bin").join(name)).unwrap();
    }

    fn dev(&self) -> Command {
        let mut command = dev(&self.path("data"));
        command.env("MEMWARD_DEV_SERVERS", "system");
        command.env("PATH", self.path("bin"));
        command
    }
}

#[tokio::test]
async fn dev_runs_the_servers_that_it_finds_and_no_other_major_version_on_their_data() {
    let machine = Machine::new().await;
    let (data, postgres_dir) = (machine.path("data"), machine.real.postgres_dir.display());
    // As on Debian, and with Valkey's name for the server behind a Redis that is too old.
    machine.script("pg_config", &format!("echo '{postgres_dir}'"));
    machine.script("redis-server", "echo Redis server v=6.2.14");
    machine.link("valkey-server", &machine.real.redis);
    let ask = async |file: &Value, query| {
        let answer = post(&text(&file["url"]), &text(&file["apiKey"]), query).await;
        answer.text().await.unwrap()
    };

    let (mut dev, file) = start_dev(&mut machine.dev(), &data).await;
    let valkey = machine.path("bin/valkey-server");
    let using = format!("Using {postgres_dir}/postgres and {}", valkey.display());
    assert!(dev.output().contains(&using), "{}", dev.output());
    ask(
        &file,
        r#"mutation { createAgent(input: {name: "kept"}) { id } }"#,
    )
    .await;
    dev.signal(Signal::SIGINT);
    assert!(dev.wait().await.success(), "{}", dev.output());

    machine.script("postgres", "echo 'postgres (PostgreSQL) 99.1 (Homebrew)'");
    machine.script("initdb", "exit 1");
    let made_by = format!("made by Postgres {}", machine.real.postgres_major);
    fails(&mut machine.dev(), &made_by).await;

    fs::remove_file(machine.path("bin/postgres")).unwrap();
    let (mut dev, file) = start_dev(&mut machine.dev(), &data).await;
    let agents = ask(&file, "{ agents { nodes { name } } }").await;
    assert!(agents.contains("kept"), "{agents}");
    dev.signal(Signal::SIGINT);
    assert!(dev.wait().await.success(), "{}", dev.output());
}

#[tokio::test]
async fn dev_names_what_is_missing_or_too_old_and_the_packages_to_install() {
    let machine = Machine::new().await;
    for advice in [
        "no Postgres server on PATH; there is no Redis or Valkey server on PATH",
        "pgvector redis",
    ] {
        fails(&mut machine.dev(), advice).await;
    }
    machine.script(
        "postgres",
        "echo 'postgres (PostgreSQL) 15.8 (Debian 15.8-0+deb12u1)'",
    );
    machine.script("initdb", "exit 1");
    machine.script("redis-server", "echo Redis server v=6.0.16 sha=00000000:0");
    for advice in [
        "postgres is version 15, and 16",
        "redis-server is version 6, and 7",
    ] {
        fails(&mut machine.dev(), advice).await;
    }
}

#[tokio::test]
async fn a_postgres_without_a_recent_pgvector_is_refused_and_leaves_no_database() {
    let machine = Machine::new().await;
    let Programs {
        postgres_dir,
        redis,
        ..
    } = &machine.real;
    machine.link("redis-server", redis);
    machine.link("postgres", &postgres_dir.join("postgres"));
    for (rows, advice) in [
        ("WHERE false", "has no pgvector. memward needs"),
        ("", "has pgvector 0.7.4, which is too old"),
    ] {
        // The real server, in which the catalogue's list of extensions is replaced.
        let bin = postgres_dir.display();
        let initdb = format!(
            "'{bin}/initdb' \"$@\" && '{bin}/postgres' --single -O -D \"$2\" postgres <<END\n\
             ALTER VIEW pg_available_extensions RENAME TO real_extensions\n\
             CREATE VIEW public.pg_available_extensions AS SELECT 'vector' AS name, '0.7.4' AS default_version {rows}\n\
             END"
        );
        machine.script("initdb", &initdb);
        fails(&mut machine.dev(), advice).await;
        assert!(!machine.path("data/stack/postgres").exists());
    }
}
