//! The stand-in's REST API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Quirks;
use super::store::{Fault, Name, Store, Stored, name, spelt};

pub struct Request {
    pub method: String,
    /// Decoded.
    pub segments: Vec<String>,
    pub query: BTreeMap<String, String>,
    pub body: Value,
}

impl Request {
    fn is(&self, flag: &str) -> bool {
        self.query.get(flag).is_some_and(|value| value == "true")
    }

    fn page<T>(&self, rows: impl Iterator<Item = T>, cap: usize) -> impl Iterator<Item = T> {
        let number = |field| self.query.get(field).and_then(|text: &String| text.parse::<usize>().ok());
        rows.skip(number("offset").unwrap_or(0)).take(number("limit").unwrap_or(cap).min(cap))
    }

    fn lists(&self, subject: &Name, stored: &Stored) -> bool {
        let is_everywhere = self.query.get("subjectPrefix").is_some_and(|prefix| prefix == ":*:");
        (is_everywhere || subject.0.is_empty()) && (self.is("deleted") || !stored.deleted)
    }
}

fn not_found(code: u32) -> Fault {
    (code, "Not found".to_owned())
}

fn row(store: &Store, subject: &Name, version: i64, quirks: &Quirks) -> Value {
    let Stored { id, deleted } = store.subjects[subject][&version];
    let mut row = Value::from(store.schemas[&(subject.0.clone(), id)].clone());
    (row["subject"], row["version"], row["id"]) = (spelt(subject).into(), version.into(), id.into());
    if !quirks.is_before_8 {
        row["deleted"] = deleted.into();
    }
    row
}

pub fn answer(store: &mut Store, quirks: &Quirks, request: &Request) -> Result<Value, Fault> {
    let segments = Vec::from_iter(request.segments.iter().map(String::as_str));
    match (request.method.as_str(), &segments[..]) {
        ("GET", ["contexts"]) if !quirks.has_no_contexts => Ok(["."]
            .into_iter()
            .chain(store.highest_ids.keys().map(String::as_str).filter(|it| !it.is_empty()))
            .collect()),
        // The prefix for all contexts is then a prefix like any other.
        ("GET", ["subjects"]) if quirks.has_no_contexts && request.query.contains_key("subjectPrefix") => Ok(json!([])),
        ("GET", ["schemas"]) if !quirks.has_no_bulk_list => {
            let all = store.subjects.iter().flat_map(|(subject, all)| all.iter().map(move |it| (subject, it)));
            let listed = request
                .page(all.filter(|(subject, (_, it))| request.lists(subject, it)), quirks.page_rows.unwrap_or(1000));
            Ok(listed.map(|(subject, (version, _))| row(store, subject, *version, quirks)).collect())
        }
        ("GET", ["schemas", "ids", id, rest @ ..]) => {
            by_id(store, request, id.parse().map_err(|_| not_found(40403))?, rest)
        }
        ("GET", ["subjects"]) => {
            let listed =
                store.subjects.iter().filter(|(subject, all)| all.values().any(|it| request.lists(subject, it)));
            Ok(request
                .page(listed, quirks.page_rows.unwrap_or(usize::MAX))
                .map(|(subject, _)| spelt(subject))
                .collect())
        }
        (_, ["subjects", subject, rest @ ..]) => of_subject(store, quirks, request, &name(subject), rest),
        (_, ["mode", scope @ ..]) => mode(store, request, name(scope.first().unwrap_or(&""))),
        (_, ["config", scope @ ..]) => config(store, request, name(scope.first().unwrap_or(&""))),
        _ => Err(not_found(40400)),
    }
}

fn by_id(store: &Store, request: &Request, id: i64, rest: &[&str]) -> Result<Value, Fault> {
    let subject = name(request.query.get("subject").map_or("", String::as_str));
    let context = store.context_of_id(id, &subject).ok_or(not_found(40403))?;
    if rest == ["versions"] {
        let all = store
            .subjects
            .iter()
            .filter(|(it, _)| it.0 == context)
            .flat_map(|(it, all)| all.iter().map(move |one| (it, one)));
        let uses = all.filter(|(_, (_, it))| it.id == id && (request.is("deleted") || !it.deleted));
        return Ok(uses
            .map(|(subject, (version, _))| json!({"subject": spelt(subject), "version": version}))
            .collect());
    }
    let mut schema = store.schemas[&(context.clone(), id)].clone();
    schema.extend(request.is("fetchMaxId").then(|| ("maxId".to_owned(), store.highest_ids[&context].into())));
    Ok(schema.into())
}

