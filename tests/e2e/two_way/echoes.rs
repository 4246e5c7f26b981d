//! Each record crosses once.

use serde_json::json;

use super::*;

/// `workers` run the flow and its opposite, and may be one.
fn write_on_both_sides_through_kills(flow: &Flow<'static>, topic: &str, workers: [&Worker; 2]) -> usize {
    flow.target.wait_for_topic(topic);
    let (east, west) = (Application::start(flow.source, topic, "east"), Application::start(flow.target, topic, "west"));
    let wait_until_flowing = || {
        east.wait_until_flowing(flow.target, topic);
        west.wait_until_flowing(flow.source, topic);
    };
    for worker in workers {
        wait_until_flowing();
        worker.kill();
        worker.start_again();
    }
    wait_until_flowing();

    let sent = [east.stop(), west.stop()];
    assert_each_holds_all(&[flow.source, flow.target], topic, &sent);
    wait_until_at_rest(&[(workers[0], flow), (workers[1], &reversed(flow))], topic);
    let total = sent.iter().map(|(_, count)| count + PARTITIONS).sum();
    assert_eq!([flow.source, flow.target].map(|cluster| cluster.read(topic).len()), [total; 2]);
    total
}

#[test]
fn one_file_runs_a_topic_both_ways_through_kills() {
    let (flow, settings) = (Flow::shared(), [("retention.ms", "777777777")]);
    let (topic, back) = (flow.topic("orders", PARTITIONS, &settings), reversed(&flow));
    let tain = Tain.mirror(&both_ways(&flow));

    let total = write_on_both_sides_through_kills(&flow, &topic, [&tain, &tain]);

    for flow in [&flow, &back] {
        assert_eq!(flow.source.end_offsets(&topic).iter().sum::<i64>(), total as i64);
        assert_eq!(details(&tain, flow, "two_way"), [json!({ "topic": topic, "target": topic })]);
    }

    // A partition that is added on the far side follows, and its batches cross as they are.
    flow.target.grow_topic(&topic, 3);
    wait_for_eq("the partition to follow", 3, || flow.source.partition_count(&topic));
    for (cluster, first) in [(flow.source, 0), (flow.target, 2000)] {
        let records = numbered(first..first + 2000, 1).into_iter().map(|record| record.in_partition(2));
        cluster.produce_batches(&topic, Codec::Gzip, 2000, records);
    }
    let payloads = [flow.source, flow.target].map(|cluster| {
        cluster.wait_for_records(&topic, total + 4000);
        let mut payloads = Vec::from_iter(cluster.batches(&topic, 2).iter().map(|batch| batch.payload().to_vec()));
        payloads.sort();
        payloads
    });
    assert!(payloads[0] == payloads[1], "a batch was rebuilt");

    flow.target.set_topic_config(&topic, "retention.ms", Some("888888888"));
    flow.target.set_topic_config(&topic, "cleanup.policy", Some("compact"));
    for flow in [&flow, &back] {
        wait_for_problem(&tain, flow, "configs_differ", &[&topic, "retention.ms"]);
    }
    let retention = [flow.source, flow.target].map(|cluster| cluster.topic_configs(&topic)["retention.ms"].clone());
    assert_eq!(retention, ["777777777", "888888888"]);
    let checked = check(&tain);
    assert!(checked.contains(&format!("{topic} <-> {topic}")) && checked.contains("different values"), "{checked}");
}

#[test]
fn two_deployments_run_a_topic_both_ways_exactly_once_through_kills() {
    let flow = Flow::shared();
    let (topic, back) = (flow.topic("orders", PARTITIONS, &[]), reversed(&flow));
    let [there, home] = [&flow, &back]
        .map(|it| Tain.mirror(&same_name(it).with(it.target_key("exactly.once.source.support"), "enabled")));

    let total = write_on_both_sides_through_kills(&flow, &topic, [&there, &home]);

    assert!([flow.source, flow.target].iter().all(|it| it.batches(&topic, 0).iter().any(Batch::is_transactional)));

    // Copies of a topic that is gone are no echoes. They refill its successor, whose own records stay apart.
    flow.source.delete_topic(&topic);
    flow.source.wait_for_topic(&topic);
    flow.source.wait_for_records(&topic, total);
    for (cluster, side) in [(flow.source, "new-east"), (flow.target, "new-west")] {
        cluster.produce(&topic, records_of(side, 0..10));
    }
    [flow.source, flow.target].iter().for_each(|cluster| drop(cluster.wait_for_records(&topic, total + 20)));
    wait_until_at_rest(&[(&there, &flow), (&home, &back)], &topic);
    assert_eq!([flow.source, flow.target].map(|cluster| cluster.read(&topic).len()), [total + 20; 2]);
}

