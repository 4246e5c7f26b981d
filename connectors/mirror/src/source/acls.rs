//! Copies the ACLs of mirrored topics, by Java's rules: readers keep their rights, writers get none.

use std::collections::BTreeMap;

use tain_kafka::ErrorCode;
use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};
use tokio::sync::watch;
use tracing::info;

use super::SourceSettings;
use super::connector::Mirror;
use super::discovery::Copies;
use crate::offset_map::MapError;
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
        let Some(has_authorizer) = job.attempt(sync(mirror)).await else { continue };
        if std::mem::replace(&mut had_authorizer, has_authorizer) && !has_authorizer {
            info!("{} has no authorizer, so there are no ACLs to copy", mirror.source.alias());
        }
        tokio::time::sleep(interval).await;
    }
}

/// Whether the source has an authorizer.
async fn sync(mirror: &Mirror) -> Result<bool, MapError> {
    let originals = match mirror.source.describe_acls().await {
        Err(error) if error.code() == Some(ErrorCode::SECURITY_DISABLED) => return Ok(false),
        described => described?,
    };
    let copy = |acl| Some((for_target(&mirror.settings, acl)?, acl));
    let mut missing: BTreeMap<_, _> = originals.iter().filter_map(copy).collect();
    if missing.is_empty() {
        return Ok(true);
    }
    for present in mirror.target.describe_acls().await? {
        missing.remove(&present);
    }
    mirror.prepare_to_write().await?;
    missing.retain(|_, original| !mirror.is_marked(&original.resource_name));
    let mut outcome = Ok(true);
    for (acl, created) in mirror.target.create_acls(&Vec::from_iter(missing.into_keys())).await {
        let Acl { permission, operation, resource_name, principal, .. } = acl;
        match created {
            Ok(()) => info!("copied the ACL {permission:?} {operation:?} on {resource_name} for {principal}"),
            Err(error) => outcome = outcome.and(Err(error.into())),
        }
    }
    outcome
}

/// Only the mirror may write to a copy.
fn for_target(settings: &SourceSettings, acl: &Acl) -> Option<Acl> {
    let names_a_topic = acl.resource_type == ResourceType::Topic && acl.pattern_type == PatternType::Literal;
    let operation = match (acl.permission, acl.operation) {
        (Permission::Allow, Operation::Write) => return None,
        (Permission::Allow, Operation::All) => Operation::Read,
        (_, operation) => operation,
    };
    (names_a_topic && settings.select(&acl.resource_name).is_ok()).then(|| Acl {
        resource_name: settings.flow.remote_topic(&acl.resource_name),
        operation,
        ..acl.clone()
    })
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
}
