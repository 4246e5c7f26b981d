//! The source dies twice, and twice everybody comes home: first to its data, then to an empty cluster.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::thread;

use super::*;

/// A producer and a consumer of one topic, with the mirror that protects them.
struct Application<'a> {
    flow: Flow<'a>,
    operator: Operator,
    worker: Worker,
    topic: String,
    copy: String,
    group: String,
    /// It never runs on the target.
    idle_group: String,
    written: usize,
    read: Vec<Record>,
}

impl<'a> Application<'a> {
    fn start(source: &'a Cluster, keeps_names: bool, exactly_once: bool) -> Self {
        let flow = Flow::between(source, shared::b());
        let (topic, group, idle_group) = (flow.topic("orders", 2, &[]), flow.name("billing"), flow.name("idle"));
        source.produce(&topic, numbered(0..40, 2));
        let read = source.read_as(&group, &topic, 20);
        source.commit(&idle_group, &topic, &[(0, 3), (1, 3)]);
        let support = if exactly_once { "enabled" } else { "disabled" };
        let settings = brisk(&flow).with(flow.target_key("exactly.once.source.support"), support);
        let settings = if keeps_names { settings.with("replication.policy.class", IDENTITY) } else { settings };
        let copy = if keeps_names { topic.clone() } else { flow.remote(&topic) };
        let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
        Self { flow, operator, worker, topic, copy, group, idle_group, written: 40, read }
    }

    fn place(&self, at_home: bool) -> (&'a Cluster, String) {
        if at_home { (self.flow.source, self.topic.clone()) } else { (self.flow.target, self.copy.clone()) }
    }

    fn write(&mut self, at_home: bool, count: usize) {
        let (cluster, topic) = self.place(at_home);
        cluster.produce(&topic, numbered(self.written..self.written + count, 2));
        self.written += count;
    }

    /// Reads from the group's commits on, and leaves `unread` records.
    fn consume(&mut self, at_home: bool, unread: usize) -> usize {
        let (cluster, topic) = self.place(at_home);
        let commits = cluster.committed(&self.group, &topic);
        let is_ahead = |record: &&Record| commits[record.partition as usize].is_none_or(|it| record.offset >= it);
        let count = cluster.read(&topic).iter().filter(is_ahead).count() - unread;
        self.read.extend(cluster.read_as(&self.group, &topic, count));
        count
    }

    fn work_on_the_target(&mut self) {
        self.operator.json("failover", &[], 0);
        self.write(false, 20);
        self.consume(false, 6);
    }

    fn come_home(&self, restored: u64) -> Value {
        // A broker that has just restarted may be too slow to count as alive.
        let plan = eventually("a dry run to succeed", || {
            let output = self.operator.run("failback", &["--restore", "--dry-run", "--json"]);
            if output.code == 0 { Ok(output.stdout) } else { Err(output.stdout + &output.stderr) }
        });
        assert_eq!(total(&serde_json::from_str::<Value>(&plan).unwrap()["restored"], "records"), restored, "{plan}");
        let report = self.operator.json("failback", &["--restore"], 0);
        assert_eq!(total(&report["restored"], "records"), restored, "{report}");
        assert_eq!([&report["marks"], &report["left_on_target"]], [&json!([]); 2], "{report}");
        report
    }

    /// The last records pass the restored ones on their way, so a repeat of those would be there by then.
    fn assert_whole(&mut self) -> Value {
        self.write(true, 10);
        assert_each_once(&self.flow.target.wait_for_records(&self.copy, self.written), 0..self.written);
        let verified = self.operator.verify_clean();
        assert_each_once(&self.flow.target.read(&self.copy), 0..self.written);
        assert_each_once(&self.flow.source.read(&self.topic), 0..self.written);
        self.consume(true, 0);
        let read: BTreeSet<_> = self.read.iter().map(Record::value_text).collect();
        assert_eq!(read.len(), self.written, "the consumer has missed a record");
        verified
    }

