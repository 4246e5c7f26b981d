//! The bound on the memory that decompressed batches take.
//!
//! No header says what a batch opens to, and a few kilobytes may open to gigabytes. So each thread may open batches up
//! to [`ORDINARY_BYTES`], and one thread at a time larger ones, up to the process's limit.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Handle, RuntimeFlavor};

use super::{BatchError, Codec};

/// Producers close a batch at 1 MiB or less by default.
pub const ORDINARY_BYTES: usize = 4 << 20;

static LIMIT: AtomicUsize = AtomicUsize::new(256 << 20);
static LARGE_BATCH: Mutex<()> = Mutex::new(());

thread_local! {
    /// A comparison has two batches open, and must not wait for itself.
    static HELD: RefCell<Weak<MutexGuard<'static, ()>>> = const { RefCell::new(Weak::new()) };
}

/// Sets the most that one batch may decompress to, for the whole process.
pub fn set_decompressed_limit(bytes: usize) {
    LIMIT.store(bytes.max(ORDINARY_BYTES), Ordering::Relaxed);
}

/// This thread's right to have large batches open. It is not `Send`, so no spawned task can keep it across an await.
#[derive(Clone, Debug)]
pub(super) struct LargeBatchPermit {
    _guard: Rc<MutexGuard<'static, ()>>,
}

impl LargeBatchPermit {
    fn acquire() -> Self {
        let guard = HELD.with_borrow(Weak::upgrade).unwrap_or_else(|| {
            let lock = || LARGE_BATCH.lock().unwrap_or_else(PoisonError::into_inner);
            // A batch that looked small is opened on an I/O thread, whose other tasks must go on meanwhile.
            let is_shared = Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
            Rc::new(if is_shared { tokio::task::block_in_place(lock) } else { lock() })
        });
        HELD.set(Rc::downgrade(&guard));
        Self { _guard: guard }
    }
}

/// The uncompressed form of `payload`: itself, or `scratch` filled. A large one comes with the permit to hold it.
pub(super) fn decompress<'a>(
    codec: Codec,
    payload: &'a [u8],
    scratch: &'a mut Vec<u8>,
) -> Result<(&'a [u8], Option<LargeBatchPermit>), BatchError> {
    // The cleaner leaves emptied batches with their codec bits and no payload at all.
    if codec == Codec::None || payload.is_empty() {
        return Ok((payload, None));
    }
    scratch.clear();
    match codec.decompress(payload, scratch, ORDINARY_BYTES) {
        Err(BatchError::TooLarge { .. }) => *scratch = Vec::new(),
        outcome => return outcome.map(|()| (&scratch[..], None)),
    }
    let (permit, limit) = (LargeBatchPermit::acquire(), LIMIT.load(Ordering::Relaxed));
    // An allocation of this size is a mapping of its own: only the pages written count, and all return to the kernel.
    let mut large = Vec::with_capacity(limit + 1);
    codec.decompress(payload, &mut large, limit)?;
    *scratch = large;
    Ok((scratch, Some(permit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_batch_needs_the_permit_and_a_thread_may_open_two() {
        let text = vec![7; ORDINARY_BYTES + 1];
        for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
            let [ordinary, large] = [&text[1..], &text].map(|text| codec.compress(text, None).unwrap());
            let mut scratch: [Vec<u8>; 3] = Default::default();
            let [first, second, third] = &mut scratch;
            let opened = [(&ordinary, first), (&large, second), (&large, third)]
                .map(|(payload, scratch)| decompress(codec, payload, scratch).unwrap());

            let seen = opened.each_ref().map(|(bytes, permit)| (text.len() - bytes.len(), permit.is_some()));
            assert_eq!(seen, [(1, false), (0, true), (0, true)], "{codec:?}");
            assert!(opened[2].0 == text && LARGE_BATCH.try_lock().is_err());
        }
        assert!(HELD.with_borrow(Weak::upgrade).is_none());
    }
}
