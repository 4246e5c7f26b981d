//! Translation across a takeover from Java's MirrorMaker, and a hand-back.

use super::*;

#[test]
#[ignore = "--compat"]
fn each_side_translates_what_the_other_copied() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "orders", &[]);
    let settings = syncing(&flow).with("offset.lag.max", 10).with("sync.topic.acls.enabled", false);
    let synced = |group: &str| {
        wait_for(&format!("{group} on the target"), || flow.target.committed(group, &flow.remote(&topic))[0]) - SHIFT
    };
    let wait_for_javas_position = |last: i64| {
        flow.target.read_until(&format!("mm2-offsets.{}.internal", flow.source_alias), "Java's position", |offsets| {
            offsets.iter().any(|offset| offset.value_text() == format!(r#"{{"offset":{last}}}"#))
        });
    };
    flow.source.produce(&topic, numbered(0..200, 1));
    let java = Java(Version::V4_3).mirror(&settings);
    flow.assert_mirrored(&topic);
    wait_for_javas_position(199);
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

    let java = Java(Version::V4_3).mirror(&settings);

    let resumes_at = synced(&in_tains_range);
    assert!((201..=400).contains(&resumes_at), "a group at 400 resumes at {resumes_at}");

    // Each part waits for the last, so that Java writes a sync inside the range that the map will lack.
    for part in [401..500, 500..600] {
        flow.source.produce(&topic, numbered(part, 1));
        flow.assert_mirrored(&topic);
    }
    wait_for_javas_position(599);
    java.terminate();
    let past_the_map = group_at(&flow, &topic, 580);
    let (resumes_at, why) = translated(&flow, &tain, &past_the_map);
    assert!((402..=580).contains(&resumes_at) && why.contains("Java's offset syncs"), "{resumes_at}: {why}");
    flow.source.produce(&topic, numbered(600..650, 1));
    tain.start_again();
    wait_for_sync(&flow, &group_at(&flow, &topic, 620), &topic, SHIFT + 620);

    let between_tains_runs = group_at(&flow, &topic, 590);

    let resumes_at = synced(&between_tains_runs);
    assert!((402..=590).contains(&resumes_at), "a group at 590 resumes at {resumes_at}");
}
