//! Offsets that the source has deleted past the stored position. Some may have been copied and never committed.

use std::ops::Range;

use tain_connector::problems::ProblemKind;

use crate::copy::blockage::Blockage;
use crate::copy::incident::{Incident, IncidentKind};
use crate::flow::OnDataLoss;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Those that no copy is known of.
    pub offsets: Range<i64>,
    pub policy: OnDataLoss,
}

impl Loss {
    /// Puts up to `copies` records on the target down to the first of the offsets, and says how many.
    pub fn account_for(&mut self, copies: usize) -> usize {
        let taken = (self.offsets.end - self.offsets.start).min(copies as i64);
        self.offsets.start += taken;
        taken as usize
    }

    /// What to report, or why the partition must wait.
    pub fn settle(self) -> Result<Option<Incident>, Blockage> {
        let Range { start: first, end } = self.offsets;
        if first >= end || self.policy == OnDataLoss::Expect {
            return Ok(None);
        }
        let message =
            format!("offsets {first} to {} were lost: the source deleted them before they were copied", end - 1);
        if self.policy == OnDataLoss::Block {
            let remedy = "choose a position with `tain seek`, or set tain.on.data.loss=continue";
            return Err(Blockage::new(ProblemKind::DataLost, message).remedy(remedy));
        }
        Ok(Some(Incident { kind: IncidentKind::DataLost, message, lost: end.abs_diff(first) }))
    }
}
