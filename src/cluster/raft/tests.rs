//! The store against openraft's own suite, its bytes, and what becomes of a damaged directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogReader, RaftLogStorage};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::EntryOf;
use openraft::{EntryPayload, Membership, StorageError, Vote};
use tempfile::TempDir;
use uuid::Uuid;

use super::machine::{Image, Machine};
use super::store::Store;
use super::{DataDir, Types};
use crate::cluster::Address;
use crate::cluster::rules::GenerationId;

const URL: &str = "http://a:8083";
const GENERATION: GenerationId = GenerationId { cluster: Uuid::from_u128(1), number: 2 };
const ASSIGNMENT: &str = concat!(
    r#"{"epoch":4,"workers":{"7":{"address":{"worker_id":"a:8083","url":"http://a:8083"},"condition":"fit"}},"#,
    r#""jobs":[[{"connector":"c"},{"owner":7,"since":1,"recall":null}],"#,
    r#"[{"task":["c",0]},{"owner":7,"since":2,"recall":{"epoch":4,"heir":8}}]]}"#,
);

fn open(path: &Path) -> Arc<DataDir> {
    Arc::new(DataDir::open(Some(path), 0))
}

/// What the next process finds. sled may keep its lock for a while after it is dropped.
fn restart(path: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    assert!(
        std::process::Command::new("cp").arg("-a").arg(path.join(".")).arg(copy.path()).status().unwrap().success()
    );
    copy
}

fn store(directory: &Arc<DataDir>, generation: GenerationId) -> Store {
    Store::open(directory.clone(), "kafka/members", generation, 7).unwrap()
}

async fn filled(directory: &Arc<DataDir>) -> Store {
    let address = Address { worker_id: "a:8083".into(), url: URL.into() };
    let membership = Membership::new(vec![[7].into()], BTreeMap::from([(7, address)])).unwrap();
    let assignment = EntryPayload::Normal(serde_json::from_str(ASSIGNMENT).unwrap());
    let payloads = [EntryPayload::Blank, EntryPayload::Membership(membership), assignment, EntryPayload::Blank];
    let log_id = |index| openraft::testing::log_id::<Types>(3, 7, index);
    let entries = (0..).zip(payloads).map(|(index, payload)| EntryOf::<Types> { log_id: log_id(index), payload });

    let mut store = store(directory, GENERATION);
    store.save_vote(&Vote::new_committed(3, 7)).await.unwrap();
    store.append(entries, IOFlushed::noop()).await.unwrap();
    store.truncate_after(Some(log_id(2))).await.unwrap();
    store.save_snapshot(Image::default()).await.unwrap();
    store.purge(log_id(0)).await.unwrap();
    store
}

/// One directory serves the whole suite, as each generation starts empty.
struct NextGeneration(Arc<DataDir>);

impl StoreBuilder<Types, Store, Machine> for NextGeneration {
    async fn build(&self) -> Result<((), Store, Machine), StorageError<Types>> {
        let store = store(&self.0, GenerationId { cluster: Uuid::new_v4(), number: 0 });
        Ok(((), store.clone(), Machine::new(store)))
    }
}

#[tokio::test]
async fn the_store_passes_the_suite_of_openraft() {
    let path = TempDir::new().unwrap();
    Suite::test_all(NextGeneration(open(path.path()))).await.unwrap();
}

