//! Finds the form of a new topic that is nearest to the wish among those which a cluster accepts. It does no I/O.
//!
//! No request lists what a cluster accepts, and each service words its refusals in its own way. So the wish is tried
//! first, then the topic with only the configs that it must have, and then each other config is added in a trial.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::NewTopic;
use crate::{Error, ErrorCode, Result};

type Config = (String, String);

/// What to do if a cluster refuses a config.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fallback {
    /// To try in its place, the best first.
    pub instead: Vec<Config>,
    /// Whether the topic is refused too if all of those are.
    pub is_needed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedConfig {
    pub key: String,
    pub value: String,
    pub instead: Option<Config>,
    /// In the cluster's words.
    pub reason: String,
}

impl RefusedConfig {
    pub fn new(key: &str, value: &str, error: &Error) -> Self {
        let reason = match error {
            Error::Refused { detail: Some(detail), .. } => detail.clone(),
            Error::Refused { code, .. } => code.to_string(),
            other => other.to_string(),
        };
        Self { key: key.to_owned(), value: value.to_owned(), instead: None, reason }
    }
}

impl fmt::Display for RefusedConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={} ({})", self.key, self.value, self.reason)?;
        self.instead.iter().try_for_each(|(key, value)| write!(f, ", and takes {key}={value} instead"))
    }
}

pub(super) struct Fitting<'a> {
    wish: &'a NewTopic,
    stage: Stage,
    /// The place of the current factor among [`Self::factors`], or of the current candidate among its key's.
    attempt: usize,
    factor: i16,
    accepted: BTreeMap<String, String>,
    /// The keys that may give way, and have yet to be tried.
    pending: VecDeque<&'a String>,
    refused: Vec<RefusedConfig>,
}

enum Stage {
    Whole,
    /// Only the configs that have no fallback.
    Bare,
    /// The first pending key, with the refusal of its own value if there has been one.
    Adding(Option<Error>),
    Fitted,
}

impl<'a> Fitting<'a> {
    pub fn new(wish: &'a NewTopic) -> Self {
        let (pending, bare): (Vec<_>, Vec<_>) = wish.configs.keys().partition(|key| wish.fallbacks.contains_key(*key));
        let accepted = bare.into_iter().map(|key| (key.clone(), wish.configs[key].clone())).collect();
        let (factor, pending) = (wish.replication_factor, pending.into());
        Self { wish, stage: Stage::Whole, attempt: 0, factor, accepted, pending, refused: Vec::new() }
    }

