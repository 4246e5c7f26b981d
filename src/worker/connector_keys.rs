//! The keys that every connector has, whatever its class.

use tain_connector::Plugin;
use tain_connector::config::{ConfigDef, Definition, Importance, Kind, Setting, not_empty, split_list};

use crate::plugins;
use crate::settings::checks::topic_name;

const COMMON: &str = "Common";
const EXACTLY_ONCE: &str = "Exactly Once Support";

pub const NAME: Setting<String> = Setting::required("name", "The connector's name, unique in its cluster.")
    .checked_by(usable_name)
    .shown_as(COMMON, "Connector name");
pub const CLASS: Setting<String> =
    Setting::required("connector.class", "The connector's class, by full name, simple name or alias.")
        .shown_as(COMMON, "Connector class");
pub const TASKS_MAX: Setting<i32> = Setting::new(
    "tasks.max",
    "1",
    "The most tasks to run. Left unset, a connector gets one for each worker. One task uses several cores.",
)
.at_least(1)
.importance(Importance::High)
.shown_as(COMMON, "Tasks max");
pub const TASKS_MAX_ENFORCE: Setting<bool> =
    Setting::new("tasks.max.enforce", "true", "Whether a connector with more than `tasks.max` tasks fails.")
        .shown_as(COMMON, "Enforce tasks max");
pub const KEY_CONVERTER: Setting<String> =
    Setting::optional("key.converter", "How record keys become bytes. Unset, they stay as they are.")
        .kind(Kind::Class)
        .shown_as(COMMON, "Key converter class");
pub const VALUE_CONVERTER: Setting<String> =
    Setting::optional("value.converter", "How record values become bytes. Unset, they stay as they are.")
        .kind(Kind::Class)
        .shown_as(COMMON, "Value converter class");
pub const HEADER_CONVERTER: Setting<String> =
    Setting::optional("header.converter", "How header values become bytes. Unset, they stay as they are.")
        .kind(Kind::Class)
        .shown_as(COMMON, "Header converter class");
const TRANSFORMS: Setting<Vec<String>> =
    Setting::new("transforms", "", "Aliases of the transforms to run on each record, in order.")
        .shown_as("Transforms", "Transforms");
const PREDICATES: Setting<Vec<String>> =
    Setting::new("predicates", "", "Aliases of the predicates that transforms may use.")
        .shown_as("Predicates", "Predicates");
const RELOAD: Setting<String> =
    Setting::new("config.action.reload", "restart", "Has no effect: no built-in config provider's values expire.")
        .one_of(&["none", "restart"])
        .shown_as(COMMON, "Reload Action");
pub const CREATION_GROUPS: Setting<Vec<String>> = Setting::new(
    "topic.creation.groups",
    "",
    "Groups of rules for missing topics, each set under `topic.creation.<group>.`; `default` takes the rest.",
)
.checked_by(distinct)
.shown_as("Topic Creation", "Topic Creation Groups");
pub const EXACTLY_ONCE_SUPPORT: Setting<String> =
    Setting::new("exactly.once.support", "requested", "`required` refuses to run without transactions.")
        .one_of(&["requested", "required"])
        .importance(Importance::Medium)
        .shown_as(EXACTLY_ONCE, "Exactly once support");
pub const BOUNDARY: Setting<String> =
    Setting::new("transaction.boundary", "poll", "When a transactional task commits.")
        .one_of(&["poll", "interval", "connector"])
        .importance(Importance::Medium)
        .shown_as(EXACTLY_ONCE, "Transaction Boundary");
pub const BOUNDARY_INTERVAL: Setting<i64> = Setting::optional(
    "transaction.boundary.interval.ms",
    "The time between commits under `transaction.boundary=interval`. Unset, it is `offset.flush.interval.ms`.",
)
.at_least(0)
.shown_as(EXACTLY_ONCE, "Transaction boundary interval");
pub const OFFSETS_TOPIC: Setting<String> = Setting::optional(
    "offsets.storage.topic",
    "A topic of the connector's own for its offsets, on the cluster that its tasks write to.",
)
.checked_by(topic_name)
.shown_as("offsets.topic", "Offsets topic");

/// The keys that an mm2.properties file may set at its top level, for every flow.
pub fn common() -> ConfigDef {
    let mut definitions = vec![
        NAME.definition,
        CLASS.definition,
        version("connector.plugin.version", "Connector version"),
        TASKS_MAX.definition,
        TASKS_MAX_ENFORCE.definition,
        KEY_CONVERTER.definition,
        version("key.converter.plugin.version", "Key converter version"),
        VALUE_CONVERTER.definition,
        version("value.converter.plugin.version", "Value converter version"),
        HEADER_CONVERTER.definition,
        version("header.converter.plugin.version", "Header converter version"),
        TRANSFORMS.definition,
        PREDICATES.definition,
        RELOAD.definition,
    ];
    definitions.extend(tain_transforms::error_definitions());
    definitions
}

/// [`common`], and the keys that Connect adds for source connectors.
pub fn all() -> ConfigDef {
    let mut definitions = common();
    definitions.extend([
        CREATION_GROUPS.definition,
        EXACTLY_ONCE_SUPPORT.definition,
        BOUNDARY.definition,
        BOUNDARY_INTERVAL.definition,
        OFFSETS_TOPIC.definition,
    ]);
    definitions
}

fn version(key: &'static str, display_name: &'static str) -> Definition {
    let help = "Has no effect: each plugin is built in, in one version.";
    Setting::<String>::optional(key, help).shown_as(COMMON, display_name).definition
}

fn usable_name(name: &str) -> Result<(), String> {
    not_empty(name)?;
    if name.chars().any(char::is_control) {
        Err("String may not contain control characters".to_owned())
    } else {
        Ok(())
    }
}

fn distinct(list: &str) -> Result<(), String> {
    let mut seen = std::collections::BTreeSet::new();
    match split_list(list).find(|entry| !seen.insert(*entry)) {
        Some(_) => Err("an entry is listed twice".to_owned()),
        None => Ok(()),
    }
}

/// The connector keys that an mm2.properties file may set at its top level.
pub fn dedicated_keys() -> ConfigDef {
    plugins::connectors().flat_map(Plugin::definitions).chain(common()).collect()
}
