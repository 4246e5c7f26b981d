//! Reads the `transforms.*`, `predicates.*` and converter keys of a connector.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::config::{ConfigError, Definition, Importance, Kind, Setting, split_list, with_prefix};
use tain_connector::{Pipeline, Props};

use crate::catalog::{CONVERTERS, HEADER_CONVERTERS, PREDICATES, TRANSFORMS, choose};
use crate::class::Class;
use crate::converters::{Converter, byte_array};
use crate::pipeline::{Chain, Step};
use crate::predicates::Predicate;
use crate::tolerance::Tolerance;
use crate::transforms::Transform;

const TYPE: Setting<String> = Setting::required("type", "The class, by full name or simple name.").kind(Kind::Class);
const VERSION: Setting<String> =
    Setting::optional("plugin.version", "Has no effect: each plugin is built in, in one version.");
const PREDICATE: Setting<String> =
    Setting::optional("predicate", "The alias of a predicate that must hold for the transform to run.")
        .importance(Importance::Medium);
const NEGATE: Setting<bool> =
    Setting::new("negate", "false", "Whether to run where the predicate does not hold.").importance(Importance::Medium);

const CONVERTER_KEYS: [(&str, &[Class<dyn Converter>]); 3] =
    [("key.converter", CONVERTERS), ("value.converter", CONVERTERS), ("header.converter", HEADER_CONVERTERS)];

/// Both configs have had their references resolved. `worker` is that of a flow in mm2.properties, or else empty: a
/// Connect worker's converters are meant for records with a schema, and would spoil mirrored bytes.
pub fn build(connector: &Props, worker: &Props) -> Result<Arc<dyn Pipeline>, ConfigError> {
    Ok(Arc::new(chain(connector, worker)?))
}

/// Every fault in a connector's transforms, predicates and own converters.
pub fn validate(connector: &Props) -> Vec<ConfigError> {
    let mut errors = validate_worker(connector);
    let predicates = Part::listed(connector, "predicates", PREDICATES);
    let transforms = Part::listed(connector, "transforms", TRANSFORMS);
    errors.extend(["predicates", "transforms"].into_iter().filter_map(|list| distinct(connector, list).err()));
    errors.extend(predicates.iter().flat_map(Part::faults));
    for part in &transforms {
        errors.extend(part.faults());
        errors.extend(part.condition(|alias| predicates.iter().find(|declared| declared.alias == alias)).err());
    }
    errors
}

/// Every fault in the converters that a config names.
pub fn validate_worker(worker: &Props) -> Vec<ConfigError> {
    Part::converters(worker).flat_map(|part| part.faults()).collect()
}

/// The keys that `connector` gains through the classes it names. Each comes as the prefix of the
/// definition's key, the group that a form shows it in, and the definition.
pub fn definitions_for(connector: &Props) -> Vec<(String, String, Definition)> {
    let mut all = Vec::new();
    for part in Part::listed(connector, "transforms", TRANSFORMS) {
        all.extend(part.definitions(
            "Transforms",
            &[TYPE.definition, VERSION.definition, PREDICATE.definition, NEGATE.definition],
        ));
    }
    for part in Part::listed(connector, "predicates", PREDICATES) {
        all.extend(part.definitions("Predicates", &[TYPE.definition, VERSION.definition]));
    }
    all.extend(Part::converters(connector).flat_map(|part| part.definitions("Converters", &[])));
    all
}

pub(crate) fn chain(connector: &Props, worker: &Props) -> Result<Chain, ConfigError> {
    let mut predicates = BTreeMap::<_, Arc<dyn Predicate>>::new();
    for part in Part::listed(connector, "predicates", PREDICATES) {
        predicates.insert(part.alias.clone(), part.build()?.into());
    }
    distinct(connector, "transforms")?;
    let mut steps = Vec::new();
    for part in Part::listed(connector, "transforms", TRANSFORMS) {
        let (predicate, negate) = part.condition(|alias| predicates.get(alias).cloned())?;
        steps.push(Step { transform: part.build()?, alias: part.alias, predicate, negate });
    }
    // A connector that names a class inherits none of the worker's keys for it.
    let converter = |key: &str| {
        let named = Part::converters(connector).chain(Part::converters(worker)).find(|part| part.alias == key);
        named.map_or_else(|| (byte_array::CLASS.build)(&Props::new()), |part| part.build())
    };
    Ok(Chain {
        steps,
        key_converter: converter("key.converter")?,
        value_converter: converter("value.converter")?,
        header_converter: converter("header.converter")?,
        mirrors_records: connector.get("connector.class").is_some_and(|class| class.contains("MirrorSource")),
        tolerance: Tolerance::new(connector)?,
    })
}

