//! Counting a document's lists before they are read. A pool or a task takes up to forty times the room in
//! memory that its shortest text does, so a count that is checked afterwards comes too late.

use std::fmt;

use respool_common::{
    Problem,
    limits::{self, Limit},
};
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny},
};

use crate::document::{Node, json};

/// As many as fit in a configuration, if each sets anything.
pub(crate) const OVERRIDES: Limit = Limit { name: "overrides", most: 1_000_000 };
/// A shorter text is harmless whatever it holds.
const SMALL: usize = 4 << 20;

/// Its items take no memory.
type Counted = Option<Vec<IgnoredAny>>;

#[derive(Deserialize)]
#[expect(dead_code, reason = "the lists of tasks are checked as they are read")]
struct Lists {
    clusters: Counted,
    pools: Option<Vec<Pool>>,
    nodes: Counted,
    tasks: Option<Tasks>,
    totals: Option<Tasks>,
    removed_nodes: Counted,
    removed_tasks: Option<Tasks>,
}

/// A list that fails at its first item past the most tasks, since ten times as many may follow.
struct Tasks;

impl<'de> Deserialize<'de> for Tasks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self)
    }
}

impl<'de> de::Visitor<'de> for Tasks {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        for _ in 0..=limits::TASKS.most {
            if list.next_element::<IgnoredAny>()?.is_none() {
                return Ok(self);
            }
        }
        Err(de::Error::custom(limits::TASKS.exceeded()))
    }
}

#[derive(Deserialize)]
struct Pool {
    overrides: Counted,
    pools: Option<Vec<Pool>>,
}

/// Refuses a large JSON text that is cut short or lists too much, in a tenth of the time that reading it takes.
pub(crate) fn check_json(text: &str) -> Result<(), Problem> {
    if text.len() < SMALL {
        return Ok(());
    }
    let lists: Lists = match serde_json::from_str(text) {
        Ok(lists) => lists,
        Err(error) if error.is_eof() => return Err(json::broken(&error)),
        // serde's error keeps only the problem's text.
        Err(error) if error.to_string().starts_with(&limits::TASKS.exceeded().detail) => {
            return Err(limits::TASKS.exceeded());
        }
        // Reading it will explain the rest better.
        Err(_) => return Ok(()),
    };
    let count = |list: &Counted| list.as_ref().map_or(0, Vec::len);
    limits::CLUSTERS.check(count(&lists.clusters))?;
    limits::NODES.check(count(&lists.nodes).max(count(&lists.removed_nodes)))?;
    let pools = lists.pools.as_deref().unwrap_or_default();
    check_pools(pools, |pool| (pool.pools.as_deref().unwrap_or_default(), count(&pool.overrides)))
}

/// The same for a parsed document, whose lists are no longer than the most tasks.
pub(crate) fn check(root: &Node) -> Result<(), Problem> {
    fn list<'n>(node: &'n Node, key: &str) -> &'n [Node] {
        node.get(key).map_or(&[], Node::items)
    }
    limits::CLUSTERS.check(list(root, "clusters").len())?;
    limits::NODES.check(list(root, "nodes").len().max(list(root, "removed_nodes").len()))?;
    check_pools(list(root, "pools"), |pool| (list(pool, "pools"), list(pool, "overrides").len()))
}

/// `inside` gives a pool's children and the number of its overrides.
fn check_pools<P>(top: &[P], inside: impl Fn(&P) -> (&[P], usize)) -> Result<(), Problem> {
    let (mut pending, mut pools, mut overrides) = (vec![top], 0, 0);
    while let Some(siblings) = pending.pop() {
        pools += siblings.len();
        limits::POOLS.check(pools)?;
        for (children, own) in siblings.iter().map(&inside) {
            pending.push(children);
            overrides += own;
        }
    }
    OVERRIDES.check(overrides)
}
