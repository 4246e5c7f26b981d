//! The shipped binary against real Apache Kafka.
