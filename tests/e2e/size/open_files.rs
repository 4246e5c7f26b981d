//! The limit on open files.

use std::process::Command;

use super::*;

/// Four flows of one topic, under `soft:hard`.
fn mirror_under(limits: &str, flow: &Flow) -> (Worker, Vec<String>) {
    let aliases: Vec<_> = ["", "b", "c", "d"].iter().map(|end| format!("{}{end}", flow.source_alias)).collect();
    let settings = flow
        .settings()
        .with("clusters", format!("{},{}", aliases.join(","), flow.target_alias))
        .with_all(aliases.iter().map(|alias| (format!("{alias}.bootstrap.servers"), flow.source.bootstrap())))
        .with_all(aliases.iter().map(|alias| (format!("{alias}->{}.enabled", flow.target_alias), true)));
    let limit = |command: &mut Command| {
        let mut limited = Command::new("prlimit");
        limited.arg(format!("--nofile={limits}")).arg(command.get_program()).args(command.get_args());
        limited.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        *command = limited;
    };
    (Tain.mirror_with(&settings, limit), aliases)
}

#[test]
fn a_soft_limit_is_raised() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));

    let (tain, aliases) = mirror_under("80:1024", &flow);

    for alias in aliases {
        flow.target.wait_for_records(&format!("{alias}.{topic}"), 10);
    }
    tain.http().get("/health").expect(200);
}

#[test]
fn a_process_at_its_hard_limit_says_so_in_the_log_and_at_health() {
    const CAUSE: &str = "limit of 80 open files";
    let (tain, _) = mirror_under("80:80", &Flow::shared());

    tain.wait_for_log(&["ERROR", CAUSE, "ulimit -Hn"]);

    // More probes than there are files in reserve, each on a new connection.
    for _ in 0..50 {
        let health = tain.http().get("/health").expect(500);
        assert!(health["message"].as_str().unwrap().contains(CAUSE), "{health}");
    }
}
