//! Finds the flow that a command is about, in an mm2.properties file or a connector's JSON.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;
use tain_connector::Props;
use tain_connector::config::ConfigError;
use tain_mirror::flow::FlowSettings;
use tain_mirror::operations::admin::{CommandError, FlowAdmin};

use super::Exit;
use super::output::{blocks, paragraph, plain, print};
use super::progress::Indicator;
use crate::settings::{ConfigProviders, MirrorFile, PropertiesFile, SettingsError, has_reference, worker_defaults};
use crate::worker::connector_keys;

#[derive(clap::Args)]
pub struct FlowArguments {
    /// The mirror's mm2.properties, or its source connector's JSON
    file: PathBuf,
    /// The flow in mm2.properties, quoted: 'A->B'
    #[arg(long, value_name = "SOURCE->TARGET")]
    flow: Option<String>,
    /// With a connector's JSON: its worker's settings, for their config providers
    #[arg(long, value_name = "FILE", conflicts_with = "flow")]
    worker: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The shape of `--json`.
#[derive(Serialize)]
struct Printed<'a, T> {
    #[serde(flatten)]
    report: &'a T,
    /// Where the running flow is not what the file says.
    file_differs: Vec<String>,
}

impl FlowArguments {
    /// Runs `command` on the flow, with its progress on standard error. Prints its report, and gives it.
    pub(super) async fn run<T: Serialize>(
        &self,
        command: impl AsyncFnOnce(Arc<FlowAdmin>) -> Result<T, CommandError>,
        render: impl FnOnce(&T, &Aliases) -> String,
    ) -> Result<T, Exit> {
        let indicator = Arc::new(Indicator::new());
        let (mirror, offsets_topic) = self.open(&indicator).map_err(Exit::Usage)?;
        let aliases =
            Aliases { source: mirror.flow().source_alias.clone(), target: mirror.flow().target_alias.clone() };
        let outcome = async {
            let mut mirror = mirror.on_its_own_map(offsets_topic.as_deref()).await?;
            Ok((mirror.read_coverage().await?, command(Arc::new(mirror)).await?))
        };
        let outcome = outcome.await;
        indicator.clear();
        let (file_differs, report) = outcome.map_err(|error| match error {
            CommandError::BadRequest(_) => Exit::Usage(anyhow!(plain(&error))),
            _ => Exit::Failure(anyhow!(plain(&error))),
        })?;
        print(&Printed { report: &report, file_differs }, self.json, |printed| {
            let lines = printed.file_differs.iter().map(|how| format!("THE FILE DIFFERS: {how}."));
            blocks([paragraph(lines), render(&report, &aliases)])
        })?;
        Ok(report)
    }

    /// The settings that a worker of the flow against `flow` would have. A connector's JSON has only defaults.
    pub(super) fn opposite_worker(&self, flow: &FlowSettings) -> anyhow::Result<Props> {
        let (file, source, target) = (PropertiesFile::load_either(&self.file)?, &flow.target_alias, &flow.source_alias);
        if file.is_json() {
            return Ok(worker_defaults(source, target));
        }
        let keys = connector_keys::dedicated_keys();
        Ok(MirrorFile::layer(file, &[], &keys).flow_between(source, target, &keys).worker)
    }

    /// Also gives the offsets topic of the flow's workers, if the file says.
    fn open(&self, indicator: &Arc<Indicator>) -> anyhow::Result<(FlowAdmin, Option<String>)> {
        let file = PropertiesFile::load_either(&self.file)?;
        if file.is_json() {
            Ok((self.open_connector(&file, indicator)?, None))
        } else {
            self.open_dedicated(file, indicator)
        }
    }

    fn open_dedicated(
        &self,
        file: PropertiesFile,
        indicator: &Arc<Indicator>,
    ) -> anyhow::Result<(FlowAdmin, Option<String>)> {
        let file = MirrorFile::layer(file, &[], &connector_keys::dedicated_keys());
        if let Some(fault) = file.faults().first() {
            return Err(fault.clone().into());
        }
        let flow = file.flows().iter().find(|flow| flow.enabled && self.names(flow));
        let known = file.flows().iter().filter(|flow| flow.enabled).map(ToString::to_string);
        let flow = flow.ok_or_else(|| self.unknown_flow(known))?;
        let config = flow.connector(tain_mirror_source::CLASS);
        let mirror =
            connect(&config, &flow.worker, indicator).map_err(|error| file.locate_in_connector(flow, error))?;
        Ok((mirror, flow.worker.get("offset.storage.topic").cloned()))
    }

    fn open_connector(&self, file: &PropertiesFile, indicator: &Arc<Indicator>) -> anyhow::Result<FlowAdmin> {
        let mut worker = match &self.worker {
            Some(path) => PropertiesFile::load(path)?.resolve()?.props,
            None => needs_no_worker(file).map(|()| Props::new())?,
        };
        // A Connect worker's converters do not apply to its connectors.
        worker.retain(|key, _| key.starts_with("config.providers"));
        let mirror = connect(file.props(), &worker, indicator).map_err(|error| file.locate(error))?;
        if self.flow.is_some() && !self.names(mirror.flow()) {
            return Err(self.unknown_flow([mirror.flow().to_string()].into_iter()));
        }
        Ok(mirror)
    }

    fn names(&self, flow: &impl ToString) -> bool {
        self.flow.as_ref().is_some_and(|wanted| wanted.split("->").map(str::trim).eq(flow.to_string().split("->")))
    }

    fn unknown_flow(&self, known: impl Iterator<Item = String>) -> anyhow::Error {
        let known = known.map(|flow| format!("'{flow}'")).reduce(|all, flow| format!("{all}, {flow}"));
        let fault = match &self.flow {
            None => "--flow is missing".to_owned(),
            Some(flow) if flow.ends_with('-') => format!("unknown flow '{flow}' (unquoted, the shell takes the >)"),
            Some(flow) => format!("unknown flow '{flow}'"),
        };
        anyhow!(plain(&format!("{fault}; {} enables {}", self.file.display(), known.as_deref().unwrap_or("none"))))
    }
}

fn needs_no_worker(connector: &PropertiesFile) -> Result<(), SettingsError> {
    match connector.resolve()?.props.iter().find(|(_, value)| has_reference(value)) {
        Some((key, _)) => {
            Err(connector.error(key, "refers to a config provider; name its worker's file with --worker"))
        }
        None => Ok(()),
    }
}

fn connect(config: &Props, worker: &Props, indicator: &Arc<Indicator>) -> Result<FlowAdmin, ConfigError> {
    let by_worker = ConfigProviders::from_config(worker)?.resolve(config)?.props;
    let config = ConfigProviders::from_config(config)?.resolve(&by_worker)?.props;
    FlowAdmin::new(&config, tain_transforms::build(&config, worker)?, indicator.clone())
}

pub struct Aliases {
    pub source: String,
    pub target: String,
}
