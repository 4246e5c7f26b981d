//! SASL from Java's `sasl.*` keys.
//!
//! [`Sasl`] is what the user has set. A [`Login`] fetches and keeps the credentials that it names, and a [`Mechanism`]
//! is the messages of one login with them.

mod aws;
mod failure;
mod handler;
mod http;
mod kerberos;
mod local;
mod oauth;
mod options;
mod plain;
mod renewal;
mod scram;

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use async_trait::async_trait;

use self::aws::{Iam, IamSettings};
pub(crate) use self::failure::Failure;
use self::handler::Handler;
use self::kerberos::KerberosSettings;
pub use self::oauth::BearerTokens;
use self::oauth::OAuthSettings;
use self::options::Options;
use self::plain::Account;
use self::scram::{Hash, ScramAccount};
use crate::settings::{Parsed, Values, connection_keys as keys};

/// One login's messages, with no I/O.
pub(crate) trait Mechanism: Send {
    /// Our answer to the broker's message, or `None` once we are logged in.
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String>;

    /// What the broker's refusal means for the user.
    fn explain(&self, said: &str) -> String;
}

/// A mechanism, and our first message in it.
pub(crate) type Opening = (Box<dyn Mechanism>, Vec<u8>);

#[async_trait]
pub(crate) trait Login: Debug + Send + Sync {
    /// `host` is the broker's name, as it was dialled.
    async fn begin(&self, host: &str) -> Result<Opening, Failure>;

    /// Whom [`Self::begin`] may be waiting for.
    fn issuer(&self) -> &'static str {
        "issuer of credentials"
    }

    /// A broker has refused the credentials, which their issuer may have revoked.
    fn forget(&self) {}
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sasl(Kind);

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Plain(Account),
    Scram(ScramAccount),
    OAuth(Box<OAuthSettings>),
    Iam(Box<IamSettings>),
    Kerberos(Box<KerberosSettings>),
}

impl Sasl {
    pub(crate) fn parse(values: Values) -> Parsed<Self> {
        let passwords = || Options::of(values, &["PlainLoginModule", "ScramLoginModule"]);
        let mechanism = values.text(&keys::MECHANISM).map(str::to_ascii_uppercase);
        let kind = match mechanism.as_deref() {
            Some("PLAIN") => Kind::Plain(Account::parse(&passwords()?)?),
            Some("SCRAM-SHA-256") => Kind::Scram(ScramAccount::parse(Hash::Sha256, &passwords()?)?),
            Some("SCRAM-SHA-512") => Kind::Scram(ScramAccount::parse(Hash::Sha512, &passwords()?)?),
            Some("OAUTHBEARER") => {
                let options = Options::of(values, &["OAuthBearerLoginModule", "IAMLoginModule"])?;
                match Handler::of(values)? {
                    Handler::Aws => Kind::Iam(IamSettings::parse(&options, Iam::AsToken)?.into()),
                    handler => Kind::OAuth(OAuthSettings::parse(handler, &options)?.into()),
                }
            }
            Some("AWS_MSK_IAM") => {
                Kind::Iam(IamSettings::parse(&Options::of(values, &["IAMLoginModule"])?, Iam::Own)?.into())
            }
            Some("GSSAPI") | None => {
                let settings = Options::of(values, &["Krb5LoginModule"]).and_then(|it| KerberosSettings::parse(&it));
                let unset =
                    |error| values.error(&keys::MECHANISM, format!("when unset it means Kerberos, and then {error}"));
                Kind::Kerberos(settings.map_err(|error| if mechanism.is_none() { unset(error) } else { error })?.into())
            }
            Some(_) => {
                let offered = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, GSSAPI or AWS_MSK_IAM";
                return Err(values.error(&keys::MECHANISM, format!("this mechanism is not supported; use {offered}")));
            }
        };
        // A class that is not built in would have done something that we do not.
        Handler::of(values)?;
        Ok(Self(kind))
    }

    pub(crate) fn mechanism(&self) -> &'static str {
        match &self.0 {
            Kind::Plain(_) => "PLAIN",
            Kind::Scram(account) => account.mechanism(),
            Kind::OAuth(_) => "OAUTHBEARER",
            Kind::Iam(settings) => settings.mechanism(),
            Kind::Kerberos(_) => "GSSAPI",
        }
    }

    /// The user name and the password, for a service beside the cluster that takes the same.
    pub fn password(&self) -> Option<(String, String)> {
        let (Kind::Plain(account) | Kind::Scram(ScramAccount { account, .. })) = &self.0 else { return None };
        Some((account.username.reveal().to_owned(), account.password.reveal().to_owned()))
    }

    /// The same for tokens.
    pub fn bearer_tokens(&self) -> Option<BearerTokens> {
        if let Kind::OAuth(settings) = &self.0 { Some(BearerTokens::new((**settings).clone())) } else { None }
    }

    /// Opens the files that the settings name, as a login would.
    pub(crate) fn check_files(&self) -> Parsed<()> {
        match &self.0 {
            Kind::OAuth(settings) => settings.check_files(),
            Kind::Kerberos(settings) => settings.check_files(),
            Kind::Plain(_) | Kind::Scram(_) | Kind::Iam(_) => Ok(()),
        }
    }

    /// A worker has dozens of clients for a cluster. Those with equal settings share their credentials, since issuers
    /// limit how often they are asked.
    pub(crate) fn login(&self) -> Arc<dyn Login> {
        static IN_USE: Mutex<Vec<(Kind, Weak<dyn Login>)>> = Mutex::new(Vec::new());
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|(_, login)| login.strong_count() > 0);
        in_use.iter().filter(|(kind, _)| *kind == self.0).find_map(|(_, login)| login.upgrade()).unwrap_or_else(|| {
            let login: Arc<dyn Login> = match self.0.clone() {
                Kind::Plain(account) => Arc::new(account),
                Kind::Scram(account) => Arc::new(account),
                Kind::OAuth(settings) => Arc::new(settings.login()),
                Kind::Iam(settings) => Arc::new(settings.login()),
                Kind::Kerberos(settings) => settings.login(),
            };
            in_use.push((self.0.clone(), Arc::downgrade(&login)));
            login
        })
    }
}

#[cfg(test)]
mod tests;
