//! The groups that have yet to read records which the mirror has passed over.

use std::collections::BTreeMap;

use super::first_of;
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{Finding, FindingKind, GroupReport, PartitionPair, Skips};
use crate::state::map::Inexact;

/// Their placement stands, but is no longer called exact. `findings` holds those of the placements.
pub fn judge(mirror: &FlowAdmin, pairs: &[PartitionPair], groups: &mut [GroupReport], findings: &mut Vec<Finding>) {
    let skips = Skips::of(&mirror.map.state(), pairs);
    let (target, coarse) = (mirror.target.alias(), Inexact::Coarse.to_string());
    let mut found = BTreeMap::new();
    for GroupReport { group, partitions, .. } in groups {
        let unread = partitions.iter_mut().filter_map(|row| Some(format!("{} of {}", skips.qualify(row)?, row.from)));
        let Some(unread) = first_of(unread) else { continue };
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
