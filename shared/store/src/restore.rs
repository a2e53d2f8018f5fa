//! That the tables were put back to an earlier time, and so may have forgotten what was done since.

use serde::{Deserialize, Serialize};
use signfor_model::{Span, Time};

use crate::{Facts, Key, Partition, control::Pause, schema::Table::Control};

/// What a stack's parameters say.
#[derive(Clone)]
pub struct RestorePoint {
    /// Tells this restore from any earlier one that the tables remember.
    pub id: String,
    pub to: Time,
}

/// Written with the pause that holds every step. Until then, the [`RestorePoint`] alone holds them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restore {
    pub to: Time,
    pub noticed_at: Time,
    pub resumed_at: Option<Time>,
}

impl RestorePoint {
    pub fn key(&self) -> Key<Restore> {
        Partition::new(Control, "restores").key(&self.id)
    }

    /// It dates from the restored time, so that the gap counts against no retry window.
    pub fn pause(&self) -> Pause {
        Pause {
            effect: None,
            tenant: None,
            since: self.to,
            by: "the restore".into(),
        }
    }
}

impl Restore {
    /// How long reconciliation may still be finding the events of the gap.
    const RECOVERY: Span = Span::days(7);

    /// Whether a record that was last written at this time may lack what happened next.
    pub fn may_have_undone_changes_since(&self, written_at: Time) -> bool {
        written_at < self.noticed_at
    }

    /// Whether the stack may have run this event in the time that was undone.
    pub fn may_have_run(&self, event: &Facts) -> bool {
        let margin = if event.recovered {
            Self::RECOVERY
        } else {
            Span::ZERO
        };
        self.resumed_at
            .is_none_or(|resumed| event.id.time() <= resumed + margin)
    }
}
