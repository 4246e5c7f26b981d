//! `tain mirror`: dedicated mode, with one worker for each flow of an mm2.properties file.

use std::path::PathBuf;

use tain_connector::class::simple_name;
use tain_rest_api::Mount;

use super::Exit;
use super::host::WorkerHost;
use super::review::{FLOW_CLASSES, Review};
use crate::listener;
use crate::settings::{Flow, MirrorFile, PropertiesFile, SettingsError};
use crate::worker::{Mode, WorkerSettings, connector_keys};

#[derive(clap::Args)]
pub struct Arguments {
    /// MirrorMaker's settings, such as mm2.properties
    file: PathBuf,
    /// Run only the flows into these clusters
    #[arg(long, num_args = 1.., value_name = "ALIAS")]
    clusters: Vec<String>,
}

pub async fn run(arguments: Arguments) -> Result<(), Exit> {
    let file = PropertiesFile::load(&arguments.file).map_err(Exit::usage)?;
    let file = MirrorFile::layer(file, &arguments.clusters, &connector_keys::dedicated_keys());
    Review::of_mirror(&file).enforce()?;
    let workers: Result<Vec<_>, _> = file.flows().iter().map(|flow| worker_of(&file, flow)).collect();
    let workers = workers.map_err(Exit::usage)?;

    let mut host = WorkerHost::open(file.file(), file.top_level(), listener::Mode::Dedicated)?;
    let mount = |(flow, (settings, mode)): (&Flow, _)| tain_rest_api::Flow {
        source: flow.source.clone(),
        target: flow.target.clone(),
        enabled: flow.enabled,
        worker: host.add(settings, mode),
    };
    let flows = file.flows().iter().zip(workers).map(mount).collect();
    host.run(Mount::Flows(flows)).await
}

fn worker_of(file: &MirrorFile, flow: &Flow) -> Result<(WorkerSettings, Mode), SettingsError> {
    let settings =
        WorkerSettings::parse(&flow.worker).map_err(|mut errors| file.locate_in_worker(flow, errors.remove(0)))?;
    let connectors = FLOW_CLASSES.map(|class| (simple_name(class).to_owned(), flow.connector_to_run(class))).into();
    Ok((settings, Mode::Dedicated { flow: flow.to_string(), target: flow.target.clone(), connectors }))
}
