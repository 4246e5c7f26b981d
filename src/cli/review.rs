//! Everything that can be said of a settings file without asking a cluster. `tain check` prints
//! it, and the commands that run a file refuse to start on its errors.

use anyhow::anyhow;
use tain_connector::Props;
use tain_connector::config::ConfigError;
use tain_mirror::flow::config_warnings;
use tain_mirror::schemas::SchemaSettings;

use super::Exit;
use crate::listener;
use crate::settings::lint::{self, Vocabulary};
use crate::settings::{MirrorFile, PropertiesFile, SettingsError, has_reference};
use crate::worker::{self, ProcessSettings, WorkerSettings, check_connector, connector_keys};

#[derive(Default)]
pub(super) struct Review {
    pub warnings: Vec<SettingsError>,
    /// What keeps the file from running.
    pub errors: Vec<SettingsError>,
}

impl Review {
    pub fn of_mirror(mirror: &MirrorFile) -> Self {
        let mut review = Self { warnings: lint::mirror_file(mirror, &vocabulary()), errors: mirror.faults().to_vec() };
        if !review.errors.is_empty() {
            return review;
        }
        review.process(mirror.file(), mirror.top_level(), listener::Mode::Dedicated);
        for (flow, long_lists) in mirror.distinct_flows() {
            let worker = match WorkerSettings::parse(&flow.worker) {
                Ok(worker) => worker,
                Err(errors) => {
                    review.errors.extend(errors.into_iter().map(|error| mirror.locate_in_worker(flow, error)));
                    continue;
                }
            };
            for mut config in flow.classes().map(|class| flow.connector_without_long_lists(class)) {
                config.extend(long_lists.iter().map(|list| (list.key.to_owned(), list.text.to_owned())));
                let errors = check_connector(&worker, &config).into_iter();
                review.errors.extend(errors.map(|error| mirror.locate_in_connector(flow, error)));
            }
            let source = flow.connector_without_long_lists(tain_mirror_source::CLASS);
            let doubts = doubts(&source, &flow.worker).filter(|_| flow.enabled);
            review.warnings.extend(doubts.map(|doubt| mirror.locate_in_connector(flow, doubt)));
        }
        review
    }

    pub fn of_worker(file: &PropertiesFile) -> Self {
        let mut review = Self { warnings: lint::worker_file(file, &vocabulary()), errors: Vec::new() };
        match file.resolve_or_list_faults() {
            Ok(resolved) => {
                let errors = WorkerSettings::parse(&resolved.props).err().into_iter().flatten();
                review.errors.extend(errors.map(|error| file.locate(error)));
                review.process(file, &resolved.props, listener::Mode::Worker);
            }
            Err(errors) => review.errors.extend(errors),
        }
        review
    }

    /// The worker that will run it is unknown, so a value that needs its providers is not judged.
    pub fn of_connector(file: &PropertiesFile) -> Self {
        let mut config = file.props().clone();
        config.entry("name".to_owned()).or_insert_with(|| "unnamed".to_owned());
        let errors =
            WorkerSettings::parse(&any_worker()).map_or_else(|e| e, |worker| check_connector(&worker, &config));
        let judged =
            errors.into_iter().filter(|error| !config.get(&error.key).is_some_and(|value| has_reference(value)));
        let mut warnings = lint::connector_file(file, &vocabulary());
        warnings.extend(doubts(&config, &Props::new()).map(|doubt| file.locate(doubt)));
        Self { warnings, errors: judged.map(|error| file.locate(error)).collect() }
    }

    /// Logs the warnings first, since one of them often explains an error.
    pub fn enforce(self) -> Result<(), Exit> {
        for warning in distinct(self.warnings) {
            tracing::warn!("{warning}");
        }
        let errors: Vec<_> = distinct(self.errors).iter().map(ToString::to_string).collect();
        if errors.is_empty() { Ok(()) } else { Err(Exit::usage(anyhow!(errors.join("\nerror: ")))) }
    }

    fn process(&mut self, file: &PropertiesFile, resolved: &Props, mode: listener::Mode) {
        let errors = [ProcessSettings::parse(resolved).err(), listener::settings(resolved, mode).err()];
        self.errors.extend(errors.into_iter().flatten().map(|error| file.locate(error)));
        self.warnings.extend(listener::lockout(resolved).map(|warning| file.locate(warning)));
    }
}

fn vocabulary() -> Vocabulary {
    let top_level = connector_keys::dedicated_keys();
    Vocabulary {
        process: [listener::definitions(), ProcessSettings::definitions()].concat(),
        worker: worker::settings::definitions(),
        connector: [top_level.clone(), connector_keys::all()].concat(),
        top_level,
    }
}

/// What the connectors and the transforms themselves warn of.
fn doubts(connector: &Props, worker: &Props) -> impl Iterator<Item = ConfigError> {
    let of_mirror = config_warnings(connector).into_iter().map(|warning| (warning.key, warning.message));
    let of_pipeline = tain_transforms::warnings(connector, worker).into_iter().map(|w| (w.key.to_owned(), w.message));
    let of_schemas = SchemaSettings::warning(connector).map(|(key, message)| (key.to_owned(), message));
    of_mirror.chain(of_pipeline).chain(of_schemas).map(|(key, message)| ConfigError::invalid(key, None, message))
}

/// The least that a worker's file must say.
fn any_worker() -> Props {
    let names = ["group.id", "config.storage.topic", "offset.storage.topic", "status.storage.topic"];
    let entries = names
        .map(|key| (key, key))
        .into_iter()
        .chain(["key.converter", "value.converter"].map(|key| (key, "ByteArray")));
    entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// A top-level key reaches every flow, and is reported by each.
fn distinct(mut found: Vec<SettingsError>) -> Vec<SettingsError> {
    found.sort();
    found.dedup();
    found
}