fn of_subject(
    store: &mut Store,
    quirks: &Quirks,
    request: &Request,
    subject: &Name,
    rest: &[&str],
) -> Result<Value, Fault> {
    let shown = |store: &Store, subject: &Name| {
        let all = store.subjects.get(subject).into_iter().flatten();
        Vec::from_iter(all.filter(|(_, it)| request.is("deleted") || !it.deleted).map(|(version, _)| *version))
    };
    match (request.method.as_str(), rest) {
        ("GET", ["versions"]) => {
            Some(shown(store, subject)).filter(|all| !all.is_empty()).map(Value::from).ok_or(not_found(40401))
        }
        ("GET", ["versions", version]) => {
            // A subject of the default context stands for its namesakes too.
            let contexts = store.highest_ids.keys().filter(|context| subject.0.is_empty() || **context == subject.0);
            let found = contexts.map(|context| (context.clone(), subject.1.clone())).find_map(|subject| {
                let version = shown(store, &subject)
                    .into_iter()
                    .rfind(|it| *version == "latest" || it.to_string() == *version)?;
                Some(row(store, &subject, version, quirks))
            });
            found.ok_or(not_found(40402))
        }
        ("POST", []) => {
            let version = store.look_up(subject, &request.body, request.is("deleted"))?.ok_or(not_found(40403))?;
            Ok(row(store, subject, version, quirks))
        }
        ("POST", ["versions"]) => {
            let mut body = request.body.clone();
            if quirks.drops_rules {
                body["ruleSet"] = Value::Null;
            }
            if quirks.ignores_ids {
                body["id"] = Value::Null;
                store.modes.clear();
            }
            Ok(json!({"id": store.register(subject, &body)?}))
        }
        ("DELETE", _) if request.is("permanent") => {
            store.harm.push(format!("deleted {} for good", spelt(subject)));
            store.hard_delete(subject);
            Ok(json!([]))
        }
        ("DELETE", ["versions", version]) => {
            store.soft_delete(subject, version.parse().map_err(|_| not_found(40402))?).map(|()| json!(1))
        }
        _ => Err(not_found(40400)),
    }
}

fn mode(store: &mut Store, request: &Request, scope: Name) -> Result<Value, Fault> {
    match request.method.as_str() {
        "PUT" => {
            store.set_mode(scope, request.body["mode"].as_str().unwrap_or_default(), request.is("force"))?;
            Ok(request.body.clone())
        }
        "DELETE" => store.modes.remove(&scope).map(|mode| json!({"mode": mode})).ok_or(not_found(40401)),
        _ if request.is("defaultToGlobal") || scope == Name::default() => Ok(json!({"mode": store.mode(&scope)})),
        _ => store.modes.get(&scope).map(|mode| json!({"mode": mode})).ok_or(not_found(40409)),
    }
}

fn config(store: &mut Store, request: &Request, scope: Name) -> Result<Value, Fault> {
    match request.method.as_str() {
        "PUT" => {
            // It takes the level under one name, and gives it under another.
            let fields =
                request.body.as_object().into_iter().flatten().filter(|(field, _)| *field != "compatibilityLevel");
            let named =
                |field: &String| if field == "compatibility" { "compatibilityLevel".to_owned() } else { field.clone() };
            store.configs.entry(scope).or_default().extend(fields.map(|(field, value)| (named(field), value.clone())));
            Ok(request.body.clone())
        }
        "DELETE" => store.configs.remove(&scope).map(Value::from).ok_or(not_found(40401)),
        _ => {
            let inherits = request.is("defaultToGlobal") || scope == Name::default();
            let default = || Map::from_iter([("compatibilityLevel".to_owned(), "BACKWARD".into())]);
            let inherited = || store.configs.get(&(scope.0.clone(), String::new())).cloned().unwrap_or_else(default);
            store.configs.get(&scope).cloned().or(inherits.then(inherited)).map(Value::from).ok_or(not_found(40408))
        }
    }
}
