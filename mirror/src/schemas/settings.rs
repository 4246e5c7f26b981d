//! The keys of schema mirroring, and their values in one connector.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Importance, Kind, Setting};
use tain_connector::regex::{PatternList, check_pattern_list};

use super::registry::{Registry, RegistrySettings, urls_in};
pub use super::registry::{is_registry_key, registry_definitions};
use crate::flow::{Side, SourceSettings};

const SOURCE_URL: Setting<String> = Setting::optional(
    "source.cluster.schema.registry.url",
    "The source's schema registry. With the target's, it turns schema mirroring on. In a dedicated file it is `<alias>.schema.registry.url`.",
)
.importance(Importance::Medium);
const TARGET_URL: Setting<String> =
    Setting::optional("target.cluster.schema.registry.url", "The target's schema registry.")
        .importance(Importance::Medium);
const ENABLED: Setting<bool> =
    Setting::new("tain.schemas.enabled", "true", "With false, the flow leaves both schema registries alone.");
const SUBJECTS: Setting<String> = Setting::optional(
    "tain.schemas.subjects",
    "The subjects to copy, as Java regular expressions. Unset, those of the mirrored topics and those of no topic.",
)
.kind(Kind::List)
.checked_by(check_pattern_list);
const SUBJECTS_EXCLUDE: Setting<String> =
    Setting::new("tain.schemas.subjects.exclude", "", "Subjects to leave out, unless a copied schema refers to them.")
        .kind(Kind::List)
        .checked_by(check_pattern_list);
const CONTEXT: Setting<String> = Setting::optional(
    "tain.schemas.context",
    "The target's context to import into, or `.` for its default one. Unset, the default one unless ids would collide there.",
)
.checked_by(check_context);
const INTERVAL: Setting<i32> = Setting::new(
    "tain.schemas.interval.seconds",
    "60",
    "How often to look for soft deletes and changed configs. New schemas are looked for every second.",
)
.at_least(1);
const ORDERED: Setting<bool> = Setting::new(
    "tain.schemas.before.records",
    "true",
    "Whether records wait until the target's registry has their schemas.",
);
const PATIENCE: Setting<i32> = Setting::new(
    "tain.schemas.timeout.ms",
    "30000",
    "How long records wait for a registry that fails, the source's or the target's. After that they are copied without it.",
)
.at_least(0);

/// Dedicated mode sets these where its file has a flow the other way, or more registries that feed the target's.
const SHARING_HINTS: [&str; 2] = ["tain.opposite.enabled", SchemaSettings::OTHER_SOURCES];

/// It holds secrets, and so has no `Debug`.
#[derive(Clone)]
pub struct SchemaSettings {
    pub topics: SourceSettings,
    /// By [`Side`].
    registries: [Arc<RegistrySettings>; 2],
    pub(super) subjects: Option<PatternList>,
    pub(super) excluded: PatternList,
    /// Where the user has chosen one. Empty is the default context.
    pub(super) context: Option<Arc<str>>,
    /// Other ids than the source's are bound to come to the target.
    pub(super) shares_target: bool,
    pub interval: Duration,
    pub is_ordered: bool,
    pub(super) patience: Duration,
    /// Equal for all tasks of one connector.
    pub identity: Arc<Props>,
}

impl SchemaSettings {
    pub const OTHER_SOURCES: &str = "tain.schemas.other.sources";

    pub fn definitions() -> ConfigDef {
        vec![
            SOURCE_URL.definition,
            TARGET_URL.definition,
            ENABLED.definition,
            SUBJECTS.definition,
            SUBJECTS_EXCLUDE.definition,
            CONTEXT.definition,
            INTERVAL.definition,
            ORDERED.definition,
            PATIENCE.definition,
        ]
    }

