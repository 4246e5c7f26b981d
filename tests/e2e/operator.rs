//! What the tests of an operator's commands share.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

/// The first offset of these tests' source topics, so that an offset that was not translated is wrong.
pub const SHIFT: i64 = 7;

/// Runs commands on one flow.
pub struct Operator {
    pub file: PathBuf,
    pub flow: Option<String>,
}

impl Operator {
    pub fn new(flow: &Flow, settings: &Properties) -> Self {
        let name = format!("{}->{}", flow.source_alias, flow.target_alias);
        Self { file: scratch_file("mm2.properties", settings.to_string()), flow: Some(name) }
    }

    /// Has `worker` run the commands.
    pub fn on_worker(&self, worker: &Worker, command: &str, arguments: &[&str]) -> Output {
        let flow = self.flow.iter().flat_map(|flow| ["--flow", flow]);
        run(tain(&[command, "--url", &worker.url()]).args(flow).args(arguments))
    }

    pub fn command(&self, command: &str, arguments: &[&str]) -> std::process::Command {
        let mut command = tain(&[command]);
        command.arg(&self.file).args(self.flow.iter().flat_map(|flow| ["--flow", flow])).args(arguments);
        command
    }

    pub fn run(&self, command: &str, arguments: &[&str]) -> Output {
        run(&self.command(command, arguments))
    }

    /// The report of a command that must exit with `code`.
    #[track_caller]
    pub fn json(&self, command: &str, arguments: &[&str], code: i32) -> Value {
        let output = self.run(command, &[arguments, &["--json"]].concat());
        assert_eq!(output.code, code, "{}\n{}", output.stdout, output.stderr);
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no report: {}", output.stderr))
    }

    /// Asserts the exit status, and that each of `parts` is printed.
    #[track_caller]
    pub fn says(&self, command: &str, arguments: &[&str], code: i32, parts: &[&str]) {
        let output = self.run(command, arguments);
        let printed = output.stdout + &output.stderr;
        assert!(output.code == code && parts.iter().all(|part| printed.contains(part)), "{}: {printed}", output.code);
    }

    /// Waits until the stored map has all that the source holds.
    #[track_caller]
    pub fn verify_clean(&self) -> Value {
        self.json("verify", &["--timeout", "2m"], 0)
    }
}

/// The flow's settings, with every job due each second.
pub fn brisk(flow: &Flow) -> Properties {
    let jobs = ["refresh.topics", "refresh.groups", "emit.checkpoints", "sync.group.offsets"];
    flow.settings()
        .with_all(jobs.map(|job| (format!("{job}.interval.seconds"), 1)))
        .with(flow.target_key("offset.flush.interval.ms"), 500)
}

/// An empty source topic whose partitions start at [`SHIFT`].
pub fn shifted_topic(flow: &Flow, stem: &str, partitions: usize) -> String {
    let topic = flow.topic(stem, partitions, &[]);
    flow.source.produce(&topic, numbered(0..SHIFT as usize * partitions, partitions));
    (0..partitions as i32).for_each(|partition| flow.source.delete_records(&topic, partition, SHIFT));
    topic
}

pub fn map_topic(flow: &Flow) -> String {
    format!("mm2-offset-map.{}.internal", flow.source_alias)
}

/// The group must have made its last commit before the mirror started.
#[track_caller]
pub fn wait_until_stored(flow: &Flow, group: &str) {
    let key = format!(r#"{{"commits":{{"group":"{group}""#);
    flow.target.read_until(&map_topic(flow), &key, |records| records.iter().any(|it| it.key_text().starts_with(&key)));
}

#[track_caller]
pub fn wait_for_status(worker: &Worker, part: &str) {
    eventually(&format!("the status to say {part}"), || {
        let printed = run(&tain(&["status", "--url", &worker.url()])).stdout;
        if printed.contains(part) { Ok(()) } else { Err(printed) }
    });
}

/// One field of each item in a JSON array.
pub fn column(items: &Value, field: &str) -> Value {
    items.as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
}

/// The sum of one field over a JSON array.
pub fn total(items: &Value, field: &str) -> u64 {
    items.as_array().into_iter().flatten().filter_map(|item| item[field].as_u64()).sum()
}

/// Asserts that `records` are the [`numbered`] ones of `numbers`, once each.
#[track_caller]
pub fn assert_each_once(records: &[Record], numbers: Range<usize>) {
    let number = |record: &Record| record.value_text().trim_start_matches("value-").parse::<usize>().unwrap();
    let mut read: Vec<_> = records.iter().map(number).collect();
    read.sort_unstable();
    assert_eq!(read, Vec::from_iter(numbers));
}
