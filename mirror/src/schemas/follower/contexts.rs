//! Which of a registry's contexts a look must ask about. Each issues its own ids.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Keeps;
use crate::schemas::catalog::Catalog;
use crate::schemas::registry::{Page, Registry, RegistryError};
use crate::schemas::reservation::is_reservation;

/// Each adds a request to a look, and so to the delay of every record.
const MOST_FOLLOWED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contexts {
    /// To such a registry, the prefix that stands for all contexts matches no subject.
    Unsupported,
    OnlyDefault,
    /// They may be empty, and a first schema in one then leaves the list of contexts as it is.
    Several,
}

impl Contexts {
    pub async fn read(registry: &Registry, keeps: Keeps) -> Result<Self, RegistryError> {
        let names = match registry.contexts().await {
            // A login that may not list them may still read their subjects.
            Err(error) if error.status() == Some(403) && keeps == Keeps::Texts => {
                let found = registry.subjects(Page { of_all_contexts: true, ..Page::FIRST_ROW }).await?;
                return Ok(if found.is_empty() { Self::Unsupported } else { Self::Several });
            }
            Err(error) if matches!(error.status(), Some(403..=405 | 501)) => Vec::new(),
            names => names?,
        };
        // Apicurio has the route, and no contexts: it spells the default one otherwise.
        Ok(match Vec::from_iter(names.iter().filter(|name| name.starts_with('.')))[..] {
            [] => Self::Unsupported,
            [only] if only == "." => Self::OnlyDefault,
            _ => Self::Several,
        })
    }
}

/// The contexts whose newest ids are asked for: the default one, and the first few others.
/// Where a mirror imports, its reservation stays the highest id, so asking would tell nothing.
pub(super) fn followed(catalog: &Catalog) -> Vec<Arc<str>> {
    let reserved = BTreeSet::from_iter(catalog.subjects.keys().filter(|it| is_reservation(it)).map(|it| &it.context));
    let all = BTreeSet::from_iter(catalog.subjects.keys().map(|it| &it.context));
    let others = all.difference(&reserved).filter(|context| !context.is_empty()).take(MOST_FOLLOWED);
    std::iter::once(Arc::default()).chain(others.map(|context| Arc::clone(context))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schemas::plan::tests::catalog;

    #[test]
    fn the_default_context_and_four_that_issue_their_own_ids_are_followed() {
        let own = ["a", "b", "c", "d", "e"].map(|context| format!(":.{context}:s 1 1")).join("; ");
        let followed = followed(&catalog(&format!("{own}; :.B:_tain.B.reserved-ids 1 100001; :.B:s 1 1")));
        assert_eq!(followed.join(" "), " .a .b .c .d");
    }
}
