//! One worker's dealings with the members topic: what it has read, what it writes next, and when
//! it may claim a generation.
//!
//! Every lease ends within one timeout of a renewal that counted. So once a worker has read back
//! its own announcements for that long with no such renewal among them, no lease is out.

use std::time::{Duration, Instant};

use uuid::Uuid;

use super::ledger::{Generation, Ledger, Standing};
use super::record::{Entry, Key, Kind, NodeId, Peer, Record};

/// Before another try at the topic.
pub const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Who we are, for as long as the process lives.
#[derive(Clone)]
pub struct Identity {
    pub peer: Peer,
    /// Random, and new in each process.
    pub run: u64,
    /// Random too. The keys of our claims come from it.
    pub secret: Key,
    pub born: Instant,
}

/// Our announcements since the last bid that counted.
struct Silence {
    first_read: Instant,
    last_sent: Instant,
}

/// A bid that counted.
pub enum Bid {
    Ours { kind: Kind, sent: Instant },
    Theirs,
}

pub struct Discovery {
    me: Identity,
    timeout: Duration,
    ledger: Option<Ledger>,
    read_to: i64,
    caught_up: bool,
    /// A topic that was replaced since then knows nothing of the leases of its predecessor.
    ever_led: bool,
    /// When we last read a bid that counts, the backlog aside.
    heard: Option<Instant>,
    silence: Option<Silence>,
    announced: Option<Instant>,
    /// A second bid would be void until we have read back the first, or given up on it.
    write_after: Instant,
    /// The `clock_ms` of our latest record.
    awaited: Option<u64>,
    /// Our latest bid was void.
    outbid: bool,
}

impl Discovery {
    pub fn new(me: Identity, timeout: Duration) -> Self {
        let write_after = me.born;
        Self {
            me,
            timeout,
            ledger: None,
            read_to: 0,
            caught_up: false,
            ever_led: false,
            heard: None,
            silence: None,
            announced: None,
            write_after,
            awaited: None,
            outbid: false,
        }
    }

    /// The reader begins anew at `start`.
    pub fn opened(&mut self, topic: Option<Uuid>, start: i64) {
        self.ledger = Some(Ledger::new(topic, start, start == 0 && !self.ever_led));
        (self.read_to, self.caught_up, self.silence) = (start, false, None);
    }

    pub fn me(&self) -> &Identity {
        &self.me
    }

    pub fn rename(&mut self, node: NodeId) {
        self.me.peer.node = node;
    }

    pub fn read(&mut self, offset: i64, entry: &Entry, now: Instant) -> Option<Bid> {
        let counts = self.ledger.as_mut()?.read(offset, entry);
        self.read_to = offset + 1;
        if counts {
            self.ever_led = true;
            self.silence = None;
            self.heard = self.caught_up.then_some(now);
        }
        match entry {
            Entry::Record(record) if record.run == self.me.run && self.caught_up => {
                let sent = self.me.born.checked_add(Duration::from_millis(record.clock_ms))?.min(now);
                // A late record says nothing of the one that we sent in its place.
                if self.awaited.take_if(|awaited| *awaited == record.clock_ms).is_some() {
                    self.write_after = now + self.pause_after(!counts && record.kind != Kind::Announce);
                }
                if record.kind == Kind::Announce {
                    self.extend_silence(sent, now);
                }
                counts.then(|| Bid::Ours { kind: record.kind.clone(), sent })
            }
            _ => counts.then_some(Bid::Theirs),
        }
    }

    /// Rivals that both try again at once can void each other for ever. Chance breaks their step.
    fn pause_after(&mut self, void: bool) -> Duration {
        let again = std::mem::replace(&mut self.outbid, void) && void;
        let mut chance = fastrand::Rng::with_seed(self.me.run.wrapping_add_signed(self.read_to));
        if again { LONGEST_PAUSE.min(self.timeout / 8).mul_f64(chance.f64()) } else { Duration::ZERO }
    }

    /// The reader has reached the end of the log.
    pub fn reached_end(&mut self) {
        self.caught_up = true;
    }

    /// A read or a write failed, and so may the leader's have.
    pub fn failed(&mut self, now: Instant) {
        self.silence = None;
        self.write_after = now + LONGEST_PAUSE.min(self.timeout / 8);
    }

    fn extend_silence(&mut self, sent: Instant, now: Instant) {
        let first_read = match &self.silence {
            // In a longer gap the topic may have been closed to everyone.
            Some(silence) if now - silence.last_sent < self.pace() / 2 => silence.first_read,
            _ => now,
        };
        self.silence = Some(Silence { first_read, last_sent: sent });
    }

