//! `InsertHeader`: appends a header with a fixed value.

use tain_connector::Verdict;
use tain_connector::config::Setting;

use super::{Draft, Effect, Transform};
use crate::class::Class;
use crate::literal::Literal;

const HEADER: Setting<String> = Setting::required("header", "The new header's name. Others of that name are kept.");
const VALUE: Setting<String> =
    Setting::required("value.literal", "Its value, read as a boolean, number, date, list or map if it looks like one.");

pub(crate) const CLASS: Class<dyn Transform> = Class {
    name: "org.apache.kafka.connect.transforms.InsertHeader",
    definitions: &[HEADER.definition, VALUE.definition],
    build: |config| {
        Ok(Box::new(InsertHeader { name: HEADER.get(config)?, value: Literal::parse(&VALUE.get(config)?) }))
    },
};

struct InsertHeader {
    name: String,
    value: Literal,
}

impl Transform for InsertHeader {
    fn effect(&self, _topic: &str) -> Result<Effect, String> {
        Ok(Effect::Edit)
    }

    fn apply<'t>(&'t self, draft: &mut Draft<'t, '_, '_>) -> Result<Verdict, String> {
        draft.inserted.push((&self.name, &self.value));
        Ok(Verdict::Keep)
    }

    fn literal(&self) -> Option<&Literal> {
        Some(&self.value)
    }
}
