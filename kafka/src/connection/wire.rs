//! Reads by hand the replies that `kafka-protocol` cannot. Nothing here allocates ahead of the bytes.

use bytes::{Buf, Bytes};

use crate::batch::varint;

pub(crate) struct Wire<'a> {
    body: &'a Bytes,
    rest: &'a [u8],
    flexible: bool,
}

impl<'a> Wire<'a> {
    pub fn new(body: &'a Bytes, flexible: bool) -> Self {
        Self { body, rest: body, flexible }
    }

    pub fn i8(&mut self) -> Option<i8> {
        self.rest.try_get_i8().ok()
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.rest.try_get_i16().ok()
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.rest.try_get_i32().ok()
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.rest.try_get_i64().ok()
    }

    pub fn u128(&mut self) -> Option<u128> {
        self.rest.try_get_u128().ok()
    }

    /// Of an array or of bytes. Null counts as empty.
    pub fn length(&mut self) -> Option<usize> {
        match self.flexible {
            // Stored one too high, so that zero can mean null.
            true => varint::take_unsigned(&mut self.rest)?.saturating_sub(1).try_into().ok(),
            false => Some(self.i32()?.try_into().unwrap_or(0)),
        }
    }

    /// A slice of the reply, not a copy.
    pub fn bytes(&mut self) -> Option<Bytes> {
        let length = self.length()?;
        Some(self.body.slice_ref(self.rest.split_off(..length)?))
    }

    /// The inner `None` is null.
    pub fn string(&mut self) -> Option<Option<&'a str>> {
        let length = match self.flexible {
            true => varint::take_unsigned(&mut self.rest)?.checked_sub(1),
            false => self.i16()?.try_into().ok(),
        };
        let Some(length) = length else { return Some(None) };
        str::from_utf8(self.rest.split_off(..usize::try_from(length).ok()?)?).ok().map(Some)
    }

    pub fn array<T>(&mut self, mut element: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.length()?).map(|_| element(self)).collect()
    }

    /// Ends a struct.
    pub fn tagged_fields(&mut self, mut visit: impl FnMut(u64, &[u8])) -> Option<()> {
        for _ in 0..if self.flexible { varint::take_unsigned(&mut self.rest)? } else { 0 } {
            let (tag, size) = (varint::take_unsigned(&mut self.rest)?, varint::take_unsigned(&mut self.rest)?);
            visit(tag, self.rest.split_off(..size.try_into().ok()?)?);
        }
        Some(())
    }
}
