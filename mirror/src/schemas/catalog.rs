//! What a registry holds: subjects, their versions, and the schema under each.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Prints as the API spells it: `name` in the default context, and `:.context:name` in another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SubjectName {
    /// Empty for the default context. Any other starts with a dot.
    pub context: Arc<str>,
    /// Empty where the context itself is meant.
    pub name: Arc<str>,
}

impl SubjectName {
    pub fn new(context: &str, name: &str) -> Self {
        Self { context: context.into(), name: name.into() }
    }

    pub fn parse(text: &str) -> Self {
        let (context, name) = split_context(text).unwrap_or(("", text));
        Self::new(context, name)
    }
}

fn split_context(text: &str) -> Option<(&str, &str)> {
    let (context, name) = text.strip_prefix(':').filter(|rest| rest.starts_with('.'))?.split_once(':')?;
    Some((if context == "." { "" } else { context }, name))
}

impl fmt::Display for SubjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.context {
            "" => f.write_str(&self.name),
            context => write!(f, ":{context}:{}", self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

impl Reference {
    /// A subject that names no context is in the referrer's.
    pub fn subject_from(&self, context: &str) -> SubjectName {
        let (context, name) = split_context(&self.subject).unwrap_or((context, &self.subject));
        SubjectName::new(context, name)
    }

    pub fn names_context(&self) -> bool {
        split_context(&self.subject).is_some()
    }
}

/// All that an id stands for, with the API's field names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    pub schema_type: Arc<str>,
    /// Empty in a catalog that is only compared with.
    #[serde(rename = "schema")]
    pub text: Arc<str>,
    #[serde(skip)]
    pub digest: u64,
    pub references: Vec<Reference>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub rule_set: Value,
}

impl Schema {
    /// With no references, metadata or rules. As in the API, no type means Avro.
    pub fn new(schema_type: Option<&str>, text: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        Self {
            schema_type: schema_type.unwrap_or("AVRO").into(),
            text: text.into(),
            digest: hasher.finish(),
            references: Vec::new(),
            metadata: Value::Null,
            rule_set: Value::Null,
        }
    }

    /// What tells two schemas of one registry apart, in a form that can be sorted.
    pub(super) fn identity(&self) -> (u64, String) {
        (self.digest, json!([self.schema_type, self.references, self.metadata, self.rule_set]).to_string())
    }

    pub fn has_metadata_and_rules_of(&self, other: &Self) -> bool {
        stated(&self.metadata) == stated(&other.metadata) && stated(&self.rule_set) == stated(&other.rule_set)
    }
}

/// `value` without what one registry spells out and another leaves unsaid: nulls, `false` and empty collections.
pub(super) fn stated(value: &Value) -> Option<Value> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(items) => {
            let items = Vec::from_iter(items.iter().filter_map(stated));
            (!items.is_empty()).then_some(items.into())
        }
        Value::Object(fields) => {
            let fields = fields.iter().filter_map(|(name, field)| Some((name.clone(), stated(field)?)));
            Some(serde_json::Map::from_iter(fields)).filter(|fields| !fields.is_empty()).map(Value::Object)
        }
        other => Some(other.clone()),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub id: i32,
    /// Softly: records that bear its id can still be read.
    pub deleted: bool,
    pub schema: Arc<Schema>,
}

/// By their numbers.
pub type Versions = BTreeMap<i32, Version>;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub subjects: BTreeMap<SubjectName, Versions>,
    /// Whether the registry can keep ids apart in contexts.
    pub has_contexts: bool,
    /// Counts the changes to a catalog that follows a registry.
    pub revision: u64,
}

impl Catalog {
    pub fn version(&self, subject: &SubjectName, number: i32) -> Option<&Version> {
        self.subjects.get(subject)?.get(&number)
    }

    pub fn insert(&mut self, subject: SubjectName, number: i32, version: Version) {
        self.subjects.entry(subject).or_default().insert(number, version);
        self.revision += 1;
    }

    /// With no versions, the subject is gone.
    pub fn replace(&mut self, subject: &SubjectName, versions: Versions) {
        if versions.is_empty() {
            self.subjects.remove(subject)
        } else {
            self.subjects.insert(subject.clone(), versions)
        };
        self.revision += 1;
    }

    pub fn versions(&self) -> impl Iterator<Item = (&SubjectName, i32, &Version)> {
        self.subjects.iter().flat_map(|(subject, all)| all.iter().map(move |(number, it)| (subject, *number, it)))
    }

    /// Whether it has every version that `schema` refers to, however indirectly.
    pub fn resolves(&self, context: &str, schema: &Schema) -> bool {
        let referred = |context: &str, schema: &Schema| {
            Vec::from_iter(schema.references.iter().map(|it| (it.subject_from(context), it.version)))
        };
        let (mut next, mut seen) = (referred(context, schema), BTreeSet::new());
        while let Some((subject, number)) = next.pop() {
            let Some(version) = self.version(&subject, number) else { return false };
            if seen.insert((subject.clone(), number)) {
                next.extend(referred(&subject.context, &version.schema));
            }
        }
        true
    }

    pub fn in_context<'a>(&'a self, context: &'a str) -> impl Iterator<Item = (&'a SubjectName, &'a Versions)> {
        self.subjects.range(SubjectName::new(context, "")..).take_while(move |(it, _)| *it.context == *context)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_colon_and_a_dot_open_a_context() {
        let parsed = [":.A:t-value", ":.:t", "a:b", ":a:b", ":.A:b:c/é"].map(SubjectName::parse);
        let expected = [(".A", "t-value"), ("", "t"), ("", "a:b"), ("", ":a:b"), (".A", "b:c/é")];
        assert_eq!(parsed, expected.map(|(context, name)| SubjectName::new(context, name)));
    }

    #[test]
    fn defaults_that_are_spelt_out_change_no_rule() {
        let terse = json!({"domainRules": [{"name": "r"}]});
        let spelt = json!({"migrationRules": [], "domainRules": [{"disabled": false, "name": "r", "doc": null}]});
        assert_eq!((stated(&spelt), stated(&json!({"tags": {}}))), (Some(terse), None));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_subject_is_read_as_it_was_printed(context in r"(\.[a.]{1,3})?", name in "[a/é][a:./é%]{0,5}") {
            let subject = SubjectName::new(&context, &name);
            prop_assert_eq!(SubjectName::parse(&subject.to_string()), subject);
        }
    }
}
