//! The byte budget and the rate limit slow the copy down, and lose nothing.

use std::time::Instant;

use super::*;

#[test]
fn a_buffer_smaller_than_a_batch_still_copies_everything() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 8, &[("max.message.bytes", "4000000")]);
    flow.source.produce_batches(&topic, Codec::None, 50, events(0..4000, 8));
    flow.source.produce_batches(&topic, Codec::None, 1, [Record::new(vec![b'x'; 1_500_000]).in_partition(3)]);
    flow.source.produce_batches(&topic, Codec::Lz4, 2, events(4000..4800, 8));

    let _tain = Tain.mirror(&flow.settings().with("tain.buffer.bytes", 1_048_576));

    flow.assert_mirrored(&topic);
}

#[test]
fn a_rate_limit_holds_the_copy_back_and_the_log_shows_the_progress() {
    const BYTES_PER_SECOND: u64 = 200_000;
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce_batches(&topic, Codec::None, 20, events(0..6000, 2));
    let seconds_needed = flow.source.stored_bytes(&topic) / BYTES_PER_SECOND;
    let started = Instant::now();

    let tain = Tain.mirror(&flow.settings().with("tain.rate.limit.bytes", BYTES_PER_SECOND));

    flow.assert_mirrored(&topic);
    // A slow machine only makes this truer. The half leaves room for a first burst.
    assert!(
        started.elapsed().as_secs() >= seconds_needed / 2,
        "{seconds_needed} s of data took {:?}",
        started.elapsed()
    );
    tain.wait_for_log(&["records/s", "behind"]);
}
