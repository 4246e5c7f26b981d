//! The data directory: a node id and one sled database, which this process alone may use.
//!
//! Nothing in it is needed to recover, so no fault of the disk stops a worker. It goes on from
//! memory, and is a new node after its next start. The one thing that must never happen is an old
//! node id with a log or a vote that has gone back in time.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::cluster::rules::NodeId;

const VERSION: u32 = 1;
const LOCK: &str = "lock";
const IDENTITY: &str = "node.json";
const DATABASE: &str = "raft";
/// sled opens some damaged files as an empty database. The missing id gives that away.
const ID_KEY: &str = "id";
const CACHE_BYTES: u64 = 1 << 20;

/// A value to store, or `None` to remove the key.
pub type Writes = Vec<(String, Option<Vec<u8>>)>;

#[derive(Serialize, Deserialize)]
struct Identity {
    version: u32,
    id: u64,
}

pub struct DataDir {
    path: PathBuf,
    id: u64,
    /// `None` once we run from memory.
    database: Mutex<Option<sled::Db>>,
    /// So that the groups wait for the database as tasks, and not each on a thread.
    turn: Arc<tokio::sync::Mutex<()>>,
    _lock: Option<File>,
}

impl DataDir {
    /// With no `path` given, it is private to the user and the listener's `port`.
    pub fn open(path: Option<&Path>, port: u16) -> Self {
        let user = rustix::process::getuid().as_raw();
        let (path, owner) = match path {
            Some(path) => (path.to_owned(), None),
            None => (std::env::temp_dir().join(format!("tain-{user}-{port}")), Some(user)),
        };
        let opened = lock(&path, owner).and_then(|lock| Ok((lock, resume_or_create(&path)?)));
        match opened {
            Ok((lock, (id, database))) => {
                Self { path, id, database: Mutex::new(Some(database)), turn: Arc::default(), _lock: Some(lock) }
            }
            Err(error) => {
                report_unusable(&path, &error);
                Self { path, ..Self::in_memory() }
            }
        }
    }

    /// A node that is new at each start, and touches no file.
    pub fn in_memory() -> Self {
        Self {
            path: PathBuf::new(),
            id: fastrand::u64(..),
            database: Mutex::new(None),
            turn: Arc::default(),
            _lock: None,
        }
    }

    /// It depends on the address, so that a directory copied to another host makes another node.
    pub fn node_id(&self, url: &str) -> NodeId {
        let digest = openssl::sha::sha256(format!("{}/{url}", self.id).as_bytes());
        digest[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte))
    }

    /// Runs `work`, which blocks on the disk, once all earlier work has ended.
    pub async fn in_turn<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> T + Send + 'static,
    ) -> Result<T, tokio::task::JoinError> {
        let turn = self.turn.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || (work(self), turn).0).await
    }

    /// Reads the keys under `group` + `current`, without that prefix, and drops the group's others.
    pub fn load(&self, group: &str, current: &str) -> io::Result<BTreeMap<String, Vec<u8>>> {
        let (database, mut values) = (self.database(), BTreeMap::new());
        let Some(database) = &*database else { return Ok(values) };
        for pair in database.scan_prefix(group) {
            let (key, value) = pair?;
            if let Some(name) = key[group.len()..].strip_prefix(current.as_bytes()) {
                values.insert(String::from_utf8_lossy(name).into_owned(), value.to_vec());
            } else {
                database.remove(key)?;
            }
        }
        Ok(values)
    }

    /// Blocks until the writes would survive a power cut, or the node id would not.
    pub fn write(&self, writes: Writes) -> io::Result<()> {
        let mut database = self.database();
        let Some(Err(error)) = database.as_ref().map(|database| write_and_sync(database, &self.path, writes)) else {
            return Ok(());
        };
        report_unusable(&self.path, &error);
        self.forget_identity()?;
        *database = None;
        Ok(())
    }

    /// Gives up on the disk, for a node that takes a new id because it could not go on with it.
    pub fn abandon(&self) {
        if self.database().take().is_some()
            && let Err(error) = self.forget_identity()
        {
            tracing::error!("cannot clear {}: {error}. Empty it before this worker next starts", self.path.display());
        }
    }

    fn forget_identity(&self) -> io::Result<()> {
        fs::remove_file(self.path.join(IDENTITY)).and_then(|()| sync(&self.path)).or_else(unless_missing)
    }

    fn database(&self) -> MutexGuard<'_, Option<sled::Db>> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn report_unusable(path: &Path, error: &io::Error) {
    let remedy = match error.kind() {
        ErrorKind::WouldBlock => "Give each worker a tain.data.dir of its own, or leave it unset",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "Free some space there, or set tain.data.dir to another disk"
        }
        _ => "Set tain.data.dir to a directory that this user can write to",
    };
    tracing::error!(
        "cannot use the data directory {}: {error}. {remedy}, and restart this worker. Until then it keeps its Raft \
         state in memory, and copying goes on",
        path.display()
    );
}

