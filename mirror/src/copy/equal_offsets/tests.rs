//! A log is written as text, an offset to a letter. A small letter is a record with that key, a dot was compacted away,
//! `#` is an aborted record and `|` a marker. Blanks part the batches.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use tain_connector::{Plan, Unchanged};
use tain_kafka::Budget;
use tain_kafka::batch::{BatchBuilder, Batches, Codec, Header, Producer, varint};
use tain_kafka::reader::{AbortedTransaction, Position};

use super::comparison::{Allowances, LogComparison, originals};
use super::*;
use crate::copy::batches::{BatchRules, FetchedBatches};
use crate::flow::Side;

const OURS: i64 = 1;
const OTHERS: i64 = 2;

/// On a target, a capital letter is another producer's record, and `-` a filler tombstone.
fn fetched(log: &str, base_offset: i64) -> FetchedBatches {
    let (mut bytes, mut aborted, mut base) = (Vec::new(), Vec::new(), base_offset);
    for batch in log.split_whitespace() {
        let (mut payload, mut count) = (Vec::new(), 0);
        for (delta, letter) in (0..).zip(batch.bytes()).filter(|(_, letter)| *letter != b'.') {
            let (mut builder, key) = (BatchBuilder::default(), [letter.to_ascii_lowercase()]);
            match letter {
                b'-' => Filler::push_tombstone(&mut builder, Some(b"k"), 0),
                b'|' => builder.push_fields(0, Some(&[0, 0, 0, 1]), None, std::iter::empty()),
                _ => builder.push_fields(0, Some(&key), Some(b"v"), std::iter::empty()),
            }
            let body = builder.records().next().unwrap().unwrap().body;
            varint::put(&mut payload, (3 + body.len()) as i64);
            payload.extend([0, 0]);
            varint::put(&mut payload, delta);
            payload.extend(body);
            count += 1;
        }
        let (id, flags) = match batch {
            "|" => (OURS, Header::TRANSACTIONAL | Header::CONTROL),
            _ if batch.contains('#') => (100 + base, Header::TRANSACTIONAL),
            _ => (if batch.chars().any(char::is_uppercase) { OTHERS } else { OURS }, 0),
        };
        aborted.extend((id >= 100).then_some(AbortedTransaction { first_offset: base, producer_id: id }));
        let blank = BatchBuilder::default().build(Codec::None, None).unwrap().header(Producer { id, epoch: 0 }, 0);
        let header = Header { base_offset: base, flags, count, last_offset_delta: batch.len() as i32 - 1, ..blank };
        bytes.extend(header.encode(&payload).into_iter().chain(payload));
        base += batch.len() as i64;
    }
    FetchedBatches::new(bytes.into(), base_offset, aborted)
}

fn length(log: &str) -> i64 {
    log.replace(' ', "").len() as i64
}

/// What the target gets of the `fetches`, with a capital letter for a tombstone of that key.
fn filled(fetches: &[String], is_compacted: bool, max_bytes: usize) -> String {
    let rules =
        GapRules { is_compacted, source_end: length(&fetches.concat()), max_bytes, budget: Budget::new(1 << 20) };
    let (mut written, mut base) = (String::new(), 0);
    for fetch in fetches {
        let mut input = Some(FetchedBatches { from: Position::at(written.len() as i64), ..fetched(fetch, base) });
        while let Some(fetched) = input {
            let Cut { first, end, rest, .. } =
                cut_unopened(&fetched, &rules).unwrap().unwrap_or_else(|| cut(&fetched, &rules).unwrap());
            match &first {
                Stretch::Records { batches, .. } => {
                    for batch in Batches::new(&batches.bytes).map(Result::unwrap) {
                        for record in batch
                            .open(&mut Vec::new())
                            .unwrap()
                            .map(Result::unwrap)
                            .filter(|it| it.offset >= batches.from())
                        {
                            assert_eq!(record.offset, written.len() as i64);
                            let fields = record.fields().unwrap();
                            let key = char::from(fields.key.unwrap()[0]);
                            written.push(if fields.value.is_some() { key } else { key.to_ascii_uppercase() });
                        }
                    }
                }
                Stretch::Gap(Gap { offsets, .. }) => written.extend(offsets.clone().map(|_| '|')),
                Stretch::OpenGap => assert!(rest.is_none()),
            }
            assert!(matches!(first, Stretch::OpenGap) || end.offset == written.len() as i64);
            input = rest;
        }
        base += length(fetch);
    }
    written
}

#[test]
fn each_kind_of_gap_gets_its_filler() {
    let both = |log: &str| {
        [false, true].map(|is_compacted| filled(&Vec::from_iter(log.split('/').map(Into::into)), is_compacted, 999))
    };
    assert_eq!(both("ab | ## | c |"), ["ab||||c|"; 2]);
    assert_eq!(both(".a.b. .. c"), ["|a|b|||c", "AaBbCCCc"]);
    assert_eq!(both("a | . | b"), ["a|||b", "aBBBb"], "the cleaner has been among the markers");
    assert_eq!(both("a../ ../ b"), ["a||||b", "aBBBBb"], "the key comes with a later fetch");
    assert_eq!(both("a.."), ["a||"; 2], "no record follows");
}