    /// The key of each side's registry that `config` lacks.
    pub fn missing_urls(config: &Props) -> impl Iterator<Item = &'static str> {
        [SOURCE_URL.key(), TARGET_URL.key()].into_iter().filter(|key| urls_in(config.get(*key)).is_empty())
    }

    /// Two clusters that use one registry have nothing to copy.
    pub fn has_one_registry(config: &Props) -> bool {
        let [source, target] = [SOURCE_URL.key(), TARGET_URL.key()].map(|key| urls_in(config.get(key)));
        source.iter().any(|url| target.contains(url))
    }

    /// Whether `config` asks for schemas, as far as that can be told with its references unresolved.
    pub fn are_wanted(config: &Props) -> bool {
        Self::missing_urls(config).next().is_none() && ENABLED.get(config) != Ok(false)
    }

    /// `None` where the flow copies no schemas.
    pub fn parse(config: &Props) -> Result<Option<Self>, ConfigError> {
        if !Self::are_wanted(config) || Self::has_one_registry(config) || !ENABLED.get(config)? {
            return Ok(None);
        }
        let topics = SourceSettings::parse(config)?;
        let registry = |side| RegistrySettings::parse(config, &topics.flow, side).map(Arc::new);
        let compile = |setting: &Setting<String>, text: String| {
            PatternList::new(&text).map_err(|error| ConfigError::invalid(setting.key(), Some(&text), error.to_string()))
        };
        let given = |setting: &Setting<String>| setting.find(config).map(|text| text.filter(|it| !it.is_empty()));
        let of_connector = config.iter().filter(|(key, _)| !key.starts_with("task.") && !key.starts_with("tain.task."));
        let settings = Self {
            registries: [registry(Side::Source)?, registry(Side::Target)?],
            subjects: given(&SUBJECTS)?.map(|text| compile(&SUBJECTS, text)).transpose()?,
            excluded: compile(&SUBJECTS_EXCLUDE, SUBJECTS_EXCLUDE.get(config)?)?,
            context: given(&CONTEXT)?.map(|name| context_named(&name)),
            shares_target: SHARING_HINTS.iter().any(|key| config.get(*key).is_some_and(|value| value == "true")),
            interval: Duration::from_secs(INTERVAL.get(config)?.unsigned_abs().into()),
            is_ordered: ORDERED.get(config)?,
            patience: Duration::from_millis(PATIENCE.get(config)?.unsigned_abs().into()),
            identity: Arc::new(of_connector.map(|(key, value)| (key.clone(), value.clone())).collect()),
            topics,
        };
        Ok(settings.topics.flow.enabled.then_some(settings))
    }

    /// A key that asks for schemas in vain, and why.
    pub fn warning(config: &Props) -> Option<(&'static str, String)> {
        let warning = match Vec::from_iter(Self::missing_urls(config))[..] {
            [missing] if missing == SOURCE_URL.key() => (TARGET_URL.key(), "the source has no schema.registry.url"),
            [_] => (SOURCE_URL.key(), "the target has no schema.registry.url"),
            [] if Self::has_one_registry(config) => (TARGET_URL.key(), "both clusters have the same registry"),
            _ => return None,
        };
        (ENABLED.get(config) == Ok(true)).then(|| (warning.0, format!("copies no schemas, because {}", warning.1)))
    }

    /// What the definitions cannot catch: the keys of the two registries' clients.
    pub fn validate(config: &Props) -> Option<ConfigError> {
        Self::parse(config).err().filter(|error| {
            let name = ["source.cluster.", "target.cluster."].iter().find_map(|side| error.key.strip_prefix(side));
            name.is_some_and(is_registry_key)
        })
    }

    pub fn check_stores(&self, side: Side) -> Result<(), ConfigError> {
        self.registries[side as usize].check_stores().map_err(|error| error.under(&format!("{side}.cluster.")))
    }

    /// A client that keeps to the rate limit, together with all others of this process. It connects on first use.
    pub fn registry(&self, side: Side) -> Registry {
        Registry::new(Arc::clone(&self.registries[side as usize]))
    }
}

/// The context for a name that may have letters which no context takes, as an alias may.
pub(super) fn context_named(name: &str) -> Arc<str> {
    match name.trim_start_matches('.').replace(|letter| !suits_a_context(letter), "_") {
        name if name.is_empty() => "".into(),
        name => format!(".{name}").into(),
    }
}

fn suits_a_context(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "._-".contains(letter)
}

fn check_context(name: &str) -> Result<(), String> {
    let fault = "a context's name has letters, digits, dots, hyphens and underscores, as in .east, and no colons";
    if name.chars().all(suits_a_context) { Ok(()) } else { Err(fault.to_owned()) }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::flow::tests::flow_config;

    pub fn config(entries: &[(&str, &str)]) -> Props {
        flow_config(&[&[(SOURCE_URL.key(), "http://a"), (TARGET_URL.key(), "http://b")], entries].concat())
    }

    pub fn settings(entries: &[(&str, &str)]) -> SchemaSettings {
        SchemaSettings::parse(&config(entries)).unwrap().unwrap()
    }

    #[test]
    fn it_takes_two_different_registries_to_turn_it_on() {
        let is_on = |entries: &[(&str, &str)]| SchemaSettings::parse(&config(entries)).unwrap().is_some();
        assert!(is_on(&[]));
        assert!(!is_on(&[(TARGET_URL.key(), " ")]) && !is_on(&[(ENABLED.key(), "false")]));
        assert!(!is_on(&[(TARGET_URL.key(), "http://c, http://user:pw@A:80/")]));
    }

    #[test]
    fn a_context_may_be_written_with_or_without_its_dot() {
        let context = |name| settings(&[(CONTEXT.key(), name)]).context;
        assert_eq!(
            ["east", ".east", ".", ""].map(context),
            [Some(".east"), Some(".east"), Some(""), None].map(|it| it.map(Arc::from))
        );
        assert!(SchemaSettings::parse(&config(&[(CONTEXT.key(), ":.east:")])).is_err());
    }
}
