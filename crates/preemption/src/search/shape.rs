//! What a task asks of a node, apart from whose task it is.

use std::sync::Arc;

use respool_common::{
    Amount, Constraint, Name, Node, Task,
    ledger::{Kind, TaskEntry, Vector},
};
use smallvec::SmallVec;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    /// One node's amounts fit 64 bits.
    pub wants: SmallVec<[(Kind, i64); 4]>,
    pub filter: Filter,
}

/// Equal for tasks that the same nodes suit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filter(Option<Arc<Terms>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Terms {
    tolerations: Vec<Name>,
    constraints: Vec<Constraint>,
    any_of: Vec<Vec<Constraint>>,
}

impl Shape {
    pub fn of(entry: &TaskEntry) -> Self {
        Self {
            wants: entry.request.iter().map(|(kind, amount)| (kind, amount as i64)).collect(),
            filter: Filter::of(&entry.task),
        }
    }

    pub fn fits_in(&self, room: &Vector) -> bool {
        self.wants.iter().all(|&(kind, amount)| i128::from(amount) <= room.get(kind))
    }

    /// How many tasks of this shape fit.
    pub fn times_in(&self, room: impl Fn(Kind) -> Amount) -> usize {
        let times = self.wants.iter().map(|&(kind, amount)| (room(kind).max(0) as i64 / amount) as usize);
        times.min().unwrap_or(usize::MAX)
    }
}

impl Filter {
    pub fn of(Task { tolerations, constraints, any_of, .. }: &Task) -> Self {
        let terms =
            || Terms { tolerations: tolerations.clone(), constraints: constraints.clone(), any_of: any_of.clone() };
        Self((!tolerations.is_empty() || !constraints.is_empty() || !any_of.is_empty()).then(|| Arc::new(terms())))
    }

    /// Whether a node's labels meet its constraints.
    pub fn accepts(&self, node: &Node) -> bool {
        self.0.as_ref().is_none_or(|terms| node.meets(&terms.constraints, &terms.any_of))
    }

    /// Whether it has an `at_most`, so that the job's other tasks matter.
    pub fn spreads(&self) -> bool {
        self.0.as_ref().is_some_and(|terms| terms.constraints.iter().any(|constraint| constraint.at_most.is_some()))
    }
}

/// Whether a node may take a task, leaving room and `at_most` aside.
pub(crate) fn suits(task: &Task, node: &Node) -> bool {
    !node.unschedulable && task.tolerates(node) && task.accepts(node)
}

/// A label that one of a task's constraints needs, and that the node does not have.
pub(crate) fn lacked_label<'t>(task: &'t Task, node: &Node) -> Option<&'t Name> {
    let unmet =
        task.constraints.iter().find(|constraint| node.label(&constraint.label).is_none() && !constraint.accepts(node));
    unmet.map(|constraint| &constraint.label)
}
