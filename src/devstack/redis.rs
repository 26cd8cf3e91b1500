//! Starts Redis as a bounded cache that writes nothing to disk.

use anyhow::Result;
use nix::sys::signal::Signal;

use super::folder::Endpoint;
use super::process::{Launcher, Process, Program};

const SERVER: Program = Program {
    name: "Redis",
    file: "redis-server",
    stop: &[Signal::SIGTERM],
};

/// Starts the server and waits until it accepts connections.
pub(super) async fn start(launcher: &Launcher<'_>) -> Result<Process> {
    let Endpoint { port, password } = &launcher.folder.endpoints.redis;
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
    let file = launcher.folder.write("redis.conf", &settings)?;
    let mut server = launcher.spawn(&SERVER, |command| command.arg(file))?;
    server.logged("Ready to accept connections").await?;
    Ok(server)
}
