//! The `kafka` crate's admin calls against the newest and the oldest broker, judged by librdkafka.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rdkafka::consumer::Consumer;
use tain_kafka::admin::{Commit, ConfigSource, NewTopic, OffsetAt};
use tain_kafka::settings::Isolation::{ReadCommitted, ReadUncommitted};
use tain_kafka::{Client, ClientSettings, Error, ErrorCode, TopicPartition};
use tokio::runtime::{Builder, Runtime};

use crate::support::*;

pub fn client(cluster: &Cluster) -> Client {
    let settings = BTreeMap::from([("bootstrap.servers".into(), cluster.bootstrap())]);
    Client::new("test", ClientSettings::parse(&settings).unwrap())
}

/// Runs a call to its end. Connections live on in the runtime.
pub fn wait<T>(call: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
    RUNTIME.block_on(call)
}

fn on_both_ends_of_the_range(test: impl Fn(&Cluster, Client)) {
    for cluster in [shared::a(), shared::v2_7()] {
        test(cluster, client(cluster));
    }
}

fn code<T>(outcome: &Result<T, Error>) -> Option<ErrorCode> {
    outcome.as_ref().err().and_then(Error::code)
}

fn new_topic(stem: &str, replication_factor: i16, factor_is_default: bool) -> NewTopic {
    let configs = BTreeMap::from([("retention.ms".into(), "12345678".into())]);
    let (name, fallbacks) = (unique(stem).into(), BTreeMap::new());
    NewTopic { name, partitions: 2, replication_factor, factor_is_default, configs, fallbacks }
}

#[test]
#[ignore = "--compat"]
fn each_topic_is_created_or_refused_by_itself() {
    on_both_ends_of_the_range(|cluster, client| {
        let topics = [new_topic("plain", -1, false), new_topic("narrowed", 3, true), new_topic("wide", 3, false)];
        let outcomes = wait(client.create_topics(&topics));
        let codes = topics.each_ref().map(|topic| code(&outcomes[&topic.name]));
        assert_eq!(codes, [None, None, Some(ErrorCode::INVALID_REPLICATION_FACTOR)]);
        cluster.wait_for_topic(&topics[1].name);

        let internal = new_topic("internal", 3, true);
        assert_eq!([wait(client.ensure_topic(&internal)), wait(client.ensure_topic(&internal))], [Ok(true), Ok(false)]);
        let grown = wait(client.create_partitions(&BTreeMap::from([(internal.name.clone(), 5)])));
        assert_eq!(grown[&internal.name], Ok(()));
        wait_for_eq("the new partitions", 5, || cluster.partition_count(&internal.name));
    });
}

