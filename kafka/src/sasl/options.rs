//! The options of a client's login module, from `sasl.jaas.config` or else from the JVM's JAAS file.

use std::collections::BTreeMap;

use crate::SettingsError;
use crate::settings::{Parsed, Secret, Values, connection_keys as keys, jaas, jvm};

pub(super) struct Options<'a> {
    pub values: Values<'a>,
    /// Empty if there is no entry.
    pub all: BTreeMap<String, String>,
    has_entry: bool,
}

impl<'a> Options<'a> {
    /// The entry must be for one of `modules`.
    pub fn of(values: Values<'a>, modules: &[&str]) -> Parsed<Self> {
        let is_wanted = |entry: &jaas::Entry| modules.contains(&simple_name(entry));
        let entry = match values.text(&keys::JAAS) {
            Some(text) => jaas::parse(text).map(Some),
            None => jvm::jaas_section("KafkaClient").map(|entries| entries.into_iter().flatten().find(is_wanted)),
        };
        let entry = entry.map_err(|reason| values.error(&keys::JAAS, reason))?;
        if let Some(module) = entry.as_ref().filter(|entry| !is_wanted(entry)).map(simple_name) {
            let expected = modules.join(" or ");
            let reason = match module.ends_with("Module") {
                true => format!("names {module}, where this sasl.mechanism takes {expected}"),
                false => format!("must start with the class {expected}"),
            };
            return Err(values.error(&keys::JAAS, reason));
        }
        Ok(Self { values, has_entry: entry.is_some(), all: entry.map(|entry| entry.options).unwrap_or_default() })
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.text(name).map(str::to_owned)
    }

    pub fn secret(&self, name: &str) -> Option<Secret> {
        self.text(name).map(Secret::new)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    }

    /// For options that say who logs in: without one that was misspelt or left empty, somebody else would.
    pub fn refuse_slips(&self, names: &[&str]) -> Parsed<()> {
        for (key, name) in self.all.keys().flat_map(|key| names.iter().map(move |name| (key, name))) {
            if key == name && self.text(name).is_none() {
                return Err(self.error(format!("has an empty {name}")));
            }
            if key != name && strsim::osa_distance(&key.to_lowercase(), &name.to_lowercase()) <= 1 {
                return Err(self.error(format!("has the option {key}; did you mean {name}?")));
            }
        }
        Ok(())
    }

    pub fn error(&self, reason: impl Into<String>) -> SettingsError {
        self.values.error(&keys::JAAS, reason)
    }

    pub fn lacks(&self, what: &str) -> SettingsError {
        self.error(format!("{} {what}", if self.has_entry { "has no" } else { "must be set, and give the" }))
    }
}

fn simple_name(entry: &jaas::Entry) -> &str {
    entry.module.rsplit('.').next().unwrap_or_default()
}

/// For a fault in a file that an option names.
pub(super) fn in_jaas(reason: String) -> SettingsError {
    SettingsError { key: keys::JAAS.key().into(), value: None, reason }
}
