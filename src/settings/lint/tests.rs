//! One doubtful line at a time, against a small vocabulary.

use std::path::Path;

use tain_connector::config::{ConfigDef, Setting};

use super::*;

const BASE: &str = "clusters=src,dst\nsrc.bootstrap.servers=a:1\ndst.bootstrap.servers=b:1\nsrc->dst.enabled=true\n";

fn definitions(keys: &'static str) -> ConfigDef {
    keys.split_whitespace().map(|key| Setting::<String>::optional(key, "").definition).collect()
}

fn vocabulary() -> Vocabulary {
    let mut top_level = definitions(
        "enabled topics transforms tasks.max offset.lag.max replication.factor target.cluster.replication.factor
         sync.group.offsets.enabled sync.group.offsets.interval.seconds sasl.jaas.config",
    );
    top_level.push(Setting::<String>::optional("consumer.poll.timeout.ms", "Has no effect: no polls.").definition);
    let worker = definitions("offset.flush.interval.ms offset.storage.topic config.storage.topic");
    Vocabulary { process: definitions("listeners"), worker, connector: top_level.clone(), top_level }
}

fn warnings(extra: &str) -> Vec<String> {
    let (file, vocabulary) = (PropertiesFile::parse(Path::new("f"), &format!("{BASE}{extra}")).unwrap(), vocabulary());
    let mirror = MirrorFile::layer(file, &[], &vocabulary.top_level);
    mirror_file(&mirror, &vocabulary).iter().map(ToString::to_string).collect()
}

#[test]
fn a_sound_file_gets_no_warning() {
    let sound = r#"
        listeners=http://:1
        topics=orders.*, a\\.b\\d*, x\.y
        security.protocol=SASL_SSL
        src.sasl.jaas.config=M required username="$ConnectionString" password="a #b";
        src.consumer.isolation.level=read_committed
        dst.producer.compression.type=lz4
        dst.offset.flush.interval.ms=1
        dst.replication.factor=3
        dst->src.topics=back
        src->dst.producer.override.acks=1
        src->dst.transforms=r
        src->dst.transforms.r.type=RegexRouter
        src->dst.transforms.r.replacement=${name}"#;
    assert_eq!(warnings(sound), [""; 0]);
}

#[test]
fn an_unknown_or_misplaced_key_gets_the_likely_one() {
    let cases = [
        ("offset.max.lag", "offset.lag.max"),
        ("max.tasks", "tasks.max"),
        ("TASKS_MAX", "tasks.max"),
        ("src.bootstrap", "src.bootstrap.servers"),
        ("scr.security.protocol", "src.security.protocol"),
        ("sync.group.offsets", "sync.group.offsets.enabled"),
        ("src->dst.sync.group.offsets", "src->dst.sync.group.offsets.enabled"),
        ("src->dst.topics.whitelist", "src->dst.topics"),
        ("src-->DST.topics", "src->dst.topics"),
        ("src.configs.storage.topic", "src.config.storage.topic"),
        ("src.topics", "src->dst.topics"),
        ("src->dst.producer.acks", "dst.producer.acks"),
        ("src->dst.consumer.override.fetch.max.bytes", "src.consumer.fetch.max.bytes"),
        ("src->dst.offset.flush.interval.ms", "dst.offset.flush.interval.ms"),
        ("consumer.auto.offset.reset", "src.consumer.auto.offset.reset"),
        ("dst.max.request.size", "dst.producer.max.request.size"),
        ("source.cluster.security.protocol", "src.security.protocol"),
        ("transforms.r.type", "src->dst.transforms.r.type"),
        ("dst.listeners", "listeners"),
    ];
    for (written, likely) in cases {
        let found = warnings(&format!("{written}=1")).concat();
        assert!(
            found.starts_with(&format!("f:5: {written}: ")) && found.ends_with(&format!("mean {likely}?")),
            "{found}"
        );
    }
}

#[test]
fn an_ambiguous_or_idle_line_gets_its_cause() {
    let cases = [
        ("tasks.max=4 # four", "inline comment"),
        ("topics=\"a,b\"", "quotes"),
        ("\"topics\": \"a\",", "JSON"),
        ("topics=${TOPICS}", "shell variable"),
        ("topics=${vault:x}", "lacks the provider"),
        ("topics=a,\u{A0}b", "non-breaking space"),
        ("topics\u{A0}=a", "non-breaking space"),
        ("src->dst.enabled=true", "replaces the one on line 4"),
        (r"topics=a\d+", "single backslash"),
        ("topics=a,\\ \n  b", "blank follows the backslash"),
        ("topics=a b", "commas"),
        ("topics=ｏrders", "ASCII"),
        ("topics=", "matches nothing"),
        ("topics=orders*", "any text is .*"),
        ("dst -> src.enabled=true", "blanks around the arrow"),
        ("a->b.enabled=true", "declared clusters (src, dst)"),
        ("consumer.poll.timeout.ms=1", "accepted and ignored: no polls"),
        ("dst.producer.batch.size=1", "accepted and ignored"),
        ("src->dst.producer.batch.size=1", "Java reads dst.producer.batch.size, which Tain accepts and ignores"),
        ("dst.offset.storage.topic=a\noffset.storage.topic=b", "offset.storage.topic wins"),
        ("dst.replication.factor=3\nreplication.factor=1", "replication.factor wins"),
        ("src.sasl.jaas.config=x\ndst.security.protocol=SASL_SSL", "src.security.protocol has no SASL"),
        ("src.ssl.keystore.location=x\nsecurity.protocol=SASL_PLAINTEXT", "src.security.protocol has no SSL"),
        ("src->dst.transforms.x.type=Filter", "transforms does not list x"),
    ];
    for (line, cause) in cases {
        let found = warnings(line);
        assert!(matches!(&found[..], [only] if only.starts_with("f:5: ") && only.contains(cause)), "{line}: {found:?}");
    }
}

#[test]
fn a_stray_line_is_never_quoted() {
    for stray in ["hunter2", "aHVudGVyMg==", "\"hunter2\";", "hunter2\nhunter2", "hunter\u{A0}2"] {
        let found = warnings(stray).concat();
        assert!(found.starts_with("f:") && !found.contains(&stray[1..5]), "{found}");
    }
}

/// From the syntax to the layering and the warnings. Without `config.providers`, which would read other files.
#[test]
fn fuzz_properties_files() {
    let untidy = "# note\r\ntopics : \"a\",\\ \n  b # c\nsrc->dst.offset.max.lag=${X}\nsrc.consumer.x\u{a0}=\\u00e9\n";
    let vocabulary = std::panic::AssertUnwindSafe(vocabulary());
    tain_fuzz::text([format!("{BASE}{untidy}")], |text| {
        let Ok(file) = PropertiesFile::parse(Path::new("f"), text) else { return };
        if !file.props().keys().any(|key| key.contains("providers")) {
            let mirror = MirrorFile::layer(file, &[], &vocabulary.top_level);
            for finding in mirror_file(&mirror, &vocabulary).iter().chain(mirror.faults()) {
                assert!(finding.line <= Some(text.split(['\n', '\r']).count()));
                assert!(!finding.to_string().contains(char::is_control), "{finding:?}");
            }
        }
    });
}
