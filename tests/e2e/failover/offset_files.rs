//! Positions that an application keeps outside Kafka are translated both ways, also with the source dead.

use super::*;

#[test]
fn a_consumer_that_stores_its_own_offsets_resumes_at_the_very_record() {
    let flow = Flow::shared();
    let (topic, link) = (shifted_topic(&flow, "orders", 2), Proxy::to_cluster(flow.source));
    let (copy, producer) = (flow.remote(&topic), flow.source.producer(&[("transactional.id", &topic)]));
    for numbers in [0..10, 10..20] {
        producer.begin();
        producer.send(&topic, numbered(numbers, 2));
        producer.commit();
    }
    let settings = brisk(&flow).with(flow.source_key("bootstrap.servers"), link.bootstrap());
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    flow.assert_mirrored(&topic);
    operator.verify_clean();
    let offset_of = |cluster: &Cluster, topic: &str| {
        cluster.read(topic).iter().find(|it| it.value_text() == "value-14").unwrap().offset
    };
    let [on_source, on_target] = [offset_of(flow.source, &topic), offset_of(flow.target, &copy)];
    let spark = |topic: &str, offset: i64| format!("{}\n", json!({topic: {"0": offset, "1": -2}}));
    let translate = |text: &str, from: &str, code: i32| {
        let (file, output) = (scratch_file("offsets", text), scratch_dir("translated").join("offsets"));
        let arguments = ["--offsets", file.to_str().unwrap(), "--from", from, "--output", output.to_str().unwrap()];
        let rows = operator.json("translate", &arguments, code)["partitions"].clone();
        (std::fs::read_to_string(output).ok(), column(&rows, "exact"))
    };
    let (source, target) = (&*flow.source_alias, &*flow.target_alias);

    let file = scratch_file("offsets.json", spark(&topic, on_source));
    let remote = operator.on_worker(&worker, "translate", &["--offsets", file.to_str().unwrap(), "--json"]).success();
    assert_eq!(serde_json::from_str::<Value>(&remote).unwrap()["text"], spark(&copy, on_target));
    let unplaced = format!("{topic},0,{on_source}\n{topic},1,9999\n{topic},2,0\nelsewhere,0,1\n");
    assert_eq!(translate(&unplaced, source, 1), (None, json!([true, false, false, false])));
    assert_eq!(translate(&format!("{copy},0,9999"), target, 1).0, None);
    let malformed = scratch_file("offsets.csv", format!("{topic},0,1\n{topic},1,x"));
    operator.says("translate", &["--offsets", malformed.to_str().unwrap()], 2, &["line 2", "the offset 'x'"]);

    flow.target.read_until(&map_topic(&flow), "what was seen of the source", |records| {
        ["no_groups", "watermarks", "observer"]
            .iter()
            .all(|kind| records.iter().any(|it| it.key_text()[2..].starts_with(kind)))
    });
    for is_dead in [false, true] {
        if is_dead {
            link.cut();
        }
        let exact = json!([true, true]);
        assert_eq!(translate(&spark(&topic, on_source), source, 0), (Some(spark(&copy, on_target)), exact.clone()));
        let exported = |topic: &str, [one, other]: [i64; 2]| format!("one,{topic},0,{one}\nother,{topic},0,{other}\n");
        assert_eq!(
            translate(&exported(&copy, [on_target, 0]), target, 0),
            (Some(exported(&topic, [on_source, SHIFT])), exact)
        );
    }
    let ahead = translate(&format!("{topic},0,9999"), source, 0);
    assert_eq!(ahead, (Some(format!("{copy},0,10\n")), json!([false])));

    // Such an application has no group, and that is no reason to doubt the failover.
    operator.says("failover", &[], 0, &["Moved 0 groups"]);
}
