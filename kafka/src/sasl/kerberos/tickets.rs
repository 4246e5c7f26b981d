//! Keeps one principal's tickets fresh.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::kdc::{Kdc, Ticket, name};
use super::{KerberosSettings, Place, gssapi};
use crate::sasl::renewal::Renewed;
use crate::sasl::{Failure, Login, Opening};

type ByHost = HashMap<String, Arc<Renewed<Ticket>>>;

#[derive(Debug)]
pub(super) struct Tickets {
    settings: KerberosSettings,
    granting: Renewed<Ticket>,
    by_host: Mutex<ByHost>,
    renewing: Once,
    this: Weak<Self>,
}

#[async_trait]
impl Login for Tickets {
    async fn begin(&self, host: &str) -> Result<Opening, Failure> {
        let KerberosSettings { service, renew_after, .. } = &self.settings;
        let renewed = self.by_host().entry(host.into()).or_insert_with(|| Renewed::new(*renew_after).into()).clone();
        let fetch = |_| async {
            let ticket = Kdc::from_files()?.for_service(&self.granting_ticket().await?, service, host).await?;
            Ok(with_lifetime(ticket))
        };
        let ticket = renewed.get(fetch).await?;
        if self.settings.cache.is_some() {
            self.renewing.call_once(|| drop(tokio::spawn(keep_renewed(self.this.clone()))));
        }
        Ok(gssapi::begin(&ticket)?)
    }

    fn issuer(&self) -> &'static str {
        "KDC"
    }

    /// A broker that was given a new key takes only new tickets.
    fn forget(&self) {
        self.by_host().values().for_each(|ticket| ticket.forget());
    }
}

impl Tickets {
    pub fn new(settings: KerberosSettings) -> Arc<Self> {
        let (granting, by_host) = (Renewed::new(settings.renew_after), Mutex::default());
        Arc::new_cyclic(|this| Self { settings, granting, by_host, renewing: Once::new(), this: this.clone() })
    }

    fn by_host(&self) -> MutexGuard<'_, ByHost> {
        self.by_host.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn granting_ticket(&self) -> Result<Ticket, Failure> {
        let KerberosSettings { cache, keytab, principal, .. } = &self.settings;
        let fetch = |held| async {
            let kdc = Kdc::from_files()?;
            let cached = match cache {
                Some(cache) => self.of_cache(&kdc, cache, held).await,
                None => Err(Failure::Lasting("there is no ticket cache".into())),
            };
            match (cached, keytab.as_ref().zip(principal.as_ref())) {
                (Err(_), Some((keytab, principal))) => {
                    kdc.log_in(kdc.keys(keytab, principal)?).await.map(with_lifetime)
                }
                (cached, _) => cached,
            }
        };
        self.granting.get(fetch).await
    }

    /// A later ticket in the cache wins over renewing the one that we hold.
    async fn of_cache(&self, kdc: &Kdc, cache: &Place, held: Option<Ticket>) -> Result<(Ticket, Duration), Failure> {
        let left = |ticket: &Ticket| ticket.end_time.duration_since(SystemTime::now()).ok();
        // Another user's `kinit` must not change who a running mirror is.
        let principal = self.settings.principal.clone().or(held.as_ref().map(|held| name(&held.client)));
        let cached = kdc.cached(cache, principal.as_deref());
        let is_latest = |held: &Ticket| cached.as_ref().ok().is_none_or(|(other, _)| other.end_time <= held.end_time);
        if let Some(held) = held.filter(|held| is_latest(held) && left(held).is_some()) {
            if held.renew_till.is_none_or(|limit| limit <= held.end_time) {
                return Err(Failure::Lasting("the Kerberos ticket cannot be renewed any further; run kinit".into()));
            }
            return kdc.renew(&held).await.map(with_lifetime);
        }
        let (ticket, path) = cached?;
        let lifetime = left(&ticket).ok_or(format!("the ticket in {} has expired; run kinit", path.display()))?;
        Ok((ticket, lifetime))
    }
}

/// Of a ticket that has just been issued, by the KDC's clock alone.
fn with_lifetime(ticket: Ticket) -> (Ticket, Duration) {
    let lifetime = ticket.end_time.duration_since(ticket.start_time).unwrap_or_default();
    (ticket, lifetime)
}

/// A ticket can be renewed only while it is valid, and open connections may need no login for days.
async fn keep_renewed(tickets: Weak<Tickets>) {
    let mut is_failing = false;
    while let Some(alive) = tickets.upgrade() {
        let outcome = alive.granting_ticket().await;
        if let (Err(failure), false) = (&outcome, is_failing) {
            tracing::warn!("new connections will fail: {failure}");
        }
        is_failing = outcome.is_err();
        let due = alive.granting.due().await;
        drop(alive);
        tokio::time::sleep_until(due).await;
    }
}
