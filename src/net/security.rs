//! The shared secret, which signs requests and is itself never sent, and the TLS settings.

use std::path::Path;
use std::sync::Arc;

use hyper::Method;
use ring::{digest, hmac};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::error::{Error, Result};
use crate::options::{
    Options, SECRET, SECRET_FILE, Setting, TLS_CERT_CHAIN, TLS_PRIVATE_KEY, TLS_TRUSTED,
};

pub(super) const SCHEME: &str = "Cutdeck";

#[derive(Clone)]
pub(super) struct Secret(hmac::Key);

impl Secret {
    pub fn new(options: &Options) -> Result<Option<Self>> {
        let refuse = |problem: &dyn std::fmt::Display| Error::option(SECRET_FILE.key, problem);
        let bytes = match (options.text(SECRET), options.text(SECRET_FILE)) {
            (None, None) => return Ok(None),
            (Some(secret), None) => secret.into(),
            (None, Some(path)) => std::fs::read(path)
                .map_err(|cause| refuse(&Error::io("read", Path::new(path), cause)))?,
            (Some(_), Some(_)) => return Err(refuse(&format_args!("{} is set too", SECRET.key))),
        };
        // What an editor adds is no part of the secret.
        let secret = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if secret.is_empty() {
            return Err(refuse(&"the file is empty"));
        }
        Ok(Some(Self(hmac::Key::new(hmac::HMAC_SHA256, secret))))
    }

    /// The `Authorization` header of a request.
    pub fn sign(&self, method: &Method, target: &str, body: &[u8]) -> String {
        let digest = body_digest(body);
        let tag = hmac::sign(&self.0, format!("{method}\n{target}\n{digest}").as_bytes());
        format!("{SCHEME} {digest}.{}", hex::encode(tag))
    }

    /// The digest that the body must have, if `signature` signs this request. The body need not have
    /// arrived, so a stranger cannot make the server hold one.
    pub fn verify<'a>(&self, method: &Method, target: &str, signature: &'a str) -> Option<&'a str> {
        let (digest, tag) = signature.split_once('.')?;
        let signed = format!("{method}\n{target}\n{digest}");
        hmac::verify(&self.0, signed.as_bytes(), &hex::decode(tag).ok()?).ok().map(|()| digest)
    }
}

pub(super) fn body_digest(body: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, body))
}

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but ring is linked anyway")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(setting: &Setting, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(Error::option(setting.key, format_args!("{path} holds no PEM certificate"))),
        Err(cause) => Err(Error::option(setting.key, format_args!("cannot read {path}: {cause}"))),
    }
}

/// The server's side of TLS, if it has a certificate.
pub(super) fn acceptor(options: &Options) -> Result<Option<TlsAcceptor>> {
    let refuse = |problem: &dyn std::fmt::Display| Error::option(TLS_PRIVATE_KEY.key, problem);
    let (chain, path) = match (options.text(TLS_CERT_CHAIN), options.text(TLS_PRIVATE_KEY)) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (certificates(TLS_CERT_CHAIN, chain)?, key),
        _ => return Err(refuse(&format_args!("set it and {}, or neither", TLS_CERT_CHAIN.key))),
    };
    let key = PrivateKeyDer::from_pem_file(path).map_err(|cause| {
        // The parser's other messages can quote a line of the key.
        let why = match cause {
            rustls::pki_types::pem::Error::Io(cause) => cause.to_string(),
            _ => "it holds no unencrypted PEM key".to_owned(),
        };
        refuse(&format_args!("cannot read {path}: {why}"))
    })?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Some(Arc::new(config.map_err(|cause| refuse(&cause))?).into()))
}

/// The certificates that the options tell clients to trust, in place of the system's.
pub(super) fn trusted(options: &Options) -> Result<Option<RootCertStore>> {
    let Some(path) = options.text(TLS_TRUSTED) else { return Ok(None) };
    let mut roots = RootCertStore::empty();
    for certificate in certificates(TLS_TRUSTED, path)? {
        roots.add(certificate).map_err(|cause| Error::option(TLS_TRUSTED.key, cause))?;
    }
    Ok(Some(roots))
}

/// The error for a connection that failed on the server's certificate. Running a map again would not mend that.
pub(super) fn refused_certificate(cause: &std::io::Error) -> Option<Error> {
    let refusal @ rustls::Error::InvalidCertificate(_) = cause.get_ref()?.downcast_ref()? else {
        return None;
    };
    Some(Error::option(TLS_TRUSTED.key, format_args!("the server is not trusted: {refusal}")))
}

/// The client's side of TLS.
pub(super) fn connector(trusted: Option<RootCertStore>) -> TlsConnector {
    let roots = trusted.unwrap_or_else(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    });
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
}
