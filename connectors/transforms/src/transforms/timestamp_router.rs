//! `TimestampRouter`: names the topic after the record's time.

use tain_connector::config::{ConfigError, Importance, Setting};
use tain_connector::{Props, Verdict};

use super::{Draft, Effect, Transform};
use crate::class::Class;
use crate::date_pattern::DatePattern;

const TOPIC_FORMAT: Setting<String> =
    Setting::new("topic.format", "${topic}-${timestamp}", "The new name, made from the old one and the record's time.")
        .importance(Importance::High);
const TIME_FORMAT: Setting<String> =
    Setting::new("timestamp.format", "yyyyMMdd", "How to write the time: a `SimpleDateFormat` pattern, in UTC.")
        .importance(Importance::High);

pub(crate) const CLASS: Class<dyn Transform> = Class {
    name: "org.apache.kafka.connect.transforms.TimestampRouter",
    definitions: &[TOPIC_FORMAT.definition, TIME_FORMAT.definition],
    build,
};

fn build(config: &Props) -> Result<Box<dyn Transform>, ConfigError> {
    let pattern = TIME_FORMAT.get(config)?;
    let time =
        DatePattern::new(&pattern).map_err(|why| ConfigError::invalid(TIME_FORMAT.key(), Some(&pattern), why))?;
    Ok(Box::new(TimestampRouter { topic_format: TOPIC_FORMAT.get(config)?, time }))
}

struct TimestampRouter {
    topic_format: String,
    time: DatePattern,
}

impl Transform for TimestampRouter {
    fn effect(&self, _topic: &str) -> Result<Effect, String> {
        Ok(Effect::Scatter)
    }

    fn apply(&self, draft: &mut Draft) -> Result<Verdict, String> {
        let record = &mut *draft.record;
        if record.timestamp < 0 {
            return Err("the record has no timestamp".to_owned());
        }
        let time = self.time.format(record.timestamp).ok_or("the record's timestamp lies past the year 9999")?;
        record.topic = self.topic_format.replace("${topic}", &record.topic).replace("${timestamp}", &time).into();
        Ok(Verdict::Keep)
    }
}
