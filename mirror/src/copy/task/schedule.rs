//! The jobs that serve all of a task's partitions at once. A partition asks for one, and the copier runs it.

use std::time::Instant;

use super::background_job::BackgroundJob;

pub struct Schedule {
    /// By [`Side`].
    pub describing: [BackgroundJob; 2],
    pub committing: BackgroundJob,
    pub syncing: BackgroundJob,
    pub finding_echoes: BackgroundJob,
    /// Whether to go through the map topic's orders even though it has no news.
    pub wants_review: bool,
    /// When some closed partition may be due to open.
    next_opening: Option<Instant>,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        let [source, target, committing, syncing, finding_echoes] = std::array::from_fn(|_| BackgroundJob::new(now));
        Self {
            describing: [source, target],
            committing,
            syncing,
            finding_echoes,
            wants_review: false,
            next_opening: None,
        }
    }

    /// Has the closed partitions looked at no later than `at`.
    pub fn open_by(&mut self, at: Instant) {
        self.next_opening = Some(self.next_opening.map_or(at, |next| next.min(at)));
    }

    pub fn begin_opening(&mut self, now: Instant) -> bool {
        self.next_opening.take_if(|at| *at <= now).is_some()
    }

    /// Says that no running job's result will ever come.
    pub fn abandon(&mut self) {
        let others = [&mut self.committing, &mut self.syncing, &mut self.finding_echoes];
        self.describing.iter_mut().chain(others).for_each(BackgroundJob::abandon);
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Instant> {
        let jobs = self.describing.iter().chain([&self.committing, &self.syncing, &self.finding_echoes]);
        jobs.filter_map(BackgroundJob::deadline).chain(self.next_opening)
    }
}
