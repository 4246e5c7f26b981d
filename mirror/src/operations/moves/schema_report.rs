//! What a command found in the two schema registries, and did there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SchemaReport {
    /// How many subjects were compared.
    pub subjects: usize,
    /// How many versions were imported, or in a dry run would be.
    pub imported: usize,
    /// How many subjects and contexts were taken out of IMPORT mode.
    pub made_writable: usize,
    pub differences: Vec<SubjectDifference>,
    /// Why a failover could not compare the registries a last time.
    pub source_error: Option<String>,
    /// Why the command's work is not done.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubjectDifference {
    /// By its name on the source.
    pub subject: String,
    pub topic: Option<Arc<str>>,
    pub cause: String,
    pub remedy: Option<String>,
}
