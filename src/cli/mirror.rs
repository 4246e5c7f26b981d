//! `tain mirror`: dedicated mode, with one worker for each flow of an mm2.properties file.

use std::path::PathBuf;
use std::sync::Arc;

use tain_mirror::flow::some_of;
use tain_rest_api::Mount;

use super::Exit;
use super::host::WorkerHost;
use super::reload::{self, RunningFile};
use crate::listener;
use crate::operations::opposite_worker_in;
use crate::settings::{Flow, printable};
use crate::worker::{Mode, WorkerSettings};

/// A list of topics may take megabytes.
const LIST_CHARACTERS: usize = 120;

#[derive(clap::Args)]
pub struct Arguments {
    /// MirrorMaker's settings, such as mm2.properties
    file: PathBuf,
    /// Run only the flows into these clusters
    #[arg(long, num_args = 1.., value_name = "ALIAS")]
    clusters: Vec<String>,
}

pub async fn run(Arguments { file: path, clusters }: Arguments) -> Result<(), Exit> {
    let file = Arc::new(reload::read(&path, &clusters)?);
    let settings = |flow: &Flow| {
        WorkerSettings::parse(&flow.worker).map_err(|mut errors| file.locate_in_worker(flow, errors.remove(0)))
    };
    let workers: Result<Vec<_>, _> = file.flows().iter().map(settings).collect();
    let workers = workers.map_err(Exit::usage)?;

    let opposite_worker = opposite_worker_in(file.clone());
    let mut host = WorkerHost::open(file.file(), file.top_level(), listener::Mode::Dedicated, opposite_worker)?;
    introduce(file.flows(), host.url());
    let running = RunningFile::new(path, clusters, file.clone());
    let mount = |((flow, settings), connectors): ((&Flow, _), _)| tain_rest_api::Flow {
        source: flow.source.clone(),
        target: flow.target.clone(),
        enabled: flow.enabled,
        worker: host.add(settings, Mode::Dedicated { flow: flow.to_string(), target: flow.target.clone(), connectors }),
    };
    let flows = file.flows().iter().zip(workers).zip(running.connectors()).map(mount).collect();
    host.run(Mount::Flows(flows), || running.reload()).await
}

/// Says what will be mirrored, and where to look.
fn introduce(flows: &[Flow], url: &str) {
    for flow in flows.iter().filter(|flow| flow.enabled) {
        let config = flow.connector(tain_mirror_source::CLASS);
        let [topics, groups] = ["topics", "groups"].map(|key| match config.get(key) {
            Some(list) if list.len() > LIST_CHARACTERS => format!("the {key} of a long list"),
            Some(list) => format!("{key} '{list}'"),
            None => format!("all {key}"),
        });
        tracing::info!("{}", printable(&format!("{flow} mirrors {topics}, and follows {groups}")));
    }
    let idle = some_of(flows.iter().filter(|flow| !flow.enabled));
    if !idle.is_empty() {
        tracing::info!("{}", printable(&format!("not enabled, and writing only heartbeats: {idle}")));
    }
    tracing::info!("see `tain status`, `tain ready`, or the dashboard at {url}/ui");
}
