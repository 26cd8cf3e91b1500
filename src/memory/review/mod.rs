//! What a reviewer can do with quarantined memories: list them, and release them.

mod list;
mod redact;
mod release;

pub use self::list::Held;
