//! Calls between workers: over the REST listener, versioned, and sealed both ways with the generation's key.

mod caller;
mod routes;
mod seal;
mod sessions;

use std::fmt::Display;

use axum::http::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use self::caller::{Caller, KnownSessions};
pub use self::routes::{Directory, Endpoint};
use self::seal::Salt;
use super::rules::{GenerationId, Key, PEER_VERSION};

const PATH: &str = "/tain/v1/peer";
const MEDIA_TYPE: &str = "application/octet-stream";
/// Room for the task configs of a connector with some hundred thousand partitions.
const MAX_BODY_BYTES: usize = 32 << 20;
/// Room for the longest answer of the REST API.
const MAX_REPLY_BYTES: usize = 65 << 20;

const VERSION_HEADER: &str = "tain-peer-version";
const GROUP_HEADER: &str = "tain-group";
const GENERATION_HEADER: &str = "tain-generation";
const SENDER_HEADER: &str = "tain-sender";
const RECIPIENT_HEADER: &str = "tain-recipient";
const SESSION_HEADER: &str = "tain-session";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Append,
    Vote,
    PreVote,
    Snapshot,
    TransferLeader,
    Heartbeat,
    /// The runtime's own.
    Message,
    /// A request that one worker's REST API forwards to another's.
    Rest,
}

impl Route {
    const ALL: [Self; 8] = [
        Self::Append,
        Self::Vote,
        Self::PreVote,
        Self::Snapshot,
        Self::TransferLeader,
        Self::Heartbeat,
        Self::Message,
        Self::Rest,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Vote => "vote",
            Self::PreVote => "pre-vote",
            Self::Snapshot => "snapshot",
            Self::TransferLeader => "transfer-leader",
            Self::Heartbeat => "heartbeat",
            Self::Message => "message",
            Self::Rest => "rest",
        }
    }
}

/// Those who may call each other: the members of one generation of one group.
#[derive(Clone, Debug)]
pub struct Realm {
    /// The id of the Kafka cluster and the name of the members topic.
    pub group: String,
    pub generation: GenerationId,
    pub key: Key,
}

impl Realm {
    fn generation_text(&self) -> String {
        format!("{}/{}", self.generation.cluster, self.generation.number)
    }
}

/// What a call says in the clear, beside its realm.
struct Head<'a> {
    sender: &'a str,
    recipient: &'a str,
    session: Uuid,
    route: Route,
}

impl Head<'_> {
    /// Ties the body to the headers. None of them can hold a newline.
    fn context(&self, realm: &Realm) -> Vec<u8> {
        let (Self { sender, recipient, session, route }, generation) = (self, realm.generation_text());
        format!("{PEER_VERSION}\n{}\n{generation}\n{sender}\n{recipient}\n{session}\n{}\n", realm.group, route.name())
            .into_bytes()
    }
}

/// Ties a reply to its call, so that no other reply can stand in for it.
fn reply_context(call: &Salt, status: StatusCode, session: Uuid) -> Vec<u8> {
    [format!("reply\n{}\n{session}\n", status.as_u16()).as_bytes(), call].concat()
}

/// Why a call was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum CallRefusal {
    #[error("there is no such peer route")]
    UnknownRoute,
    #[error("the call is not sealed")]
    Unsealed,
    #[error("the call is not of peer protocol version {PEER_VERSION}; run the same release of Tain on all workers")]
    WrongVersion,
    #[error("the worker at this address is not in that cluster")]
    OtherGroup,
    #[error("the worker at this address is in another generation")]
    OtherGeneration,
    #[error("the call was meant for another worker than the one at this address")]
    OtherRecipient,
    #[error("the seal is wrong")]
    WrongSeal,
    #[error("the call does not name a current session")]
    UnknownSession,
    #[error("this call from {sender} has been received before")]
    Replay { sender: String },
    #[error("the body is unusable: {0}")]
    Malformed(String),
    #[error("{0}")]
    Failed(String),
}

impl CallRefusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::UnknownRoute => StatusCode::NOT_FOUND,
            Self::Unsealed | Self::WrongSeal | Self::Replay { .. } => StatusCode::FORBIDDEN,
            Self::UnknownSession => StatusCode::PRECONDITION_REQUIRED,
            Self::WrongVersion | Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::OtherGroup | Self::OtherGeneration | Self::OtherRecipient => StatusCode::CONFLICT,
            Self::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    fn failed(error: impl Display) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Decodes a request, has `handle` answer it, and encodes the answer.
pub async fn answer<Q, R, E, F>(body: &[u8], handle: impl FnOnce(Q) -> F) -> Result<Vec<u8>, CallRefusal>
where
    Q: DeserializeOwned,
    R: Serialize,
    E: Display,
    F: Future<Output = Result<R, E>>,
{
    let request = serde_json::from_slice(body).map_err(|error| CallRefusal::Malformed(undecodable(&error)))?;
    serde_json::to_vec(&handle(request).await.map_err(CallRefusal::failed)?).map_err(CallRefusal::failed)
}

/// serde's own message may quote a value, and connector configs hold passwords.
fn undecodable(error: &serde_json::Error) -> String {
    format!("it is not the expected JSON (column {})", error.column())
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn version_2_seals_these_bytes() {
        let generation = GenerationId { cluster: Uuid::from_u128(1), number: 2 };
        let realm = Realm { group: "kafka/topic".into(), generation, key: Key([7; 32]) };
        let head = Head { sender: "a:8083", recipient: "3", session: Uuid::from_u128(4), route: Route::PreVote };
        let sealed = |salt, context: &[u8], body| STANDARD.encode(seal::seal(&realm.key, salt, context, body).unwrap());
        assert_eq!(sealed(&[5; 16], &head.context(&realm), b"{}"), "BQUFBQUFBQUFBQUFBQUFBTlGZURAt0YAfXD98M4mNAUFSw==");
        let context = reply_context(&[5; 16], StatusCode::OK, head.session);
        assert_eq!(sealed(&[6; 16], &context, b"null"), "BgYGBgYGBgYGBgYGBgYGBjDoexAscvZnTyXRog2krsGp8E6s");
    }
}
