//! Partitions, and the rate limit, follow the load. `scripts/bench.sh placement` measures it with the default settings.

use serde_json::{Value, json};

use super::*;

const BUSY_TOPICS: usize = 6;
/// A sample then lasts a second, and holds several of the traffic's bursts.
const INTERVAL_SECONDS: u32 = 6;

/// Topics of three partitions, with traffic in the first only. Three tasks are dealt one partition of each.
struct Skewed {
    flow: Flow<'static>,
    topics: Vec<String>,
    traffic: Vec<(String, Traffic)>,
}

impl Skewed {
    fn new() -> Self {
        let flow = Flow::shared();
        let topics = (0..BUSY_TOPICS).map(|number| flow.topic(&format!("busy{number}"), 3, &[])).collect();
        Self { flow, topics, traffic: Vec::new() }
    }

    fn start_traffic(&mut self) {
        let start = |topic: &String| (self.flow.remote(topic), Traffic::start_in(self.flow.source, topic, 1));
        self.traffic = self.topics.iter().map(start).collect();
    }

    /// Waits until the workers that have busy partitions have these numbers of them, and they are being copied.
    #[track_caller]
    fn wait_for_spread(&self, workers: &[Worker], expected: &[usize]) {
        wait_for_eq("the busy partitions to be spread", expected, || {
            let (view, shares) = (agree(workers, |_| true), shares(&workers[0]));
            let busy = |member: &Member| {
                let tasks = member.tasks.iter().filter(|task| task.connector == SOURCE);
                let partitions = tasks.filter_map(|task| shares.get(task.task as usize)).flatten();
                partitions.filter(|name| name.contains("busy") && name.ends_with("-0")).count()
            };
            Vec::from_iter(view.members.iter().map(busy).filter(|count| *count > 0))
        });
        self.traffic.iter().for_each(|(remote, traffic)| traffic.wait_until_flowing(self.flow.target, remote));
    }

    #[track_caller]
    fn assert_copied_exactly(self) {
        let sent = Vec::from_iter(self.traffic.into_iter().map(|(remote, traffic)| (remote, traffic.stop())));
        sent.iter().for_each(|(remote, sent)| sent.assert_copied_exactly(self.flow.target, remote));
    }
}

