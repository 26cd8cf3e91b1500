//! The text of an API key, and the hash that is stored in its place.

use argon2::{Argon2, PasswordHasher, PasswordVerifier, password_hash::phc::PasswordHash};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    tenant::random_bytes,
};

const PREFIX: &str = "mwk_";
const BCRYPT_COST: u32 = 10;

/// How new keys are hashed. Stored hashes of either kind always verify.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum KeyHash {
    /// 19 MiB, two passes, one lane
    #[default]
    Argon2id,
    /// Cost 10
    Bcrypt,
}

/// `mwk_`, then in base64url: the org's id, the key's id, a 256-bit secret and a CRC-32 of those.
#[derive(Clone)]
pub struct ApiKey {
    pub org: Uuid,
    pub id: Uuid,
    secret: [u8; 32],
}

/// A new key, with what to store for it.
pub struct HashedKey {
    pub key: ApiKey,
    pub hash: String,
}

impl ApiKey {
    pub(in crate::tenant) fn generate(org: Uuid) -> Self {
        Self {
            org,
            id: Uuid::now_v7(),
            secret: random_bytes(),
        }
    }

    /// `None` for anything that is not a whole, undamaged key.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes: [u8; 68] = BASE64_URL_SAFE_NO_PAD
            .decode(text.strip_prefix(PREFIX)?)
            .ok()?
            .try_into()
            .ok()?;
        let (body, checksum) = bytes.split_at(64);
        (crc32fast::hash(body).to_be_bytes() == checksum).then_some(Self {
            org: Uuid::from_slice(&body[..16]).ok()?,
            id: Uuid::from_slice(&body[16..32]).ok()?,
            secret: body[32..].try_into().ok()?,
        })
    }

    /// The text that a caller sends. It is shown once, and never logged.
    pub fn reveal(&self) -> String {
        let mut bytes = [self.org.as_bytes(), self.id.as_bytes(), &self.secret[..]].concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    pub(in crate::tenant) fn secret(&self) -> &[u8] {
        &self.secret
    }

    /// Stored beside the hash, so that guesses never reach the slow queue. It leaves 224 bits unknown.
    pub fn hint(&self) -> i32 {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &self.secret);
        i32::from_be_bytes(std::array::from_fn(|at| digest.as_ref()[at]))
    }

    /// bcrypt reads 72 bytes and, elsewhere, stops at a NUL. The secret alone, in hex, is within both.
    fn for_bcrypt(&self) -> String {
        hex::encode(self.secret)
    }

    /// Slow on purpose.
    pub(in crate::tenant) fn hash(self, kind: KeyHash) -> Result<HashedKey> {
        let hash = match kind {
            KeyHash::Argon2id => Argon2::default()
                .hash_password(&self.secret)
                .map_err(Error::internal)?
                .to_string(),
            KeyHash::Bcrypt => bcrypt::non_truncating_hash(self.for_bcrypt(), BCRYPT_COST)
                .map_err(Error::internal)?,
        };
        Ok(HashedKey { key: self, hash })
    }

    pub(in crate::tenant) fn matches(&self, stored: &str) -> bool {
        if stored.starts_with("$2") {
            return bcrypt::non_truncating_verify(self.for_bcrypt(), stored).unwrap_or(false);
        }
        PasswordHash::new(stored).is_ok_and(|hash| {
            Argon2::default()
                .verify_password(&self.secret, &hash)
                .is_ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_character_spoils_a_key() {
        let key = ApiKey::generate(Uuid::new_v4());
        let text = key.reveal();
        assert_eq!(
            ApiKey::parse(&text).map(|read| (read.org, read.id, read.secret)),
            Some((key.org, key.id, key.secret))
        );
        for at in 0..text.len() {
            let mut damaged = text.clone();
            damaged.replace_range(at..=at, if &text[at..=at] == "A" { "B" } else { "A" });
            assert!(ApiKey::parse(&damaged).is_none(), "position {at}");
        }
    }

    #[test]
    fn bcrypt_reads_the_secret_to_its_last_bit() {
        let HashedKey { mut key, hash } =
            ApiKey::generate(Uuid::nil()).hash(KeyHash::Bcrypt).unwrap();
        assert!(hash.starts_with("$2b$10$") && key.matches(&hash));
        key.secret[31] ^= 1;
        assert!(!key.matches(&hash));
    }

    #[test]
    fn the_stored_hash_is_argon2id_and_fits_only_its_key() {
        let HashedKey { key, hash } = ApiKey::generate(Uuid::nil())
            .hash(KeyHash::default())
            .unwrap();
        assert!(
            hash.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"),
            "{hash}"
        );
        assert!(key.matches(&hash));
        assert!(!ApiKey::generate(Uuid::nil()).matches(&hash));
    }
}
