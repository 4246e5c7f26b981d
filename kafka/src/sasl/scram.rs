//! The client's side of SCRAM (RFC 5802). Like Kafka, it hashes the password as it is, without SASLprep.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::pkcs5::pbkdf2_hmac;
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::options::Options;
use super::plain::Account;
use super::{Failure, Login, Mechanism, Opening};
use crate::settings::Parsed;

/// Fewer would weaken the proof that we hand out. Kafka stores at most 16,384.
const ITERATIONS: std::ops::RangeInclusive<usize> = 4096..=100_000;
/// No channel binding and no second identity.
const HEADER: &str = "n,,";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hash {
    Sha256,
    Sha512,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ScramAccount {
    hash: Hash,
    pub account: Account,
    /// The account is a delegation token's id and HMAC (KIP-48).
    is_delegated: bool,
}

impl ScramAccount {
    pub fn parse(hash: Hash, options: &Options) -> Parsed<Self> {
        Ok(Self { hash, account: Account::parse(options)?, is_delegated: options.is_on("tokenauth") })
    }

    pub fn mechanism(&self) -> &'static str {
        if self.hash == Hash::Sha256 { "SCRAM-SHA-256" } else { "SCRAM-SHA-512" }
    }
}

#[async_trait]
impl Login for ScramAccount {
    async fn begin(&self, _: &str) -> Result<Opening, Failure> {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let (scram, first) = Scram::start(self.hash, &self.account, self.is_delegated, nonce);
        Ok((Box::new(scram), first.into()))
    }
}

/// An exchange whose first message is out.
struct Scram {
    digest: MessageDigest,
    account: Account,
    nonce: String,
    first: String,
    /// Known once we have sent ours.
    brokers_proof: Option<String>,
}

impl Mechanism for Scram {
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let message = String::from_utf8_lossy(message);
        match &self.brokers_proof {
            None => {
                let (ours, theirs) = self.prove(&message)?;
                self.brokers_proof = Some(theirs);
                Ok(Some(ours.into()))
            }
            Some(expected) if message.split(',').next() == Some(expected) => Ok(None),
            Some(_) => Err("the broker could not prove that it knows the SCRAM password".into()),
        }
    }

    fn explain(&self, said: &str) -> String {
        self.account.explain(said)
    }
}

impl Scram {
    fn start(hash: Hash, account: &Account, delegated: bool, nonce: String) -> (Self, String) {
        let digest = if hash == Hash::Sha256 { MessageDigest::sha256() } else { MessageDigest::sha512() };
        let name = account.username.reveal().replace('=', "=3D").replace(',', "=2C");
        let first = format!("n={name},r={nonce}{}", if delegated { ",tokenauth=true" } else { "" });
        let message = format!("{HEADER}{first}");
        (Self { digest, account: account.clone(), nonce, first, brokers_proof: None }, message)
    }

    /// Our proof, and the one with which the broker must answer.
    fn prove(&self, challenge: &str) -> Result<(String, String), String> {
        let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce));
        let salt = field("s=").and_then(|salt| BASE64_STANDARD.decode(salt).ok());
        let iterations = field("i=").and_then(|count| count.parse().ok()).filter(|count| ITERATIONS.contains(count));
        let (Some(nonce), Some(salt), Some(iterations)) = (nonce, salt, iterations) else {
            return Err("the broker's SCRAM challenge has a wrong nonce, salt or iteration count".into());
        };
        let last = format!("c={},r={nonce}", BASE64_STANDARD.encode(HEADER));
        let transcript = format!("{},{challenge},{last}", self.first);
        let proofs = self.proofs(&salt, iterations, &transcript).map_err(|cause| cause.to_string())?;
        let [ours, theirs] = proofs.map(|proof| BASE64_STANDARD.encode(proof));
        Ok((format!("{last},p={ours}"), format!("v={theirs}")))
    }

    fn proofs(&self, salt: &[u8], iterations: usize, transcript: &str) -> Result<[Vec<u8>; 2], ErrorStack> {
        let hmac =
            |key: &[u8], text: &str| Signer::new(self.digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(text.as_bytes());
        let mut salted = vec![0; self.digest.size()];
        pbkdf2_hmac(self.account.password.reveal().as_bytes(), salt, iterations, self.digest, &mut salted)?;
        let client_key = hmac(&salted, "Client Key")?;
        let signature = hmac(&hash(self.digest, &client_key)?, transcript)?;
        let ours = client_key.iter().zip(signature).map(|(key, signature)| key ^ signature).collect();
        Ok([ours, hmac(&hmac(&salted, "Server Key")?, transcript)?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Secret;

    fn account(username: &str) -> Account {
        Account { username: Secret::new(username), password: Secret::new("pencil") }
    }

    #[test]
    fn a_name_is_escaped_and_a_token_is_marked() {
        assert_eq!(
            Scram::start(Hash::Sha512, &account("a=b,c"), true, "x".into()).1,
            "n,,n=a=3Db=2Cc,r=x,tokenauth=true"
        );
    }

    #[test]
    fn a_broker_that_does_not_know_the_password_is_refused() {
        let verdict = |proof: &[u8]| {
            let scram = Scram::start(Hash::Sha256, &account("user"), false, "ours".into()).0;
            Scram { brokers_proof: Some("v=right".into()), ..scram }.answer(proof)
        };
        assert_eq!(verdict(b"v=right"), Ok(None));
        for wrong in [&b"v=wrong"[..], b"", b"e=other-error"] {
            assert!(verdict(wrong).is_err());
        }
    }

    #[test]
    fn a_challenge_must_extend_our_nonce_and_ask_for_sane_work() {
        let account = account("user");
        let (scram, _) = Scram::start(Hash::Sha256, &account, false, "ours".into());
        assert!(scram.prove("r=ours+theirs,s=c2FsdA==,i=4096").unwrap().0.starts_with("c=biws,r=ours+theirs,p="));
        for bad in [
            "r=theirs,s=c2FsdA==,i=4096",
            "r=ours,s=c2FsdA==,i=1",
            "r=ours,s=c2FsdA==,i=999999999",
            "r=ours,s=!,i=4096",
            "",
        ] {
            assert!(scram.prove(bad).is_err(), "{bad}");
        }
    }
}
