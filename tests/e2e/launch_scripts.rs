//! The scripts that stand in for Kafka's own.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::*;

const SCRIPTS: [(&str, &str); 2] =
    [("connect-mirror-maker.sh", "mirrorMaker.out"), ("connect-distributed.sh", "connectDistributed.out")];

/// A script's command line, with `tain` on its PATH.
fn script(name: &str) -> Command {
    let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(name));
    let directory = tain_binary().parent().unwrap().to_owned();
    command.env("PATH", format!("{}:{}", directory.display(), env::var("PATH").unwrap()));
    command
}

fn start(name: &str, settings: Properties, arguments: &[&str], port: u16) -> Process {
    let settings = settings
        .with("listeners", format!("http://127.0.0.1:{port}"))
        .with("tain.data.dir", scratch_dir("data").display());
    let mut command = script(name);
    command.arg(scratch_file("with a blank.properties", settings.to_string())).args(arguments);
    Process::start(name, command)
}

#[test]
fn the_mirror_script_passes_on_its_arguments_and_signals() {
    let flow = Flow::between(shared::v3_9(), shared::b());
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));

    let mirror = start("connect-mirror-maker.sh", flow.settings(), &["--clusters", &flow.target_alias], free_port());

    flow.assert_mirrored(&topic);
    assert_eq!(mirror.terminate(), 0);
}

#[test]
fn the_distributed_script_runs_a_worker() {
    let port = free_port();

    let worker = start("connect-distributed.sh", worker_settings(shared::b()), &[], port);

    let http = Http::new(format!("http://127.0.0.1:{port}"));
    wait_for("the worker to be healthy", || http.poll("/health"));
    assert_eq!(worker.terminate(), 0);
}

/// The file is missing so that the daemon, which the rig could not stop, ends by itself.
#[test]
fn a_daemon_leaves_the_terminal_and_logs_to_a_file() {
    for (name, log) in SCRIPTS {
        let logs = scratch_dir("daemon").join("not yet made");

        let output = run(script(name).args(["-daemon", "missing.properties"]).env("LOG_DIR", &logs));

        assert_eq!(output.code, 0, "{output:?}");
        assert!(output.stderr.contains(log) && !output.stderr.contains("missing.properties"), "{output:?}");
        wait_until("the error in the log", || {
            fs::read_to_string(logs.join(log)).unwrap().contains("missing.properties")
        });
    }
}

#[test]
fn a_script_says_when_it_lacks_a_file_or_the_binary() {
    for (name, _) in SCRIPTS {
        for arguments in [&[][..], &["-daemon"]] {
            let output = run(script(name).args(arguments).env("LOG_DIR", scratch_dir("daemon")));
            assert!(output.code == 2 && output.stderr.starts_with("usage:"), "{output:?}");
        }
        let output = run(Command::new("env").arg("PATH=/nowhere").arg(script(name).get_program()).arg("file"));
        assert!(output.code == 127 && output.stderr.contains("no tain on the PATH"), "{output:?}");
    }
}
