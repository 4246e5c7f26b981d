//! The rights that applications need on the target once they have moved: those that they had on the
//! source, which ACL sync keeps in the map topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::ErrorCode;
use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};

use crate::flow::Side;
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{MoveReport, RightsReport};
use crate::state::map::{MadeAcl, Scope};
use crate::topics::{AclSync, AclSyncer, MadeAcls, create_acls, revoked_acls, without_writing};

/// A source that is failing must not hold up the failover for longer.
const LAST_SYNC: Duration = Duration::from_secs(15);

/// All that is failed over.
#[derive(Debug, Default)]
struct Moved {
    whole_flow: bool,
    groups: BTreeSet<String>,
    /// By their names on the source.
    topics: BTreeMap<Arc<str>, TopicCopy>,
}

#[derive(Debug)]
struct TopicCopy {
    name: String,
    /// Otherwise the mirror still writes it, and nobody else may.
    is_stopped: bool,
}

/// Syncs the ACLs once more before marks stop that, so that a right which the source has revoked since the mirror's
/// last round neither stays on a copy nor is granted. Says what is left undone.
pub(super) async fn sync_rights(mirror: &FlowAdmin) -> Option<String> {
    let FlowAdmin { settings, source, target, map, .. } = mirror;
    if settings.sync_acls.is_none() || map.state().acl_records().kept().is_empty() {
        return None;
    }
    mirror.progress.begin("Syncing ACLs", None);
    let cause = match mirror.cluster_maps(Side::Source) {
        Ok(source_maps) => {
            let sync = AclSync {
                settings,
                pipeline: &*mirror.pipeline,
                source,
                source_maps: &source_maps,
                target,
                map,
                runner: AclSyncer::Failover,
            };
            match tokio::time::timeout(LAST_SYNC, sync.round()).await {
                Ok(outcome) => outcome.err()?.to_string(),
                Err(_) => format!("it took over {LAST_SYNC:?}"),
            }
        }
        Err(error) => error.to_string(),
    };
    tracing::warn!("the ACLs are as the mirror last synced them: {cause}");
    let left = revoked_acls(&map.state(), &MadeAcls::new());
    (!left.is_empty()).then(|| {
        let (alias, acls) = (target.alias(), Vec::from_iter(left.iter().map(Acl::to_string)).join(", "));
        format!("delete these ACLs on {alias}, which the source has revoked: {acls}. Tain could not: {cause}")
    })
}

/// Finds the ACLs that the target lacks after the failover in `report`, and grants them if `asked`.
/// `None` if there is nothing to say.
pub(super) async fn review_rights(mirror: &FlowAdmin, report: &MoveReport, asked: bool) -> Option<RightsReport> {
    let kept: Vec<_> = mirror.map.state().acl_records().kept().keys().cloned().collect();
    let mut rights = RightsReport { kept: kept.len(), asked, ..RightsReport::default() };
    let needed = Moved::in_report(mirror, report).needs(&kept);
    if needed.is_empty() {
        return asked.then_some(rights);
    }
    mirror.progress.begin("Comparing ACLs", None);
    match mirror.target.describe_acls().await {
        Ok(present) => rights.missing = lacking(needed.keys().cloned().collect(), &present),
        // Without an authorizer everything is allowed.
        Err(error) if error.code() == Some(ErrorCode::SECURITY_DISABLED) => {}
        Err(error) if asked => rights.errors.push(error.to_string()),
        Err(error) => rights.unknown = Some(error.to_string()),
    }
    if asked && !report.dry_run {
        grant(mirror, needed, &mut rights).await;
    }
    Some(rights)
}

/// Denials go first, since a right without them may be wider than it was on the source.
async fn grant(mirror: &FlowAdmin, mut needed: MadeAcls, rights: &mut RightsReport) {
    let source = mirror.map.state().acl_records().source().map(|source| source.cluster.clone());
    needed.values_mut().for_each(|made| made.upstream.extend(source.clone()));
    for permission in [Permission::Deny, Permission::Allow] {
        let due = |acl: &mut Acl| acl.permission == permission && rights.errors.is_empty();
        let acls: Vec<_> = rights.missing.extract_if(.., due).collect();
        let made = acls.iter().filter_map(|acl| needed.remove_entry(acl)).collect();
        let outcomes = create_acls(&mirror.target, &mirror.map, made).await.unwrap_or_else(|error| {
            rights.errors.push(error.to_string());
            rights.missing.extend(acls);
            BTreeMap::new()
        });
        for (acl, outcome) in outcomes {
            match outcome {
                Ok(()) => rights.granted.push(acl),
                Err(error) => {
                    rights.errors.push(error.to_string());
                    rights.missing.push(acl);
                }
            }
        }
    }
    rights.errors.dedup();
}

