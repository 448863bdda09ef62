//! Admission, and the search for victims. Pure: no I/O and no clock.
//!
//! A [`Preemptor`] keeps a view of one cluster as it will be once its open decisions are carried out (`world`).
//! In a pass the `queue` says whose turn it is, a `claim` says whom that task may evict, `search` finds the best node
//! for it, and `plan` puts together gangs and limits. `life` moves open decisions on. Indexes are kept up change by
//! change, so a pass costs what changed and not what exists.

pub mod chooser;
mod claim;
mod cost;
mod explain;
mod forecast;
mod holds;
mod life;
mod pass;
mod plan;
mod preemptor;
mod proposals;
mod queue;
mod reasons;
mod search;
mod world;

use jiff::Timestamp;
use respool_common::{Decision, Ledger, Name, Outcome};

use crate::pass::Occasion;
pub use crate::{
    pass::{Pass, Stats},
    preemptor::Preemptor,
};

/// One whole pass at one instant, whatever the cluster's mode, with victims leaving at once.
pub fn decide(ledger: Ledger, now: Timestamp) -> Outcome {
    Preemptor::new(ledger, Vec::new()).into_outcome(now)
}

impl Preemptor {
    /// With the decisions that [`decide`] makes, for questions about them.
    pub fn decided(ledger: Ledger, now: Timestamp) -> Self {
        let mut preemptor = Self::new(ledger, Vec::new());
        let decisions = preemptor.decide_afresh(now);
        decisions.into_iter().for_each(|decision| preemptor.record(decision));
        preemptor.cap = Default::default();
        preemptor
    }

    /// As [`decide`], around the decisions that hold room. Proposals are made afresh.
    pub fn into_outcome(mut self, now: Timestamp) -> Outcome {
        let decisions = self.decide_afresh(now);
        let waiting = self.ledger().partitions().iter().flat_map(|partition| partition.waiting());
        let waiting = waiting.filter(|&task| self.world.is_queued(task)).map(|task| self.reason(task)).collect();
        Outcome { decisions, waiting }
    }

    fn decide_afresh(&mut self, now: Timestamp) -> Vec<Decision> {
        self.undo_unconfirmed();
        self.docket.reconsider();
        self.holds = Default::default();
        self.queue.wake_if(|_, _| true);
        self.run(Occasion::Offline, now, now, &mut numbered_ids()).decisions
    }
}

/// Ids for decisions that no store will see: d1, d2 and so on.
pub fn numbered_ids() -> impl FnMut() -> Name {
    let mut count = 0u64;
    move || {
        count += 1;
        format!("d{count}").parse().expect("a letter and digits make a name")
    }
}
