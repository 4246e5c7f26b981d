//! Ordinary logs arrive unchanged.

use super::*;

/// What Java's snappy stream starts with. librdkafka writes one bare block instead.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

#[test]
fn the_four_line_file_mirrors_every_topic() {
    let [source, target] = Cluster::start_two(Cluster::builder);
    source.create_topic("orders", 3, &[]);
    source.produce("orders", numbered(0..300, 3));
    let (src, dst) = (source.bootstrap(), target.bootstrap());
    let text =
        format!("clusters=src,dst\nsrc.bootstrap.servers={src}\ndst.bootstrap.servers={dst}\nsrc->dst.enabled=true\n");
    let file = scratch_file("mm2.properties", text);

    let mirror = Process::start("tain", tain(&["mirror", file.to_str().unwrap()]));

    assert_same_records(&source.read("orders"), &target.wait_for_records("src.orders", 300));
    source.produce("orders", numbered(300..330, 3));
    assert_same_records(&source.read("orders"), &target.wait_for_records("src.orders", 330));
    mirror.wait_for_log(&["src.orders"]);
    assert_eq!(mirror.terminate(), 0);
    for cluster in ["src", "dst"] {
        assert_eq!(mirror.log_lines(&["WARN", &format!("{cluster} has fewer than")]).len(), 1);
    }
}

#[test]
fn librdkafkas_batches_arrive_unchanged_under_every_codec() {
    let flow = Flow::shared();
    let topics = topics_of_every_codec(&flow);

    let _tain = Tain.mirror(&flow.settings());

    for (codec, topic) in topics {
        let copies = flow.assert_mirrored(&topic);
        assert!(awkward_records().iter().zip(&copies).all(|(sent, copy)| {
            (&sent.key, &sent.value, &sent.headers) == (&copy.key, &copy.value, &copy.headers)
        }));
        assert_forwarded(&flow, &topic, 1);
        let batches = flow.target.batches(&flow.remote(&topic), 1);
        assert_all_use(codec, &batches);
        assert!(!batches[0].payload().starts_with(XERIAL_MAGIC));
    }
}

#[test]
#[ignore = "--compat"]
fn javas_batches_arrive_unchanged_under_every_codec() {
    let flow = Flow::shared();
    let topics = Codec::ALL.map(|codec| flow.topic(codec.name(), 2, &[]));
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/ProduceEveryCodec.java");
    Jars::Kafka(Version::V4_3).run(program, &[&flow.source.bootstrap(), &flow.prefix]).success();

    let _tain = Tain.mirror(&flow.settings());

    for (codec, topic) in Codec::ALL.into_iter().zip(topics) {
        let copies = flow.assert_mirrored(&topic);
        assert_eq!(copies[0].timestamp, Some(0));
        assert_forwarded(&flow, &topic, 1);
        let forwarded = flow.target.batches(&flow.remote(&topic), 1);
        assert_eq!(forwarded[0].payload().starts_with(XERIAL_MAGIC), codec == Codec::Snappy);
        // Partition 0 has small batches, so Tain had to open Java's framing of each codec.
        let merged = copied_batches(&flow, &topic);
        assert!(merged.len() < flow.source.batches(&topic, 0).len(), "{merged:?}");
        assert_all_use(codec, &merged);
    }
}
