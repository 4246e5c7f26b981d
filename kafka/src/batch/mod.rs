//! Record batches as they lie in a log: their header, their records and their codecs.

mod codec;

pub use codec::Codec;
