//! Finds the caller's address, which a proxy in front of the gateway would otherwise hide.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use ipnet::IpNet;

/// The header that the operator's proxy adds its caller's address to. A proxy passes the others on
/// as the caller wrote them, so they are never read.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum ForwardingHeader {
    #[default]
    XForwardedFor,
    Forwarded,
    XRealIp,
}

/// The proxies whose word is taken. By default there are none.
#[derive(Clone, Default)]
pub struct Proxies {
    pub trusted: Vec<IpNet>,
    pub header: ForwardingHeader,
}

impl Proxies {
    /// Reads a network such as `10.0.0.0/8`, or a single address.
    pub fn network(text: &str) -> Result<IpNet, &'static str> {
        let text = text.trim();
        let single = |_| text.parse().map(|ip: IpAddr| ip.to_canonical().into());
        let network: IpNet = (text.parse().or_else(single))
            .map_err(|_| "it is neither an address nor a network such as 10.0.0.0/8")?;
        if network.prefix_len() == 0 {
            return Err("trusting every address would let any caller choose its own");
        }
        Ok(network)
    }

    /// The nearest hop that is not a trusted proxy, or the farthest if they all are. A trusted
    /// proxy that names nobody readable gives no address: its own would pass for an insider's.
    pub(super) fn caller(&self, socket: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
        let socket = socket.to_canonical();
        if !self.trusts(socket) {
            return Some(socket);
        }
        let name = match self.header {
            ForwardingHeader::XForwardedFor => "x-forwarded-for",
            ForwardingHeader::Forwarded => "forwarded",
            ForwardingHeader::XRealIp => "x-real-ip",
        };
        // Split as bytes and with no regard for quotes, so that nothing the caller wrote on the
        // left can change how the proxies' entries on the right are read.
        let lines = headers.get_all(name).iter().rev();
        let mut caller = None;
        for entry in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')) {
            let entry = str::from_utf8(entry).ok()?;
            let hop = address(match self.header {
                ForwardingHeader::Forwarded => for_parameter(entry)?,
                _ => entry.trim(),
            })?;
            caller = Some(hop);
            if !self.trusts(hop) {
                break;
            }
        }
        caller
    }

    fn trusts(&self, ip: IpAddr) -> bool {
        self.trusted.iter().any(|network| network.contains(&ip))
    }
}

/// The one `for=` of an RFC 7239 element.
fn for_parameter(element: &str) -> Option<&str> {
    let pairs = element.split(';').filter_map(|pair| pair.split_once('='));
    let mut values = pairs.filter(|(name, _)| name.trim().eq_ignore_ascii_case("for"));
    let value = values.next()?.1.trim();
    // An odd quote means that a comma inside some quoted value cut this element short.
    if values.next().is_some() || element.matches('"').count() % 2 == 1 {
        return None;
    }
    Some(between(value, '"', '"').unwrap_or(value))
}

fn address(text: &str) -> Option<IpAddr> {
    let bare = between(text, '[', ']').unwrap_or(text).parse::<IpAddr>();
    let ip = bare.or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    Some(ip.ok()?.to_canonical())
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}
