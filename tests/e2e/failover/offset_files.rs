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

#[test]
fn no_position_is_too_high_after_a_restore_or_a_lost_tail() {
    let source = Cluster::start();
    let flow = Flow::between(&source, shared::b());
    let (topic, link) = (flow.topic("orders", 1, &[]), Proxy::to_cluster(flow.source));
    let (copy, settings) = (flow.remote(&topic), brisk(&flow));
    let through = settings.clone().with(flow.source_key("bootstrap.servers"), link.bootstrap());
    source.produce(&topic, numbered(0..10, 1));
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &through));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    flow.target.produce(&copy, numbered(10..20, 1));
    operator.json("failback", &["--restore"], 0);
    [20..25, 25..30].into_iter().for_each(|numbers| source.produce(&topic, numbered(numbers, 1)));
    flow.target.wait_for_records(&copy, 30);
    assert_eq!(worker.terminate(), 0);
    let translate = |from: &str, topic: &str, offsets: &[i64]| {
        let rows: String = offsets.iter().map(|offset| format!("at{offset},{topic},0,{offset}\n")).collect();
        let file = scratch_file("offsets.csv", rows);
        let rows = &operator.json("translate", &["--offsets", file.to_str().unwrap(), "--from", from], 0)["partitions"];
        json!([column(rows, "new_offset"), column(rows, "exact")])
    };
    let (a, b) = (&*flow.source_alias, &*flow.target_alias);
    assert_eq!(translate(b, &copy, &[5, 12, 22]), json!([[5, 12, 22], [true, true, true]]));

    // No task runs that would take the cut into the map.
    source.crash_and_cut(&[(&topic, 25)]);
    source.produce(&topic, numbered(100..110, 1));
    assert_eq!(translate(a, &topic, &[22, 28]), json!([[22, 25], [true, false]]));

    link.cut();
    assert_eq!(translate(b, &copy, &[5, 12, 22]), json!([[5, 10, 22], [false, false, false]]));
    assert_eq!(translate(a, &topic, &[15]), json!([[10], [false]]));
}
