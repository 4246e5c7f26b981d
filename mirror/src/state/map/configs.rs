//! The record that tells the configs which Tain set on a copy from those that someone else did. Kafka keeps no author.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Written before a change with both the old and the new value, and after it with the new one alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppliedConfigs {
    pub values: BTreeMap<String, BTreeSet<String>>,
}

impl AppliedConfigs {
    pub fn holds(&self, key: &str, value: &str) -> bool {
        self.values.get(key).is_some_and(|values| values.contains(value))
    }

    pub fn add(&mut self, key: &str, value: &str) {
        self.values.entry(key.to_owned()).or_default().insert(value.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::contents::MapState;
    use crate::state::map::records::Key;

    #[test]
    fn the_stored_bytes_are_fixed() {
        let stored = LogRecord::new(
            br#"{"configs":"A.t"}"#.to_vec(),
            br#"{"version":1,"values":{"retention.ms":["1","2"]}}"#.to_vec(),
        );
        let (mut applied, mut state) = (AppliedConfigs::default(), MapState::default());
        applied.add("retention.ms", "2");
        applied.add("retention.ms", "1");

        state.apply(&stored).unwrap();

        assert_eq!(state.applied_configs("A.t"), Some(&applied));
        assert_eq!(Key::Configs("A.t".into()).with(&applied), stored);
    }
}
