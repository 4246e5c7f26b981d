//! The command line: one file per command, and the exit statuses that they share.

mod check;
mod failback;
mod failover;
mod flow;
mod host;
mod mirror;
mod moves;
mod output;
mod progress;
mod remote;
mod review;
mod seek;
mod status;
mod translate;
mod verify;
mod worker;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::logging::{self, LogOptions};

/// Mirrors Kafka clusters. Replaces MirrorMaker 2 and the Kafka Connect cluster under it.
#[derive(Parser)]
#[command(name = "tain", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Mirror the clusters of an mm2.properties file, as connect-mirror-maker.sh does
    Mirror(mirror::Arguments),
    /// Run a Kafka Connect worker, as connect-distributed.sh does
    Worker(worker::Arguments),
    /// Show what a settings file means and what is wrong with it, and try its clusters
    Check(check::Arguments),
    /// Show a running cluster: members, connectors, tasks and problems
    Status(status::Arguments),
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
    // Before librdkafka can, which would have OpenSSL torn down at exit under its running threads.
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
        Command::Status(arguments) => status::run(arguments).await,
        Command::Translate(arguments) => translate::run(arguments).await,
        Command::Failover(arguments) => failover::run(arguments).await,
        Command::Failback(arguments) => failback::run(arguments).await,
        Command::Verify(arguments) => verify::run(arguments).await,
        Command::Seek(arguments) => seek::run(arguments).await,
    }
}
