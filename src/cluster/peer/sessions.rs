//! Keeps a recorded call from being carried out again.
//!
//! A call names a session, which its recipient made up, and the recipient remembers the salt of every call in it. A
//! session that is forgotten, by a restart or to bound the memory, admits nothing. No clock plays a part.

use std::collections::HashSet;

use uuid::Uuid;

use super::seal::Salt;

/// Some minutes of heartbeats.
const CALLS_PER_SESSION: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    First,
    Replay,
    UnknownSession,
}

struct Session {
    id: Uuid,
    calls: HashSet<Salt>,
}

impl Default for Session {
    fn default() -> Self {
        Self { id: Uuid::new_v4(), calls: HashSet::new() }
    }
}

#[derive(Default)]
pub struct Sessions {
    current: Session,
    /// Still good, since a caller learns of its successor only from a reply.
    previous: Session,
}

impl Sessions {
    pub fn current(&self) -> Uuid {
        self.current.id
    }

    pub fn admit(&mut self, session: Uuid, salt: Salt) -> Admission {
        let Some(session) = [&mut self.current, &mut self.previous].into_iter().find(|known| known.id == session)
        else {
            return Admission::UnknownSession;
        };
        if !session.calls.insert(salt) {
            return Admission::Replay;
        }
        if self.current.calls.len() >= CALLS_PER_SESSION || self.previous.calls.len() >= 2 * CALLS_PER_SESSION {
            self.previous = std::mem::take(&mut self.current);
        }
        Admission::First
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_is_admitted_twice_and_a_caller_that_follows_the_replies_is_never_refused() {
        let (mut sessions, mut chance) = (Sessions::default(), fastrand::Rng::with_seed(1));
        let (mut known, mut recorded) = ([sessions.current(); 4], Vec::new());
        for serial in 0..10 * CALLS_PER_SESSION as u128 {
            let known = &mut known[chance.usize(..4)];
            recorded.push((*known, serial.to_be_bytes()));
            assert_eq!(sessions.admit(*known, serial.to_be_bytes()), Admission::First);
            *known = sessions.current();

            let (session, salt) = recorded[chance.usize(..recorded.len())];
            assert_ne!(sessions.admit(session, salt), Admission::First);
            assert_eq!(Sessions::default().admit(session, salt), Admission::UnknownSession);
        }
    }

    #[test]
    fn a_caller_that_keeps_to_one_session_cannot_grow_it_without_end() {
        let mut sessions = Sessions::default();
        let session = sessions.current();
        let admitted =
            (0..u128::from(u16::MAX)).filter(|n| sessions.admit(session, n.to_be_bytes()) == Admission::First);
        assert_eq!(admitted.count(), 2 * CALLS_PER_SESSION);
    }
}
