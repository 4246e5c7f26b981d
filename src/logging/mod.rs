//! The log on standard error, and its levels, which can change while the process runs.

mod levels;
mod log4j;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::{LazyLock, PoisonError, RwLock};

use clap::{Args, ValueEnum};
use tain_rest_api::types::Level;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

pub use levels::{Levels, Logger};

const IMAGE_VARIABLES: [&str; 2] = ["CONNECT_LOG4J_ROOT_LOGLEVEL", "CONNECT_LOG4J_LOGGERS"];

static LEVELS: LazyLock<RwLock<Levels>> = LazyLock::new(RwLock::default);

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct LogOptions {
    /// A level for all loggers (info by default), then any for single ones: `info,org.apache.kafka.connect.mirror=debug`
    #[arg(long, global = true, env = "TAIN_LOG", value_name = "LEVELS")]
    log: Option<Levels>,
    /// A log4j2.properties file to take the levels from, also as it changes, unless --log is given
    #[arg(long, global = true, env = "TAIN_LOG_CONFIG", value_name = "FILE")]
    log_config: Option<PathBuf>,
    /// How each line is written
    #[arg(long, global = true, env = "TAIN_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn start(options: LogOptions) {
    let log_config = options.log_config.filter(|_| options.log.is_none());
    let levels = options.log.map_or_else(levels_of_connects_images, Ok);
    replace_levels(levels.clone().unwrap_or_default());
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match options.log_format {
        Format::Text => {
            let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            lines.with_target(false).with_ansi(colour).boxed()
        }
        Format::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(LevelGate).init();
    if let Err(cause) = levels {
        tracing::warn!("{} are ignored: {cause}", IMAGE_VARIABLES.join(" and "));
    }
    if let Some(Err(error)) = log_config.map(|path| log4j::follow(path, replace_levels)) {
        tracing::warn!("changes to the file of log levels will not be noticed: {error}");
    }
}

fn replace_levels(levels: Levels) {
    *LEVELS.write().unwrap_or_else(PoisonError::into_inner) = levels;
    tracing::callsite::rebuild_interest_cache();
}

fn levels_of_connects_images() -> Result<Levels, String> {
    IMAGE_VARIABLES.iter().flat_map(std::env::var).collect::<Vec<_>>().join(",").parse()
}

pub fn levels() -> Levels {
    LEVELS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Sets the level of every logger whose name starts with `prefix`, and returns their names.
pub fn set_level(prefix: &str, level: Level) -> Vec<String> {
    let changed =
        LEVELS.write().unwrap_or_else(PoisonError::into_inner).set(prefix, level, Some(tain_kafka::epoch_millis()));
    tracing::callsite::rebuild_interest_cache();
    changed
}

/// Decides once per log statement, and again only after a level changes.
struct LevelGate;

impl LevelGate {
    fn admits(metadata: &Metadata<'_>) -> bool {
        // Our spans name the flow, connector and task of the lines within, whatever their level.
        (metadata.is_span() && levels::is_ours(metadata.target()))
            || LEVELS.read().unwrap_or_else(PoisonError::into_inner).admits(metadata.target(), metadata.level())
    }
}

impl<S: Subscriber> Layer<S> for LevelGate {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if Self::admits(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        Self::admits(metadata)
    }
}
