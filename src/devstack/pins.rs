//! The exact packages to install on each platform.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rattler_conda_types::package::DistArchiveIdentifier;
use rattler_conda_types::{Channel, ChannelConfig, PackageRecord, RepoDataRecord};
use url::Url;

const CHANNEL: &str = "conda-forge";

/// Operating system, architecture, and a file with one `subdir/archive size sha256` a line.
const PLATFORMS: &[(&str, &str, &str)] = &[("linux", "x86_64", include_str!("pins/linux-64.txt"))];

/// The text of this platform's pin file, if it has one.
pub(super) fn for_this_platform() -> Option<&'static str> {
    let platform = PLATFORMS.iter().find(|p| (p.0, p.1) == (OS, ARCH));
    platform.map(|(.., pins)| *pins)
}

/// Where the channel's packages are served.
pub(super) fn channel_url() -> Url {
    let config = ChannelConfig::default_with_root_dir(PathBuf::new());
    Channel::from_name(CHANNEL, &config).base_url.into()
}

/// Turns a pin file into the records that the installer takes.
pub(super) fn records(pins: &str, channel: &Url) -> Result<Vec<RepoDataRecord>> {
    pins.lines()
        .map(|line| record(line, channel).with_context(|| format!("malformed pin `{line}`")))
        .collect()
}

fn record(line: &str, channel: &Url) -> Result<RepoDataRecord> {
    let [path, size, sha256] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("expected `subdir/archive size sha256`");
    };
    let (subdir, archive) = path.split_once('/').context("no subdir")?;
    let identifier: DistArchiveIdentifier = archive.parse().map_err(anyhow::Error::msg)?;
    let parts = &identifier.identifier;
    let mut digest = [0; 32];
    hex::decode_to_slice(sha256, &mut digest)?;

    let mut package_record = PackageRecord::new(
        parts.name.parse()?,
        parts.version.parse::<rattler_conda_types::Version>()?,
        parts.build_string.parse()?,
    );
    package_record.subdir = subdir.to_owned();
    package_record.size = Some(size.parse()?);
    package_record.sha256 = Some(digest.into());
    Ok(RepoDataRecord {
        package_record,
        identifier,
        url: channel.join(path)?,
        channel: Some(channel.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_platform_pins_both_servers_and_pgvector() {
        for (.., pins) in PLATFORMS {
            let records = records(pins, &channel_url()).unwrap();
            for name in ["postgresql", "pgvector", "redis-server"] {
                let named = |r: &&RepoDataRecord| r.package_record.name.as_normalized() == name;
                let record = records.iter().find(named).unwrap();
                let folder = format!("/conda-forge/{}/", record.package_record.subdir);
                assert_eq!(record.url.path(), format!("{folder}{}", record.identifier));
            }
        }
    }

    #[test]
    fn a_pin_without_a_whole_checksum_is_refused() {
        for line in ["noarch/a-1-0.conda 10", "noarch/a-1-0.conda 10 abcd"] {
            let error = records(line, &channel_url()).unwrap_err();
            assert!(error.to_string().contains(line), "{error}");
        }
    }
}
