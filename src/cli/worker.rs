//! `tain worker`: a Kafka Connect worker.

use std::path::PathBuf;

use tain_rest_api::Mount;

use super::Exit;
use super::host::WorkerHost;
use super::review::Review;
use super::signals::cannot_reload;
use crate::listener;
use crate::operations::default_opposite_worker;
use crate::settings::{PropertiesFile, printable};
use crate::worker::{Mode, WorkerSettings};

#[derive(clap::Args)]
pub struct Arguments {
    /// The worker's settings, such as connect-distributed.properties. CONNECT_* variables add to it, or replace it
    file: Option<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Result<(), Exit> {
    let file = PropertiesFile::load_worker(arguments.file.as_deref()).map_err(Exit::usage)?;
    let variables: Vec<_> = file.variables().map(printable).collect();
    if !variables.is_empty() {
        tracing::info!("taking settings from {}", variables.join(", "));
    }
    Review::of_worker(&file).enforce()?;
    let props = file.resolve().map_err(Exit::usage)?.props;
    let settings = WorkerSettings::parse(&props).map_err(|mut errors| Exit::usage(file.locate(errors.remove(0))))?;
    let mut host = WorkerHost::open(&file, &props, listener::Mode::Worker, default_opposite_worker())?;
    let worker = host.add(settings, Mode::Distributed);
    host.run(Mount::Worker(worker), cannot_reload).await
}
