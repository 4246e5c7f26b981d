//! `tain check`: what a file means, what is wrong with it, and whether its clusters agree.

mod equal_offsets;
mod online;
mod probe;
mod report;
mod schemas;
mod selection;
mod stores;
mod transactions;

use std::path::PathBuf;

use anyhow::anyhow;
use tain_connector::Props;
use tain_kafka::ClientSettings;
use tain_kafka::settings::connection_definitions;
use tain_mirror::flow::Side;

use self::equal_offsets::EqualOffsetsCheck;
use self::online::OnlineCheck;
use self::probe::Probe;
use self::report::{FlowReport, Level, Report, ShownLists, shown};
use super::Exit;
use super::output::show;
use super::review::Review;
use crate::lag::exporter;
use crate::plugins;
use crate::settings::{ConfigProviders, Flow, MirrorFile, PropertiesFile, SettingsError, has_reference, stay_offline};
use crate::worker::clients::ConnectorClients;
use crate::worker::{WorkerSettings, connector_keys};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An mm2.properties file, a worker's or the lag exporter's properties, or a connector's JSON. Without one, the CONNECT_* variables
    file: Option<PathBuf>,
    /// Read the file and those that it names, and connect to nothing
    #[arg(long)]
    offline: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments) -> Result<(), Exit> {
    let loaded =
        arguments.file.as_deref().map_or_else(|| PropertiesFile::load_worker(None), PropertiesFile::load_either);
    let path = loaded.as_ref().map_or_else(|error| error.path.clone(), |file| file.path().to_owned());
    let mut unread = Vec::new();
    if arguments.offline {
        stay_offline();
        unread.extend(loaded.iter().flat_map(from_kubernetes));
    }
    let report = Report { path, ..Report::default() };
    let mut check = Check { report, probe: Probe::default(), offline: arguments.offline };
    match loaded {
        Ok(variables) if arguments.file.is_none() => check.worker(&variables).await,
        Ok(file) if is_connector(&file) => check.connector(&file).await,
        Ok(file) if !is_mirror(&file) && exporter::is_exporters(&file) => check.exporter(&file).await,
        Ok(file) if is_worker(&file) => check.worker(&file.with_environment()).await,
        Ok(file) => check.mirror(&MirrorFile::layer(file, &[], &connector_keys::dedicated_keys())).await,
        Err(error) => check.report.add(Level::Error, [error]),
    }
    let Check { mut report, probe, .. } = check;
    report.findings.retain(|finding| !unread.iter().any(|warning| warning.key == finding.key));
    report.add(Level::Warning, unread);
    let can_run = report.count(Level::Error) == 0;
    report.findings.extend(probe.findings);
    show(&if arguments.json { serde_json::to_string_pretty(&report)? } else { report.to_string() })?;
    match report.count(Level::Error) {
        0 => Ok(()),
        _ if can_run => Err(Exit::Finding),
        _ => Err(Exit::usage(anyhow!("{} cannot run", report.path.display()))),
    }
}

/// A warning for each value that cannot be judged offline.
fn from_kubernetes(file: &PropertiesFile) -> Vec<SettingsError> {
    let file = if is_worker(file) { &file.clone().with_environment() } else { file };
    let providers = ConfigProviders::from_config(file.props()).unwrap_or_default();
    let unread = file.props().iter().filter(|(_, value)| providers.asks_kubernetes(value));
    unread.map(|(key, _)| file.error(key, "is not checked, since --offline reads nothing from Kubernetes")).collect()
}

/// A connector's JSON often has a `clusters` too, copied from an mm2.properties file.
fn is_connector(file: &PropertiesFile) -> bool {
    file.is_json() || (file.props().contains_key("connector.class") && !is_mirror(file))
}

fn is_worker(file: &PropertiesFile) -> bool {
    let has = |key: &&str| file.props().contains_key(*key);
    ["bootstrap.servers", "group.id", "config.storage.topic"].iter().any(has) && !is_mirror(file)
}

fn is_mirror(file: &PropertiesFile) -> bool {
    file.props().keys().any(|key| key == "clusters" || key.contains("->"))
}

