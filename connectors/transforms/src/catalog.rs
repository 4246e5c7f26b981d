//! Every class that is built in, and how a setting names one.

use tain_connector::class::{not_built_in, simple_name};
use tain_connector::config::{ConfigDef, ConfigError};

use crate::class::Class;
use crate::converters::{self, Converter, ROLE};
use crate::predicates::{self, Predicate};
use crate::transforms::{self, Transform};

pub(crate) const TRANSFORMS: &[Class<dyn Transform>] = &[
    transforms::drop_headers::CLASS,
    transforms::filter::CLASS,
    transforms::insert_header::CLASS,
    transforms::regex_router::CLASS,
    transforms::timestamp_router::CLASS,
];

pub(crate) const PREDICATES: &[Class<dyn Predicate>] =
    &[predicates::has_header_key::CLASS, predicates::record_is_tombstone::CLASS, predicates::topic_name_matches::CLASS];

pub(crate) const CONVERTERS: &[Class<dyn Converter>] =
    &[converters::byte_array::CLASS, converters::json::CLASS, converters::string::CLASS];

pub(crate) const HEADER_CONVERTERS: &[Class<dyn Converter>] = &[
    converters::byte_array::CLASS,
    converters::json::CLASS,
    converters::simple_header::CLASS,
    converters::string::CLASS,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Transformation,
    Predicate,
    Converter,
    HeaderConverter,
}

/// One class, as the REST API and the reference list it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub class: &'static str,
    pub kind: Kind,
    pub definitions: ConfigDef,
}

/// A converter that also serves for headers is listed under both kinds, as Java lists it.
pub fn catalog() -> impl Iterator<Item = Entry> {
    fn entries<T: ?Sized>(classes: &'static [Class<T>], kind: Kind) -> impl Iterator<Item = Entry> {
        classes.iter().map(move |class| {
            let role = CONVERTERS.iter().any(|converter| converter.name == class.name).then_some(ROLE.definition);
            Entry { class: class.name, kind, definitions: role.iter().chain(class.definitions).copied().collect() }
        })
    }
    entries(CONVERTERS, Kind::Converter)
        .chain(entries(HEADER_CONVERTERS, Kind::HeaderConverter))
        .chain(entries(TRANSFORMS, Kind::Transformation))
        .chain(entries(PREDICATES, Kind::Predicate))
}

/// Finds a class by its full name, its simple name or its alias.
pub fn find(name: &str) -> Option<Entry> {
    catalog().find(|entry| answers_to(entry.class, name))
}

/// The one of `classes` that the value `name` of the setting `key` asks for.
pub(crate) fn choose<T: ?Sized>(
    classes: &'static [Class<T>],
    key: &str,
    name: &str,
) -> Result<&'static Class<T>, ConfigError> {
    classes.iter().find(|class| answers_to(class.name, name)).ok_or_else(|| {
        let known: Vec<_> = classes.iter().map(|class| class.name).collect();
        ConfigError::invalid(key, Some(name.trim()), not_built_in(name.trim(), &known))
    })
}

fn answers_to(class: &str, name: &str) -> bool {
    let simple = simple_name(class);
    [class, simple, simple.trim_end_matches("HeaderConverter").trim_end_matches("Converter")].contains(&name.trim())
}
