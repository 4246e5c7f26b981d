//! Whose configs are compared next. Each takes a request to either registry, so a large registry's subjects take turns.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;

use tain_mirror::schemas::{CopyState, Plan, SubjectName};

const SUBJECTS_PER_TURN: usize = 100;

/// Subjects go by their names on the target.
#[derive(Default)]
pub(super) struct ConfigQueue {
    due: VecDeque<SubjectName>,
    /// The complete copies.
    known: BTreeSet<SubjectName>,
    last_in_turn: Option<SubjectName>,
}

impl ConfigQueue {
    /// A copy that has just become complete goes first.
    pub fn add_new(&mut self, plan: &Plan) {
        let is_complete = |name: &SubjectName| plan.copies.get(name).is_some_and(|it| it.state == CopyState::Complete);
        self.known.retain(is_complete);
        self.due.retain(is_complete);
        for name in plan.copies.keys().filter(|name| is_complete(name) && self.known.insert((*name).clone())) {
            self.due.push_front(name.clone());
        }
    }

    pub fn add_next_in_turn(&mut self) {
        if self.due.len() < SUBJECTS_PER_TURN {
            let after = self.last_in_turn.take().map_or(Bound::Unbounded, Bound::Excluded);
            let next = Vec::from_iter(self.known.range((after, Bound::Unbounded)).take(SUBJECTS_PER_TURN));
            self.last_in_turn = next.last().copied().filter(|last| Some(*last) != self.known.last()).cloned();
            let next = Vec::from_iter(next.into_iter().filter(|name| !self.due.contains(name)).cloned());
            self.due.extend(next);
        }
    }

    pub fn len(&self) -> usize {
        self.due.len()
    }

    pub fn contains(&self, name: &SubjectName) -> bool {
        self.due.contains(name)
    }

    pub fn pop(&mut self) -> Option<SubjectName> {
        self.due.pop_front()
    }

    pub fn put_back(&mut self, name: SubjectName) {
        self.due.push_back(name);
    }
}