#[test]
fn a_mesh_of_three_is_left_out_until_it_copies_only_local_records() {
    let flow = Flow::shared();
    let (third, topic) = (unique("third"), flow.name("orders"));
    let clusters = [flow.source, flow.target, shared::c()];
    clusters.iter().for_each(|cluster| cluster.create_topic(&topic, PARTITIONS, &[]));
    let aliases = [&flow.source_alias, &flow.target_alias, &third];
    let flows = [(0, 1), (1, 0), (1, 2), (2, 1), (0, 2), (2, 0)].map(|(from, to)| Flow {
        source: clusters[from],
        target: clusters[to],
        source_alias: aliases[from].clone(),
        target_alias: aliases[to].clone(),
        prefix: flow.prefix.clone(),
    });
    let settings = same_name(&flow)
        .with("clusters", format!("{},{},{third}", flow.source_alias, flow.target_alias))
        .with(format!("{third}.bootstrap.servers"), shared::c().bootstrap())
        .with_all(flows.iter().map(|flow| (flow.key("enabled"), true)));

    let tain = Tain.mirror(&settings);
    tain.wait_for_log(&["WARN", &topic, "left out", "third cluster", "tain.copy=local"]);
    assert_eq!(tain.terminate(), 0);

    tain.rewrite_settings(&settings.with("tain.copy", "local"));
    tain.start_again();
    let applications = [0, 1, 2].map(|at| Application::start(clusters[at], &topic, ["east", "west", "north"][at]));
    let wait_until_flowing = || {
        for (application, cluster) in applications.iter().zip(clusters.iter().cycle().skip(1)) {
            application.wait_until_flowing(cluster, &topic);
        }
    };
    wait_until_flowing();
    tain.kill();
    tain.start_again();
    wait_until_flowing();

    let sent = applications.map(Application::stop);
    assert_each_holds_all(&clusters, &topic, &sent);
    wait_until_at_rest(&flows.each_ref().map(|flow| (&tain, flow)), &topic);
    let total = sent.iter().map(|(_, count)| (count + PARTITIONS) as i64).sum::<i64>();
    assert_eq!(clusters.map(|cluster| cluster.end_offsets(&topic).iter().sum::<i64>()), [total; 3]);
}

#[test]
fn after_a_failover_only_local_records_show_a_producer_left_behind() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", PARTITIONS, &[]);
    let worker = Tain.mirror(&both_ways(&flow));
    flow.source.produce(&topic, records_of("east", 0..PARTITIONS));
    flow.target.wait_for_records(&topic, PARTITIONS);
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    run(tain(&["failover", "--flow", &name, "--topics", &topic]).arg(worker.settings_file())).success();
    let [moved, stayed] = [0, 1].map(|partition| format!("partition {topic}-{partition}"));
    for subject in [&moved, &stayed] {
        wait_for_problem(&worker, &flow, "failed_over", &[subject]);
    }

    // Each local record follows a copy, so the look that finds it has found that copy too.
    wait_until("the producer to be reported", || {
        let copies = flow.source.end_offsets(&topic)[0];
        flow.target.produce(&topic, [Record::new("west").in_partition(0)]);
        wait_until("the copy", || flow.source.end_offsets(&topic)[0] > copies);
        flow.source.produce(&topic, [Record::new("east").in_partition(1)]);
        instances(&worker, &flow).iter().any(|it| it.to_string().contains("producer_left_behind"))
    });
    wait_for_problem(&worker, &flow, "producer_left_behind", &[&stayed]);
    wait_for_problem(&worker, &flow, "failed_over", &[&moved]);
}
