use memward::http::{
    ForwardingHeader::{self, Forwarded, XForwardedFor, XRealIp},
    Proxies, Transport,
};
use tokio::net::TcpStream;

use super::{listen, mirror, peer};
use crate::support::text;

pub fn behind(trusted: &[&str], header: ForwardingHeader) -> Transport {
    let trusted = trusted
        .iter()
        .map(|network| Proxies::network(network).unwrap())
        .collect();
    Transport {
        proxies: Proxies { trusted, header },
        ..Transport::default()
    }
}

async fn caller(transport: Transport, headers: &str) -> String {
    let stream = TcpStream::connect(listen(mirror(), transport).await)
        .await
        .unwrap();
    text(
        &peer(stream, &format!("{}\r\n", headers.replace('\n', "\r\n")))
            .await
            .unwrap()["ip"],
    )
}

#[tokio::test]
async fn forwarding_headers_count_for_nothing_from_others() {
    let headers = "x-forwarded-for: 192.0.2.1\nforwarded: for=192.0.2.1\nx-real-ip: 192.0.2.1";
    for transport in [
        Transport::default(),
        behind(&["10.0.0.0/8"], XForwardedFor),
        behind(&["::1"], Forwarded),
    ] {
        assert_eq!(caller(transport, headers).await, "127.0.0.1");
    }
}

#[tokio::test]
async fn a_trusted_proxy_names_the_nearest_untrusted_hop_or_nobody() {
    for (header, headers, wanted) in [
        (
            XForwardedFor,
            "x-forwarded-for: 192.0.2.9, 192.0.2.1, 10.1.1.1",
            "192.0.2.1",
        ),
        (
            XForwardedFor,
            "x-forwarded-for: 192.0.2.9\nx-forwarded-for: 192.0.2.1:443\nx-forwarded-for: 10.1.1.1",
            "192.0.2.1",
        ),
        (
            XForwardedFor,
            "x-forwarded-for: \"é, [2001:db8::1]:80, fd00::2",
            "2001:db8::1",
        ),
        (
            XForwardedFor,
            "x-forwarded-for: ::ffff:192.0.2.1, ::ffff:10.0.0.1",
            "192.0.2.1",
        ),
        (
            XForwardedFor,
            "x-forwarded-for: 10.0.0.7, 10.1.1.1",
            "10.0.0.7",
        ),
        (
            XForwardedFor,
            "x-forwarded-for: 192.0.2.9, unknown, 10.1.1.1",
            "null",
        ),
        (XForwardedFor, "x-forwarded-for: 192.0.2.9,", "null"),
        (
            XForwardedFor,
            "forwarded: for=192.0.2.9\nx-real-ip: 192.0.2.9",
            "null",
        ),
        (
            Forwarded,
            "x-forwarded-for: 192.0.2.9\nforwarded: proto=https;For=192.0.2.1, for=10.0.0.1",
            "192.0.2.1",
        ),
        (
            Forwarded,
            "forwarded: for=192.0.2.9;a=\", for=\"[2001:db8::1]:80\"",
            "2001:db8::1",
        ),
        (Forwarded, "forwarded: for=\"[2001:db8::1]\"", "2001:db8::1"),
        (
            Forwarded,
            "forwarded: for=192.0.2.1;host=\"a,for=192.0.2.9;b=\"",
            "null",
        ),
        (Forwarded, "forwarded: for=192.0.2.9, for=_hidden", "null"),
        (Forwarded, "forwarded: for=192.0.2.9;for=192.0.2.1", "null"),
        (
            XRealIp,
            "x-forwarded-for: 192.0.2.9\nx-real-ip: 192.0.2.1",
            "192.0.2.1",
        ),
    ] {
        let transport = behind(&["127.0.0.1", "10.0.0.0/8", "fd00::/8"], header);
        assert_eq!(caller(transport, headers).await, wanted, "{headers}");
    }
}

#[test]
fn a_proxy_list_holds_only_real_networks() {
    for bad in ["proxy.example", "10.0.0.0/33", "0.0.0.0/0", "::/0"] {
        assert!(Proxies::network(bad).is_err(), "{bad}");
    }
}