struct Check {
    /// Holds what was found offline.
    report: Report,
    probe: Probe,
    offline: bool,
}

impl Check {
    fn add(&mut self, review: Review) {
        self.report.add(Level::Warning, review.warnings);
        self.report.add(Level::Error, review.errors);
    }

    fn goes_online(&self) -> bool {
        !self.offline && self.report.count(Level::Error) == 0
    }

    async fn mirror(&mut self, mirror: &MirrorFile) {
        self.add(Review::of_mirror(mirror));
        for (flow, _) in mirror.distinct_flows().filter(|_| mirror.faults().is_empty()) {
            let of_worker = stores::of_worker(&flow.worker).into_iter();
            self.report.add(Level::Error, of_worker.map(|error| mirror.locate_in_worker(flow, error)));
            let sides: &[_] = if flow.enabled { &[Side::Source, Side::Target] } else { &[Side::Target] };
            let connector = resolved(flow.connector_without_long_lists(tain_mirror_source::CLASS));
            let of_connector = stores::of_connector(&connector, sides).into_iter();
            self.report.add(Level::Error, of_connector.map(|error| mirror.locate_in_connector(flow, error)));
        }
        let mut lists = ShownLists::default();
        for flow in mirror.flows() {
            let mut report = FlowReport {
                source: flow.source.clone(),
                target: flow.target.clone(),
                worker: shown(&flow.worker, |key| mirror.was_resolved_in_worker(flow, key)),
                connector: shown(&flow.connector_without_long_lists(tain_mirror_source::CLASS), |_| false),
                enabled: flow.enabled,
                ..FlowReport::default()
            };
            report.connector.extend(flow.long_lists().map(|list| (list.key.to_owned(), lists.show(list))));
            if self.goes_online() {
                self.online_check(flow, &mut report).await;
            }
            // The long lists are costly, and most flows have no such key.
            if flow.enabled && report.connector.contains_key("tain.offsets") {
                let connector = resolved(flow.connector(tain_mirror_source::CLASS));
                self.equal_offsets(&connector, Some(&flow.worker), &mut report).await;
            }
            self.report.flows.push(report);
        }
    }

    /// By the topics that the source has, or else by the file alone.
    async fn equal_offsets(&mut self, connector: &Props, worker: Option<&Props>, report: &mut FlowReport) {
        let Some(check) = EqualOffsetsCheck::of(connector, worker) else { return };
        let probe = &mut self.probe;
        match &mut report.topics {
            Some(topics) => {
                report.padding = OnlineCheck { probe, connector, worker }.equal_offsets(&check, topics).await
            }
            None => check.offline(probe, connector),
        }
    }

    async fn online_check(&mut self, flow: &Flow, report: &mut FlowReport) {
        online::worker(&mut self.probe, &flow.target, &flow.worker).await;
        // The connectors' configs differ only in name and class.
        let connector = resolved(flow.connector_to_run(tain_mirror_source::CLASS));
        let mut online_check =
            OnlineCheck { probe: &mut self.probe, connector: &connector, worker: Some(&flow.worker) };
        report.topics = online_check.source().await;
        report.groups = online_check.checkpoint().await;
        let beats = online_check.heartbeat().await;
        report.schemas = schemas::check(&mut self.probe, &connector, Some(&flow.worker)).await;
        transactions::of_leader(&mut self.probe, &flow.target, &flow.worker).await;
        let with_tasks = [
            report.topics.as_ref().map(|_| tain_mirror_source::CLASS),
            report.groups.as_ref().map(|_| tain_mirror_checkpoint::CLASS),
            beats.map(|()| tain_mirror_heartbeat::CLASS),
            report.schemas.as_ref().map(|_| tain_mirror_schemas::CLASS),
        ];
        for class in with_tasks.into_iter().flatten() {
            transactions::of_tasks(
                &mut self.probe,
                &flow.target,
                &flow.worker,
                &resolved(flow.connector_without_long_lists(class)),
            )
            .await;
        }
    }

