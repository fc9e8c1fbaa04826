//! Decides when to make a new TLS certificate, and which certificate to serve.
//!
//! Each certificate is self-signed, and so is its own entry in the CA bundle. A successor is made when a third of the
//! lifetime is left, and is served when a sixth is left: with 90 days, that is 30 and 15 days before expiry. By then
//! every API server trusts the successor, and every replica has it.

use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use serde::{Deserialize, Serialize};

/// A new certificate is backdated by this much, in case the API server's clock is behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    /// The certificate in PEM format. `key` is its private key, also in PEM format.
    pub certificate: String,
    pub key: String,
    hosts: Vec<String>,
    /// When the certificate expires, in seconds since 1970.
    pub expires: u64,
}

/// The certificates that are in the CA bundle, from the oldest to the newest.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Certificates(Vec<Certificate>);

impl Certificates {
    /// Drops the certificates that have expired or are for other hosts, and adds a new certificate if none is left or
    /// the newest is in the last third of its lifetime.
    pub fn renewed(mut self, hosts: &[String], now: SystemTime, lifetime: Duration) -> anyhow::Result<Self> {
        self.0.retain(|one| one.hosts == hosts && !one.time_left(now).is_zero());
        if self.0.last().is_none_or(|newest| newest.time_left(now) < lifetime / 3) {
            self.0.push(Certificate::new(hosts, now, lifetime)?);
        }
        Ok(self)
    }

    /// Returns the oldest certificate that has more than a sixth of its lifetime left.
    pub fn to_serve(&self, now: SystemTime, lifetime: Duration) -> Option<&Certificate> {
        self.0.iter().find(|one| one.time_left(now) > lifetime / 6)
    }

    /// Returns all the certificates as one PEM text, for the webhook configuration's `caBundle`.
    pub fn bundle(&self) -> String {
        self.0.iter().map(|one| one.certificate.as_str()).collect()
    }
}

impl Certificate {
    fn new(hosts: &[String], now: SystemTime, lifetime: Duration) -> anyhow::Result<Self> {
        let (mut parameters, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
        let expires = seconds(now + lifetime);
        // A client looks an issuer up by name, so two certificates in one bundle need different names.
        parameters.distinguished_name.push(DnType::CommonName, format!("{} {expires}", super::NAME));
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        (parameters.not_before, parameters.not_after) = ((now - CLOCK_SKEW).into(), (now + lifetime).into());
        Ok(Self {
            certificate: parameters.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            hosts: hosts.to_vec(),
            expires,
        })
    }

    fn time_left(&self, now: SystemTime) -> Duration {
        Duration::from_secs(self.expires.saturating_sub(seconds(now)))
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    #[test]
    fn whatever_is_served_has_been_trusted_for_days_and_stays_so_for_days() {
        let (hosts, start, lifetime) = (["guard.example".to_owned()], SystemTime::now(), 90 * DAY);
        let mut days = vec![Certificates::default().renewed(&hosts, start, lifetime).unwrap()];
        for day in 1..400 {
            days.push(days[day - 1].clone().renewed(&hosts, start + DAY * day as u32, lifetime).unwrap());
        }
        for day in 0..390_usize {
            let served = &days[day].to_serve(start + DAY * day as u32, lifetime).unwrap().certificate;
            assert!(
                days[day.saturating_sub(10)..day + 10].iter().all(|then| then.bundle().contains(served)),
                "{day}"
            );
            assert!(days[day].0.len() <= 2);
        }
    }

    #[test]
    fn another_address_gets_another_certificate() {
        let renewed =
            |from: Certificates, host: &str| from.renewed(&[host.into()], SystemTime::now(), DAY).unwrap();
        let first = renewed(Certificates::default(), "127.0.0.1");
        assert!(renewed(first.clone(), "127.0.0.1") == first);
        assert!(!renewed(first.clone(), "guard.example").bundle().contains(&first.bundle()));
    }
}
