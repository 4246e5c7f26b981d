//! Copies the ACLs of mirrored topics, by Java's rules: readers keep their rights, writers get none.
//! It also keeps the source's topic and group ACLs in the map topic, for a failover to grant.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};
use tain_kafka::{ErrorCode, LogRecord};
use tokio::sync::watch;
use tracing::info;

use super::SourceSettings;
use super::connector::Mirror;
use super::discovery::Copies;
use crate::offset_map::{Key, MapError, MapState, Present, Scope};
use crate::rounds::Job;

pub(super) async fn run(mirror: &Mirror, mut copies: watch::Receiver<Option<Copies>>) {
    let Some(interval) = mirror.settings.sync_acls else { return };
    // Until discovery has worked once, a cluster that is down would only be reported twice.
    if copies.wait_for(Option::is_some).await.is_err() {
        return;
    }
    let mut job =
        Job::new("ACL sync (sync.topic.acls.enabled)", &mirror.settings.flow, &mirror.context.reporter).every(interval);
    let mut had_authorizer = true;
    loop {
        let Some(has_authorizer) = job.attempt(sync(mirror, &copies)).await else { continue };
        if std::mem::replace(&mut had_authorizer, has_authorizer) && !has_authorizer {
            info!("{} has no authorizer, so there are no ACLs to copy", mirror.source.alias());
        }
        tokio::time::sleep(interval).await;
    }
}

/// Whether the source has an authorizer.
async fn sync(mirror: &Mirror, copies: &watch::Receiver<Option<Copies>>) -> Result<bool, MapError> {
    let originals = match mirror.source.describe_acls().await {
        Err(error) if error.code() == Some(ErrorCode::SECURITY_DISABLED) => return Ok(false),
        described => described?,
    };
    let has_topics = copies.borrow().as_ref().is_some_and(|copies| !copies.is_empty());
    let kept = keep(mirror, originals.clone(), has_topics).await;
    copy(mirror, &originals).await.and(kept).map(|()| true)
}

async fn keep(mirror: &Mirror, mut originals: Vec<Acl>, has_topics: bool) -> Result<(), MapError> {
    mirror.prepare_to_write().await?;
    if !has_topics {
        // A source that has come back empty must not wipe out what a failover is about to need.
        originals.extend(mirror.map.state().acls().cloned());
    }
    let records = changes_to_kept(&mirror.settings, &originals, &mirror.map.state());
    if !records.is_empty() && mirror.map.absence().is_some() {
        mirror.map.create(mirror.settings.syncs_replication_factor).await?;
    }
    mirror.map.write(&records).await
}

fn changes_to_kept(settings: &SourceSettings, originals: &[Acl], state: &MapState) -> Vec<LogRecord> {
    if state.marks().contains_key(&Scope::Flow) {
        return Vec::new();
    }
    let may_matter = |acl: &&Acl| match (acl.resource_type, acl.pattern_type, acl.resource_name.as_str()) {
        (ResourceType::Topic, PatternType::Literal, name) => name == "*" || settings.select(name).is_ok(),
        (resource_type, ..) => matches!(resource_type, ResourceType::Topic | ResourceType::Group),
    };
    let (wanted, kept): (BTreeSet<_>, BTreeSet<_>) =
        (originals.iter().filter(may_matter).collect(), state.acls().collect());
    let revoked = kept.difference(&wanted).map(|&acl| Key::Acl(acl.clone()).tombstone());
    revoked.chain(wanted.difference(&kept).map(|&acl| Key::Acl(acl.clone()).with(&Present {}))).collect()
}

async fn copy(mirror: &Mirror, originals: &[Acl]) -> Result<(), MapError> {
    let copy = |acl| Some((for_target(&mirror.settings, acl)?, acl));
    let mut missing: BTreeMap<_, _> = originals.iter().filter_map(copy).collect();
    if missing.is_empty() {
        return Ok(());
    }
    for present in mirror.target.describe_acls().await? {
        missing.remove(&present);
    }
    mirror.prepare_to_write().await?;
    missing.retain(|_, original| !mirror.is_marked(&original.resource_name));
    let mut outcome = Ok(());
    for (acl, created) in mirror.target.create_acls(&Vec::from_iter(missing.into_keys())).await {
        let Acl { permission, operation, resource_name, principal, .. } = acl;
        match created {
            Ok(()) => info!("copied the ACL {permission:?} {operation:?} on {resource_name} for {principal}"),
            Err(error) => outcome = outcome.and(Err(error.into())),
        }
    }
    outcome
}

fn for_target(settings: &SourceSettings, acl: &Acl) -> Option<Acl> {
    let names_a_topic = acl.resource_type == ResourceType::Topic && acl.pattern_type == PatternType::Literal;
    let acl = without_writing(acl).filter(|acl| names_a_topic && settings.select(&acl.resource_name).is_ok())?;
    Some(Acl { resource_name: settings.flow.remote_topic(&acl.resource_name), ..acl })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::settings::tests::settings;

    fn acl(topic: &str, permission: Permission, operation: Operation) -> Acl {
        let (principal, host) = ("User:alice".to_owned(), "*".to_owned());
        let (resource_type, pattern_type) = (ResourceType::Topic, PatternType::Literal);
        Acl { resource_type, resource_name: topic.to_owned(), pattern_type, principal, host, operation, permission }
    }

    #[test]
    fn no_copied_acl_allows_writing_and_every_denial_is_kept() {
        use Operation::{All, Describe, Read, Write};
        use Permission::{Allow, Deny};

        let copied = |acl| for_target(&settings(&[]), &acl);
        assert_eq!(copied(acl("t", Allow, Write)), None);
        assert_eq!(copied(acl("t", Allow, All)), Some(acl("A.t", Allow, Read)));
        assert_eq!(copied(acl("t", Allow, Describe)), Some(acl("A.t", Allow, Describe)));
        assert_eq!(copied(acl("t", Deny, All)), Some(acl("A.t", Deny, All)));
        assert_eq!(copied(acl("B.t", Allow, Read)), None);
        assert_eq!(copied(Acl { pattern_type: PatternType::Prefixed, ..acl("t", Allow, Read) }), None);
    }

    #[test]
    fn kept_acls_follow_the_source_in_fixed_bytes_until_the_flow_fails_over() {
        let write = |topic| acl(topic, Permission::Allow, Operation::Write);
        let (settings, mut state) = (settings(&[("topics", "t")]), MapState::default());
        let key = concat!(
            r#"{"acl":{"resource_type":"topic","resource_name":"t","pattern_type":"literal","#,
            r#""principal":"User:alice","host":"*","operation":"write","permission":"allow"}}"#,
        );
        let stored = LogRecord::new(key, r#"{"version":1}"#);
        assert_eq!(
            changes_to_kept(&settings, &[write("t"), write("unselected")], &state),
            std::slice::from_ref(&stored)
        );

        state.apply(&stored).unwrap();
        assert_eq!(changes_to_kept(&settings, &[write("t")], &state), []);
        assert_eq!(changes_to_kept(&settings, &[], &state), [LogRecord::tombstone(key)]);
        state.apply(&Key::Mark(Scope::Flow).with(&crate::offset_map::Mark { at: 0 })).unwrap();
        assert_eq!(changes_to_kept(&settings, &[], &state), []);
    }
}
