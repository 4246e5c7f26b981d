//! What lets a leader go on granting leases while the members topic is down.
//!
//! It cannot tell an outage from being cut off, so it must know that nobody claims a generation
//! meanwhile. Each renewal names the members as *witnesses*, and a *grace* period. A witness pledges
//! with each heartbeat not to claim for a timeout, and any other worker waits out the grace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

#[derive(Default)]
pub struct Witnesses {
    /// By worker id, all who are named in a renewal that may be the latest, and since when each pledged.
    pledges: BTreeMap<String, Option<Instant>>,
    /// Those of the latest renewal that is known to count.
    published: BTreeSet<String>,
}

impl Witnesses {
    pub fn published(&self) -> &BTreeSet<String> {
        &self.published
    }

    /// A renewal may count without our ever reading it.
    pub fn renewal_sent(&mut self, named: &BTreeSet<String>) {
        for worker_id in named {
            self.pledges.entry(worker_id.clone()).or_default();
        }
    }

    /// Every other renewal that we have sent so far lies before this one, or is void.
    pub fn renewal_counted(&mut self, named: BTreeSet<String>) {
        self.renewal_sent(&named);
        self.pledges.retain(|worker_id, _| named.contains(worker_id));
        self.published = named;
    }

    pub fn pledge(&mut self, worker_id: &str, since: Instant) {
        if let Some(latest) = self.pledges.get_mut(worker_id) {
            *latest = Some(since).max(*latest);
        }
    }

    /// No witness claims within a timeout of this.
    pub fn all_pledged_since(&self) -> Option<Instant> {
        self.pledges.values().copied().min().flatten()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_witness_of_any_renewal_that_may_be_the_latest_must_pledge() {
        let named = |ids: &[&str]| ids.iter().map(|id| id.to_string()).collect::<BTreeSet<_>>();
        let (early, late) = (Instant::now(), Instant::now() + Duration::from_secs(1));
        let mut witnesses = Witnesses::default();
        witnesses.renewal_counted(named(&["a"]));
        witnesses.pledge("a", late);
        witnesses.pledge("a", early);
        assert_eq!(witnesses.all_pledged_since(), Some(late));

        witnesses.renewal_sent(&named(&["b"]));
        assert_eq!(witnesses.all_pledged_since(), None);
        witnesses.pledge("b", early);
        assert_eq!(witnesses.all_pledged_since(), Some(early));
        witnesses.renewal_counted(named(&["a"]));
        assert_eq!(witnesses.all_pledged_since(), Some(late));
    }
}
