//! One owner's connections to the target's brokers. Each keeps its requests in order, and may break.

use std::collections::{BTreeMap, VecDeque};

use tain_kafka::writer::{BatchReply, Produce, ProduceReply};
use tain_kafka::{BrokerId, Error, ErrorCode};

use super::clusters::number;
use super::dice::Dice;
use super::target::TargetPartition;
use crate::copy::task::Event;

#[derive(Default)]
pub struct Connections(BTreeMap<BrokerId, VecDeque<Produce>>);

pub fn broken() -> Error {
    Error::Disconnected { place: "the model".to_owned(), cause: "a fault".to_owned() }
}

impl Connections {
    pub fn send(&mut self, request: Produce) {
        self.0.entry(request.broker).or_default().push_back(request);
    }

    /// One broker answers its oldest request, or its connection breaks.
    pub fn advance(&mut self, target: &mut [TargetPartition], dice: &mut Dice) -> Vec<Event> {
        let broker = dice.rng.i32(0..2);
        if dice.strikes(40) {
            let requests = self.0.remove(&broker).unwrap_or_default();
            deliver_some(&requests, target, dice);
            return requests.iter().map(|request| Event::Produced(broker, request.id, Err(broken()))).collect();
        }
        let request = self.0.entry(broker).or_default().pop_front();
        Vec::from_iter(request.map(|request| Event::Produced(broker, request.id, Ok(deliver(&request, target, dice)))))
    }

    /// Some of what was sent still arrives.
    pub fn close(&mut self, target: &mut [TargetPartition], dice: &mut Dice) {
        std::mem::take(&mut self.0).values().for_each(|requests| deliver_some(requests, target, dice));
    }
}

fn deliver_some(requests: &VecDeque<Produce>, target: &mut [TargetPartition], dice: &mut Dice) {
    for request in requests.iter().take(dice.rng.usize(..=requests.len())) {
        deliver(request, target, dice);
    }
}

fn deliver(request: &Produce, target: &mut [TargetPartition], dice: &mut Dice) -> ProduceReply {
    let mut batches = Vec::new();
    for sealed in &request.batches {
        let refuse = |code| BatchReply { error: Some(code), ..BatchReply::default() };
        let (before, after) = (dice.strikes(40), dice.strikes(40));
        let target = &mut target[number(&sealed.destination.partition)];
        batches.push(if target.log().leader() != request.broker {
            refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER)
        } else if before {
            refuse(ErrorCode::NOT_ENOUGH_REPLICAS)
        } else {
            Some(target.produce(sealed)).filter(|_| !after).unwrap_or(refuse(ErrorCode::REQUEST_TIMED_OUT))
        });
    }
    ProduceReply { batches, ..ProduceReply::default() }
}
