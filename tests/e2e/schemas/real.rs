//! Apicurio Registry, and Confluent's serializers for Python.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::commands::check;
use super::*;
use crate::operator::Operator;
use crate::support::registry::{Apicurio, avro, segment};

const FORMATS: [&str; 3] = ["avro", "json", "protobuf"];

fn application(arguments: [&str; 4]) -> Command {
    let clients = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients");
    // A download takes as long as it takes, so this one child has no deadline.
    let installed = Command::new(clients.join("install.sh")).arg("serializers").output().expect("run install.sh");
    assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
    let mut python = Command::new(String::from_utf8_lossy(&installed.stdout).trim_end());
    python.arg("-B").arg(clients.join("serializers.py")).args(arguments).env("no_proxy", "*");
    python
}

#[test]
#[ignore = "--compat"]
fn an_unchanged_consumer_decodes_every_record_once_the_source_and_its_registry_are_dead() {
    let (cluster, source, target) = (Cluster::builder().start(), Apicurio::start(), SchemaRegistry::start());
    let flow = Flow::between(&cluster, shared::b());
    let topics = FORMATS.map(|format| flow.topic(format, 1, &[]));
    let settings = with_registries(&flow, [&source.url, &target.url]).with("tain.schemas.interval.seconds", 600);
    let _tain = Tain.mirror(&settings);
    let producer =
        Process::start("producer", application(["produce", &cluster.bootstrap(), &source.url, &flow.prefix]));

    // Whenever a record is seen on the target, its schema must be there already.
    let has_four_schemas = |topic: &str, records: &[Record]| {
        producer.assert_running();
        let id = |record: &Record| i32::from_be_bytes(record.value.as_ref().unwrap()[1..5].try_into().unwrap());
        let ids = std::collections::BTreeSet::from_iter(records.iter().map(id));
        assert!(
            ids.iter().all(|id| target.resolve((*id).into(), &format!("{topic}-value")).is_some()),
            "{topic}: {ids:?}"
        );
        ids.len() >= 4
    };
    std::thread::scope(|scope| {
        for copy in topics.iter().map(|topic| flow.remote(topic)) {
            let (cluster, has_four_schemas) = (flow.target, &has_four_schemas);
            scope.spawn(move || cluster.read_until(&copy, "four schemas", |records| has_four_schemas(&copy, records)));
        }
    });
    cluster.broker(0).kill();
    source.process.kill();
    producer.kill();
    let printed = Operator::new(&flow, &settings).run("failover", &[]).stdout;
    assert!(printed.contains("can now register schemas") && !printed.contains("NOT WRITABLE"), "{printed}");

    let decoded =
        run(&application(["consume", &flow.target.bootstrap(), &target.url, &flow.remote(&flow.prefix)])).success();
    let decoded: Value = serde_json::from_str(&decoded).unwrap();
    for copy in topics.map(|topic| flow.remote(&topic)) {
        let order = |number: usize| {
            let mut order = json!({"number": number, "place": {"city": "Zürich"}});
            (0..(number - 1) / 10).for_each(|extra| order[format!("extra{extra}")] = "x".into());
            order
        };
        assert_eq!(decoded[&copy], Value::from_iter((1..=flow.target.read(&copy).len()).map(order)), "{copy}");
    }
}

#[test]
#[ignore = "--compat"]
fn apicurio_is_followed_as_a_source_and_refused_as_a_target() {
    let (sites, apicurio) = (Sites::new(), Apicurio::start());
    let Sites { flow, source, target } = &sites;
    let (topic, id) = sites.topic("orders", 1);
    flow.source.produce(&topic, [framed(id)]);
    let settings = with_registries(flow, [&source.url, &apicurio.url]);
    let output = check(&settings, &[]);
    assert!(output.code == 1 && output.stdout.contains("cannot keep ids: it has no IMPORT mode"), "{}", output.stdout);
    let tain = Tain.mirror(&settings);
    wait_for_problem(&tain, &["no_schema_import"]);
    assert_eq!(apicurio.http().get("/subjects?deleted=true").json(), json!([]));
    assert_eq!(tain.terminate(), 0);

    let path = |subject: &str| format!("/subjects/{}", segment(subject));
    let register = |subject: &str, body: &Value| {
        apicurio.http().post(&format!("{}/versions", path(subject)), body).expect(200)["id"].as_i64().unwrap()
    };
    let (subject, spaced) = (format!("{topic}-value"), json!({"schema": r#"{ "type" : "string" }"#}));
    register(&subject, &spaced);
    register("a/b:é", &avro("Gone"));
    apicurio.http().delete(&path("a/b:é")).expect(200);
    tain.rewrite_settings(
        &with_registries(flow, [&apicurio.url, &target.url]).with("tain.schemas.interval.seconds", 600),
    );
    tain.start_again();
    flow.assert_mirrored(&topic);

    // Each known schema that is registered again makes Apicurio skip an id.
    register("unmirrored-value", &spaced);
    let id = register(&subject, &avro("Next"));
    flow.source.produce(&topic, [framed(id)]);
    flow.assert_mirrored(&topic);
    let copy = sites.copy(&topic);
    assert_eq!(target.resolve(id, &copy), Some(avro("Next")));
    wait_for_eq(
        "the versions",
        ["a/b:é 1 2 deleted".to_owned(), format!("{copy} 1 1"), format!("{copy} 2 4")],
        || target.versions(),
    );
    apicurio.http().put("/config", &json!({"compatibility": "FULL"})).expect(200);
    tain.rewrite_settings(&with_registries(flow, [&apicurio.url, &target.url]));
    tain.signal(Signal::HUP);
    let inherited = Some(json!({"compatibilityLevel": "FULL"}));
    wait_for_eq("the level that the subject inherits", inherited, || target.http().poll(&format!("/config/{copy}")));
    // The target has its own spelling of the first version, which a command knows nothing of.
    wait_for_eq("a clean comparison", 0, || {
        Operator::new(flow, &with_registries(flow, [&apicurio.url, &target.url])).run("verify", &[]).code
    });
}
