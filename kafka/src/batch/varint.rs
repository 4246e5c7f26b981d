//! Variable-length integers: seven bits a byte, zigzagged when signed.

use bytes::BufMut;

/// Takes a signed number off the front of `bytes`, unless it is cut short or too long.
#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<i64> {
    take_unsigned(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline]
pub(crate) fn take_unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

#[inline]
pub fn put(out: &mut impl BufMut, value: i64) {
    put_unsigned(out, zigzag(value));
}

#[inline]
pub(crate) fn put_unsigned(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

/// How many bytes [`put`] writes for `value`.
#[inline]
pub(crate) fn size(value: i64) -> usize {
    (70 - (zigzag(value) | 1).leading_zeros() as usize) / 7
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
