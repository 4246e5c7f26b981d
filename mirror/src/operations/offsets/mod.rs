//! `tain translate --offsets`: positions that belong to no group, as Flink and Spark keep them.

mod export;
mod file;
mod spark;
mod to_source;
mod to_target;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tain_kafka::{Error, TopicPartition};

use self::file::{Entry, OffsetsFile};
use super::admin::{CommandError, FlowAdmin, PartitionLog};
use super::moves::{FlowInventory, PartitionMove, PartitionPair, divergences};

#[derive(Clone, Debug, Default)]
pub struct OffsetsRequest {
    /// The file's contents.
    pub text: String,
    /// The alias of the cluster whose offsets they are. The source's by default.
    pub from: Option<String>,
    pub ignore_local: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TranslatedOffsets {
    pub from: String,
    pub to: String,
    /// Why only what the target has stored was used.
    pub source_error: Option<String>,
    /// In the order of the file.
    pub partitions: Vec<PartitionMove>,
    /// The file for the other cluster. `None` unless every position has a translation.
    pub text: Option<String>,
}

pub async fn translate(mirror: &FlowAdmin, request: &OffsetsRequest) -> Result<TranslatedOffsets, CommandError> {
    let mut file =
        OffsetsFile::parse(&request.text).map_err(|fault| CommandError::BadRequest(format!("the offsets: {fault}")))?;
    let (source, target) = (mirror.source.alias(), mirror.target.alias());
    let [from, to] = match request.from.as_deref().unwrap_or(source) {
        from if from == source => [source, target],
        from if from == target => [target, source],
        other => {
            return Err(CommandError::Unknown(format!("the flow has no cluster {other}, only {source} and {target}")));
        }
    };
    mirror.progress.begin("Translating the offsets", None);
    let inventory = FlowInventory::take(mirror).await?;
    let partitions = match from == source {
        true => to_target::translate(&inventory, &file.entries, request.ignore_local).await?,
        false => to_source::translate(&inventory, &file.entries, request.ignore_local).await?,
    };
    let translated = file.entries.iter().zip(&partitions).map(|(entry, row)| {
        Some(Entry { partition: row.to.clone()?, offset: row.new_offset?, group: entry.group.clone() })
    });
    let text = translated.collect::<Option<_>>().map(|entries| {
        file.entries = entries;
        file.text()
    });
    let text = text.transpose().map_err(CommandError::Failed)?;
    let source_error = inventory.outage.as_ref().map(ToString::to_string);
    Ok(TranslatedOffsets { from: from.to_owned(), to: to.to_owned(), source_error, partitions, text })
}

/// An entry's place on the other cluster, and why it is not exact.
type Place = (TopicPartition, i64, Option<String>);

fn row(entry: &Entry, place: Result<Place, String>) -> PartitionMove {
    let (to, new_offset, note) = match place {
        Ok((to, offset, note)) => (Some(to), Some(offset), note),
        Err(why) => (None, None, Some(why)),
    };
    PartitionMove {
        from: entry.partition.clone(),
        offset: entry.offset,
        to,
        old_offset: None,
        new_offset,
        exact: note.is_none(),
        note,
    }
}

/// Nobody has read up to an offset that the log does not have.
fn check_within(entry: &Entry, log: &PartitionLog) -> Result<(), String> {
    if entry.offset <= log.end {
        Ok(())
    } else {
        Err(format!("the log ends at {}, so this offset is of another", log.end))
    }
}

/// Why a position is not exact while the source is dead, if records have also gone from the target to the source.
/// Where they go both ways all the time, not even a safe place is known.
fn way_back(inventory: &FlowInventory<'_>, pair: &PartitionPair) -> Result<Option<String>, String> {
    let (mirror, Some(map)) = (inventory.mirror(), pair.map.as_ref().filter(|_| inventory.outage.is_some())) else {
        return Ok(None);
    };
    let (source, target) = (mirror.source.alias(), mirror.target.alias());
    let cause = format!("records have also gone from {target} to {source}, and their map is on {source}");
    let is_equal = map.kept_offsets.is_some() && map.lowest_shifted().is_none();
    let was_restored = mirror.map.state().restores().contains_key(&pair.source.topic);
    if map.may_be_two_way { Err(cause) } else { Ok((was_restored && !is_equal).then_some(cause)) }
}

/// Where the source has lost what was copied, as far as that can be told, unless a task has taken that into the map.
async fn source_cuts(
    inventory: &FlowInventory<'_>,
    pairs: &[PartitionPair],
) -> Result<BTreeMap<TopicPartition, i64>, Error> {
    let mirror = inventory.mirror();
    if inventory.outage.is_none() {
        return divergences(mirror, pairs).await;
    }
    let state = mirror.map.state();
    Ok(pairs.iter().filter_map(|pair| Some((pair.source.clone(), pair.stored_cut(&state)?))).collect())
}