    pub fn wish(&self) -> &'a NewTopic {
        self.wish
    }

    /// Whether the next request only asks, and creates nothing.
    pub fn is_trial(&self) -> bool {
        matches!(self.stage, Stage::Bare | Stage::Adding(_))
    }

    pub fn request(&self) -> NewTopic {
        let mut configs =
            if matches!(self.stage, Stage::Whole) { self.wish.configs.clone() } else { self.accepted.clone() };
        configs.extend(self.candidate().filter(|_| matches!(self.stage, Stage::Adding(_))));
        NewTopic {
            name: self.wish.name.clone(),
            replication_factor: self.factor,
            configs,
            fallbacks: BTreeMap::new(),
            ..*self.wish
        }
    }

    /// Takes in the answer to [`Self::request`], and gives the outcome once there is one.
    pub fn answer(&mut self, answer: Result<()>, brokers: i16) -> Option<Result<Vec<RefusedConfig>>> {
        let objection = match answer {
            Err(error) if !error.code().is_some_and(ErrorCode::is_objection) => return Some(Err(error)),
            answer => answer.err(),
        };
        match (&mut self.stage, objection) {
            (Stage::Whole | Stage::Fitted, None) => return Some(Ok(std::mem::take(&mut self.refused))),
            (Stage::Fitted, Some(error)) => return Some(Err(error)),
            (Stage::Whole | Stage::Bare, Some(error)) => return self.try_another_shape(error, brokers).map(Err),
            (Stage::Bare, None) => self.next_key(),
            (Stage::Adding(refusal), None) => {
                let (refusal, taken) = (refusal.take(), self.candidate());
                self.accepted.extend(taken.clone());
                self.settle_key(refusal, taken);
            }
            (Stage::Adding(refusal), Some(error)) => {
                let refusal = refusal.get_or_insert(error).clone();
                self.attempt += 1;
                if self.candidate().is_none() {
                    if self.pending.front().is_some_and(|key| self.wish.fallbacks[*key].is_needed) {
                        return Some(Err(refusal));
                    }
                    self.settle_key(Some(refusal), None);
                }
            }
        }
        None
    }

    /// Gives the error back if there is none left.
    fn try_another_shape(&mut self, error: Error, brokers: i16) -> Option<Error> {
        let may_be_the_factor = error.code() != Some(ErrorCode::INVALID_CONFIG);
        match self.factors(brokers).get(self.attempt + 1).filter(|_| may_be_the_factor) {
            Some(&factor) => (self.factor, self.attempt) = (factor, self.attempt + 1),
            None if matches!(self.stage, Stage::Whole) && !self.pending.is_empty() => {
                (self.stage, self.factor, self.attempt) = (Stage::Bare, self.wish.replication_factor, 0);
            }
            None => return Some(error),
        }
        None
    }

    /// Redpanda takes only odd factors, and Confluent Cloud only 3. The cluster's default comes last, since it may be 1.
    fn factors(&self, brokers: i16) -> Vec<i16> {
        let wanted = self.wish.replication_factor;
        let mut factors = vec![wanted];
        for factor in [wanted.min(brokers.max(1)), wanted | 1, 3, -1] {
            if self.wish.factor_is_default && !factors.contains(&factor) {
                factors.push(factor);
            }
        }
        factors
    }

    fn candidate(&self) -> Option<Config> {
        let key = *self.pending.front()?;
        let own = (key.clone(), self.wish.configs[key].clone());
        std::iter::once(own).chain(self.wish.fallbacks[key].instead.iter().cloned()).nth(self.attempt)
    }

    fn settle_key(&mut self, refusal: Option<Error>, instead: Option<Config>) {
        if let Some((key, error)) = self.pending.pop_front().zip(refusal) {
            self.refused.push(RefusedConfig { instead, ..RefusedConfig::new(key, &self.wish.configs[key], &error) });
        }
        self.next_key();
    }

    fn next_key(&mut self) {
        (self.stage, self.attempt) = (if self.pending.is_empty() { Stage::Fitted } else { Stage::Adding(None) }, 0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each key has the values 0 and 1, the second as a fallback, and the cluster takes any of the two.
        #[test]
        fn a_topic_gets_the_best_of_each_config_that_the_cluster_takes_and_lacks_none_that_it_needs(
            keys in prop::collection::vec((any::<[bool; 2]>(), any::<bool>()), 0..5),
            wanted in 1..6i16,
            allowed_factor in prop::option::of(Just(3i16)),
        ) {
            let (configs, fallbacks) = Default::default();
            let mut wish = NewTopic { name: "t".into(), partitions: 1, replication_factor: wanted, factor_is_default: true, configs, fallbacks };
            for (key, (_, is_needed)) in keys.iter().enumerate() {
                wish = wish.preferring(&key.to_string(), &["0", "1"]);
                wish.fallbacks.entry(key.to_string()).and_modify(|it| it.is_needed = *is_needed);
            }
            let judge = |topic: &NewTopic| {
                let takes = |(key, value): (&String, &String)| keys[key.parse::<usize>().unwrap()].0[usize::from(value == "1")];
                let is_fine = topic.configs.iter().all(takes) && allowed_factor.is_none_or(|it| it == topic.replication_factor);
                let (place, action, code) = ("B".into(), "create".into(), ErrorCode::POLICY_VIOLATION);
                if is_fine { Ok(()) } else { Err(Error::Refused { place, action, code, detail: None }) }
            };
            let mut fitting = Fitting::new(&wish);
            let (created, outcome) = (0..30).find_map(|_| {
                let (request, is_trial) = (fitting.request(), fitting.is_trial());
                let answer = judge(&request);
                let created = (answer.is_ok() && !is_trial).then_some(request);
                Some((created, fitting.answer(answer, 6)?))
            }).unwrap();

            let is_possible = keys.iter().all(|(takes, is_needed)| takes.contains(&true) || !is_needed);
            prop_assert_eq!((created.is_some(), outcome.is_ok()), (is_possible, is_possible));
            if let Some((created, refused)) = created.zip(outcome.ok()) {
                let best = |(key, (takes, _)): (usize, &([bool; 2], bool))| Some((key.to_string(), takes.iter().position(|it| *it)?.to_string()));
                prop_assert_eq!(created.configs, keys.iter().enumerate().filter_map(best).collect::<BTreeMap<_, _>>());
                prop_assert_eq!(created.replication_factor, allowed_factor.unwrap_or(wanted));
                prop_assert_eq!(refused.len(), keys.iter().filter(|(takes, _)| !takes[0]).count());
            }
        }
    }
}
