//! Batches built, damaged and read back, in every format and codec.

use bytes::BufMut;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::settings::{KeyUse, known_key};

type Blob = Option<Vec<u8>>;
type Plain = (i64, Blob, Blob, Vec<(Vec<u8>, Blob)>);

fn blob() -> impl Strategy<Value = Blob> {
    option::of(vec(any::<u8>(), 0..40))
}

fn records() -> impl Strategy<Value = Vec<Plain>> {
    vec((any::<i64>(), blob(), blob(), vec((vec(any::<u8>(), 0..5), blob()), 0..3)), 1..12)
}

fn codec() -> impl Strategy<Value = Codec> {
    proptest::sample::select(&Codec::ALL[..])
}

fn stored(records: &[Plain], codec: Codec) -> Vec<u8> {
    let mut builder = BatchBuilder::default();
    for (timestamp, key, value, headers) in records {
        let headers = headers.iter().map(|(key, value)| (&key[..], value.as_deref()));
        builder.push_fields(*timestamp, key.as_deref(), value.as_deref(), headers);
    }
    let batch = builder.build(codec, None).unwrap();
    [&batch.seal(Producer { id: 7, epoch: 1 }, 0, false)[..], &batch.payload].concat()
}

fn read(log: &[u8], verify: bool) -> Result<Vec<(i64, Plain)>, BatchError> {
    let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    let (mut all, mut scratch) = (Vec::new(), Vec::new());
    for batch in Batches::new(log) {
        let batch = batch?;
        if verify {
            batch.verify()?;
        }
        for record in batch.open(&mut scratch)? {
            let record = record?;
            let Fields { key, value, headers } = record.fields()?;
            let headers = headers.into_iter().map(|(key, value)| (key.to_vec(), own(value))).collect();
            all.push((record.offset, (record.timestamp, own(key), own(value), headers)));
        }
    }
    Ok(all)
}

fn legacy_message(offset: i64, timestamp: Option<i64>, attributes: u8, value: &[u8]) -> Vec<u8> {
    let mut checked = vec![u8::from(timestamp.is_some()), attributes];
    checked.extend(timestamp.into_iter().flat_map(i64::to_be_bytes));
    checked.put_i32(-1);
    checked.put_i32(value.len() as i32);
    checked.put_slice(value);
    let mut entry = offset.to_be_bytes().to_vec();
    entry.put_i32(checked.len() as i32 + 4);
    entry.put_u32(crc_fast::crc32_iso_hdlc(&checked));
    [entry, checked].concat()
}

fn legacy_wrapper(codec: Codec) -> Vec<u8> {
    let inner = [legacy_message(0, Some(5), 0, b"a"), legacy_message(2, Some(6), 0, b"b")].concat();
    legacy_message(42, Some(6), codec as u8, &codec.compress(&inner, None).unwrap())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn built_records_read_back_the_same(records in records(), codec in codec()) {
        let numbered: Vec<_> = (0..).zip(records.clone()).collect();
        prop_assert_eq!(read(&stored(&records, codec), true), Ok(numbered));
    }

    #[test]
    fn a_batch_cut_short_is_left_for_the_next_fetch(records in records(), keep in any::<prop::sample::Index>()) {
        let batch = stored(&records, Codec::None);
        let log = [&batch[..], &batch[..keep.index(batch.len())]].concat();
        prop_assert_eq!(read(&log, true).unwrap().len(), records.len());
    }

    #[test]
    fn a_flipped_bit_under_the_checksum_is_caught(
        records in records(), codec in codec(), at in any::<prop::sample::Index>(), bit in 0..8u8,
    ) {
        let mut batch = stored(&records, codec);
        let at = 17 + at.index(batch.len() - 17);
        batch[at] ^= 1 << bit;
        prop_assert!(read(&batch, true).is_err());
    }

    #[test]
    fn damage_behind_a_good_checksum_never_yields_offsets_out_of_order(
        records in records(), codec in codec(), legacy in any::<bool>(),
        edits in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut batch = if legacy { legacy_wrapper(codec) } else { stored(&records, codec) };
        for (at, byte) in edits {
            *at.get_mut(&mut batch) = byte;
        }
        let records = read(&batch, false).unwrap_or_default();
        prop_assert!(records.is_sorted_by(|a, b| a.0 < b.0));
    }

    #[test]
    fn varints_round_trip_at_their_stated_size(value in any::<i64>(), shift in 0..64u32) {
        let (value, mut bytes) = (value >> shift, Vec::new());
        varint::put(&mut bytes, value);
        prop_assert_eq!((bytes.len(), varint::take(&mut &bytes[..])), (varint::size(value), Some(value)));
    }
}

