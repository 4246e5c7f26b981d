//! Keeps the memory of large replies and rebuilt batches for the next ones.
//!
//! Fresh memory costs a page fault for every 4 KB, which is more than receiving into it. And what an
//! allocator gets back it keeps, outside any budget. So these buffers come straight from the kernel.

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use memmap2::MmapMut;

/// The allocator serves smaller sizes from memory that it has at hand.
pub(crate) const LEASED_FROM: usize = 128 << 10;
/// Pages that are never written cost nothing, and let a buffer serve a longer reply later.
const LEAST_MAPPED: usize = 4 << 20;
/// A spare that has found no use for this long goes back to the kernel.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// Room for one reply or batch. It may still hold the bytes of an earlier one.
#[derive(Debug)]
pub(super) struct Buffer {
    pages: MmapMut,
    len: usize,
    /// The longest that it has been. The pages beyond take no memory.
    resident: usize,
}

impl Buffer {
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

/// Spares take only the memory that the buffers in use leave of a capacity.
#[derive(Debug)]
pub(super) struct Pool {
    /// It rises to the most that has been in use at once. A reply and the batches rebuilt from it pass the budget for a
    /// moment, and would otherwise drive out every spare each time.
    capacity: usize,
    in_use: usize,
    /// The memory of all buffers, in use or spare.
    resident: usize,
    /// The oldest first.
    spares: Vec<(Instant, Buffer)>,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, in_use: 0, resident: 0, spares: Vec::new() }
    }

    /// The spare that fits `len` best, or a new buffer if each is too small or takes more memory than `most`.
    pub fn lend(&mut self, len: usize, most: usize, now: Instant) -> io::Result<Buffer> {
        let fits = |(_, (_, it)): &(usize, &(Instant, Buffer))| it.pages.len() >= len && it.resident <= most;
        let best =
            self.spares.iter().enumerate().rev().filter(fits).min_by_key(|(_, (_, it))| it.resident.abs_diff(len));
        let Buffer { pages, resident, .. } = match best {
            Some((index, _)) => self.spares.remove(index).1,
            None => Buffer { pages: MmapMut::map_anon(len.next_power_of_two().max(LEAST_MAPPED))?, len, resident: 0 },
        };
        self.resident += len.saturating_sub(resident);
        self.in_use += resident.max(len);
        self.capacity = self.capacity.max(self.in_use);
        self.trim(now);
        #[cfg(target_os = "linux")]
        if len > resident {
            // One call instead of a fault for each page. A kernel that refuses it still serves the faults.
            _ = pages.advise_range(memmap2::Advice::PopulateWrite, resident, len - resident);
        }
        Ok(Buffer { pages, len, resident: resident.max(len) })
    }

    pub fn take_back(&mut self, buffer: Buffer, now: Instant) {
        self.in_use -= buffer.resident;
        self.spares.push((now, buffer));
    }

    /// Lets the oldest spares go, until those left are recent and within the capacity.
    pub fn trim(&mut self, now: Instant) {
        self.spares.retain(|(since, buffer)| {
            let stays = self.resident <= self.capacity && now - *since < KEPT_FOR;
            self.resident -= if stays { 0 } else { buffer.resident };
            stays
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool_with_spares(now: Instant) -> Pool {
        let mut pool = Pool::new(1500);
        let buffers = [100, 300, 900].map(|len| pool.lend(len, len, now).unwrap());
        buffers.into_iter().for_each(|buffer| pool.take_back(buffer, now));
        pool
    }

    #[test]
    fn the_nearest_spare_is_lent_unless_it_is_too_dear() {
        let lent = |len, most| {
            let now = Instant::now();
            let mut pool = pool_with_spares(now);
            let buffer = pool.lend(len, most, now).unwrap();
            (buffer.len(), buffer.resident, pool.resident)
        };
        assert_eq!(lent(120, 999), (120, 120, 1320));
        assert_eq!(lent(250, 999), (250, 300, 1300));
        assert_eq!(lent(250, 299), (250, 250, 1450));
    }

    #[test]
    fn what_was_in_use_at_once_is_kept_even_past_the_capacity() {
        let (now, mut pool) = (Instant::now(), Pool::new(1000));
        let [reply, _rebuilt] = [900, 800].map(|len| pool.lend(len, len, now).unwrap());
        pool.take_back(reply, now);
        pool.trim(now);
        assert_eq!((pool.resident, pool.spares.len()), (1700, 1));
    }

    #[test]
    fn spares_go_when_they_are_old_or_in_the_way() {
        let start = Instant::now();
        let mut pool = pool_with_spares(start);
        let _in_use = pool.lend(600, 600, start).unwrap();
        assert_eq!(pool.resident, 600 + 900);
        pool.trim(start + KEPT_FOR);
        assert_eq!(pool.resident, 600);
    }
}
