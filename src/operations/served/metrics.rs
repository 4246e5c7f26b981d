//! A flow's readiness as metrics.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use tain_connector::metrics::{Labels, Metric, Scrape};
use tain_mirror::operations::moves::Readiness;

const READY: Metric = Metric::gauge("tain_failover_ready", "1 if `tain ready` would exit 0.");
const VERDICT: Metric = Metric::gauge("tain_failover_verdict", "1 for the verdict of `tain ready`.");
const FINDINGS: Metric = Metric::gauge("tain_failover_findings", "What keeps the flow from being ready, by kind.");
const JUDGED_AT: Metric = Metric::gauge("tain_failover_judged_timestamp_seconds", "When readiness was last judged.");
const COMPLETE_AT: Metric =
    Metric::gauge("tain_failover_complete_timestamp_seconds", "When the target was last known to have every record.");
const WAITING: Metric = Metric::gauge("tain_failover_waiting_records", "Records that the target is known to lack.");

pub(super) fn measure(connector: &str, readiness: &Readiness, scrape: &mut Scrape) {
    let Readiness { source, target, at, ready, verdict, complete_at, waiting, findings, .. } = readiness;
    let labels =
        Labels::default().with("connector", connector).with("sourcecluster", source).with("targetcluster", target);
    scrape.add(&READY, &labels, u8::from(*ready));
    scrape.add(&VERDICT, &labels.with("verdict", name(verdict)), 1_u8);
    for (metric, millis) in [(JUDGED_AT, Some(at)), (COMPLETE_AT, complete_at.as_ref())] {
        millis.into_iter().for_each(|millis| scrape.add(&metric, &labels, *millis as f64 / 1000.0));
    }
    waiting.iter().for_each(|records| scrape.add(&WAITING, &labels, *records));
    let mut kinds = BTreeMap::<_, u64>::new();
    findings.iter().filter(|finding| finding.blocking).for_each(|finding| *kinds.entry(finding.kind).or_default() += 1);
    kinds.into_iter().for_each(|(kind, count)| scrape.add(&FINDINGS, &labels.with("kind", name(kind)), count));
}

/// As JSON has it.
fn name(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}
