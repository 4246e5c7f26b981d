//! Takes the target's offsets back by the rule that a failback uses.

use std::collections::{BTreeMap, BTreeSet};

use super::file::Entry;
use super::{Place, check_within, row, source_cuts, way_back};
use crate::groups::translate::rule;
use crate::groups::{OppositeMap, OppositeMaps, PlacementFacts, Untranslated};
use crate::operations::admin::CommandError;
use crate::operations::moves::{FlowInventory, PartitionMove, PartitionPair, pairs, routes_of};
use crate::state::map::Inexact;

pub(super) async fn translate(
    inventory: &FlowInventory<'_>,
    entries: &[Entry],
    ignore_local: bool,
) -> Result<Vec<PartitionMove>, CommandError> {
    let (mirror, wanted) = (inventory.mirror(), BTreeSet::from_iter(entries.iter().map(|entry| &entry.partition)));
    let mut routes = routes_of(mirror, inventory, &inventory.topics);
    routes.retain(|route| wanted.contains(&route.target_partition()));
    let mut pairs = pairs(mirror, inventory.outage.as_ref(), &routes).await?;
    let cuts = source_cuts(inventory, &pairs).await?;
    let back =
        if inventory.outage.is_some() { OppositeMaps::new() } else { mirror.groups.reader.opposite.all().await? };
    let mut by_copy = BTreeMap::<_, Vec<&PartitionPair>>::new();
    for pair in &mut pairs {
        cuts.get(&pair.source).into_iter().for_each(|offset| pair.cut_source(*offset));
        by_copy.entry(pair.target.clone()).or_default().push(pair);
    }
    let place = |entry: &Entry| match by_copy.get(&entry.partition).map_or(&[][..], Vec::as_slice) {
        [] => Err(format!("it is no copy of the flow's on {}", mirror.target.alias())),
        [pair] if !entry.is_position() => Ok((pair.source.clone(), entry.offset, None)),
        [pair] => {
            let back = back.get(&pair.source).filter(|it| it.origin == pair.target);
            place(inventory, entry, pair, back, ignore_local)
        }
        _ => Err("transforms feed it from several topics".to_owned()),
    };
    Ok(entries.iter().map(|entry| row(entry, place(entry))).collect())
}

fn place(
    inventory: &FlowInventory<'_>,
    entry: &Entry,
    pair: &PartitionPair,
    back: Option<&OppositeMap>,
    ignore_local: bool,
) -> Result<Place, String> {
    let (mirror, is_dead, way_back) = (inventory.mirror(), inventory.outage.is_some(), way_back(inventory, pair)?);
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
    let (mut offset, inexact) = match first {
        Some(_) => (entry.offset, None),
        None => by_the_rule(&facts).ok_or("the map has nothing of today's two topics")?,
    };
    // The restored records lie somewhere behind the original of the last copy that has been read.
    if let Some(map) = ours.filter(|_| way_back.is_some()) {
        let first = map.runs.first().map(|first| first.scanned_from);
        offset = offset.min(map.runs.source_after_copies_before(facts.commit).or(first).unwrap_or(0));
    }
    let start = source.map_or(0, |log| log.start);
    let doubts = [
        (cut.is_some(), "the target has lost records that may lie before this offset"),
        (offset < start, "the source has deleted records from here on"),
    ];
    let doubt = doubts.into_iter().find_map(|(holds, why)| holds.then(|| why.to_owned()));
    Ok((pair.source.clone(), offset.max(start), doubt.or(way_back).or(inexact.map(|why| why.to_string()))))
}

/// What lies before a restore's map has come from the source, and stands there before all that was restored.
fn by_the_rule(facts: &PlacementFacts<'_>) -> Option<(i64, Option<Inexact>)> {
    match rule::place(facts) {
        Err(Untranslated::BeforeCopy(_)) => {
            let restored_at = facts.forward?.runs.first()?.target;
            let answer = rule::place(&PlacementFacts { forward: None, ..*facts }).ok()?;
            Some(if answer.offset <= restored_at {
                (answer.offset, answer.inexact)
            } else {
                (restored_at, Some(Inexact::Coarse))
            })
        }
        answer => answer.ok().map(|it| (it.offset, it.inexact)),
    }
}
