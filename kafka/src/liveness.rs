//! Tells a slow broker from a lost one, by asking the others.
//!
//! A broker that is frozen or cut off closes no connection. But the controller fences it, which elects new leaders and
//! takes it out of the metadata in one step. So a request that is overdue waits for as long as its broker is listed,
//! and fails as soon as another can take it. Nothing is asked while replies come in time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use crate::connection::{Departure, Dialer, Pool, first_success};
use crate::{Broker, Connection, Metadata, Result};

const ASK_EVERY: Duration = Duration::from_millis(500);
/// Bounds what is kept of brokers whose address changes at every start.
const FORGET_AFTER: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(crate) struct Liveness {
    pub dialer: Arc<Dialer>,
    brokers: Mutex<Brokers>,
    /// Not the client's, on which a question could queue behind the very request that it is about.
    connections: Pool,
    /// When the latest question ended. All overdue requests share one.
    asked: tokio::sync::Mutex<Option<Instant>>,
}

/// By address, since when each broker has been missing from the metadata.
#[derive(Debug, Default)]
struct Brokers(BTreeMap<String, Option<Instant>>);

impl Liveness {
    pub fn new(dialer: Dialer) -> Self {
        let (brokers, connections, asked) = Default::default();
        Self { dialer: Arc::new(dialer), brokers, connections, asked }
    }

    /// A connection that breaks once it is overdue and its broker has left the cluster.
    pub async fn connect(self: &Arc<Self>, address: &str) -> Result<Connection> {
        let (liveness, suspect, opened) = (Arc::clone(self), Arc::<str>::from(address), Instant::now());
        let departure: Departure = Arc::new(move || Arc::clone(&liveness).departure(suspect.clone(), opened).boxed());
        // Boxed, or the handshake's state would sit in the future of every call.
        Box::pin(Connection::open(self.dialer.clone(), address, Some(departure))).await
    }

    /// Takes note of the brokers that some metadata lists.
    pub fn listed(&self, addresses: impl IntoIterator<Item = String>) {
        let mut brokers = self.brokers();
        brokers.update(addresses, Instant::now());
        self.connections.retain(|address| brokers.0.get(address) == Some(&None));
    }

    async fn departure(self: Arc<Self>, address: Arc<str>, opened: Instant) {
        loop {
            self.ask_about(&address).await;
            if self.brokers().has_left(&address, opened) {
                return;
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }

    async fn ask_about(&self, suspect: &str) {
        let mut asked = self.asked.lock().await;
        let witnesses = self.brokers().witnesses(suspect);
        if witnesses.is_empty() || asked.is_some_and(|at| at.elapsed() < ASK_EVERY) {
            return;
        }
        let questions = Vec::from_iter(witnesses.iter().map(|address| self.ask(address)));
        match first_success(&self.dialer.alias, questions).await {
            Ok(metadata) => self.listed(metadata.brokers.values().map(Broker::address)),
            // The request's own time-out still stands.
            Err(error) => tracing::debug!("cannot learn whether {suspect} is alive: {error}"),
        }
        *asked = Some(Instant::now());
    }

    async fn ask(&self, address: &str) -> Result<Metadata> {
        let open = Connection::open(self.dialer.clone(), address, None);
        Metadata::request(&self.connections.get(address, open).await?, Some(&[])).await
    }

    fn brokers(&self) -> MutexGuard<'_, Brokers> {
        self.brokers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Brokers {
    fn update(&mut self, listed: impl IntoIterator<Item = String>, now: Instant) {
        self.0.retain(|_, missing_since| now - *missing_since.get_or_insert(now) < FORGET_AFTER);
        self.0.extend(listed.into_iter().map(|address| (address, None)));
    }

    /// Any broker may be behind a bootstrap address, so there every departure since `opened` counts.
    fn has_left(&self, address: &str, opened: Instant) -> bool {
        match self.0.get(address) {
            Some(missing_since) => missing_since.is_some(),
            None => self.0.values().flatten().any(|missing_since| *missing_since >= opened),
        }
    }

    /// The live brokers, with `suspect` last: it may be waiting for a follower, and that one be the silent one.
    fn witnesses(&self, suspect: &str) -> Vec<String> {
        let live = self.0.iter().filter(|(_, missing_since)| missing_since.is_none());
        let (itself, mut others): (Vec<_>, Vec<_>) =
            live.map(|(address, _)| address.clone()).partition(|address| address == suspect);
        fastrand::shuffle(&mut others);
        if !others.is_empty() {
            others.extend(itself);
        }
        others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_has_left_while_it_is_not_listed_and_a_bootstrap_address_if_any_left_after_it_was_dialled() {
        let (mut brokers, start) = (Brokers::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut list = |listed: &[&str], now| {
            brokers.update(listed.iter().map(|address| address.to_string()), at(now));
            [("a", 0), ("b", 0), ("bootstrap", 0), ("bootstrap", 2)]
                .map(|(it, opened)| brokers.has_left(it, at(opened)))
        };
        assert_eq!(list(&["a", "b"], 0), [false; 4]);
        assert_eq!(list(&["a"], 1), [false, true, true, false]);
        assert_eq!(list(&["a"], 3), [false, true, true, false]);
        assert_eq!(list(&["a", "b"], 4), [false; 4]);
    }

    #[test]
    fn a_lone_broker_is_not_asked_about_itself() {
        let mut brokers = Brokers::default();
        brokers.update(["a".into(), "b".into()], Instant::now());
        assert_eq!(brokers.witnesses("a"), ["b", "a"]);
        brokers.update(["a".into()], Instant::now());
        assert_eq!([brokers.witnesses("a"), brokers.witnesses("b")], [vec![], vec!["a"]]);
    }
}