fn placing() -> [(&'static str, u32); 3] {
    [
        ("tain.placement.interval.seconds", INTERVAL_SECONDS),
        ("tain.placement.min.load.bytes", 10_000),
        ("refresh.topics.interval.seconds", 1),
    ]
}

fn task_configs(worker: &Worker) -> Vec<Value> {
    let tasks = worker.http().poll(&format!("/connectors/{SOURCE}/tasks")).unwrap_or_default();
    tasks.as_array().into_iter().flatten().map(|task| task["config"].clone()).collect()
}

/// Each task's partitions.
fn shares(worker: &Worker) -> Vec<BTreeSet<String>> {
    let share =
        |config: &Value| config["task.assigned.partitions"].as_str().unwrap().split(',').map(Into::into).collect();
    task_configs(worker).iter().map(share).collect()
}

/// A counter of the connector, wherever it runs.
fn counter(workers: &[Worker], name: &str) -> u64 {
    let pages = Vec::from_iter(workers.iter().map(|worker| worker.http().get("/metrics").text));
    let samples = pages.iter().flat_map(|page| page.lines()).filter(|line| line.starts_with(name));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[track_caller]
fn wait_for_checks(workers: &[Worker]) {
    let before = counter(workers, "tain_placement_checks_total");
    wait_until("the load to be judged", || counter(workers, "tain_placement_checks_total") >= before + 2);
}

#[test]
fn busy_partitions_spread_over_the_workers_and_stay_there() {
    let mut skewed = Skewed::new();
    let settings = (skewed.flow.settings().with_all(placing()).with("tasks.max", 3))
        .with(skewed.flow.target_key("session.timeout.ms"), 60_000);
    // The fourth has no task, until it takes over from the leader.
    let mut workers = Vec::from_iter((0..4).map(|_| Tain.mirror(&settings)));
    let view = agree(&workers, |_| true);
    skewed.start_traffic();
    skewed.wait_for_spread(&workers, &[2, 2, 2]);
    assert!(counter(&workers, "tain_placement_moves_total") >= 4);
    let flow = &skewed.flow;
    let reasons = workers.iter().flat_map(|worker| worker.log_lines(&["moving", &flow.name("busy"), "uneven for 6s"]));
    assert_ne!(reasons.count(), 0);
    // By their number, 2 partitions beside 8 are lopsided.
    let placed = shares(&workers[0]);
    assert_eq!(Vec::from_iter(placed.iter().map(BTreeSet::len)), [2, 8, 8]);

    by_rank(&mut workers, &view);
    assert_eq!(workers.remove(0).terminate(), 0);
    skewed.wait_for_spread(&workers, &[2, 2, 2]);
    let later = flow.topic("later", 1, &[]);
    flow.source.produce(&later, numbered(0..10, 1));
    flow.assert_mirrored(&later);
    wait_for_checks(&workers);

    let mut now = shares(&workers[0]);
    assert!(now[0].remove(&format!("{later}-0")));
    assert_eq!(now, placed);
    skewed.assert_copied_exactly();
}

#[test]
fn under_exactly_once_two_workers_share_the_load_of_three_tasks() {
    let mut skewed = Skewed::new();
    let settings = steady_worker_settings(skewed.flow.target).with("exactly.once.source.support", "enabled");
    let workers = [(); 2].map(|()| Tain.worker(&settings));
    agree(&workers, |_| true);
    // Long transactions are nearly always open when their task is fenced.
    let long =
        json!({"tasks.max": "3", "transaction.boundary": "interval", "transaction.boundary.interval.ms": "8000"});
    let mut config = skewed.flow.source_connector(long);
    placing().into_iter().for_each(|(key, value)| config[key] = value.to_string().into());
    workers[0].http().put(&format!("/connectors/{SOURCE}/config"), &config).expect(201);
    skewed.start_traffic();
    skewed.wait_for_spread(&workers, &[3, 3]);
    assert!(counter(&workers, "tain_placement_moves_total") >= 3);

    let placed = shares(&workers[0]);
    workers[0].http().send("POST", &format!("/connectors/{SOURCE}/restart"), None).expect(204);
    wait_for_checks(&workers);
    assert_eq!((shares(&workers[0]), counter(&workers, "tain_placement_moves_total")), (placed, 0));
    skewed.assert_copied_exactly();
}

#[test]
fn a_task_with_a_backlog_gets_what_the_others_leave_of_the_rate_limit_unless_placement_is_off() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 4, &[]);
    flow.source.produce_batches(&topic, Codec::None, 20, events(0..6000, 1));
    let worker = Tain.worker(&steady_worker_settings(flow.target));
    let mut config = flow.source_connector(json!({"tasks.max": "4", "tain.rate.limit.bytes": "20000"}));
    config["tain.placement.interval.seconds"] = "3".into();
    let path = format!("/connectors/{SOURCE}/config");
    worker.http().put(&path, &config).expect(201);
    let parts = || Vec::from_iter(task_configs(&worker).iter().map(|task| task["tain.task.rate.share"].clone()));
    wait_for_eq("the limit to be divided anew", ["812500", "62500", "62500", "62500"], parts);
    worker.wait_for_log(&["dividing tain.rate.limit.bytes", "[16250, 1250, 1250, 1250]"]);
    assert_eq!(worker.log_lines(&["restarting with a new config"]), [""; 0]);

    config["tain.placement.enabled"] = "false".into();
    config["tain.rate.limit.bytes"] = "100000000".into();
    worker.http().put(&path, &config).expect(200);
    wait_for_eq("equal parts", vec![Value::Null; 4], parts);
    flow.assert_mirrored(&topic);
    assert!(!worker.http().get("/metrics").text.contains("tain_placement"));
}
