//! What another configuration would do to this cluster: its part of a plan.

use std::sync::Arc;

use jiff::Timestamp;
use respool_common::{ClusterPlan, Mode, TaskEffects, Tree};

use crate::Preemptor;

impl Preemptor {
    /// Makes the next decisions under both trees, and compares them. Call it on a clone.
    pub fn into_forecast(mut self, tree: Arc<Tree>, now: Timestamp) -> ClusterPlan {
        let name = self.ledger().name().clone();
        let (mode_before, mode) = (self.ledger().tree().cluster(&name).mode, tree.cluster(&name).mode);
        let mut changed = self.clone();
        changed.set_tree(tree);
        let capacity = respool_capacity::effects(self.ledger(), changed.ledger());
        // Proposals harm nobody, so all that enforcing them does is the change's doing.
        let starts_enforcing = (mode_before, mode) == (Mode::Observe, Mode::Enforce);
        let anyway = if starts_enforcing { Vec::new() } else { self.decide_afresh(now) };
        drop(self);
        let tasks = TaskEffects::between(&anyway, &changed.decide_afresh(now));
        ClusterPlan { name, mode, stale: false, capacity, tasks }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
    use respool_common::{Decision, Ledger, Name, PoolCapacity};
    use serde_json::{from_value, json};

    use super::*;
    use crate::numbered_ids;

    const NOW: Timestamp = Timestamp::constant(100_000, 0);

    fn tree(random: &mut StdRng, mode: &str) -> Arc<Tree> {
        let mut pool = |name: &str, pools| {
            let guarantee = *["0", "1w", "3w", "20%", "45%"].choose(random).unwrap();
            let limit = *["100%", "100%", "100%", "40%"].choose(random).unwrap();
            let (share, lend) = (random.random_range(0..4), random.random_ratio(7, 8));
            json!({"name": name, "guarantee": guarantee, "limit": limit, "share": share, "lend": lend, "pools": pools})
        };
        let children = vec![pool("x", vec![]), pool("y", vec![])];
        let pools = [pool("a", children), pool("b", vec![]), pool("c", vec![])];
        let cluster = json!({"name": "c", "mode": mode, "preemption": {"hold_after": "1y"}});
        Arc::new(Tree::new(from_value(json!({"clusters": [cluster], "pools": pools})).unwrap()).unwrap())
    }

    fn cluster(random: &mut StdRng, tree: Arc<Tree>) -> Preemptor {
        let nodes = Vec::from_iter((0..4).map(|n| json!({"name": format!("n{n}"), "capacity": {"gpu": 8}})));
        let mut free = [8; 4];
        let tasks = Vec::from_iter((0..24).map(|n| {
            let (size, node) = (random.random_range(1..=4), random.random_range(0..4));
            let runs = size <= free[node];
            free[node] -= if runs { size } else { 0 };
            let since = Timestamp::from_second(random.random_range(0..90_000)).unwrap();
            json!({
                "id": format!("t{n}"), "pool": *["/a/x", "/a/y", "/b", "/c"].choose(random).unwrap(),
                "request": {"gpu": size}, "priority": random.random_range(0..2), "submitted_at": since,
                "node": runs.then(|| format!("n{node}")), "started_at": runs.then_some(since),
            })
        }));
        let state = from_value(json!({"name": "c", "nodes": nodes, "tasks": tasks})).unwrap();
        Preemptor::new(Ledger::load(tree, state, NOW).unwrap(), Vec::new())
    }

    /// A live pass, committed.
    fn pass(preemptor: &mut Preemptor, ids: &mut dyn FnMut() -> Name) -> Vec<Decision> {
        let mut decisions = preemptor.pass(NOW, NOW, ids).decisions;
        decisions.iter().for_each(|decision| preemptor.record(decision.clone()));
        decisions.retain(|decision| decision.state.holds_room());
        decisions
    }

    fn rows(preemptor: &Preemptor) -> Vec<PoolCapacity> {
        respool_capacity::report(preemptor.ledger()).partitions.remove(0).pools
    }

    #[test]
    fn a_prediction_equals_what_applying_it_does() {
        let mut evicting_plans = 0;
        for seed in 0..300 {
            let (mut random, mut ids) = (StdRng::seed_from_u64(seed), numbered_ids());
            let (old, new) =
                (tree(&mut random, ["enforce", "observe"][seed as usize % 2]), tree(&mut random, "enforce"));
            let mut live = cluster(&mut random, old);
            let mut known = BTreeSet::new();
            while let decisions @ [_, ..] = pass(&mut live, &mut ids).as_slice() {
                known.extend(decisions.iter().map(|decision| decision.id.clone()));
            }
            let (plan, mut predicted_rows) = (live.clone().into_forecast(new.clone(), NOW), rows(&live));
            for shift in plan.capacity.pools {
                let row = predicted_rows.iter_mut().find(|row| Some(&**row) == shift.before.as_ref()).unwrap();
                *row = shift.after.unwrap();
            }

            live.set_tree(new);
            let mut made = pass(&mut live, &mut ids);
            made.retain(|decision| !known.contains(&decision.id));
            assert_eq!(predicted_rows, rows(&live), "seed {seed}");
            assert_eq!(plan.tasks, TaskEffects::between(&[], &made), "seed {seed}");
            evicting_plans += usize::from(!plan.tasks.evicted.is_empty());
        }
        assert!(evicting_plans > 100, "only {evicting_plans} plans evicted anyone");
    }
}
