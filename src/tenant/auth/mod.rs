//! Who is asking: keys, tokens, and the limits that they carry.

pub(super) mod api_key;
pub(super) mod credentials;
pub(super) mod hashing;
pub(super) mod last_use;

pub(super) mod peer;
pub(super) mod reach;
pub(super) mod scope;
pub(super) mod token;