    /// `None` until we have read to the end.
    pub fn standing(&self) -> Option<&Standing> {
        self.ledger.as_ref().filter(|_| self.caught_up).map(Ledger::standing)
    }

    pub fn generation(&self) -> Option<&Generation> {
        match self.standing()? {
            Standing::Led(generation) => Some(generation),
            Standing::Unknown | Standing::Vacant => None,
        }
    }

    /// The timeout that the leader goes by.
    pub fn pace(&self) -> Duration {
        self.generation().map_or(self.timeout, |generation| generation.timeout)
    }

    /// How long to wait until a lease has surely run out.
    pub fn patience(&self) -> Duration {
        self.ledger.as_ref().map_or(self.timeout, |ledger| ledger.longest_timeout().max(self.timeout))
    }

    /// Whether renewals have stopped reaching us.
    pub fn hears_nothing(&self, now: Instant) -> bool {
        self.heard.is_none_or(|heard| now - heard > self.pace() / 2)
    }

    /// What a worker that does not lead should write now.
    pub fn seek(&mut self, now: Instant) -> Option<Record> {
        let waited =
            self.silence.as_ref().is_some_and(|silence| silence.last_sent >= silence.first_read + self.patience());
        if waited || *self.standing()? == Standing::Vacant {
            let key = self.me.secret.derive(self.read_to);
            return self.write(Kind::Claim { key, timeout_ms: millis(self.timeout) }, now);
        }
        if !self.hears_nothing(now) || self.announced.is_some_and(|at| now - at < self.pace() / 10) {
            return None;
        }
        self.write(Kind::Announce, now).inspect(|_| self.announced = Some(now))
    }

    pub fn renew(&mut self, term: u64, now: Instant) -> Option<Record> {
        let &Generation { id, key, .. } = self.generation()?;
        self.write(Kind::Renew { generation: id.number, term, key, timeout_ms: millis(self.timeout) }, now)
    }

    pub fn close(&mut self, now: Instant) -> Option<Record> {
        self.write(Kind::Close, now)
    }

    fn write(&mut self, kind: Kind, now: Instant) -> Option<Record> {
        if !self.caught_up || now < self.write_after {
            return None;
        }
        self.write_after = now + self.timeout / 2;
        let clock_ms = u64::try_from((now - self.me.born).as_millis()).ok()?;
        self.awaited = Some(clock_ms);
        Some(Record { kind, writer: self.me.peer.clone(), run: self.me.run, clock_ms, read_to: self.read_to })
    }
}

pub fn millis(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis()).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::cluster::Address;

    const TIMEOUT: Duration = Duration::from_secs(4);

    fn on_new_topic(node: NodeId, born: Instant) -> Discovery {
        let peer = Peer { node, address: Address::default() };
        let mut discovery = Discovery::new(Identity { peer, run: node << 32, secret: Key([0; 32]), born }, TIMEOUT);
        discovery.opened(None, 0);
        discovery.reached_end();
        discovery
    }

    /// Lands one record at a time, in order, behind a stranger's void bid. Returns how many it takes
    /// until one counts.
    fn records_until_a_winner(workers: &mut [Discovery], mut in_flight: VecDeque<Record>, mut now: Instant) -> i64 {
        in_flight.push_front(Record { run: 0, read_to: -1, ..in_flight[0].clone() });
        let mut landed = 0;
        while workers[0].generation().is_none() && landed < 100 {
            now += Duration::from_millis(5);
            if let Some(entry) = in_flight.pop_front().map(Entry::Record) {
                for worker in &mut *workers {
                    worker.read(landed, &entry, now);
                }
                landed += 1;
            }
            in_flight.extend(workers.iter_mut().filter_map(|worker| worker.seek(now)));
        }
        landed
    }

    #[test]
    fn a_late_bid_and_its_replacement_do_not_void_each_other_for_ever() {
        let (born, later) = (Instant::now(), TIMEOUT / 2);
        let mut worker = on_new_topic(1, born);
        let in_flight = [born, born + later].map(|now| worker.seek(now).unwrap());
        assert_eq!(records_until_a_winner(&mut [worker], in_flight.into(), born + later), 4);
    }

    #[test]
    fn rivals_in_step_do_not_void_each_other_for_ever() {
        let born = Instant::now();
        let mut rivals = [1, 2, 3].map(|node| on_new_topic(node, born));
        let in_flight = rivals.iter_mut().map(|rival| rival.seek(born).unwrap()).collect();
        assert!(records_until_a_winner(&mut rivals, in_flight, born) < 20);
    }
}
