//! What the connection, rather than the credential, says about a caller.

use std::net::IpAddr;

/// In the extensions of every request that came over a socket.
#[derive(Clone, Default)]
pub struct Peer {
    /// The caller's address, past any trusted proxies. `None` if it cannot be told.
    pub ip: Option<IpAddr>,
    /// SHA-256 of the verified client certificate's DER.
    pub certificate: Option<[u8; 32]>,
}
