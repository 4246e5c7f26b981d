//! The rights that a failover needs on the target, and that planning it does not try.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_kafka::Error;
use tain_kafka::admin::Operation;

use crate::flow::{counted, some_of};
use crate::groups::GROUPS_PER_BATCH;
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{Finding, FindingKind, GroupState, MoveReport};

/// A broker that does not report rights is taken to grant them.
pub(super) async fn judge(mirror: &FlowAdmin, report: &MoveReport) -> Vec<Finding> {
    let found = async {
        let to_commit = if report.dry_run { to_commit(mirror, report).await? } else { Vec::new() };
        Ok::<_, Error>(to_commit.into_iter().chain(to_grant(mirror, report).await?).collect())
    };
    found
        .await
        .unwrap_or_else(|error| vec![Finding::new(FindingKind::MissingRight, format!("rights are unknown: {error}"))])
}

async fn to_commit(FlowAdmin { target, map, .. }: &FlowAdmin, report: &MoveReport) -> Result<Vec<Finding>, Error> {
    let lacking = |right: &str, what: &str| {
        let cause = format!("Tain lacks {right} on {what} on {}", target.alias());
        Finding::new(FindingKind::MissingRight, cause).remedy("grant its principal that right, which a failover needs")
    };
    let movers = report.groups.iter().filter(|group| group.state != GroupState::AlreadyMoved);
    let copies =
        movers.clone().flat_map(|group| &group.partitions).filter_map(|row| Some(row.to.as_ref()?.topic.clone()));
    let topics = Vec::from_iter(BTreeSet::from_iter(copies.chain([map.name().into()])));
    let mut findings = Vec::new();
    for (topic, rights) in target.topic_rights(&topics).await? {
        let (right, name) = if *topic == *map.name() { (Operation::Write, "Write") } else { (Operation::Read, "Read") };
        findings.extend((!rights.allow(right)).then(|| lacking(name, &format!("topic {topic}"))));
    }
    for groups in Vec::from_iter(movers.map(|it| Arc::from(&*it.group))).chunks(GROUPS_PER_BATCH) {
        let refused = target.group_rights(groups).await?.into_iter().filter(|(_, it)| !it.allow(Operation::Read));
        findings.extend(refused.map(|(group, _)| lacking("Read", "this group").of_group(&group)));
    }
    Ok(findings)
}

/// Applications have no right to write a copy until they have moved, so that alone is no fault.
async fn to_grant(FlowAdmin { target, .. }: &FlowAdmin, report: &MoveReport) -> Result<Option<Finding>, Error> {
    let Some(acls) = report.acls.as_ref().filter(|acls| !acls.missing.is_empty() || acls.unknown.is_some()) else {
        return Ok(None);
    };
    let alias = target.alias();
    if let Some(error) = &acls.unknown {
        let cause = format!("whether the applications have their rights on {alias} is unknown: {error}");
        return Ok(Some(
            Finding::new(FindingKind::MissingRight, cause).remedy("grant Tain's principal Describe on the cluster"),
        ));
    }
    let principals = some_of(BTreeSet::from_iter(acls.missing.iter().map(|acl| &acl.principal)));
    let cause = format!("{alias} lacks {} of {principals}", counted(acls.missing.len() as u64, "ACL"));
    Ok(Some(match target.cluster_rights().await?.is_none_or(|rights| rights.allow(Operation::Alter)) {
        true => Finding::new(FindingKind::AclsToGrant, cause).remedy("fail over with --acls"),
        false => Finding::new(FindingKind::MissingRight, format!("{cause}, and Tain may not grant any"))
            .remedy("grant Tain's principal Alter on the cluster, or grant what `tain failover --dry-run` lists"),
    }))
}