#[tokio::test]
async fn version_1_has_these_bytes() {
    let path = TempDir::new().unwrap();
    let directory = open(path.path());
    filled(&directory).await;

    let identity = fs::read_to_string(path.path().join("node.json")).unwrap();
    assert_eq!(identity.replace(char::is_numeric, ""), r#"{"version":,"id":}"#);
    assert!(identity.starts_with(r#"{"version":1,"#));
    let stored = directory.load("kafka/members/", "00000000-0000-0000-0000-000000000001/2/7/").unwrap();
    let stored: Vec<_> =
        stored.iter().map(|(key, value)| format!("{key} {}", String::from_utf8_lossy(value))).collect();
    let id = r#"{"leader_id":{"term":3,"node_id":7},"index""#;
    let membership = r#"{"configs":[[7]],"nodes":{"7":{"worker_id":"a:8083","url":"http://a:8083"}}}"#;
    let empty = concat!(
        r#"{"meta":{"last_log_id":null,"last_membership":{"log_id":null,"membership":{"configs":[],"nodes":{}}},"#,
        r#""snapshot_id":""},"assignment":{"epoch":0,"workers":{},"jobs":[]}}"#,
    );
    let expected = [
        format!(r#"log/00000000000000000001 {{"log_id":{id}:1}},"payload":{{"Membership":{membership}}}}}"#),
        format!(r#"log/00000000000000000002 {{"log_id":{id}:2}},"payload":{{"Normal":{ASSIGNMENT}}}}}"#),
        format!("purged {id}:0}}"),
        format!("snapshot {empty}"),
        r#"vote {"leader_id":{"term":3,"node_id":7},"committed":true}"#.to_owned(),
    ];
    assert_eq!(stored, expected);
}

#[tokio::test]
async fn a_restart_resumes_its_own_generation_and_no_other() {
    let path = TempDir::new().unwrap();
    let first = open(path.path());
    let mut before = filled(&first).await;

    let copy = restart(path.path());
    let second = open(copy.path());
    assert_eq!(second.node_id(URL), first.node_id(URL));
    assert_ne!(second.node_id("http://b:8083"), first.node_id(URL));
    let mut after = store(&second, GENERATION);
    assert_eq!(after.read_vote().await.unwrap(), Some(Vote::new_committed(3, 7)));
    assert_eq!(after.get_log_state().await.unwrap(), before.get_log_state().await.unwrap());
    assert_eq!(after.try_get_log_entries(..).await.unwrap(), before.try_get_log_entries(..).await.unwrap());

    assert_eq!(store(&second, GenerationId { number: 3, ..GENERATION }).read_vote().await.unwrap(), None);
    assert_eq!(second.load("kafka/members/", "").unwrap(), BTreeMap::new());
}

#[tokio::test]
async fn any_damage_makes_a_new_node_with_a_working_disk() {
    let path = TempDir::new().unwrap();
    let first = open(path.path());
    filled(&first).await;
    let garbage = vec![0x5a; 4096];
    for (file, bytes) in [
        ("node.json", &garbage[..]),
        ("node.json", br#"{"version":2,"id":1}"#),
        ("raft/conf", &garbage),
        ("raft/db", &garbage),
        ("raft/db", b""),
    ] {
        let copy = restart(path.path());
        fs::write(copy.path().join(file), bytes).unwrap();
        let second = open(copy.path());
        assert_ne!(second.node_id(URL), first.node_id(URL), "{file}");
        assert_eq!(store(&second, GENERATION).read_vote().await.unwrap(), None, "{file}");
        assert_eq!(open(restart(copy.path()).path()).node_id(URL), second.node_id(URL), "{file}");
    }
}

#[tokio::test]
async fn a_second_worker_on_the_directory_leaves_it_alone() {
    let path = TempDir::new().unwrap();
    let (first, second) = (open(path.path()), open(path.path()));
    assert_ne!(second.node_id(URL), first.node_id(URL));
    filled(&second).await;
    assert_eq!(first.load("", "kafka").unwrap(), BTreeMap::new());
}

#[tokio::test]
async fn after_a_failed_write_the_node_goes_on_but_never_comes_back() {
    let path = TempDir::new().unwrap();
    let first = open(path.path());
    fs::remove_dir(path.path().join("raft/blobs")).unwrap();
    assert_eq!(filled(&first).await.try_get_log_entries(..).await.unwrap().len(), 2);
    assert_ne!(open(restart(path.path()).path()).node_id(URL), first.node_id(URL));
}
