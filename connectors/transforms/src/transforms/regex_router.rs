//! `RegexRouter`: renames the topics that match a regex.

use tain_connector::config::{ConfigError, Setting};
use tain_connector::regex::{JavaRegex, RegexError, check_regex};
use tain_connector::{Props, Verdict};

use super::{Draft, Effect, Transform};
use crate::class::{Class, regex_in};

const REGEX: Setting<String> =
    Setting::required("regex", "Must match the whole name for a topic to be renamed.").checked_by(check_regex);
const REPLACEMENT: Setting<String> =
    Setting::required("replacement", "What replaces the first match. `$1` and `${name}` stand for groups.");

pub(crate) const CLASS: Class<dyn Transform> = Class {
    name: "org.apache.kafka.connect.transforms.RegexRouter",
    definitions: &[REGEX.definition, REPLACEMENT.definition],
    build,
};

fn build(config: &Props) -> Result<Box<dyn Transform>, ConfigError> {
    let (regex, replacement) = (regex_in(config, &REGEX)?, REPLACEMENT.get(config)?);
    match regex.check_replacement(&replacement) {
        Ok(()) => Ok(Box::new(RegexRouter { regex, replacement })),
        Err(error) => Err(ConfigError::invalid(REPLACEMENT.key(), Some(&replacement), error.to_string())),
    }
}

struct RegexRouter {
    regex: JavaRegex,
    replacement: String,
}

impl RegexRouter {
    fn rename(&self, topic: &str) -> Result<String, RegexError> {
        if self.regex.matches(topic)? {
            self.regex.replace_first(topic, &self.replacement)
        } else {
            Ok(topic.to_owned())
        }
    }
}

impl Transform for RegexRouter {
    fn effect(&self, topic: &str) -> Result<Effect, String> {
        self.rename(topic).map(Effect::Route).map_err(|error| error.to_string())
    }

    fn apply(&self, draft: &mut Draft) -> Result<Verdict, String> {
        draft.record.topic = self.rename(&draft.record.topic).map_err(|error| error.to_string())?.into();
        Ok(Verdict::Keep)
    }
}
