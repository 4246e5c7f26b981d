//! Settings that are accepted, but may not do what their author expects.

use tain_connector::Props;

use super::checkpoint_settings::GROUPS_EXCLUDE;
use super::filter::TOPICS_EXCLUDE;
use super::keys::{JMX_REPORTER, METRIC_REPORTERS};
use super::source_settings::{CONFIGS_EXCLUDE, EMIT_OFFSET_SYNCS};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub key: String,
    /// Follows the key in a sentence.
    pub message: String,
}

/// What is doubtful in the config of any of the connectors.
pub fn config_warnings(config: &Props) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |key: &str, message: String| warnings.push(Warning { key: key.to_owned(), message });
    for exclusion in [&TOPICS_EXCLUDE, &GROUPS_EXCLUDE, &CONFIGS_EXCLUDE] {
        let current = exclusion.current.key();
        match (exclusion.former.is_set(config), exclusion.current.is_set(config)) {
            (true, true) => warn(exclusion.former.key(), format!("is ignored, because {current} is set")),
            (true, false) => {
                warn(exclusion.former.key(), format!("is obeyed, but not by Kafka 4; rename it {current}"))
            }
            (false, _) => {}
        }
    }
    if METRIC_REPORTERS.get(config).is_ok_and(|classes| classes.iter().any(|class| class != JMX_REPORTER)) {
        warn(METRIC_REPORTERS.key(), "is ignored, because Tain cannot load Java classes".to_owned());
    }
    if EMIT_OFFSET_SYNCS.get(config) == Ok(false) {
        for key in config.keys().filter(|key| key.starts_with("offset-syncs.topic.")) {
            warn(key, format!("is set although {} is false, which Java refuses", EMIT_OFFSET_SYNCS.key()));
        }
    }
    super::equal_offsets::warning(config).into_iter().for_each(|(key, message)| warn(key, message));
    warnings
}

/// A dedicated flow gives all connectors one config, so each logs only the keys that are `its_own`.
pub fn log_warnings(config: &Props, its_own: impl Fn(&str) -> bool) {
    for Warning { key, message } in config_warnings(config).iter().filter(|warning| its_own(&warning.key)) {
        tracing::warn!("{key} {message}");
    }
}
