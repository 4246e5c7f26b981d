//! Which converters apply: those that a connector or mm2.properties names, and never a Connect worker's own.

use serde_json::json;

use crate::support::*;

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

fn records() -> [Record; 2] {
    [Record::new("hi").with_key("k").with_header("trace", Some(b"abc-0")), Record::new(b"\xff\0")]
}

#[test]
fn a_workers_converters_leave_the_bytes_alone_and_a_connectors_are_obeyed() {
    let flow = Flow::shared();
    let [plain, named, marked] = ["plain", "named", "marked"].map(|stem| flow.topic(stem, 1, &[]));
    flow.source.produce(&plain, [Record::default().with_key("tombstone")]);
    for topic in [&plain, &named, &marked] {
        flow.source.produce(topic, records());
    }
    // As in Kafka's sample file.
    let settings = (steady_worker_settings(flow.target).with("offset.flush.interval.ms", 200))
        .with_all(["key.converter", "value.converter"].map(|key| (key, JSON)))
        .with_all(["key.converter.schemas.enable", "value.converter.schemas.enable"].map(|key| (key, true)));
    let worker = Tain.worker(&settings);
    let connectors = [
        flow.source_connector(json!({ "topics": plain })),
        flow.source_connector(
            json!({ "topics": named, "value.converter": JSON, "value.converter.schemas.enable": "false" }),
        ),
        flow.source_connector(json!({
            "topics": marked,
            "transforms": "mark",
            "transforms.mark.type": "InsertHeader",
            "transforms.mark.header": "site",
            "transforms.mark.value.literal": "east",
        })),
    ];
    for (name, config) in connectors.iter().enumerate() {
        wait_until("the connector to be stored", || {
            worker.http().put(&format!("/connectors/{name}/config"), config).status < 300
        });
    }

    flow.assert_mirrored(&plain);
    let copy = &flow.target.wait_for_records(&flow.remote(&named), 2)[0];
    assert_eq!((copy.key_text(), copy.value_text()), ("k".into(), r#""aGk=""#.into()));
    assert_eq!(copy.headers, records()[0].headers);
    let expected = flow.source.read(&marked).into_iter().map(|record| record.with_header("site", Some(b"east")));
    assert_same_records(&Vec::from_iter(expected), &flow.target.wait_for_records(&flow.remote(&marked), 2));

    let file = scratch_file("connector.json", connectors[0].to_string());
    for options in [&[][..], &["--worker", worker.settings_file().to_str().unwrap()]] {
        let printed = run(tain(&["verify", "--timeout", "2m"]).arg(&file).args(options)).success();
        assert!(printed.contains(&format!("Other connectors copy {marked}, {named}")), "{printed}");
    }
    let checked = run(tain(&["check", "--offline"]).arg(&file)).success();
    assert!(!checked.contains("base64"), "{checked}");
}

#[test]
fn a_converter_that_mm2_properties_gives_to_the_targets_worker_is_obeyed() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, records());
    let settings = (flow.settings().with(flow.target_key("value.converter"), JSON))
        .with(flow.target_key("value.converter.schemas.enable"), false);
    let mirror = Tain.mirror(&settings);

    assert_eq!(flow.target.wait_for_records(&flow.remote(&topic), 2)[0].value_text(), r#""aGk=""#);
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    run(tain(&["verify", "--timeout", "2m", "--flow", &name]).arg(mirror.settings_file())).success();
}
