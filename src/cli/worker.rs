//! `tain worker`: a Kafka Connect worker.

use std::path::PathBuf;

use tain_rest_api::Mount;

use super::Exit;
use super::host::WorkerHost;
use super::review::Review;
use crate::listener;
use crate::settings::PropertiesFile;
use crate::worker::{Mode, WorkerSettings};

#[derive(clap::Args)]
pub struct Arguments {
    /// The worker's settings, such as connect-distributed.properties
    file: PathBuf,
}

pub async fn run(arguments: Arguments) -> Result<(), Exit> {
    let file = PropertiesFile::load(&arguments.file).map_err(Exit::usage)?;
    Review::of_worker(&file).enforce()?;
    let props = file.resolve().map_err(Exit::usage)?.props;
    let settings = WorkerSettings::parse(&props).map_err(|mut errors| Exit::usage(file.locate(errors.remove(0))))?;
    let mut host = WorkerHost::open(&file, &props, listener::Mode::Worker)?;
    let worker = host.add(settings, Mode::Distributed);
    host.run(Mount::Worker(worker)).await
}
