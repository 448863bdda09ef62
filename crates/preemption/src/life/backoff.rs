//! What a refused or expired decision leaves behind: victims and nodes to be left alone for a growing time.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use respool_common::{Decision, Name};

use super::review::still_runs;
use crate::world::{World, later};

/// The first back-off outlasts a passing fault; each further one doubles, up to about an hour.
const FIRST: Duration = Duration::from_secs(60);
const MOST_DOUBLINGS: u32 = 6;

#[derive(Clone, Debug)]
struct Strikes {
    count: u32,
    until: Timestamp,
    /// The decision that gave the last, so that it counts once however often it is recorded.
    decision: Name,
    /// For a task that could not start, the nodes to leave alone.
    nodes: HashMap<Name, Timestamp>,
}

/// By task. An entry goes with its task.
#[derive(Clone, Debug, Default)]
pub(crate) struct BackOffs {
    victims: HashMap<Name, Strikes>,
    starts: HashMap<Name, Strikes>,
}

impl BackOffs {
    /// Blames the task that the failure names, or else the victims that still run, or else every placement.
    pub fn note(&mut self, world: &mut World, decision: &Decision) {
        let named = decision.failure.as_ref().and_then(|failure| failure.task.as_ref());
        let named = named.filter(|&named| decision.tasks().any(|task| task == named));
        let is_blamed = |task: &Name| named.is_none_or(|named| named == task);
        let victims = Vec::from_iter(
            decision.victims.iter().filter(|victim| is_blamed(&victim.task) && still_runs(world, victim)),
        );
        for victim in &victims {
            world.spare(&victim.task, Some(strike(&mut self.victims, &victim.task, decision).until));
        }
        for placement in decision.placements.iter().filter(|placement| victims.is_empty() && is_blamed(&placement.task))
        {
            if world.ledger.find_task(&placement.task).is_some_and(|task| world.task(task).node.is_none()) {
                let strikes = strike(&mut self.starts, &placement.task, decision);
                strikes.nodes.retain(|_, until| *until > decision.updated_at);
                strikes.nodes.insert(placement.node.clone(), strikes.until);
            }
        }
    }

    pub fn forget(&mut self, world: &mut World, task: &Name) {
        self.starts.remove(task);
        if self.victims.remove(task).is_some() {
            world.spare(task, None);
        }
    }

    pub fn has_failed_to_start(&self, task: &Name) -> bool {
        !self.starts.is_empty() && self.starts.contains_key(task)
    }

    /// Whether a task is to leave a node alone.
    pub fn bars(&self, task: &Name, node: &Name, now: Timestamp) -> bool {
        self.starts.get(task).and_then(|strikes| strikes.nodes.get(node)).is_some_and(|&until| until > now)
    }

    pub fn bars_any(&self) -> bool {
        !self.starts.is_empty()
    }

    /// When a node next opens to a task again.
    pub fn next_end(&self, task: &Name, now: Timestamp) -> Option<Timestamp> {
        self.starts.get(task)?.nodes.values().copied().filter(|&until| until > now).min()
    }

    /// A task that keeps failing to start must not clear one node after another, so it evicts nobody until then.
    pub fn evicts_from(&self, task: &Name) -> Option<Timestamp> {
        self.starts.get(task).filter(|strikes| strikes.count > 1).map(|strikes| strikes.until)
    }
}

fn strike<'a>(all: &'a mut HashMap<Name, Strikes>, task: &Name, decision: &Decision) -> &'a mut Strikes {
    let first =
        || Strikes { count: 0, until: Timestamp::MIN, decision: decision.id.clone(), nodes: HashMap::default() };
    let strikes = all.entry(task.clone()).or_insert_with(first);
    if strikes.count == 0 || strikes.decision != decision.id {
        strikes.until = later(decision.updated_at, FIRST * (1 << strikes.count.min(MOST_DOUBLINGS)));
        (strikes.count, strikes.decision) = (strikes.count + 1, decision.id.clone());
    }
    strikes
}
