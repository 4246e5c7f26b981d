//! Takes the target's offsets back by the rule that a failback uses.

use std::collections::{BTreeMap, BTreeSet};

use super::file::Entry;
use super::{Place, check_within, row};
use crate::groups::translate::rule;
use crate::groups::{OppositeMap, OppositeMaps, PlacementFacts};
use crate::operations::admin::{CommandError, FlowAdmin};
use crate::operations::moves::{FlowInventory, PartitionMove, PartitionPair, divergences, pairs, routes_of};

pub(super) async fn translate(
    inventory: &FlowInventory<'_>,
    entries: &[Entry],
    ignore_local: bool,
) -> Result<Vec<PartitionMove>, CommandError> {
    let (mirror, wanted) = (inventory.mirror(), BTreeSet::from_iter(entries.iter().map(|entry| &entry.partition)));
    let mut routes = routes_of(mirror, inventory, &inventory.topics);
    routes.retain(|route| wanted.contains(&route.target_partition()));
    let mut pairs = pairs(mirror, inventory.outage.as_ref(), &routes).await?;
    let (diverged, back) = match inventory.outage {
        Some(_) => (BTreeMap::new(), OppositeMaps::new()),
        None => (divergences(mirror, &pairs).await?, mirror.groups.reader.opposite.all().await?),
    };
    let mut by_copy = BTreeMap::<_, Vec<&PartitionPair>>::new();
    for pair in &mut pairs {
        let stored = pair.stored_cut(&mirror.map.state()).filter(|_| inventory.outage.is_some());
        diverged.get(&pair.source).copied().or(stored).into_iter().for_each(|offset| pair.cut_source(offset));
        by_copy.entry(pair.target.clone()).or_default().push(pair);
    }
    let place = |entry: &Entry| match by_copy.get(&entry.partition).map_or(&[][..], Vec::as_slice) {
        [] => Err(format!("it is no copy of the flow's on {}", mirror.target.alias())),
        [pair] if !entry.is_position() => Ok((pair.source.clone(), entry.offset, None)),
        [pair] => {
            let back = back.get(&pair.source).filter(|it| it.origin == pair.target);
            place(mirror, entry, pair, back, ignore_local, inventory.outage.is_some())
        }
        _ => Err("transforms feed it from several topics".to_owned()),
    };
    Ok(entries.iter().map(|entry| row(entry, place(entry))).collect())
}

fn place(
    mirror: &FlowAdmin,
    entry: &Entry,
    pair: &PartitionPair,
    back: Option<&OppositeMap>,
    ignore_local: bool,
    is_dead: bool,
) -> Result<Place, String> {
    let target = pair.target_log.as_ref().map_err(ToString::to_string)?;
    check_within(entry, target)?;
    let source = if is_dead { None } else { Some(pair.source_log.clone().map_err(|error| error.to_string())?) };
    let ours = pair.map.as_ref().filter(|_| pair.last_run().is_some());
    let first = ours.and_then(|map| map.runs.first()).filter(|first| entry.offset < first.target && back.is_none());
    // Where offsets are kept, the log before the first copy holds only filler.
    let keeps_offsets = ours.is_some_and(|map| map.kept_offsets.is_some()) && entry.offset >= target.start;
    if let Some(first) = first.filter(|first| !keeps_offsets || first.source != first.target) {
        return Err(format!("Tain's copies begin at offset {}", first.target));
    }
    let cut = ours.and_then(|map| map.runs.target_cut_under(entry.offset));
    let facts = PlacementFacts {
        commit: cut.unwrap_or(entry.offset),
        forward: back.map(|it| &it.map),
        forward_is_final: back.is_some_and(|it| it.is_final),
        others_feed: mirror.settings.local_only,
        opposite: ours,
        opposite_is_final: pair.is_final,
        log_end: source.map(|log| log.end),
        ignore_local,
        ..PlacementFacts::default()
    };
    let (offset, inexact) = match first {
        Some(_) => (entry.offset, None),
        None => rule::place(&facts)
            .map(|it| (it.offset, it.inexact))
            .or(Err("the map has nothing of today's two topics"))?,
    };
    let has_way_back =
        ours.is_some_and(|map| map.may_be_two_way) || mirror.map.state().restores().contains_key(&pair.source.topic);
    let start = source.map_or(0, |log| log.start);
    let doubts = [
        (cut.is_some(), "the target has lost records that may lie before this offset"),
        (offset < start, "the source has deleted records from here on"),
        (is_dead && has_way_back, "records have also gone the other way, and their map is on the source"),
    ];
    let doubt = doubts.into_iter().find_map(|(holds, why)| holds.then(|| why.to_owned()));
    Ok((pair.source.clone(), offset.max(start), doubt.or(inexact.map(|why| why.to_string()))))
}
