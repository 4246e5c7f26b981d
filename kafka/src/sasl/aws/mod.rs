//! Amazon MSK's IAM login: a presigned request, in a mechanism of its own or as an OAuth token.

mod chain;
mod context;
mod region;
mod signature;

use std::collections::BTreeMap;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::{Map, Value};

use self::chain::{Chain, Identity};
use super::failure::{Failure, quote};
use super::options::Options;
use super::renewal::Renewed;
use super::{Login, Mechanism, Opening, oauth};
use crate::settings::{Parsed, connection_keys as keys};

const VERSION: &str = "2020_10_22";
const USER_AGENT: &str = concat!("tain/", env!("CARGO_PKG_VERSION"));

/// How the signed request travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Iam {
    Own,
    AsToken,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct IamSettings {
    form: Iam,
    chain: Chain,
    renew_after: f64,
}

impl IamSettings {
    pub fn parse(options: &Options, form: Iam) -> Parsed<Self> {
        if options.text("awsMskRegionProvider").is_some() {
            return Err(
                options.error("awsMskRegionProvider names a Java class, which cannot be loaded; set AWS_REGION")
            );
        }
        Ok(Self { form, chain: Chain::parse(options)?, renew_after: options.values.get(&keys::REFRESH_FACTOR)? })
    }

    pub fn mechanism(&self) -> &'static str {
        if self.form == Iam::Own { "AWS_MSK_IAM" } else { "OAUTHBEARER" }
    }

    pub fn login(self) -> impl Login {
        IamLogin { identity: Renewed::new(self.renew_after), default_region: Renewed::new(1.0), settings: self }
    }
}

#[derive(Debug)]
struct IamLogin {
    settings: IamSettings,
    identity: Renewed<Identity>,
    default_region: Renewed<String>,
}

#[async_trait]
impl Login for IamLogin {
    async fn begin(&self, host: &str) -> Result<Opening, Failure> {
        let IamSettings { form, chain, .. } = &self.settings;
        // For a token Java ignores the broker's name, so there only a name that AWS gave may overrule the default.
        let region = match region::in_host(host).filter(|_| *form == Iam::Own || region::is_amazons(host)) {
            Some(region) => region,
            None => self.default_region.get(|_| chain.default_region(host)).await?,
        };
        let identity = self.identity.get(|_| chain.identity()).await?;
        let signed_host = if *form == Iam::Own { host.to_owned() } else { format!("kafka.{region}.amazonaws.com") };
        let query = signature::presign(&identity.credential, &signed_host, &region, Timestamp::now())
            .map_err(|cause| format!("cannot sign with AWS's credentials: {cause}"))?;
        let mut proofs = Vec::from_iter(query.last().map(|(_, signature)| signature.clone()));
        let first = match form {
            Iam::Own => {
                let fixed = [("version", VERSION), ("host", host), ("user-agent", USER_AGENT)];
                let fields = fixed.into_iter().chain(query.iter().map(|(name, value)| (*name, value.as_str())));
                Value::from(Map::from_iter(fields.map(|(name, value)| (name.to_lowercase(), value.into()))))
                    .to_string()
                    .into()
            }
            Iam::AsToken => {
                let query = signature::encode(&[query, vec![("User-Agent", USER_AGENT.into())]].concat());
                let token = BASE64_URL_SAFE_NO_PAD.encode(format!("https://{signed_host}/?{query}"));
                proofs.push(token.clone());
                oauth::first_message(&token, &BTreeMap::new())
            }
        };
        Ok((Box::new(Verdict { form: *form, identity, region, proofs }), first))
    }

    fn issuer(&self) -> &'static str {
        "source of AWS credentials"
    }

    fn forget(&self) {
        self.identity.forget();
    }
}

struct Verdict {
    form: Iam,
    identity: Identity,
    region: String,
    /// What we sent that would let another log in.
    proofs: Vec<String>,
}

impl Mechanism for Verdict {
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let is_welcome = match self.form {
            Iam::Own => serde_json::from_slice::<Value>(message).is_ok_and(|reply| reply["version"] == VERSION),
            Iam::AsToken => message.is_empty(),
        };
        if is_welcome { Ok(None) } else { Err(self.explain(&String::from_utf8_lossy(message))) }
    }

    fn explain(&self, said: &str) -> String {
        let Self { identity, region, .. } = self;
        format!(
            "the broker rejected the IAM login ({}). It was signed for the region {region} with {}, at {:.0} by this \
             machine's clock",
            quote(said, self.proofs.iter().map(String::as_str).chain(identity.secrets())),
            identity.origin,
            Timestamp::now()
        )
    }
}
