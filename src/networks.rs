//! Lists of addresses, and telling this machine's own from others.

use anyhow::Context;
use std::net::IpAddr;
use url::Url;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use crate::{
    check,
    error::{Code, Error, Result},
};

const MAX_NETWORKS: usize = 100;

/// An allowlist. An empty one allows every address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Networks(Vec<IpNet>);

impl Networks {
    /// Reads CIDR blocks and single addresses that arrived in `field`.
    pub fn parse(field: &str, blocks: &[String]) -> Result<Self> {
        check::at_most(field, blocks.len(), MAX_NETWORKS)?;
        let read = |(at, text): (usize, &String)| {
            let bad = |why: String| Code::BadInput.error(format!("{field}[{at}]: {why}"));
            let block = text
                .parse::<IpNet>()
                .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
                .map_err(|_| bad("not an address or a CIDR block such as 192.0.2.0/24".into()))?;
            // Either the address or the length is a slip, and guessing could let in too many.
            if block != block.trunc() {
                return Err(bad(format!(
                    "has bits set past its prefix; did you mean {}?",
                    block.trunc()
                )));
            }
            Ok(unmapped(block))
        };
        blocks
            .iter()
            .enumerate()
            .map(read)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An unknown address is on no list.
    pub fn allows(&self, ip: Option<IpAddr>) -> bool {
        self.is_empty()
            || ip.is_some_and(|ip| {
                self.0
                    .iter()
                    .any(|block| block.contains(&ip.to_canonical()))
            })
    }

    /// Whether each block of `other` lies within one of these.
    pub fn covers(&self, other: &Self) -> bool {
        let within = |inner: &IpNet| self.0.iter().any(|outer| outer.contains(inner));
        self.is_empty() || (!other.is_empty() && other.0.iter().all(within))
    }

    /// The blocks in CIDR form.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(IpNet::to_string).collect()
    }

    /// Refuses an address that is not on the list of `whose`.
    pub(crate) fn admit(&self, ip: Option<IpAddr>, whose: &str) -> Result<()> {
        if self.allows(ip) {
            return Ok(());
        }
        // The message goes into the audit log, which can never forget a person's address.
        Err(Code::IpNotAllowed.error(format!(
            "this request's address is not on the {whose}'s allowlist"
        )))
    }
}

/// An IPv4-mapped block is the IPv4 block, just as a mapped peer is an IPv4 peer.
fn unmapped(block: IpNet) -> IpNet {
    match (block.addr().to_canonical(), block) {
        (IpAddr::V4(ip), IpNet::V6(mapped)) if mapped.prefix_len() >= 96 => {
            Ipv4Net::new(ip, mapped.prefix_len() - 96).map_or(block, IpNet::V4)
        }
        _ => block,
    }
}

impl TryFrom<Vec<String>> for Networks {
    type Error = Error;

    fn try_from(stored: Vec<String>) -> Result<Self> {
        Self::parse("a stored allowlist", &stored).map_err(Error::internal)
    }
}

impl From<Networks> for Vec<String> {
    fn from(networks: Networks) -> Self {
        networks.names()
    }
}

/// Whether a host's name or address, as a URL has it, is this machine's loopback.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let name = host.trim_end_matches('.').rsplit('.').next();
    // Linux takes the unspecified address for loopback, and servers print it as their own.
    address.is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified())
        || name.is_some_and(|name| name.eq_ignore_ascii_case("localhost"))
}

/// The URL of one endpoint of a service, from its base or from that URL itself. The error does not quote it.
pub fn endpoint(given: &str, path: &str) -> anyhow::Result<Url> {
    let mut url: Url = given.parse().context("not a URL")?;
    anyhow::ensure!(
        matches!(url.scheme(), "http" | "https"),
        "must start with http:// or https://"
    );
    let base = url.path().trim_end_matches('/').trim_end_matches(path);
    url.set_path(&format!("{base}{path}"));
    Ok(url)
}
