//! Checks the ES256 token that an APNs client sends. A client that fails to sign one may try again
//! for every push, and without this check that cost would pass for its real speed.

use std::cell::RefCell;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, HeaderValue, header};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};

pub fn key_pair() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

/// Each connection has its own copy.
#[derive(Clone)]
pub struct Verifier {
    public_key: Vec<u8>,
    /// A token lasts for many pushes, and is verified once.
    last_accepted: RefCell<Option<HeaderValue>>,
}

impl Verifier {
    pub fn new(key: &KeyPair) -> Self {
        Self { public_key: key.public_key_raw().to_vec(), last_accepted: RefCell::default() }
    }

    pub fn accepts(&self, headers: &HeaderMap) -> bool {
        let Some(token) = headers.get(header::AUTHORIZATION) else { return false };
        if self.last_accepted.borrow().as_ref() == Some(token) {
            return true;
        }
        self.verify(token).map(|()| self.last_accepted.replace(Some(token.clone()))).is_some()
    }

    fn verify(&self, authorization: &HeaderValue) -> Option<()> {
        let (_scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
        let (signed, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, &self.public_key);
        key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()
    }
}

#[cfg(test)]
pub mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};

    use super::*;

    pub fn signed_with(key_pem: &str) -> String {
        let der = KeyPair::from_pem(key_pem).unwrap().serialize_der();
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &der).unwrap();
        let signature = key.sign(&SystemRandom::new(), b"head.claims").unwrap();
        format!("bearer head.claims.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    #[test]
    fn only_a_token_signed_with_the_runs_key_is_accepted() {
        let [key, other] = [(); 2].map(|()| key_pair().unwrap());
        let (verifier, good) = (Verifier::new(&key), signed_with(&key.serialize_pem()));
        let tokens = [&good, &good, &signed_with(&other.serialize_pem()), "bearer "];
        let accepted = tokens.map(|token: &str| {
            verifier
                .accepts(&[(header::AUTHORIZATION, token.parse().unwrap())].into_iter().collect())
        });
        assert_eq!(accepted, [true, true, false, false]);
        assert!(!verifier.accepts(&HeaderMap::new()));
    }
}
