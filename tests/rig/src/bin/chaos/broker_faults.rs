//! What happens to the brokers, one fault at a time. None of it makes a cluster lose an acknowledged record.

use tain_rig::wait_until;

use crate::Dice;
use crate::stage::{ALIASES, BROKERS, Stage, Topic};

#[derive(Clone, Copy)]
enum Fault {
    Crash,
    Freeze,
    MoveLeaders,
}

use Fault::*;

/// Some end before the controller has fenced the broker, which it does after nine seconds.
const LASTING_MILLIS: std::ops::Range<u64> = 1000..16_000;

pub fn inflict(stage: &Stage, mut dice: Dice) {
    // Dealt from a pack, so that each fault soon strikes each cluster.
    let mut pack = Vec::new();
    while dice.pause(10_000..30_000) {
        if pack.is_empty() {
            pack.extend([Crash, Freeze, MoveLeaders].into_iter().flat_map(|fault| [(fault, 0), (fault, 1)]));
            dice.random.shuffle(&mut pack);
        }
        let (fault, side) = pack.remove(0);
        strike(stage, fault, side, &mut dice);
    }
}

fn strike(stage: &Stage, fault: Fault, side: usize, dice: &mut Dice) {
    let (cluster, alias, id) = (&stage.clusters[side], ALIASES[side], dice.random.usize(..BROKERS));
    let note = |what: &str| stage.journal.note(format_args!("broker {alias}{id}: {what}"));
    match fault {
        Crash => {
            note("kill -9");
            cluster.broker(id).kill();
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
    }
    wait_until("the replicas to catch up", || {
        cluster.in_sync_replicas(Topic::Compacted.name()).iter().all(|replicas| replicas.len() == BROKERS)
    });
}
