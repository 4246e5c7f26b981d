//! What happens to the brokers, one fault at a time. Only an unclean election loses acknowledged records.

use tain_rig::{Cluster, wait_until};

use crate::stage::{ALIASES, BROKERS, Stage};
use crate::{Dice, Mode, unclean_elections};

#[derive(Clone, Copy)]
enum Fault {
    Crash,
    Freeze,
    MoveLeaders,
    ElectUncleanly,
}

use Fault::*;

/// Some end before the controller has fenced the broker, which it does after nine seconds.
const LASTING_MILLIS: std::ops::Range<u64> = 1000..16_000;

pub fn inflict(stage: &Stage, mut dice: Dice) {
    // Dealt from a pack, so that each fault soon strikes each cluster. Even a short run has its unclean elections.
    let mut pack = vec![(ElectUncleanly, 0), (ElectUncleanly, 1)];
    dice.random.shuffle(&mut pack);
    while dice.pause(10_000..30_000) {
        if pack.is_empty() {
            let faults = [Crash, Freeze, MoveLeaders, ElectUncleanly];
            pack.extend(faults.into_iter().flat_map(|fault| [(fault, 0), (fault, 1)]));
            dice.random.shuffle(&mut pack);
        }
        let (fault, side) = pack.remove(0);
        // Offsets that the source gives out twice cannot stay equal.
        let ends_equality = stage.mode == Mode::SameOffsets && side == 0 && matches!(fault, ElectUncleanly);
        strike(stage, if ends_equality { Crash } else { fault }, side, &mut dice);
    }
}

fn strike(stage: &Stage, fault: Fault, side: usize, dice: &mut Dice) {
    let (cluster, alias, id) = (&stage.clusters[side], ALIASES[side], dice.random.usize(..BROKERS));
    let note = |what: &str| stage.journal.note(format_args!("broker {alias}{id}: {what}"));
    match fault {
        Crash => {
            note("kill -9");
            stage.kill_broker(side, id);
            dice.pause(LASTING_MILLIS);
            stage.revive_broker(side, id);
            note("serves again");
        }
        Freeze => {
            note("frozen");
            cluster.broker(id).freeze();
            dice.pause(LASTING_MILLIS);
            cluster.broker(id).thaw();
            note("thawed");
        }
        MoveLeaders => {
            stage.journal.note(format_args!("cluster {alias}: every partition changes its leader"));
            for topic in cluster.topics() {
                let mut replicas = cluster.replicas(&topic);
                replicas.iter_mut().for_each(|brokers| brokers.rotate_left(1));
                cluster.reassign(&topic, &replicas);
            }
        }
        ElectUncleanly => unclean_elections::inflict(stage, side, dice),
    }
    await_replicas(cluster);
}

pub fn await_replicas(cluster: &Cluster) {
    for topic in cluster.topics() {
        wait_until(&format!("the replicas of {topic} to catch up"), || {
            let (all, in_sync) = (cluster.replicas(&topic), cluster.in_sync_replicas(&topic));
            all.iter().map(Vec::len).eq(in_sync.iter().map(Vec::len))
        });
    }
}
