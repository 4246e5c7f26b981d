//! A client of Confluent's Schema Registry API. It has no call that deletes for good.

mod apicurio;
mod error;
mod http;
mod keys;
mod pace;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};

pub use self::error::RegistryError;
use self::http::{Call, Http};
pub use self::keys::{RegistrySettings, is_registry_key, registry_definitions, urls_in};
use super::catalog::{Reference, Schema, SubjectName, Version};

const ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

type Outcome<T> = Result<T, RegistryError>;

pub struct Registry {
    http: Http,
}

/// One version of one subject. A reply about an id has only the schema's fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Row {
    #[serde(default)]
    pub subject: String,
    #[serde(default)]
    pub version: i32,
    #[serde(default)]
    pub id: i32,
    /// Only from Confluent 8.0 on.
    pub deleted: Option<bool>,
    pub max_id: Option<i32>,
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    rule_set: Value,
}

impl Row {
    pub fn into_version(self) -> Version {
        let Self { id, deleted, schema, schema_type, references, metadata, rule_set, .. } = self;
        let references = references.unwrap_or_default();
        let schema = Schema { references, metadata, rule_set, ..Schema::new(schema_type.as_deref(), &schema) };
        Version { id, deleted: deleted == Some(true), schema: schema.into() }
    }
}

#[derive(Deserialize)]
pub(super) struct Use {
    pub subject: String,
    pub version: i32,
}

/// Which part of a list to ask for.
#[derive(Clone, Copy)]
pub(super) struct Page {
    pub offset: usize,
    pub limit: usize,
    pub with_deleted: bool,
    pub of_all_contexts: bool,
}

impl Page {
    pub const FIRST_ROW: Self = Self { offset: 0, limit: 1, with_deleted: true, of_all_contexts: false };

    fn query(self) -> String {
        let Self { offset, limit, with_deleted, of_all_contexts } = self;
        let prefix = if of_all_contexts { "&subjectPrefix=%3A*%3A" } else { "" };
        format!("deleted={with_deleted}&offset={offset}&limit={limit}{prefix}")
    }
}

impl Registry {
    pub(super) fn new(settings: Arc<RegistrySettings>) -> Self {
        Self { http: Http::new(settings) }
    }

    /// For a command that someone waits for. It still pauses when the registry says 429.
    pub fn at_full_speed(mut self) -> Self {
        self.http.is_paced = false;
        self
    }

    /// Such as `A's schema registry`.
    pub fn name(&self) -> &str {
        &self.http.settings.name
    }

    pub fn requests(&self) -> u64 {
        self.http.requests.load(Ordering::Relaxed)
    }

    pub(super) fn look_spacing(&self) -> Duration {
        self.http.settings.look_spacing
    }

    pub(super) fn unusable(&self, fault: impl Into<String>) -> RegistryError {
        RegistryError::Unusable { registry: self.name().to_owned(), fault: fault.into() }
    }

    /// Whether it answers, and takes the login.
    pub async fn ping(&self) -> Outcome<()> {
        self.subjects(Page::FIRST_ROW).await.map(drop)
    }

    pub(super) async fn contexts(&self) -> Outcome<Vec<String>> {
        self.get("/contexts").await
    }

    /// `None` if the registry cannot list them in bulk.
    pub(super) async fn rows(&self, page: Page) -> Outcome<Option<Vec<Row>>> {
        absent_if_not_found(self.get(&format!("/schemas?{}", page.query())).await)
    }

    pub(super) async fn subjects(&self, page: Page) -> Outcome<Vec<String>> {
        self.get(&format!("/subjects?{}", page.query())).await
    }

    pub(super) async fn version_numbers(&self, subject: &SubjectName, with_deleted: bool) -> Outcome<Vec<i32>> {
        let path = format!("/subjects/{}/versions?deleted={with_deleted}", self.segment(subject)?);
        Ok(absent_if_not_found(self.get(&path).await)?.unwrap_or_default())
    }

    /// Soft-deleted or not.
    pub(super) async fn version(&self, subject: &SubjectName, number: i32) -> Outcome<Option<Row>> {
        let path = format!("/subjects/{}/versions/{number}?deleted=true", self.segment(subject)?);
        Ok(absent_if_not_found(self.get(&path).await)?.filter(|row| is_under(row, subject)))
    }

    /// With the highest id that its context has issued, if the registry tells.
    pub(super) async fn schema(&self, context: &str, id: i32) -> Outcome<Option<Row>> {
        absent_if_not_found(self.get(&format!("/schemas/ids/{id}?fetchMaxId=true{}", within(context))).await)
    }

    /// `None` if no schema of that context has that id.
    pub(super) async fn uses(&self, context: &str, id: i32) -> Outcome<Option<Vec<Use>>> {
        absent_if_not_found(self.get(&format!("/schemas/ids/{id}/versions?deleted=true{}", within(context))).await)
    }

    /// The id under which `subject` has this schema, however the two are spelt. It changes nothing.
    pub(super) async fn look_up(&self, subject: &SubjectName, schema: &Schema) -> Outcome<Option<i32>> {
        let path = format!("/subjects/{}?deleted=true", self.segment(subject)?);
        match self.send::<Row>(Method::POST, &path, Some(&json!(schema))).await {
            Err(error) if matches!(error.status(), Some(404 | 422)) => Ok(None),
            row => Ok(Some(row?).filter(|row| is_under(row, subject)).map(|row| row.id)),
        }
    }