#[test]
#[ignore = "--compat"]
fn configs_change_one_at_a_time() {
    on_both_ends_of_the_range(|cluster, client| {
        let [topic, missing] = ["configured", "missing"].map(|stem| Arc::<str>::from(unique(stem)));
        cluster.create_topic(&topic, 1, &[("retention.ms", "1000000"), ("segment.ms", "2000000")]);
        let changes =
            BTreeMap::from([("retention.ms".into(), None), ("cleanup.policy".into(), Some("compact".into()))]);
        assert_eq!(wait(client.alter_topic_configs(&BTreeMap::from([(topic.clone(), changes)])))[&topic], Ok(()));
        let expected =
            [("cleanup.policy", "compact"), ("segment.ms", "2000000")].map(|(key, value)| (key.into(), value.into()));
        wait_for_eq("the changed configs", BTreeMap::from(expected), || cluster.topic_configs(&topic));

        let described = wait(client.describe_topic_configs(&[topic.clone(), missing.clone()]));
        let configs = described[&topic].as_ref().unwrap();
        assert_eq!(configs["cleanup.policy"].value.as_deref(), Some("compact"));
        assert_eq!(
            ["segment.ms", "flush.ms"].map(|key| configs[key].source),
            [ConfigSource::Topic, ConfigSource::Default]
        );
        assert_eq!(code(&described[&missing]), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    });
}

#[test]
#[ignore = "--compat"]
fn an_open_transaction_holds_the_stable_offset_and_is_named() {
    on_both_ends_of_the_range(|cluster, client| {
        let (topic, id) = (unique("open"), unique("transaction"));
        cluster.create_topic(&topic, 1, &[]);
        cluster.produce(&topic, [1000, 2000, 3000].map(|time| Record::new("plain").with_timestamp(time)));
        let producer = cluster.producer(&[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
        producer.begin();
        producer.send(&topic, [Record::new("open").with_timestamp(4000)]);

        let partitions = [0, 1].map(|partition| TopicPartition::new(&*topic, partition));
        let offset = |at, isolation| {
            let listed = wait(client.list_offsets(&partitions, at, isolation));
            assert_eq!(code(&listed[&partitions[1]]), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
            listed[&partitions[0]].as_ref().unwrap().offset
        };
        assert_eq!([ReadCommitted, ReadUncommitted].map(|isolation| offset(OffsetAt::Latest, isolation)), [3, 4]);
        let times = [OffsetAt::Earliest, OffsetAt::Time(1500), OffsetAt::Time(9000)];
        assert_eq!(times.map(|at| offset(at, ReadUncommitted)), [0, 1, -1]);
        let (first, second) = (wait(client.init_producer_id()).unwrap(), wait(client.init_producer_id()).unwrap());
        assert_ne!(first.0, second.0);

        let producers = wait(client.describe_producers(&partitions[..1])).remove(&partitions[0]).unwrap();
        if cluster.version() == Version::V2_7 {
            return assert!(matches!(producers, Err(Error::Unsupported { .. })));
        }
        let open = producers.unwrap().into_iter().find(|state| state.transaction_start == Some(3)).unwrap();
        assert_eq!(
            wait(client.list_transactions(&[open.producer_id])),
            Ok(BTreeMap::from([(open.producer_id, id.clone())]))
        );
        assert_eq!(wait(client.init_transactional_producer(&id)).unwrap().0, open.producer_id);
        wait_for_eq("the transaction to be aborted", 5, || offset(OffsetAt::Latest, ReadCommitted));
    });
}

#[test]
#[ignore = "--compat"]
fn an_idle_group_takes_commits_and_a_live_one_does_not() {
    on_both_ends_of_the_range(|cluster, client| {
        let protocols = if cluster.version() == Version::V2_7 { &["classic"][..] } else { &["classic", "consumer"] };
        protocols.iter().for_each(|protocol| commit_beside_a_member(cluster, &client, protocol));
    });
}

fn commit_beside_a_member(cluster: &Cluster, client: &Client, protocol: &str) {
    let topic = unique("grouped");
    let groups @ [idle, live, unknown] = &["idle", "live", "unknown"].map(unique);
    cluster.create_topic(&topic, 1, &[]);
    let member = cluster.consumer(live, &[("group.protocol", protocol)]);
    member.subscribe(&[&topic]).unwrap();
    wait_until("the member to join", || {
        member.poll(std::time::Duration::ZERO);
        member.assignment().unwrap().count() == 1
    });

    let partition = TopicPartition::new(&*topic, 0);
    let commits =
        BTreeMap::from([(partition.clone(), Commit { offset: 7, metadata: "note".into(), leader_epoch: -1 })]);
    let committed =
        wait(client.commit_group_offsets(&[idle, live].map(|group| (group.clone(), commits.clone())).into()));
    assert_eq!(committed[idle], Ok(BTreeMap::from([(partition, Ok(()))])));
    assert_eq!(code(&committed[live]), Some(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(cluster.committed(idle, &topic), [Some(7)]);

    let fetched = wait(client.fetch_group_offsets(groups));
    assert_eq!([&fetched[idle], &fetched[unknown]], [&Ok(commits), &Ok(BTreeMap::new())]);
    let described = wait(client.describe_groups(groups));
    let group = |name| described[name].as_ref().unwrap();
    assert_eq!([&group(idle).state, &group(unknown).state], ["Empty", "Dead"]);
    let members: Vec<_> = group(live).members.iter().map(|member| (&*member.client_id, &*member.host)).collect();
    assert_eq!(members, [("rig", "127.0.0.1")]);
    assert_eq!(wait(client.list_groups()).unwrap().groups[live].protocol_type, "consumer");
}

#[test]
#[ignore = "--compat"]
fn a_cluster_without_an_authorizer_says_so() {
    on_both_ends_of_the_range(|_, client| {
        assert_eq!(code(&wait(client.describe_acls())), Some(ErrorCode::SECURITY_DISABLED));
    });
}

#[test]
fn a_broker_that_has_not_heard_of_a_topic_does_not_make_it_absent() {
    let cluster = Cluster::builder().brokers(2).one_controller().start();
    let topic = unique("state");
    cluster.broker(1).freeze();
    wait_for_eq("the frozen broker to be fenced", [0], || cluster.live_brokers());
    cluster.create_topic_with_replicas(&topic, 1, 1, &[]);
    let mut follower = tain_kafka::LogFollower::new(client(&cluster), TopicPartition::new(&*topic, 0));
    let mut is_absent =
        || wait(follower.next(Duration::ZERO)).map(|news| matches!(news, tain_kafka::LogNews::Absent(_)));
    assert!(!eventually("the topic to be read", &mut is_absent));

    // With the controller dead, the other broker never learns of the topic.
    cluster.broker(0).kill();
    cluster.broker(1).thaw();
    let stale = client(&cluster);
    assert!(!eventually("its answer", || wait(stale.metadata(None))).topics.contains_key(&*topic));

    assert_eq!([(); 3].map(|()| is_absent().ok()), [None; 3]);
}
