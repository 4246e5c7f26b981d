//! Makes a cluster elect replicas that are out of sync, and notes what each partition has lost by that.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tain_rig::{Cluster, Record, wait_for, wait_until};

use crate::broker_faults::await_replicas;
use crate::journal::now;
use crate::replica::{Epochs, Replica};
use crate::stage::{ALIASES, CONTROLLER, PARTITIONS, Stage, Topic};
use crate::{Dice, groups};

const SETTING: &str = "unclean.leader.election.enable";
/// Broker 0 is the controller, without which no replica can fall out of sync. So it is the one that dies.
const DIES: usize = CONTROLLER;
const LAGS: usize = 1;
/// The mirror may be under a fault of its own, and then nothing is copied for the target to lose.
const PATIENCE: Duration = Duration::from_secs(20);

/// What one election took from one partition.
pub struct LostTail {
    side: usize,
    topic: Topic,
    partition: usize,
    /// The first offset that was given out again.
    pub cut: i64,
    pub records: Vec<Record>,
    /// Those before the cut whose transaction's marker lay behind it. A consumer may have read them, and none will again.
    pub unmarked: Vec<Record>,
    /// If the last epoch lost every record: where the last one begins that has kept any.
    pub missed_epoch_after: Option<i64>,
    /// From the old leader's death until every replica was in sync again, in milliseconds since 1970.
    pub time: Range<i64>,
}

/// Every tail that was lost, be it only a marker.
#[derive(Default)]
pub struct Losses(Mutex<Vec<Arc<LostTail>>>);

impl Losses {
    /// Oldest first.
    pub fn of(&self, alias: &str, topic: Topic, partition: usize) -> Vec<Arc<LostTail>> {
        let is_it =
            |tail: &&Arc<LostTail>| (ALIASES[tail.side], tail.topic, tail.partition) == (alias, topic, partition);
        self.0.lock().unwrap().iter().filter(is_it).cloned().collect()
    }

    pub fn summary(&self) -> String {
        let all = self.0.lock().unwrap();
        let lost = |side| {
            let tails = || all.iter().filter(|tail| tail.side == side && !tail.records.is_empty());
            let records: usize = tails().map(|tail| tail.records.len()).sum();
            format!("{} on {} ({records} records)", tails().count(), ALIASES[side])
        };
        format!("unclean elections that lost records: {} and {}", lost(0), lost(1))
    }
}

pub fn inflict(stage: &Stage, side: usize, dice: &mut Dice) {
    let (cluster, alias, topics) = (&stage.clusters[side], ALIASES[side], stage.topics_that_may_lose(side));
    let note = |what: &str| stage.journal.note(format_args!("cluster {alias}: {what}"));
    let partitions = || topics.iter().flat_map(|&topic| (0..PARTITIONS).map(move |partition| (topic, partition)));
    for topic in topics.iter().map(|topic| topic.name()) {
        cluster.wait_for_topic(topic);
        cluster.set_topic_config(topic, SETTING, Some("true"));
        // Partition 0 is then cut within an epoch, and partition 1 loses a whole one.
        let mut replicas = cluster.replicas(topic);
        (replicas[0], replicas[1]) = (vec![DIES as i32, LAGS as i32], vec![LAGS as i32, DIES as i32]);
        cluster.reassign(topic, &replicas);
        wait_until("the leaders to move", || cluster.leaders(topic).starts_with(&[DIES as i32, LAGS as i32]));
    }

    note(&format!("broker {LAGS} is frozen until it is out of sync"));
    cluster.broker(LAGS).freeze();
    let is_alone = |topic: &Topic| cluster.in_sync_replicas(topic.name()).iter().all(|it| *it == [DIES as i32]);
    wait_until("a replica to fall out of sync", || topics.iter().all(is_alone));
    await_growth(cluster, &topics, dice);
    dice.pause(0..3000);
    if let Some(flow) = stage.flows.get(side) {
        groups::park_at_the_end(stage, flow, dice);
    }

    note(&format!("broker {DIES} gets kill -9, and broker {LAGS} takes over without the tails"));
    let began = now();
    stage.kill_broker(side, DIES);
    let read =
        |(topic, number): (Topic, _)| Replica::read(cluster, DIES, topic.name(), number, stage.heads.of(topic)[number]);
    let former = Vec::from_iter(partitions().map(read));
    cluster.broker(LAGS).thaw();
    stage.revive_broker(side, DIES);
    // Until the election has reached it, the thawed broker goes on describing the cluster as it was.
    let elected = Vec::from_iter(partitions().zip(&former).map(|((topic, number), former)| {
        let epochs = |broker| Epochs::read(cluster, broker, topic.name(), number);
        wait_for("a new leader", || [LAGS, DIES].map(epochs).into_iter().find(|it| it.last() > former.epochs.last()))
    }));
    await_replicas(cluster);
    // Other faults must lose nothing.
    topics.iter().for_each(|topic| cluster.set_topic_config(topic.name(), SETTING, None));

    for (((topic, partition), Replica { mut records, transactions, end, epochs }), elected) in
        partitions().zip(former).zip(elected)
    {
        let cut = epochs.parting_from(&elected);
        let missed_epoch_after = epochs.start_of_last_kept(cut);
        if cut < end {
            let reopened = transactions.into_iter().filter(|(marker, _)| *marker >= cut).flat_map(|(_, it)| it);
            let reopened = HashSet::<_>::from_iter(reopened);
            let mut unmarked = Vec::from_iter(records.extract_if(.., |record| record.offset < cut));
            unmarked.retain(|record| reopened.contains(&record.offset));
            note(&format!(
                "{}-{partition} has lost the offsets {cut}..{end}, with {} records",
                topic.name(),
                records.len()
            ));
            let tail =
                LostTail { side, topic, partition, cut, records, unmarked, missed_epoch_after, time: began..now() };
            stage.losses.0.lock().unwrap().push(tail.into());
        }
    }
}

fn await_growth(cluster: &Cluster, topics: &[Topic], dice: &mut Dice) {
    let ends = || Vec::from_iter(topics.iter().flat_map(|topic| cluster.end_offsets(topic.name())));
    let (before, began) = (ends(), Instant::now());
    let has_grown = || before.iter().zip(ends()).all(|(before, now)| now > *before);
    while dice.pause(500..1000) && began.elapsed() < PATIENCE && !has_grown() {}
}
