//! A worker that is set up by its environment, as in a container.

use std::process::Command;

use crate::support::*;

fn with_variables(arguments: &[&str], settings: &Properties) -> Command {
    let mut command = tain(arguments);
    for (key, value) in settings.to_string().lines().filter_map(|line| line.split_once('=')) {
        command.env(format!("CONNECT_{}", key.replace('.', "_").to_uppercase()), value);
    }
    command.env("CONNECT_PORT", "tcp://127.0.0.1:8083");
    command
}

#[test]
fn a_worker_runs_on_variables_alone() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let settings = worker_settings(shared::b()).with("listeners", &url).with("log4j.loggers", "org.example=DEBUG");
    let checked = run(&with_variables(&["check"], &settings));
    assert!(checked.code == 0 && !checked.stdout.contains("CONNECT_"), "{checked:?}");

    let worker = Process::start("worker", with_variables(&["worker"], &settings));

    let http = Http::new(url);
    wait_for("the worker to be healthy", || http.poll("/health"));
    assert_eq!(http.poll("/tain/v1/cluster").unwrap()["group_id"], settings.get("group.id").unwrap());
    assert_eq!(http.poll("/admin/loggers/org.example").unwrap()["level"], "DEBUG");
    assert_eq!(worker.terminate(), 0);
}

#[test]
fn a_variable_outranks_the_file_and_is_named_when_it_is_wrong() {
    let file =
        scratch_file("worker.properties", worker_settings(shared::b()).with("session.timeout.ms", 5000).to_string());
    let wrong = Properties::default().with("session.timeout.ms", "soon").with("offset.flush.intervall.ms", 1);

    let output = run(&with_variables(&["worker", file.to_str().unwrap()], &wrong));

    assert_eq!(output.code, 2, "{output:?}");
    assert!(
        output.stderr.contains(r#"$CONNECT_SESSION_TIMEOUT_MS: session.timeout.ms: invalid value "soon""#),
        "{output:?}"
    );
    assert!(output.stderr.contains("did you mean offset.flush.interval.ms?"), "{output:?}");
}

#[test]
fn a_worker_with_neither_file_nor_variables_says_so() {
    let output = run(&with_variables(&["worker"], &Properties::default()));
    assert!(output.code == 2 && output.stderr.contains("name a settings file"), "{output:?}");
}
