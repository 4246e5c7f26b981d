//! Decides whose a topic is that several applications could have made.
//!
//! `sales-eu-store-changelog` may be the store `store` of `sales-eu`, or the store `eu-store` of `sales`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::flow::streams::{is_repartition, possible_owners};

/// What speaks for one application.
#[derive(Default)]
pub(super) struct Claim {
    /// It has failed over, and so the source has nothing newer to say of it.
    pub has_left: bool,
    pub stored: BTreeSet<Arc<str>>,
    pub read: BTreeSet<Arc<str>>,
    pub written: BTreeSet<Arc<str>>,
}

/// `has_writers` says that the brokers still know the topic's producers.
pub(super) fn owner<'a>(topic: &'a str, claims: &BTreeMap<String, Claim>, has_writers: bool) -> Option<&'a str> {
    let weight = |claim: &Claim| {
        let is_stored = claim.stored.contains(topic);
        let reads = is_repartition(topic) && claim.read.contains(topic);
        (claim.has_left && is_stored, reads, claim.written.contains(topic), is_stored && !has_writers)
    };
    let weighed = possible_owners(topic).filter_map(|name| Some((weight(claims.get(name)?), name.len(), name)));
    weighed.max().map(|(.., name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evidence_comes_before_the_longest_name() {
        let (store, repartition) = ("a-b-c-changelog", "a-b-c-repartition");
        let both = || BTreeSet::from([store.into(), repartition.into()]);
        let owners = |short: Claim, has_writers| {
            let claims = BTreeMap::from([("a".into(), short), ("a-b".into(), Claim::default())]);
            [store, repartition].map(|topic| owner(topic, &claims, has_writers).unwrap())
        };
        assert_eq!(owners(Claim::default(), true), ["a-b"; 2]);
        assert_eq!(owners(Claim { written: both(), ..Claim::default() }, true), ["a"; 2]);
        assert_eq!(owners(Claim { read: both(), ..Claim::default() }, true), ["a-b", "a"]);
        assert_eq!(owners(Claim { stored: both(), ..Claim::default() }, true), ["a-b"; 2]);
        assert_eq!(owners(Claim { stored: both(), ..Claim::default() }, false), ["a"; 2]);
        assert_eq!(owners(Claim { stored: both(), has_left: true, ..Claim::default() }, true), ["a"; 2]);
    }
}
