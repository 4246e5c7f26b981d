//! Sample traffic that compresses as real events do.

use std::ops::Range;

use fastrand::Rng;

use crate::Record;

const KINDS: [&str; 6] = ["viewed", "searched", "added", "removed", "ordered", "returned"];
const WORDS: [&str; 32] = [
    "account", "basket", "bright", "cable", "charger", "classic", "cotton", "delivery", "discount", "express",
    "garden", "gift", "kettle", "kitchen", "lamp", "large", "leather", "member", "mobile", "notebook", "office",
    "outdoor", "parcel", "payment", "regular", "review", "small", "steel", "summer", "voucher", "winter", "wireless",
];
const WORDS_PER_EVENT: usize = 22;
/// What every event of one application repeats.
const ENVELOPE: &str = concat!(
    r#""schema":"shop.events.Activity/3","source":{"service":"storefront","region":"north","release":"24.3.1"},"#,
    r#""consent":{"analytics":true,"marketing":false},"currency":"EUR""#
);

/// JSON events of about 500 bytes (ids, a time, and words from a small vocabulary), dealt out over `partitions` in
/// turn. One number always gives the same event.
pub fn events(numbers: Range<usize>, partitions: usize) -> impl Iterator<Item = Record> {
    numbers.map(move |number| event(number).in_partition((number % partitions) as i32))
}

fn event(number: usize) -> Record {
    let mut random = Rng::with_seed(number as u64);
    let (id, session, user) = (random.u128(..), random.u64(..), random.u32(..1_000_000));
    let kind = KINDS[random.usize(..KINDS.len())];
    let time = 1_700_000_000_000 + 7 * number as u64;
    let text = [(); WORDS_PER_EVENT].map(|()| WORDS[random.usize(..WORDS.len())]).join(" ");
    let value = format!(
        r#"{{"number":{number},"id":"{id:032x}","session":"{session:016x}","user":{user},"kind":"{kind}","time":{time},{ENVELOPE},"text":"{text}"}}"#
    );
    Record::new(value).with_key(format!("user-{user}"))
}
