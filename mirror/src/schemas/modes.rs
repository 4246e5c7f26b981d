//! A registry takes given ids only in IMPORT mode, and new schemas from producers only in READWRITE.

use futures::{StreamExt, TryStreamExt, stream};

use super::catalog::SubjectName;
use super::registry::{Registry, RegistryError};

pub(super) const IMPORT: &str = "IMPORT";
const READWRITE: &str = "READWRITE";
const SUBJECTS_AT_ONCE: usize = 8;

/// The mode of the default context. It fails for a registry that has no modes, and writes nothing.
pub async fn probe_import(registry: &Registry) -> Result<String, RegistryError> {
    registry.mode(&SubjectName::new("", "")).await?.ok_or_else(|| RegistryError::NoImport {
        registry: registry.name().to_owned(),
        cause: "it has no IMPORT mode, since it does not serve /mode".to_owned(),
    })
}

/// Ends IMPORT mode wherever that is in force: for `contexts` first, which may settle their subjects too.
/// Gives the number of modes that it has changed.
pub async fn make_writable(
    registry: &Registry,
    contexts: Vec<SubjectName>,
    subjects: Vec<SubjectName>,
) -> Result<usize, RegistryError> {
    let release = |scope: SubjectName| async move {
        let is_importing = registry.mode(&scope).await?.as_deref() == Some(IMPORT);
        if is_importing {
            registry.set_mode(&scope, READWRITE).await?;
        }
        Ok(usize::from(is_importing))
    };
    let mut changed = 0;
    for scopes in [contexts, subjects] {
        let counts: Vec<_> = stream::iter(scopes).map(release).buffer_unordered(SUBJECTS_AT_ONCE).try_collect().await?;
        changed += counts.iter().sum::<usize>();
    }
    Ok(changed)
}
