//! A graphql-transport-ws client.

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpSocket, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::Client;

pub struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    /// Connects to the URL of `/graphql` and sends nothing.
    pub async fn connect(url: &str) -> Self {
        let mut request = url.replacen("http", "ws", 1).into_client_request().unwrap();
        request.headers_mut().insert(
            "sec-websocket-protocol",
            "graphql-transport-ws".parse().unwrap(),
        );
        // A small buffer lets a test fill it by not reading.
        let tcp = TcpSocket::new_v4().unwrap();
        tcp.set_recv_buffer_size(64 * 1024).unwrap();
        let stream = tcp
            .connect(request.uri().authority().unwrap().as_str().parse().unwrap())
            .await
            .unwrap();
        Self(
            tokio_tungstenite::client_async(request, stream)
                .await
                .unwrap()
                .0,
        )
    }

    /// Connects with a caller's key and headers.
    pub async fn open(url: &str, caller: &Client) -> Self {
        let mut payload = json!({"Authorization": format!("Bearer {}", caller.key)});
        caller
            .headers
            .iter()
            .for_each(|(name, value)| payload[name] = json!(value));
        let mut socket = Self::connect(url).await;
        socket
            .send(json!({"type": "connection_init", "payload": payload}))
            .await;
        assert_eq!(socket.next().await, json!({"type": "connection_ack"}));
        socket
    }

    /// Opens a socket, and returns once this subscription is in force on it.
    pub async fn subscribed(url: &str, caller: &Client, query: &str) -> Self {
        let mut socket = Self::open(url, caller).await;
        socket.start("events", query).await;
        socket.send(json!({"type": "ping"})).await;
        assert_eq!(socket.next().await, json!({"type": "pong"}));
        socket
    }

    pub async fn send(&mut self, message: Value) {
        self.0
            .send(Message::text(message.to_string()))
            .await
            .unwrap();
    }

    /// Begins the closing handshake.
    pub async fn close(&mut self) {
        let frame = CloseFrame {
            code: 1000.into(),
            reason: "done".into(),
        };
        self.0.close(Some(frame)).await.unwrap();
    }

    pub async fn start(&mut self, id: &str, query: &str) {
        self.send(json!({"type": "subscribe", "id": id, "payload": {"query": query}}))
            .await;
    }

    /// The next message. A close reads `{"closed": code, "reason": text}`.
    pub async fn next(&mut self) -> Value {
        // One deadline, which the gateway's pings do not renew.
        let deadline = tokio::time::Instant::now() + std::time::Duration::from_secs(120);
        loop {
            let message = tokio::time::timeout_at(deadline, self.0.next())
                .await
                .expect("a message comes");
            match message.expect("the socket is open").unwrap() {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Close(Some(frame)) => {
                    return json!({"closed": u16::from(frame.code), "reason": frame.reason.as_str()});
                }
                _ => {}
            }
        }
    }

    /// The next message, which must be an event with no errors.
    pub async fn event(&mut self) -> Value {
        let message = self.next().await;
        assert!(
            message["type"] == "next" && message["payload"].get("errors").is_none(),
            "{message}"
        );
        message["payload"]["data"]["memoryEvents"].clone()
    }
}
