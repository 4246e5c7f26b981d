//! Decides what a request takes, and which marks it sets or clears.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::MoveRequest;
use crate::operations::admin::{CommandError, pick};
use crate::state::map::Scope;

pub type TopicNames = BTreeSet<Arc<str>>;

#[derive(Debug)]
pub struct MoveScope {
    whole_flow: bool,
    /// Those whose copying stops or resumes.
    pub topics: TopicNames,
    /// `None` leaves it to the topics.
    pub named_groups: Option<BTreeSet<String>>,
    pub ignore_local: bool,
}

impl MoveScope {
    pub fn new(request: &MoveRequest, topics: &TopicNames, groups: &BTreeSet<String>) -> Result<Self, CommandError> {
        let whole_flow = request.topics.is_empty() && request.groups.is_empty();
        Ok(Self {
            whole_flow,
            topics: if whole_flow { topics.clone() } else { pick("topic", &request.topics, topics)? },
            named_groups: (!request.groups.is_empty()).then(|| pick("group", &request.groups, groups)).transpose()?,
            ignore_local: request.ignore_local,
        })
    }

    /// Whether a group that `reads` these topics moves. It then moves with all of them.
    pub fn takes<'a>(&self, group: &str, mut reads: impl Iterator<Item = &'a Arc<str>>) -> bool {
        match &self.named_groups {
            Some(named) => named.contains(group),
            None => self.whole_flow || reads.any(|topic| self.topics.contains(topic)),
        }
    }

    fn topic_marks(&self) -> Vec<Scope> {
        if self.whole_flow { vec![Scope::Flow] } else { self.topics.iter().cloned().map(Scope::Topic).collect() }
    }

    /// The marks after a failover. Each group gets its own, so that it can go back alone or stay behind.
    pub fn marks_after_failover<'a>(
        &self,
        standing: &BTreeSet<Scope>,
        groups: impl Iterator<Item = &'a String>,
    ) -> BTreeSet<Scope> {
        standing.iter().cloned().chain(self.topic_marks()).chain(groups.cloned().map(Scope::Group)).collect()
    }

    /// The marks after a failback. Topics resume only if every group in scope has `moved`.
    pub fn marks_after_failback(
        &self,
        standing: &BTreeSet<Scope>,
        moved: &BTreeMap<&str, bool>,
        all_topics: &TopicNames,
    ) -> BTreeSet<Scope> {
        let mut marks = standing.clone();
        if moved.values().all(|moved| *moved) && (self.whole_flow || !self.topics.is_empty()) {
            // Part of a flow comes back by giving the rest marks of their own.
            if marks.remove(&Scope::Flow) {
                marks.extend(all_topics.iter().cloned().map(Scope::Topic));
            }
            marks.retain(|mark| !matches!(mark, Scope::Topic(it) if self.whole_flow || self.topics.contains(it)));
        }
        marks.retain(|mark| !matches!(mark, Scope::Group(group) if moved.get(group.as_str()) == Some(&true)));
        marks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_topics() -> TopicNames {
        ["t".into(), "u".into()].into()
    }

    fn select(topics: &[&str], groups: &[&str]) -> MoveScope {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let request = MoveRequest { topics: owned(topics), groups: owned(groups), ..MoveRequest::default() };
        MoveScope::new(&request, &all_topics(), &["g".to_owned(), "h".to_owned()].into()).unwrap()
    }

    fn topic(name: &str) -> Scope {
        Scope::Topic(name.into())
    }

    fn group(name: &str) -> Scope {
        Scope::Group(name.into())
    }

    #[test]
    fn topics_bring_their_groups_unless_groups_are_named() {
        let takes = |selection: MoveScope| ["t", "u"].map(|reads| selection.takes("h", [reads.into()].iter()));
        assert_eq!(takes(select(&[], &[])), [true, true]);
        assert_eq!(takes(select(&["t"], &[])), [true, false]);
        assert_eq!(takes(select(&["t"], &["g"])), [false, false]);
        assert_eq!(takes(select(&[], &["h"])), [true, true]);
    }

    #[test]
    fn moving_groups_alone_stops_no_topic() {
        let marks = |selection: MoveScope| selection.marks_after_failover(&BTreeSet::new(), ["g".to_owned()].iter());
        assert_eq!(marks(select(&[], &["g"])), [group("g")].into());
        assert_eq!(marks(select(&["t"], &[])), [topic("t"), group("g")].into());
        assert_eq!(marks(select(&[], &[])), [Scope::Flow, group("g")].into());
    }

    #[test]
    fn a_failback_clears_only_what_it_has_brought_home() {
        let standing = [Scope::Flow, group("g"), group("h")].into();
        let after = |selection: MoveScope, moved: &[(&str, bool)]| {
            selection.marks_after_failback(&standing, &moved.iter().copied().collect(), &all_topics())
        };
        assert_eq!(after(select(&[], &[]), &[("g", true), ("h", true)]), [].into());
        assert_eq!(after(select(&[], &[]), &[("g", true), ("h", false)]), [Scope::Flow, group("h")].into());
        assert_eq!(after(select(&[], &["g"]), &[("g", true)]), [Scope::Flow, group("h")].into());
        assert_eq!(after(select(&["t"], &[]), &[("g", true)]), [topic("u"), group("h")].into());
    }
}
