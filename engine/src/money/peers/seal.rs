//! How nodes know each other: an HMAC under a secret that only those who can read the store have.
//!
//! The secret itself never travels, so a stranger who takes over a node's address learns nothing
//! with which to move money. A request that is played again moves none twice.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use corelane_ledger::rows::Row;
use http::HeaderMap;
use subtle::ConstantTimeEq;

use crate::clock;
use crate::store::{Rows, StoreError, StoreResult};

pub const SIGNATURE: &str = "corelane-signature";
/// How far two nodes' clocks may differ.
const LONGEST_SKEW_MS: u64 = 300_000;

#[derive(Clone)]
pub struct Seal(hmac::Key);

fn digest_of(body: &[u8]) -> String {
    hex::encode(digest(&SHA256, body))
}

impl Seal {
    /// The first node to start makes the secret.
    pub(super) async fn fetch(store: &impl Rows) -> StoreResult<Seal> {
        let (key, bytes) = (b"secret".to_vec(), rand::random::<[u8; 32]>().to_vec().into());
        store.put_rows(&[Row { key: key.clone(), version: 0, bytes }]).await?;
        let secret =
            store.row(key).await?.ok_or(StoreError::Unavailable("it lost a write".into()))?;
        Ok(Seal(hmac::Key::new(HMAC_SHA256, &secret)))
    }

    fn mac(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.0, text.as_bytes()))
    }

    /// The time, the body's digest, and the HMAC of both.
    pub(super) fn sign_request(&self, body: &[u8]) -> String {
        self.sign_at(clock::wall_ms(), &digest_of(body))
    }

    fn sign_at(&self, time_ms: i64, digest: &str) -> String {
        format!("{time_ms}.{digest}.{}", self.mac(&format!("request {time_ms} {digest}")))
    }

    /// A node's signature can be told before the body is read.
    pub fn check_request<'a>(&self, headers: &'a HeaderMap) -> Option<Signed<'a>> {
        let signature = headers.get(SIGNATURE)?.to_str().ok()?;
        let mut parts = signature.split('.');
        let (time_ms, digest) = (parts.next()?.parse().ok()?, parts.next()?);
        let is_genuine =
            bool::from(self.sign_at(time_ms, digest).as_bytes().ct_eq(signature.as_bytes()));
        let is_recent = clock::wall_ms().abs_diff(time_ms) <= LONGEST_SKEW_MS;
        (is_genuine && is_recent).then_some(Signed { signature, digest })
    }

    pub fn sign_reply(&self, request_signature: &str, body: &[u8]) -> String {
        self.mac(&format!("reply {request_signature} {}", digest_of(body)))
    }

    pub(super) fn is_reply_to(
        &self,
        request_signature: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> bool {
        let expected = self.sign_reply(request_signature, body);
        headers
            .get(SIGNATURE)
            .is_some_and(|given| given.as_bytes().ct_eq(expected.as_bytes()).into())
    }
}

pub struct Signed<'a> {
    pub signature: &'a str,
    digest: &'a str,
}

impl Signed<'_> {
    pub fn covers(&self, body: &[u8]) -> bool {
        digest_of(body) == self.digest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(signature: &str) -> HeaderMap {
        HeaderMap::from_iter([(SIGNATURE.parse().unwrap(), signature.parse().unwrap())])
    }

    #[test]
    fn a_signature_holds_for_one_secret_one_body_and_a_while() {
        let [ours, theirs] =
            [b"ours", b"else"].map(|secret| Seal(hmac::Key::new(HMAC_SHA256, secret)));
        let signature = ours.sign_request(b"open");
        let signed = headers(&signature);
        let checked = ours.check_request(&signed).unwrap();
        assert!(checked.covers(b"open") && !checked.covers(b"deposit"));
        let old = ours.sign_at(clock::wall_ms() - 400_000, &digest_of(b"open"));
        let swapped = signature.replace(&digest_of(b"open"), &digest_of(b"deposit"));
        for refused in [theirs.sign_request(b"open"), old, swapped, String::new()] {
            assert!(ours.check_request(&headers(&refused)).is_none(), "{refused}");
        }
        let reply = headers(&ours.sign_reply(&signature, b"done"));
        assert!(ours.is_reply_to(&signature, &reply, b"done"));
        assert!(!ours.is_reply_to(&ours.sign_request(b"other"), &reply, b"done"));
    }
}
