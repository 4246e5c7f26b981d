//! Follows every map topic of one cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::future::join_all;
use tain_kafka::{Client, Error, ErrorCode, Metadata};

use super::Origins;
use super::map_topics::MapTopics;
use super::unreadable::Unreadable;
use crate::flow::flow_of_map_topic;
use crate::state::map::{MapError, MapTopic};

/// A map that has just been created has no leader for a moment, which is no reason to block anything.
const SETTLING: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// Every read waits for every map, so one that is known to be in trouble gets no longer than this.
const SECOND_CHANCE: Duration = Duration::from_secs(1);

pub struct ClusterMaps {
    client: Client,
    shared: MapTopics,
    /// Tasks that ask while a read is under way share the next one.
    last_read: tokio::sync::Mutex<Option<(Instant, Origins)>>,
    known: Mutex<KnownMaps>,
}

#[derive(Default)]
struct KnownMaps {
    /// A map stays here when the listing stops showing it, so that a lost right is not taken for a deletion.
    maps: BTreeMap<Arc<str>, Arc<MapTopic>>,
    latest: Option<Origins>,
}

impl ClusterMaps {
    pub(crate) fn new(client: Client, shared: MapTopics) -> Self {
        Self { client, shared, last_read: Default::default(), known: Mutex::default() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Holds all that was registered before the call, except in the maps that it names as unreadable.
    pub async fn read(&self) -> Result<Origins, MapError> {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        if let Some((_, origins)) = last_read.as_ref().filter(|(began, _)| *began > asked) {
            return Ok(origins.clone());
        }
        let began = Instant::now();
        let origins = self.read_listed(Arc::new(self.client.metadata(None).await?)).await?;
        *last_read = Some((began, origins.clone()));
        Ok(origins)
    }

    /// Like [`Self::read`], for a caller who has just listed every topic.
    pub async fn read_listed(&self, listing: Arc<Metadata>) -> Result<Origins, MapError> {
        let maps = self.follow(&listing);
        let (mut sound, mut troubled) = (Vec::new(), Vec::new());
        for map in &maps {
            match self.known_trouble(map, &listing) {
                Some(error) => troubled.push((&**map, error)),
                None => sound.push(&**map),
            }
        }
        let read_sound = async {
            let outcomes = MapTopic::catch_up_all(&self.client, &sound).await;
            join_all(Vec::from_iter(sound.iter().zip(outcomes).map(|(map, outcome)| settle(map, outcome)))).await
        };
        let retried = join_all(Vec::from_iter(troubled.iter().map(|(map, error)| second_chance(map, error.clone()))));
        let (read, retried) = tokio::join!(read_sound, retried);
        let mut unreadable = BTreeMap::new();
        let in_order = sound.iter().chain(troubled.iter().map(|(map, _)| map));
        for (map, outcome) in in_order.zip(read.into_iter().chain(retried)) {
            if let Err(error) = outcome {
                unreadable.insert(map.partition().topic.clone(), Unreadable::new(error, &map.state()));
            }
        }
        let origins = Origins { listing, unreadable, maps };
        self.known().latest = Some(origins.clone());
        Ok(origins)
    }

    /// What the last read found, with no I/O.
    pub fn latest(&self) -> Option<Origins> {
        self.known().latest.clone()
    }

    /// The map's follower keeps trying, so a map that has recovered is soon fresh.
    fn known_trouble(&self, map: &MapTopic, listing: &Metadata) -> Option<MapError> {
        if map.is_followed() {
            return None;
        }
        match listing.leader(map.partition()) {
            Err(code) if listing.topics.contains_key(map.name()) => {
                let (place, action) = (self.client.alias().to_owned(), format!("read {}", map.name()));
                Some(Error::Refused { place, action, code, detail: None }.into())
            }
            _ => self.known().latest.as_ref()?.unreadable.get(map.name())?.error.clone(),
        }
    }

    fn follow(&self, listing: &Metadata) -> Vec<Arc<MapTopic>> {
        let maps = &mut self.known().maps;
        maps.retain(|name, map| listing.topics.contains_key(name) || map.absence().is_none());
        for name in listing.topics.keys().filter(|name| flow_of_map_topic(name).is_some()) {
            maps.entry(name.clone()).or_insert_with(|| self.shared.map_on(&self.client, name));
        }
        maps.values().cloned().collect()
    }

    fn known(&self) -> MutexGuard<'_, KnownMaps> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn second_chance(map: &MapTopic, trouble: MapError) -> Result<(), MapError> {
    let read = async { settle(map, map.catch_up().await).await };
    tokio::time::timeout(SECOND_CHANCE, read).await.unwrap_or(Err(trouble))
}

/// Catches up again while `outcome` may only mean that the map is new.
async fn settle(map: &MapTopic, mut outcome: Result<(), MapError>) -> Result<(), MapError> {
    let mut pauses = SETTLING.into_iter();
    loop {
        let is_settling = match &outcome {
            Ok(()) => map.absence().is_some(),
            Err(MapError::Kafka(error)) => error.code().is_some_and(ErrorCode::is_retriable),
            Err(_) => false,
        };
        match (pauses.next().filter(|_| is_settling), map.absence()) {
            (_, Some(error)) if error.code().is_some_and(ErrorCode::is_authorization) => return Err(error.into()),
            (Some(pause), _) => tokio::time::sleep(pause).await,
            (None, _) => return outcome,
        }
        outcome = map.catch_up().await;
    }
}
