//! How alike Tain's answer must be to Java's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Likeness {
    Shape,
    Equal,
    Covers,
    Settings,
}

/// The facts of one answer, as lines that can be compared as sets.
type Facts = BTreeSet<String>;

impl Likeness {
    /// Empty when the answers agree.
    pub fn differences(self, java: &Value, tain: &Value) -> Vec<String> {
        match self {
            Self::Shape => two_way(&leaves(java, kind), &leaves(tain, kind)),
            Self::Equal => two_way(&leaves(java, content), &leaves(tain, content)),
            Self::Covers => only("Java", &leaves(java, content), &leaves(tain, content)),
            Self::Settings => {
                let fields = two_way(&fields(java), &fields(tain));
                let definitions = only("Java", &definitions(java), &definitions(tain));
                [fields, definitions, two_way(&verdicts(java), &verdicts(tain))].concat()
            }
        }
    }
}

fn two_way(java: &Facts, tain: &Facts) -> Vec<String> {
    [only("Java", java, tain), only("Tain", tain, java)].concat()
}

fn only(who: &str, theirs: &Facts, others: &Facts) -> Vec<String> {
    theirs.difference(others).map(|fact| format!("only {who} has {fact}")).collect()
}

/// A fact for each place in `json`. Positions in arrays do not count, since Java's order is often a hash map's.
fn leaves(json: &Value, describe: fn(&str, &Value) -> String) -> Facts {
    let mut facts = Facts::new();
    let mut pending = vec![(String::new(), json)];
    while let Some((path, value)) = pending.pop() {
        facts.insert(format!("{path} {}", describe(&path, value)));
        match value {
            Value::Object(fields) => pending.extend(fields.iter().map(|(key, value)| (format!("{path}/{key}"), value))),
            Value::Array(items) => pending.extend(items.iter().map(|item| (format!("{path}/*"), item))),
            _ => {}
        }
    }
    facts
}

fn kind(_path: &str, value: &Value) -> String {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
    .to_owned()
}

fn content(path: &str, value: &Value) -> String {
    let is_per_worker = path.ends_with("/worker_id") || path.ends_with("/last_modified");
    if value.is_array() || value.is_object() || is_per_worker { kind(path, value) } else { value.to_string() }
}

/// The names of the fields, whatever they hold.
fn fields(json: &Value) -> Facts {
    leaves(json, |_, _| String::new()).into_iter().filter(|path| !path.ends_with("* ")).collect()
}

/// What a form needs of each key, from a list of definitions or from a validation.
fn definitions(json: &Value) -> Facts {
    let validated = entries(&json["configs"]).map(|entry| &entry["definition"]);
    let definitions = entries(json).chain(validated).filter(|definition| !definition.is_null());
    definitions.map(|key| json!([key["name"], key["type"], key["required"]]).to_string()).collect()
}

/// A validation's name, and the keys that it found errors in.
fn verdicts(json: &Value) -> Facts {
    let values = entries(&json["configs"]).map(|entry| &entry["value"]);
    let faulty =
        values.filter(|value| value["errors"] != json!([])).map(|value| format!("an error in {}", value["name"]));
    faulty.chain([format!("the name {}", json["name"])]).collect()
}

fn entries(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten()
}
