//! One partition's state within a task.
//!
//! ```text
//! Closed ──▶ Opening ──▶ Starting ──▶ Copying ──▶ Draining ──▶ Closed
//! ```

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::Plan;
use tain_kafka::batch::Producer;
use tain_kafka::reader::{LogBounds, Position};
use tain_kafka::settings::Backoff;
use uuid::Uuid;

use super::classify::Bisection;
use super::elections::TargetLog;
use super::invariants::Invariants;
use super::screen::Screen;
use super::writes::Writes;
use super::{Blockage, CopySettings, Fetched, Ledger, Meter, Rules};
use crate::offset_map::Route;
use crate::source::open::Watch;

/// A broker's default `message.max.bytes`, for a target that will not tell us its own.
const DEFAULT_MAX_BYTES: usize = 1_048_588;
/// Five of these in flight fill 500 Mbit/s over an 80 ms round trip.
const MERGED_BYTES: usize = 1 << 20;
const REOPEN: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

pub(super) struct Lane {
    pub route: Route,
    /// The name that transforms see.
    pub remote: Arc<str>,
    pub plan: Arc<Plan>,
    pub phase: Phase,
    pub assigned_at: Instant,
    /// No longer ours: it goes once its claim is released.
    pub leaving: bool,
    pub ledger: Option<Ledger>,
    pub storage: Storage,
    pub writes: Writes,
    pub invariants: Invariants,
    pub limits: Limits,
    pub screen: Screen,
    pub blocked: Option<Blocked>,
    /// How often it has closed since it last got anywhere.
    pub failures: u32,
    pub bounds: Option<LogBounds>,
    pub target_log: TargetLog,
    pub marked: bool,
    pub watch: Watch,
    /// The latest seek that the map topic has shown, obeyed or not.
    pub seen_seek: Option<Uuid>,
    pub meter: Meter,
}

pub(super) enum Phase {
    Closed {
        retry_at: Instant,
    },
    Opening {
        since: Instant,
        /// The target offsets that are being compared, once every other step is done.
        comparing: Option<Range<i64>>,
    },
    /// Its start is being committed, so that even an early crash can be compared.
    Starting(Producer),
    Copying(Box<Flow>),
    /// Nothing more is read. It closes when the writer has no more of its batches.
    Draining {
        flow: Box<Flow>,
        until: Option<Instant>,
        blockage: Option<Blockage>,
    },
}

/// How the ledger stands to what is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Storage {
    pub changed: bool,
    pub committing: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    /// The target topic's `max.message.bytes`.
    pub described: Option<usize>,
    /// From the target's refusals, which also count what it adds by recompressing.
    pub learned: Option<usize>,
    pub bisection: Option<Bisection>,
}

pub(super) struct Blocked {
    pub blockage: Blockage,
    /// The position that it has to get past. With none, a fetch that works is proof enough.
    pub at: Option<i64>,
}

/// What an open lane has between the reader and the writer.
pub(super) struct Flow {
    pub input: VecDeque<Fetched>,
    /// The job that is preparing the input before that.
    pub job: Option<u64>,
    /// Everything before it is with the writer, or is not to be copied.
    pub prepared: Position,
    /// Whether the last fetch left records on the source.
    pub is_behind: bool,
    pub merging: bool,
    pub held_back_since: Option<Instant>,
    /// The source's latest complaint, and since when it has had any.
    pub read_trouble: Option<(Instant, String)>,
    pub write_trouble: Option<String>,
    /// The target has been silent for so long that the lane gave its share of the budget back.
    pub stalled: bool,
    pub open_transaction: Option<OpenTransaction>,
    /// The topics that scattered batches are bound for.
    pub routed: BTreeSet<Arc<str>>,
    /// When our transaction that holds the last acknowledged batch was opened.
    pub last_transaction: Option<Instant>,
    /// Whether the target's end is being asked for.
    pub is_locating: bool,
}

pub(super) struct OpenTransaction {
    pub offset: i64,
    pub since: Instant,
    /// Once it has been open for long, the source is asked whose it is.
    pub asked: bool,
    pub owner: Option<String>,
}

impl Flow {
    pub fn new(prepared: Position) -> Box<Self> {
        Box::new(Self {
            input: VecDeque::new(),
            job: None,
            prepared,
            is_behind: false,
            merging: false,
            held_back_since: None,
            read_trouble: None,
            write_trouble: None,
            stalled: false,
            open_transaction: None,
            routed: BTreeSet::new(),
            last_transaction: None,
            is_locating: false,
        })
    }

    pub fn drop_input(&mut self) {
        self.input.clear();
        self.job = None;
    }
}

impl Lane {
    pub fn new(route: Route, remote: Arc<str>, plan: Arc<Plan>, now: Instant) -> Self {
        Self {
            route,
            remote,
            plan,
            phase: Phase::Closed { retry_at: now },
            assigned_at: now,
            leaving: false,
            ledger: None,
            storage: Storage::default(),
            writes: Writes::new(),
            invariants: Invariants::default(),
            limits: Limits::default(),
            screen: Screen::default(),
            blocked: None,
            failures: 0,
            bounds: None,
            target_log: TargetLog::default(),
            marked: false,
            watch: Watch::default(),
            seen_seek: None,
            meter: Meter::default(),
        }
    }

    pub fn scatters(&self) -> bool {
        *self.plan == Plan::Scatter
    }

    pub fn position(&self) -> Option<Position> {
        self.ledger.as_ref().map(|ledger| ledger.position)
    }

    pub fn flow(&self) -> Option<&Flow> {
        match &self.phase {
            Phase::Copying(flow) | Phase::Draining { flow, .. } => Some(flow),
            _ => None,
        }
    }

    pub fn flow_mut(&mut self) -> Option<&mut Flow> {
        match &mut self.phase {
            Phase::Copying(flow) | Phase::Draining { flow, .. } => Some(flow),
            _ => None,
        }
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.phase, Phase::Opening { .. })
    }

    pub fn is_stored(&self) -> bool {
        self.storage == Storage::default()
    }

    /// Drops what is not stored, for the next opening to find.
    pub fn forget_ledger(&mut self) {
        (self.ledger, self.storage.changed) = (None, false);
        self.writes.doubt();
    }

    /// Counts a failure, and gives the time to open again.
    pub fn back_off(&mut self, now: Instant) -> Instant {
        self.failures += 1;
        now + REOPEN.after(self.failures)
    }

    /// Notes that the ledger has moved on.
    pub fn progressed(&mut self) {
        self.storage.changed = true;
        self.failures = 0;
        self.blocked = None;
    }

    /// `smooth_bytes` is the most that a rate limit lets one batch be.
    pub fn rules(&self, settings: &CopySettings, smooth_bytes: usize) -> Rules {
        let Limits { described, learned, bisection } = self.limits;
        let producer = &settings.producer;
        let lower = [learned, producer.max_request_size].into_iter().flatten();
        Rules {
            remote: Arc::clone(&self.remote),
            partition: self.route.source.partition,
            pipeline: Arc::clone(&settings.pipeline),
            plan: Arc::clone(&self.plan),
            codec: producer.compression,
            level: producer.compression_level,
            max_bytes: lower.fold(described.unwrap_or(DEFAULT_MAX_BYTES), usize::min),
            hard_max_bytes: producer.max_request_size,
            merged_bytes: MERGED_BYTES.min(smooth_bytes),
            merge_all: self.flow().is_some_and(|flow| flow.merging),
            bisection,
            echoes: self.screen.echoes.clone(),
            budget: settings.budget.clone(),
        }
    }
}