impl Moved {
    fn in_report(mirror: &FlowAdmin, report: &MoveReport) -> Self {
        let (state, marks) = (mirror.map.state(), BTreeSet::from_iter(&report.marks));
        let group = |mark: &&Scope| if let Scope::Group(group) = mark { Some(group.clone()) } else { None };
        let groups: BTreeSet<_> = marks.iter().filter_map(group).collect();
        let stored = groups.iter().filter_map(|group| state.groups().commits().get(group)).flat_map(BTreeMap::keys);
        let rows = report.groups.iter().flat_map(|group| &group.partitions);
        let read: BTreeSet<_> = stored.chain(rows.map(|row| &row.from.topic)).collect();
        let (whole_flow, mut topics) = (marks.contains(&Scope::Flow), BTreeMap::new());
        let mut feeders = BTreeMap::<_, BTreeSet<_>>::new();
        state.maps().for_each(|(route, _)| _ = feeders.entry(&route.target).or_default().insert(&route.source.topic));
        for (route, _) in state.maps() {
            let topic = &route.source.topic;
            let is_stopped = whole_flow || marks.contains(&Scope::Topic(topic.clone()));
            // A right on a topic that holds other topics' records too would be a wider one.
            let is_copy =
                mirror.target_topic(topic).is_ok_and(|it| it == route.target) && feeders[&route.target].len() == 1;
            if is_copy && (is_stopped || read.contains(topic)) {
                topics.insert(topic.clone(), TopicCopy { name: route.target.to_string(), is_stopped });
            }
        }
        Self { whole_flow, groups, topics }
    }

    /// A pattern is narrowed to the names that moved, or it would open the target's own topics and groups.
    /// Only when everything moves do group patterns stay, for groups that have no commit yet.
    fn needs(&self, kept: &[Acl]) -> MadeAcls {
        let on = |name: &str, acl| Acl { resource_name: name.to_owned(), pattern_type: PatternType::Literal, ..acl };
        let mut needed = MadeAcls::new();
        for original in kept {
            let mut need = |acl, scope| {
                let new = || MadeAcl { originals: BTreeSet::new(), scope, upstream: BTreeSet::new() };
                needed.entry(acl).or_insert_with(new).originals.insert(original.clone());
            };
            for (topic, copy) in self.topics.iter().filter(|(name, _)| original.applies_to(ResourceType::Topic, name)) {
                if let Some(allowed) = if copy.is_stopped { Some(original.clone()) } else { without_writing(original) }
                {
                    need(on(&copy.name, allowed), Scope::Topic(topic.clone()));
                }
            }
            if self.whole_flow && original.resource_type == ResourceType::Group {
                need(original.clone(), Scope::Group(original.resource_name.clone()));
            } else {
                let groups = self.groups.iter().filter(|group| original.applies_to(ResourceType::Group, group));
                groups.for_each(|group| need(on(group, original.clone()), Scope::Group(group.clone())));
            }
        }
        self.add_transactional_ids(kept, &mut needed);
        needed
    }

    /// Nothing ties an id to an application but its principal. `*` would take the target's own ids too.
    fn add_transactional_ids(&self, kept: &[Acl], needed: &mut MadeAcls) {
        let is_at_work =
            |acl: &Acl| acl.resource_type == ResourceType::Group || without_writing(acl).as_ref() != Some(acl);
        let moved = needed.iter().filter(|(acl, _)| acl.permission == Permission::Allow && is_at_work(acl));
        let scopes = BTreeMap::from_iter(moved.map(|(acl, made)| (acl.principal.clone(), made.scope.clone())));
        for acl in kept.iter().filter(|acl| acl.resource_type == ResourceType::TransactionalId) {
            let is_denial = acl.permission == Permission::Deny;
            let scope = match scopes.get(&acl.principal) {
                _ if self.whole_flow => Some(&Scope::Flow),
                None if is_denial && acl.principal == "User:*" => scopes.values().next(),
                scope => scope.filter(|_| is_denial || acl.resource_name != "*"),
            };
            let made = |scope: &Scope| MadeAcl {
                originals: [acl.clone()].into(),
                scope: scope.clone(),
                upstream: BTreeSet::new(),
            };
            needed.extend(scope.map(|scope| (acl.clone(), made(scope))));
        }
    }
}

