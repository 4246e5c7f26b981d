//! `HasHeaderKey`: some header has this name.

use tain_connector::config::{Importance, Setting, not_empty};

use super::{Holds, Predicate};
use crate::class::Class;
use crate::transforms::Draft;

const NAME: Setting<String> =
    Setting::required("name", "The header's exact name.").checked_by(not_empty).importance(Importance::Medium);

pub(crate) const CLASS: Class<dyn Predicate> = Class {
    name: "org.apache.kafka.connect.transforms.predicates.HasHeaderKey",
    definitions: &[NAME.definition],
    build: |config| Ok(Box::new(HasHeaderKey(NAME.get(config)?))),
};

struct HasHeaderKey(String);

impl Predicate for HasHeaderKey {
    fn test(&self, draft: &Draft) -> Result<bool, String> {
        Ok(draft.record.headers.iter().any(|header| *header.key == *self.0.as_bytes())
            || draft.inserted.iter().any(|(key, _)| *key == self.0))
    }

    fn foresee(&self, _topic: &str) -> Result<Holds, String> {
        Ok(Holds::OnlyWithHeaders)
    }
}
