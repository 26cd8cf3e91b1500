use std::time::Duration;

use memward::http::Transport;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{NEVER, listen, mirror, peer, pki::Ca};

const BRIEF: Duration = Duration::from_millis(500);

#[tokio::test]
async fn a_silent_client_holds_up_no_other_handshake() {
    let ca = Ca::new();
    let transport = Transport {
        handshake_timeout: NEVER * 2,
        ..ca.issue().transport(None).await
    };
    let address = listen(mirror(), transport).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let stream = timeout(NEVER, ca.connect(address, None)).await.unwrap();
    assert!(peer(stream.unwrap(), "").await.is_some());
}

#[tokio::test]
async fn an_unfinished_handshake_or_header_is_cut_off() {
    let ca = Ca::new();
    let tls = Transport {
        handshake_timeout: BRIEF,
        ..ca.issue().transport(None).await
    };
    let plain = Transport {
        header_timeout: BRIEF,
        ..Transport::default()
    };
    for (transport, start) in [(tls, &b"\x16\x03"[..]), (plain, b"GET / HTTP/1.1\r\nhost")] {
        let mut stream = TcpStream::connect(listen(mirror(), transport).await)
            .await
            .unwrap();
        stream.write_all(start).await.unwrap();
        assert!(
            timeout(NEVER, stream.read_to_end(&mut Vec::new()))
                .await
                .is_ok()
        );
    }
}

#[tokio::test]
async fn a_client_that_never_reads_loses_its_place() {
    let transport = Transport {
        max_connections: 1,
        write_timeout: BRIEF,
        ..Transport::default()
    };
    let address = listen(mirror(), transport).await;
    let mut deaf = TcpStream::connect(address).await.unwrap();
    deaf.write_all(b"GET /large HTTP/1.1\r\nhost: localhost\r\n\r\n")
        .await
        .unwrap();
    assert!(
        peer(TcpStream::connect(address).await.unwrap(), "")
            .await
            .is_some()
    );
}

#[tokio::test]
async fn an_upgraded_connection_works_over_tls_and_keeps_its_place() {
    let ca = Ca::new();
    let transport = Transport {
        max_connections: 1,
        ..ca.issue().transport(None).await
    };
    let address = listen(mirror(), transport).await;
    let mut upgraded = ca.connect(address, None).await.unwrap();
    upgraded.write_all(b"GET /echo HTTP/1.1\r\nhost: localhost\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n").await.unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(upgraded.read_u8().await.unwrap());
    }
    assert!(head.starts_with(b"HTTP/1.1 101"));
    upgraded.write_u8(7).await.unwrap();
    assert_eq!(upgraded.read_u8().await.unwrap(), 7);

    let mut next = std::pin::pin!(ca.connect(address, None));
    assert!(timeout(BRIEF, next.as_mut()).await.is_err());
    drop(upgraded);
    assert!(
        peer(timeout(NEVER, next).await.unwrap().unwrap(), "")
            .await
            .is_some()
    );
}
