//! `tain lag-exporter`: serves the lag of a mirror that runs elsewhere.

use std::path::PathBuf;
use std::sync::Arc;

use tain_rest_api::server::ExporterServer;
use tokio_util::sync::CancellationToken;

use super::Exit;
use super::signals::{Signals, cannot_reload};
use crate::lag::exporter::{Exporter, Settings, unused_keys};
use crate::settings::{PropertiesFile, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// The MM2 Lag Exporter's settings, such as application.properties
    file: PathBuf,
}

pub async fn run(arguments: Arguments) -> Result<(), Exit> {
    let file = PropertiesFile::load(&arguments.file).map_err(Exit::usage)?;
    unused_keys(&file).iter().for_each(|warning| tracing::warn!("{warning}"));
    let settings = Settings::from_process(&file).map_err(Exit::usage)?;
    tracing::info!("{}", printable(&summary(&settings)));

    let mut signals = Signals::catch()?;
    let server = ExporterServer::bind(settings.address.clone(), settings.exposure, settings.audience)?;
    let (exporter, close) = (Arc::new(Exporter::new(settings)), CancellationToken::new());
    let listener = tokio::spawn(server.serve(exporter.clone(), close.clone()));
    tokio::select! {
        _ = signals.next(cannot_reload) => {}
        () = exporter.keep_measuring() => {}
    }
    close.cancel();
    listener.await?;
    tracing::info!("stopped");
    Ok(())
}

fn summary(settings: &Settings) -> String {
    let Settings { clusters, source, target, offsets_topic, connectors, .. } = settings;
    let [over_source, over_target] = [source, target].map(|client| match (&client.sasl, &client.tls) {
        (None, None) => "PLAINTEXT",
        (None, Some(_)) => "SSL",
        (Some(_), None) => "SASL_PLAINTEXT",
        (Some(_), Some(_)) => "SASL_SSL",
    });
    let whom = if connectors.is_empty() { "every connector".to_owned() } else { format!("{connectors:?}") };
    format!(
        "watching {whom} from {} ({}, {over_source}), by topic {offsets_topic} on {} ({}, {over_target})",
        clusters.source, clusters.source_servers, clusters.target, clusters.target_servers
    )
}
