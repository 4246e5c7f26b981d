//! `tain mirror`: dedicated mode, with one worker for each flow of an mm2.properties file.

use std::path::PathBuf;

use tain_connector::class::simple_name;
use tain_rest_api::Mount;

use super::Exit;
use super::host::WorkerHost;
use crate::listener;
use crate::settings::{Flow, MirrorFile, SettingsError};
use crate::worker::{Mode, WorkerSettings, check_connector, plugins};

#[derive(clap::Args)]
pub struct Arguments {
    /// MirrorMaker's settings, such as mm2.properties
    file: PathBuf,
    /// Run only the flows into these clusters
    #[arg(long, num_args = 1.., value_name = "ALIAS")]
    clusters: Vec<String>,
}

pub async fn run(arguments: Arguments) -> Result<(), Exit> {
    let file =
        MirrorFile::load(&arguments.file, &arguments.clusters, &plugins::dedicated_keys()).map_err(Exit::usage)?;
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
    let connector = |class| {
        let config = flow.connector(class);
        match check_connector(&settings, &config).into_iter().next() {
            Some(error) => Err(file.locate_in_connector(flow, error)),
            None => Ok((simple_name(class).to_owned(), config)),
        }
    };
    let classes = [tain_mirror::source::CLASS, tain_mirror::checkpoint::CLASS, tain_mirror::heartbeat::CLASS];
    let connectors = classes.into_iter().map(connector).collect::<Result<_, _>>()?;
    Ok((settings, Mode::Dedicated { flow: flow.to_string(), target: flow.target.clone(), connectors }))
}
