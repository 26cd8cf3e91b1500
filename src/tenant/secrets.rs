//! `MEMWARD_SECRET_KEYS`, which wrap the keys kept in the database, and seal what is kept outside it.

use aws_lc_rs::hmac;
use std::{str::FromStr, sync::Arc};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hkdf,
};

use crate::error::{Error, Result};

const MIN_LENGTH: usize = 32;
const SALT_BYTES: usize = 16;

/// Bytes from the system's secure generator.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system's random generator works");
    bytes
}

/// The current key first, then older ones. The default has none, and can wrap nothing.
#[derive(Clone, Default)]
pub struct SecretKeys(Arc<[Key]>);

/// What is derived from one secret.
struct Key {
    wrapping: LessSafeKey,
    sealing: hmac::Key,
    tagging: hmac::Key,
}

impl FromStr for SecretKeys {
    type Err = anyhow::Error;

    fn from_str(list: &str) -> anyhow::Result<Self> {
        let keys = list.split(',').map(str::trim).enumerate().map(|(at, secret)| {
            anyhow::ensure!(
                secret.len() >= MIN_LENGTH,
                "MEMWARD_SECRET_KEYS: key {} is shorter than {MIN_LENGTH} characters; `openssl rand -hex 32` makes a good one",
                at + 1
            );
            let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"memward").extract(secret.as_bytes());
            Ok(Key {
                wrapping: LessSafeKey::new(root.expand(&[b"key wrapping"], &AES_256_GCM)?.into()),
                sealing: root.expand(&[b"sealing"], hmac::HMAC_SHA256)?.into(),
                tagging: root.expand(&[b"tagging"], hmac::HMAC_SHA256)?.into(),
            })
        });
        Ok(Self(keys.collect::<anyhow::Result<_>>()?))
    }
}

impl SecretKeys {
    /// Encrypts under the current key. `purpose` ties the result to its place in the database.
    pub(super) fn wrap(&self, purpose: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let key = self
            .0
            .first()
            .ok_or_else(|| Error::internal("MEMWARD_SECRET_KEYS is not set"))?;
        let nonce = random_bytes::<NONCE_LEN>();
        let mut sealed = plain.to_vec();
        key.wrapping
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(purpose),
                &mut sealed,
            )
            .map_err(Error::internal)?;
        Ok([&nonce[..], &sealed].concat())
    }

    /// Decrypts under whichever key fits.
    pub(super) fn unwrap(&self, purpose: &str, wrapped: &[u8]) -> Result<Vec<u8>> {
        self.open(purpose, wrapped).map(|(_, plain)| plain)
    }

    /// As [`Self::unwrap`], with that key's place in the list.
    pub(super) fn open(&self, purpose: &str, wrapped: &[u8]) -> Result<(usize, Vec<u8>)> {
        self.try_open(purpose, wrapped).ok_or_else(|| Error::internal(format_args!("no key in MEMWARD_SECRET_KEYS opens the {purpose}; put the older key back in the list")))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn try_open(&self, purpose: &str, wrapped: &[u8]) -> Option<(usize, Vec<u8>)> {
        let open = |(at, key): (usize, &Key)| {
            let (nonce, sealed) = wrapped.split_first_chunk::<NONCE_LEN>()?;
            let mut sealed = sealed.to_vec();
            let plain = key.wrapping.open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::from(purpose),
                &mut sealed,
            );
            plain.ok().map(|plain| (at, plain.to_vec()))
        };
        self.0.iter().enumerate().find_map(open)
    }
}

impl SecretKeys {
    /// A text that only a holder of the current key can make from `message`. Empty if there is no key.
    pub(super) fn tag(&self, message: &[u8]) -> String {
        let tag = self.0.first().map(|key| hmac::sign(&key.tagging, message));
        tag.map(|tag| hex::encode(&tag.as_ref()[..16]))
            .unwrap_or_default()
    }

    /// Encrypts under a key that takes both the current secret and `context` to make. `None` if
    /// there is no secret.
    pub(super) fn seal(&self, context: &[u8], mut plain: Vec<u8>) -> Option<Vec<u8>> {
        let salt = random_bytes::<SALT_BYTES>();
        let (key, nonce) = self.0.first()?.for_one_message(context, &salt)?;
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut plain)
            .ok()?;
        plain.extend(salt);
        Some(plain)
    }

    /// `None` unless it was sealed, unchanged, with this context and one of the secrets.
    pub(super) fn unseal(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (sealed, salt) = sealed.split_last_chunk()?;
        self.0.iter().find_map(|key| {
            let ((key, nonce), mut plain) = (key.for_one_message(context, salt)?, sealed.to_vec());
            let length = key
                .open_in_place(nonce, Aad::empty(), &mut plain)
                .ok()?
                .len();
            plain.truncate(length);
            Some(plain)
        })
    }
}

impl Key {
    /// Each message has a key of its own, so no number of them wears one out.
    fn for_one_message(
        &self,
        context: &[u8],
        salt: &[u8; SALT_BYTES],
    ) -> Option<(LessSafeKey, Nonce)> {
        let derived = hmac::sign(&self.sealing, &[salt, context].concat());
        let key = UnboundKey::new(&AES_256_GCM, derived.as_ref()).ok()?;
        Some((
            LessSafeKey::new(key),
            Nonce::assume_unique_for_key([0; NONCE_LEN]),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_key_opens_only_with_its_secret_and_purpose() {
        let (old, new) = ("o".repeat(32), "n".repeat(32));
        let keys = |list: &str| list.parse::<SecretKeys>().unwrap();
        let wrapped = keys(&old).wrap("first", b"inner").unwrap();
        assert_eq!(
            keys(&format!("{new}, {old}"))
                .unwrap("first", &wrapped)
                .unwrap(),
            b"inner"
        );
        assert!(keys(&new).unwrap("first", &wrapped).is_err());
        assert!(keys(&old).unwrap("second", &wrapped).is_err());
    }

    #[test]
    fn a_short_secret_is_refused_without_being_repeated() {
        let error = "hunter2".parse::<SecretKeys>().err().unwrap().to_string();
        assert!(
            error.contains("key 1 is shorter") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
