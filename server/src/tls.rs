//! TLS for clients, for origins and for Redis.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use edge_session::log;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::cli::Options;
use crate::variables::read_file;

static CONNECTORS: LazyLock<Result<Connectors, Error>> = LazyLock::new(Connectors::new);

struct Connectors {
    web: TlsConnector,
    redis: TlsConnector,
    insecure_redis: TlsConnector,
}

impl Connectors {
    /// Trusts the system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. They are read once.
    fn new() -> Result<Self, Error> {
        let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
        found.errors.iter().for_each(|error| log::warn("trust-store", error));
        roots.add_parsable_certificates(found.certs);
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let trusting = builder.with_root_certificates(roots).with_no_client_auth();

        let mut web = trusting.clone();
        web.alpn_protocols = vec![b"http/1.1".into()];

        let mut insecure = trusting.clone();
        let schemes = provider().signature_verification_algorithms.supported_schemes();
        insecure.dangerous().set_certificate_verifier(Arc::new(AnyCertificate(schemes)));
        // A session that was never verified must not be resumed by a connection that wants to be.
        insecure.resumption = Resumption::disabled();

        let connector = |config| TlsConnector::from(Arc::new(config));
        Ok(Self { web: connector(web), redis: connector(trusting), insecure_redis: connector(insecure) })
    }
}

/// Starts TLS on a connection to the web server `host`, whose certificate must be for that name or address.
pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(host: &str, stream: S) -> io::Result<TlsStream<S>> {
    let name = server_name(host)?;
    connectors()?.web.connect(name, stream).await
}

/// As [`connect`], for Redis. If its URL `is_insecure`, any certificate will do.
pub async fn connect_to_redis<S: AsyncRead + AsyncWrite + Unpin>(
    host: &str,
    stream: S,
    is_insecure: bool,
) -> io::Result<TlsStream<S>> {
    let name = server_name(host)?;
    let connector = if is_insecure { &connectors()?.insecure_redis } else { &connectors()?.redis };
    connector.connect(name, stream).await
}

fn connectors() -> io::Result<&'static Connectors> {
    CONNECTORS.as_ref().map_err(io::Error::other)
}

fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    ServerName::try_from(host.to_owned()).map_err(io::Error::other)
}

#[derive(Debug)]
struct AnyCertificate(Vec<SignatureScheme>);

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}

/// The files of `--tls-cert` and `--tls-key`, as they were when they were read.
#[derive(Clone, PartialEq)]
pub struct Certificate {
    chain: (PathBuf, Vec<u8>),
    key: (PathBuf, Vec<u8>),
}

impl Certificate {
    /// None if the flags name none. A file that can't be read counts as empty, which [`acceptor`] reports.
    pub fn read(options: &Options) -> Option<Self> {
        let read = |path: &PathBuf| (path.clone(), read_file(path).unwrap_or_default());
        Some(Self { chain: read(options.tls_cert.as_ref()?), key: read(options.tls_key.as_ref()?) })
    }
}

/// Offers HTTP/2 and HTTP/1.1 under this certificate.
pub fn acceptor(Certificate { chain, key }: &Certificate) -> anyhow::Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_slice_iter(&chain.1).collect::<Result<Vec<_>, _>>();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    let certificates =
        certificates.with_context(|| format!("can't read a PEM certificate from {}", chain.0.display()))?;
    // The parser's own error may quote a line of the key.
    let secret = PrivateKeyDer::from_pem_slice(&key.1).ok();
    let secret =
        secret.with_context(|| format!("can't read an unencrypted PEM private key from {}", key.0.display()))?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(certificates, secret);
    let mut config = config.context("--tls-key must be the key of the first certificate in --tls-cert")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config).into())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds with only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}
