//! Translation across a takeover from Java's MirrorMaker, and a hand-back.

use super::*;

#[test]
fn each_side_translates_what_the_other_copied() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", &[]);
    let settings = syncing(&flow).with("offset.lag.max", 10).with("sync.topic.acls.enabled", false);
    let synced = |group: &str| {
        wait_for(&format!("{group} on the target"), || flow.target.committed(group, &flow.remote(&topic))[0]) - SHIFT
    };
    flow.source.produce(&topic, numbered(0..200, 1));
    let java = Java(Version::V4_3).mirror(&settings);
    flow.assert_mirrored(&topic);
    flow.target.read_until(&format!("mm2-offsets.{}.internal", flow.source_alias), "Java's position", |offsets| {
        offsets.iter().any(|offset| offset.value_text() == r#"{"offset":199}"#)
    });
    java.terminate();
    flow.source.produce_batches(&topic, Codec::None, 20, events(200..400, 1));
    let in_javas_range = group_at(&flow, &topic, 150);
    group_at(&flow, &topic, 333);

    let tain = Tain.mirror(&settings);

    assert_resume_exactly(&flow, &tain, &topic, &[333]);
    // Java may drop a sync that a newer one overtakes, but the first of a partition is always written.
    let resumes_at = synced(&in_javas_range);
    assert!((1..=150).contains(&resumes_at), "a group at 150 resumes at {resumes_at}");
    let report = report_when(&tain, &in_javas_range, |report| report["exact"] == false);
    assert!(report["partitions"][0]["reason"].as_str().unwrap().contains("Java's offset syncs"), "{report}");
    assert_eq!(tain.terminate(), 0);
    let in_tains_range = group_at(&flow, &topic, 400);

    let _java = Java(Version::V4_3).mirror(&settings);

    let resumes_at = synced(&in_tains_range);
    assert!((201..=400).contains(&resumes_at), "a group at 400 resumes at {resumes_at}");
}
