//! Workers that come and go on purpose.

use serde_json::json;

use super::*;

/// Nobody dies in these tests, and on a busy machine nobody must be taken for dead.
const PATIENT: u32 = 60_000;

fn patient(flow: &Flow) -> Properties {
    flow.settings().with(flow.target_key("session.timeout.ms"), PATIENT).with("refresh.topics.interval.seconds", 2)
}

#[test]
fn a_cluster_grows_to_five_and_shrinks_to_one_with_no_record_copied_twice() {
    let busy = Busy::start();
    let mut workers = vec![Tain.mirror(&patient(&busy.flow))];
    let mut view = busy.shared_by(&workers);
    while workers.len() < 5 {
        workers.push(Tain.mirror(&patient(&busy.flow)));
        let before = std::mem::replace(&mut view, busy.shared_by(&workers));
        let (newcomer, owners) = (View::of(workers.last().unwrap()).unwrap().worker_id, view.owners());
        for (task, owner) in before.owners() {
            assert!([owner, &newcomer].contains(&owners[task]), "{task:?} moved from {before:#?} to {view:#?}");
        }
    }
    let stops = workers.iter().flat_map(|worker| worker.log_lines(&[SOURCE, "task", "UNASSIGNED"]));
    assert_eq!(Vec::from_iter(stops), [""; 0], "each newcomer got a new task, so no task had to stop");

    let status = run(&tain(&["status", "--url", &workers[4].url()])).stdout;
    assert!(status.contains(&format!(", generation {}\n", view.generation.unwrap())), "{status}");
    for member in &view.members {
        let (connectors, tasks) = (member.connectors.len().to_string(), member.tasks.len().to_string());
        let row = [&member.worker_id, &member.role, &connectors, &tasks];
        assert!(status.lines().any(|line| line.split_whitespace().take(4).eq(row)), "no {row:?} in {status}");
    }

    let later = busy.flow.topic("later", 5, &[]);
    busy.flow.source.produce(&later, numbered(0..50, 5));
    busy.flow.assert_mirrored(&later);

    // A follower of five, the leader of four, a follower of three, and the only voter of two.
    for rank in [1, 0, 1, 0] {
        by_rank(&mut workers, &view);
        assert_eq!(workers.remove(rank).terminate(), 0);
        view = busy.shared_by(&workers);
    }
    assert!(view.leader_changes >= 2, "{view:?}");
    busy.assert_copied_exactly();
}

#[test]
fn a_start_on_a_new_cluster_or_after_a_clean_stop_claims_at_once() {
    let settings = worker_settings(shared::b()).with("session.timeout.ms", PATIENT);
    for _ in 0..2 {
        let worker = Tain.worker(&settings);
        agree([&worker], |_| true);
        assert_eq!(worker.terminate(), 0);
    }
    let records = members_records(shared::b(), settings.get("group.id").unwrap());
    // Each run's first record is its claim, with no announcement before it.
    let mut runs = BTreeSet::new();
    let firsts = records.iter().filter(|record| runs.insert(record["run"].as_u64()));
    assert_eq!(Vec::from_iter(firsts.map(|record| &record["type"])), ["claim", "claim"]);
    assert_eq!(records.last().unwrap()["type"], "close");
}

#[test]
fn an_edited_file_takes_effect_in_a_rolling_restart_in_any_order() {
    let busy = Busy::start();
    let extra = busy.flow.topic("extra", 1, &[]);
    busy.flow.source.produce(&extra, numbered(0..10, 1));
    let old = patient(&busy.flow).with("topics", busy.flow.name("orders"));
    let mut workers = Vec::from_iter((0..3).map(|_| Tain.mirror(&old)));
    busy.shared_by(&workers);
    assert!(!busy.flow.target.has_topic(&busy.flow.remote(&extra)));

    let tasks_max =
        |worker: &Worker| Some(worker.http().poll(&format!("/connectors/{SOURCE}/config"))?["tasks.max"].clone());
    // With the leader last, it must store an edit that its own file lacks. With the leader first,
    // workers with the old file lead after the edit is stored.
    for (order, limit) in [([2, 1, 0], "3"), ([0, 1, 2], "2")] {
        let view = agree(&workers, |_| true);
        by_rank(&mut workers, &view);
        for worker in order.map(|rank| &workers[rank]) {
            assert_eq!(worker.terminate(), 0);
            worker.rewrite_settings(&patient(&busy.flow).with("tasks.max", limit));
            worker.start_again();
            agree(&workers, |_| true);
            for worker in &workers {
                wait_for_eq("the edit to be stored", Some(json!(limit)), || tasks_max(worker));
            }
        }
        busy.flow.assert_mirrored(&extra);
    }
    agree(&workers, |view| view.notes.iter().any(|note| note.contains("tasks.max=2") && note.contains(SOURCE)));
    busy.assert_copied_exactly();
}
