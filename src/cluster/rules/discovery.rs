//! One worker's dealings with the members topic: what it has read, what it writes next, and when
//! it may claim a generation.
//!
//! Every lease ends within one timeout of a renewal that counted, or of the pledges of that renewal's
//! witnesses. So once a witness has read back its own announcements for that long with no such renewal
//! among them, pledging nothing meanwhile, no lease is out. Any other worker waits out the grace too.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::identity::{Identity, Moment};
use super::members_log::{Generation, LeaseHolder, MembersLog};
use super::record::{Entry, Kind, NodeId, PEER_VERSION, Record};

/// Before another try at the topic.
pub const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// One gap between announcements may hide a spell in which the topic was denied to everyone, and the
/// leader went on without it. This many, with never a denial, only mean that Kafka is slow.
const GAPS_OF_A_SLOW_TOPIC: u32 = 8;

/// Our announcements since the last bid that counted.
struct Silence {
    first_read: Instant,
    /// When we read the first one after the latest gap.
    unbroken_since: Instant,
    gaps: u32,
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
    grace: Duration,
    members_log: Option<MembersLog>,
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
    /// How long our latest record took to come back, unless another worker's bid has counted since.
    round_trip: Option<Duration>,
}

impl Discovery {
    pub fn new(me: Identity, timeout: Duration, grace: Duration) -> Self {
        let write_after = me.born;
        Self {
            me,
            timeout,
            grace,
            members_log: None,
            read_to: 0,
            caught_up: false,
            ever_led: false,
            heard: None,
            silence: None,
            announced: None,
            write_after,
            awaited: None,
            outbid: false,
            round_trip: None,
        }
    }

    /// The reader begins anew at `start`.
    pub fn opened(&mut self, start: i64) {
        self.members_log = Some(MembersLog::new(start, start == 0 && !self.ever_led));
        (self.read_to, self.caught_up, self.silence) = (start, false, None);
    }

    pub fn me(&self) -> &Identity {
        &self.me
    }

    pub fn rename(&mut self, node: NodeId) {
        self.me.peer.node = node;
    }

    pub fn read(&mut self, offset: i64, entry: &Entry, now: Instant) -> Option<Bid> {
        let counts = self.members_log.as_mut()?.read(offset, entry);
        self.read_to = offset + 1;
        if counts {
            self.ever_led = true;
            (self.silence, self.round_trip) = (None, None);
            self.heard = self.caught_up.then_some(now);
        }
        match entry {
            Entry::Record(record) if record.run == self.me.run && self.caught_up => {
                let sent = self.me.recall(Moment { run: record.run, clock_ms: record.clock_ms }, now)?;
                self.round_trip = Some(now - sent);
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
        let silence = self.silence.take().map_or(
            Silence { first_read: now, unbroken_since: now, gaps: 0, last_sent: sent },
            |so_far| match now - so_far.last_sent < self.pace() / 2 {
                true => Silence { last_sent: sent, ..so_far },
                false => {
                    Silence { unbroken_since: now, gaps: so_far.gaps.saturating_add(1), last_sent: sent, ..so_far }
                }
            },
        );
        self.silence = Some(silence);
    }

    /// `None` until we have read to the end.
    pub fn standing(&self) -> Option<&LeaseHolder> {
        self.members_log.as_ref().filter(|_| self.caught_up).map(MembersLog::standing)
    }

    pub fn generation(&self) -> Option<&Generation> {
        match self.standing()? {
            LeaseHolder::Led(generation) => Some(generation),
            LeaseHolder::Unknown | LeaseHolder::Vacant => None,
        }
    }

    /// The timeout that the leader goes by.
    pub fn pace(&self) -> Duration {
        self.generation().map_or(self.timeout, |generation| generation.timeout)
    }

    /// How long to wait until a lease has surely run out.
    pub fn patience(&self) -> Duration {
        self.members_log.as_ref().map_or(self.timeout, |members_log| members_log.longest_timeout().max(self.timeout))
    }

    /// Whether renewals have stopped reaching us.
    pub fn hears_nothing(&self, now: Instant) -> bool {
        self.heard.is_none_or(|heard| now - heard > self.pace() / 2)
    }

    /// Whether we will surely claim nothing for a whole [`Self::patience`] from now.
    pub fn can_pledge(&self) -> bool {
        self.silence.is_none()
    }

    /// The time that our latest record took to come back, if that leaves little of a lease.
    pub fn slow_round_trip(&self) -> Option<Duration> {
        self.round_trip.filter(|&took| took > self.pace() / 4)
    }

    /// How long leases may outlast the latest renewal without our consent.
    fn grace(&self) -> Duration {
        match self.generation() {
            Some(generation) if generation.witnesses.contains(&self.me.peer.address.worker_id) => Duration::ZERO,
            Some(generation) => generation.grace,
            None => self.grace,
        }
    }

    /// The grace, once the leader has fallen silent and that is what keeps us from a claim.
    pub fn awaited_grace(&self) -> Option<Duration> {
        let silence = self.silence.as_ref()?;
        Some(self.grace())
            .filter(|&grace| grace > self.patience() && silence.last_sent >= silence.first_read + self.pace() / 2)
    }

    fn has_outwaited_every_lease(&self) -> bool {
        self.silence.as_ref().is_some_and(|silence| {
            silence.last_sent >= silence.first_read + self.patience().max(self.grace())
                && (silence.last_sent >= silence.unbroken_since + self.patience()
                    || silence.gaps >= GAPS_OF_A_SLOW_TOPIC)
        })
    }

    /// What a worker that does not lead should write now.
    pub fn seek(&mut self, now: Instant) -> Option<Record> {
        if self.has_outwaited_every_lease() || *self.standing()? == LeaseHolder::Vacant {
            let key = self.me.secret.derive(self.me.moment(now).clock_ms);
            return self.write(Kind::Claim { key, timeout_ms: millis(self.timeout) }, now);
        }
        if !self.hears_nothing(now) || self.announced.is_some_and(|at| now - at < self.pace() / 10) {
            return None;
        }
        self.write(Kind::Announce, now).inspect(|_| self.announced = Some(now))
    }

    pub fn renew(&mut self, term: u64, witnesses: BTreeSet<String>, now: Instant) -> Option<Record> {
        let &Generation { id, key, .. } = self.generation()?;
        let (timeout_ms, grace_ms) = (millis(self.timeout), millis(self.grace));
        self.write(Kind::Renew { generation: id.number, term, key, timeout_ms, grace_ms, witnesses }, now)
    }

    pub fn close(&mut self, now: Instant) -> Option<Record> {
        self.write(Kind::Close, now)
    }

    fn write(&mut self, kind: Kind, now: Instant) -> Option<Record> {
        if !self.caught_up || now < self.write_after {
            return None;
        }
        self.write_after = now + self.timeout / 2;
        let Moment { run, clock_ms } = self.me.moment(now);
        self.awaited = Some(clock_ms);
        let (writer, read_to) = (self.me.peer.clone(), self.read_to);
        Some(Record { kind, writer, run, clock_ms, read_to, peer_version: PEER_VERSION })
    }
}

pub fn millis(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis()).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::super::record::{Key, Peer};
    use super::*;
    use crate::cluster::Address;

    const TIMEOUT: Duration = Duration::from_secs(4);

    fn on_new_topic(node: NodeId, born: Instant) -> Discovery {
        let peer = Peer { node, address: Address::default() };
        let mut discovery =
            Discovery::new(Identity { peer, run: node << 32, secret: Key([0; 32]), born }, TIMEOUT, TIMEOUT);
        discovery.opened(0);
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
