//! A cluster: finds its brokers and connects to them.

mod leader_epochs;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use self::leader_epochs::LeaderEpochs;
use crate::connection::{Dialer, Pool, first_success};
use crate::liveness::Liveness;
use crate::trouble::Trouble;
use crate::{BrokerId, ClientSettings, Connection, Error, ErrorCode, Metadata, Result};

/// Asking one broker keeps answers from going back in time. Moving on now and then escapes one that
/// is cut off from its cluster.
const LOYALTY: Duration = Duration::from_secs(60);

/// Cheap to clone. Clones share their connections, and none is made before it is needed.
#[derive(Clone, Debug)]
pub struct Client(Arc<ClientState>);

#[derive(Debug)]
struct ClientState {
    liveness: Arc<Liveness>,
    pool: Pool,
    known: Mutex<Known>,
    trouble: Trouble,
}

/// What the latest metadata said.
#[derive(Debug, Default)]
struct Known {
    cluster_id: Option<String>,
    addresses: BTreeMap<BrokerId, String>,
    /// The address that answers whatever any broker can, and since when.
    contact: Option<(String, Instant)>,
    leader_epochs: LeaderEpochs,
}

impl Known {
    fn forget_brokers(&mut self) {
        self.addresses.clear();
        self.contact = None;
    }
}

impl Client {
    /// `alias` names the cluster in messages.
    pub fn new(alias: &str, settings: ClientSettings) -> Self {
        let liveness = Arc::new(Liveness::new(Dialer::new(alias, settings)));
        let trouble = Trouble::new(alias);
        Self(Arc::new(ClientState { liveness, pool: Pool::default(), known: Mutex::default(), trouble }))
    }

    pub fn alias(&self) -> &str {
        &self.0.liveness.dialer.alias
    }

    pub fn settings(&self) -> &ClientSettings {
        &self.0.liveness.dialer.settings
    }

    pub(crate) fn trouble(&self) -> &Trouble {
        &self.0.trouble
    }

    /// As the latest metadata had it.
    pub(crate) fn known_cluster_id(&self) -> Option<String> {
        self.known().cluster_id.clone()
    }

    pub(crate) fn known_brokers(&self) -> usize {
        self.known().addresses.len()
    }

    /// `action` completes "refused to ...".
    pub(crate) fn refusal(&self, action: String, code: ErrorCode) -> Error {
        Error::Refused { place: self.alias().into(), action, code, detail: None }
    }

    /// Describes the brokers and `topics`, or every topic for `None`. Never creates a topic.
    pub async fn metadata(&self, topics: Option<&[Arc<str>]>) -> Result<Metadata> {
        let mut metadata = match self.ask_for_metadata(topics).await {
            Err(Error::Disconnected { .. }) => self.ask_for_metadata(topics).await,
            outcome => outcome,
        }?;
        if self.known().cluster_id.as_ref().is_some_and(|id| *id != metadata.cluster_id) {
            // Either the cluster was rebuilt, or a remembered address now belongs to another cluster.
            // Only the bootstrap list can say which one the user means.
            self.known().forget_brokers();
            let bootstrap = self.first_to_answer(self.settings().bootstrap_servers.clone()).await?;
            metadata = Metadata::request(&bootstrap, topics).await?;
        }
        self.remember(&mut metadata);
        Ok(metadata)
    }

    /// A connection of the caller's own, for requests that would hold up others.
    pub(crate) async fn connect(&self, broker: BrokerId) -> Result<Connection> {
        self.0.liveness.connect(&self.address_of(broker).await?).await
    }

    /// The connection that all clones share.
    pub async fn connection(&self, broker: BrokerId) -> Result<Connection> {
        self.pooled(&self.address_of(broker).await?).await
    }

    /// A shared connection to whichever broker answers, or else to a bootstrap server.
    pub(crate) async fn any_connection(&self) -> Result<Connection> {
        let mut addresses = Vec::new();
        {
            let mut known = self.known();
            known.contact.take_if(|(_, since)| since.elapsed() > LOYALTY);
            let contact = known.contact.iter().map(|(address, _)| address.clone());
            let brokers = shuffled(known.addresses.values());
            for address in contact.chain(brokers).chain(shuffled(&self.settings().bootstrap_servers)) {
                if !addresses.contains(&address) {
                    addresses.push(address);
                }
            }
        }
        self.first_to_answer(addresses).await
    }

    async fn ask_for_metadata(&self, topics: Option<&[Arc<str>]>) -> Result<Metadata> {
        let outcome = Metadata::request(&self.any_connection().await?, topics).await;
        if outcome.is_err() {
            self.known().contact = None;
        }
        outcome
    }

    /// Makes the winner our contact.
    async fn first_to_answer(&self, addresses: Vec<String>) -> Result<Connection> {
        let attempt = |address: String| async move { Ok((self.pooled(&address).await?, address)) };
        let (connection, address) = first_success(self.alias(), addresses.into_iter().map(attempt)).await?;
        let mut known = self.known();
        known.contact.take_if(|(contact, _)| *contact != address);
        known.contact.get_or_insert((address, Instant::now()));
        Ok(connection)
    }

    async fn address_of(&self, broker: BrokerId) -> Result<String> {
        if !self.known().addresses.contains_key(&broker) {
            self.metadata(Some(&[])).await?;
        }
        self.known().addresses.get(&broker).cloned().ok_or_else(|| Error::Unreachable {
            place: format!("{} (broker {broker})", self.alias()),
            cause: "the cluster does not list it as alive".into(),
        })
    }

    async fn pooled(&self, address: &str) -> Result<Connection> {
        self.0.pool.get(address, self.0.liveness.connect(address)).await
    }

    fn remember(&self, metadata: &mut Metadata) {
        let mut known = self.known();
        if known.leader_epochs.drop_deposed(metadata, Instant::now()) {
            known.contact = None;
        }
        known.cluster_id = Some(metadata.cluster_id.clone());
        known.addresses = metadata.brokers.iter().map(|(id, broker)| (*id, broker.address())).collect();
        self.0.liveness.listed(known.addresses.values().cloned());
        let wanted = || known.addresses.values().chain(&self.settings().bootstrap_servers);
        self.0.pool.retain(|address| wanted().any(|wanted| wanted == address));
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn shuffled<'a>(addresses: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut addresses: Vec<_> = addresses.into_iter().cloned().collect();
    fastrand::shuffle(&mut addresses);
    addresses
}