    async fn worker(&mut self, file: &PropertiesFile) {
        self.add(Review::of_worker(file));
        let Ok(resolved) = file.resolve() else { return };
        self.report.add(Level::Error, stores::of_worker(&resolved.props).into_iter().map(|error| file.locate(error)));
        self.report.worker = Some(shown(&resolved.props, |key| resolved.keys.contains(key)));
        if self.goes_online() {
            const ALIAS: &str = "the worker's cluster";
            online::worker(&mut self.probe, ALIAS, &resolved.props).await;
            transactions::of_leader(&mut self.probe, ALIAS, &resolved.props).await;
            if let Some(login) = login_of_tasks(&resolved.props) {
                self.probe.reach("the tasks' cluster (producer.*)", login).await;
            }
        }
    }

    async fn exporter(&mut self, file: &PropertiesFile) {
        self.report.add(Level::Warning, exporter::unused_keys(file));
        let settings = match exporter::Settings::from_process(file) {
            Ok(settings) => settings,
            Err(error) => return self.report.add(Level::Error, [error]),
        };
        if self.goes_online() {
            online::exporter(&mut self.probe, settings).await;
        }
    }

    async fn connector(&mut self, file: &PropertiesFile) {
        self.add(Review::of_connector(file));
        // Only warnings, since the worker that will run it may have other files and rights.
        self.report.add(Level::Warning, file.resolve_or_list_faults().err().into_iter().flatten());
        let config = resolved(file.props().clone());
        let value = |key| file.props().get(key).map(|value: &String| value.trim().to_owned());
        let class = value("connector.class").and_then(|class| plugins::find(&class)).map(|plugin| plugin.class());
        let mut report = FlowReport {
            source: value("source.cluster.alias").unwrap_or_default(),
            target: value("target.cluster.alias").unwrap_or_else(|| "target".to_owned()),
            connector: shown(file.props(), |_| false),
            enabled: true,
            ..FlowReport::default()
        };
        if let Some((key, _)) = config.iter().find(|(_, value)| has_reference(value)) {
            let message = "needs a worker's config provider, so no store was opened and no cluster was asked";
            self.report.add(Level::Warning, [file.error(key, message)]);
            return self.report.flows.push(report);
        }
        let sides: &[_] =
            if class == Some(tain_mirror_heartbeat::CLASS) { &[Side::Target] } else { &[Side::Source, Side::Target] };
        self.report.add(Level::Error, stores::of_connector(&config, sides).into_iter().map(|error| file.locate(error)));
        let is_source = class == Some(tain_mirror_source::CLASS);
        let class = class.filter(|_| self.goes_online());
        let mut online_check = OnlineCheck { probe: &mut self.probe, connector: &config, worker: None };
        match class {
            Some(tain_mirror_source::CLASS) => report.topics = online_check.source().await,
            Some(tain_mirror_checkpoint::CLASS) => report.groups = online_check.checkpoint().await,
            Some(tain_mirror_heartbeat::CLASS) => drop(online_check.heartbeat().await),
            _ => {}
        }
        if is_source {
            self.equal_offsets(&config, None, &mut report).await;
        }
        if matches!(class, Some(tain_mirror_source::CLASS | tain_mirror_schemas::CLASS)) {
            report.schemas = schemas::check(&mut self.probe, &config, None).await;
        }
        self.report.flows.push(report);
    }
}

/// `None` where a worker's file says nothing of it, since each connector may then bring its own.
fn login_of_tasks(worker: &Props) -> Option<ClientSettings> {
    let is_stated = connection_definitions().any(|it| worker.contains_key(&format!("producer.{}", it.key)));
    let worker = WorkerSettings::parse(worker).ok().filter(|_| is_stated)?;
    Some(ConnectorClients::parse(&worker, &Props::new()).ok()?.producer)
}

/// With the providers that the config itself declares. The review has reported any failure.
fn resolved(config: Props) -> Props {
    ConfigProviders::from_config(&config).and_then(|providers| providers.resolve(&config)).map_or(config, |r| r.props)
}
