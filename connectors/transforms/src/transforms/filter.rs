//! `Filter`: drops every record that its predicate lets it see.

use tain_connector::Verdict;

use super::{Draft, Effect, Transform};
use crate::class::Class;

pub(crate) const CLASS: Class<dyn Transform> =
    Class { name: "org.apache.kafka.connect.transforms.Filter", definitions: &[], build: |_| Ok(Box::new(Filter)) };

struct Filter;

impl Transform for Filter {
    fn effect(&self, _topic: &str) -> Result<Effect, String> {
        Ok(Effect::Drop)
    }

    fn apply(&self, _draft: &mut Draft) -> Result<Verdict, String> {
        Ok(Verdict::Drop)
    }
}
