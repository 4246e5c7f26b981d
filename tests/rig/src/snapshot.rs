//! Topics and files as an earlier release left them, kept as text and put back byte for byte.
//!
//! Each line is a word and its fields, with tabs between. In bytes, `%XX` is one byte and a lone `-` is null.
//!
//! | Line | Fields |
//! |---|---|
//! | `cluster` | Its alias and its id |
//! | `topic` | Its name, then configs as `KEY=VALUE`. It has one partition |
//! | `batch` | The producer's id and epoch, the sequence, and `plain`, `transactional` or `marker` |
//! | a number | That offset's timestamp, key and value, then headers as `NAME=BYTES` |
//! | `commit` | A group, a topic and an offset |
//! | `file`, `at` | A path and its size; a position in it, and the bytes there. The rest is zeros |
//!
//! Brokers give out topic ids and addresses, so `<id of A/orders>` and `<address of A>` stand for those.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};

use crate::{Cluster, ClusterBuilder};

/// One cluster's part, with a broker that is down until [`Self::start`].
pub struct Snapshot {
    pub cluster: Cluster,
    text: String,
}

fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split('\t').collect())
}

impl Snapshot {
    /// Gives each text a broker of that `shape`, with the text's logs on its disk.
    pub fn restore<const N: usize>(texts: [String; N], shape: impl Fn() -> ClusterBuilder + Sync) -> [Self; N] {
        let prepared = std::thread::scope(|scope| {
            texts.map(|text| scope.spawn(|| Self::prepare(text, shape()))).map(|it| it.join().expect("start a broker"))
        });
        let names = Vec::from_iter(prepared.iter().flat_map(|(_, names)| names.clone()));
        prepared.map(|(mut snapshot, _)| {
            names.iter().for_each(|(name, value)| snapshot.text = snapshot.text.replace(name, value));
            snapshot.write_logs();
            snapshot
        })
    }

    /// Creates the topics, and gives what each placeholder stands for.
    fn prepare(text: String, shape: ClusterBuilder) -> (Self, Vec<(String, String)>) {
        let ["cluster", alias, id] = lines(&text).next().expect("a first line")[..] else {
            panic!("no cluster is named")
        };
        let cluster = shape.cluster_id(id).start();
        let mut names = vec![(format!("<address of {alias}>"), cluster.bootstrap())];
        for line in lines(&text).filter(|line| line[0] == "topic") {
            cluster.create_topic(line[1], 1, &Vec::from_iter(line[2..].iter().filter_map(|it| it.split_once('='))));
            names.push((format!("<id of {alias}/{}>", line[1]), cluster.topic_id(line[1])));
        }
        // A restart abandons the block of producer ids that this takes, which holds the snapshot's.
        cluster.create_topic("spent-ids", 1, &[]);
        cluster.produce("spent-ids", [crate::Record::new("")]);
        cluster.broker(0).kill();
        (Self { cluster, text }, names)
    }

    fn write_logs(&self) {
        for topic in self.text.split("\ntopic\t").skip(1) {
            let batches = Vec::from_iter(topic.split("\nbatch\t").skip(1).map(records));
            let Some(first) = batches.first() else { continue };
            let directory = self.cluster.log_dir(0).join(format!("{}-0", lines(topic).next().expect("a name")[0]));
            for file in fs::read_dir(&directory).expect("list a log").map(|entry| entry.expect("list a log").path()) {
                if !file.ends_with("partition.metadata") {
                    fs::remove_file(file).expect("clear a log");
                }
            }
            let (mut log, options) =
                (BytesMut::new(), RecordEncodeOptions { version: 2, compression: Compression::None });
            batches
                .iter()
                .for_each(|batch| RecordBatchEncoder::encode(&mut log, batch, &options).expect("encode a batch"));
            fs::write(directory.join(format!("{:020}.log", first[0].offset)), log).expect("write a segment");
        }
    }

    /// Starts the broker, and gives the groups their commits.
    pub fn start(&self) {
        self.cluster.start_broker(0);
        for line in lines(&self.text).filter(|line| line[0] == "commit") {
            self.cluster.commit(line[1], line[2], &[(0, number(line[3]))]);
        }
    }

    /// Writes the files of `text` under `directory`.
    pub fn restore_files(text: &str, directory: &Path) {
        let mut file = None;
        for line in lines(text) {
            match line[..] {
                ["file", path, size] => {
                    let path = directory.join(path);
                    fs::create_dir_all(path.parent().expect("a directory")).expect("create a directory");
                    file.insert(fs::File::create(path).expect("create a file")).set_len(number(size))
                }
                ["at", position, field] => {
                    file.as_ref().expect("a file").write_all_at(&bytes(field).unwrap_or_default(), number(position))
                }
                _ => panic!("{line:?} is no part of a file"),
            }
            .expect("write a file");
        }
    }
}

/// `batch` begins behind the word `batch`.
fn records(batch: &str) -> Vec<Record> {
    let mut lines = lines(batch).filter(|line| line[0] != "commit").peekable();
    let [id, epoch, sequence, kind] = lines.next().expect("a header")[..] else { panic!("{batch} has no header") };
    let base: i64 = number(lines.peek().expect("a record")[0]);
    let header = |field: &&str| {
        field.split_once('=').map(|(name, value)| (StrBytes::from_string(name.to_owned()), bytes(value)))
    };
    let record = |line: Vec<&str>| Record {
        transactional: kind != "plain",
        control: kind == "marker",
        delete_horizon: false,
        partition_leader_epoch: 0,
        producer_id: number(id),
        producer_epoch: number(epoch),
        timestamp_type: TimestampType::Creation,
        offset: number(line[0]),
        sequence: number::<i32>(sequence) + (number::<i64>(line[0]) - base) as i32,
        timestamp: number(line[1]),
        key: bytes(line[2]),
        value: bytes(line[3]),
        headers: line[4..].iter().filter_map(header).collect(),
    };
    lines.map(record).collect()
}

fn number<T: std::str::FromStr>(field: &str) -> T {
    field.parse().unwrap_or_else(|_| panic!("{field} is no number"))
}

fn bytes(field: &str) -> Option<Bytes> {
    let mut parts = field.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).expect("two hex digits"));
        bytes.extend(part[2..].bytes());
    }
    (field != "-").then(|| bytes.into())
}