fn lock(path: &Path, owner: Option<u32>) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    // Anyone can put a directory or a link in the temporary directory before we come.
    let found = fs::symlink_metadata(path)?;
    if owner.is_some_and(|user| found.uid() != user || !found.is_dir()) {
        return Err(io::Error::other("it belongs to another user"));
    }
    let file = File::create(path.join(LOCK))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::new(ErrorKind::WouldBlock, "another worker is using it")),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn resume_or_create(path: &Path) -> io::Result<(u64, sled::Db)> {
    match fs::read(path.join(IDENTITY)) {
        Err(error) if error.kind() == ErrorKind::NotFound => create(path),
        identity => identity.and_then(|identity| resume(path, &identity)).or_else(|error| {
            tracing::warn!(
                "the data directory {} is corrupt or of another version: {error}. This worker clears it and joins as a \
                 new node, and nothing is lost. If it happens again, check the disk",
                path.display()
            );
            create(path)
        }),
    }
}

fn resume(path: &Path, identity: &[u8]) -> io::Result<(u64, sled::Db)> {
    let Identity { version, id } = serde_json::from_slice(identity)?;
    if version != VERSION {
        return Err(io::Error::other(format!("its version is {version}, and ours is {VERSION}")));
    }
    let database = open_database(path)?;
    if database.get(ID_KEY)?.as_deref() != Some(id.to_string().as_bytes()) {
        return Err(io::Error::other("its database has lost its contents"));
    }
    Ok((id, database))
}

fn create(path: &Path) -> io::Result<(u64, sled::Db)> {
    fs::remove_file(path.join(IDENTITY)).or_else(unless_missing)?;
    fs::remove_dir_all(path.join(DATABASE)).or_else(unless_missing)?;
    let (id, database) = (fastrand::u64(..), open_database(path)?);
    // None of this need be synced: whatever a power cut tears here is taken for corruption.
    database.insert(ID_KEY, id.to_string().as_bytes())?;
    database.flush()?;
    File::create(path.join(IDENTITY))?.write_all(&serde_json::to_vec(&Identity { version: VERSION, id })?)?;
    Ok((id, database))
}

fn open_database(path: &Path) -> io::Result<sled::Db> {
    let config = sled::Config::new().path(path.join(DATABASE)).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    // sled panics on some kinds of damage.
    let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()));
    Ok(opened.map_err(|_| io::Error::other("its database cannot be read"))??)
}

fn write_and_sync(database: &sled::Db, path: &Path, writes: Writes) -> io::Result<()> {
    let mut batch = sled::Batch::default();
    for (key, value) in writes {
        match value {
            Some(value) => batch.insert(key.as_bytes(), value),
            None => batch.remove(key.as_bytes()),
        }
    }
    database.apply_batch(batch)?;
    database.flush()?;
    // On Linux sled's flush is no fsync (sled issue 1452), and it never syncs its files for large values.
    let (files, mut has_blobs) = (path.join(DATABASE), false);
    for blob in fs::read_dir(files.join("blobs"))? {
        sync(&blob?.path()).or_else(unless_missing)?;
        has_blobs = true;
    }
    if has_blobs {
        sync(&files.join("blobs"))?;
    }
    File::open(files.join("db"))?.sync_data()
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn unless_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
