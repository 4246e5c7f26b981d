//! An mm2.properties file: which flows it asks for, and what keeps them from running.

mod flow;
mod layers;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tain_connector::Props;
use tain_connector::config::{ConfigError, Definition, Value, split_list};

use super::{ConfigProviders, PropertiesFile, Resolved, SettingsError};
pub use flow::{Flow, LongList, worker_defaults};
pub(super) use layers::{BLACKLISTS, Layers};

const CLUSTERS: &str = "clusters";
const HEARTBEATS: &str = "emit.heartbeats.enabled";
const READ_ONLY: &str = "tain.read.only";

/// The number of flows grows with the square of this.
const MAX_CLUSTERS: usize = 100;

pub struct MirrorFile {
    file: PropertiesFile,
    resolved: Resolved,
    clusters: Vec<String>,
    flows: Vec<Flow>,
    /// The places in `flows` of [`Self::distinct_flows`].
    distinct: Vec<usize>,
    faults: Vec<SettingsError>,
}

impl MirrorFile {
    /// Lays out the flows as far as it can, and notes every fault on the way.
    ///
    /// `targets` is `--clusters`: unless empty, only flows into those are kept. `connector_keys`
    /// are the definitions of the connectors, whose keys the file may set at its top level.
    pub fn layer(file: PropertiesFile, targets: &[String], connector_keys: &[Definition]) -> Self {
        let (resolved, errors) = match ConfigProviders::from_config(file.props()) {
            Ok(providers) => providers.resolve_what_can_be(file.props()),
            Err(error) => (Resolved { props: file.props().clone(), ..Resolved::default() }, vec![error]),
        };
        let faults = errors.into_iter().map(|error| file.locate(error)).collect();
        let mut mirror = Self { file, resolved, clusters: Vec::new(), flows: Vec::new(), distinct: Vec::new(), faults };
        mirror.read_clusters(targets);

        let (declared, props) =
            (connector_keys.iter().map(|known| known.key).collect(), mirror.file.shared_props().clone());
        let layers = Layers::new(&props, &declared);
        mirror.require_addresses(&layers);
        mirror.add_flows(&layers, targets);
        mirror
    }

    pub fn file(&self) -> &PropertiesFile {
        &self.file
    }

    /// The whole file with references resolved, for the keys of the process, such as `listeners`.
    pub fn top_level(&self) -> &Props {
        &self.resolved.props
    }

    /// The aliases that the file declares.
    pub fn clusters(&self) -> &[String] {
        &self.clusters
    }

    /// What [`Self::layer`] found that keeps the file from running.
    pub fn faults(&self) -> &[SettingsError] {
        &self.faults
    }

    /// Every flow that runs a worker, in the order of `clusters`.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// The flows to judge, which grow with the file where all flows grow with the square of its clusters. The others
    /// have no key of their own, and only pair a source and a target that are among these.
    ///
    /// Each comes with those of its long lists that no flow before it has.
    pub fn distinct_flows(&self) -> impl Iterator<Item = (&Flow, Vec<LongList<'_>>)> {
        let mut seen = BTreeSet::new();
        let flows = self.distinct.iter().map(|index| &self.flows[*index]);
        flows.map(move |flow| (flow, flow.long_lists().filter(|list| seen.insert(list.origin)).collect()))
    }

    /// The flow as it would be, whether or not the file runs it.
    pub fn flow_between(&self, source: &str, target: &str, connector_keys: &[Definition]) -> Flow {
        let declared = connector_keys.iter().map(|known| known.key).collect();
        self.flow(source, target, &Layers::new(self.file.props(), &declared))
    }

    fn flow(&self, source: &str, target: &str, layers: &Layers) -> Flow {
        Flow::new(source, target, layers, self.file.shared_props(), &self.resolved.props)
    }

    /// Whether a provider gave the value of this key of the flow's worker config.
    pub fn was_resolved_in_worker(&self, flow: &Flow, key: &str) -> bool {
        flow.worker_origins.get(key).is_some_and(|origin| self.resolved.keys.contains(origin))
    }

    /// Traces an error in the flow's worker config to the file's key and line.
    pub fn locate_in_worker(&self, flow: &Flow, mut error: ConfigError) -> SettingsError {
        error.key = flow.worker_origins.get(&error.key).cloned().unwrap_or(format!("{}.{}", flow.target, error.key));
        self.file.locate(error)
    }

