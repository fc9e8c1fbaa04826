//! Keeps out every caller but the API server, since the webhook's answers name workloads and their labels.
//!
//! A managed control plane has no client certificate that could be checked, and no fixed address. So the URL's path
//! has a secret in it. The server keeps that secret in its Secret and in the webhook configuration, and nowhere else.
//!
//! The webhook entries for held objects fail closed, and the API server then quotes their URL to the user whose
//! request failed. So their path has no secret. Instead, a review sent there must have the object's real UID, which
//! only those who may read the object know.

use sha2::{Digest, Sha256};

/// The secret part of the admission URL, as in `/repair/SECRET`: 32 random hexadecimal digits.
#[derive(Clone)]
pub struct PathSecret(pub String);

impl PathSecret {
    pub fn generate() -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random bytes: {error}"))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    /// Reads the value that is stored in the Secret. `None` unless [`generate`](Self::generate) could have made it.
    pub fn read(stored: &[u8]) -> Option<Self> {
        let is_sound =
            stored.len() == 32 && stored.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_sound.then(|| Self(String::from_utf8_lossy(stored).into_owned()))
    }

    /// Whether a caller has offered this secret. It compares hashes, so that the time taken says nothing about the
    /// secret.
    pub fn is(&self, offered: &str) -> bool {
        Sha256::digest(offered) == Sha256::digest(&self.0)
    }
}
