//! A server's certificate, under an authority that is made for the run.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use super::provider_token::key_pair;

/// Returns the authority's certificate, whose key is not kept, and an acceptor that offers HTTP/2.
pub fn acceptor_for(hosts: &[&str]) -> Result<(String, TlsAcceptor)> {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "Corelane benchmark");
    let (ca, key) = (CertifiedIssuer::self_signed(ca, key_pair()?)?, key_pair()?);
    let hosts = Vec::from_iter(hosts.iter().map(ToString::to_string));
    let leaf = CertificateParams::new(hosts)?.signed_by(&key, &ca)?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![leaf.into()], PrivateKeyDer::from(key))?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok((ca.pem(), Arc::new(config).into()))
}
