//! `tain pause` and `tain resume`: stop and resume the copying of single topics. Group sync and all else go on.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::admin::{CommandError, FlowAdmin, now, pick};
use super::moves::FlowInventory;
use crate::state::map::{Key, MapTopic, Mark};

#[derive(Debug, Serialize, Deserialize)]
pub struct PauseReport {
    /// The topics that the command has paused or resumed.
    pub changed: Vec<Arc<str>>,
    /// All that are paused afterwards.
    pub paused: Vec<Arc<str>>,
}

/// `wanted` are names or patterns. A pause returns once every worker has seen it.
pub async fn set_paused(mirror: &FlowAdmin, wanted: &[String], paused: bool) -> Result<PauseReport, CommandError> {
    if wanted.is_empty() {
        return Err(CommandError::BadRequest("name at least one topic".to_owned()));
    }
    mirror.progress.begin("Finding the topics", None);
    let mut known = FlowInventory::take(mirror).await?.topics;
    let before = BTreeSet::from_iter(mirror.map.state().paused_topics().cloned());
    known.extend(before.iter().cloned());
    let changed = Vec::from_iter(pick("topic", wanted, &known)?.into_iter().filter(|it| before.contains(it) != paused));
    let keys = changed.iter().cloned().map(Key::Pause);
    let records = Vec::from_iter(keys.map(|key| if paused { key.with(&Mark { at: now() }) } else { key.tombstone() }));
    mirror.ensure_map().await?;
    mirror.map.write(&records).await?;
    if paused {
        mirror.progress.begin("Waiting for every worker to see the pause", None);
        sleep(MapTopic::FRESH_FOR).await;
    }
    Ok(PauseReport { changed, paused: mirror.map.state().paused_topics().cloned().collect() })
}
