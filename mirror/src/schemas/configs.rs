//! Gives a subject's copy the compatibility level, and the other configs, that are in force for the subject.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::catalog::{SubjectName, stated};
use super::comparison::Comparison;
use super::registry::{Registry, RegistryError};
use crate::flow::Side;

/// A config is read with this name, and written with the next.
const LEVEL: &str = "compatibilityLevel";
const LEVEL_TO_SET: &str = "compatibility";

type Config = Map<String, Value>;

/// Remembers each context's own level, so use a new one to see that change.
#[derive(Default)]
pub struct ConfigSync {
    /// By [`Side`].
    levels: [BTreeMap<Arc<str>, Option<Value>>; 2],
}

impl ConfigSync {
    pub async fn differs(
        &mut self,
        original: &SubjectName,
        copy: &SubjectName,
        registries: &Comparison,
    ) -> Result<bool, RegistryError> {
        self.read(original, copy, registries).await.map(|(wanted, found)| wanted != found)
    }

    pub async fn copy(
        &mut self,
        original: &SubjectName,
        copy: &SubjectName,
        registries: &Comparison,
    ) -> Result<(), RegistryError> {
        let ((mut wanted, found), target) =
            (self.read(original, copy, registries).await?, registries.target.registry());
        if wanted == found {
            return Ok(());
        }
        // Setting a config keeps the fields that it does not name.
        if found.keys().any(|field| !wanted.contains_key(field)) {
            target.clear_config(copy).await?;
        }
        if let Some(level) = wanted.remove(LEVEL) {
            wanted.insert(LEVEL_TO_SET.to_owned(), level);
        }
        if wanted.is_empty() { Ok(()) } else { target.set_config(copy, &wanted.into()).await }
    }

    /// What the copy should set itself, and what it does. The target's own default is not ours to change, so where
    /// that differs from the source's, each copy gets the source's.
    async fn read(
        &mut self,
        original: &SubjectName,
        copy: &SubjectName,
        registries: &Comparison,
    ) -> Result<(Config, Config), RegistryError> {
        let [source, target] = [Side::Source, Side::Target].map(|side| registries.registry(side));
        let (mut wanted, found) = tokio::try_join!(config_of(original, source), config_of(copy, target))?;
        let inherited = self.level(Side::Source, &original.context, source).await?;
        if let Some(level) = inherited.clone().filter(|_| !wanted.contains_key(LEVEL))
            && (inherited != self.level(Side::Target, &copy.context, target).await? || found.get(LEVEL) == Some(&level))
        {
            wanted.insert(LEVEL.to_owned(), level);
        }
        Ok((wanted, found))
    }

    async fn level(
        &mut self,
        side: Side,
        context: &Arc<str>,
        registry: &Registry,
    ) -> Result<Option<Value>, RegistryError> {
        if let Some(known) = self.levels[side as usize].get(context) {
            return Ok(known.clone());
        }
        let level = registry.level_in_force(&SubjectName::new(context, "")).await?;
        self.levels[side as usize].insert(context.clone(), level.clone());
        Ok(level)
    }
}

async fn config_of(subject: &SubjectName, registry: &Registry) -> Result<Config, RegistryError> {
    let config = stated(&registry.config(subject).await?.into());
    Ok(if let Some(Value::Object(config)) = config { config } else { Config::new() })
}
