//! Cloud logins and Kerberos. Every service that issues a credential here is on loopback.

mod aws;
mod cloud_broker;
mod entra;
mod google;
mod grants;
mod kerberos;

use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openssl::bn::BigNum;
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::pkey::Id;
use openssl::sign::Verifier;
use openssl::x509::X509;
use serde_json::{Value, json};

use super::broker::OAUTH_MODULE;
use super::service::{Call, Service};
use super::*;

/// Of a credential that is to expire during a test.
const BRIEF: Duration = Duration::from_secs(8);
const AN_HOUR: Duration = Duration::from_secs(3600);

/// A cluster, and what a process needs to log in to it.
#[derive(Clone)]
struct Client<'a> {
    cluster: &'a Cluster,
    settings: Properties,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Client<'a> {
    fn new(cluster: &'a Cluster, listener: &str, mechanism: &str) -> Self {
        let settings = Properties::new()
            .with("bootstrap.servers", cluster.listener(listener))
            .with("security.protocol", "SASL_PLAINTEXT")
            .with("sasl.mechanism", mechanism)
            .with("sasl.login.refresh.window.factor", 0.5);
        Self { cluster, settings, variables: Vec::new() }
    }

    /// Of the broker that takes unsigned tokens.
    fn with_token(handler: &str, options: &str) -> Self {
        Self::new(broker(), "OAUTH", "OAUTHBEARER").handled_by(handler).jaas(OAUTH_MODULE, options)
    }

    fn handled_by(self, class: &str) -> Self {
        self.with("sasl.login.callback.handler.class", class)
    }

    fn jaas(self, module: &str, options: &str) -> Self {
        self.with("sasl.jaas.config", format!("{module} required {options};"))
    }

    fn with(self, key: &str, value: impl Display) -> Self {
        Self { settings: self.settings.with(key, value), ..self }
    }

    fn variable(mut self, name: &'static str, value: impl Display) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    fn adjust<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("TAIN_LOG", "debug").envs(self.variables.clone())
    }

    /// Into the cluster of `target`, in a process that has the variables of both.
    fn mirror_to(&self, target: &Self) -> Mirror<'a> {
        let flow = Flow::between(self.cluster, target.cluster);
        let topic = flow.topic("busy", 3, &[]);
        let ours = self.settings.iter().map(|(key, value)| (flow.source_key(key), value));
        let sides = ours.chain(target.settings.iter().map(|(key, value)| (flow.target_key(key), value)));
        let tain =
            Tain.mirror_with(&flow.settings().with_all(sides), |command| _ = self.adjust(target.adjust(command)));
        Mirror { traffic: Traffic::start(flow.source, &topic), copy: flow.remote(&topic), flow, tain }
    }

    /// Mirrors steady traffic until `issued` shows that the first credential has expired, and beyond.
    fn assert_mirrors_across_expiry(&self, issued: impl Fn() -> usize) {
        let (before, mirror) = (issued(), self.mirror_to(self));
        mirror.assert_exact_beyond("a fourth credential", || issued() >= before + 4);
    }

    /// `wrapper` is a program that runs Tain, with its arguments.
    fn check_under(&self, wrapper: &[&str]) -> Output {
        let flow = Flow::between(self.cluster, self.cluster);
        let file = scratch_file("mm2.properties", secured(&flow, &self.settings).to_string());
        let (plain, mut command) = (tain(&[]), Command::new("env"));
        command.args(wrapper).arg(plain.get_program()).arg("check").arg(file);
        for (name, value) in plain.get_envs() {
            _ = match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let checked = run(self.adjust(&mut command));
        assert_no_secret(&format!("{}{}", checked.stdout, checked.stderr));
        checked
    }

    #[track_caller]
    fn assert_logs_in(&self) {
        let checked = self.check_under(&[]);
        assert_eq!(checked.code, 0, "{}", errors_in(&checked));
    }

    #[track_caller]
    fn assert_refused(&self, words: &[&str]) {
        assert_names(&self.check_under(&[]), words);
    }

    #[track_caller]
    fn assert_refused_an_hour_ahead(&self, words: &[&str]) {
        assert_names(&self.check_under(&["FAKETIME_DONT_FAKE_MONOTONIC=1", "faketime", "-m", "-f", "+1h"]), words);
    }

    /// With the handler's own jar.
    fn log_in_with_java(&self, properties: &[String]) -> Output {
        let mut java = Jars::LoginHandlers.command(Jvm::Frugal, "warn");
        java.args(properties).arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/LogIn.java"));
        run(self.adjust(java.arg(scratch_file("client.properties", self.settings.to_string()))))
    }

    /// It shows that the stand-ins speak as the real services do.
    #[track_caller]
    fn assert_java_logs_in(&self) {
        assert_eq!(self.log_in_with_java(&[]).success().trim(), self.cluster.cluster_id());
    }
}

struct Mirror<'a> {
    flow: Flow<'a>,
    copy: String,
    traffic: Traffic,
    tain: Worker,
}

impl Mirror<'_> {
    fn wait_until_flowing(&self) {
        self.traffic.wait_until_flowing(self.flow.target, &self.copy);
    }

    fn assert_exact_beyond(self, what: &str, has_come: impl Fn() -> bool) -> Worker {
        self.wait_until_flowing();
        wait_until(what, has_come);
        self.wait_until_flowing();
        self.traffic.stop().assert_copied_exactly(self.flow.target, &self.copy);
        assert_eq!(self.tain.terminate(), 0);
        // The other client writes that topic.
        self.flow.target.wait_for_records(&format!("mm2-offsets.{}.internal", self.flow.source_alias), 1);
        assert_no_secret(&self.tain.log());
        self.tain
    }
}

fn errors_in(checked: &Output) -> String {
    Vec::from_iter(checked.stdout.lines().filter(|line| line.starts_with("error"))).join("\n")
}

#[track_caller]
fn assert_names(checked: &Output, words: &[&str]) {
    let errors = errors_in(checked);
    let is_named = errors.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(checked.code != 0 && is_named, "no {words:?} in:\n{errors}");
}

/// The header and the claims of a JWT, if the key of that certificate has signed it.
fn verified(jwt: &str, certificate: &str) -> Option<[Value; 2]> {
    let key = X509::from_pem(&std::fs::read(pki::path(certificate)).unwrap()).unwrap().public_key().unwrap();
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, signature) = jwt.rsplit_once('.')?;
    let mut signature = decode(signature)?;
    if key.id() == Id::EC {
        let [r, s] = <[_; 2]>::from(signature.split_at_checked(32)?).map(|half| BigNum::from_slice(half).unwrap());
        signature = EcdsaSig::from_private_components(r, s).unwrap().to_der().unwrap();
    }
    let mut verifier = Verifier::new(MessageDigest::sha256(), &key).unwrap();
    verifier.verify_oneshot(&signature, signed.as_bytes()).ok().filter(|is_genuine| *is_genuine)?;
    let [header, claims] =
        <[_; 2]>::from(signed.split_once('.')?).map(|it| serde_json::from_slice::<Value>(&decode(it)?).ok());
    Some([header?, claims.filter(|it| it["exp"].as_u64() > Some(issuer::expiry(Duration::ZERO)))?])
}
