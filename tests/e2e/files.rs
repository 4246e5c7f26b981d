//! Settings files: how they are read and layered, how they are refused, and `tain check`.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// Nothing connects to these addresses.
const BASE: &str =
    "clusters=A,B\nA.bootstrap.servers=127.0.0.1:1\nB.bootstrap.servers=127.0.0.1:2\nA->B.enabled=true\n";
const WORKER: &str = "bootstrap.servers=127.0.0.1:1\ngroup.id=g\nconfig.storage.topic=c\noffset.storage.topic=o
status.storage.topic=s\nkey.converter=JsonConverter\nvalue.converter=JsonConverter\n";
const PLAIN_LOGIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

/// Every rule of the layering, on keys whose values say where they were written.
const LAYERED: &str = r"
clusters : east, west,hub
bootstrap.servers = top:1
east.bootstrap.servers = east:1,\
                         east:2
hub.consumer.bootstrap.servers hub-consumer:1
ssl.protocol=TLSv1.2
west.ssl.protocol=TLSv1.3
west.admin.ssl.provider=west-admin
east.consumer.isolation.level=read_committed
hub.producer.compression.type=lz4
hub.group.id=hub-group
hub.offset.flush.interval.ms=7
hub.offset.storage.partitions=3
hub.replication.factor=4
hub.administrator=hub
offset.storage.partitions=2
offset.flush.interval.ms=8
task.shutdown.graceful.timeout.ms=9
worker.sync.timeout.ms=10
producer.linger.ms=11
consumer.poll.timeout.ms=12
use.defaults.from=source
tasks.max=13
topics=top\\..*, a\.b, caf\u00e9
key.converter.schemas.enable=false
replication.policy.separator=_
replication.policy.custom=top
emit.heartbeats.enabled=false
hub->east.emit.heartbeats.enabled=true
east->hub.enabled=true
east->hub.topics=flow
east->hub.source.cluster.alias=e
east->hub.producer.override.acks=1
west->hub.enabled=TRUE
west->hub.made.up=flow
nowhere->hub.enabled=true
";

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The exit status and the JSON of `tain check`.
pub fn check(name: &str, contents: impl AsRef<[u8]>, options: &[&str]) -> (i32, Value) {
    let output = run(tain(&["check", "--json", text(&scratch_file(name, contents))]).args(options));
    (output.code, serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON: {}", output.stderr)))
}

fn check_offline(contents: impl AsRef<[u8]>) -> (i32, Value) {
    check("mm2.properties", contents, &["--offline"])
}

/// Each finding as `level line key: message`.
pub fn findings(report: &Value) -> Vec<String> {
    let line = |found: &Value| {
        let [level, key, message] = ["level", "key", "message"].map(|field| found[field].as_str().unwrap_or("-"));
        format!("{level} {} {key}: {message}", found["line"])
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub fn assert_found(report: &Value, parts: &[&str]) {
    let findings = findings(report);
    assert!(findings.iter().any(|found| parts.iter().all(|part| found.contains(part))), "{parts:?} in {findings:#?}");
}

#[test]
fn bad_input_exits_2_with_file_line_and_key() {
    let cases: [(&str, &[&str], &str); 10] = [
        (r"path=C:\users", &[], ":5: path: \\u is not followed"),
        ("", &["--clusters", "C"], ":1: clusters: --clusters names C"),
        ("clusters=A,B,C", &[], ":5: C.bootstrap.servers: must be set"),
        ("A->B.topics=orders,*", &[], ":5: A->B.topics: invalid value"),
        ("\ngroups.blacklist=(", &[], ":6: groups.blacklist: invalid value"),
        ("A.consumer.isolation.level=all", &[], ":5: A.consumer.isolation.level: invalid value"),
        ("B.offset.flush.interval.ms=1 day", &[], ":5: B.offset.flush.interval.ms: invalid value"),
        ("B.tain.read.only=true", &[], ":4: A->B.enabled: this flow would write to B"),
        ("replication.policy.class=x.MyPolicy", &[], ":5: replication.policy.class: invalid value \"x.MyPolicy\""),
        ("tasks.max=4 # four", &[], ":5: tasks.max: an inline comment"),
    ];
    for (line, options, expected) in cases {
        let file = scratch_file("mm2.properties", format!("{BASE}{line}"));
        let output = run(tain(&["mirror", text(&file)]).args(options));
        assert!(output.stderr.contains(&format!("{}{expected}", file.display())), "{line}: {}", output.stderr);
        assert_eq!(output.code, 2, "{line}");
    }
    let worker = scratch_file("worker.properties", format!("{WORKER}producer.acks=some"));
    for (command, path, expected) in [
        ("worker", text(&worker), ":8: producer.acks: invalid value"),
        ("mirror", "/no/such/file", ": cannot read"),
        ("check", "/dev/zero", ": cannot read the file: it is larger than"),
    ] {
        let Output { code, stdout, stderr } = run(&tain(&[command, path]));
        assert!(
            code == 2 && [&stdout, &stderr].iter().any(|out| out.contains(&format!("{path}{expected}"))),
            "{stderr}"
        );
    }
}

#[test]
#[ignore = "--compat"]
fn files_are_layered_as_java_layers_them() {
    let files =
        [LAYERED, BASE, &BASE.replace("A->B.enabled", "enabled")].map(|text| scratch_file("mm2.properties", text));
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/LayerFiles.java");
    let java = Jars::Kafka(Version::V4_3).run(program, &files.each_ref().map(|file| text(file))).success();
    let sorted = |flows: &Value| {
        let mut flows = flows.as_array().unwrap().clone();
        flows.sort_by_key(|flow| format!("{}{}", flow["source"], flow["target"]));
        flows
    };

    assert_eq!(java.lines().count(), files.len());
    for (file, java) in files.iter().zip(java.lines()) {
        let (code, report) = check_offline(std::fs::read(file).unwrap());
        assert_eq!(sorted(&report["flows"]), sorted(&serde_json::from_str(java).unwrap()));
        assert_eq!(code, 0, "{:#?}", findings(&report));
    }
}

#[test]
fn a_file_saved_another_way_means_the_same() {
    let plain = format!("{BASE}groups=café,billing\n");
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let ways = [
        plain.replace('\n', "\r\n").into_bytes(),
        plain.replace('\n', " \t\n").replace('=', " : ").into_bytes(),
        plain.replace('=', " ").replace(',', ",\\\n    ").into_bytes(),
        format!("\u{FEFF}{plain}").into_bytes(),
        plain.chars().map(|latin| latin as u8).collect(),
        utf16(format!("\u{FEFF}{plain}").replace('\n', "\r\n")),
    ];
    let expected = check_offline(&plain);
    assert_eq!((expected.0, &expected.1["flows"][0]["connector"]["groups"]), (0, &json!("café,billing")));
    for way in ways {
        assert_eq!(check_offline(&way), expected, "{}", way.escape_ascii());
    }
}

#[test]
fn check_names_the_likely_key_in_each_kind_of_file() {
    let (code, mirror) = check_offline(format!(
        "{BASE}offset.max.lag=1\nsync.topic.acls=false\nA->B.producer.acks=1\ntopics.blacklist=x\nB.session.timeout.ms=9000"
    ));
    assert_found(&mirror, &["warning 5 offset.max.lag:", "mean offset.lag.max?"]);
    assert_found(&mirror, &["warning 6 sync.topic.acls:", "mean sync.topic.acls.enabled?"]);
    assert_found(&mirror, &["warning 7 A->B.producer.acks:", "mean B.producer.acks?"]);
    assert_found(&mirror, &["warning 8 topics.blacklist:", "topics.exclude"]);
    assert_eq!((code, findings(&mirror).len()), (0, 4));

    let (code, half_secured) = check_offline(format!("{BASE}A.security.protocol=SASL_SSL\nB.sasl.jaas.config=x"));
    assert_found(&half_secured, &["error null A.sasl.mechanism:", "Kerberos"]);
    assert_found(&half_secured, &["warning 6 B.sasl.jaas.config:", "B.security.protocol has no SASL"]);
    assert_eq!((code, findings(&half_secured).len()), (2, 2));

    let (code, worker) = check_offline(format!("{WORKER}plugin.path=/x\ncompression.type=lz4"));
    assert_found(&worker, &["warning 8 plugin.path:", "accepted and ignored"]);
    assert_found(&worker, &["warning 9 compression.type:", "mean producer.compression.type?"]);
    assert_eq!((code, &worker["worker"]["group.id"]), (0, &json!("g")));

    let connector = r#"{"name": "m", "config": {"connector.class": "MirrorSource", "source.cluster.alias": "A",
        "source.cluster.bootstrap.servers": "127.0.0.1:1", "tasks.max": 0,
        "source.cluster.fetch.max.bytes": 9}}"#;
    let (code, connector) = check("m.json", connector, &["--offline"]);
    assert_found(&connector, &["error 2 tasks.max:", "at least 1"]);
    assert_found(&connector, &["error null target.cluster.bootstrap.servers: must be set"]);
    assert_found(&connector, &["warning 3", "mean source.consumer.fetch.max.bytes?"]);
    assert_eq!(code, 2);
}

#[test]
fn check_shows_no_secret_and_still_prints_the_flows_of_a_file_that_cannot_run() {
    let secrets = scratch_file("secrets.properties", "value=hunter2");
    let file = format!(
        "{BASE}config.providers=f\nconfig.providers.f.class=org.apache.kafka.common.config.provider.FileConfigProvider
        B.client.id=${{f:{0}:value}}\nA->B.tasks.max=${{f:{0}:value}}
        A.security.protocol=SASL_SSL\nA.sasl.mechanism=PLAIN
        A.sasl.jaas.config={PLAIN_LOGIN} username=\"u\" password=\"hunter2\";
        A.ssl.truststore.location=/no/such/store\nA.ssl.truststore.password=hunter2 # comment\nhunter2
        A.producer.bootstrap.servers=${{f:{0}:value}}
        A.sasl.oauthbearer.token.endpoint.url=https://me:hunter2@127.0.0.1:1/token
        B.sasl.oauthbearer.token.endpoint.url=https://127.0.0.1:1/token?key=hunter2",
        secrets.display()
    );

    let (code, report) = check_offline(&file);
    let printed = run(&tain(&["check", text(&scratch_file("mm2.properties", &file))]));

    assert_found(&report, &["error 8 A->B.tasks.max:"]);
    assert_found(&report, &["error 15 A.producer.bootstrap.servers:"]);
    assert_found(&report, &["error 12 A.ssl.truststore.location:", "/no/such/store"]);
    assert_eq!((code, &report["flows"][0]["worker"]["client.id"]), (2, &json!("[hidden]")));
    assert!(printed.stdout.contains("source.cluster.sasl.jaas.config = [hidden]"), "{}", printed.stdout);
    let everything = format!("{report}{}{}", printed.stdout, printed.stderr);
    assert!(!everything.contains("hunter2"), "{everything}");
}

#[test]
fn check_shows_no_stray_line_of_any_kind_of_file() {
    let stray = "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nhunter2+/\nhunter2==\nhunter2\n";
    for head in [BASE, "group.id=g\n", "connector.class=MirrorSourceConnector\n"] {
        let (_, report) = check("any.properties", format!("{head}{stray}"), &["--offline"]);
        assert_found(&report, &["this line is not a setting"]);
        assert!(!report.to_string().contains("hunter2"), "{report}");
    }
}

#[test]
fn check_lists_what_would_be_mirrored_and_writes_nothing() {
    let flow = Flow::shared();
    let [orders, _] = ["orders", "scratch"].map(|stem| flow.topic(stem, 1, &[]));
    flow.source.commit(&flow.name("billing"), &orders, &[(0, 0)]);
    let settings = flow.settings().with("topics.exclude", ".*scratch").with("sync.group.offsets.enabled", true);

    let (code, report) = check("mm2.properties", settings.to_string(), &[]);

    assert_eq!((code, findings(&report)), (0, Vec::new()));
    assert_eq!(report["flows"][0]["topics"], json!([{"source": orders, "target": flow.remote(&orders)}]));
    assert_eq!(report["flows"][0]["groups"], json!([flow.name("billing")]));
    let mut names = [flow.source.topics(), flow.target.topics(), flow.target.groups()].concat();
    names.retain(|name| {
        [&flow.source_alias, &flow.target_alias].iter().any(|alias| name.split(['.', '-']).any(|part| part == *alias))
    });
    assert_eq!(names, [""; 0]);

    let (code, report) = check("mm2.properties", settings.with("replication.factor", 2).to_string(), &[]);
    assert_found(&report, &["error", &flow.remote(&orders), "above the number of brokers"]);
    assert_eq!(code, 1);
}

#[test]
fn check_names_a_dead_cluster_and_a_broker_that_advertises_a_dead_address() {
    let flow = Flow::shared();
    let (proxy, dead) = (Proxy::to_cluster(flow.target), free_port());
    proxy.intercept(move |exchange| {
        const HOST: &[u8] = b"127.0.0.1";
        if let Some(at) = exchange.response.windows(HOST.len()).position(|bytes| bytes == HOST) {
            exchange.response[at + HOST.len()..][..4].copy_from_slice(&i32::from(dead).to_be_bytes());
        }
        Verdict::Deliver
    });
    let settings = flow
        .settings()
        .with(flow.source_key("bootstrap.servers"), format!("127.0.0.1:{dead}"))
        .with(flow.target_key("bootstrap.servers"), proxy.bootstrap());

    let (code, report) = check("mm2.properties", settings.to_string(), &[]);

    assert_found(&report, &["error", &format!("cannot reach {} (127.0.0.1:{dead})", flow.source_alias)]);
    assert_found(&report, &["error", &format!("of {} advertises 127.0.0.1:{dead}", flow.target_alias)]);
    assert_eq!(code, 1);
}

#[test]
fn check_names_a_wrong_password_and_each_missing_right() {
    let cluster = Cluster::builder()
        .listener("LOGIN", "SASL_PLAINTEXT")
        .set("sasl.enabled.mechanisms", "PLAIN")
        .set("listener.name.login.plain.sasl.jaas.config", format!("{PLAIN_LOGIN} user_ann=\"right\";"))
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let flow = Flow::between(&cluster, &cluster);
    let orders = flow.topic("orders", 1, &[]);
    cluster.commit(&flow.name("billing"), &orders, &[(0, 0)]);
    let grant = "--add --allow-principal User:ann --operation Describe --operation DescribeConfigs --topic * --group *";
    let bootstrap = cluster.bootstrap();
    let arguments: Vec<_> = grant.split(' ').chain(["--bootstrap-server", &bootstrap]).collect();
    Jars::Kafka(Version::V4_3).run("org.apache.kafka.tools.AclCommand", &arguments).success();
    let check_with = |password: &str| {
        let settings = flow
            .settings()
            .with_all(
                [flow.source_key("bootstrap.servers"), flow.target_key("bootstrap.servers")]
                    .map(|key| (key, cluster.listener("LOGIN"))),
            )
            .with_all([
                ("security.protocol", "SASL_PLAINTEXT"),
                ("sasl.mechanism", "PLAIN"),
                ("sync.group.offsets.enabled", "true"),
            ])
            .with("sasl.jaas.config", format!("{PLAIN_LOGIN} username=\"ann\" password=\"{password}\";"));
        check("mm2.properties", settings.to_string(), &[])
    };

    let (code, report) = check_with("wrong");
    assert_found(&report, &["error", "cannot log in", "password"]);
    assert_eq!(code, 1);

    let (code, report) = wait_for("the rules to apply", || {
        Some(check_with("right")).filter(|(_, report)| report["flows"][0]["groups"][0].is_string())
    });
    let copy = flow.remote(&orders);
    assert_found(&report, &["error", &format!("no Read right on topic {orders},"), "copy records"]);
    assert_found(&report, &["error", &format!("no Write right on topic {copy},")]);
    assert_found(&report, &["error", &format!("no AlterConfigs right on topic {copy},")]);
    assert_found(&report, &["error", &format!("cannot create topic {copy}: the Create right")]);
    assert_found(&report, &["error", &format!("no Read right on group {}", flow.name("billing"))]);
    assert_found(&report, &["error", "no Describe right on cluster", "sync ACLs"]);
    assert_found(&report, &["error", "no Write right on topic mm2-offsets."]);
    assert!(!report.to_string().contains("no DescribeConfigs") && code == 1, "{report}");
}
