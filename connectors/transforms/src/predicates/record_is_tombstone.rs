//! `RecordIsTombstone`: the value is null. An empty one is not.

use super::{Holds, Predicate};
use crate::class::Class;
use crate::transforms::Draft;

pub(crate) const CLASS: Class<dyn Predicate> = Class {
    name: "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone",
    definitions: &[],
    build: |_| Ok(Box::new(RecordIsTombstone)),
};

struct RecordIsTombstone;

impl Predicate for RecordIsTombstone {
    fn test(&self, draft: &Draft) -> Result<bool, String> {
        Ok(draft.record.value.is_none())
    }

    fn foresee(&self, _topic: &str) -> Result<Holds, String> {
        Ok(Holds::Sometimes)
    }
}