/// One transform, predicate or converter that a config asks for.
struct Part<T: ?Sized + 'static> {
    alias: String,
    prefix: String,
    /// The keys under the prefix.
    settings: Props,
    class: Result<&'static Class<T>, ConfigError>,
}

impl<T: ?Sized> Part<T> {
    fn listed(config: &Props, list: &str, classes: &'static [Class<T>]) -> Vec<Self> {
        let part = |alias: &str| {
            let prefix = format!("{list}.{alias}.");
            let settings = with_prefix(config, &prefix);
            let class = TYPE.get(&settings).and_then(|name| choose(classes, TYPE.key(), &name));
            Self { alias: alias.to_owned(), class: class.map_err(|error| error.under(&prefix)), prefix, settings }
        };
        aliases(config, list).map(part).collect()
    }

    fn build(&self) -> Result<Box<T>, ConfigError> {
        (self.class.clone()?.build)(&self.settings).map_err(|error| error.under(&self.prefix))
    }

    fn own_definitions(&self) -> &'static [Definition] {
        self.class.as_ref().map_or(&[], |class| class.definitions)
    }

    fn faults(&self) -> Vec<ConfigError> {
        let bad_keys = self.own_definitions().iter().filter_map(|definition| definition.text(&self.settings).err());
        let faults: Vec<_> = bad_keys.map(|error| error.under(&self.prefix)).collect();
        if faults.is_empty() { self.build().err().into_iter().collect() } else { faults }
    }

    fn definitions(&self, heading: &str, common: &[Definition]) -> Vec<(String, String, Definition)> {
        let all = common.iter().chain(self.own_definitions());
        all.map(|definition| (self.prefix.clone(), format!("{heading}: {}", self.alias), *definition)).collect()
    }
}

impl Part<dyn Converter> {
    fn converters(config: &Props) -> impl Iterator<Item = Self> {
        CONVERTER_KEYS.into_iter().filter_map(|(key, classes)| {
            let (prefix, class) = (format!("{key}."), choose(classes, key, config.get(key)?));
            Some(Self { alias: key.to_owned(), settings: with_prefix(config, &prefix), prefix, class })
        })
    }
}

impl Part<dyn Transform> {
    /// The transform's predicate, as `find` knows it, and whether it is negated.
    fn condition<P>(&self, find: impl Fn(&str) -> Option<P>) -> Result<(Option<P>, bool), ConfigError> {
        let read = || match PREDICATE.find(&self.settings)?.filter(|alias| !alias.is_empty()) {
            Some(alias) => match find(&alias) {
                Some(predicate) => Ok((Some(predicate), NEGATE.get(&self.settings)?)),
                None => Err(ConfigError::invalid(PREDICATE.key(), Some(&alias), "predicates does not list this alias")),
            },
            None => match self.settings.get(NEGATE.key()) {
                Some(value) => Err(ConfigError::invalid(NEGATE.key(), Some(value), "there is no predicate to negate")),
                None => Ok((None, false)),
            },
        };
        read().map_err(|error| error.under(&self.prefix))
    }
}

fn aliases<'a>(config: &'a Props, list: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    split_list(config.get(list).map_or("", String::as_str))
}

fn distinct(config: &Props, list: &str) -> Result<(), ConfigError> {
    let mut seen = BTreeSet::new();
    match aliases(config, list).find(|alias| !seen.insert(*alias)) {
        Some(alias) => Err(ConfigError::invalid(list, Some(alias), "Duplicate alias provided.")),
        None => Ok(()),
    }
}