#[test]
fn a_v1_wrapper_counts_offsets_back_from_its_own() {
    let records = read(&legacy_wrapper(Codec::Gzip), true).unwrap();
    assert_eq!(records.iter().map(|(offset, record)| (*offset, record.0)).collect::<Vec<_>>(), [(40, 5), (42, 6)]);
}

#[test]
fn a_v0_lz4_wrapper_opens_despite_its_wrong_descriptor_checksum() {
    let mut frame = Codec::Lz4.compress(&legacy_message(9, None, 0, b"old"), None).unwrap().into_owned();
    frame[6] = 0x1a;
    let records = read(&legacy_message(9, None, Codec::Lz4 as u8, &frame), true);
    assert_eq!(records, Ok(vec![(9, (-1, None, Some(b"old".to_vec()), vec![]))]));
}

#[test]
fn snappy_opens_without_the_xerial_framing() {
    let block = snap::raw::Encoder::new().compress_vec(b"bare block").unwrap();
    assert_eq!(decompress(Codec::Snappy, &block, &mut Vec::new()).unwrap().0, b"bare block");
}

#[test]
fn a_level_counts_as_used_only_where_it_changes_the_bytes() {
    let text: String = (0..5000_u32).map(|number| (number * number).to_string()).collect();
    for codec in Codec::ALL {
        let [fast, small] = [1, 9].map(|level| codec.compress(text.as_bytes(), Some(level)).unwrap());
        let key = format!("compression.{}.level", codec.name());
        assert_eq!(known_key(&key) == Some(KeyUse::Used), fast != small, "{key}");
    }
}

#[test]
fn a_decompression_bomb_is_refused() {
    let frame = Codec::Zstd.compress(&vec![0; 1 << 20], None).unwrap().into_owned();
    let refusal = decompress(Codec::Zstd, &frame.repeat(300), &mut Vec::new()).err();
    assert_eq!(refusal, Some(BatchError::TooLarge { limit: 256 << 20 }));
    let claim = [0xff, 0xff, 0xff, 0x7f, 0];
    assert!(matches!(decompress(Codec::Snappy, &claim, &mut Vec::new()), Err(BatchError::Compression { .. })));
}

/// Checksums are not verified, or hardly any input would get past them.
#[test]
fn fuzz_batches() {
    let records = [(5, None, Some(b"v".to_vec()), vec![(b"h".to_vec(), None)]), (7, Some(b"k".to_vec()), None, vec![])];
    let old = [legacy_message(3, None, 0, b"v0"), legacy_wrapper(Codec::Gzip), legacy_wrapper(Codec::Lz4)];
    tain_fuzz::bytes(Codec::ALL.map(|codec| stored(&records, codec)).into_iter().chain(old), |log| {
        let first = Batches::new(log).next().and_then(Result::ok).map_or(0, |batch| batch.size());
        let Ok(records) = read(&log[..first], false) else { return };
        assert!(records.is_sorted_by(|a, b| a.0 < b.0));
        let records: Vec<_> = records.into_iter().map(|(_, record)| record).collect();
        if !records.is_empty() {
            assert_eq!(read(&stored(&records, Codec::None), true), Ok((0..).zip(records).collect()));
        }
    });
}
