//! Lets a kubeconfig have any client certificate that kubectl and Helm take.
//!
//! rustls parses a client's certificate only to check that it belongs to the key, and its parser refuses X.509
//! version 1, which `openssl x509 -req` made by default before OpenSSL 3.2. It skips that check for a key that does
//! not show its public half. The API server makes the same check in the handshake, so nothing is lost.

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