    /// Gives the id that the registry says it has used.
    pub(super) async fn import(
        &self,
        subject: &SubjectName,
        number: i32,
        id: i32,
        schema: &Schema,
    ) -> Outcome<Option<i64>> {
        let mut body = json!(schema);
        (body["id"], body["version"]) = (id.into(), number.into());
        let path = format!("/subjects/{}/versions", self.segment(subject)?);
        Ok(self.send::<Value>(Method::POST, &path, Some(&body)).await?["id"].as_i64())
    }

    pub(super) async fn soft_delete(&self, subject: &SubjectName, number: i32) -> Outcome<()> {
        self.delete(&format!("/subjects/{}/versions/{number}", self.segment(subject)?)).await
    }

    /// The mode in force for a subject or a context. `None` if the registry has no modes.
    pub(super) async fn mode(&self, scope: &SubjectName) -> Outcome<Option<String>> {
        let path = format!("{}?defaultToGlobal=true", self.scoped("/mode", scope)?);
        let reply = absent_if_not_found(self.get::<Value>(&path).await)?;
        Ok(reply.and_then(|reply| reply["mode"].as_str().map(str::to_owned)))
    }

    /// Without `force`, entering IMPORT would delete the scope's soft-deleted versions for good.
    pub(super) async fn set_mode(&self, scope: &SubjectName, mode: &str) -> Outcome<()> {
        let path = format!("{}?force=true", self.scoped("/mode", scope)?);
        self.send::<IgnoredAny>(Method::PUT, &path, Some(&json!({"mode": mode}))).await.map(drop)
    }

    pub(super) async fn clear_mode(&self, subject: &SubjectName) -> Outcome<()> {
        self.delete(&format!("/mode/{}", self.segment(subject)?)).await
    }

    /// What the subject sets itself.
    pub(super) async fn config(&self, subject: &SubjectName) -> Outcome<Map<String, Value>> {
        if self.is_apicurio() && !self.has_compatibility_rule(subject).await? {
            return Ok(Map::new());
        }
        Ok(absent_if_not_found(self.get(&format!("/config/{}", self.segment(subject)?)).await)?.unwrap_or_default())
    }

    /// The compatibility level that the subjects of a context inherit.
    pub(super) async fn level_in_force(&self, context: &SubjectName) -> Outcome<Option<Value>> {
        let path = format!("{}?defaultToGlobal=true", self.scoped("/config", context)?);
        let config = absent_if_not_found(self.get::<Map<String, Value>>(&path).await)?;
        Ok(config.and_then(|mut config| config.remove("compatibilityLevel")))
    }

    pub(super) async fn set_config(&self, subject: &SubjectName, config: &Value) -> Outcome<()> {
        let path = format!("/config/{}", self.segment(subject)?);
        self.send::<IgnoredAny>(Method::PUT, &path, Some(config)).await.map(drop)
    }

    pub(super) async fn clear_config(&self, subject: &SubjectName) -> Outcome<()> {
        self.delete(&format!("/config/{}", self.segment(subject)?)).await
    }

    fn scoped(&self, route: &str, scope: &SubjectName) -> Outcome<String> {
        let is_default_context = scope.context.is_empty() && scope.name.is_empty();
        Ok(if is_default_context { route.to_owned() } else { format!("{route}/{}", self.segment(scope)?) })
    }

    /// A URL's dots are resolved even when they are escaped, and the call would then go to another route.
    fn segment(&self, subject: &SubjectName) -> Outcome<String> {
        match subject.to_string().as_str() {
            name @ ("" | "." | "..") => Err(RegistryError::Differs {
                registry: self.name().to_owned(),
                fault: format!("cannot be asked about a subject named {name:?}"),
            }),
            name => Ok(utf8_percent_encode(name, ESCAPES).to_string()),
        }
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Outcome<T> {
        self.send(Method::GET, path, None).await
    }

    async fn delete(&self, path: &str) -> Outcome<()> {
        let call = Call { method: Method::DELETE, path, body: None, root: None };
        absent_if_not_found(self.http.send(&call).await).map(drop)
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Outcome<T> {
        self.call(Call { method, path, body, root: None }).await
    }

    async fn call<T: DeserializeOwned>(&self, call: Call<'_>) -> Outcome<T> {
        // The parser's own words could quote the reply.
        serde_json::from_slice(&self.http.send(&call).await?).map_err(|_| {
            let path = call.path.split('?').next().unwrap_or_default();
            self.unusable(format!("answers {} {path} as no schema registry does; check its URL", call.method))
        })
    }
}

/// The end of a query that asks for an id in `context`.
fn within(context: &str) -> String {
    match context {
        "" => String::new(),
        _ => format!("&subject={}", utf8_percent_encode(&SubjectName::new(context, "").to_string(), ESCAPES)),
    }
}

/// For a subject that the default context lacks, Confluent answers with its namesake in another context.
fn is_under(row: &Row, subject: &SubjectName) -> bool {
    SubjectName::parse(&row.subject) == *subject
}

fn absent_if_not_found<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(error) if matches!(error.status(), Some(404 | 405 | 501)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_rows_of_a_registry() {
        let seed = br#"[{"subject":":.A:t-value","version":1,"id":7,"schema":"\"int\"","references":[{"name":"n","subject":"s","version":1}],"ruleSet":{"domainRules":[]}}]"#;
        tain_fuzz::bytes([seed], |bytes| {
            for row in serde_json::from_slice::<Vec<Row>>(bytes).unwrap_or_default() {
                let (subject, schema) = (SubjectName::parse(&row.subject), row.into_version().schema);
                schema.references.iter().for_each(|reference| drop(reference.subject_from(&subject.context)));
                assert!(schema.has_metadata_and_rules_of(&schema));
            }
        });
    }
}
