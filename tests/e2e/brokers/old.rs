//! Kafka from 1.0 on, on either side.

use super::*;
use crate::recovery::named;

fn assert_mirrors_between(source: &Cluster, target: &Cluster, notes: &[&str]) {
    let flow = Flow::between(source, target);
    assert_all_say(&assert_mirrors(&flow, &settings_of(&flow), true), notes);
}

#[test]
#[ignore = "--compat"]
fn from_and_to_1_0() {
    assert_mirrors_between(
        shared::v1_0(),
        shared::b(),
        &["has no topic ids", "has no leader epochs", "has no fetch sessions"],
    );
    assert_mirrors_between(
        shared::a(),
        shared::v1_0(),
        &["has no leader epochs", "does not take zstd", "configs at once"],
    );
}

#[test]
#[ignore = "--compat"]
fn from_and_to_2_1() {
    assert_mirrors_between(shared::v2_1(), shared::b(), &["has no topic ids"]);
    assert_mirrors_between(shared::a(), shared::v2_1(), &["has no topic ids", "configs at once"]);
}

#[test]
#[ignore = "--compat"]
fn from_and_to_2_4() {
    assert_mirrors_between(shared::v2_4(), shared::b(), &["has no topic ids"]);
    assert_mirrors_between(shared::a(), shared::v2_4(), &["has no topic ids"]);
}

#[test]
#[ignore = "--compat"]
fn exactly_once_works_on_1_0_and_a_restore_is_refused() {
    let flow = Flow::between(shared::v1_0(), shared::v1_0());
    let (topic, group) = (shifted_topic(&flow, "orders", 2), flow.name("billing"));
    let (copy, settings) =
        (flow.remote(&topic), brisk(&flow).with(flow.target_key("exactly.once.source.support"), "enabled"));
    let (traffic, worker) = (Traffic::start(flow.source, &topic), Tain.mirror(&settings));
    traffic.wait_until_flowing(flow.target, &copy);
    worker.kill();
    worker.start_again();
    traffic.wait_until_flowing(flow.target, &copy);
    let (copied, operator) = (traffic.stop().count, Operator::new(&flow, &settings));
    flow.source.commit(&group, &topic, &[(0, SHIFT), (1, SHIFT)]);

    operator.json("failover", &["--drain"], 0);
    flow.target.produce(&copy, numbered(copied..copied + 10, 2));
    operator.says("failback", &["--restore"], 2, &["without topic ids"]);
    operator.json("failback", &["--no-restore"], 0);

    Sent { count: copied + 10, partitions: 2 }.assert_copied_exactly(flow.target, &copy);
    operator.verify_clean();
}

#[test]
#[ignore = "--compat"]
fn a_lost_tail_is_found_on_either_side_though_no_request_asks_for_an_epoch() {
    for version in [Version::V1_0, Version::V2_1] {
        // A lone broker of 2.1 comes back from a crash with no election.
        let old = Cluster::builder().version(version).brokers(2).start();
        let (outward, inward) = (Flow::between(&old, shared::b()), Flow::between(shared::a(), &old));
        let [leaving, arriving] = [&outward, &inward].map(|flow| {
            let topic = flow.name("orders");
            flow.source.create_topic_with_replicas(&topic, 1, 1, &[]);
            flow.source.produce(&topic, named("kept", 3));
            let worker = Tain.mirror(&flow.settings());
            flow.assert_mirrored(&topic);
            flow.source.produce(&topic, named("lost", 3));
            flow.assert_mirrored(&topic);
            assert_eq!(worker.terminate(), 0);
            (topic, worker)
        });
        let copy = inward.remote(&arriving.0);
        let mut cuts = vec![(&*leaving.0, 3), (&*copy, 3)];
        // A broker that died as the controller leads in its old epoch for a moment, and records of that show no loss.
        wait_until("the lost offsets to be refilled in a new epoch", || {
            old.crash_and_cut(&cuts);
            cuts.truncate(1);
            old.produce(&leaving.0, named("new", 5));
            let batches = old.batches(&leaving.0, 0);
            batches.iter().all(|it| (it.base_offset() < 3) == (it.leader_epoch() == batches[0].leader_epoch()))
        });
        inward.source.produce(&arriving.0, named("new", 5));
        [&leaving.1, &arriving.1].iter().for_each(|worker| worker.start_again());

        for (flow, topic) in [(&outward, &leaving.0), (&inward, &arriving.0)] {
            let copies =
                flow.target.read_until(&flow.remote(topic), "new4", |it| it.iter().any(|it| it.value_text() == "new4"));
            let copies = Vec::from_iter(copies.iter().map(Record::value_text)).join(" ");
            assert_eq!(copies, "kept0 kept1 kept2 lost0 lost1 lost2 new0 new1 new2 new3 new4", "{version}");
        }
    }
}

