//! The close codes of graphql-transport-ws, and our own.

use axum::extract::ws::{CloseFrame, Message};

use crate::error::Error;

/// Why a socket is closed.
#[derive(Clone)]
pub(super) struct Close(pub u16, pub String);

impl Close {
    pub fn new(code: u16, reason: &str) -> Self {
        Self(code, reason.into())
    }

    pub fn normal() -> Self {
        Self::new(1000, "")
    }

    pub fn not_the_protocol() -> Self {
        Self::new(
            4400,
            "BAD_INPUT: not a graphql-transport-ws message, or nested too deeply",
        )
    }

    /// The library has codes of its own for two of the protocol's, and its reasons quote the message.
    pub fn from_library(frame: Option<CloseFrame>) -> Self {
        match frame.map(|frame| frame.code) {
            Some(1011) => Self::new(4401, "Unauthorized"),
            Some(4429) => Self::new(4429, "Too many initialisation requests"),
            _ => Self::not_the_protocol(),
        }
    }

    pub fn frame(self) -> Message {
        let Self(code, mut reason) = self;
        // A control frame has room for no more.
        reason.truncate(reason.floor_char_boundary(123));
        Message::Close(Some(CloseFrame {
            code,
            reason: reason.into(),
        }))
    }
}

impl From<Error> for Close {
    fn from(error: Error) -> Self {
        let code = match error.code.status() {
            401 | 403 => 4403,
            400 => 4400,
            // "Try again later", which clients retry.
            429 | 503 => 1013,
            _ => 4500,
        };
        Self(code, format!("{}: {error}", <&str>::from(error.code)))
    }
}
