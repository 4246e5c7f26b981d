//! The records of ACL sync: the source's ACLs, and those that Tain has made from them on the target.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tain_kafka::admin::Acl;
use tain_kafka::{Metadata, TopicId};

use super::contents::put;
use super::records::Scope;

/// Enough that deleting some topics between two rounds leaves one.
const WITNESSES: usize = 16;

/// Tells a source that has revoked an ACL from one that was rebuilt without it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclSource {
    /// Rises with each rebuild.
    pub generation: u64,
    pub cluster: String,
    /// Some of its topics, since a rebuilt cluster may be given its old id.
    pub topics: BTreeSet<TopicId>,
}

/// One of the source's ACLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptAcl {
    /// Of the source that last had it. No later one can revoke it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub generation: u64,
}

/// Written before Tain creates an ACL that the target does not have. Any other is the target's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MadeAcl {
    /// It goes with the last of these.
    pub originals: BTreeSet<Acl>,
    /// A failover mark over this leaves it alone.
    pub scope: Scope,
    /// The ids of the clusters that it came through, to none of which it is copied back.
    pub upstream: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct AclRecords {
    source: Option<AclSource>,
    kept: BTreeMap<Acl, KeptAcl>,
    made: BTreeMap<Acl, MadeAcl>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl AclSource {
    /// What follows this one, now that the source lists `listing`.
    pub fn after(&self, listing: &Metadata) -> Self {
        let ids = || listing.topics.values().filter_map(|topic| topic.id);
        let mut topics: BTreeSet<_> = ids().filter(|id| self.topics.contains(id)).take(WITNESSES).collect();
        let is_same = self.cluster == listing.cluster_id
            && !listing.topics.is_empty()
            && (self.topics.is_empty() || !topics.is_empty());
        let fresh = Vec::from_iter(ids().filter(|id| !topics.contains(id)).take(WITNESSES - topics.len()));
        topics.extend(fresh);
        Self { generation: self.generation + u64::from(!is_same), cluster: listing.cluster_id.clone(), topics }
    }
}

impl AclRecords {
    pub fn source(&self) -> Option<&AclSource> {
        self.source.as_ref()
    }

    pub fn kept(&self) -> &BTreeMap<Acl, KeptAcl> {
        &self.kept
    }

    pub fn made(&self) -> &BTreeMap<Acl, MadeAcl> {
        &self.made
    }

    pub(super) fn put_source(&mut self, source: Option<AclSource>) {
        self.source = source;
    }

    pub(super) fn put_kept(&mut self, acl: Acl, kept: Option<KeptAcl>) {
        put(&mut self.kept, acl, kept);
    }

    pub(super) fn put_made(&mut self, acl: Acl, made: Option<MadeAcl>) {
        put(&mut self.made, acl, made);
    }
}
