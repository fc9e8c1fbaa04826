//! Keeps out everybody but the API server, since an answer names workloads and their labels.
//!
//! A managed control plane has no client certificate that could be checked, and no fixed address. So the path
//! has a secret in it, which the server writes into the webhook configuration and nowhere else.
//!
//! The entries for held objects fail closed, and the API server quotes their URL to the user whose request
//! fails. Their path has no secret. A review there must have the object's real UID, which only its readers know.

use sha2::{Digest, Sha256};

#[derive(Clone)]
pub struct PathSecret(pub String);

impl PathSecret {
    pub fn generate() -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random bytes: {error}"))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    /// `None` unless it is one that [`generate`](Self::generate) could have made.
    pub fn read(stored: &[u8]) -> Option<Self> {
        let is_sound =
            stored.len() == 32 && stored.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_sound.then(|| Self(String::from_utf8_lossy(stored).into_owned()))
    }

    /// The hashes are compared, so that the time taken says nothing of the secret.
    pub fn is(&self, offered: &str) -> bool {
        Sha256::digest(offered) == Sha256::digest(&self.0)
    }
}
