//! The stack's private part of the data folder: its lock, ports and passwords.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use tokio::net::TcpSocket;

use super::account::Account;
use super::programs::Source;
use super::survivors;

const ENDPOINTS: &str = "endpoints.json";

/// How to reach one server. Not `Debug`, to keep the password out of logs.
#[derive(Serialize, Deserialize)]
pub(super) struct Endpoint {
    /// Zero until a port has been chosen.
    pub port: u16,
    pub password: String,
}

/// What is kept from one start to the next.
#[derive(Serialize, Deserialize)]
pub(super) struct Endpoints {
    pub postgres: Endpoint,
    pub redis: Endpoint,
}

/// `<data_dir>/stack`, locked, with no server of an earlier run left in it.
pub(super) struct Folder {
    pub path: PathBuf,
    pub account: Account,
    pub source: Source,
    pub endpoints: Endpoints,
    lock: File,
}

impl Folder {
    /// Takes the folder for this process, creating it if need be.
    pub(super) async fn lock(data_dir: &Path, account: Account, source: Source) -> Result<Folder> {
        let path = private_dir(&data_dir.join("stack"))?;
        let lock_path = path.join("owner.lock");
        let mut lock = open_lock(&lock_path)?;
        if !acquired(&lock)? {
            let pid = fs::read_to_string(&lock_path).unwrap_or_default();
            return Err(anyhow!(
                "another memward (process {pid}) is using {}. Stop it, or set MEMWARD_DATA_DIR to \
                 another folder to run both",
                data_dir.display()
            ));
        }
        lock.set_len(0)?;
        write!(lock, "{}", std::process::id())?;

        let swept = path.clone();
        tokio::task::spawn_blocking(move || survivors::sweep(&swept, account, source)).await??;
        Ok(Folder {
            endpoints: load_endpoints(&path.join(ENDPOINTS))?,
            path,
            account,
            source,
            lock,
        })
    }

    /// Keeps each server's last port if it is free, finds another if not, and saves the result.
    /// Postgres's port and Redis's stay reserved while the returned sockets live.
    pub(super) fn choose_ports(&mut self) -> Result<[TcpSocket; 2]> {
        let Endpoints { postgres, redis } = &mut self.endpoints;
        // Both old ports are claimed first, so that a new port is never the other server's.
        let kept = [postgres, redis].map(|endpoint| (reserve(endpoint.port), endpoint));
        let [postgres, redis] = kept.map(|(socket, endpoint)| {
            let socket = socket.or_else(|_| reserve(0));
            let socket = socket.context("cannot listen on 127.0.0.1")?;
            endpoint.port = socket.local_addr()?.port();
            anyhow::Ok(socket)
        });
        let reserved = [postgres?, redis?];
        self.write(ENDPOINTS, &serde_json::to_string_pretty(&self.endpoints)?)?;
        Ok(reserved)
    }

    /// Readies a reserved port for its server, and returns what to hold until that listens. Only
    /// Linux lets a server listen on a port that is still reserved.
    pub(super) fn hand_over(&self, port: TcpSocket) -> Option<TcpSocket> {
        (self.source != Source::System).then_some(port)
    }

    /// Replaces a file in one step. Only the owner can read it.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let (path, draft) = (self.path.join(name), self.path.join("draft"));
        let write = || {
            let mut file = private_file().truncate(true).open(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A Postgres that crashed can leave backends behind.
        if let Err(error) = survivors::sweep(&self.path, self.account, self.source) {
            eprintln!("{error:#}");
        }
        // Closing is not enough while another thread's child, about to exec, shares the file.
        let _ = self.lock.unlock();
    }
}

/// Binds without listening, so that the system hands the port to nobody else.
fn reserve(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    Ok(socket)
}

fn load_endpoints(path: &Path) -> Result<Endpoints> {
    match fs::read(path) {
        // The parser's message is left out because it can quote a password.
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| {
            anyhow!(
                "{} is damaged. Restore it, or delete the data folder to start with no data",
                path.display()
            )
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Endpoints {
            postgres: new_endpoint()?,
            redis: new_endpoint()?,
        }),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn new_endpoint() -> Result<Endpoint> {
    let mut secret = [0; 24];
    aws_lc_rs::rand::fill(&mut secret).map_err(|_| anyhow!("the system gave no random bytes"))?;
    Ok(Endpoint {
        port: 0,
        password: hex::encode(secret),
    })
}

/// Makes sure that `path` is a folder only this user can enter, and returns its real path.
/// Parents that already exist are left as they are.
pub(super) fn private_dir(path: &Path) -> Result<PathBuf> {
    let shown = path.display();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {shown}; choose a folder that you can write to"))?;
    let owner = fs::metadata(path)?.uid();
    ensure!(
        owner == Uid::effective().as_raw(),
        "{shown} belongs to another user (uid {owner}). Run memward as that user, or choose \
         another folder"
    );
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    Ok(path.canonicalize()?)
}

/// Options that create a file for its owner alone.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Opens a file that serves as a lock.
pub(super) fn open_lock(path: &Path) -> Result<File> {
    let opened = private_file().open(path);
    opened.with_context(|| format!("cannot open {}", path.display()))
}

/// Takes the exclusive lock on `file` if nobody holds it.
pub(super) fn acquired(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => {
            Err(error).context("cannot lock a file; choose a folder on a local disk")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn open(data_dir: &Path) -> Folder {
        let mut folder = Folder::lock(data_dir, Account::Own, Source::System)
            .await
            .unwrap();
        folder.choose_ports().unwrap();
        folder
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[tokio::test]
    async fn a_folder_serves_one_stack_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let first = open(dir.path()).await;
        let second = Folder::lock(dir.path(), Account::Own, Source::System).await;
        let error = second.err().unwrap().to_string();
        assert!(error.contains(&std::process::id().to_string()), "{error}");
        assert!(error.contains("MEMWARD_DATA_DIR"), "{error}");
        drop(first);
        assert!(
            Folder::lock(dir.path(), Account::Own, Source::System)
                .await
                .is_ok()
        );
    }

    #[tokio::test]
    async fn a_restart_keeps_the_passwords_and_replaces_only_a_busy_port() {
        let dir = tempfile::tempdir().unwrap();
        let mut first = Folder::lock(dir.path(), Account::Own, Source::System)
            .await
            .unwrap();
        let _reserved = first.choose_ports().unwrap();
        let (busy, free) = (first.endpoints.postgres.port, first.endpoints.redis.port);
        let _other = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, busy)).unwrap();
        let password = first.endpoints.postgres.password.clone();
        drop(first);

        let second = open(dir.path()).await;
        assert_eq!(second.endpoints.postgres.password, password);
        assert_ne!(second.endpoints.redis.password, password);
        assert_ne!(second.endpoints.postgres.port, busy);
        assert_eq!(second.endpoints.redis.port, free);
    }

    #[tokio::test]
    async fn passwords_are_private_and_the_users_folder_keeps_its_mode() {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o755)).unwrap();
        let folder = open(dir.path()).await;
        assert_eq!(mode(dir.path()), 0o755);
        assert_eq!(mode(&folder.path), 0o700);
        assert_eq!(mode(&folder.path.join(ENDPOINTS)), 0o600);
    }
}
