//! Starts real Kafka clusters and workers for the tests, the demo and the benchmark.
