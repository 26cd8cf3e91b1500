//! The errors that callers see. A message names the cause and never holds SQL or stored text.

use std::{borrow::Cow, fmt::Display};

/// The result of anything a caller asked for.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The stable part of an error, sent as `extensions.code`. `docs/errors.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    BadInput,
    ActorRequired,
    LimitExceeded,
    Unauthenticated,
    Forbidden,
    AgentNotAuthorized,
    IpNotAllowed,
    WrongRegion,
    OrgSuspended,
    QuotaExceeded,
    NotFound,
    PersistedQueryNotFound,
    Conflict,
    PiiRejected,
    RateLimited,
    Internal,
    Unavailable,
}

impl Code {
    /// The HTTP status that goes with this code.
    pub fn status(self) -> u16 {
        match self {
            Self::BadInput | Self::LimitExceeded | Self::ActorRequired => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden
            | Self::AgentNotAuthorized
            | Self::IpNotAllowed
            | Self::WrongRegion
            | Self::OrgSuspended
            | Self::QuotaExceeded => 403,
            Self::NotFound | Self::PersistedQueryNotFound => 404,
            Self::Conflict => 409,
            Self::PiiRejected => 422,
            Self::RateLimited => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }

    /// Whether it is about who the caller is or what it may do.
    pub fn is_refusal(self) -> bool {
        matches!(self.status(), 401 | 403)
    }

    /// An error of this kind. The message is shown to the caller.
    pub fn error(self, message: impl Into<Cow<'static, str>>) -> Error {
        Error {
            code: self,
            message: message.into(),
            item: None,
        }
    }
}

/// A failure that is safe to show to the caller who caused it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: Cow<'static, str>,
    /// The position of the batch item at fault.
    pub item: Option<usize>,
}

impl Error {
    /// Logs a cause that the caller must not see. The cause must hold no memory text.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "internal error");
        Code::Internal
            .error("internal error; the gateway's log has the cause under this request's id")
    }

    /// The same answer for an unknown agent and for one out of the caller's reach.
    pub fn agent_not_authorized() -> Self {
        Code::AgentNotAuthorized.error("agentId: no such agent is available to this credential")
    }

    /// Blames one item of a batch.
    pub fn at(self, item: usize) -> Self {
        Self {
            item: Some(item),
            ..self
        }
    }

    /// Has the message name the item at fault, in the list of this name.
    pub fn in_list(mut self, list: &str) -> Self {
        if let Some(item) = self.item {
            self.message = format!("{list}[{item}].{}", self.message).into();
        }
        self
    }

    /// The same error, for a batch that was only a way to handle one thing.
    pub fn without_item(self) -> Self {
        Self { item: None, ..self }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        // A panic's message can quote the text that was being handled.
        Self::internal(if error.is_panic() {
            "a task panicked"
        } else {
            "a task was cancelled"
        })
    }
}
