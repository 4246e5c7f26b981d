//! Starts two Kafka clusters, mirrors one into the other with Tain, shows that the copy equals the source,
//! moves a consumer over, and asks whether the rest could follow.

use std::thread;
use std::time::Duration;

use clap::Parser;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use tain_rig::{
    Cluster, Codec, Properties, Tain, Traffic, Worker, assert_same_records, events, numbered, run, tain, tain_binary,
    wait_for,
};

const PARTITIONS: usize = 3;
const BATCH_RECORDS: usize = 100;
const BACKLOG_RECORDS: usize = 30_000;
const BACKLOGS: [(&str, Codec); 2] = [("orders", Codec::Lz4), ("clicks", Codec::Zstd)];
const LIVE_TOPIC: &str = "ticks";
const READ_TOPIC: &str = "invoices";
const GROUP: &str = "billing";

/// Mirrors sample traffic between two real Kafka clusters on this machine.
#[derive(Parser)]
#[command(name = "scripts/demo.sh")]
struct Arguments {
    /// Leave the clusters, the mirror and the traffic running until Ctrl-C.
    #[arg(long)]
    keep: bool,
}

fn main() {
    let arguments = Arguments::parse();

    step("Starting two Apache Kafka clusters");
    let [source, target] = Cluster::start_two(Cluster::builder);

    step("Writing sample traffic to the first");
    for (topic, codec) in BACKLOGS {
        source.create_topic(topic, PARTITIONS, &[]);
        source.produce_batches(topic, codec, BATCH_RECORDS, events(0..BACKLOG_RECORDS, PARTITIONS));
        println!("{topic}: {BACKLOG_RECORDS} JSON events, compressed with {}", codec.name());
    }
    source.create_topic(LIVE_TOPIC, PARTITIONS, &[]);
    let traffic = Traffic::start(&source, LIVE_TOPIC);
    println!("{LIVE_TOPIC}: a live stream");
    source.create_topic(READ_TOPIC, 1, &[]);
    source.produce(READ_TOPIC, numbered(0..1000, 1));
    source.delete_records(READ_TOPIC, 0, 300);
    println!("{READ_TOPIC}: its first 300 records have expired, so the copy's offsets will differ");

    step("Running `tain mirror` on this file");
    let settings = Properties::new()
        .with("clusters", "src,dst")
        .with("src.bootstrap.servers", source.bootstrap())
        .with("dst.bootstrap.servers", target.bootstrap())
        .with("src->dst.enabled", true);
    println!("{settings}");
    let tain = Tain.mirror(&settings);
    for (topic, _) in BACKLOGS {
        target.wait_for_records(&remote(topic), BACKLOG_RECORDS);
    }
    traffic.wait_until_flowing(&target, &remote(LIVE_TOPIC));
    println!("From its log:\n{}", tain.log_lines(&["INFO", "src->dst", "MirrorSourceConnector"]).join("\n"));

    step("Reading both clusters with another client, and comparing every record");
    traffic.stop();
    println!("{}", compare(&source, &target));

    step("Moving a consumer to the second cluster with `tain failover`");
    fail_over(&source, &target, &tain);

    step("Asking `tain ready` whether the rest could follow");
    source.read_as("audit", BACKLOGS[0].0, 1000);
    let mut ready = tain_rig::tain(&["ready", "--url", &tain.url()]);
    ready.args(["--flow", "src->dst"]);
    println!("{}", wait_for("the flow to be ready", || Some(run(&ready)).filter(|it| it.code == 0)).stdout);

    if arguments.keep {
        keep_running(&source, &target, &tain);
    }
    step("Stopping");
    assert_eq!(tain.terminate(), 0, "Tain did not stop cleanly");
    println!("The copy equals the source. Run with --keep to look around.");
}

fn step(title: &str) {
    println!("\n== {title}");
}

fn remote(topic: &str) -> String {
    format!("src.{topic}")
}

/// Panics at the first record that differs.
fn compare(source: &Cluster, target: &Cluster) -> Table {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(["Topic", "Records", "Copy", "Equal records", "Batches forwarded unopened"]);
    for topic in BACKLOGS.map(|(topic, _)| topic).into_iter().chain([LIVE_TOPIC]) {
        let copy = remote(topic);
        let originals = source.read(topic);
        let copies = target.wait_for_records(&copy, originals.len());
        assert_same_records(&originals, &copies);

        let (mut forwarded, mut total) = (0, 0);
        for partition in 0..PARTITIONS {
            let (batches, copied) = (source.batches(topic, partition), target.batches(&copy, partition));
            forwarded += batches.iter().filter(|batch| copied.iter().any(|c| c.payload() == batch.payload())).count();
            total += batches.len();
        }
        let counts = [originals.len(), copies.len()].map(|count| count.to_string());
        table.add_row([topic, &counts[0], &copy, &counts[1], &format!("{forwarded} of {total}")]);
    }
    table
}

/// Panics unless the consumer resumes at the very record.
fn fail_over(source: &Cluster, target: &Cluster, mirror: &Worker) {
    let last = source.read_as(GROUP, READ_TOPIC, 123).pop().expect("a record was read");
    println!("On src, group {GROUP} reads up to {} at offset {}, and stops.\n", last.value_text(), last.offset);
    let mut command = tain(&["failover", "--flow", "src->dst", "--groups", GROUP, "--drain"]);
    println!("{}", run(command.arg(mirror.settings_file())).success());
    let next = target.read_as(GROUP, &remote(READ_TOPIC), 1).remove(0);
    println!("On dst, it goes on with {} at offset {}.", next.value_text(), next.offset);
    assert_eq!(next.value_text(), format!("value-{}", last.offset + 1));
}

fn keep_running(source: &Cluster, target: &Cluster, tain: &Worker) -> ! {
    let _traffic = Traffic::start(source, LIVE_TOPIC);
    step("Running until Ctrl-C");
    println!("dashboard {}/ui/", tain.url());
    println!("source    {}", source.bootstrap());
    println!("target    {}", target.bootstrap());
    println!("settings  {}", tain.settings_file().display());
    println!("log       {}", tain.log_file().display());
    println!("status    {} status --url {} --watch", tain_binary().display(), tain.url());
    println!("API       curl {}/connectors", tain.url());
    loop {
        tain.assert_running();
        thread::sleep(Duration::from_secs(1));
    }
}
