//! Which topics' records may bear an id that the target's registry lacks, by a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind};

use super::news::News;
use crate::flow::Policy;
use crate::schemas::catalog::SubjectName;
use crate::schemas::plan::{CopyState, Plan, Role, SubjectCopy};

#[derive(Debug, Default)]
pub struct HeldTopics {
    /// Of the source's catalog.
    revision: u64,
    by_own_subject: BTreeMap<Arc<str>, Hold>,
    /// A subject of no topic is on its way, and any record may need it.
    all: Option<Hold>,
    /// A subject of no topic is stopped. That lasts, so it holds only the topics that are not `self_described`.
    others: Option<Hold>,
    /// The topics that have a subject for their values, and so do not name subjects for records.
    self_described: BTreeSet<Arc<str>>,
    /// To know heartbeats, which have no schema.
    policy: Option<Policy>,
}

#[derive(Debug)]
struct Hold {
    /// The revision that first showed the oldest of what is missing.
    since: u64,
    reason: Diagnosis,
}

impl HeldTopics {
    /// `unread` is why the target's registry could not be asked.
    pub(super) fn new(plan: &Plan, news: &News, policy: &Policy, registry: &str, unread: Option<&Diagnosis>) -> Self {
        let mut held = Self { revision: news.revision(), policy: Some(policy.clone()), ..Self::default() };
        for (name, copy) in plan.incomplete() {
            let (since, is_stopped) = (news.missing_since(name), matches!(copy.state, CopyState::Stopped(_)));
            let new = || Hold { since, reason: reason(name, copy, registry, unread) };
            let hold = match &copy.role {
                Role::OfTopic(topic) if is_stopped => {
                    held.by_own_subject.entry(topic.clone()).and_modify(|it| *it = new()).or_insert_with(new)
                }
                Role::OfTopic(topic) => held.by_own_subject.entry(topic.clone()).or_insert_with(new),
                Role::Shared if is_stopped => held.others.get_or_insert_with(new),
                Role::Shared => held.all.get_or_insert_with(new),
                Role::Referenced => continue,
            };
            hold.since = hold.since.min(since);
        }
        for copy in plan.copies.values().filter(|copy| held.others.is_some() && !copy.source.name.ends_with("-key")) {
            if let Role::OfTopic(topic) = &copy.role {
                held.self_described.insert(topic.clone());
            }
        }
        held
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Why those records of a source topic must wait that were there at `revision`. They bear no later schema.
    pub fn reason(&self, topic: &str, revision: u64) -> Option<&Diagnosis> {
        let of_others = self.others.as_ref().filter(|_| !self.self_described.contains(topic));
        let mut holds = [self.by_own_subject.get(topic), self.all.as_ref(), of_others].into_iter().flatten();
        let reason = holds.find(|hold| hold.since <= revision).map(|hold| &hold.reason);
        reason.filter(|_| !self.policy.as_ref().is_some_and(|policy| policy.is_heartbeats(topic)))
    }
}

fn reason(name: &SubjectName, copy: &SubjectCopy, registry: &str, unread: Option<&Diagnosis>) -> Diagnosis {
    let waits = format!("its records wait for the subject {}", copy.source);
    let because = |why: Diagnosis| Diagnosis {
        kind: ProblemKind::SchemaMissing,
        cause: format!("{waits}: {}", why.cause),
        ..why
    };
    match (&copy.state, unread) {
        (_, Some(unread)) => because(unread.clone()),
        (CopyState::Stopped(clash), _) => because(clash.diagnosis(name, registry)),
        _ => Diagnosis::new(ProblemKind::SchemaMissing, format!("{waits} to reach {registry}"))
            .remedy("see that the flow's MirrorSchemaConnector runs, and what it reports"),
    }
}

#[cfg(test)]
mod tests {
    use tain_connector::Unchanged;

    use super::*;
    use crate::schemas::catalog::Catalog;
    use crate::schemas::naming::Outward;
    use crate::schemas::plan::tests::catalog;
    use crate::schemas::plan::{Purpose, Verdicts};
    use crate::schemas::settings::tests::settings;

    fn held(source: &str, target: &str) -> Vec<&'static str> {
        let (settings, source, target) = (settings(&[("tain.schemas.context", ".")]), catalog(source), catalog(target));
        let naming = Outward::new(&settings, &(Arc::new(Unchanged) as _), &source, &target);
        let plan = Plan::new(&source, &target, &naming, &Verdicts::new(), Purpose::Mirror);
        let held = HeldTopics::new(&plan, &News::default(), &settings.topics.flow.policy, "B", None);
        ["t", "u", "plain", "heartbeats"].into_iter().filter(|topic| held.reason(topic, 0).is_some()).collect()
    }

    #[test]
    fn a_schema_holds_no_record_that_was_there_before_it() {
        let (settings, mut news) = (settings(&[("tain.schemas.context", ".")]), News::default());
        let sources = ["t-value 1 1", "t-value 1 1; t-value 2 2", "t-value 1 1; t-value 2 2; a.Order 1 3"];
        let sources = Vec::from_iter((1..).zip(sources).map(|(revision, it)| Catalog { revision, ..catalog(it) }));
        news.on_source(&Catalog::default(), &sources[0]);
        sources.windows(2).for_each(|pair| news.on_source(&pair[0], &pair[1]));
        let mut held_at = |target| {
            let (source, target) = (&sources[2], catalog(target));
            let naming = Outward::new(&settings, &(Arc::new(Unchanged) as _), source, &target);
            let plan = Plan::new(source, &target, &naming, &Verdicts::new(), Purpose::Mirror);
            news.on_plan(&plan, source, &target);
            let held = HeldTopics::new(&plan, &news, &settings.topics.flow.policy, "B", None);
            [1, 2, 3].map(|revision| held.reason("t", revision).is_some())
        };
        assert_eq!(held_at(""), [true; 3]);
        assert_eq!(held_at("A.t-value 1 1"), [false, true, true]);
        assert_eq!(held_at("A.t-value 1 1; A.t-value 2 2"), [false, false, true]);
        assert_eq!(held_at("A.t-value 2 2"), [true; 3], "the target has lost one");
    }

    #[test]
    fn a_subject_holds_the_topics_that_may_need_it() {
        let (own, copied) = ("t-value 1 1; u-value 1 2", "A.t-value 1 1; A.u-value 1 2");
        assert_eq!(held(own, copied), [""; 0]);
        assert_eq!(held(&format!("{own}; t-key 1 2"), copied), ["t"]);
        assert_eq!(held(&format!("{own}; a.Order 1 3"), copied), ["t", "u", "plain"]);
        assert_eq!(held(&format!("{own}; a.Order 1 3"), &format!("{copied}; a.Order 1 4")), ["plain"]);
    }
}
