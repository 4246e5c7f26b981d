//! What `tain check` found, as JSON and as text.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use tain_connector::Props;
use tain_connector::problems::Diagnosis;

use crate::cli::output::{age, counted};
use crate::settings::{HIDDEN, LongList, SettingsError, holds_secret, looks_like_a_setting, printable};

#[derive(Default, Serialize)]
pub(super) struct Report {
    #[serde(skip)]
    pub path: PathBuf,
    pub flows: Vec<FlowReport>,
    /// Only for a worker's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<Props>,
    pub findings: BTreeSet<Finding>,
}

#[derive(Default, Serialize)]
pub(super) struct FlowReport {
    pub source: String,
    pub target: String,
    pub worker: Props,
    pub connector: Props,
    #[serde(skip)]
    pub enabled: bool,
    /// Known only once the source has answered, as are the groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topics: Option<Vec<MirroredTopic>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Arc<str>>>,
    /// Only where some topic keeps its offsets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub padding: Option<PaddingEstimate>,
    /// Known only once both schema registries have answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schemas: Option<MirroredSchemas>,
}

#[derive(Serialize)]
pub(super) struct MirroredSchemas {
    /// Whether the target's registry has modes, as far as reading can tell.
    pub keeps_ids: bool,
    pub context: String,
    pub subjects: Vec<MirroredSubject>,
}

#[derive(Serialize)]
pub(super) struct MirroredSubject {
    pub source: String,
    pub target: String,
}

#[derive(Serialize)]
pub(super) struct MirroredTopic {
    pub source: Arc<str>,
    /// `None` where a transform picks a topic for each record.
    pub target: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub two_way: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_offsets: bool,
}

/// What it takes to bring the copies that keep their offsets to their sources' first ones.
#[derive(Serialize)]
pub(super) struct PaddingEstimate {
    pub partitions: u64,
    pub offsets: u64,
    pub bytes: u64,
    pub seconds: u64,
    /// Whether `tain.rate.limit.bytes` sets the time.
    pub rate_limited: bool,
}

/// Sorts the errors last, where a terminal leaves them in view.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Finding {
    pub level: Level,
    pub line: Option<usize>,
    pub key: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Warning,
    Error,
}

impl Report {
    pub fn add(&mut self, level: Level, found: impl IntoIterator<Item = SettingsError>) {
        let finding = |SettingsError { line, key, message, .. }| Finding { level, line, key, message };
        self.findings.extend(found.into_iter().map(finding));
    }

    pub fn count(&self, level: Level) -> usize {
        self.findings.iter().filter(|finding| finding.level == level).count()
    }
}

/// `config` without its secrets, nor the values of the keys that `was_resolved`.
pub(super) fn shown(config: &Props, was_resolved: impl Fn(&str) -> bool) -> Props {
    /// Keys without a dot, which with no value look like a stray line.
    const MAY_BE_EMPTY: [&str; 5] = ["topics", "groups", "listeners", "transforms", "predicates"];
    let show = |(key, value): (&String, &String)| {
        let hidden = holds_secret(key, value) || was_resolved(key);
        (key.clone(), if hidden { HIDDEN.to_owned() } else { value.clone() })
    };
    let is_setting =
        |(key, value): &(&String, &String)| MAY_BE_EMPTY.contains(&key.as_str()) || looks_like_a_setting(key, value);
    config.iter().filter(is_setting).map(show).collect()
}

/// Keeps the report in proportion to the file, one of whose lists may reach thousands of flows.
#[derive(Default)]
pub(super) struct ShownLists {
    origins: BTreeSet<String>,
    repeated_bytes: usize,
}

impl ShownLists {
    const MAX_REPEATED_BYTES: usize = 4 << 20;

    pub fn show(&mut self, LongList { key, origin, text }: LongList) -> String {
        if !self.origins.insert(origin.to_owned()) {
            self.repeated_bytes += text.len();
            if self.repeated_bytes > Self::MAX_REPEATED_BYTES {
                return format!("[the file's {origin}]");
            }
        }
        (if holds_secret(key, text) { HIDDEN } else { text }).to_owned()
    }
}

