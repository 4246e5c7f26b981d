//! The built-in plugins and the outcome of validation, in Connect's shapes.

use std::collections::BTreeMap;

use async_trait::async_trait;
use tain_connector::config::{ConfigError, Definition, Fallback, Kind, split_list};
use tain_connector::{Plugin, Props};
use tain_kafka::settings::{client_definitions, is_secret};
use tain_rest_api::types::{Config, KeyDefinition, KeyValue, PluginInfo, PluginType, ValidatedKey, Validation};
use tain_rest_api::{ApiError, ApiResult, KAFKA_VERSION, Plugins};

use crate::plugins;
use crate::settings::HIDDEN;
use crate::worker::clients::overridden;
use crate::worker::connector_keys::CLASS;
use crate::worker::{Worker, validation};

#[async_trait]
impl Plugins for Worker {
    fn plugins(&self) -> Vec<PluginInfo> {
        let connectors = plugins::connectors().map(|plugin| (plugin.class(), PluginType::Source));
        let others = tain_transforms::catalog().map(|entry| (entry.class, plugin_type(entry.kind)));
        let info = |(class, kind): (&str, _)| PluginInfo { class: class.into(), kind, version: KAFKA_VERSION.into() };
        connectors.chain(others).map(info).collect()
    }

    fn plugin_definitions(&self, plugin: &str) -> Option<Vec<KeyDefinition>> {
        let definitions = match plugins::find(plugin) {
            Some(connector) => validation::definitions(connector),
            None => tain_transforms::find(plugin)?.definitions,
        };
        let mut form = Form::default();
        Some(definitions.iter().map(|definition| form.add("", definition.group, definition)).collect())
    }

    /// Values are shown as they were sent, so never what a provider makes of them.
    async fn validate(&self, config: Config) -> ApiResult<Validation> {
        validation::check_size(&config).map_err(|error| ApiError::BadRequest(error.to_string()))?;
        let own = validation::definitions(plugin_of(&config)?);
        let own = own.into_iter().map(|definition| (String::new(), definition.group.map(str::to_owned), definition));
        let nested = tain_transforms::definitions_for(&config).into_iter();
        let errors = validation::check_online(&self.settings, &config).await;

        let mut form = Form::default();
        let mut keys = Vec::new();
        for (prefix, group, definition) in own.chain(nested.map(|(prefix, group, known)| (prefix, Some(group), known)))
        {
            let shown = form.add(&prefix, group.as_deref(), &definition);
            let text = config.get(&shown.name).or(shown.default_value.as_ref());
            let value = key_value(&shown.name, text.map(|text| normalised(definition.kind, text)), &errors);
            keys.push(ValidatedKey { definition: shown, value });
        }
        let overrides = config.keys().filter(|key| overridden(key).is_some());
        for key in overrides.chain(errors.iter().map(|error| &error.key)) {
            if !keys.iter().any(|listed| listed.value.name == *key) {
                let text = config.get(key).map(|text| if is_secret(key) { HIDDEN } else { text }.to_owned());
                // As in Java, an override is defined as its client defines it.
                let of_client = overridden(key).and_then(|key| client_definitions().find(|it| it.key == key));
                let definition = of_client.map_or_else(
                    || KeyDefinition::undeclared(key),
                    |it| form.add(&key[..key.len() - it.key.len()], None, it),
                );
                keys.push(ValidatedKey { definition, value: key_value(key, text, &errors) });
            }
        }
        Ok(Validation::new(config.get(CLASS.key()).cloned().unwrap_or_default(), keys))
    }
}

pub(super) fn plugin_of(config: &Props) -> ApiResult<&'static dyn Plugin> {
    let missing =
        || ApiError::BadRequest("Connector config contains no connector type: set connector.class".to_owned());
    let class = config.get(CLASS.key()).ok_or_else(missing)?;
    plugins::find(class).ok_or_else(|| ApiError::UnknownClass {
        class: class.clone(),
        available: plugins::connectors().map(|plugin| plugin.class().to_owned()).collect(),
    })
}

fn plugin_type(kind: tain_transforms::Kind) -> PluginType {
    match kind {
        tain_transforms::Kind::Transformation => PluginType::Transformation,
        tain_transforms::Kind::Predicate => PluginType::Predicate,
        tain_transforms::Kind::Converter => PluginType::Converter,
        tain_transforms::Kind::HeaderConverter => PluginType::HeaderConverter,
    }
}

/// Numbers the keys of each group in the order that they are added.
#[derive(Default)]
struct Form(BTreeMap<String, i32>);

impl Form {
    fn add(&mut self, prefix: &str, group: Option<&str>, definition: &Definition) -> KeyDefinition {
        let name = format!("{prefix}{}", definition.key);
        let next_in = |group: &str| *self.0.entry(group.to_owned()).and_modify(|order| *order += 1).or_insert(1);
        KeyDefinition {
            kind: format!("{:?}", definition.kind).to_ascii_uppercase(),
            required: definition.fallback == Fallback::Required,
            default_value: match definition.fallback {
                Fallback::Value(text) => Some(normalised(definition.kind, text)),
                Fallback::Required | Fallback::Unset => None,
            },
            importance: format!("{:?}", definition.importance).to_ascii_uppercase(),
            documentation: definition.help.to_owned(),
            group: group.map(str::to_owned),
            order_in_group: group.map_or(-1, next_in),
            width: if group.is_some() { "MEDIUM" } else { "NONE" }.to_owned(),
            display_name: definition.display_name.map_or_else(|| name.clone(), str::to_owned),
            dependents: Vec::new(),
            name,
        }
    }
}

/// A value as Java prints it once it has parsed it.
fn normalised(kind: Kind, text: &str) -> String {
    match kind {
        Kind::Password => HIDDEN.to_owned(),
        Kind::List => split_list(text).collect::<Vec<_>>().join(","),
        Kind::Boolean if !text.contains("${") => text.trim().to_ascii_lowercase(),
        _ => text.trim().to_owned(),
    }
}

fn key_value(name: &str, value: Option<String>, errors: &[ConfigError]) -> KeyValue {
    let errors = errors.iter().filter(|error| error.key == name).map(ConfigError::to_string).collect();
    KeyValue { name: name.to_owned(), value, recommended_values: Vec::new(), errors, visible: true }
}
