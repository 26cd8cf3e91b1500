//! Which Postgres and Redis the stack runs: the pinned packages, or those that the system has.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use super::{install, pins, system};

const SETTING: &str = "MEMWARD_DEV_SERVERS";

/// Where the programs come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// Installed from this pin file. That is on Linux, whose own calls may then be used.
    Pinned(&'static str),
    /// Found on `PATH`, on any Unix.
    System,
}

impl Source {
    pub(super) fn chosen() -> Result<Source> {
        Source::of(env::var(SETTING), pins::for_this_platform())
    }

    fn of(setting: Result<String, VarError>, pins: Option<&'static str>) -> Result<Source> {
        match (setting.as_deref(), pins) {
            (Ok("system"), _) | (Ok("") | Err(VarError::NotPresent), None) => Ok(Source::System),
            (Ok("" | "pinned") | Err(VarError::NotPresent), Some(pins)) => Ok(Source::Pinned(pins)),
            (Ok("pinned"), None) => bail!(
                "no packages are pinned for this platform. Unset {SETTING} to use the Postgres and \
                 Redis on PATH"
            ),
            _ => bail!("{SETTING} must be `pinned` or `system`"),
        }
    }
}

/// The servers' programs.
pub struct Programs {
    /// The folder of `postgres` and `initdb`.
    pub postgres_dir: PathBuf,
    pub postgres_major: u32,
    /// `redis-server` or `valkey-server`.
    pub redis: PathBuf,
}

impl Programs {
    /// Those that a stack would run. Pinned ones are installed in `cache_dir` if they are missing.
    pub async fn locate(cache_dir: &Path) -> Result<Programs> {
        Programs::from(Source::chosen()?, cache_dir).await
    }

    pub(super) async fn from(source: Source, cache_dir: &Path) -> Result<Programs> {
        let Source::Pinned(pins) = source else {
            return system::find(&env::var_os("PATH").unwrap_or_default()).await;
        };
        let bin_dir = install::ensure(cache_dir, pins).await?;
        let version = major_version(&bin_dir.join("postgres")).await;
        let postgres_major = version.with_context(|| {
            format!(
                "the installed Postgres needs glibc and a disk that allows programs to run. If a \
                 file is missing, delete {} to install it again. Or set {SETTING}=system to use the \
                 Postgres and Redis on PATH",
                bin_dir.parent().unwrap_or(&bin_dir).display()
            )
        })?;
        Ok(Programs {
            redis: bin_dir.join("redis-server"),
            postgres_dir: bin_dir,
            postgres_major,
        })
    }
}

/// What `program` prints when it is given `flag`.
pub(super) async fn ask(program: &Path, flag: &str) -> Result<String> {
    let mut command = Command::new(program);
    command.arg(flag).stdin(Stdio::null()).kill_on_drop(true);
    let (output, shown) = (command.output().await, program.display());
    let output = output.with_context(|| format!("cannot run {shown}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{shown} {flag}` failed: {}",
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The first number that a server gives for `--version`.
pub(super) async fn major_version(server: &Path) -> Result<u32> {
    let banner = ask(server, "--version").await?;
    let mut numbers = banner.split(|c: char| !c.is_ascii_digit());
    let major = numbers.find_map(|number| number.parse().ok());
    major.with_context(|| format!("{} does not give its version", server.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_systems_servers_are_used_without_pins_or_on_request() {
        let unset = || Err(VarError::NotPresent);
        let source = |setting, pins| Source::of(setting, pins).unwrap();
        assert_eq!(source(unset(), Some("pins")), Source::Pinned("pins"));
        assert_eq!(source(unset(), None), Source::System);
        assert_eq!(source(Ok("system".into()), Some("pins")), Source::System);
        for (setting, pins, why) in [
            ("pinned", None, "no packages"),
            ("path", Some(""), "must be"),
        ] {
            let error = Source::of(Ok(setting.into()), pins).unwrap_err();
            assert!(error.to_string().contains(why), "{error}");
        }
    }
}
