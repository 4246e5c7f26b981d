//! What placement has seen and done since the connector started.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tain_connector::Measure;
use tain_connector::metrics::{Labels, Metric, Scrape};

const MOVES: Metric = Metric::counter("tain_placement_moves_total", "Partitions moved to even out the workers' load.");
const CHECKS: Metric =
    Metric::counter("tain_placement_checks_total", "Times that the load of a whole interval was judged.");
const LOAD: Metric =
    Metric::gauge("tain_placement_load_bytes", "A worker's bytes per second, with 8 KiB added for each batch.");

pub(super) struct PlacementMetrics {
    labels: Labels,
    figures: Mutex<Figures>,
}

#[derive(Default)]
struct Figures {
    moves: usize,
    checks: u64,
    /// By `worker_id`.
    loads: Vec<(String, i64)>,
}

impl PlacementMetrics {
    pub fn new(labels: Labels) -> Self {
        Self { labels, figures: Mutex::default() }
    }

    pub fn count_moves(&self, partitions: usize) {
        self.figures().moves += partitions;
    }

    pub fn count_check(&self) {
        self.figures().checks += 1;
    }

    pub fn set_loads(&self, loads: impl IntoIterator<Item = (String, i64)>) {
        self.figures().loads = loads.into_iter().collect();
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Measure for PlacementMetrics {
    fn measure(&self, scrape: &mut Scrape) {
        let Figures { moves, checks, loads } = &*self.figures();
        scrape.add(&MOVES, &self.labels, *moves);
        scrape.add(&CHECKS, &self.labels, *checks);
        for (worker_id, load) in loads {
            scrape.add(&LOAD, &self.labels.with("worker_id", worker_id), *load);
        }
    }
}
