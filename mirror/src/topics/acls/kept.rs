//! The source's ACLs, and how the map topic follows them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_kafka::admin::{Acl, PatternType, ResourceType};
use tain_kafka::{Client, Error, ErrorCode, LogRecord, Metadata};

use crate::flow::SourceSettings;
use crate::state::map::{AclSource, KeptAcl, Key, MapState};

pub(super) struct Originals {
    pub acls: BTreeSet<Acl>,
    /// Taken after the ACLs, so that it shows a rebuild that they are from.
    pub listing: Arc<Metadata>,
}

impl Originals {
    /// `None` if the source has no authorizer.
    pub async fn read(source: &Client) -> Result<Option<Self>, Error> {
        let acls = match source.describe_acls().await {
            Err(error) if error.code() == Some(ErrorCode::SECURITY_DISABLED) => return Ok(None),
            described => described?.into_iter().collect(),
        };
        Ok(Some(Self { acls, listing: Arc::new(source.metadata(None).await?) }))
    }

    /// An ACL is dropped only when the source that had it has it no more. So an empty or rebuilt source wipes out
    /// nothing that a failover is about to need, and connectors that share the map keep each other's.
    pub fn changes_to_kept(&self, settings: &SourceSettings, state: &MapState) -> Vec<LogRecord> {
        let (stored, kept) = (state.acl_records().source(), state.acl_records().kept());
        let may_matter = |acl: &&Acl| match (acl.resource_type, acl.pattern_type, acl.resource_name.as_str()) {
            _ if kept.contains_key(*acl) => true,
            (ResourceType::Topic, PatternType::Literal, name) => name == "*" || settings.select(name).is_ok(),
            (resource_type, ..) => {
                matches!(resource_type, ResourceType::Topic | ResourceType::Group | ResourceType::TransactionalId)
            }
        };
        let wanted: Vec<_> = self.acls.iter().filter(may_matter).collect();
        if wanted.is_empty() && kept.is_empty() {
            return Vec::new();
        }
        let source = stored.cloned().unwrap_or_else(|| self.source_of_runs(state)).after(&self.listing);
        let current = KeptAcl { generation: source.generation };
        let revoked = kept.iter().filter(|(acl, kept)| **kept == current && !self.acls.contains(*acl));
        let seen = wanted.into_iter().filter(|acl| kept.get(*acl) != Some(&current));

        let mut records = Vec::from_iter((stored != Some(&source)).then(|| Key::AclSource.with(&source)));
        records.extend(revoked.map(|(acl, _)| Key::Acl(acl.clone()).tombstone()));
        records.extend(seen.map(|acl| Key::Acl(acl.clone()).with(&current)));
        records
    }

    /// Before the source has a record of its own, it is the one that the topics were copied from.
    fn source_of_runs(&self, state: &MapState) -> AclSource {
        let topics = state.maps().filter_map(|(_, map)| map.source_id).collect();
        AclSource { generation: 0, cluster: self.listing.cluster_id.clone(), topics }
    }
}
