//! Logs in by SASL, and again on the same connection before its session ends (KIP-368).

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::time::Instant;
use tracing::Instrument;

use super::session::Session;
use crate::sasl::{Failure, Login, Mechanism, Opening};
use crate::{Error, ErrorCode, Result};

/// A broker hangs up on a login that comes within a second of the one before.
const SHORTEST_SESSION: Duration = Duration::from_millis(1100);
/// Less than callers wait for a broker, so that a silent issuer gets the blame.
const ISSUER_PATIENCE: Duration = Duration::from_secs(10);

/// The fetch goes on if this connection gives up, or no issuer that is slower than our callers would ever be heard.
async fn begin(login: &Arc<dyn Login>, host: &str) -> Result<Opening, Failure> {
    let (ours, host) = (login.clone(), host.to_owned());
    let begun = tokio::spawn(async move { ours.begin(&host).await }.in_current_span());
    let silent = |cause: String| Failure::Unreachable { issuer: login.issuer().into(), cause };
    let ended = tokio::time::timeout(ISSUER_PATIENCE, begun)
        .await
        .map_err(|_| silent(format!("no answer in {ISSUER_PATIENCE:?}")))?;
    ended.map_err(|cause| silent(cause.to_string()))?
}

impl Session<'_> {
    /// Returns when to log in again, if the broker limits the session. Replies to requests already sent
    /// keep arriving meanwhile, since a broker takes a connection's requests in order.
    pub(super) async fn log_in(&mut self) -> Result<Option<Instant>> {
        let dialer = &self.peer.dialer;
        let Some((sasl, login)) = dialer.settings.sasl.as_ref().zip(dialer.login.as_ref()) else { return Ok(None) };
        let opening = begin(login, &self.peer.host).await.map_err(|failure| failure.into_error(&dialer.alias))?;
        self.agree_on(sasl.mechanism()).await?;
        let started = Instant::now();
        let lifetime = match self.converse(opening).await {
            // A broker refuses a new principal on an old connection, as after an EKS pod's credentials have rotated. A new
            // connection shows whether there is more to it.
            Err(Error::Authentication { place, cause }) if self.logins > 0 => Err(Error::Disconnected { place, cause }),
            outcome => outcome.inspect_err(|error| {
                if !error.is_retriable() {
                    login.forget();
                }
            }),
        }?;
        self.logins += 1;
        tracing::debug!(logins = self.logins, ?lifetime, "logged in to {}", self.peer.place);
        // The margin is for requests that wait at the broker, and varies so that connections take turns.
        let renewal = |lifetime: Duration| lifetime.mul_f64(0.7 + 0.1 * fastrand::f64()).max(SHORTEST_SESSION);
        Ok(lifetime.and_then(|lifetime| started.checked_add(renewal(lifetime))))
    }

    async fn agree_on(&mut self, mechanism: &'static str) -> Result<()> {
        let reply = self.call(&SaslHandshakeRequest::default().with_mechanism(mechanism.into())).await?;
        let Some(code) = ErrorCode::from_wire(reply.error_code) else { return Ok(()) };
        let offered: Vec<_> = reply.mechanisms.iter().map(|name| name.as_str()).collect();
        Err(self.peer.rejected(match code {
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                format!("sasl.mechanism is {mechanism}, and the listener offers only {}", offered.join(", "))
            }
            ErrorCode::ILLEGAL_SASL_STATE => "the listener does not use SASL (see security.protocol)".into(),
            other => format!("the SASL handshake failed with {other}"),
        }))
    }

    async fn converse(&mut self, (mut mechanism, mut message): Opening) -> Result<Option<Duration>> {
        loop {
            let reply = self.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
            if let Some(code) = ErrorCode::from_wire(reply.error_code) {
                return Err(
                    self.refusal(&*mechanism, &reply.error_message.map_or(code.to_string(), |it| it.to_string()))
                );
            }
            match mechanism.answer(&reply.auth_bytes).map_err(|cause| self.peer.rejected(cause))? {
                Some(answer) => message = answer,
                None => {
                    return Ok(u64::try_from(reply.session_lifetime_ms)
                        .ok()
                        .filter(|ms| *ms > 0)
                        .map(Duration::from_millis));
                }
            }
        }
    }

    fn refusal(&self, mechanism: &dyn Mechanism, said: &str) -> Error {
        if !said.contains("Too many connects") {
            return self.peer.rejected(mechanism.explain(said));
        }
        self.peer.dialer.hold_logins();
        Error::Unreachable { place: self.peer.place.clone(), cause: "it limits the rate of new logins".into() }
    }
}
