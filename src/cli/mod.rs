//! The command line: one file per command, and the exit statuses that they share.

mod applications;
mod check;
mod failback;
mod failover;
mod flow;
mod host;
mod lag;
mod lag_exporter;
mod mirror;
mod moves;
mod offsets;
mod output;
mod pause;
mod progress;
mod ready;
mod reference;
mod reload;
mod remote;
mod remote_flow;
mod review;
mod schemas;
mod seek;
mod signals;
mod status;
mod translate;
mod verify;
mod watch;
mod worker;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::logging::{self, LogOptions};

/// Mirrors Kafka clusters. Replaces MirrorMaker 2 and the Kafka Connect cluster under it.
#[derive(Parser)]
#[command(
    name = "tain",
    version,
    after_help = "Exit status: 0 fine, 1 a finding or a failure, 2 bad usage or settings."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Mirror the clusters of an mm2.properties file, as connect-mirror-maker.sh does
    #[command(after_help = examples(&["tain mirror mm2.properties", "tain mirror mm2.properties --clusters B"]))]
    Mirror(mirror::Arguments),
    /// Run a Kafka Connect worker, as connect-distributed.sh does
    #[command(after_help = examples(&["tain worker connect-distributed.properties"]))]
    Worker(worker::Arguments),
    /// Show what a settings file means and what is wrong with it, and try its clusters
    #[command(after_help = examples(&["tain check mm2.properties", "tain check source-connector.json --offline --json"]))]
    Check(check::Arguments),
    /// Show a running cluster: members, connectors, tasks and problems
    #[command(after_help = examples(&["tain status --url http://localhost:8083 --watch"]))]
    Status(watch::Arguments),
    /// Show how far behind a running cluster's copies are, in records and in seconds
    #[command(after_help = examples(&["tain lag --url http://localhost:8083 --watch"]))]
    Lag(watch::Arguments),
    /// Serve the lag of a mirror that runs elsewhere, Java's too, as the MM2 Lag Exporter does
    #[command(after_help = examples(&["tain lag-exporter application.properties"]))]
    LagExporter(lag_exporter::Arguments),
    /// Say whether a failover would work now, what it would lose, and whom it would leave out
    Ready(ready::Arguments),
    /// Show where a consumer group stands on the source, and where that is on the target
    Translate(translate::Arguments),
    /// Move groups, topics or a whole flow to the target; works with the source dead
    Failover(failover::Arguments),
    /// Move what was failed over back to the source, and resume copying
    Failback(failback::Arguments),
    /// Compare the source's records with their copies
    Verify(verify::Arguments),
    /// Make a mirror go on from another place, for instance past a record that the target refuses
    Seek(seek::Arguments),
    /// Stop copying some topics for now, and leave the others running
    #[command(after_help = examples(&["tain pause mm2.properties --flow 'A->B' --topics orders"]))]
    Pause(pause::Arguments),
    /// Go on copying paused topics from where they stopped
    #[command(after_help = examples(&["tain resume mm2.properties --flow 'A->B' --topics orders"]))]
    Resume(pause::Arguments),
    /// Print a shell's completions for tain
    #[command(after_help = examples(&["tain completions bash"]))]
    Completions(reference::Completions),
    /// Write the man pages of tain and its commands
    #[command(after_help = examples(&["tain man-pages ~/.local/share/man/man1"]))]
    ManPages(reference::ManPages),
}

fn examples(lines: &[&str]) -> String {
    format!("Example{}:\n  {}", if lines.len() > 1 { "s" } else { "" }, lines.join("\n  "))
}

/// Why a command did not succeed.
#[derive(Debug)]
enum Exit {
    /// Status 1, for a command that has already printed what it found.
    Finding,
    /// Status 1: something went wrong while running.
    Failure(anyhow::Error),
    /// Status 2: the arguments or the settings are bad.
    Usage(anyhow::Error),
}

impl Exit {
    fn usage(error: impl Into<anyhow::Error>) -> Self {
        Self::Usage(error.into())
    }

    fn report(self) -> ExitCode {
        let (status, error) = match self {
            Self::Finding => return ExitCode::FAILURE,
            Self::Failure(error) => (1, error),
            Self::Usage(error) => (2, error),
        };
        eprintln!("error: {error:#}");
        ExitCode::from(status)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Failure(error.into())
    }
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    logging::start(arguments.log);
    run(arguments.command).map_or_else(Exit::report, |()| ExitCode::SUCCESS)
}

fn run(command: Command) -> Result<(), Exit> {
    // Whoever starts OpenSSL first decides whether it is torn down at exit, under threads that still use it.
    openssl::init();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(dispatch(command));
    // A blocking call to a dead cluster must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command) -> Result<(), Exit> {
    match command {
        Command::Mirror(arguments) => mirror::run(arguments).await,
        Command::Worker(arguments) => worker::run(arguments).await,
        Command::Check(arguments) => check::run(arguments).await,
        Command::Status(arguments) => watch::show::<status::Snapshot>(arguments).await,
        Command::Lag(arguments) => watch::show::<lag::Lag>(arguments).await,
        Command::LagExporter(arguments) => lag_exporter::run(arguments).await,
        Command::Ready(arguments) => ready::run(arguments).await,
        Command::Translate(arguments) => translate::run(arguments).await,
        Command::Failover(arguments) => failover::run(arguments).await,
        Command::Failback(arguments) => failback::run(arguments).await,
        Command::Verify(arguments) => verify::run(arguments).await,
        Command::Seek(arguments) => seek::run(arguments).await,
        Command::Pause(arguments) => pause::pause(arguments).await,
        Command::Resume(arguments) => pause::resume(arguments).await,
        Command::Completions(arguments) => reference::completions(arguments),
        Command::ManPages(arguments) => reference::man_pages(arguments),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        for command in Arguments::command().get_subcommands() {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no example")).to_string();
            let examples: Vec<_> = help.lines().filter(|line| line.trim_start().starts_with("tain ")).collect();
            assert!(!examples.is_empty(), "{command} has no example");
            for example in examples {
                let words = example.split_whitespace().map(|word| word.trim_matches('\''));
                let matches = Arguments::command().try_get_matches_from(words).unwrap_or_else(|e| panic!("{e}"));
                assert_eq!(matches.subcommand_name(), Some(command.get_name()));
            }
        }
    }

    /// Help that is set on a variant of [`Command`] would replace that of its arguments.
    #[test]
    fn a_commands_own_notes_reach_its_help() {
        let tain = Arguments::command();
        for (name, note) in [
            ("ready", "Exits 0"),
            ("translate", "Exits 1"),
            ("failover", "Exits 0"),
            ("failback", "Exits 0"),
            ("verify", "Exits 1"),
            ("seek", "never reach the target"),
        ] {
            let help = tain.find_subcommand(name).unwrap().get_after_help().unwrap().to_string();
            assert!(help.contains(note), "{help}");
        }
    }
}
