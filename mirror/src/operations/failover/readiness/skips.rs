//! The groups that have yet to read records which the mirror has passed over.

use std::collections::BTreeMap;

use super::first_of;
use crate::flow::{differ, streams};
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{Finding, FindingKind, GroupReport, PartitionPair};
use crate::state::map::Inexact;

/// Their placement stands, but is no longer called exact. `findings` holds those of the placements.
pub fn judge(mirror: &FlowAdmin, pairs: &[PartitionPair], groups: &mut [GroupReport], findings: &mut Vec<Finding>) {
    let state = mirror.map.state();
    let current = pairs.iter().filter(|it| it.last_run().is_some() && !streams::is_repartition(&it.source.topic));
    let skipped = BTreeMap::from_iter(current.filter_map(|pair| {
        let map = pair.map.as_ref()?;
        let seek = state.seek(&pair.source).filter(|it| !differ(it.topic_id, map.source_id)).map(|it| it.offset);
        Some((&pair.source, map.skipped(pair.source_start(&state).unwrap_or(0), seek)))
    }));
    let (target, coarse) = (mirror.target.alias(), Inexact::Coarse.to_string());
    let mut found = BTreeMap::new();
    for GroupReport { group, partitions, .. } in groups {
        let mut unread = Vec::new();
        for row in partitions.iter_mut().filter(|row| row.new_offset.is_some()) {
            let Some(skip) = skipped.get(&row.from).into_iter().flatten().find(|it| it.end > row.offset) else {
                continue;
            };
            let offsets = format!("offsets {} to {}", skip.start.max(row.offset), skip.end - 1);
            (row.exact, row.note) = (false, Some(format!("it has not read {offsets}, which the mirror has skipped")));
            unread.push(format!("{offsets} of {}", row.from));
        }
        let Some(unread) = first_of(unread.into_iter()) else { continue };
        let cause = format!("{target} will never get records that it has not read, since the mirror skipped {unread}");
        // Where offsets are kept, a seek cannot go back.
        let may_seek = !partitions.iter().any(|row| mirror.settings.keeps_offsets(&row.from.topic));
        let otherwise = if may_seek { ", or have them copied with `tain seek`" } else { "" };
        let remedy = format!("let it read past them on {}{otherwise}", mirror.source.alias());
        found.insert(group.clone(), Finding::new(FindingKind::Skipped, cause).of_group(group).remedy(remedy));
    }
    // A commit inside a skip has no detail in the map, and the new finding says why.
    findings.retain(|it| !(it.cause.ends_with(&coarse) && it.group.iter().any(|group| found.contains_key(group))));
    findings.extend(found.into_values());
}
