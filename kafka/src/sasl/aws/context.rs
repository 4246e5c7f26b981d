//! Lends reqsign our files, our HTTP client and OpenSSL.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use openssl::hash::MessageDigest;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};

use super::signature::hmac;
use crate::sasl::failure::{Failure, quote};
use crate::sasl::http::{Http, Issuer};
use crate::sasl::local::{read_text, variable};

/// For a profile's `credential_process`.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(super) struct Machine {
    http: Http,
    /// Reqsign does not always pass on why a call failed.
    last_failure: Arc<Mutex<Option<Failure>>>,
}

impl Machine {
    pub fn new(http: &Http) -> Self {
        Self { http: http.clone(), last_failure: Arc::default() }
    }

    pub fn context(&self) -> Context {
        // Manifests often leave a variable empty, and AWS's clients take that as unset.
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let envs = names.filter_map(|name| variable(&name).map(|value| (name, value))).collect();
        let variables = StaticEnv { home_dir: std::env::home_dir(), envs };
        let context = Context::new().with_env(variables).with_file_read(self.clone()).with_http_send(self.clone());
        context.with_command_execute(self.clone()).with_crypto(self.clone())
    }

    pub fn explain<'a>(&self, error: &Error, secrets: impl IntoIterator<Item = &'a str>) -> Failure {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = quote(&Vec::from_iter(causes.map(ToString::to_string)).join(": "), secrets);
        match self.last_failure.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(failure) => failure,
            None if error.is_retryable() => Failure::Unreachable { issuer: "source of AWS credentials".into(), cause },
            None => Failure::Lasting(cause),
        }
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        // Only the services of an instance and of a container speak plain HTTP.
        let issuer =
            if request.uri().scheme_str() == Some("http") { Issuer::MetadataService } else { Issuer::TokenEndpoint };
        let outcome = self.http.send(issuer, |_| request.try_into()).await;
        *self.last_failure.lock().unwrap_or_else(PoisonError::into_inner) = outcome.as_ref().err().cloned();
        outcome.map(|(_, reply)| reply).map_err(|failure| Error::unexpected(failure.to_string()))
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        if let Err(cause) = std::fs::metadata(path) {
            return Err(Error::unexpected(format!("cannot read {path}")).with_source(cause));
        }
        let text = read_text(Path::new(path)).map_err(Error::unexpected)?;
        // In AWS's config and credentials files a comment may follow a value, which reqsign would take for part of it.
        let has_profiles = text.lines().any(|line| line.starts_with('['));
        let end = |line: &str| {
            [" #", " ;", "\t#", "\t;"].iter().filter_map(|mark| line.find(mark)).min().filter(|_| has_profiles)
        };
        Ok(Vec::from_iter(text.lines().map(|line| &line[..end(line).unwrap_or(line.len())])).join("\n").into())
    }
}

impl CommandExecute for Machine {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        let output = command.args(arguments).stdin(std::process::Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(COMMAND_TIMEOUT, output).await.map_err(std::io::Error::from).flatten();
        let output = output.map_err(|cause| Error::unexpected(format!("cannot run {program}: {cause}")))?;
        // What it says of its failure may hold anything.
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: Vec::new() })
    }
}

impl CryptoProvider for Machine {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized_hmac(MessageDigest::sha1(), key, input)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized_hmac(MessageDigest::sha256(), key, input)
    }
}

fn sized_hmac<const N: usize>(digest: MessageDigest, key: &[u8], input: &[u8]) -> Result<[u8; N]> {
    let mac = hmac(digest, key, input).ok().and_then(|mac| mac.try_into().ok());
    mac.ok_or_else(|| Error::unexpected("OpenSSL computes no HMAC"))
}
