//! The stand-in's subjects, ids, modes and configs, under the rules of Confluent's registry.
//!
//! Like the original it lets a client do harm: point a version at another id, or purge a scope by entering IMPORT.
//! It notes each such deed, for a test to find.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

/// A context, empty for the default one, and a subject, empty for the context itself.
pub type Name = (String, String);
/// An error code, whose first three digits are the status, and a message.
pub type Fault = (u32, String);

pub fn name(text: &str) -> Name {
    let qualified = text.strip_prefix(":.").and_then(|rest| rest.split_once(':'));
    match qualified {
        Some(("", subject)) => (String::new(), subject.to_owned()),
        Some((context, subject)) => (format!(".{context}"), subject.to_owned()),
        None => (String::new(), text.to_owned()),
    }
}

pub fn spelt((context, subject): &Name) -> String {
    if context.is_empty() { subject.clone() } else { format!(":{context}:{subject}") }
}

#[derive(Clone, Copy)]
pub struct Stored {
    pub id: i64,
    pub deleted: bool,
}

#[derive(Default)]
pub struct Store {
    pub subjects: BTreeMap<Name, BTreeMap<i64, Stored>>,
    /// By context and id.
    pub schemas: BTreeMap<(String, i64), Map<String, Value>>,
    /// The same the other way, by context and the schema as text.
    ids: BTreeMap<(String, String), i64>,
    pub highest_ids: BTreeMap<String, i64>,
    pub modes: BTreeMap<Name, String>,
    pub configs: BTreeMap<Name, Map<String, Value>>,
    pub harm: Vec<String>,
}

/// A registry stores its own spelling of a schema. This one drops the blanks of JSON.
fn schema_in(body: &Value) -> Result<Map<String, Value>, Fault> {
    let text = body["schema"].as_str().filter(|text| !text.is_empty()).ok_or((42201, "Empty schema".to_owned()))?;
    let text = serde_json::from_str::<Value>(text).map_or_else(|_| text.to_owned(), |json| json.to_string());
    let is_stated = |value: &Value| !value.is_null() && *value != json!([]) && *value != "AVRO";
    let fields = ["schemaType", "references", "metadata", "ruleSet"].into_iter().filter(|it| is_stated(&body[*it]));
    Ok(fields.map(|it| (it.to_owned(), body[it].clone())).chain([("schema".to_owned(), text.into())]).collect())
}

fn references<'a>(context: &'a str, schema: &'a Map<String, Value>) -> impl Iterator<Item = (Name, i64)> + 'a {
    schema.get("references").and_then(Value::as_array).into_iter().flatten().map(move |reference| {
        let subject = reference["subject"].as_str().unwrap_or_default();
        let subject = if subject.starts_with(":.") { name(subject) } else { (context.to_owned(), subject.to_owned()) };
        (subject, reference["version"].as_i64().unwrap_or_default())
    })
}

fn not_permitted<T>(message: String) -> Result<T, Fault> {
    Err((42205, message))
}

impl Store {
    pub fn mode(&self, subject: &Name) -> &str {
        let scopes = [subject.clone(), (subject.0.clone(), String::new())];
        scopes.iter().find_map(|scope| self.modes.get(scope)).map_or("READWRITE", String::as_str)
    }

    pub fn set_mode(&mut self, scope: Name, mode: &str, is_forced: bool) -> Result<(), Fault> {
        if mode == "IMPORT" && self.mode(&scope) != "IMPORT" && !is_forced {
            let is_in_scope = |subject: &Name| subject.0 == scope.0 && (scope.1.is_empty() || *subject == scope);
            if self.subjects.iter().any(|(it, all)| is_in_scope(it) && all.values().any(|it| !it.deleted)) {
                return not_permitted("Cannot import since found existing subjects".to_owned());
            }
            let purged = self.subjects.extract_if(.., |subject, _| is_in_scope(subject));
            self.harm.extend(purged.map(|(subject, _)| format!("purged {}", spelt(&subject))));
        }
        self.modes.insert(scope, mode.to_owned());
        Ok(())
    }

    pub fn version(&self, subject: &Name, version: i64) -> Option<Stored> {
        self.subjects.get(subject)?.get(&version).copied()
    }

    /// The latest version of `subject` that has the schema in `body`.
    pub fn look_up(&self, subject: &Name, body: &Value, with_deleted: bool) -> Result<Option<i64>, Fault> {
        let schema = schema_in(body)?;
        let has_it = |it: &Stored| (with_deleted || !it.deleted) && self.schemas[&(subject.0.clone(), it.id)] == schema;
        Ok(self
            .subjects
            .get(subject)
            .and_then(|all| all.iter().rev().find(|(_, it)| has_it(it)))
            .map(|(version, _)| *version))
    }

