//! The records that a failback leaves on the target. They stay restorable, or it stops before they would not.

use super::copying::held_by_a_mirror;
use super::stock::{Stock, Ways};
use crate::wording::some_of;

/// Why no restore could bring the partition's records home once copying has resumed.
fn last_chance(stock: &Stock) -> Option<&'static str> {
    let was_copied = stock.pair.map.is_some() || stock.pair.source_log.is_err();
    match stock.pending {
        _ if stock.dropped.is_some() => Some("the source has lost the topic"),
        Some(_) if was_copied && stock.forward().is_none() => Some("the source lacks the partition that was copied"),
        Some(_) if stock.lost_from.is_some() => Some("the source has lost their originals"),
        Some(_) if stock.kind.is_compacted => Some("it is compacted, so they would replace newer values"),
        _ => None,
    }
}

/// Those of `stocks` that no running mirror brings home.
fn waiting<'a>(ways: Ways<'_>, stocks: &'a [Stock]) -> impl Iterator<Item = &'a Stock> + use<'a> {
    let theirs = held_by_a_mirror(ways.opposite, stocks.iter());
    stocks.iter().filter(move |stock| stock.dropped.is_some() || !theirs.contains(&stock.pair.target.topic))
}

/// Why a failback without a restore must not go on unasked.
pub(super) fn objection(ways: Ways<'_>, stocks: &[Stock]) -> Option<String> {
    let at_risk = waiting(ways, stocks).filter_map(|it| Some(format!("{} ({})", it.pair.target, last_chance(it)?)));
    let (partitions, target) = (some_of(at_risk), ways.mirror.target.alias());
    (!partitions.is_empty()).then(|| {
        format!(
            "nothing was changed: once copying resumes, no restore can bring home what only {target} has in \
             {partitions}. Add --restore, or --no-restore to leave those records on {target} for good"
        )
    })
}
