//! Swapping Java's MirrorMaker 2 for Tain and back, one worker at a time.

use std::ops::Range;

use super::*;

struct Swap {
    flow: Flow<'static>,
    topic: String,
}

impl Swap {
    /// Writes more records, and waits until they are copied and their position is stored. Between
    /// two such calls an orderly swap has no excuse to copy anything twice.
    fn copy(&self, numbers: Range<usize>, tain: &Worker) {
        let last = (numbers.end / PARTITIONS - 1) as u64;
        self.flow.source.produce(&self.topic, numbered(numbers, PARTITIONS));
        wait_for_eq("the stored positions", Some(vec![Some(last); PARTITIONS]), || {
            let stored = tain.http().poll(&format!("/connectors/{SOURCE}/offsets"))?;
            Some(Vec::from_iter(stored["offsets"].as_array()?.iter().map(|entry| entry["offset"]["offset"].as_u64())))
        });
    }
}

#[test]
fn tain_stands_by_beside_java_so_a_rolling_swap_works_both_ways() {
    let flow = Flow::shared();
    let swap = Swap { topic: flow.topic("orders", PARTITIONS, &[]), flow };
    let settings = swap
        .flow
        .settings()
        .with(swap.flow.target_key("offset.flush.interval.ms"), 500)
        .with(swap.flow.target_key("session.timeout.ms"), 30_000)
        .with("emit.checkpoints.enabled", false);
    let java = Java(Version::V4_3).mirror(&settings);
    swap.flow.source.produce(&swap.topic, numbered(0..60, PARTITIONS));
    swap.flow.assert_mirrored(&swap.topic);

    let tains = [Tain.mirror(&settings), Tain.mirror(&settings)];
    tains.iter().for_each(|tain| wait_for_standby(tain, "Java workers"));
    swap.copy(60..120, &tains[0]);

    java.terminate();
    agree(&tains, |view| view.members.iter().all(|member| member.tasks.iter().any(|task| task.connector == SOURCE)));
    swap.copy(120..180, &tains[0]);

    // Tain has made two tasks where Java, with tasks.max unset, allows one.
    java.start_again();
    for tain in &tains {
        wait_for_standby(tain, "Java workers");
        wait_until("Tain to stop its tasks", || View::of(tain).is_ok_and(|view| view.owners().is_empty()));
    }
    swap.copy(180..240, &tains[0]);

    tains.iter().for_each(|tain| assert_eq!(tain.terminate(), 0));
    swap.flow.source.produce(&swap.topic, numbered(240..300, PARTITIONS));
    Sent { count: 300, partitions: PARTITIONS }.assert_copied_exactly(swap.flow.target, &swap.flow.remote(&swap.topic));
}
