//! Keeps the memory of large replies for the next ones.
//!
//! Fresh memory costs a page fault for every 4 KB, which is more than receiving into it. And what an
//! allocator gets back it keeps, outside any budget. So these buffers come straight from the kernel.

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use memmap2::MmapMut;

/// A spare that has found no use for this long goes back to the kernel.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// Room for one reply. It may still hold the bytes of an earlier one.
#[derive(Debug)]
pub(super) struct Buffer {
    pages: MmapMut,
    len: usize,
    /// The longest that it has been. The pages beyond take no memory.
    resident: usize,
}

impl Buffer {
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self { pages: MmapMut::map_anon(len.next_power_of_two())?, len, resident: len })
    }

    pub fn resident(&self) -> usize {
        self.resident
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages[..self.len]
    }
}

/// Buffers that are not in use, the oldest first.
#[derive(Debug, Default)]
pub(super) struct Spares(Vec<(Instant, Buffer)>);

impl Spares {
    /// The one that fits `len` best, if there is one that takes no more memory than `most`.
    pub fn take(&mut self, len: usize, most: usize) -> Option<Buffer> {
        let fitting = self.0.iter().enumerate().filter(|(_, (_, it))| it.pages.len() >= len && it.resident <= most);
        let (index, _) = fitting.rev().min_by_key(|(_, (_, buffer))| buffer.resident.abs_diff(len))?;
        let (_, buffer) = self.0.remove(index);
        Some(Buffer { len, resident: buffer.resident.max(len), ..buffer })
    }

    pub fn put(&mut self, buffer: Buffer, now: Instant) {
        self.0.push((now, buffer));
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, buffer)| buffer.resident).sum()
    }

    /// Lets the oldest go, until those left are recent and take no more than `room`.
    pub fn trim(&mut self, room: usize, now: Instant) {
        let mut bytes = self.bytes();
        self.0.retain(|(since, buffer)| {
            let stays = bytes <= room && now - *since < KEPT_FOR;
            bytes -= if stays { 0 } else { buffer.resident };
            stays
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spares(now: Instant, sizes: &[usize]) -> Spares {
        Spares(sizes.iter().map(|&size| (now, Buffer::new(size).unwrap())).collect())
    }

    #[test]
    fn the_nearest_spare_is_taken_unless_it_is_too_small_or_too_dear() {
        let taken =
            |len, most| spares(Instant::now(), &[100, 300, 900]).take(len, most).map(|it| (it.len(), it.resident));
        assert_eq!(taken(120, 999), Some((120, 120)));
        assert_eq!(taken(150, 999), Some((150, 300)));
        assert_eq!(taken(600, 899), None);
    }

    #[test]
    fn spares_go_when_they_are_old_or_in_the_way() {
        let start = Instant::now();
        let mut spares = spares(start, &[100, 300]);
        spares.put(Buffer::new(50).unwrap(), start + KEPT_FOR / 2);
        spares.trim(400, start);
        assert_eq!(spares.bytes(), 350);
        spares.trim(400, start + KEPT_FOR);
        assert_eq!(spares.bytes(), 50);
    }
}