/// `topic a`, or `topics a, b` and so on, cut short where there are many.
pub(super) fn some_of(kind: &str, names: &[impl AsRef<str>]) -> String {
    const MAX_NAMED: usize = 20;
    let named = names.iter().take(MAX_NAMED).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len() {
        1 => format!("{kind} {named}"),
        ..=MAX_NAMED => format!("{kind}s {named}"),
        count => format!("{kind}s {named} and {} more", count - MAX_NAMED),
    }
}

pub(super) fn told(Diagnosis { cause, remedy, .. }: &Diagnosis) -> String {
    remedy.iter().fold(cause.clone(), |cause, remedy| format!("{cause}; {remedy}"))
}

impl Display for PaddingEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.offsets == 0 {
            return write!(f, "No copy has to be padded.");
        }
        let (offsets, partitions) = (counted(self.offsets, "offset"), counted(self.partitions, "partition"));
        let pace = if self.rate_limited { "under tain.rate.limit.bytes" } else { "for one task on a fast link" };
        let (megabytes, time) = (self.bytes.div_ceil(1_000_000), age(self.seconds));
        write!(f, "To pad first: {offsets} in {partitions}, which is about {megabytes} MB, and {time} {pace}.")
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(worker) = &self.worker {
            writeln!(f, "Worker")?;
            section(f, "Settings", settings(worker))?;
        }
        self.flows.iter().try_for_each(|flow| flow.fmt(f))?;
        for Finding { level, line, key, message } in &self.findings {
            let level = if *level == Level::Error { "error" } else { "warning" };
            let placed =
                SettingsError { path: self.path.clone(), line: *line, key: key.clone(), message: message.clone() };
            writeln!(f, "{level}: {placed}")?;
        }
        let total = |level, noun| counted(self.count(level) as u64, noun);
        write!(f, "{}, {}", total(Level::Error, "error"), total(Level::Warning, "warning"))
    }
}

impl Display for FlowReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = printable(&format!("{}->{}", self.source, self.target));
        if !self.enabled {
            return writeln!(f, "Flow {name} is not enabled, and writes only heartbeats\n");
        }
        writeln!(f, "Flow {name}")?;
        section(f, "Worker settings", settings(&self.worker))?;
        section(f, "Connector settings", settings(&self.connector))?;
        let copy = |MirroredTopic { source, target, two_way, keeps_offsets }: &MirroredTopic| {
            let offsets = if *keeps_offsets { " (same offsets)" } else { "" };
            format!(
                "{source} {} {}{offsets}",
                if *two_way { "<->" } else { "->" },
                target.as_deref().unwrap_or("(per record)")
            )
        };
        section(f, "Topics to mirror", self.topics.iter().flatten().map(copy).collect())?;
        self.padding.iter().try_for_each(|padding| writeln!(f, "  {padding}\n"))?;
        if let Some(MirroredSchemas { keeps_ids, context, subjects }) = &self.schemas {
            let verdict = if *keeps_ids { "has IMPORT mode, so ids are kept" } else { "CANNOT KEEP IDS" };
            let place = if context == "." { "its default context" } else { &format!("the context {context}") };
            writeln!(f, "  The target's schema registry {verdict}. Subjects go into {place}.\n")?;
            section(
                f,
                "Subjects to mirror",
                subjects.iter().map(|it| format!("{} -> {}", it.source, it.target)).collect(),
            )?;
        }
        section(f, "Groups to follow", self.groups.iter().flatten().map(ToString::to_string).collect())
    }
}

fn settings(config: &Props) -> Vec<String> {
    config.iter().map(|(key, value)| format!("{key} = {value}")).collect()
}

fn section(f: &mut fmt::Formatter<'_>, heading: &str, lines: Vec<String>) -> fmt::Result {
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(f, "  {heading} ({})", lines.len())?;
    lines.iter().try_for_each(|line| writeln!(f, "    {}", printable(line)))?;
    writeln!(f)
}
