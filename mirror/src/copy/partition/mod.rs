//! One partition's copy within a task. It makes each of its own transitions, and reaches the rest of the task only
//! through the [`TaskState`] that it is handed.
//!
//! ```text
//! Closed ──▶ Opening ──▶ Starting ──▶ Copying ──▶ Draining ──▶ Closed
//! ```
//!
//! A partition fails alone. Whatever goes wrong, it closes, its progress is committed, and it is opened again from
//! what is stored.

mod closing;
mod commits;
mod echo_filter;
mod elections;
mod equal_offsets;
mod invariants;
mod limits;
mod opening;
mod reading;
mod schemas;
mod status;
mod turns;
mod upkeep;
mod write_history;
mod writing;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::Plan;
use tain_kafka::TopicPartition;
use tain_kafka::batch::Producer;
use tain_kafka::reader::{LogBounds, Position};
use tain_kafka::settings::Backoff;
use uuid::Uuid;

use self::echo_filter::EchoFilter;
use self::elections::TargetLog;
use self::equal_offsets::EqualOffsets;
use self::invariants::Invariants;
use self::limits::BatchLimits;
pub use self::status::PartitionStatus;
pub(crate) use self::status::READ_PATIENCE;
use self::turns::Sizes;
pub(crate) use self::upkeep::{STALL, UPKEEP};
use self::write_history::WriteHistory;
use super::batches::FetchedBatches;
use super::blockage::Blockage;
use super::equal_offsets::Alignment;
use super::meter::Meter;
use super::open::SourceGrowth;
use super::progress::CopyProgress;
use super::task::Turn;
use crate::state::map::Route;

const REOPEN: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

pub struct PartitionCopy {
    route: Route,
    /// The name that transforms see.
    remote: Arc<str>,
    plan: Arc<Plan>,
    phase: Phase,
    assigned_at: Instant,
    assignment: AssignmentState,
    progress: Option<CopyProgress>,
    commit: CommitState,
    writes: WriteHistory,
    invariants: Invariants,
    limits: BatchLimits,
    echo_filter: EchoFilter,
    blocked: Option<Blocked>,
    /// How often it has closed since it last got anywhere.
    failures: u32,
    bounds: Option<LogBounds>,
    target_log: TargetLog,
    orders: SeenOrders,
    /// Another connector copies it, which is no fault.
    is_left_to_another: bool,
    meter: Meter,
}

enum Phase {
    Closed {
        retry_at: Instant,
    },
    Opening {
        since: Instant,
        /// The target offsets that are being compared, once every other step is done.
        comparing: Option<Range<i64>>,
    },
    /// Its start is being committed, so that even an early crash can be compared.
    Starting(Producer, Option<Box<Alignment>>),
    Copying(Box<CopyState>),
    /// Nothing more is read. It closes when the writer has no more of its batches.
    Draining {
        state: Box<CopyState>,
        until: Option<Instant>,
        blockage: Option<Blockage>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AssignmentState {
    Assigned,
    /// No longer the task's: it goes once its claim is released.
    Leaving,
    Gone,
}

/// How the progress stands to what is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct CommitState {
    changed: bool,
    committing: bool,
}

/// What the map topic has last shown of operators' orders.
#[derive(Default)]
struct SeenOrders {
    /// By a failover or a pause.
    is_marked: bool,
    growth: SourceGrowth,
    /// Obeyed or not.
    seek: Option<Uuid>,
}

struct Blocked {
    blockage: Blockage,
    /// The position that it has to get past. With none, a fetch that works is proof enough.
    at: Option<i64>,
}

/// What an open partition has between the reader and the writer.
struct CopyState {
    input: VecDeque<FetchedBatches>,
    /// The job that is preparing the input before that.
    job: Option<u64>,
    /// Everything before it is with the writer, or is not to be copied.
    prepared: Position,
    /// The target has the schemas of the records below it, where records wait for those.
    schemas_cleared_to: i64,
    /// Whether the last fetch left records on the source.
    is_behind: bool,
    /// How many fetches in a row have found the writer waiting for them.
    starved_fetches: u8,
    sizes: Sizes,
    /// Under a rate limit, the job's.
    turn: Option<Turn>,
    merging: bool,
    held_back_since: Option<Instant>,
    /// The source's latest complaint, and since when it has had any.
    read_trouble: Option<(Instant, String)>,
    /// The source keeps answering without the records that it says it has.
    is_unserved: bool,
    write_trouble: Option<String>,
    /// The target has been silent for so long that the partition gave its share of the budget back.
    stalled: bool,
    open_transaction: Option<OpenTransaction>,
    /// The topics that scattered batches are bound for.
    routed: BTreeSet<Arc<str>>,
    /// When our transaction that holds the last acknowledged batch was opened.
    last_transaction: Option<Instant>,
    /// Whether the target's end is being asked for.
    is_locating: bool,
    equal_offsets: Option<EqualOffsets>,
}

struct OpenTransaction {
    offset: i64,
    since: Instant,
    /// Once it has been open for long, the source is asked whose it is.
    asked: bool,
    owner: Option<String>,
}

impl CopyState {
    fn new(prepared: Position) -> Box<Self> {
        Box::new(Self {
            input: VecDeque::new(),
            job: None,
            prepared,
            schemas_cleared_to: 0,
            is_behind: false,
            starved_fetches: 0,
            sizes: Sizes::GUESSED,
            turn: None,
            merging: false,
            held_back_since: None,
            read_trouble: None,
            is_unserved: false,
            write_trouble: None,
            stalled: false,
            open_transaction: None,
            routed: BTreeSet::new(),
            last_transaction: None,
            is_locating: false,
            equal_offsets: None,
        })
    }

