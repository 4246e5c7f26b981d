//! Says what a failover mark means for a group. A mark stops its sync, whether or not the group has moved.

use tain_connector::problems::ProblemKind;
use tain_mirror::state::map::{Direction, MapState, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum MarkedGroup {
    #[error("the group has been failed over")]
    FailedOver,
    #[error("a command is moving the group")]
    Moving,
    #[error("the group is marked but not moved")]
    NotMoved,
    #[error("the group is still marked, since its failback has not finished")]
    NotMovedBack,
    #[error("the flow has been failed over, and the group is not among those that moved")]
    LeftBehind,
}

impl MarkedGroup {
    pub fn of(state: &MapState, group: &str, now: u64) -> Option<Self> {
        let Some(mark) = state.marks().get(&Scope::Group(group.to_owned())) else {
            return state.marks().contains_key(&Scope::Flow).then_some(Self::LeftBehind);
        };
        let command = state.commands().latest().filter(|(_, command)| command.may_be_running(now));
        Some(match state.moves().get(group) {
            Some(last) if last.direction == Direction::Failover && last.done => Self::FailedOver,
            _ if command.is_some_and(|(_, it)| matches!(&*it.name, "failover" | "failback")) => Self::Moving,
            Some(last) if last.direction == Direction::Failback && last.at >= mark.at => Self::NotMovedBack,
            _ => Self::NotMoved,
        })
    }

    /// A problem of the kind `failed_over` is what the operator asked for, and so no fault.
    pub fn kind(self) -> ProblemKind {
        match self {
            Self::FailedOver | Self::Moving | Self::LeftBehind => ProblemKind::FailedOver,
            Self::NotMoved | Self::NotMovedBack => ProblemKind::NotMoved,
        }
    }

    pub fn remedy(self) -> Option<&'static str> {
        match self {
            Self::FailedOver => Some("`tain failback` brings it back"),
            Self::NotMoved => Some(
                "stop any members that it has on the target and run `tain failover` again, which names what holds it \
                 back; or `tain failback` clears the mark",
            ),
            Self::NotMovedBack => Some("run `tain failback` again, which names what holds it back"),
            Self::Moving | Self::LeftBehind => None,
        }
    }

    /// For where there is room for one text only, if the group needs someone to act.
    pub fn fault(self) -> Option<String> {
        self.remedy().filter(|_| self != Self::FailedOver).map(|remedy| format!("{self}: {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use tain_mirror::state::map::{CommandId, CommandRecord, Key, Mark, Move};
    use uuid::Uuid;

    use super::*;

    #[test]
    fn only_a_finished_move_counts_as_failed_over() {
        let mut state = MapState::default();
        let mut after = |record| {
            state.apply(&record).unwrap();
            MarkedGroup::of(&state, "g", 100)
        };
        let moved = |direction, at, done| Key::Move("g".into()).with(&Move { done, ..Move::begun(direction, at) });
        let command = |ended| {
            let record = CommandRecord { name: "failover".into(), host: "h".into(), pid: 1, at: 90, ended };
            Key::Command(CommandId { round: 1, token: Uuid::nil() }).with(&record)
        };
        assert_eq!(after(moved(Direction::Failback, 5, true)), None);
        assert_eq!(after(Key::Mark(Scope::Flow).with(&Mark { at: 10 })), Some(MarkedGroup::LeftBehind));
        assert_eq!(after(Key::Mark(Scope::Group("g".into())).with(&Mark { at: 10 })), Some(MarkedGroup::NotMoved));
        assert_eq!(after(command(false)), Some(MarkedGroup::Moving));
        assert_eq!(after(moved(Direction::Failover, 15, false)), Some(MarkedGroup::Moving));
        assert_eq!(after(command(true)), Some(MarkedGroup::NotMoved));
        assert_eq!(after(moved(Direction::Failover, 20, true)), Some(MarkedGroup::FailedOver));
        assert_eq!(after(moved(Direction::Failback, 30, false)), Some(MarkedGroup::NotMovedBack));
    }
}
