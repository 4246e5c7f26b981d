//! What Apicurio tells only through its own API, which lies beside Confluent's.
//!
//! It numbers all versions in one sequence of global ids. Schema ids are no such sequence: it skips one whenever a
//! known schema is registered again.

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::http::Call;
use super::keys::APICURIOS_PATH;
use super::{Registry, RegistryError, absent_if_not_found};
use crate::schemas::catalog::SubjectName;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionIds {
    pub version: String,
    pub global_id: i32,
    pub content_id: i32,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(default)]
    artifacts: Vec<Artifact>,
    #[serde(default)]
    versions: Vec<VersionIds>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Artifact {
    id: String,
    /// Only the artifacts of no group are subjects.
    group_id: Option<String>,
}

impl Registry {
    pub fn is_apicurio(&self) -> bool {
        self.http.settings.urls[0].contains(APICURIOS_PATH)
    }

    /// `None` if no version has that global id.
    pub(in crate::schemas) async fn subjects_of_global_id(
        &self,
        id: i32,
    ) -> Result<Option<Vec<SubjectName>>, RegistryError> {
        let artifacts = self.native::<Listed>(&format!("/search/artifacts?globalId={id}")).await?.artifacts;
        let subjects = artifacts.iter().filter(|it| it.group_id.is_none()).map(|it| SubjectName::new("", &it.id));
        Ok(Some(subjects.collect()).filter(|_| !artifacts.is_empty()))
    }

    pub(in crate::schemas) async fn version_ids(
        &self,
        subject: &SubjectName,
    ) -> Result<Vec<VersionIds>, RegistryError> {
        let path = format!("/groups/default/artifacts/{}/versions?limit=100000", self.segment(subject)?);
        Ok(absent_if_not_found(self.native::<Listed>(&path).await)?.map(|listed| listed.versions).unwrap_or_default())
    }

    /// Confluent's API shows the level NONE both for that rule and for a subject that goes by the registry's.
    pub(super) async fn has_compatibility_rule(&self, subject: &SubjectName) -> Result<bool, RegistryError> {
        let path = format!("/groups/default/artifacts/{}/rules", self.segment(subject)?);
        let rules: Option<Vec<String>> = absent_if_not_found(self.native(&path).await)?;
        Ok(rules.iter().flatten().any(|rule| rule == "COMPATIBILITY"))
    }

    async fn native<T: DeserializeOwned>(&self, path: &str) -> Result<T, RegistryError> {
        let path = &format!("/apis/registry/v2{path}");
        self.call(Call { method: Method::GET, path, body: None, root: Some(APICURIOS_PATH) }).await
    }
}
