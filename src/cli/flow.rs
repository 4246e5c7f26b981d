//! Finds the flow that a command is about, in an mm2.properties file, in a connector's JSON, or on a worker.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tain_connector::Props;
use tain_connector::config::ConfigError;
use tain_mirror::operations::admin::{CommandError, FlowAdmin};
use tain_mirror::operations::moves::{Readiness, Translated};
use tain_mirror::operations::offsets::TranslatedOffsets;
use tain_rest_api::types::{OffsetsQuery, OrderRequest, ReadyQuery, Text};

use super::Exit;
use super::output::{blocks, paragraph, plain, print};
use super::progress::Indicator;
use super::remote::Remote;
use super::remote_flow::RemoteFlow;
use crate::operations::{
    ConfiguredFlow, OpenFlow, Outcome, Printed, default_opposite_worker, new_id, opposite_worker_in, or_unknown,
    record_of, values,
};
use crate::settings::{ConfigProviders, MirrorFile, PropertiesFile, SettingsError, has_reference};
use crate::worker::connector_keys;

#[derive(clap::Args)]
pub struct FlowArguments {
    /// The mirror's mm2.properties, or its source connector's JSON. Without it, a worker at --url runs the command
    file: Option<PathBuf>,
    /// The flow, quoted: 'A->B'
    #[arg(long, value_name = "SOURCE->TARGET")]
    flow: Option<String>,
    /// With a connector's JSON: its worker's settings, for their config providers
    #[arg(long, value_name = "FILE", conflicts_with = "flow", requires = "file")]
    worker: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

/// An order must name its flow even in a file that has only one, in case it is the wrong file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Question,
    Order,
}

impl FlowArguments {
    /// Prints the order's report, with its progress on standard error.
    pub(super) async fn order<T: Serialize + DeserializeOwned>(
        &self,
        request: OrderRequest,
        render: impl FnOnce(&T, &Aliases) -> String,
    ) -> Result<(), Exit> {
        let (aliases, outcome) = match self.remote()? {
            Some(remote) => remote.order(request).await?,
            None => {
                let (aliases, outcome) = self
                    .in_file(Purpose::Order, async |flow| execute_and_keep(&flow.open().await?, request).await)
                    .await?;
                (aliases, outcome.map_err(exit)?)
            }
        };
        self.print(&serde_json::from_value(outcome.report)?, |report| render(report, &aliases))?;
        if outcome.is_complete { Ok(()) } else { Err(Exit::Finding) }
    }

    pub(super) async fn readiness(&self, query: ReadyQuery) -> Result<Printed<Readiness>, Exit> {
        if let Some(remote) = self.remote()? {
            return remote.readiness(&query).await;
        }
        let (Aliases { source, target }, outcome) =
            self.in_file(Purpose::Question, async |flow| flow.ask(async |flow| flow.ready(query).await).await).await?;
        or_unknown(outcome, &source, &target).map_err(exit)
    }

    pub(super) async fn translation(&self, group: &str, ignore_local: bool) -> Result<Printed<Translated>, Exit> {
        match self.remote()? {
            Some(remote) => remote.translation(group, ignore_local).await,
            None => {
                let question = async |flow: &OpenFlow| flow.translate(group, ignore_local).await;
                self.in_file(Purpose::Question, async |flow| flow.ask(question).await).await?.1.map_err(exit)
            }
        }
    }

    pub(super) async fn offsets(&self, query: &OffsetsQuery) -> Result<Printed<TranslatedOffsets>, Exit> {
        match self.remote()? {
            Some(remote) => remote.offsets(query).await,
            None => {
                let question = async |flow: &OpenFlow| flow.translate_offsets(query).await;
                self.in_file(Purpose::Question, async |flow| flow.ask(question).await).await?.1.map_err(exit)
            }
        }
    }

    pub(super) fn print<T: Serialize>(
        &self,
        printed: &Printed<T>,
        render: impl FnOnce(&T) -> String,
    ) -> Result<(), Exit> {
        let lines = printed.file_differs.iter().map(|how| format!("THE FILE DIFFERS: {how}."));
        Ok(print(printed, self.json, |printed| blocks([paragraph(lines), render(&printed.report)]))?)
    }

