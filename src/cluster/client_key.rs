//! Makes the TLS client accept every client certificate that kubectl and Helm accept.
//!
//! rustls parses a client certificate only to check that it matches the private key. Its parser rejects X.509
//! version 1, which `openssl x509 -req` produced by default before OpenSSL 3.2. rustls skips the check for a key
//! that does not expose its public half, so this module wraps each key to hide that half. The API server makes the
//! same check in the TLS handshake, so nothing is lost.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

#[allow(deprecated, reason = "ring is the provider that kube would use anyway")]
pub fn accept_any_certificate_version() {
    // This fails only if a provider is installed already, as on a second connection.
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..ring::default_provider() }.install_default();
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(ring::sign::any_supported_type(&key)?)))
    }
}

/// A signing key that does not expose its public key: it keeps the default `public_key`, which returns `None`.
#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
