//! The account that the servers run under.
//!
//! Postgres refuses to run as root, and no other account can enter root's home, where the default
//! folders are. So under root the servers run as `nobody` and keep one capability,
//! `CAP_DAC_OVERRIDE`, which a default container also has. No folder has to be opened up, and the
//! kernel keeps other processes of `nobody` from inspecting one that holds more than they do.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::unistd::{Gid, Uid, User};

/// Whom the servers run as.
#[derive(Clone, Copy)]
pub(super) enum Account {
    /// The user who runs memward.
    Own,
    /// Another account, in place of root.
    Borrowed(Uid, Gid),
}

const ADVICE: &str = "Postgres cannot run as root, and this system does not let root hand it to \
                      the account `nobody`. Run memward as an ordinary user";

impl Account {
    /// Picks the account, and fails early if this process cannot act as it.
    pub(super) fn for_servers() -> Result<Account> {
        if !Uid::effective().is_root() {
            return Ok(Account::Own);
        }
        let user = User::from_name("nobody")?.context(ADVICE)?;
        with_capability(|| Ok(())).context(ADVICE)?;
        Ok(Account::Borrowed(user.uid, user.gid))
    }

    /// Makes the account the owner of `path`.
    pub(super) fn take(self, path: &Path) -> Result<()> {
        match self {
            Account::Own => Ok(()),
            Account::Borrowed(uid, gid) => {
                nix::unistd::chown(path, Some(uid), Some(gid)).context(ADVICE)
            }
        }
    }

    /// Starts `command` under the account.
    pub(super) fn spawn(self, command: &mut Command) -> io::Result<Child> {
        match self {
            Account::Own => command.spawn(),
            Account::Borrowed(uid, gid) => {
                with_capability(|| command.uid(uid.as_raw()).gid(gid.as_raw()).spawn())
            }
        }
    }

    /// Runs `look` with the right to see the account's processes in `/proc`, which root in a
    /// container lacks.
    pub(super) fn inspect<T: Send>(
        self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        match self {
            #[cfg(target_os = "linux")]
            Account::Borrowed(uid, gid) => with_capability(|| {
                nix::unistd::setfsgid(gid);
                nix::unistd::setfsuid(uid);
                work()
            }),
            _ => work(),
        }
    }
}

/// Runs `work` on a thread whose children keep `CAP_DAC_OVERRIDE` when they leave root.
/// These settings belong to the thread and end with it.
#[cfg(target_os = "linux")]
fn with_capability<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    use capctl::{Cap, CapState, Secbits};

    let prepared = || {
        // Postgres checks its programs with access(2), which ignores capabilities without this.
        capctl::set_securebits(capctl::get_securebits()? | Secbits::NO_SETUID_FIXUP)?;
        let mut state = CapState::get_current()?;
        state.inheritable = capctl::capset!(Cap::DAC_OVERRIDE);
        state.set_current()?;
        capctl::ambient::raise(Cap::DAC_OVERRIDE)?;
        capctl::set_no_new_privs()?;
        work()
    };
    std::thread::scope(|scope| scope.spawn(prepared).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(not(target_os = "linux"))]
fn with_capability<T>(_: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}
