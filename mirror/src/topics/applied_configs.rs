//! Remembers which configs Tain has set on each copy.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::state::map::{AppliedConfigs, Key, MapError, MapTopic};

pub(super) struct AppliedConfigStore {
    map: Arc<MapTopic>,
    /// What a missing or forbidden map topic could not take, for as long as the connector runs.
    unstored: Mutex<BTreeMap<Arc<str>, AppliedConfigs>>,
}

impl AppliedConfigStore {
    pub fn new(map: Arc<MapTopic>) -> Self {
        Self { map, unstored: Mutex::default() }
    }

    /// `None` for a copy that someone else made, until it is first synced.
    pub fn get(&self, copy: &str) -> Option<AppliedConfigs> {
        let unstored = self.unstored.lock().unwrap_or_else(PoisonError::into_inner).get(copy).cloned();
        unstored.or_else(|| self.map.state().applied_configs(copy).cloned())
    }

    /// Writes those that are new.
    pub async fn put(&self, mut entries: Vec<(Arc<str>, AppliedConfigs)>) -> Result<(), MapError> {
        entries.retain(|(copy, applied)| self.get(copy).as_ref() != Some(applied));
        let records: Vec<_> = entries.iter().map(|(copy, applied)| Key::Configs(copy.clone()).with(applied)).collect();
        let is_stored = self.map.is_present()
            && match self.map.write(&records).await {
                // The tasks report the missing right.
                Err(MapError::Kafka(error)) if error.code().is_some_and(|code| code.is_authorization()) => false,
                outcome => outcome.map(|()| true)?,
            };
        let mut unstored = self.unstored.lock().unwrap_or_else(PoisonError::into_inner);
        for (copy, applied) in entries {
            _ = if is_stored { unstored.remove(&copy) } else { unstored.insert(copy, applied) };
        }
        Ok(())
    }
}
