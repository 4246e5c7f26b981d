//! Shares a capacity among accounts, so that one whose bytes do not drain cannot keep the others out.
//!
//! A quarter of the capacity is set aside as equal floors. Beyond its floor an account may hold twice what is left
//! free, so each that is stuck leaves a third of what it found.

use std::collections::BTreeMap;

pub(super) type AccountId = u64;

#[derive(Debug)]
pub(super) struct Ledger {
    capacity: usize,
    held: BTreeMap<AccountId, usize>,
}

impl Ledger {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, held: BTreeMap::new() }
    }

    pub fn total(&self) -> usize {
        self.held.values().sum()
    }

    /// An account counts from its first use.
    pub fn held_by(&mut self, account: AccountId) -> &mut usize {
        self.held.entry(account).or_default()
    }

    pub fn close(&mut self, account: AccountId) {
        self.held.remove(&account);
    }

    /// How much more the account may take, unless that is less than `least` and than its floor.
    pub fn room(&mut self, account: AccountId, least: usize) -> Option<usize> {
        let held = *self.held_by(account);
        let floor = match self.held.len() {
            1 => self.capacity,
            accounts => (self.capacity / 4 / accounts).max(1),
        };
        let free = self.capacity.saturating_sub(self.held.values().map(|held| floor.max(*held)).sum());
        let beyond_floor = free.saturating_mul(2).saturating_sub(held.saturating_sub(floor)) / 3;
        Some(floor.saturating_sub(held) + beyond_floor).filter(|room| *room >= least.min(floor))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn take_all(ledger: &mut Ledger, account: AccountId) -> usize {
        let room = ledger.room(account, 1).unwrap_or(0);
        *ledger.held_by(account) += room;
        room
    }

    #[test]
    fn a_lone_account_may_take_everything_and_still_leaves_a_newcomer_its_floor() {
        let mut ledger = Ledger::new(4800);
        assert_eq!([0, 0, 1].map(|account| take_all(&mut ledger, account)), [4800, 0, 600]);
    }

    #[test]
    fn a_stuck_account_leaves_the_next_more_than_its_floor() {
        let mut ledger = Ledger::new(4800);
        (0..30).for_each(|account| _ = ledger.held_by(account));
        assert_eq!([0, 0, 1].map(|account| take_all(&mut ledger, account)), [40 + 2400, 0, 40 + 800]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_capacity_and_the_floors_hold(
            accounts in 2..9u64,
            steps in prop::collection::vec((0..9u64, 0..5000usize, any::<bool>()), 0..60),
        ) {
            let mut ledger = Ledger::new(4800);
            (0..accounts).for_each(|account| _ = ledger.held_by(account));
            for (account, bytes, takes) in steps {
                let account = account % accounts;
                let (room, held) = (ledger.room(account, 1).unwrap_or(0), *ledger.held_by(account));
                prop_assert!(held + room >= 1200 / accounts as usize);
                *ledger.held_by(account) = if takes { held + bytes.min(room) } else { held.saturating_sub(bytes) };
                prop_assert!(ledger.total() <= 4800);
            }
        }
    }
}
