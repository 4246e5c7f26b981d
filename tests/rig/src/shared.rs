//! Single brokers that all tests share. Each starts when it is first asked for.
//!
//! A test must not stop them, and must keep to topics and groups with `unique` names. A mirror of every topic, or of
//! heartbeats, would see the other tests' too, and so needs clusters of its own.

use std::sync::LazyLock;

use crate::{Cluster, Version};

macro_rules! shared_cluster {
    ($name:ident, $version:ident) => {
        pub fn $name() -> &'static Cluster {
            static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::builder().version(Version::$version).start());
            &CLUSTER
        }
    };
}

shared_cluster!(a, V4_3);
shared_cluster!(b, V4_3);
shared_cluster!(c, V4_3);
shared_cluster!(v3_9, V3_9);
shared_cluster!(v2_7, V2_7);
shared_cluster!(v2_4, V2_4);
shared_cluster!(v2_1, V2_1);
shared_cluster!(v1_0, V1_0);
