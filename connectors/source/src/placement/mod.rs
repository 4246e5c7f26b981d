//! Moves partitions between workers to follow their load.
//!
//! The tasks' reports fill a [`window`], and [`balance`] decides on it. A placement is nothing but new task configs, so
//! it outlasts the connector and the leader, and a partition changes hands as it does when a task is added.

mod balance;
mod metrics;
pub mod rate_limit;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use tain_connector::{ConnectorContext, Props, TaskReport};
use tain_kafka::TopicPartition;
use tain_mirror::flow::formats::RATE_SHARE;
use tain_mirror::flow::{PlacementSettings, SourceSettings, Work, connector_labels, some_of};
use tokio::time::sleep;

use self::balance::SAMPLES;
use self::metrics::PlacementMetrics;
use self::window::{Measured, Window};

pub(super) struct Placement<'a> {
    context: &'a ConnectorContext,
    settings: PlacementSettings,
    rate_limit: Option<u64>,
    window: Window,
    metrics: Arc<PlacementMetrics>,
}

impl<'a> Placement<'a> {
    /// `None` if it is switched off.
    pub fn new(source: &SourceSettings, context: &'a ConnectorContext) -> Option<Self> {
        let settings = source.placement?;
        let metrics = Arc::new(PlacementMetrics::new(connector_labels(&source.flow, &source.name)));
        context.reporter.set_metrics(metrics.clone());
        Some(Self { context, settings, rate_limit: source.rate_limit, window: Window::default(), metrics })
    }

    pub async fn run(mut self) {
        loop {
            sleep(self.settings.interval / SAMPLES as u32).await;
            if self.context.tasks.borrow().as_ref().is_none_or(|tasks| tasks.len() < 2) {
                self.window.clear();
                self.metrics.set_loads([]);
                continue;
            }
            let reports = self.context.task_reports.collect().await;
            self.context.tasks.send_if_modified(|tasks| tasks.as_mut().is_some_and(|tasks| self.check(tasks, reports)));
        }
    }

    /// Says whether it has changed `tasks`.
    fn check(&mut self, tasks: &mut [Props], reports: Vec<TaskReport>) -> bool {
        let shares: Vec<_> = tasks.iter().map(TopicPartition::listed_in).collect();
        if let Err(gap) = self.window.add(&shares, reports, Instant::now()) {
            tracing::debug!("no partition moves for an interval, since {gap}");
        }
        let Some(measured) = self.window.measure(&shares) else {
            self.metrics.set_loads([]);
            return false;
        };
        let loads = measured.loads.of_workers(&measured.loads.owners());
        self.metrics.set_loads(measured.worker_ids.iter().cloned().zip(loads));
        let has_changed = self.move_partitions(tasks, &measured) || self.divide_rate_limit(tasks, &measured);
        self.metrics.count_check();
        if has_changed {
            // So the next change is a whole interval away, and rests on what this one has brought about.
            self.window.clear();
        }
        has_changed
    }

    fn move_partitions(&self, tasks: &mut [Props], measured: &Measured) -> bool {
        let Measured { partitions, loads, worker_ids, .. } = measured;
        let (before, after) = (loads.owners(), balance::place(loads, self.settings.min_load));
        let moved = Vec::from_iter((0..partitions.len()).filter(|&index| before[index] != after[index]));
        if moved.is_empty() {
            return false;
        }
        let describe = |owners| {
            let loads = worker_ids.iter().zip(loads.of_workers(owners));
            Vec::from_iter(loads.map(|(worker, load)| format!("{worker} {:.2}", load as f64 / 1e6))).join(", ")
        };
        let destination =
            |&index: &usize| format!("{} to {}", partitions[index], worker_ids[loads.worker_of_task[after[index]]]);
        tracing::info!(
            "moving {}, since the workers' loads in MB/s have been uneven for {:?}: {}; they should become {}",
            some_of(moved.iter().map(destination)),
            self.settings.interval,
            describe(&before),
            describe(&after),
        );
        self.metrics.count_moves(moved.len());
        let mut shares = vec![BTreeSet::new(); tasks.len()];
        for (partition, task) in partitions.iter().zip(after) {
            shares[task].insert(partition.clone());
        }
        for (task, share) in tasks.iter_mut().zip(&shares) {
            task.insert(TopicPartition::KEY.to_owned(), TopicPartition::print(share));
            task.remove(RATE_SHARE);
        }
        true
    }

    fn divide_rate_limit(&self, tasks: &mut [Props], measured: &Measured) -> bool {
        let Some(limit) = self.rate_limit else { return false };
        if !rate_limit::follow_demand(limit, tasks, &measured.task_byte_rates) {
            return false;
        }
        tracing::info!(
            "dividing tain.rate.limit.bytes anew: the tasks have copied {:?} bytes per second, and may now copy {:?}",
            measured.task_byte_rates,
            Vec::from_iter(tasks.iter().map(|task| rate_limit::of_task(limit, task))),
        );
        true
    }
}
