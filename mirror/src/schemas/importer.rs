//! Carries a plan's steps out, and believes only what it reads back.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::{Schema, SubjectName, Version};
use super::comparison::Target;
use super::follower::Keeps;
use super::modes::{IMPORT, probe_import};
use super::plan::Step;
use super::registry::{Registry, RegistryError};

#[derive(Default)]
pub struct Importer {
    /// A context that only we write, and those below it. They enter IMPORT mode whole, and any other subject by itself.
    own_context: Option<Arc<str>>,
    /// The subjects and contexts that we take to be in IMPORT mode. `None` until the registry is known to have modes.
    importing: Option<BTreeSet<SubjectName>>,
    /// Once it has issued an id of its own, every further write would leave another wrong one behind.
    ignores_ids: Option<RegistryError>,
}

impl Importer {
    /// Empty is the default context, which is never ours alone.
    pub fn use_context(&mut self, context: &Arc<str>) {
        self.own_context = Some(context.clone()).filter(|context| !context.is_empty());
    }

    /// A registry that has lost schemas may have lost its modes too.
    pub fn forget_modes(&mut self) {
        self.importing = None;
    }

    /// Afterwards the target's catalog shows what the registry holds in the step's place.
    pub async fn carry_out(&mut self, step: &Step, target: &mut Target) -> Result<(), RegistryError> {
        self.ignores_ids.clone().map_or(Ok(()), Err)?;
        match step {
            Step::Import { subject, version, id, schema } => {
                let outcome = self.import((subject, *version), *id, schema, target).await;
                if outcome.as_ref().is_err_and(RegistryError::is_of_one_subject) {
                    self.leave_if_empty(subject, target).await;
                }
                outcome
            }
            Step::SoftDelete { subject, version } => {
                target.registry().soft_delete(subject, *version).await?;
                if let Some(found) = target.catalog().version(subject, *version).cloned() {
                    target.follower.note(subject, *version, Version { deleted: true, ..found });
                }
                Ok(())
            }
        }
    }

    async fn import(
        &mut self,
        (subject, number): (&SubjectName, i32),
        id: i32,
        schema: &Schema,
        target: &mut Target,
    ) -> Result<(), RegistryError> {
        let (registry, name) = (target.registry(), target.registry().name().to_owned());
        let differs = |fault| RegistryError::Differs { registry: name.clone(), fault };
        self.enter_import(subject, registry).await?;
        // An import would replace a version that has come since the plan. In IMPORT mode no producer can add one.
        if let Some(row) = registry.version(subject, number).await?.filter(|row| row.id != id) {
            let fault = format!("has got the id {} as version {number} of {subject}", row.id);
            target.follower.note(subject, number, Keeps::Digests.of(row));
            return Err(differs(fault));
        }
        let replied = match registry.import(subject, number, id, schema).await {
            // A failover may have left the subject with a mode of its own.
            Err(error) if error.has_code(RegistryError::NOT_PERMITTED) && !is_importing(subject, registry).await? => {
                set_import(subject, registry).await?;
                if registry.version(subject, number).await?.is_some_and(|row| row.id != id) {
                    return Err(differs(format!("has got another version {number} of {subject}")));
                }
                registry.import(subject, number, id, schema).await?
            }
            replied => replied?,
        };
        let stored = registry.version(subject, number).await?;
        let ids = [replied, stored.as_ref().map(|row| row.id.into())];
        if let Some(issued) = ids.into_iter().flatten().find(|issued| *issued != i64::from(id)) {
            let cause = format!("it was sent the id {id} for {subject}, answered 200, and issued the id {issued}");
            return Err(self.ignores_ids.insert(RegistryError::NoImport { registry: name, cause }).clone());
        }
        let stored =
            stored.ok_or_else(|| differs(format!("took version {number} of {subject}, and does not show it")))?;
        let stored = Version { deleted: false, ..Keeps::Digests.of(stored) };
        let is_whole = stored.schema.has_metadata_and_rules_of(schema);
        if stored.schema.digest != schema.digest {
            target.verdicts.insert((schema.digest, stored.schema.digest), true);
        }
        target.follower.note(subject, number, stored);
        if is_whole {
            Ok(())
        } else {
            Err(differs(format!("has dropped metadata or rules of version {number} of {subject}")))
        }
    }

    /// A subject with no version is in no list, so a failover might not find it to end its IMPORT mode.
    async fn leave_if_empty(&mut self, subject: &SubjectName, target: &Target) {
        let is_empty = !target.catalog().subjects.contains_key(subject);
        if is_empty
            && self.importing.as_mut().is_some_and(|importing| importing.remove(subject))
            && let Err(error) = target.registry().clear_mode(subject).await
        {
            tracing::warn!("the subject {subject} may stay in IMPORT mode: {error}");
        }
    }

    async fn enter_import(&mut self, subject: &SubjectName, registry: &Registry) -> Result<(), RegistryError> {
        let importing = match self.importing.take() {
            Some(known) => known,
            None => (probe_import(registry).await? == IMPORT).then(|| SubjectName::new("", "")).into_iter().collect(),
        };
        let (importing, context) = (self.importing.insert(importing), SubjectName::new(&subject.context, ""));
        let is_ours = self.own_context.as_ref().is_some_and(|own| subject.context.starts_with(&**own));
        let scope = if is_ours || importing.contains(&context) { context } else { subject.clone() };
        if !importing.contains(&scope) {
            set_import(&scope, registry).await?;
            importing.insert(scope);
        }
        Ok(())
    }

    /// Gives the subjects back to the modes of their contexts, after a restore.
    pub async fn leave_import(
        subjects: impl Iterator<Item = SubjectName>,
        registry: &Registry,
    ) -> Result<(), RegistryError> {
        for subject in subjects {
            if is_importing(&subject, registry).await? {
                registry.clear_mode(&subject).await?;
            }
        }
        Ok(())
    }
}

async fn is_importing(subject: &SubjectName, registry: &Registry) -> Result<bool, RegistryError> {
    Ok(registry.mode(subject).await?.as_deref() == Some(IMPORT))
}

async fn set_import(scope: &SubjectName, registry: &Registry) -> Result<(), RegistryError> {
    registry.set_mode(scope, IMPORT).await.map_err(|error| match error.status() {
        Some(404 | 405 | 422 | 501) => RegistryError::NoImport {
            registry: registry.name().to_owned(),
            cause: format!("it refuses IMPORT mode ({error})"),
        },
        _ => error,
    })
}
