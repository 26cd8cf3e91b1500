//! IP addresses. Those that are the same on every machine (loopback, masks, multicast) identify
//! nobody and are left alone.

use std::net::IpAddr;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::Category;
use super::cue::Cue;
use super::scan::{Found, Text};

pub(super) fn find_v4(text: Text, found: &mut Found) {
    let mut from = 0;
    while let Some(mut start) = text.seek(from, |byte| byte.is_ascii_digit()) {
        if text.before(start, 1) == b'%'
            && !text.continues_word(start + 2)
            && text.at(start + 2).is_ascii_digit()
        {
            start += 2;
        }
        from = text.run_end(start, |byte| byte.is_ascii_digit());
        while text.at(from) == b'.' && text.at(from + 1).is_ascii_digit() {
            from = text.run_end(from + 1, |byte| byte.is_ascii_digit());
        }
        if (7..=15).contains(&(from - start))
            && let Ok(address) = text.text[start..from].parse()
            && is_address(text, start, from, address)
        {
            found.add(category(IpAddr::V4(address)), start..from);
        }
    }
}

fn category(address: IpAddr) -> Category {
    let is_private = match address {
        // The last is the range for carriers' NAT, which overlay networks use too.
        IpAddr::V4(ip) => {
            ip.is_private() || ip.is_link_local() || matches!(ip.octets(), [100, 64..128, ..])
        }
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local(),
    };
    if is_private {
        Category::PrivateIp
    } else {
        Category::IpAddress
    }
}

/// Tells an address from a version or a section number of four parts.
fn is_address(text: Text, start: usize, end: usize, address: Ipv4Addr) -> bool {
    let octets = address.octets();
    if matches!(octets, [0 | 127 | 224.., ..] | [_, 0, 0, 0])
        || text.at(end).is_ascii_alphanumeric()
    {
        return false;
    }
    let before = text.nearby(start);
    let has_port = text.at(end) == b':' && text.at(end + 1).is_ascii_digit();
    if before.names(Cue::Host) || before.names(Cue::Login) {
        return true;
    }
    if text.continues_word(start) {
        return false;
    }
    let [major, minor, patch, build] = octets;
    let could_be_version = minor < 40 && (major < 40 || minor == 0 && major < 190)
        || before.names(Cue::Version) && major < 100;
    if has_port || !could_be_version {
        return true;
    }
    // "Chrome/120.0.1.2", "lib-1.2.3.4", "pkg==1.2.3.4", "1.2.3.4-beta".
    let pinned = match (text.before(start, 2), text.before(start, 1)) {
        (name, b'/' | b'-' | b'_' | b'.') => name.is_ascii_alphabetic() && !address.is_private(),
        (b'=' | b'>' | b'<' | b'~', b'=') => true,
        _ => false,
    } || matches!(text.at(end), b'-' | b'+') && text.at(end + 1).is_ascii_alphabetic();
    let versioned = before.names(Cue::Version) || before.leads(Cue::Version) && major < 40;
    // One updates a machine, but updates *to* a version.
    let changed =
        before.leads(Cue::Change) && major < 40 && (before.linked || !address.is_private());
    if pinned || versioned || changed {
        return false;
    }
    let small = major < 10 && minor < 20 || patch == 0 && build == 0 && text.at(end) != b'/';
    let repeated = major == minor && patch == build && (major == patch || major == 8);
    let placed = before.nearest == Cue::Host
        || before.has(Cue::Login)
        || text.text[..start].ends_with("from ");
    !small || repeated || placed
}

pub(super) fn find_v6(text: Text, found: &mut Found) {
    let mut from = 0;
    while let Some(colon) = text.seek(from, |byte| byte == b':') {
        from = colon + 1;
        // Every address that can be assigned to a machine starts with four hex digits.
        let start = text.run_start(colon, |byte| byte.is_ascii_hexdigit());
        if colon - start != 4 || text.continues_word(start) {
            continue;
        }
        from = text.run_end(colon, |byte| {
            byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.')
        });
        let run = &text.text[start..from];
        let run = if text.at(from).is_ascii_alphanumeric() {
            // The run took the first letters of the next word.
            run.rfind(['.', ':']).map_or("", |last| &run[..last])
        } else {
            run.trim_end_matches('.')
        };
        // Logs put a colon, or a colon and a port, after an address.
        let without_port = run
            .rsplit_once(':')
            .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
        let readings = [Some(run), without_port.map(|(address, _)| address)];
        if let Some(written) = readings
            .into_iter()
            .flatten()
            .find(|run| is_assignable_v6(run))
            && let Ok(address) = written.parse()
        {
            found.add(category(address), start..start + written.len());
        }
    }
}

fn is_assignable_v6(text: &str) -> bool {
    text.parse().is_ok_and(|address: Ipv6Addr| {
        let [first, rest @ ..] = address.segments();
        let written_in_full = !text.contains("::") && first != 0;
        let local = address.is_unique_local() || address.is_unicast_link_local();
        // The second group rules out a slice such as `rows[2000::2]`.
        let global = (0x2000..0x4000).contains(&first) && rest[0] != 0;
        written_in_full || global || local && rest != [0; 7]
    })
}
