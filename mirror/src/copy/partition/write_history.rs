//! What a partition may have stored on the target since it was opened, which decides what the next opening must do.

use tain_kafka::batch::Producer;
use uuid::Uuid;

pub(super) struct WriteHistory {
    token: Uuid,
    /// A broker may have a batch of the claim's producer epoch, whose sequence numbers then cannot start again.
    is_epoch_used: bool,
    is_in_doubt: bool,
    /// The epoch stands for other origins than the records now have.
    is_outdated: bool,
    /// The producer whose first batch was refused for its epoch.
    refused: Option<Producer>,
}

impl WriteHistory {
    pub fn new() -> Self {
        Self { token: Uuid::new_v4(), is_epoch_used: false, is_in_doubt: false, is_outdated: false, refused: None }
    }

    /// The token to open with. It stays the same, and so keeps the claim, while every write is plainly refused.
    pub fn token(&mut self) -> Uuid {
        if std::mem::take(&mut self.is_epoch_used) {
            self.token = Uuid::new_v4();
        }
        self.token
    }

    /// The next opening has to take a new claim.
    pub fn use_epoch(&mut self) {
        self.is_epoch_used = true;
    }

    /// The next claim has to take a new epoch, even if it keeps offsets.
    pub fn outdate(&mut self) {
        (self.is_epoch_used, self.is_outdated) = (true, true);
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    /// The target may hold a batch that the progress does not know of.
    pub fn doubt(&mut self) {
        (self.is_epoch_used, self.is_in_doubt) = (true, true);
    }

    pub fn refuse(&mut self, producer: Producer) {
        (self.is_epoch_used, self.refused) = (true, Some(producer));
    }

    pub fn refused(&self) -> Option<Producer> {
        self.refused
    }

    /// An opening has accounted for all that the target holds.
    pub fn settle(&mut self) {
        (self.is_in_doubt, self.is_outdated) = (false, false);
    }

    pub fn are_settled(&self) -> bool {
        !self.is_in_doubt
    }
}
