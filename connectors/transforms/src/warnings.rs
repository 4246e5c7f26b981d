//! Finds the converters that would spoil a mirror or fail its records.

use tain_connector::Props;

use crate::config::chain;
use crate::converters::byte_array;
use crate::pipeline::Chain;

/// A setting that works as it does in Java, and that few who mirror a topic want.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub key: &'static str,
    pub message: String,
}

/// Empty for a config that does not build.
pub fn warnings(connector: &Props, worker: &Props) -> Vec<Warning> {
    chain(connector, worker).map(|chain| warnings_of(&chain)).unwrap_or_default()
}

fn warnings_of(chain: &Chain) -> Vec<Warning> {
    let converters = [
        ("key.converter", "keys", &chain.key_converter),
        ("value.converter", "values", &chain.value_converter),
        ("header.converter", "header values", &chain.header_converter),
    ];
    let changing =
        converters.into_iter().filter(|(_, _, converter)| chain.mirrors_records && converter.changes_bytes());
    let mut warnings: Vec<_> = changing
        .map(|(key, what, _)| {
            let remedy = byte_array::CLASS.name;
            Warning { key, message: format!("{what} are base64-encoded, as in Java; {remedy} copies them as they are") }
        })
        .collect();
    warnings.extend(chain.steps.iter().filter_map(|step| {
        let reason = chain.convert_literal(step.transform.literal()?).err()?;
        let message = format!("every record that transform {} touches will fail: {reason}", step.alias);
        Some(Warning { key: "header.converter", message })
    }));
    warnings
}