    fn wait_for_stored_commits(&self) {
        let commits = json!(self.flow.source.committed(&self.group, &self.topic));
        let key = format!(r#"{{"commits":{{"group":"{}""#, self.group);
        self.flow.target.read_until(&map_topic(&self.flow), &key, |records| {
            records.last().is_some_and(|last| {
                let stored = serde_json::from_str::<Value>(&last.value_text()).unwrap_or_default();
                last.key_text().starts_with(&key)
                    && json!(["0", "1"].map(|it| &stored["partitions"][it]["offset"])) == commits
            })
        });
        wait_until_stored(&self.flow, &self.idle_group);
    }
}

fn side_by_side(applications: &mut [Application<'_>], step: impl Fn(&mut Application<'_>) + Sync) {
    let step = &step;
    thread::scope(|scope| applications.iter_mut().for_each(|application| _ = scope.spawn(move || step(application))));
}

#[test]
fn everybody_comes_home_to_a_source_with_its_data_and_to_one_that_was_rebuilt() {
    let source = Cluster::start();
    let mut all =
        [(false, false), (true, false), (true, true)].map(|(same, once)| Application::start(&source, same, once));
    side_by_side(&mut all, |it| {
        it.operator.verify_clean();
        it.wait_for_stored_commits();
        assert_eq!(it.worker.terminate(), 0);
        it.write(true, 8);
    });

    source.broker(0).kill();
    side_by_side(&mut all, |it| {
        it.worker.start_again();
        it.work_on_the_target();
    });
    source.start_broker(0);
    side_by_side(&mut all, |it| {
        let report = it.come_home(20);
        assert_eq!(
            [column(&report["not_copied"], "from"), column(&report["not_copied"], "to")],
            [json!([20, 20]), json!([24, 24])]
        );
        assert_eq!(source.committed(&it.idle_group, &it.topic), [Some(3), Some(3)]);
        let verified = it.assert_whole();
        let counts =
            ["matched", "local", "echoes", "only_on_target"].map(|count| total(&verified["partitions"], count));
        assert_eq!((counts, total(&verified["opposite"], "matched")), ([58, 20, 20, 0], 20), "{verified}");
        it.write(true, 6);
        it.operator.verify_clean();
        it.wait_for_stored_commits();
    });

    source.broker(0).kill();
    side_by_side(&mut all, |it| it.work_on_the_target());
    source.recreate();
    side_by_side(&mut all, |it| {
        it.come_home(it.written as u64);
        assert_eq!(source.committed(&it.idle_group, &it.topic), [Some(3), Some(3)]);
        assert_eq!(it.consume(true, 0), 6, "it resumes at the very record");
        let verified = it.assert_whole();
        assert_eq!(total(&verified["opposite"], "matched"), it.written as u64 - 10, "{verified}");
    });
}

#[test]
fn copies_whose_originals_a_crash_took_come_home_too() {
    let source = Cluster::start();
    let (flow, target) = (Flow::between(&source, shared::b()), shared::b());
    let (topic, group) = (flow.topic("ledger", 1, &[]), flow.name("books"));
    let copy = flow.remote(&topic);
    source.produce_batches(&topic, Codec::None, 10, numbered(0..10, 1));
    let mut read = source.read_as(&group, &topic, 5);
    let settings = brisk(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    wait_until_stored(&flow, &group);
    assert_eq!(worker.terminate(), 0);
    target.produce(&copy, numbered(10..12, 1));
    source.produce_batches(&topic, Codec::None, 10, numbered(12..32, 1));
    worker.start_again();
    operator.verify_clean();
    assert_eq!(target.batches(&copy, 0).len(), 3, "the loss must begin inside a merged batch");

    let kept: usize = source.batches(&topic, 0)[..2].iter().map(|batch| batch.bytes.len()).sum();
    source.broker(0).kill();
    let segment = source.log_dir(0).join(format!("{topic}-0/{:020}.log", 0));
    OpenOptions::new().write(true).open(segment).unwrap().set_len(kept as u64).unwrap();
    operator.json("failover", &[], 0);
    target.produce(&copy, numbered(32..35, 1));
    read.extend(target.read_as(&group, &copy, 20));
    source.start_broker(0);
    source.produce(&topic, numbered(35..39, 1));

    eventually("a dry run to count what is left", || match operator.run("failback", &["--no-restore", "--dry-run"]) {
        Output { code: 0, stdout, .. } if stdout.contains("15 records") => Ok(()),
        output => Err(output.stdout + &output.stderr),
    });
    let report = operator.json("failback", &["--restore"], 0);

    assert_eq!(total(&report["restored"], "records"), 15, "{report}");
    assert_each_once(&source.read(&topic), 0..39);
    let commit = source.committed(&group, &topic)[0].unwrap();
    read.extend(source.read_as(&group, &topic, 39 - commit as usize));
    assert_eq!(read.iter().map(Record::value_text).collect::<BTreeSet<_>>().len(), 39);
    source.produce(&topic, numbered(39..40, 1));
    operator.verify_clean();
    assert_each_once(&target.read(&copy), 0..40);
}
