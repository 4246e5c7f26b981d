//! Creates and deletes ACLs on the target, and keeps the record of which are Tain's.

use std::collections::BTreeMap;

use tain_kafka::admin::{Acl, Outcomes};
use tain_kafka::{Client, Error, ErrorCode};

use crate::state::map::{Key, MadeAcl, MapError, MapState, MapTopic};

pub(crate) type MadeAcls = BTreeMap<Acl, MadeAcl>;

/// Tain's ACLs that have no original left, unless they are `wanted` for another or a failover has taken them.
pub(crate) fn revoked_acls(state: &MapState, wanted: &MadeAcls) -> Vec<Acl> {
    let records = state.acl_records();
    let is_revoked = |(acl, made): &(&Acl, &MadeAcl)| {
        !made.originals.iter().any(|original| records.kept().contains_key(original))
            && !wanted.contains_key(*acl)
            && state.mark_over(&made.scope).is_none()
    };
    records.made().iter().filter(is_revoked).map(|(acl, _)| acl.clone()).collect()
}

/// `acls` must be missing on the target, or someone else's would become ours.
pub(crate) async fn create_acls(
    target: &Client,
    map: &MapTopic,
    mut acls: MadeAcls,
) -> Result<Outcomes<Acl, ()>, MapError> {
    // One goes ahead, so that a lasting lack of the right costs the map topic two records a round.
    let mut outcomes = record_and_create(target, map, MadeAcls::from_iter(acls.pop_first())).await?;
    let failure = outcomes.values().find_map(|outcome| outcome.clone().err());
    match failure.filter(|error| error.code().is_some_and(ErrorCode::is_authorization)) {
        Some(denial) => outcomes.extend(acls.into_keys().map(|acl| (acl, Err(denial.clone())))),
        None => outcomes.append(&mut record_and_create(target, map, acls).await?),
    }
    Ok(outcomes)
}

async fn record_and_create(target: &Client, map: &MapTopic, acls: MadeAcls) -> Result<Outcomes<Acl, ()>, MapError> {
    let records = Vec::from_iter(acls.iter().map(|(acl, made)| Key::MadeAcl(acl.clone()).with(made)));
    map.write(&records).await?;
    let outcomes = target.create_acls(&Vec::from_iter(acls.into_keys())).await;
    let refused = outcomes.iter().filter(|(_, outcome)| outcome.as_ref().is_err_and(is_refusal));
    let tombstones = Vec::from_iter(refused.map(|(acl, _)| Key::MadeAcl(acl.clone()).tombstone()));
    map.write(&tombstones).await?;
    Ok(outcomes)
}

/// After any other failure the ACL may exist.
fn is_refusal(error: &Error) -> bool {
    error.code().is_some_and(|code| !code.is_retriable())
}

pub(super) async fn delete(target: &Client, map: &MapTopic, acls: &[Acl]) -> Result<(), MapError> {
    let (mut outcome, mut gone) = (Ok(()), Vec::new());
    for (acl, deleted) in target.delete_acls(acls).await {
        match deleted {
            Ok(()) => {
                tracing::info!("deleted the ACL {acl} on {}, since the source has revoked it", target.alias());
                gone.push(Key::MadeAcl(acl).tombstone());
            }
            Err(error) => outcome = outcome.and(Err(error.into())),
        }
    }
    map.write(&gone).await.and(outcome)
}
