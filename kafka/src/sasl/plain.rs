//! PLAIN (RFC 4616).

use async_trait::async_trait;

use super::failure::{Failure, quote};
use super::options::Options;
use super::{Login, Mechanism, Opening};
use crate::settings::{Parsed, Secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Account {
    /// Hidden too, since it is half of an API key, or a whole token.
    pub username: Secret,
    pub password: Secret,
}

impl Account {
    pub fn parse(options: &Options) -> Parsed<Self> {
        let option = |name| {
            let value = options.all.get(name).filter(|value| !value.is_empty() && !value.contains('\0'));
            value.map(|value| Secret::new(value)).ok_or_else(|| options.lacks(&format!("usable {name}")))
        };
        Ok(Self { username: option("username")?, password: option("password")? })
    }
}

#[async_trait]
impl Login for Account {
    async fn begin(&self, _: &str) -> Result<Opening, Failure> {
        Ok((Box::new(self.clone()), format!("\0{}\0{}", self.username.reveal(), self.password.reveal()).into()))
    }
}

impl Mechanism for Account {
    fn answer(&mut self, _: &[u8]) -> Result<Option<Vec<u8>>, String> {
        Ok(None)
    }

    fn explain(&self, said: &str) -> String {
        let said = quote(said, [self.password.reveal()]);
        format!("the broker rejected the user name or password in sasl.jaas.config ({said})")
    }
}
