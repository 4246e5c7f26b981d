//! `TopicNameMatches`: the whole name of the topic that the record is bound for matches a regex.

use tain_connector::config::{Importance, Setting, not_empty};
use tain_connector::regex::{JavaRegex, check_regex};

use super::{Holds, Predicate};
use crate::class::{Class, regex_in};
use crate::transforms::Draft;

const PATTERN: Setting<String> = Setting::required("pattern", "A regex for the topic's whole name on the target.")
    .checked_by(|pattern| not_empty(pattern).and(check_regex(pattern)))
    .importance(Importance::Medium);

pub(crate) const CLASS: Class<dyn Predicate> = Class {
    name: "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
    definitions: &[PATTERN.definition],
    build: |config| Ok(Box::new(TopicNameMatches(regex_in(config, &PATTERN)?))),
};

struct TopicNameMatches(JavaRegex);

impl Predicate for TopicNameMatches {
    fn test(&self, draft: &Draft) -> Result<bool, String> {
        Ok(self.foresee(&draft.record.topic)? == Holds::Always)
    }

    fn foresee(&self, topic: &str) -> Result<Holds, String> {
        Ok(if self.0.matches(topic).map_err(|error| error.to_string())? { Holds::Always } else { Holds::Never })
    }
}
