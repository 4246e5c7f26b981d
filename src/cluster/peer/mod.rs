//! Calls between workers: JSON over the REST listener, versioned, and signed both ways.

mod caller;
mod routes;

use std::fmt::Display;

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::caller::Caller;
pub use self::routes::{Directory, Endpoint};
use super::rules::{GenerationId, Key};

const PATH: &str = "/tain/v1/peer";
const VERSION: &str = "1";
/// Room for the task configs of a connector with some hundred thousand partitions.
const MAX_BODY_BYTES: usize = 32 << 20;

const VERSION_HEADER: &str = "tain-peer-version";
const GROUP_HEADER: &str = "tain-group";
const GENERATION_HEADER: &str = "tain-generation";
const RECIPIENT_HEADER: &str = "tain-recipient";
const SIGNATURE_HEADER: &str = "tain-signature";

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
}

impl Route {
    const ALL: [Self; 7] =
        [Self::Append, Self::Vote, Self::PreVote, Self::Snapshot, Self::TransferLeader, Self::Heartbeat, Self::Message];

    fn name(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Vote => "vote",
            Self::PreVote => "pre-vote",
            Self::Snapshot => "snapshot",
            Self::TransferLeader => "transfer-leader",
            Self::Heartbeat => "heartbeat",
            Self::Message => "message",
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

    fn sign_request(&self, recipient: &str, route: Route, body: &[u8]) -> Result<String, ErrorStack> {
        self.sign(&[VERSION, &self.group, &self.generation_text(), recipient, route.name()], body)
    }

    /// Ties the reply to its request, so that no other reply can stand in for it.
    fn sign_reply(&self, request_signature: &str, body: &[u8]) -> Result<String, ErrorStack> {
        self.sign(&["reply", request_signature], body)
    }

    fn sign(&self, lines: &[&str], body: &[u8]) -> Result<String, ErrorStack> {
        let key = PKey::hmac(&self.key.0)?;
        let mut signer = Signer::new(MessageDigest::sha256(), &key)?;
        for line in lines {
            signer.update(line.as_bytes())?;
            signer.update(b"\n")?;
        }
        signer.update(body)?;
        Ok(STANDARD.encode(signer.sign_to_vec()?))
    }
}

fn same_signature(ours: &str, theirs: &[u8]) -> bool {
    ours.len() == theirs.len() && openssl::memcmp::eq(ours.as_bytes(), theirs)
}

/// Why a call was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such peer route")]
    UnknownRoute,
    #[error("the call is not signed")]
    Unsigned,
    #[error("the call is not of peer protocol version {VERSION}; run the same release of Tain on all workers")]
    WrongVersion,
    #[error("the worker at this address is not in that cluster")]
    OtherGroup,
    #[error("the worker at this address is in another generation")]
    OtherGeneration,
    #[error("the call was meant for another worker than the one at this address")]
    OtherRecipient,
    #[error("the signature is wrong")]
    WrongSignature,
    #[error("the body is unusable: {0}")]
    Malformed(String),
    #[error("{0}")]
    Failed(String),
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::UnknownRoute => StatusCode::NOT_FOUND,
            Self::Unsigned | Self::WrongSignature => StatusCode::FORBIDDEN,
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
pub async fn answer<Q, R, E, F>(body: &[u8], handle: impl FnOnce(Q) -> F) -> Result<Vec<u8>, Refusal>
where
    Q: DeserializeOwned,
    R: Serialize,
    E: Display,
    F: Future<Output = Result<R, E>>,
{
    let request = serde_json::from_slice(body).map_err(|error| Refusal::Malformed(undecodable(&error)))?;
    serde_json::to_vec(&handle(request).await.map_err(Refusal::failed)?).map_err(Refusal::failed)
}

/// serde's own message may quote a value, and connector configs hold passwords.
fn undecodable(error: &serde_json::Error) -> String {
    format!("it is not the expected JSON (column {})", error.column())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_signs_these_bytes() {
        let generation = GenerationId { cluster: uuid::Uuid::from_u128(1), number: 2 };
        let realm = Realm { group: "kafka/topic".into(), generation, key: Key([7; 32]) };
        let request = realm.sign_request("3", Route::PreVote, b"{}").unwrap();
        assert_eq!(request, "QzF9bfLfUR/2CozXR++Eef4dN2N0UsyhH7e8NiipgCk=");
        assert_eq!(realm.sign_reply(&request, b"null").unwrap(), "LQujN6FpyIzI90V8Xs2m6+BCsjtLYpH/nq8GA+5xnkM=");
    }
}
