//! What happens to the workers and their network, one fault at a time.

use std::fs;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tain_rig::{DEADLINE, PRODUCE, Proxy, Verdict, retry, run, tain};

use crate::Dice;
use crate::stage::{ALIASES, Stage, Topic, WORKERS, Wired};
use crate::strikes::Strike;

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    KillAndWipe,
    Stop,
    Freeze,
    Cut,
    Stall,
    LoseAcknowledgements,
}

use Fault::*;

const FAULTS: [Fault; 11] =
    [Kill, Kill, Kill, KillAndWipe, Stop, Freeze, Freeze, Cut, Stall, Stall, LoseAcknowledgements];
/// From well under a lease to several.
const LASTING_MILLIS: std::ops::Range<u64> = 200..12_000;

pub fn inflict(stage: &Stage, mut dice: Dice) {
    await_progress(stage, &dice);
    while dice.pause(500..5000) {
        stage.inspect_workers();
        let mut victims = Vec::from_iter(0..WORKERS);
        dice.random.shuffle(&mut victims);
        victims.truncate(dice.pick(&[1, 1, 1, 2, WORKERS]));
        victims.sort_unstable();
        strike(stage, dice.pick(&FAULTS), &victims, &mut dice);
        // The other faults strike a mirror that is still recovering.
        if dice.random.u8(..3) > 0 {
            await_progress(stage, &dice);
        }
    }
}

fn strike(stage: &Stage, fault: Fault, victims: &[usize], dice: &mut Dice) {
    let note = |what: &str| stage.journal.note(format_args!("workers {victims:?}: {what}"));
    let wired = || victims.iter().map(|&number| &stage.workers[number]);
    let workers = || wired().map(|wired| &wired.worker);
    match fault {
        Kill | KillAndWipe | Stop => {
            match fault {
                Stop => note("SIGTERM"),
                Kill => note("kill -9"),
                _ => note("kill -9, and their disks are wiped"),
            }
            if !matches!(fault, Stop) {
                stage.strikes.add(Strike::Kill);
            }
            for worker in workers() {
                if matches!(fault, Stop) {
                    worker.terminate();
                }
                worker.kill();
                if matches!(fault, KillAndWipe) && worker.data_dir().exists() {
                    fs::remove_dir_all(worker.data_dir()).expect("wipe a worker's disk");
                }
            }
            dice.pause(LASTING_MILLIS);
            victims.iter().for_each(|&number| stage.revive_worker(number));
            note("started again");
        }
        Freeze => {
            note("frozen");
            stage.strikes.add(Strike::Freeze);
            workers().for_each(|worker| worker.freeze());
            dice.pause(LASTING_MILLIS);
            workers().for_each(|worker| worker.thaw());
            note("thawed");
        }
        Cut | Stall => {
            let side = dice.pick(&[Some(0), Some(1), Some(1), None]);
            let links = || wired().map(|wired| side.map_or(&wired.from_peers, |side| &wired.to_clusters[side]));
            let (how, sever) =
                if matches!(fault, Cut) { ("cut", Proxy::cut as fn(&Proxy)) } else { ("silent", Proxy::stall as _) };
            note(&format!("the link to {} is {how}", side.map_or("their peers", |side| ALIASES[side])));
            links().for_each(sever);
            dice.pause(LASTING_MILLIS);
            links().for_each(Proxy::heal);
            note("the link is back");
        }
        LoseAcknowledgements => {
            note("one produce in four is stored but never acknowledged");
            for link in wired().flat_map(|wired| &wired.to_clusters) {
                let mut random = dice.random.fork();
                link.intercept(move |exchange| {
                    if exchange.api_key == PRODUCE && random.u8(..4) == 0 { Verdict::Swallow } else { Verdict::Deliver }
                });
            }
            dice.pause(LASTING_MILLIS);
            wired().flat_map(|wired| &wired.to_clusters).for_each(Proxy::heal);
            note("produces are acknowledged again");
        }
    }
}

/// A mirror that copied only after the last fault would prove little.
fn await_progress(stage: &Stage, dice: &Dice) {
    let (flow, topic) = (&stage.flows[0], Topic::Compacted.name());
    let (written, before) = (flow.source.end_offsets(topic), flow.target.end_offsets(topic));
    let has_news = || written.iter().zip(flow.source.end_offsets(topic)).all(|(before, now)| now > *before);
    if retry(|| if has_news() || dice.is_over() { Ok(()) } else { Err(()) }).is_err() {
        return stage.journal.note(format_args!("nothing new has reached the source, so there is nothing to wait for"));
    }
    let outcome = retry_while_leaders_can_be_elected(stage, || {
        let copy = flow.target.end_offsets(topic);
        let grown = before.iter().zip(&copy).all(|(before, now)| now > before);
        // Once the traffic has ended there may be nothing left to copy.
        if grown || dice.is_over() { Ok(()) } else { Err(copy) }
    });
    if let Err(copy) = outcome {
        for Wired { worker, .. } in &stage.workers {
            stage.journal.append("status.txt", &run(&tain(&["status", "--url", &worker.url()])).stdout);
        }
        let source = flow.source.end_offsets(topic);
        stage.mishap(format!(
            "copying did not resume: {topic} went from {written:?} to {source:?}, and its copy from {before:?} to {copy:?}"
        ));
    }
}

/// Past the deadline, goes on until both controllers have been alive for half as long. On an overloaded machine a
/// broker may take minutes to start.
fn retry_while_leaders_can_be_elected<E>(stage: &Stage, mut attempt: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    let (mut alive_for, mut looked_at) = (Duration::ZERO, Instant::now());
    loop {
        let outcome = retry(|| {
            let since = std::mem::replace(&mut looked_at, Instant::now());
            if !stage.is_controller_dead.load(Ordering::Relaxed) {
                alive_for += looked_at - since;
            }
            attempt()
        });
        if outcome.is_ok() || alive_for >= DEADLINE / 2 {
            return outcome;
        }
    }
}
