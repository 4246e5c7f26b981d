//! Kerberos, with no system library. Each cluster has its own principal, tickets and realm.

mod config;
mod gssapi;
mod kdc;
mod tickets;

use std::path::PathBuf;
use std::sync::Arc;

use self::kdc::Kdc;
use self::tickets::Tickets;
use super::Login;
use super::options::{Options, in_jaas};
use crate::settings::{Parsed, connection_keys as keys};

/// As `Krb5LoginModule`'s options give them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct KerberosSettings {
    service: String,
    /// Its realm may be left out.
    principal: Option<String>,
    /// It is tried before the keytab.
    cache: Option<Place>,
    keytab: Option<Place>,
    renew_after: f64,
}

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Named(PathBuf),
    Default,
}

impl KerberosSettings {
    pub fn parse(options: &Options) -> Parsed<Self> {
        let values = options.values;
        let place = |switch, name| {
            options.is_on(switch).then(|| options.text(name).map_or(Place::Default, |it| Place::Named(it.into())))
        };
        let (cache, keytab) = (place("useTicketCache", "ticketCache"), place("useKeyTab", "keyTab"));
        if cache.is_none() && keytab.is_none() {
            return Err(options.lacks("option useKeyTab=true or useTicketCache=true"));
        }
        if keytab.is_some() && options.text("principal").is_none() {
            return Err(options.lacks("principal for its keytab"));
        }
        let service = match (values.text(&keys::KERBEROS_SERVICE), options.text("serviceName")) {
            (Some(name), Some(other)) if name != other => Err("differs from the JAAS option serviceName"),
            (name, other) => name.or(other).ok_or("must be set, usually to kafka"),
        };
        Ok(Self {
            service: service.map_err(|reason| values.error(&keys::KERBEROS_SERVICE, reason))?.into(),
            principal: options.owned("principal"),
            cache,
            keytab,
            renew_after: values.get(&keys::KERBEROS_RENEW_FACTOR)?.clamp(0.1, 0.95),
        })
    }

    /// A ticket cache may be filled later.
    pub fn check_files(&self) -> Parsed<()> {
        let kdc = Kdc::from_files().map_err(in_jaas)?;
        match (&self.keytab, &self.principal, &self.cache) {
            (Some(keytab), Some(principal), None) => kdc.keys(keytab, principal).map(drop).map_err(in_jaas),
            _ => Ok(()),
        }
    }

    pub fn login(self) -> Arc<dyn Login> {
        Tickets::new(self)
    }
}
