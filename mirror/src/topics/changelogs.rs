//! A failover rolls a changelog's copy back, so the copy must keep the values that newer ones have replaced.

use std::borrow::Cow;

use super::configs::TopicConfigs;
use crate::flow::streams::is_changelog;

pub(crate) const COMPACTION_LAG: &str = "min.compaction.lag.ms";
/// Six hours: time to decide on a failover, and less than the day by which a versioned store is known.
const LAG: &str = "21600000";

/// The source's configs, as its copy is to follow them.
pub(super) fn for_copy<'a>(topic: &str, source: &'a TopicConfigs) -> Cow<'a, TopicConfigs> {
    let millis = |key| source.get(key)?.value.as_ref()?.parse::<i64>().ok();
    // A broker refuses a least lag above the greatest.
    let fits = |lag| {
        millis(COMPACTION_LAG).is_some_and(|it| it < lag) && millis("max.compaction.lag.ms").is_none_or(|it| it >= lag)
    };
    let mut configs = Cow::Borrowed(source);
    if is_changelog(topic) && LAG.parse().is_ok_and(fits) {
        configs.to_mut().entry(COMPACTION_LAG.to_owned()).and_modify(|entry| entry.value = Some(LAG.to_owned()));
    }
    configs
}

/// A target that refuses it still gets the copy.
pub(super) fn is_our_lag(key: &str, value: &str) -> bool {
    (key, value) == (COMPACTION_LAG, LAG)
}
