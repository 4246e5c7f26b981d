//! Which of a route's claims stands.
//!
//! It follows from the latest value of each key, in the order of those values, which is what compaction leaves.

use uuid::Uuid;

use super::records::{Claim, Key, Route};

#[derive(Debug, Default)]
pub(super) struct Claims {
    entries: Vec<KeyedClaim>,
    /// The highest that has had a winner. Two winners of a round would write under one producer epoch.
    won_round: Option<u64>,
}

#[derive(Debug)]
struct KeyedClaim {
    claim: Claim,
    /// The token in its key. Keys of the first release have none.
    key_token: Option<Uuid>,
    /// Whether it won its round when it was first read. A rival that comes to stand only later, when the winner's
    /// record is resent and so moves behind it, has not.
    has_won: bool,
}

impl Claim {
    /// Whether it takes the route from `standing`. One from an older assignment of the same generation is void.
    pub fn outranks(&self, standing: &Self) -> bool {
        let is_void = self.assignment() < standing.assignment();
        self.round > standing.round && !is_void
    }
}

impl Claims {
    pub fn standing(&self) -> Option<&Claim> {
        self.standing_entry().map(|entry| &entry.claim)
    }

    /// The standing claim, if it is the one with `token` and its claimant may act on it.
    pub fn won_by(&self, token: Uuid) -> Option<&Claim> {
        self.standing_entry().filter(|entry| entry.has_won && entry.claim.token == token).map(|entry| &entry.claim)
    }

    /// The keys of the claims that do not stand. Newest first, so that none comes to stand as they are removed.
    pub fn outdone(&self, route: &Route) -> impl Iterator<Item = Key> {
        let standing = self.standing_entry();
        let others = self.entries.iter().rev().filter(move |entry| standing.is_none_or(|it| it.key() != entry.key()));
        others.map(|entry| Key::Claim { route: route.clone(), round: entry.claim.round, token: entry.key_token })
    }

    pub fn keys(&self, route: &Route) -> impl Iterator<Item = Key> {
        self.entries.iter().rev().map(|it| Key::Claim {
            route: route.clone(),
            round: it.claim.round,
            token: it.key_token,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn put(&mut self, round: u64, key_token: Option<Uuid>, claim: Option<Claim>) {
        let at = self.entries.iter().position(|entry| entry.key() == (round, key_token));
        // Only keys without a token are shared by rivals, of whom the first won.
        if at.zip(claim.as_ref()).is_some_and(|(at, claim)| self.entries[at].claim.token != claim.token) {
            return;
        }
        let earlier = at.map(|at| self.entries.remove(at));
        if let Some(claim) = claim.filter(|claim| claim.round == round) {
            let wins = Some(round) > self.won_round && self.standing().is_none_or(|standing| claim.outranks(standing));
            let has_won = earlier.map_or(wins, |earlier| earlier.has_won);
            self.won_round = self.won_round.max(has_won.then_some(round));
            self.entries.push(KeyedClaim { claim, key_token, has_won });
        }
        self.won_round.take_if(|_| self.entries.is_empty());
    }

    fn standing_entry(&self) -> Option<&KeyedClaim> {
        self.entries.iter().reduce(|standing, next| if next.claim.outranks(&standing.claim) { next } else { standing })
    }
}

impl KeyedClaim {
    fn key(&self) -> (u64, Option<Uuid>) {
        (self.claim.round, self.key_token)
    }
}
