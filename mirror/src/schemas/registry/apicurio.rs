//! The two things that Apicurio tells only through its own API, which lies beside Confluent's.
//!
//! It numbers all versions in one sequence of global ids. Schema ids are no such sequence: it skips one whenever a
//! known schema is registered again.

use reqwest::Method;
use serde::Deserialize;

use super::http::Call;
use super::{Registry, RegistryError, absent_if_not_found};
use crate::schemas::catalog::SubjectName;

const CONFLUENTS_API: &str = "/apis/ccompat/";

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
        self.http.settings.urls[0].contains(CONFLUENTS_API)
    }

    /// `None` if no version has that global id.
    pub(in crate::schemas) async fn subjects_of_global_id(
        &self,
        id: i32,
    ) -> Result<Option<Vec<SubjectName>>, RegistryError> {
        let artifacts = self.native(&format!("/search/artifacts?globalId={id}")).await?.artifacts;
        let subjects = artifacts.iter().filter(|it| it.group_id.is_none()).map(|it| SubjectName::new("", &it.id));
        Ok(Some(subjects.collect()).filter(|_| !artifacts.is_empty()))
    }

    pub(in crate::schemas) async fn version_ids(
        &self,
        subject: &SubjectName,
    ) -> Result<Vec<VersionIds>, RegistryError> {
        let path = format!("/groups/default/artifacts/{}/versions?limit=100000", self.segment(subject)?);
        Ok(absent_if_not_found(self.native(&path).await)?.map(|listed| listed.versions).unwrap_or_default())
    }

    async fn native(&self, path: &str) -> Result<Listed, RegistryError> {
        let path = &format!("/apis/registry/v2{path}");
        self.call(Call { method: Method::GET, path, body: None, root: Some(CONFLUENTS_API) }).await
    }
}
