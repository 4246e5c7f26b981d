//! `DropHeaders`: removes headers by name.

use tain_connector::Verdict;
use tain_connector::config::Setting;

use super::{Draft, Effect, Transform};
use crate::class::Class;

const HEADERS: Setting<Vec<String>> = Setting::required("headers", "The exact names of the headers to remove.")
    .checked_by(|list| if list.is_empty() { Err("Empty list".to_owned()) } else { Ok(()) });

pub(crate) const CLASS: Class<dyn Transform> = Class {
    name: "org.apache.kafka.connect.transforms.DropHeaders",
    definitions: &[HEADERS.definition],
    build: |config| Ok(Box::new(DropHeaders { names: HEADERS.get(config)? })),
};

struct DropHeaders {
    names: Vec<String>,
}

impl Transform for DropHeaders {
    fn effect(&self, _topic: &str) -> Result<Effect, String> {
        Ok(Effect::EditHeaders)
    }

    fn apply(&self, draft: &mut Draft) -> Result<Verdict, String> {
        let stays = |key: &[u8]| self.names.iter().all(|name| name.as_bytes() != key);
        draft.record.headers.retain(|header| stays(&header.key));
        draft.inserted.retain(|(key, _)| stays(key.as_bytes()));
        Ok(Verdict::Keep)
    }
}
