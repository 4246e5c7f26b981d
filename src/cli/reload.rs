//! Reads an mm2.properties file again on SIGHUP. It takes the file whole, or changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::class::simple_name;
use tain_mirror::flow::some_of;
use tokio::sync::watch;

use super::Exit;
use super::output::plain;
use super::review::Review;
use crate::listener;
use crate::settings::{Flow, MirrorFile, PropertiesFile};
use crate::worker::{ProcessSettings, connector_keys};

type Connectors = BTreeMap<String, Props>;

pub(super) struct RunningFile {
    path: PathBuf,
    clusters: Vec<String>,
    /// What the listeners and the workers were started with.
    started: Arc<MirrorFile>,
    /// For each of its flows.
    connectors: Vec<watch::Sender<Connectors>>,
}

/// `clusters` is `--clusters`.
pub(super) fn read(path: &Path, clusters: &[String]) -> Result<MirrorFile, Exit> {
    let file = PropertiesFile::load(path).map_err(Exit::usage)?;
    let file = MirrorFile::layer(file, clusters, &connector_keys::dedicated_keys());
    Review::of_mirror(&file).enforce().map(|()| file)
}

impl RunningFile {
    pub fn new(path: PathBuf, clusters: Vec<String>, started: Arc<MirrorFile>) -> Self {
        let connectors = started.flows().iter().map(|flow| watch::Sender::new(connectors_of(flow))).collect();
        Self { path, clusters, started, connectors }
    }

    pub fn connectors(&self) -> impl Iterator<Item = watch::Receiver<Connectors>> {
        self.connectors.iter().map(watch::Sender::subscribe)
    }

    /// As at a start, the file replaces whatever has been changed over REST.
    pub fn reload(&self) {
        let path = self.path.display();
        let fault = match read(&self.path, &self.clusters).map(|file| (self.needs_restart(&file), file)) {
            Ok((None, file)) => {
                for (flow, connectors) in file.flows().iter().zip(&self.connectors) {
                    connectors.send_replace(connectors_of(flow));
                }
                return tracing::info!("SIGHUP received: reloaded {path}; a connector whose config differs restarts");
            }
            Ok((Some(change), _)) => format!("it takes a restart to change {change}"),
            Err(Exit::Usage(error) | Exit::Failure(error)) => format!("{error:#}"),
            Err(Exit::Finding) => "see `tain check`".to_owned(),
        };
        tracing::error!(
            "{}",
            plain(&format!("SIGHUP received: {path} was not reloaded, and nothing has changed: {fault}"))
        );
    }

    fn needs_restart(&self, file: &MirrorFile) -> Option<String> {
        let outline = |file: &MirrorFile| Vec::from_iter(file.flows().iter().map(|it| (it.to_string(), it.enabled)));
        if outline(file) != outline(&self.started) {
            return Some("which flows there are, or which are enabled".to_owned());
        }
        let of_process = listener::definitions().into_iter().chain(ProcessSettings::definitions()).map(|it| it.key);
        let of_process = BTreeSet::from_iter(of_process);
        let is_of_process = |key: &&String| {
            of_process.contains(key.as_str()) || key.starts_with("listeners.") || key.starts_with("admin.listeners.")
        };
        let mut keys =
            BTreeSet::from_iter(differing(self.started.top_level(), file.top_level()).filter(is_of_process).cloned());
        for (before, now) in self.started.flows().iter().zip(file.flows()) {
            keys.extend(
                differing(&before.worker, &now.worker).map(|key| format!("{key} of the workers on {}", now.target)),
            );
        }
        (!keys.is_empty()).then(|| some_of(keys))
    }
}

fn differing<'a>(before: &'a Props, now: &'a Props) -> impl Iterator<Item = &'a String> {
    before.keys().chain(now.keys()).filter(|key| before.get(*key) != now.get(*key))
}

fn connectors_of(flow: &Flow) -> Connectors {
    // An earlier file may have asked for schemas.
    let unless_wanted = [(tain_mirror_schemas::CLASS, Props::new())];
    let wanted = flow.classes().map(|class| (class, flow.connector_to_run(class)));
    let mut connectors = Connectors::new();
    connectors.extend(unless_wanted.into_iter().chain(wanted).map(|(class, it)| (simple_name(class).to_owned(), it)));
    connectors
}
