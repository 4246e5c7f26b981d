//! What can go wrong between us and a registry.

use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind};

/// Each starts with the registry's name, and none holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegistryError {
    /// No answer, or 429 or 5xx for longer than a call may take.
    #[error("{registry} does not answer: {cause}")]
    Unavailable { registry: String, cause: String },
    #[error("{registry} refuses the login: {cause}")]
    Login { registry: String, cause: String },
    #[error("{registry} answers {call} with {status}: {message}")]
    Refused { registry: String, call: String, status: u16, code: i64, message: String },
    #[error("{registry} sent more than the limit of {limit_mib} MiB for {call}")]
    TooLarge { registry: String, call: String, limit_mib: usize },
    #[error("{registry} {fault}")]
    Unusable { registry: String, fault: String },
    #[error("{registry} cannot keep ids: {cause}")]
    NoImport { registry: String, cause: String },
    /// It holds something else than it was sent, or than we last read.
    #[error("{registry} {fault}")]
    Differs { registry: String, fault: String },
}

impl RegistryError {
    /// The wrong mode, an id that is taken, or modes that are locked. Only the message tells which.
    pub const NOT_PERMITTED: i64 = 42205;

    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    pub fn has_code(&self, wanted: i64) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// Whether calls about other subjects may still work.
    pub fn is_of_one_subject(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::Differs { .. } | Self::TooLarge { .. })
    }
}

impl Diagnose for RegistryError {
    fn diagnosis(&self) -> Diagnosis {
        match self {
            Self::Unavailable { .. } => Diagnosis::new(ProblemKind::RegistryUnavailable, self),
            Self::Login { .. } => Diagnosis::new(ProblemKind::Authentication, self)
                .remedy("check the cluster's schema.registry.basic.auth.* or bearer.auth.* keys"),
            Self::Refused { status: 403, .. } => Diagnosis::new(ProblemKind::NotAuthorized, self)
                .remedy("let Tain's login read subjects, and on the target write them, their modes and their configs"),
            Self::NoImport { .. } => Diagnosis::new(ProblemKind::NoSchemaImport, self)
                .remedy("use a registry that has IMPORT mode and restart the task, or set tain.schemas.enabled=false"),
            Self::Differs { .. } => Diagnosis::new(ProblemKind::SchemaClash, self),
            Self::Refused { .. } | Self::TooLarge { .. } | Self::Unusable { .. } => {
                Diagnosis::new(ProblemKind::Refused, self)
            }
        }
    }

    fn is_refusal(&self) -> bool {
        !matches!(self, Self::Unavailable { .. })
    }
}