    /// An order must not go to some default address, so it takes one or the other.
    fn remote(&self) -> Result<Option<RemoteFlow>, Exit> {
        match self.file {
            Some(_) if self.remote.has_own_url() => Err(Exit::usage(anyhow!("give the file or --url, and not both"))),
            Some(_) => Ok(None),
            None if self.remote.has_url() => {
                Ok(Some(RemoteFlow::new(self.remote.client().map_err(Exit::Usage)?, self.flow.clone())))
            }
            None => Err(Exit::usage(anyhow!("give the mirror's file, or a worker's address with --url"))),
        }
    }

    async fn in_file<T>(
        &self,
        purpose: Purpose,
        command: impl AsyncFnOnce(ConfiguredFlow) -> Result<T, CommandError>,
    ) -> Result<(Aliases, Result<T, CommandError>), Exit> {
        let indicator = Arc::new(Indicator::new());
        let flow = self.open(purpose, &indicator).map_err(Exit::Usage)?;
        let settings = flow.mirror.flow();
        let aliases = Aliases { source: settings.source_alias.clone(), target: settings.target_alias.clone() };
        let outcome = command(flow).await;
        indicator.clear();
        Ok((aliases, outcome))
    }

    fn path(&self) -> &Path {
        self.file.as_deref().unwrap_or(Path::new(""))
    }

    fn open(&self, purpose: Purpose, indicator: &Arc<Indicator>) -> anyhow::Result<ConfiguredFlow> {
        let file = PropertiesFile::load_either(self.path())?;
        if file.is_json() {
            let mirror = self.open_connector(&file, indicator)?;
            Ok(ConfiguredFlow { mirror, offsets_topic: None, opposite_worker: default_opposite_worker() })
        } else {
            self.open_dedicated(file, purpose, indicator)
        }
    }

    fn open_dedicated(
        &self,
        file: PropertiesFile,
        purpose: Purpose,
        indicator: &Arc<Indicator>,
    ) -> anyhow::Result<ConfiguredFlow> {
        let file = MirrorFile::layer(file, &[], &connector_keys::dedicated_keys());
        if let Some(fault) = file.faults().first() {
            return Err(fault.clone().into());
        }
        let enabled = Vec::from_iter(file.flows().iter().filter(|flow| flow.enabled));
        let is_implied = purpose == Purpose::Question && self.flow.is_none() && enabled.len() == 1;
        let flow = enabled.iter().copied().find(|flow| is_implied || self.names(flow));
        let flow = flow.ok_or_else(|| self.unknown_flow(enabled.iter().map(ToString::to_string)))?;
        let config = flow.connector(tain_mirror_source::CLASS);
        let mirror =
            connect(&config, &flow.worker, indicator).map_err(|error| file.locate_in_connector(flow, error))?;
        let offsets_topic = flow.worker.get("offset.storage.topic").cloned();
        Ok(ConfiguredFlow { mirror, offsets_topic, opposite_worker: opposite_worker_in(Arc::new(file)) })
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
        anyhow!(plain(&format!("{fault}; {} enables {}", self.path().display(), known.as_deref().unwrap_or("none"))))
    }
}

/// Keeps an order that has changed the flow among those that `tain status` shows.
async fn execute_and_keep(flow: &OpenFlow, request: OrderRequest) -> Result<Outcome, CommandError> {
    let user = std::env::var("USER").unwrap_or_else(|_| format!("user {}", rustix::process::getuid().as_raw()));
    let caller = format!("{user} on {}", rustix::system::uname().nodename().to_string_lossy());
    let record = record_of(&request, caller, None);
    let (outcome, log) = (flow.execute(request).await?, flow.mirror.order_log());
    if !record.only_reads
        && log.is_kept()
        && let Err(error) = log.write(&new_id(), outcome.end(record)).await
    {
        tracing::warn!("the order was carried out, but `tain status` will not show it: {error}");
    }
    Ok(outcome)
}

/// An option's value, once it is known to be a length of time.
pub fn time(text: &str) -> Result<Text, String> {
    values::duration(text).map(|_| Text(text.to_owned()))
}

fn exit(error: CommandError) -> Exit {
    let message = anyhow!(plain(&error));
    if error.is_refusal() { Exit::Usage(message) } else { Exit::Failure(message) }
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