#[test]
#[ignore = "--compat"]
fn a_topic_with_no_id_is_copied_afresh_when_it_or_its_idle_copy_is_made_again() {
    let flow = Flow::between(shared::v1_0(), shared::v1_0());
    let [remade, emptied] = ["remade", "emptied"].map(|stem| flow.topic(stem, 1, &[]));
    [&remade, &emptied].iter().for_each(|topic| flow.source.produce(topic, named("old", 5)));
    let worker = Tain.mirror(&brisk(&flow));
    [&remade, &emptied].iter().for_each(|topic| drop(flow.assert_mirrored(topic)));
    Operator::new(&flow, &brisk(&flow)).verify_clean();

    flow.target.delete_topics(&[&flow.remote(&emptied)]);
    flow.source.delete_topic(&remade);
    let is_noted = || flow.target.read(&map_topic(&flow)).iter().any(|it| it.value_text().contains("is_new_topic"));
    wait_until("the deletion to be noted", is_noted);
    worker.wait_for_log(&[&emptied, "copying again"]);
    flow.assert_mirrored(&emptied);
    assert_eq!(worker.terminate(), 0);
    flow.source.create_topic(&remade, 1, &[]);
    flow.source.produce(&remade, named("new", 8));
    worker.start_again();

    let copies = flow.target.wait_for_records(&flow.remote(&remade), 13);
    let values = |records: &[Record]| Vec::from_iter(records.iter().map(Record::value_text));
    assert_eq!(values(&copies), values(&[named("old", 5), named("new", 8)].concat()));
}

#[test]
fn a_broker_that_is_too_old_is_refused_with_its_version() {
    let flow = Flow::shared();
    let proxy = Proxy::to_cluster(flow.source);
    proxy.cap_versions(&[(ApiKey::Fetch, Some(3)), (ApiKey::Produce, Some(2)), (ApiKey::Metadata, Some(2))]);
    let settings = flow.settings().with(flow.source_key("bootstrap.servers"), proxy.bootstrap());

    let checked = run(tain(&["check"]).arg(scratch_file("mm2.properties", settings.to_string())));

    assert_eq!(checked.code, 1);
    assert_all_say(&[checked.stdout], &["Kafka 0.10", "1.0"]);
    Tain.mirror(&settings).wait_for_log(&["WARN", "Kafka 0.10", "1.0"]);
}

#[test]
fn a_target_that_refuses_a_raised_epoch_gets_a_new_producer_id_and_one_with_no_ids_gets_none() {
    for has_producer_ids in [true, false] {
        let flow = Flow::shared();
        let (topic, proxy) = (flow.topic("orders", 1, &[]), Proxy::to_cluster(flow.target));
        let refusals = proxy.refuse_batches(ResponseError::InvalidProducerEpoch, |batch| batch.producer_epoch() > 0);
        if !has_producer_ids {
            proxy.cap_versions(&[(ApiKey::InitProducerId, None)]);
        }
        let (traffic, copy) = (Traffic::start(flow.source, &topic), flow.remote(&topic));
        let worker = Tain.mirror(&brisk(&flow).with(flow.target_key("bootstrap.servers"), proxy.bootstrap()));
        traffic.wait_until_flowing(flow.target, &copy);
        assert_eq!(worker.terminate(), 0);
        worker.start_again();
        traffic.wait_until_flowing(flow.target, &copy);

        traffic.stop().assert_copied_exactly(flow.target, &copy);
        assert_eq!(refusals.count() > 0, has_producer_ids);
        if !has_producer_ids {
            wait_for_status(&worker, "has no idempotent writes");
        }
    }
}