#[test]
fn a_gap_of_no_batches_is_too_long_for_markers_at_some_point() {
    let rules = GapRules { is_compacted: false, source_end: i64::MAX, max_bytes: 999, budget: Budget::new(1 << 20) };
    let is_filled =
        |base| cut_unopened(&FetchedBatches { from: Position::at(0), ..fetched("a", base) }, &rules).is_ok();
    assert_eq!([1_000_000, 1_000_001].map(is_filled), [true, false]);
}

#[test]
fn a_step_is_bounded_by_its_kind_and_by_the_rate_limit() {
    let step = |filler, step_bytes| Gap { offsets: 5..1 << 40, filler }.first_step(1 << 20, step_bytes).offsets;
    assert_eq!([step(Filler::Padding, usize::MAX), step(Filler::Padding, 900)], [5..2_000_005, 5..1005]);
    assert_eq!([step(Filler::Markers, usize::MAX), step(Filler::Markers, 1)], [5..505, 5..6]);
    let padding = Filler::Padding.batch(100_000).unwrap();
    assert!(padding.size() <= Gap { offsets: 0..100_000, filler: Filler::Padding }.bytes(), "{}", padding.size());
}

/// The first offset that differs, and whether we wrote it.
fn mismatch(source: &str, target: &str, allow: impl FnOnce(&mut Allowances)) -> Option<(i64, bool)> {
    let mut allowances = Allowances {
        producers: vec![OURS],
        own_from: 0,
        shared_below: 0,
        is_transformed: false,
        position: 0,
        is_compacted: false,
    };
    allow(&mut allowances);
    let rules = BatchRules {
        remote: "t".into(),
        partition: 0,
        pipeline: Arc::new(Unchanged),
        plan: Arc::new(Plan::Unchanged { topic: "t".into() }),
        codec: None,
        level: None,
        refused_codecs: Default::default(),
        max_bytes: 999,
        hard_max_bytes: None,
        merged_bytes: 999,
        step_bytes: usize::MAX,
        merge_all: false,
        bisection: None,
        echoes: Default::default(),
        budget: Budget::new(1 << 20),
    };
    let mut comparison = LogComparison::new(0..length(target), 0..length(source), allowances);
    let mut batches = [source.split_whitespace(), target.split_whitespace()];
    while let Some((side, from)) = comparison.wants() {
        let batch = batches[side as usize].next().unwrap();
        match side {
            Side::Source => {
                comparison.on_source(originals(fetched(batch, from), &rules).unwrap(), from + length(batch))
            }
            Side::Target => comparison.on_target(fetched(batch, from), from + length(batch)).unwrap(),
        }
    }
    comparison.findings().mismatch.map(|it| (it.offset, it.is_ours))
}

#[test]
fn only_what_equals_the_source_or_fills_its_gaps_is_taken_over() {
    let plain = |source, target| mismatch(source, target, |_| ());
    assert_eq!([plain("ab | ## | cd", "a b | | | | c"), plain("a..b", "a--b"), plain("ab", "AB")], [None; 3]);
    assert_eq!(plain("a.c", "abc"), None, "the source has been cleaned since");
    assert_eq!([plain("abc", "a X"), plain("a.c", "a X c"), plain("a", "a X")], [Some((1, false)); 3]);
    assert_eq!([plain("abc", "ax"), plain("a", "ab"), plain("ab", "a |"), plain("a", "a |")], [Some((1, true)); 4]);
    assert_eq!(plain("a. .b c", "a----"), Some((3, true)));
    assert_eq!(mismatch("ab", "a #", |it| it.is_compacted = true), Some((1, false)));
    assert_eq!([plain("abc", "a.c"), mismatch("abc", "a.c", |it| it.is_compacted = true)], [Some((1, false)), None]);
    assert_eq!(mismatch("..c", "ab", |it| it.own_from = 2), Some((0, true)), "they are of an earlier topic");
    assert_eq!(plain("a--b", "a | # b"), None, "a restore has filled the source");
    assert_eq!(mismatch("abc", "a | c", |it| it.position = 2), None, "a seek has passed it");
    assert_eq!(mismatch("a.c", "a X c", |it| it.shared_below = 2), None, "it was restored, and cleaned away");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_record_keeps_its_offset_and_every_tombstone_has_the_next_records_key(
        fetches in vec(vec("[a-e.]{1,9}|[a-e]{1,3}|#{1,3}|\\||\\.{1,30}", 1..6), 1..5),
        is_compacted: bool,
        max_bytes in 1..400_usize,
    ) {
        let fetches = Vec::from_iter(fetches.iter().map(|batches| batches.join(" ")));
        let (source, target) = (fetches.concat().replace(' ', ""), filled(&fetches, is_compacted, max_bytes));
        prop_assert_eq!(source.len(), target.len());
        for (offset, (original, copy)) in source.chars().zip(target.chars()).enumerate() {
            let next_key = source[offset..].chars().find(char::is_ascii_lowercase);
            let is_filler = copy == '|' || (is_compacted && Some(copy) == next_key.map(|key| key.to_ascii_uppercase()));
            prop_assert!(if original.is_ascii_lowercase() { copy == original } else { is_filler }, "{source} as {target}");
        }
    }
}
