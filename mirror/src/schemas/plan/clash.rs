//! Why a subject is copied no further.

use tain_connector::problems::{Diagnosis, ProblemKind};

use crate::schemas::catalog::SubjectName;

/// Subjects go by their names on the registry that is written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Clash {
    #[error("its id {id} stands for another schema there, under {holder}")]
    IdTaken { id: i32, holder: SubjectName },
    #[error("its id {id} has other metadata or rules there, under {holder}; that registry may not support them")]
    RulesDiffer { id: i32, holder: SubjectName },
    #[error("version {version} has the id {id}, and the id {found} there")]
    VersionTaken { version: i32, id: i32, found: i32 },
    #[error("a consumer that asks for the id {id} would get another schema, from {namesake}")]
    Shadowed { id: i32, namesake: SubjectName },
    #[error("it refers to version {version} of {subject}, which cannot be copied as that")]
    Reference { subject: SubjectName, version: i32 },
    #[error("{other} would have the same copy")]
    NameTaken { other: SubjectName },
}

impl Clash {
    pub fn diagnosis(&self, copy: &SubjectName, registry: &str) -> Diagnosis {
        let remedy = match self {
            Self::IdTaken { .. } => "set tain.schemas.context to a context of its own",
            Self::VersionTaken { .. } | Self::RulesDiffer { .. } => {
                "delete the copy for good if no record needs its ids, or set tain.schemas.context to a new context"
            }
            Self::Shadowed { .. } | Self::NameTaken { .. } => "give the topic's copy another name",
            Self::Reference { .. } => "mend that subject",
        };
        Diagnosis::new(ProblemKind::SchemaClash, format!("it cannot be copied to {copy} on {registry}: {self}"))
            .remedy(format!("{remedy}; or leave it out with tain.schemas.subjects.exclude"))
    }
}
