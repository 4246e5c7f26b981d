//! Which ACLs the copies get. As in Java, readers keep their rights and writers get none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};

use super::kept::Originals;
use super::made::MadeAcls;
use crate::flow::{FlowSettings, SourceSettings};
use crate::state::map::{MadeAcl, Scope};

/// The clusters that an ACL came through, for those that other flows made on the source.
pub(super) type Upstream = BTreeMap<Acl, BTreeSet<String>>;

/// The copies of the topics that the source lists. `None` is for a topic that has none to itself.
#[derive(Default)]
pub(super) struct CopyNames(pub BTreeMap<Arc<str>, Option<Arc<str>>>);

impl CopyNames {
    /// A right may come before its topic. A rule could give such a topic the name of another's copy.
    fn of(&self, flow: &FlowSettings, topic: &str) -> Option<String> {
        match self.0.get(topic) {
            Some(copy) => copy.as_deref().map(str::to_owned),
            None => flow.name_by_rule(topic).is_ok_and(|name| name.is_none()).then(|| flow.remote_topic(topic)),
        }
    }

    fn renames_any(&self, flow: &FlowSettings) -> bool {
        self.0.iter().any(|(topic, copy)| copy.as_deref().is_some_and(|copy| copy != flow.remote_topic(topic)))
    }
}

/// An ACL never goes back to a cluster that it came from, where it would outlive its revocation.
pub(super) fn copies_of(
    settings: &SourceSettings,
    source: &Originals,
    upstream: &Upstream,
    target_id: &str,
    names: &CopyNames,
) -> MadeAcls {
    let mut copies = MadeAcls::new();
    let mut add = |topic: &str, original: &Acl, copy: Acl| {
        let came_through = upstream.get(original).into_iter().flatten();
        if came_through.clone().any(|cluster| cluster == target_id) {
            return;
        }
        let Some(resource_name) = names.of(&settings.flow, topic) else { return };
        let copy = Acl { resource_name, pattern_type: PatternType::Literal, ..copy };
        let made = copies.entry(copy).or_insert_with(|| MadeAcl {
            originals: BTreeSet::new(),
            scope: Scope::Topic(topic.into()),
            upstream: [source.listing.cluster_id.clone()].into(),
        });
        made.originals.insert(original.clone());
        made.upstream.extend(came_through.cloned());
    };
    let on_topics = || source.acls.iter().filter(|acl| acl.resource_type == ResourceType::Topic);
    let is_pattern = |acl: &&Acl| acl.pattern_type == PatternType::Prefixed || acl.resource_name == "*";
    let wide_denials: Vec<_> =
        on_topics().filter(|acl| acl.permission == Permission::Deny).filter(is_pattern).collect();
    for original in on_topics().filter(|acl| acl.pattern_type == PatternType::Literal) {
        let Some(copy) = without_writing(original).filter(|it| settings.select(&it.resource_name).is_ok()) else {
            continue;
        };
        // Under its own name the wildcard would cover the target's other topics too, and no rule can rename it.
        let topics = match &*original.resource_name {
            "*" if settings.flow.remote_topic("*") == "*"
                || settings.flow.has_name_rules()
                || names.renames_any(&settings.flow) =>
            {
                Vec::from_iter(source.listing.topics.keys().map(|it| &**it))
            }
            topic => vec![topic],
        };
        for topic in topics.into_iter().filter(|topic| settings.select(topic).is_ok()) {
            let copy = Acl { resource_name: topic.to_owned(), ..copy.clone() };
            for denial in wide_denials.iter().filter(|denial| limits(denial, &copy)) {
                add(topic, denial, Acl::clone(denial));
            }
            add(topic, original, copy);
        }
    }
    copies
}

/// Whether `right` would allow more without `denial`.
fn limits(denial: &Acl, right: &Acl) -> bool {
    use Operation::*;
    let overlap = |a: &str, b: &str, any| a == b || a == any || b == any;
    let is_implied = matches!(
        (right.operation, denial.operation),
        (_, All) | (Read | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
    );
    right.permission == Permission::Allow
        && denial.applies_to(ResourceType::Topic, &right.resource_name)
        && overlap(&denial.principal, &right.principal, "User:*")
        && overlap(&denial.host, &right.host, "*")
        && (is_implied || denial.operation == right.operation)
}

/// Only the mirror may write to a copy.
pub(crate) fn without_writing(acl: &Acl) -> Option<Acl> {
    let operation = match (acl.permission, acl.operation) {
        (Permission::Allow, Operation::Write) => return None,
        (Permission::Allow, Operation::All) => Operation::Read,
        (_, operation) => operation,
    };
    Some(Acl { operation, ..acl.clone() })
}
