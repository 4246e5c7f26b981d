//! Which topics, groups and topic configs a flow takes.

use tain_connector::Props;
use tain_connector::config::{ConfigError, Definition, Importance, Kind, Setting};
use tain_connector::regex::{PatternList, RegexError, check_pattern_list};

use super::keys::built_in;

/// A setting whose value is a comma-separated list of Java regular expressions.
pub(crate) const fn patterns(key: &'static str, default: &'static str, help: &'static str) -> Setting<String> {
    Setting::new(key, default, help).kind(Kind::List).importance(Importance::High).checked_by(check_pattern_list)
}

pub(super) fn compile(setting: &Setting<String>, config: &Props) -> Result<PatternList, ConfigError> {
    let text = setting.get(config)?;
    PatternList::new(&text).map_err(|error| ConfigError::invalid(setting.key(), Some(&text), error.to_string()))
}

/// An `.exclude` key, with the `.blacklist` name that it had up to Kafka 3.9.
pub struct Exclusion {
    pub current: Setting<String>,
    pub former: Setting<String>,
}

impl Exclusion {
    pub const fn new(current: Setting<String>, former_key: &'static str) -> Self {
        let help = "The name that the matching `.exclude` key had up to Kafka 3.9. The new name wins.";
        Self { current, former: Setting::optional(former_key, help).kind(Kind::List).checked_by(check_pattern_list) }
    }

    pub fn compile(&self, config: &Props) -> Result<PatternList, ConfigError> {
        let only_former = self.former.is_set(config) && !self.current.is_set(config);
        compile(if only_former { &self.former } else { &self.current }, config)
    }

    /// The former key is not among a connector's definitions, so only this catches a bad value.
    pub fn validate_former(&self, config: &Props) -> Option<ConfigError> {
        self.former.find(config).err()
    }
}

const TOPICS: Setting<String> =
    patterns("topics", ".*", "The topics to mirror, as Java regular expressions that match a whole name.");
pub const TOPICS_EXCLUDE: Exclusion = Exclusion::new(
    patterns("topics.exclude", r"mm2.*\.internal,.*\.replica,__.*", "Topics to leave out even if `topics` matches."),
    "topics.blacklist",
);
const TOPIC_FILTER_CLASS: Setting<String> =
    built_in!("topic.filter.class", "Picks the topics.", ["org.apache.kafka.connect.mirror.DefaultTopicFilter"]);

/// Takes the names that match an include pattern and no exclude pattern.
#[derive(Clone, Debug)]
pub struct Filter {
    include: PatternList,
    exclude: PatternList,
}

impl Filter {
    pub(crate) fn new(include: &Setting<String>, exclude: &Exclusion, config: &Props) -> Result<Self, ConfigError> {
        Ok(Self { include: compile(include, config)?, exclude: exclude.compile(config)? })
    }

    /// The filter of `topics` and `topics.exclude`.
    pub(crate) fn topics(config: &Props) -> Result<Self, ConfigError> {
        TOPIC_FILTER_CLASS.get(config)?;
        Self::new(&TOPICS, &TOPICS_EXCLUDE, config)
    }

    pub(crate) fn topic_definitions() -> Vec<Definition> {
        vec![TOPICS.definition, TOPICS_EXCLUDE.current.definition, TOPIC_FILTER_CLASS.definition]
    }

    /// Fails only for a pattern that backtracks without end on this name.
    pub fn accepts(&self, name: &str) -> Result<bool, RegexError> {
        Ok(self.include.matches(name)? && !self.exclude.matches(name)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::tests::props;

    #[test]
    fn exclude_beats_include_and_a_set_list_replaces_the_default() {
        let filter = Filter::topics(&props(&[("topics", "a.*, b"), ("topics.exclude", "ab")])).unwrap();
        let taken: Vec<_> =
            ["a", "ab", "b", "bb", "a.replica"].into_iter().filter(|t| filter.accepts(t).unwrap()).collect();
        assert_eq!(taken, ["a", "b", "a.replica"]);
    }

    #[test]
    fn a_blacklist_applies_only_without_the_new_key() {
        assert!(!Filter::topics(&props(&[("topics.blacklist", "a")])).unwrap().accepts("a").unwrap());
        assert!(
            Filter::topics(&props(&[("topics.blacklist", "a"), ("topics.exclude", "b")]))
                .unwrap()
                .accepts("a")
                .unwrap()
        );
    }

    #[test]
    fn a_bad_pattern_or_a_custom_class_is_refused_by_key() {
        assert_eq!(Filter::topics(&props(&[("topics", "*")])).unwrap_err().key, "topics");
        let refusal = Filter::topics(&props(&[("topic.filter.class", "com.acme.Mine")])).unwrap_err().to_string();
        assert!(refusal.contains("com.acme.Mine") && refusal.contains("DefaultTopicFilter"), "{refusal}");
    }
}
