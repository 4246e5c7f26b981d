//! Which changes of the next config sync the target would refuse, found by a dry run.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_kafka::admin::RefusedConfig;
use tain_kafka::{Client, ErrorCode};

use super::configs::{Changes, ConfigDiff};
use super::{changelogs, retention};
use crate::flow::SourceSettings;
use crate::state::map::MapTopic;

pub struct RefusedChange {
    pub copy: Arc<str>,
    pub config: RefusedConfig,
    /// Without it the copy may lose records that its source keeps.
    pub is_needed: bool,
}

/// `pairs` are source topics with their copies. A topic that may not be described or altered is passed over.
pub async fn preview_sync(
    settings: &SourceSettings,
    [source, target]: [&Client; 2],
    map: Option<&MapTopic>,
    pairs: &[(Arc<str>, Arc<str>)],
) -> Vec<RefusedChange> {
    let (topics, copies): (Vec<_>, Vec<_>) = pairs.iter().cloned().unzip();
    let (on_source, on_target) =
        tokio::join!(source.describe_topic_configs(&topics), target.describe_topic_configs(&copies));
    let pending = |(topic, copy): &(Arc<str>, Arc<str>)| {
        let (original, present) = (on_source.get(topic)?.as_ref().ok()?, on_target.get(copy)?.as_ref().ok()?);
        let applied = map.and_then(|map| map.state().applied_configs(copy).cloned());
        Some((
            copy.clone(),
            (
                ConfigDiff::new(settings, &changelogs::for_copy(copy, original), present, applied.as_ref()).changes,
                original,
                present,
            ),
        ))
    };
    let (mut pending, mut refused) = (BTreeMap::from_iter(pairs.iter().filter_map(pending)), Vec::new());
    // One change of each copy at a time, since a refusal does not say of which.
    loop {
        let next = pending
            .iter_mut()
            .filter_map(|(copy, (changes, ..))| Some((copy.clone(), Changes::from([changes.pop_first()?]))));
        let next = BTreeMap::from_iter(next);
        if next.is_empty() {
            return refused;
        }
        for (copy, outcome) in target.validate_topic_changes(&next).await {
            let Some(error) = outcome.err().filter(|error| error.code().is_some_and(ErrorCode::is_objection)) else {
                continue;
            };
            let Some(((key, value), (_, original, present))) =
                next.get(&copy).and_then(Changes::first_key_value).zip(pending.get(&copy))
            else {
                continue;
            };
            let (value, otherwise) =
                (value.as_deref().unwrap_or_default(), present.get(key).and_then(|it| it.value.as_deref()));
            let is_needed = retention::is_needed(original, key, value, otherwise);
            refused.push(RefusedChange { copy, config: RefusedConfig::new(key, value, &error), is_needed });
        }
    }
}
