//! Which topics' records may bear an id that the target's registry lacks, by a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind};

use crate::flow::Policy;
use crate::schemas::catalog::SubjectName;
use crate::schemas::plan::{CopyState, Plan, Role, SubjectCopy};

#[derive(Debug, Default)]
pub struct HeldTopics {
    /// Each with the reason.
    by_own_subject: BTreeMap<Arc<str>, Diagnosis>,
    /// A subject of no topic is on its way, and any record may need it.
    all: Option<Diagnosis>,
    /// A subject of no topic is stopped. That lasts, so it holds only the topics that are not `self_described`.
    others: Option<Diagnosis>,
    /// The topics that have a subject for their values, and so do not name subjects for records.
    self_described: BTreeSet<Arc<str>>,
    /// To know heartbeats, which have no schema.
    policy: Option<Policy>,
}

impl HeldTopics {
    /// `unread` is why the target's registry could not be asked.
    pub(super) fn new(plan: &Plan, policy: &Policy, registry: &str, unread: Option<&Diagnosis>) -> Self {
        let mut held = Self { policy: Some(policy.clone()), ..Self::default() };
        for (name, copy) in plan.incomplete() {
            let reason = || reason(name, copy, registry, unread);
            match (&copy.role, &copy.state) {
                (Role::OfTopic(topic), CopyState::Stopped(_)) => {
                    drop(held.by_own_subject.insert(topic.clone(), reason()))
                }
                (Role::OfTopic(topic), _) => drop(held.by_own_subject.entry(topic.clone()).or_insert_with(reason)),
                (Role::Shared, CopyState::Stopped(_)) => drop(held.others.get_or_insert_with(reason)),
                (Role::Shared, _) => drop(held.all.get_or_insert_with(reason)),
                (Role::Referenced, _) => {}
            }
        }
        for copy in plan.copies.values().filter(|copy| held.others.is_some() && !copy.source.name.ends_with("-key")) {
            if let Role::OfTopic(topic) = &copy.role {
                held.self_described.insert(topic.clone());
            }
        }
        held
    }

    /// Why the records of a source topic must wait.
    pub fn reason(&self, topic: &str) -> Option<&Diagnosis> {
        let of_others = || self.others.as_ref().filter(|_| !self.self_described.contains(topic));
        let reason = self.by_own_subject.get(topic).or(self.all.as_ref()).or_else(of_others);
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
    use crate::schemas::naming::Outward;
    use crate::schemas::plan::tests::catalog;
    use crate::schemas::plan::{Purpose, Verdicts};
    use crate::schemas::settings::tests::settings;

    fn held(source: &str, target: &str) -> Vec<&'static str> {
        let (settings, source, target) = (settings(&[("tain.schemas.context", ".")]), catalog(source), catalog(target));
        let naming = Outward::new(&settings, &(Arc::new(Unchanged) as _), &source, &target);
        let plan = Plan::new(&source, &target, &naming, &Verdicts::new(), Purpose::Mirror);
        let held = HeldTopics::new(&plan, &settings.topics.flow.policy, "B", None);
        ["t", "u", "plain", "heartbeats"].into_iter().filter(|topic| held.reason(topic).is_some()).collect()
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