fn lacking(needed: BTreeSet<Acl>, present: &[Acl]) -> Vec<Acl> {
    let mut by_principal = BTreeMap::<&str, Vec<&Acl>>::new();
    present.iter().for_each(|acl| by_principal.entry(&acl.principal).or_default().push(acl));
    let is_present = |acl: &Acl| {
        let mut candidates = [&*acl.principal, "User:*"].into_iter().filter_map(|it| by_principal.get(it)).flatten();
        candidates.any(|present| covers(present, acl))
    };
    needed.into_iter().filter(|acl| !is_present(acl)).collect()
}

/// Principals aside, whether `wide` says all that `narrow` does.
fn covers(wide: &Acl, narrow: &Acl) -> bool {
    let is_one_name = wide.pattern_type == PatternType::Literal && wide.resource_name != "*";
    wide.applies_to(narrow.resource_type, &narrow.resource_name)
        && !(is_one_name && narrow.pattern_type == PatternType::Prefixed)
        && wide.permission == narrow.permission
        && [narrow.operation, Operation::All].contains(&wide.operation)
        && [&*narrow.host, "*"].contains(&&*wide.host)
}

#[cfg(test)]
mod tests {
    use Operation::{All, Read, Write};
    use ResourceType::{Group, Topic};

    use super::*;

    /// A name that ends in `+` is a prefix.
    fn allow(resource_type: ResourceType, name: &str, operation: Operation) -> Acl {
        let pattern_type = if name.ends_with('+') { PatternType::Prefixed } else { PatternType::Literal };
        let (resource_name, principal, host) = (name.trim_end_matches('+').into(), "User:app".into(), "*".into());
        Acl { resource_type, resource_name, pattern_type, principal, host, operation, permission: Permission::Allow }
    }

    fn moved(whole_flow: bool) -> Moved {
        let copy = |name: &str, is_stopped| (name.into(), TopicCopy { name: format!("A.{name}"), is_stopped });
        Moved { whole_flow, groups: ["g1".to_owned()].into(), topics: [copy("t1", true), copy("t2", false)].into() }
    }

    #[test]
    fn patterns_are_narrowed_to_what_moved_and_a_topic_that_is_still_copied_gets_no_writer() {
        let kept =
            [allow(Topic, "t+", All), allow(Topic, "*", Write), allow(Topic, "u", Read), allow(Group, "g+", Read)];
        let on_topics = [allow(Topic, "A.t1", All), allow(Topic, "A.t1", Write), allow(Topic, "A.t2", Read)];
        let with = |group| -> BTreeSet<_> { on_topics.iter().cloned().chain([allow(Group, group, Read)]).collect() };
        let needs = |whole_flow| BTreeSet::from_iter(moved(whole_flow).needs(&kept).into_keys());
        assert_eq!([needs(false), needs(true)], [with("g1"), with("g+")]);
    }

    #[test]
    fn transactional_ids_go_with_the_principals_that_have_moved() {
        let id = |name, principal: &str| Acl {
            principal: principal.into(),
            ..allow(ResourceType::TransactionalId, name, Write)
        };
        let kept = [allow(Topic, "t1", Write), id("app-+", "User:app"), id("*", "User:app"), id("other", "User:other")];
        let ids =
            |whole_flow| Vec::from_iter(moved(whole_flow).needs(&kept).into_keys().skip(1).map(|it| it.resource_name));
        assert_eq!([ids(false), ids(true)], [vec!["app-"], vec!["*", "app-", "other"]]);
    }

    #[test]
    fn a_wider_acl_on_the_target_counts_and_a_narrower_one_does_not() {
        let lacks = |needed: Acl, present| !lacking([needed].into(), &[present]).is_empty();
        let needed = allow(Topic, "A.t", Write);
        assert!(!lacks(needed.clone(), allow(Topic, "A.+", All)));
        assert!(!lacks(needed.clone(), Acl { principal: "User:*".into(), ..allow(Topic, "*", Write) }));
        assert!(lacks(needed.clone(), allow(Topic, "A.t", Read)) && lacks(needed.clone(), allow(Group, "A.t", All)));
        assert!(lacks(needed.clone(), Acl { host: "10.0.0.1".into(), ..needed.clone() }));
        assert!(lacks(needed.clone(), Acl { permission: Permission::Deny, ..needed }));
        assert!(lacks(allow(Group, "g+", Read), allow(Group, "g", Read)));
    }
}
