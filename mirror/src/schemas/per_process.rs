//! Values that all users in a process share, for as long as one of them holds on.

use std::sync::{Arc, Mutex, PoisonError, Weak};

pub struct PerProcess<K, V>(Mutex<Vec<(K, Weak<V>)>>);

impl<K: PartialEq, V> PerProcess<K, V> {
    pub const fn empty() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut in_use = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|(_, value)| value.strong_count() > 0);
        let known = in_use.iter().filter(|(known, _)| *known == key).find_map(|(_, value)| value.upgrade());
        known.unwrap_or_else(|| {
            let value = Arc::new(make());
            in_use.push((key, Arc::downgrade(&value)));
            value
        })
    }
}
