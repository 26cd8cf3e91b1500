//! Starts Redis as a bounded cache that writes nothing to disk.

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::net::TcpSocket;

use super::folder::{Endpoint, Folder};
use super::process::{Process, Program};
use super::programs::Programs;

const SERVER: Program = Program {
    name: "Redis",
    log: "redis-server",
    stop: &[Signal::SIGTERM],
};

/// Starts the server and waits until it accepts connections.
pub(super) async fn start(
    folder: &Folder,
    programs: &Programs,
    reserved: TcpSocket,
) -> Result<Process> {
    let Endpoint { port, password } = &folder.endpoints.redis;
    // A file rather than arguments, which every user can read.
    let settings = format!(
        "# Rewritten at every start.\n\
         bind 127.0.0.1\n\
         port {port}\n\
         requirepass {password}\n\
         save \"\"\n\
         appendonly no\n\
         maxmemory 256mb\n\
         maxmemory-policy allkeys-lru\n"
    );
    let file = folder.write("redis.conf", &settings)?;
    let _reserved = folder.hand_over(reserved);
    let mut server = SERVER.spawn(&programs.redis, folder, |command| command.arg(file))?;
    server.logged("Ready to accept connections").await?;
    Ok(server)
}
