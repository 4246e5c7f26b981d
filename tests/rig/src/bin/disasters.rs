//! Takes one Kafka Streams application through disasters and back. `docs/internals/tests.md` has the method.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use serde_json::Value;
use tain_rig::*;

const CLIENTS: [(Version, &str); 3] =
    [(Version::V4_3, "classic"), (Version::V3_9, "classic"), (Version::V4_3, "streams")];

/// Kills the three brokers under a busy exactly-once application, fails it over and back, and judges its state each time.
#[derive(Parser)]
#[command(name = "scripts/disasters.sh")]
struct Options {
    /// Chooses the moments, the lag and the ways back [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
    #[arg(long, default_value_t = 10)]
    disasters: usize,
    /// The application's stream threads
    #[arg(long, default_value_t = 8)]
    threads: usize,
}

struct Stage<'a> {
    flow: Flow<'a>,
    file: PathBuf,
    app: StreamsApp,
    dice: Rng,
}

fn main() {
    let Options { seed, disasters, threads } = Options::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u32(..));
    println!("Seed {seed}");
    let (source, target) = (Cluster::builder().brokers(3).start(), Cluster::start());
    let flow = Flow::between(&source, &target);
    let settings =
        flow.settings().with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy");
    let (app, file) = (
        StreamsApp::new(&source, &flow.name("counter"), &flow.name("events"), 4),
        scratch_file("mm2.properties", settings.to_string()),
    );
    let (_worker, mut stage) = (Tain.mirror(&settings), Stage { flow, file, app, dice: Rng::with_seed(seed.into()) });
    let client =
        |round: usize| StreamsClient { version: CLIENTS[round % 3].0, protocol: CLIENTS[round % 3].1, threads };
    let mut running = stage.app.start(&source, client(0));
    for round in 0..disasters {
        println!("Disaster {}, of {:?}", round + 1, client(round));
        stage.fail_over(running);
        stage.fail_back(client(round));
        running = stage.app.start(&source, client(round + 1));
        println!("  right on the source, with {} events", stage.app.assert_counts_its_input(&source));
    }
    println!("Each store was right after each of {disasters} failovers and failbacks.");
}

impl Stage<'_> {
    fn run(&self, command: &str, arguments: &[&str]) -> Output {
        let flow = format!("{}->{}", self.flow.source_alias, self.flow.target_alias);
        run(tain(&[command, "--flow", &flow]).arg(&self.file).args(arguments))
    }

    fn report(&self, command: &str, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(command, &[arguments, &["--json"]].concat()).success())
            .expect("a report is JSON")
    }

    fn fail_over(&mut self, running: Process) {
        let (source, began) = (self.flow.source, Instant::now());
        let mut feeder = self.app.clone();
        feeder.feed_while(source, || {
            assert!(began.elapsed() < DEADLINE, "the application never became ready: {:?}", self.run("ready", &[]));
            !self.app.has_begun(source) || self.run("ready", &[]).code != 0
        });
        self.app = feeder;
        self.app.feed(source, Duration::from_millis(self.dice.u64(8000..16_000)));
        let topics = [self.app.changelog("users"), self.app.changelog("seconds"), self.app.repartition("users")];
        // A copy that keeps up strands next to no input.
        let behind = topics
            .get(self.dice.usize(..topics.len() * 2))
            .into_iter()
            .chain(self.dice.bool().then_some(&self.app.input));
        let behind = Vec::from_iter(behind.cloned()).join(",");
        if !behind.is_empty() {
            self.run("pause", &["--topics", &behind]).success();
            self.app.feed(source, Duration::from_millis(self.dice.u64(1000..6000)));
        }
        (0..source.size()).for_each(|id| source.broker(id).kill());
        running.kill();
        let report = self.report("failover", &[]);
        let application = &report["applications"][0];
        assert!(application["guarantee"] == "exactly_once" && application["doubt"].is_null(), "{application}");
        println!(
            "  the mirror was behind on {behind:?}, and the rollback wrote {} records",
            application["records_written"]
        );
        if !behind.is_empty() {
            self.run("resume", &["--topics", &behind]).success();
        }
    }

    fn fail_back(&mut self, client: StreamsClient) {
        let Flow { source, target, .. } = self.flow;
        let running = self.app.start(target, client);
        println!("  right on the target, with {} events", self.app.assert_counts_its_input(target));
        let has_local_input = self.dice.bool();
        if has_local_input {
            self.app.feed_in_place(target, 501);
            self.app.assert_counts_its_input(target);
        }
        source.start_brokers();
        let stranded = source.read(&self.app.input).len() + if has_local_input { 501 } else { 0 }
            - target.read(&self.app.input).len();
        println!(
            "  back with {stranded} events stranded, and {} written on the target",
            if has_local_input { "some" } else { "none" }
        );
        if has_local_input && stranded > 0 {
            let refusal = self.run("failback", &["--restore"]);
            assert!(refusal.code == 1 && refusal.stdout.contains("--copy-only --stranded copy"), "{refusal:?}");
            self.report("failback", &["--copy-only", "--stranded", "copy"]);
            self.app.assert_counts_its_input(target);
        }
        running.terminate();
        // A restarted coordinator keeps the killed members until their sessions end, and Tain refuses meanwhile.
        let outcome = tain_rig::eventually("the killed members to leave the source", || {
            let output = self.run("failback", &["--restore", "--drain"]);
            if output.stdout.contains("it is already active on") { Err(output.stdout) } else { Ok(output) }
        });
        outcome.success();
    }
}
