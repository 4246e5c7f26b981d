//! The keys of Java's consumer, producer and admin client, and which of them we act on.

use super::definition::Definition;
use super::{connection_keys, tuning_keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUse {
    Used,
    /// Java knows it, and it changes nothing here.
    Ignored,
}

/// `None` for a key that no Java client has.
pub fn known_key(key: &str) -> Option<KeyUse> {
    if client_definitions().any(|definition| definition.key == key) {
        return Some(KeyUse::Used);
    }
    (is_connection_key(key) || tuning_keys::IGNORED.contains(&key)).then_some(KeyUse::Ignored)
}

/// Every key that [`known_key`] knows.
pub fn client_keys() -> impl Iterator<Item = &'static str> {
    let declared = tuning_keys::USED.iter().chain(connection_definitions()).map(|definition| definition.key);
    declared.chain(tuning_keys::IGNORED.iter().copied())
}

/// The keys that change something.
pub fn client_definitions() -> impl Iterator<Item = &'static Definition> {
    connection_keys::USED.iter().chain(tuning_keys::USED)
}

/// What MirrorMaker hands from a cluster to each of that cluster's clients, in alphabetical order.
pub fn connection_definitions() -> impl Iterator<Item = &'static Definition> {
    let mut all = Vec::from_iter(connection_keys::USED.iter().chain(connection_keys::IGNORED));
    all.sort_unstable_by_key(|definition| definition.key);
    all.into_iter()
}

pub fn is_connection_key(key: &str) -> bool {
    connection_keys::USED.iter().chain(connection_keys::IGNORED).any(|definition| definition.key == key)
}
