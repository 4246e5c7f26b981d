//! The messages of one login, whatever the mechanism, with no I/O.

use super::scram::Scram;
use super::{Sasl, Token};

/// What the broker's next message should be.
pub(crate) enum Conversation<'a> {
    Acceptance,
    ScramChallenge(Scram<'a>),
    ScramProof(String),
    /// Nothing, or else why it refuses the token.
    TokenVerdict,
}

impl<'a> Conversation<'a> {
    /// Also gives our first message.
    pub fn start(sasl: &'a Sasl, token: Option<&Token>) -> (Self, String) {
        match sasl {
            Sasl::Plain(account) => {
                (Self::Acceptance, format!("\0{}\0{}", account.username.reveal(), account.password.reveal()))
            }
            Sasl::Scram { hash, account, delegated } => {
                let (scram, first) =
                    Scram::start(*hash, account, *delegated, uuid::Uuid::new_v4().simple().to_string());
                (Self::ScramChallenge(scram), first)
            }
            // RFC 7628, with Kafka's extensions (KIP-342) as further pairs.
            Sasl::OAuth(oauth) => {
                let token = token.map_or("", |token| token.text.reveal());
                let extensions: String =
                    oauth.extensions.iter().map(|(key, value)| format!("{key}={value}\x01")).collect();
                (Self::TokenVerdict, format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01"))
            }
        }
    }

    /// Our answer to the broker's message, or `None` once we are logged in.
    pub fn answer(&mut self, message: &[u8]) -> Result<Option<String>, String> {
        let message = String::from_utf8_lossy(message);
        match self {
            Self::ScramChallenge(scram) => {
                let (ours, theirs) = scram.prove(&message)?;
                *self = Self::ScramProof(theirs);
                Ok(Some(ours))
            }
            Self::ScramProof(expected) if message.split(',').next() != Some(expected) => {
                Err("the broker could not prove that it knows the SCRAM password".into())
            }
            Self::TokenVerdict if !message.is_empty() => Err(format!("the broker rejected the OAuth token: {message}")),
            Self::Acceptance | Self::ScramProof(_) | Self::TokenVerdict => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_that_does_not_know_the_password_is_refused() {
        assert_eq!(Conversation::ScramProof("v=right".into()).answer(b"v=right"), Ok(None));
        for wrong in [&b"v=wrong"[..], b"", b"e=other-error"] {
            assert!(Conversation::ScramProof("v=right".into()).answer(wrong).is_err());
        }
    }
}
