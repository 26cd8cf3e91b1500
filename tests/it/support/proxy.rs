//! A TCP proxy on loopback, through which a test gives one of its servers an outage.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

#[derive(Clone, Copy, Default)]
struct State {
    is_cut: bool,
    is_hung: bool,
    /// Lets a connection tell that it was cut, however soon the proxy was restored.
    cuts: u32,
    /// The server's.
    port: u16,
}

/// Stands in front of a server until it is dropped.
pub struct Proxy {
    /// The server's URL, with the proxy's address in it.
    pub url: String,
    state: watch::Sender<State>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    /// `url` is that of the test's Postgres or Redis.
    pub async fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let (host, port) = (url.host_str().unwrap().to_owned(), url.port().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let (state, watched) = watch::channel(State {
            port,
            ..State::default()
        });
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, host.clone(), watched.clone()));
            }
        });
        Self {
            url: url.into(),
            state,
            _accepting: AbortOnDropHandle::new(accepting),
        }
    }

    /// Closes every connection, and each new one at once, as if the server had died.
    pub fn cut(&self) {
        self.state.send_modify(|state| {
            state.is_cut = true;
            state.cuts += 1;
        });
    }

    /// Keeps connections open, and accepts new ones, but passes nothing on.
    pub fn hang(&self) {
        self.state
            .send_modify(|state| (state.is_cut, state.is_hung) = (false, true));
    }

    /// Sends new connections to the port in `url`, for a server that has started again elsewhere.
    pub fn move_to(&self, url: &str) {
        let port = Url::parse(url).unwrap().port().unwrap();
        self.state.send_modify(|state| state.port = port);
    }

    /// Ends the outage. What was sent during a hang is delivered late.
    pub fn restore(&self) {
        self.state
            .send_modify(|state| (state.is_cut, state.is_hung) = (false, false));
    }
}

async fn relay(mut client: TcpStream, host: String, mut state: watch::Receiver<State>) {
    let State { cuts, port, .. } = *state.borrow();
    let mut copying = std::pin::pin!(async move {
        let mut server = TcpStream::connect(format!("{host}:{port}")).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        copy_bidirectional(&mut client, &mut server).await
    });
    loop {
        let now = *state.borrow_and_update();
        if now.is_cut || now.cuts != cuts {
            return;
        }
        tokio::select! {
            biased;
            Ok(()) = state.changed() => {}
            _ = &mut copying, if !now.is_hung => return,
            else => return,
        }
    }
}
