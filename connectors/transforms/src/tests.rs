//! Whole pipelines, built from configs. The end-to-end tests compare the bytes with Java's.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tain_connector::{Header, Pipeline, Plan, Props, Record, Verdict};

use super::*;

const CLASSES: &str = "
    predicates=logs,dead,marked
    predicates.logs.type=TopicNameMatches predicates.logs.pattern=logs.*
    predicates.dead.type=RecordIsTombstone
    predicates.marked.type=HasHeaderKey predicates.marked.name=mark
    transforms.route.type=RegexRouter transforms.route.regex=(.*)-in transforms.route.replacement=$1
    transforms.day.type=TimestampRouter
    transforms.filter.type=Filter
    transforms.mark.type=InsertHeader transforms.mark.header=mark transforms.mark.value.literal=007
    transforms.unmark.type=DropHeaders transforms.unmark.headers=mark";

fn props(text: &str) -> Props {
    text.split_whitespace().filter_map(|entry| entry.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
}

fn pipeline(settings: &str) -> std::sync::Arc<dyn Pipeline> {
    let connector = props(&format!("connector.class=MirrorSource header.converter=String {CLASSES} {settings}"));
    assert_eq!(validate(&connector), []);
    build(&connector, &Props::new()).unwrap()
}

fn record(topic: &'static str, value: Option<&'static str>, header: Option<&'static str>) -> Record<'static> {
    let bytes = |text: &'static str| text.as_bytes().into();
    let headers = header.map(|key| Header { key: bytes(key), value: Some(bytes("x")) }).into_iter().collect();
    Record { topic: topic.into(), partition: 3, timestamp: 0, key: None, value: value.map(bytes), headers }
}

#[test]
fn a_plan_opens_no_more_batches_than_it_must() {
    let topic = || "orders".to_owned();
    let cases = [
        ("transforms=route", Plan::Unchanged { topic: topic() }),
        ("transforms=route,filter transforms.filter.predicate=logs", Plan::Unchanged { topic: topic() }),
        ("transforms=route header.converter=Simple", Plan::HeadersOnly { topic: topic() }),
        ("transforms=route,unmark", Plan::HeadersOnly { topic: topic() }),
        ("transforms=route,mark transforms.mark.predicate=marked", Plan::HeadersOnly { topic: topic() }),
        ("transforms=route,filter transforms.filter.predicate=dead", Plan::PerRecord { topic: topic() }),
        ("transforms=route value.converter=Json", Plan::PerRecord { topic: topic() }),
        ("transforms=route transforms.route.predicate=dead", Plan::Scatter),
        ("transforms=day", Plan::Scatter),
    ];
    for (settings, plan) in cases {
        assert_eq!(pipeline(settings).plan("orders-in"), Ok(plan), "{settings}");
    }
}

#[test]
fn a_failed_record_is_skipped_only_when_tolerated() {
    let failure = pipeline("value.converter=Json").apply(&mut record("t", None, None)).unwrap_err().to_string();
    assert!(failure.contains("t-3") && failure.contains("value.converter"), "{failure}");
    let tolerant = pipeline("value.converter=Json errors.tolerance=all");
    assert_eq!(tolerant.apply(&mut record("t", None, None)), Ok(Verdict::Drop));
}

#[test]
fn a_connector_that_names_a_converter_inherits_none_of_its_keys() {
    let worker = props("value.converter=JsonConverter value.converter.schemas.enable=false");
    let value = |connector| {
        let mut record = record("t", Some("hi"), None);
        build(&props(connector), &worker).unwrap().apply(&mut record).unwrap();
        String::from_utf8(record.value.unwrap().into_owned()).unwrap()
    };
    assert_eq!(value("value.converter.schemas.enable=true"), r#""aGk=""#);
    assert_eq!(value("value.converter=Json"), r#"{"schema":{"type":"bytes","optional":false},"payload":"aGk="}"#);
}

#[test]
fn every_fault_is_reported_under_its_own_key() {
    let faulty = "
        transforms=a,b,c,d,d key.converter=SimpleHeaderConverter
        transforms.a.type=com.example.RegexRooter transforms.a.negate=true
        transforms.b.type=RegexRouter transforms.b.regex=( transforms.b.predicate=absent
        transforms.c.type=RegexRouter transforms.c.regex=x transforms.c.replacement=$1
        transforms.d.type=Filter";
    let errors = validate(&props(faulty));
    let keys: Vec<_> = errors.iter().map(|error| error.key.trim_start_matches("transforms.")).collect();
    let expected = "key.converter transforms a.type a.negate b.regex b.replacement b.predicate c.replacement";
    assert_eq!(keys.join(" "), expected);
    assert!(errors[2].to_string().contains("nearest is org.apache.kafka.connect.transforms.RegexRouter"));
}

#[test]
fn converters_that_spoil_a_mirror_are_warned_of() {
    let keys = |settings: &str| -> Vec<_> {
        warnings(&props(&format!("{CLASSES} {settings}")), &Props::new()).iter().map(|warning| warning.key).collect()
    };
    assert_eq!(keys("connector.class=MirrorSourceConnector transforms=mark"), [""; 0]);
    assert_eq!(keys("connector.class=MirrorSourceConnector header.converter=Simple"), ["header.converter"]);
    assert_eq!(keys("connector.class=MirrorHeartbeatConnector header.converter=Simple"), [""; 0]);
    let latin = "transforms=mark header.converter=String header.converter.converter.encoding=ISO-8859-1";
    assert_eq!(keys(latin), ["header.converter"]);
}

#[test]
fn the_possible_topics_follow_both_ways_of_each_predicate() {
    let possible = |settings| Vec::from_iter(pipeline(settings).possible_topics("orders-in").unwrap());
    assert_eq!(
        possible("transforms=route,filter transforms.route.predicate=dead transforms.filter.predicate=marked"),
        ["orders", "orders-in"]
    );
    assert_eq!(possible("transforms=route,day transforms.day.timestamp.format='at'"), ["orders-at"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn apply_keeps_the_promise_of_the_plan(
        steps in prop::sample::subsequence(vec!["route", "day", "filter", "mark", "unmark"], 0..3).prop_shuffle(),
        conditions in prop::collection::vec(prop::option::of(("logs|dead|marked", any::<bool>())), 2),
        converter in "|header.converter=Simple|key.converter=Json",
    ) {
        let mut settings = format!("{converter} transforms={}", steps.join(","));
        for (step, (predicate, negate)) in steps.iter().zip(conditions).filter_map(|(step, when)| Some((step, when?))) {
            settings += &format!(" transforms.{step}.predicate={predicate} transforms.{step}.negate={negate}");
        }
        let pipeline = pipeline(&settings);
        for topic in ["logs-in", "orders-in", "orders"] {
            for (value, header) in [(None, None), (Some("v"), None), (None, Some("mark")), (Some("v"), Some("other"))] {
                let before = record(topic, value, header);
                let mut after = before.clone();
                let kept = pipeline.apply(&mut after).unwrap() == Verdict::Keep;
                let intact = kept && Record { topic: topic.into(), ..after.clone() } == before;
                prop_assert!(match pipeline.plan(topic).unwrap() {
                    Plan::Unchanged { topic } => after.topic == topic && intact,
                    Plan::HeadersOnly { topic } => after.topic == topic && kept && (intact || header.is_some()),
                    Plan::PerRecord { topic } => after.topic == topic || !kept,
                    Plan::Scatter => true,
                }, "{settings} on {before:?}");
            }
        }
    }

    #[test]
    fn any_literal_becomes_valid_json(text in r#"[-+.eE0-9:,\[\]{}"a]{0,24}"#) {
        let settings = format!("transforms=mark header.converter=Json transforms.mark.value.literal={text}");
        let mut record = record("t", None, None);
        build(&props(&format!("{CLASSES} {settings} predicates=")), &Props::new()).unwrap().apply(&mut record).unwrap();
        prop_assert!(serde_json::from_slice::<serde_json::Value>(record.headers[0].value.as_ref().unwrap()).is_ok());
    }
}

#[test]
fn fuzz_literals_and_date_patterns() {
    tain_fuzz::text([r#"[1,-2.5e3,{"a":null},"2020-02-29T10:00:00.000Z"]"#, "yyyy-MM-dd'T'EEE.SSSZ", "0.1"], |text| {
        let mut settings = props(&format!("{CLASSES} transforms=mark header.converter=Json predicates="));
        settings.insert("transforms.mark.value.literal".to_owned(), text.to_owned());
        if let Ok(pipeline) = build(&settings, &Props::new()) {
            let mut record = record("t", None, None);
            pipeline.apply(&mut record).unwrap();
            let value = record.headers[0].value.as_deref().unwrap_or(b"null");
            let refusal = serde_json::from_slice::<serde_json::Value>(value).err();
            assert!(refusal.is_none_or(|refusal| refusal.to_string().contains("recursion limit")));
        }
        if let Ok(pattern) = crate::date_pattern::DatePattern::new(text) {
            assert!(pattern.format(1_700_000_000_000).is_some());
        }
    });
}
