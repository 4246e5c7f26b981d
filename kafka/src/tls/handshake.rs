//! The client's side of a TLS handshake, and plain words for how one fails.

use std::io;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::ssl::{self, Ssl, SslContext, SslMethod, SslMode, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::X509VerifyResult;
use tokio::sync::Mutex;
use tokio_openssl::SslStream;

use super::{Stamp, TlsSettings, reasons};
use crate::connection::Socket;
use crate::{Error, Result};

/// Opening stores takes tens of milliseconds, so a context serves until their files change.
#[derive(Debug, Default)]
pub(crate) struct Connector(Mutex<Option<([Stamp; 2], SslContext)>>);

impl Connector {
    pub async fn connect(&self, place: &str, host: &str, tls: &TlsSettings, tcp: Socket) -> Result<SslStream<Socket>> {
        let rejected = |cause| Error::Authentication { place: place.into(), cause };
        let context = self.context(tls).await.map_err(rejected)?;
        let stream = session(&context, host, tls.verify_host).and_then(|session| SslStream::new(session, tcp));
        let mut stream = stream.map_err(|cause| rejected(reasons(&cause)))?;
        let Err(cause) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        Err(match explain_distrust(stream.ssl(), host).or_else(|| explain_refusal(&cause)) {
            Some(cause) => rejected(cause),
            None => {
                let cause = cause.ssl_error().map_or_else(|| cause.to_string(), reasons);
                Error::Unreachable {
                    place: place.into(),
                    cause: format!("the TLS handshake broke off ({cause}); does this port use TLS?"),
                }
            }
        })
    }

    async fn context(&self, tls: &TlsSettings) -> Result<SslContext, String> {
        /// Each load blocks a thread, and every client of every flow connects at the start.
        static LOADS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);
        let mut cached = self.0.lock().await;
        let _turn = LOADS.acquire().await.map_err(|cause| cause.to_string())?;
        let (tls, known) = (tls.clone(), cached.clone());
        let loading = tokio::task::spawn_blocking(move || {
            let stamp = tls.stamp();
            known.filter(|(known, _)| *known == stamp).map_or_else(|| load(&tls).map(|context| (stamp, context)), Ok)
        });
        let loaded = loading.await.map_err(|cause| cause.to_string())??;
        Ok(cached.insert(loaded).1.clone())
    }
}

fn load(tls: &TlsSettings) -> Result<SslContext, String> {
    let mut context = SslContext::builder(SslMethod::tls_client()).map_err(|cause| reasons(&cause))?;
    tls.configure(&mut context).map_err(|cause| cause.to_string())?;
    context.set_verify(SslVerifyMode::PEER);
    context.set_mode(SslMode::AUTO_RETRY | SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
    // Frames carry their own sizes, so a broker that dies without a goodbye has simply hung up.
    context.set_options(SslOptions::IGNORE_UNEXPECTED_EOF);
    // Takes a record's header and body in one system call.
    context.set_read_ahead(true);
    Ok(context.build())
}

fn session(context: &SslContext, host: &str, verify_host: bool) -> Result<Ssl, ErrorStack> {
    let mut session = Ssl::new(context)?;
    let ip = host.parse().ok();
    if ip.is_none() {
        session.set_hostname(host)?;
    }
    match ip {
        _ if !verify_host => {}
        Some(ip) => session.param_mut().set_ip(ip)?,
        None => session.param_mut().set_host(host)?,
    }
    Ok(session)
}

/// Why we did not accept the broker's certificate, if we did not.
fn explain_distrust(session: &SslRef, host: &str) -> Option<String> {
    let verdict = Some(session.verify_result()).filter(|verdict| *verdict != X509VerifyResult::OK)?.error_string();
    Some(if verdict.contains("mismatch") {
        format!("the broker's certificate does not name the host {host} (see ssl.endpoint.identification.algorithm)")
    } else if verdict.contains("issuer") || verdict.contains("signed") {
        format!("the broker's certificate is from no issuer that we trust ({verdict}; see ssl.truststore.location)")
    } else {
        format!("the broker's certificate is not valid: {verdict}")
    })
}

/// Why the broker did not accept us, if its alert says.
fn explain_refusal(cause: &ssl::Error) -> Option<String> {
    let alert = Some(reasons(cause.ssl_error()?)).filter(|reasons| reasons.contains("alert"))?;
    Some(if alert.contains("certificate") || alert.contains("unknown ca") {
        format!("the broker wants a client certificate that it trusts ({alert}; see ssl.keystore.location)")
    } else {
        format!("the broker refused the TLS handshake ({alert}; see ssl.enabled.protocols and ssl.cipher.suites)")
    })
}

/// Under TLS 1.3 a broker judges our certificate after our handshake has ended, so a read brings the news.
pub(crate) fn explain_alert(cause: &io::Error) -> Option<String> {
    explain_refusal(cause.get_ref()?.downcast_ref()?)
}
