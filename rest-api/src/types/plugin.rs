//! Plugins, their settings and the result of validation, in Connect's shapes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PluginInfo {
    pub class: String,
    #[serde(rename = "type")]
    pub kind: PluginType,
    pub version: String,
}

/// In the order that Connect lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PluginType {
    Sink,
    Source,
    Transformation,
    Predicate,
    Converter,
    HeaderConverter,
}

/// One setting of a plugin. `type`, `importance` and `width` are Kafka's upper-case names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct KeyDefinition {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    pub default_value: Option<String>,
    pub importance: String,
    pub documentation: String,
    pub group: Option<String>,
    /// From 1, or -1 outside a group.
    pub order_in_group: i32,
    pub width: String,
    pub display_name: String,
    pub dependents: Vec<String>,
}

impl KeyDefinition {
    /// Clients of the API fail on a key with no definition.
    pub fn undeclared(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: "STRING".to_owned(),
            required: false,
            default_value: None,
            importance: "LOW".to_owned(),
            documentation: String::new(),
            group: None,
            order_in_group: -1,
            width: "NONE".to_owned(),
            display_name: name.to_owned(),
            dependents: Vec::new(),
        }
    }
}

/// What validation made of one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct KeyValue {
    pub name: String,
    pub value: Option<String>,
    pub recommended_values: Vec<String>,
    pub errors: Vec<String>,
    pub visible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ValidatedKey {
    pub definition: KeyDefinition,
    pub value: KeyValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Validation {
    /// `connector.class`, as it was sent.
    pub(crate) name: String,
    error_count: usize,
    groups: Vec<String>,
    pub(crate) configs: Vec<ValidatedKey>,
}

impl Validation {
    /// Counts the errors and lists the groups of `configs`.
    pub fn new(name: String, configs: Vec<ValidatedKey>) -> Self {
        let mut groups = Vec::new();
        for group in configs.iter().filter_map(|key| key.definition.group.as_ref()) {
            if !groups.contains(group) {
                groups.push(group.clone());
            }
        }
        let error_count = configs.iter().map(|key| key.value.errors.len()).sum();
        Self { name, error_count, groups, configs }
    }
}
