//! The configs that the target will not take, so that each is reported once and not sent again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tain_kafka::admin::RefusedConfig;

use super::configs::{Changes, is_timestamp_bound};

/// Past this many values of keys, a target's refusals are only counted.
const MOST_LISTED: usize = 20;

/// By key and value, the refusal and the copies that met it. An empty value stands for the config's deletion.
type Refusals = BTreeMap<(String, String), (RefusedConfig, BTreeSet<Arc<str>>)>;

#[derive(Default)]
pub(super) struct RefusedConfigs(Mutex<Refusals>);

impl RefusedConfigs {
    pub fn note(&self, target: &str, copy: &Arc<str>, refused: RefusedConfig) {
        if !is_worth_telling(&refused) {
            return;
        }
        let (mut refusals, id) = (self.refusals(), (refused.key.clone(), refused.value.clone()));
        if !refusals.contains_key(&id) {
            tracing::warn!(
                "{target} refuses {refused}; {copy} goes without it, as will any other copy that it is refused for"
            );
        }
        refusals.entry(id).or_insert((refused, BTreeSet::new())).1.insert(copy.clone());
    }

    /// Takes out the changes that `copy` has been refused.
    pub fn sift(&self, copy: &str, changes: &mut Changes) {
        let refusals = self.refusals();
        changes.retain(|key, value| {
            let refusal = refusals.get(&(key.clone(), value.clone().unwrap_or_default()));
            refusal.is_none_or(|(_, copies)| !copies.contains(copy))
        });
    }

    pub fn notes(&self) -> Vec<String> {
        let refusals = self.refusals();
        let note = |(refused, copies): &(RefusedConfig, BTreeSet<Arc<str>>)| {
            format!("for {}, the target refuses {refused}", crate::flow::some_of(copies))
        };
        let more = refusals
            .len()
            .checked_sub(MOST_LISTED + 1)
            .map(|more| format!("the target refuses {} more configs", more + 1));
        refusals.values().take(MOST_LISTED).map(note).chain(more).collect()
    }

    fn refusals(&self) -> MutexGuard<'_, Refusals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Before Kafka 3.6 one config bounds timestamps both ways, and does just as well.
pub fn is_worth_telling(refused: &RefusedConfig) -> bool {
    !(is_timestamp_bound(&refused.key) && refused.instead.is_some())
}
