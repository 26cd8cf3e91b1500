//! One node of a Redis Cluster, as the redis crate's cluster client sees it.
//!
//! The client takes this for a connection, but it is a [`Server`], with its own pool and its own
//! verdict on whether it is down. So a lost node fails its calls at once and holds up no others.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::Connect;
use redis::{
    Arg, AsyncConnectionConfig, Cmd, ErrorKind, IntoConnectionInfo, Pipeline, RedisError,
    RedisFuture, RedisResult, Value,
};
use tokio::time::timeout;

use super::server::{Failure, Server};
use super::{REQUEST_PATIENCE, SWEEP_PATIENCE};

/// The client makes a clone for each attempt at a call.
#[derive(Clone)]
pub(super) struct Node {
    server: Arc<Server>,
    /// Whether this attempt follows an `ASK`, to a node that is taking over the call's slot.
    is_asking: bool,
}

impl Connect for Node {
    fn connect_with_config<'a, T>(info: T, _: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        Box::pin(async move {
            Ok(Self {
                server: Arc::new(Server::open(info.into_connection_info()?).await?),
                is_asking: false,
            })
        })
    }
}

impl ConnectionLike for Node {
    /// Takes the commands about the cluster itself. Those about keys come as pipelines.
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            match Vec::from_iter(command.args_iter())[..] {
                // The client asks whether to replace this connection, and holds up every call until
                // it knows. A pool replaces its own.
                [Arg::Simple(b"PING")] => {}
                // It must go on the same connection as the commands that it is for.
                [Arg::Simple(b"ASKING")] => self.is_asking = true,
                _ => {
                    let call = self
                        .server
                        .call(|mut link| async move { command.query_async(&mut link).await });
                    let reply = timeout(REQUEST_PATIENCE, call).await;
                    // Told of a refusal, the client would ask for the slots again without a pause.
                    let reply = reply.ok().and_then(Result::ok);
                    return reply.ok_or_else(|| Failure::Unanswered.into());
                }
            }
            Ok(Value::Okay)
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let is_asking = self.is_asking;
        let exchange = move |mut link: MultiplexedConnection| async move {
            if is_asking && !commands.is_transaction() {
                return ask_for_each(&mut link, commands).await;
            }
            if is_asking {
                redis::cmd("ASKING").exec_async(&mut link).await?;
            }
            link.req_packed_commands(commands, offset, count).await
        };
        Box::pin(async move {
            let mut call = pin!(self.server.call(exchange));
            // The client drops a call that its caller has given up only when something wakes it.
            for patience in [REQUEST_PATIENCE, SWEEP_PATIENCE] {
                if let Ok(reply) = timeout(patience, &mut call).await {
                    return Ok(reply?);
                }
            }
            Err(Failure::Unanswered.into())
        })
    }

    fn get_db(&self) -> i64 {
        0
    }
}

/// Outside a transaction, `ASKING` holds for one command only.
async fn ask_for_each(
    link: &mut MultiplexedConnection,
    commands: &Pipeline,
) -> RedisResult<Vec<Value>> {
    let mut asked = redis::pipe();
    for command in commands.cmd_iter() {
        asked.cmd("ASKING").add_command(command.clone());
    }
    let replies = link.req_packed_commands(&asked, 0, asked.len()).await?;
    Ok(replies.into_iter().skip(1).step_by(2).collect())
}

/// These are kinds of error that the client hands back as they are, with no retry or reconnection.
impl From<Failure> for RedisError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Skipped => (ErrorKind::Client, "the node is down").into(),
            Failure::Unanswered => io::Error::new(io::ErrorKind::Unsupported, "no answer").into(),
            Failure::Refused(error) => error,
        }
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        match error.kind() {
            ErrorKind::Client => Self::Skipped,
            ErrorKind::Io => Self::Unanswered,
            _ => Self::Refused(error),
        }
    }
}