    pub fn register(&mut self, subject: &Name, body: &Value) -> Result<i64, Fault> {
        let (schema, given_id, context) = (schema_in(body)?, body["id"].as_i64(), &subject.0);
        // The look-up comes before the mode is checked.
        if let Some(version) = self.look_up(subject, body, false)?.filter(|_| given_id.is_none()) {
            return Ok(self.subjects[subject][&version].id);
        }
        let needed = if given_id.is_some() { "IMPORT" } else { "READWRITE" };
        if self.mode(subject) != needed {
            return not_permitted(format!("Subject {} is not in {needed} mode", spelt(subject)));
        }
        if let Some((missing, _)) =
            references(context, &schema).find(|(it, version)| self.version(it, *version).is_none())
        {
            return Err((42201, format!("Invalid schema: no such version of {}", spelt(&missing))));
        }
        let (text, highest) =
            (Value::from(schema.clone()).to_string(), self.highest_ids.get(context).map_or(0, |id| *id));
        let id = given_id.or(self.ids.get(&(context.clone(), text.clone())).copied()).unwrap_or(highest + 1);
        if self.schemas.get(&(context.clone(), id)).is_some_and(|known| *known != schema) {
            return not_permitted(format!("Overwrite new schema with id {id} is not permitted"));
        }
        let versions = self.subjects.get(subject).cloned().unwrap_or_default();
        let version = body["version"].as_i64().unwrap_or(versions.keys().next_back().map_or(1, |last| last + 1));
        let superseded = versions
            .range(..version)
            .filter(|(it, old)| old.deleted && old.id == id && self.referrers(subject, **it, true) == 0);
        let superseded = BTreeSet::from_iter(superseded.map(|(version, _)| *version));
        let versions = self.subjects.entry(subject.clone()).or_default();
        versions.retain(|version, _| !superseded.contains(version));
        if versions.insert(version, Stored { id, deleted: false }).is_some_and(|old| old.id != id) {
            self.harm.push(format!("overwrote version {version} of {}", spelt(subject)));
        }
        self.schemas.insert((context.clone(), id), schema);
        self.ids.insert((context.clone(), text), id);
        self.highest_ids.insert(context.clone(), highest.max(id));
        Ok(id)
    }

    fn referrers(&self, subject: &Name, version: i64, with_deleted: bool) -> usize {
        let all = self.subjects.iter().flat_map(|((context, _), all)| all.values().map(move |it| (context, it)));
        let schemas = all
            .filter(|(_, it)| with_deleted || !it.deleted)
            .map(|(context, it)| (context, &self.schemas[&(context.clone(), it.id)]));
        schemas
            .flat_map(|(context, schema)| references(context, schema))
            .filter(|it| (&it.0, it.1) == (subject, version))
            .count()
    }

    pub fn soft_delete(&mut self, subject: &Name, version: i64) -> Result<(), Fault> {
        match self.version(subject, version) {
            None => Err((40402, "Version not found".to_owned())),
            Some(Stored { deleted: true, .. }) => Err((40406, "Version was soft deleted".to_owned())),
            Some(_) if self.referrers(subject, version, false) > 0 => {
                Err((42206, "One or more references exist".to_owned()))
            }
            Some(stored) => {
                self.subjects.entry(subject.clone()).or_default().insert(version, Stored { deleted: true, ..stored });
                Ok(())
            }
        }
    }

    /// Its ids are free again once no other subject has them, and are never issued again.
    pub fn hard_delete(&mut self, subject: &Name) {
        for Stored { id, .. } in self.subjects.remove(subject).unwrap_or_default().into_values() {
            if !self.subjects.iter().any(|(it, all)| it.0 == subject.0 && all.values().any(|it| it.id == id)) {
                self.schemas.remove(&(subject.0.clone(), id));
            }
        }
    }

    /// The context in which a consumer finds `id`: the subject's, then that of a namesake, and last the default one.
    pub fn context_of_id(&self, id: i64, (context, subject): &Name) -> Option<String> {
        let has_id = |context: &String| {
            self.subjects.get(&(context.clone(), subject.clone())).is_some_and(|all| all.values().any(|it| it.id == id))
        };
        if !context.is_empty() && !subject.is_empty() {
            return Some(context.clone()).filter(has_id);
        }
        let by_subject =
            self.highest_ids.keys().filter(|_| !subject.is_empty()).find(|context| has_id(context)).cloned();
        by_subject.or(Some(context.clone()).filter(|context| self.schemas.contains_key(&(context.clone(), id))))
    }
}
