//! Gives a batch the checksum for a new header without reading its payload again.
//!
//! A CRC is linear: that of `head ++ payload` is the payload's, plus the head's times x^(8 × the payload's length). So
//! a forwarded payload is read once, and the target's broker notices if it is damaged in our memory after that.

use crc_fast::crc32_iscsi;

/// CRC-32C's, with the lowest power in the highest bit.
const POLYNOMIAL: u32 = 0x82f6_3b78;
const ONE: u32 = 1 << 31;
/// x^(8 × n × 256^place), for each byte n at each place of a length.
static POWERS: [[u32; 256]; 4] = powers();

/// What is known of a payload: the CRC of some head, and that of the head and the payload together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PayloadChecksum {
    head: u32,
    whole: u32,
}

impl PayloadChecksum {
    pub fn of(payload: &[u8]) -> Self {
        Self::behind(&[], crc32_iscsi(payload))
    }

    pub fn behind(head: &[u8], whole: u32) -> Self {
        Self { head: crc32_iscsi(head), whole }
    }

    /// The CRC of `head` and the payload.
    pub fn with_head(self, head: &[u8], payload_len: usize) -> u32 {
        let places = POWERS.iter().zip(payload_len.to_le_bytes()).filter(|(_, byte)| *byte != 0);
        let shift = |change, (powers, byte): (&[u32; 256], u8)| multiply(change, powers[usize::from(byte)]);
        self.whole ^ places.fold(self.head ^ crc32_iscsi(head), shift)
    }
}

const fn multiply(mut left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    while left != 0 {
        product ^= right * (left >> 31);
        (left, right) = (left << 1, (right >> 1) ^ (POLYNOMIAL * (right & 1)));
    }
    product
}

const fn powers() -> [[u32; 256]; 4] {
    let (mut table, mut step, mut at) = ([[ONE; 256]; 4], ONE >> 8, 0);
    while at < 4 * 256 {
        let (place, byte) = (at / 256, at % 256);
        let next = multiply(table[place][byte], step);
        if byte == 255 {
            step = next
        } else {
            table[place][byte + 1] = next
        }
        at += 1;
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_is_the_checksum_that_reading_the_payload_would_give(
            heads in [vec(any::<u8>(), 0..41), vec(any::<u8>(), 0..41)],
            len in prop_oneof![8 => 0..600usize, 8 => 0..200_000usize, 1 => (1usize << 24)..(1 << 24) + 70_000],
            fill: u8,
        ) {
            let payload = vec![fill; len];
            let [old, new] = heads.each_ref().map(|head| crc32_iscsi(&[head, &payload[..]].concat()));
            for known in [PayloadChecksum::behind(&heads[0], old), PayloadChecksum::of(&payload)] {
                prop_assert_eq!(known.with_head(&heads[1], len), new);
            }
        }
    }
}
