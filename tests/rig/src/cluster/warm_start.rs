//! Spares a broker the work that every start has in common: loading Kafka's classes, and a second JVM to format its disk.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, Once};

use super::Cluster;
use super::builder::new_cluster_id;
use crate::{Jars, Record, Version, scratch_dir};

const IDENTITY_FILE: &str = "meta.properties";

/// Has one broker do a little of everything, and keeps the classes that it loaded for later JVMs to map.
pub(super) fn archive_classes() {
    static ARCHIVED: Once = Once::new();
    ARCHIVED.call_once(|| {
        let archive = Jars::Kafka(Version::V4_3).class_archive();
        if archive.exists() {
            return;
        }
        // Another run of the tests may be at it too.
        let unfinished = archive.with_extension(std::process::id().to_string());
        let cluster =
            Cluster::builder().jvm_option(format!("-XX:ArchiveClassesAtExit={}", unfinished.display())).launch();
        cluster.create_topic("t", 1, &[("cleanup.policy", "compact")]);
        let producer = cluster.producer(&[("transactional.id", "t"), ("compression.type", "lz4")]);
        producer.begin();
        producer.send("t", [Record { key: Some(vec![0]), ..Record::default() }]);
        producer.commit();
        cluster.read_as("g", "t", 1);
        cluster.topic_configs("t");
        cluster.delete_topic("t");
        drop(producer);
        cluster.broker(0).terminate();
        // A JVM that cannot archive classes still runs the tests, only more slowly.
        if unfinished.exists() {
            fs::rename(unfinished, archive).expect("keep the class archive");
        }
    });
}

/// Fills the empty `disk` as `format` does, which is called only for the first broker of its kind.
pub(super) fn format_like_others(
    kind: (Version, bool),
    cluster_id: &str,
    node: usize,
    disk: &Path,
    format: impl FnOnce(),
) {
    static FORMATTED: LazyLock<Mutex<HashMap<(Version, bool), PathBuf>>> = LazyLock::new(Mutex::default);
    let mut formatted = FORMATTED.lock().expect("an earlier format failed");
    let template = formatted.entry(kind).or_insert_with(|| {
        format();
        let template = scratch_dir("formatted");
        copy_tree(disk, &template);
        template
    });
    copy_tree(template, disk);
    let identity = format!("version=1\ncluster.id={cluster_id}\nnode.id={node}\ndirectory.id={}\n", new_cluster_id());
    fs::write(disk.join(IDENTITY_FILE), identity).expect("write a broker's identity");
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).expect("make a directory");
    for entry in fs::read_dir(from).expect("list a formatted disk") {
        let entry = entry.expect("list a formatted disk");
        match entry.path().is_dir() {
            true => copy_tree(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).expect("copy a formatted disk"),
        }
    }
}