    fn drop_input(&mut self) {
        self.input.clear();
        (self.job, self.turn) = (None, None);
        self.equal_offsets.iter_mut().for_each(EqualOffsets::drop_input);
    }

    fn input_bytes(&self) -> usize {
        self.input.iter().map(FetchedBatches::size).sum()
    }
}

impl Phase {
    fn open(&self) -> Option<&CopyState> {
        match self {
            Self::Copying(state) | Self::Draining { state, .. } => Some(state),
            _ => None,
        }
    }

    fn open_mut(&mut self) -> Option<&mut CopyState> {
        match self {
            Self::Copying(state) | Self::Draining { state, .. } => Some(state),
            _ => None,
        }
    }
}

impl PartitionCopy {
    pub fn new(route: Route, remote: Arc<str>, plan: Arc<Plan>, now: Instant) -> Self {
        Self {
            route,
            remote,
            plan,
            phase: Phase::Closed { retry_at: now },
            assigned_at: now,
            assignment: AssignmentState::Assigned,
            progress: None,
            commit: CommitState::default(),
            writes: WriteHistory::new(),
            invariants: Invariants::default(),
            limits: BatchLimits::default(),
            echo_filter: EchoFilter::default(),
            blocked: None,
            failures: 0,
            bounds: None,
            target_log: TargetLog::default(),
            orders: SeenOrders::default(),
            is_left_to_another: false,
            meter: Meter::default(),
        }
    }

    pub fn source(&self) -> &TopicPartition {
        &self.route.source
    }

    /// The target topics that it writes, as far as they are known.
    pub fn targets(&self) -> impl Iterator<Item = &Arc<str>> {
        (!self.scatters()).then_some(&self.route.target).into_iter().chain(self.routed_topics())
    }

    /// The topics that a transform has picked for the batches under way.
    pub fn routed_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.phase.open().into_iter().flat_map(|state| &state.routed)
    }

    /// Whether the task has nothing more to do for it.
    pub fn is_gone(&self) -> bool {
        self.assignment == AssignmentState::Gone
    }

    fn scatters(&self) -> bool {
        *self.plan == Plan::Scatter
    }

    fn position(&self) -> Option<Position> {
        self.progress.as_ref().map(|progress| progress.position)
    }

    fn is_opening(&self) -> bool {
        matches!(self.phase, Phase::Opening { .. })
    }

    fn is_stored(&self) -> bool {
        self.commit == CommitState::default()
    }

    /// Drops what is not stored, for the next opening to find.
    fn forget_progress(&mut self) {
        (self.progress, self.commit.changed) = (None, false);
        self.writes.doubt();
    }

    /// Counts a failure, and gives the time to open again.
    fn back_off(&mut self, now: Instant) -> Instant {
        self.failures += 1;
        now + REOPEN.after(self.failures)
    }

    fn on_progress(&mut self) {
        self.commit.changed = true;
        self.failures = 0;
        self.blocked = None;
    }
}
