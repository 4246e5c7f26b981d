//! Mirroring from a cluster that may not be written to.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::*;

/// Fetch, ListOffsets, Metadata, OffsetFetch, FindCoordinator, DescribeGroups, ListGroups, ApiVersions,
/// OffsetForLeaderEpoch, DescribeAcls and DescribeConfigs.
const READING_APIS: [i16; 11] = [1, 2, 3, 9, 10, 15, 16, 18, 23, 29, 32];

#[test]
fn a_read_only_source_gets_no_request_that_writes() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..100, 1));
    group_at(&flow, &topic, 42);
    let (source, seen) = (Proxy::to_cluster(flow.source), Arc::new(Mutex::new(BTreeSet::new())));
    let noted = seen.clone();
    source.intercept(move |exchange| {
        noted.lock().unwrap().insert(exchange.api_key);
        Verdict::Deliver
    });
    // Heartbeats stay on for the way back, which would otherwise run a worker on the source.
    let settings = syncing(&flow)
        .without("emit.heartbeats.enabled")
        .with(flow.key("emit.heartbeats.enabled"), false)
        .with(flow.source_key("bootstrap.servers"), source.bootstrap())
        .with(flow.source_key("tain.read.only"), true);

    let tain = Tain.mirror(&settings);

    assert_resume_exactly(&flow, &tain, &topic, &[42]);
    flow.target.wait_for_records(&format!("mm2-offset-syncs.{}.internal", flow.source_alias), 1);
    assert_eq!(tain.terminate(), 0);
    let seen = seen.lock().unwrap();
    assert!(seen.contains(&1) && seen.is_subset(&READING_APIS.into()), "the source saw the APIs {seen:?}");
}

#[test]
fn with_offset_syncs_off_there_is_no_syncs_topic_and_translation_is_still_exact() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..100, 1));
    group_at(&flow, &topic, 42);

    let tain = Tain.mirror(&syncing(&flow).with("emit.offset-syncs.enabled", false));

    assert_resume_exactly(&flow, &tain, &topic, &[42]);
    assert!(!flow.source.has_topic(&format!("mm2-offset-syncs.{}.internal", flow.target_alias)));
    assert!(!flow.target.has_topic(&format!("mm2-offset-syncs.{}.internal", flow.source_alias)));
}