    /// Traces an error in the config of one of the flow's connectors to the file's key and line.
    pub fn locate_in_connector(&self, flow: &Flow, mut error: ConfigError) -> SettingsError {
        // A cluster's key that is missing belongs after its alias.
        let sides = [("source.cluster.", &flow.source), ("target.cluster.", &flow.target)];
        let of_cluster =
            sides.iter().find_map(|(side, alias)| Some(format!("{alias}.{}", error.key.strip_prefix(side)?)));
        let origin = flow.connector_origins.get(&error.key).cloned();
        error.key = origin.or(of_cluster).unwrap_or(format!("{flow}.{}", error.key));
        self.file.locate(error)
    }

    fn fault(&mut self, key: &str, message: impl Into<String>) {
        self.note(self.file.error(key, message));
    }

    fn note(&mut self, fault: SettingsError) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn read_clusters(&mut self, targets: &[String]) {
        let listed = split_list(self.top_level().get(CLUSTERS).map_or("", String::as_str));
        let mut seen = BTreeSet::new();
        self.clusters = listed.filter(|alias| !alias.is_empty() && seen.insert(*alias)).map(str::to_owned).collect();
        if self.clusters.len() < 2 {
            self.fault(CLUSTERS, "must name at least two clusters, with commas between them, such as A, B");
        } else if self.clusters.len() > MAX_CLUSTERS {
            self.clusters.clear();
            self.fault(CLUSTERS, format!("names more than the limit of {MAX_CLUSTERS} clusters"));
        } else if let Some(unknown) = targets.iter().find(|target| !self.clusters.contains(target)) {
            self.fault(
                CLUSTERS,
                format!("--clusters names {unknown}, which is not among {}", self.clusters.join(", ")),
            );
        }
    }

    fn require_addresses(&mut self, layers: &Layers) {
        for alias in self.clusters.clone() {
            if !layers.cluster(&alias).contains_key("bootstrap.servers") {
                let message = format!("must be set, since {CLUSTERS} declares {alias}");
                let fault = self.file.error(&format!("{alias}.bootstrap.servers"), message);
                self.note(SettingsError { line: self.file.line_of(CLUSTERS), ..fault });
            }
        }
    }

    fn add_flows(&mut self, layers: &Layers, targets: &[String]) {
        let clusters = self.clusters.clone();
        let (mut sources, mut sinks) = (BTreeSet::new(), BTreeSet::new());
        for source in &clusters {
            for target in clusters.iter().filter(|target| targets.is_empty() || targets.contains(target)) {
                if source != target && self.runs(source, target) {
                    let mut flow = self.flow(source, target, layers);
                    // `--clusters` must not change a flow's config, or nodes would disagree about it.
                    if flow.enabled && self.runs(target, source) {
                        flow.face(self.flow(target, source, layers));
                    }
                    if layers.has_own_keys(source, target) || (sources.insert(source) | sinks.insert(target)) {
                        self.distinct.push(self.flows.len());
                    }
                    self.flows.push(flow);
                }
            }
        }
        self.note_shared_registries();
        if let ([], [], [first, second, ..]) = (&self.flows[..], &self.faults[..], &clusters[..]) {
            let target = targets.first().unwrap_or(second);
            let source = if target == first { second } else { first };
            self.fault(
                CLUSTERS,
                format!("no flow is left to run; enable one, such as {source}->{target}.enabled=true"),
            );
        }
    }

    fn note_shared_registries(&mut self) {
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for flow in self.flows.iter_mut().filter(|flow| flow.copies_schemas()) {
            by_target.entry(flow.target.clone()).or_default().push(flow);
        }
        by_target.into_values().filter(|flows| flows.len() > 1).flatten().for_each(|flow| flow.shares_registry = true);
    }

    /// A direction that is not enabled still gets a worker for its heartbeats.
    fn runs(&mut self, source: &str, target: &str) -> bool {
        let enabled_key = format!("{source}->{target}.enabled");
        let enabled = self.switch(&enabled_key).unwrap_or(false);
        if self.switch(&format!("{target}.{READ_ONLY}")).unwrap_or(false) {
            if enabled {
                self.fault(&enabled_key, format!("this flow would write to {target}, which has {READ_ONLY}=true"));
            }
            return false;
        }
        let heartbeats = self.switch(&format!("{source}->{target}.{HEARTBEATS}")).or(self.switch(HEARTBEATS));
        enabled || heartbeats.unwrap_or(true)
    }

    /// Java reads anything but `true` as false, and so leaves a flow off without a word.
    fn switch(&mut self, key: &str) -> Option<bool> {
        let text = self.top_level().get(key)?.trim().to_owned();
        Some(bool::parse(&text).unwrap_or_else(|reason| {
            self.note(self.file.locate(ConfigError::invalid(key, Some(&text), reason)));
            false
        }))
    }
}
