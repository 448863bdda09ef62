use std::collections::{BTreeSet, HashSet};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::*;

struct Dice {
    rng: StdRng,
    leaves: Vec<String>,
    tasks: usize,
}

impl Dice {
    /// A few nodes under an awkward tree.
    fn cluster(seed: u64, preemption: Value) -> (Self, Rig) {
        let mut dice = Self { rng: StdRng::seed_from_u64(seed), leaves: Vec::new(), tasks: 0 };
        let pools = dice.pools("", 1);
        let nodes = Vec::from_iter((0..dice.rng.random_range(1..=4)).map(|n| dice.node(n)));
        (dice, Rig::new(pools, preemption, json!(nodes), json!([])))
    }

    fn pools(&mut self, parent: &str, depth: u32) -> Value {
        let pools = (0..self.rng.random_range(2..=3)).map(|n| {
            let (path, weight) = (format!("{parent}/p{n}"), format!("{}w", self.rng.random_range(1..=4)));
            let guarantees = [json!(null), json!(weight), json!(weight), json!("30%"), json!({"gpu": weight})];
            let pool = json!({
                "name": format!("p{n}"),
                "share": self.rng.random_range(0..=3),
                "guarantee": guarantees.choose(&mut self.rng),
                "limit": self.rng.random_bool(0.15).then_some("60%"),
                "lend": self.rng.random_bool(0.95),
            });
            if depth < 3 && self.rng.random_bool(0.3) {
                return with(pool, json!({"pools": self.pools(&path, depth + 1)}));
            }
            self.leaves.push(path);
            pool
        });
        pools.collect()
    }

    fn node(&mut self, n: u32) -> Value {
        json!({"name": format!("n{n}"), "capacity": {"gpu": 8, "cpu": 24}, "labels": {"rack": format!("r{}", n % 2)}})
    }

    /// One task, or a gang of two.
    fn tasks(&mut self) -> Vec<Value> {
        let rng = &mut self.rng;
        let constraints = [
            json!([]),
            json!([]),
            json!([]),
            json!([{"label": "rack", "in": ["r0"]}]),
            json!([{"label": "host", "at_most": 1}]),
        ];
        let gang = rng.random_bool(0.15).then(|| format!("g{}", self.tasks));
        let task = json!({
            "pool": self.leaves.choose(rng),
            "job": format!("j{}", rng.random_range(0..3)),
            "request": {"gpu": ([0, 1, 1, 1, 2, 4, 8].choose(rng)), "cpu": ([1, 2, 4, 8, 12].choose(rng))},
            "priority": rng.random_range(0..3),
            "production": rng.random_bool(0.15),
            "constraints": constraints.choose(rng),
            "gang": gang,
        });
        let ids = self.tasks..self.tasks + if gang.is_some() { 2 } else { 1 };
        self.tasks = ids.end;
        ids.map(|n| with(task.clone(), json!({"id": format!("t{n}")}))).collect()
    }
}

fn running_victims(rig: &Rig) -> Vec<Name> {
    let victims = rig.open().flat_map(|decision| &decision.victims);
    victims.filter(|victim| rig.task(&victim.task).is_some()).map(|victim| victim.task.clone()).collect()
}

#[test]
fn with_constant_demand_evictions_stop() {
    let mut evictions = 0;
    for seed in 0..60 {
        let (mut dice, mut rig) = Dice::cluster(seed, json!({}));
        let mut by_minute = Vec::new();
        for minute in 0..60 {
            if minute < 15 {
                rig.report(json!({"tasks": dice.tasks()}));
            }
            running_victims(&rig).iter().for_each(|victim| rig.requeue(victim));
            rig.pass_at(60 * minute);
            rig.start_ready();
            by_minute.push(rig.evictions());
        }
        assert_eq!(by_minute[30], by_minute[59], "seed {seed}: {:#?}", gists(&rig.stored));
        evictions += by_minute[59];
    }
    assert!(evictions > 80, "{evictions}");
}

/// The store of the rig checks that no task is in two open decisions.
#[test]
fn through_restarts_and_lost_commits_no_node_overflows_nobody_is_evicted_twice_and_no_slot_is_missed() {
    for seed in 0..60 {
        let (mut dice, mut rig) = Dice::cluster(seed, json!({"hold_after": "1day", "reservation": "1day"}));
        for _ in 0..80 {
            let ids = Vec::from_iter(rig.engine.ledger().tasks().map(|(_, entry)| entry.task.id.clone()));
            match dice.rng.random_range(0..12) {
                0..4 => rig.report(json!({"tasks": dice.tasks()})),
                4 => rig.report(json!({"removed_tasks": Vec::from_iter(ids.choose(&mut dice.rng))})),
                5 | 6 => running_victims(&rig).choose(&mut dice.rng).into_iter().for_each(|victim| rig.requeue(victim)),
                7 | 8 => drop(rig.start_ready()),
                9 if dice.rng.random() => {
                    rig.report(json!({"removed_nodes": [format!("n{}", dice.rng.random_range(0..9))]}))
                }
                9 => {
                    let n = dice.rng.random_range(0..4);
                    rig.report(json!({"nodes": [dice.node(n)]}));
                }
                10 => rig.restart(),
                _ => rig.wait(40),
            }
            let proposed = rig.propose();
            proposed[..dice.rng.random_range(0..=proposed.len())].iter().for_each(|decision| rig.commit(decision));
            rig.pass();

            let ledger = rig.engine.ledger();
            let fits = |(_, node): (_, &respool_common::ledger::NodeEntry)| node.managed.fits_in(&node.capacity);
            assert!(ledger.nodes().all(fits), "seed {seed}");
            let fresh =
                Preemptor::new(ledger.clone(), rig.stored.clone()).pass(rig.now, rig.now, &mut || name("fresh"));
            // A gang's search is bounded, so two engines may differ on it.
            let missed =
                fresh.decisions.first().filter(|decision| decision.placements.len() == 1 && !decision.approximate);
            assert_eq!(missed.map(gist), None, "seed {seed}");
        }
        let carried_on = rig.stored.iter().filter(|decision| decision.state != DecisionState::Cancelled);
        let mut seen = HashSet::new();
        assert!(
            carried_on.flat_map(|decision| &decision.victims).all(|victim| seen.insert(&victim.task)),
            "seed {seed}"
        );
    }
}

#[test]
fn as_time_and_tasks_move_on_each_choice_is_the_cheapest_of_all_subsets_on_all_nodes() {
    let pools = json!([{"name": "a", "guarantee": "100%"}]);
    let nodes = Vec::from_iter((0..80).map(|n| json!({"name": format!("n{n}"), "capacity": {"gpu": 12, "cpu": 12}})));
    let (mut rng, mut rig) =
        (StdRng::seed_from_u64(1), Rig::new(pools, json!({"delay": "0s"}), json!(nodes), json!([])));
    for round in 0..60 {
        let ledger = rig.engine.ledger();
        let mut filling = Vec::new();
        for (_, node) in ledger.nodes() {
            let mut free = [node.free(0), node.free(1)].map(|amount| amount / 1_000);
            while free[0] > 0 && free[1] > 0 {
                let [cpu, gpu] = free.map(|most| rng.random_range(1..=most.min(4)));
                free = [free[0] - cpu, free[1] - gpu];
                filling.push(json!({
                    "id": format!("r{round}.{}", filling.len()), "pool": "/a", "request": {"cpu": cpu, "gpu": gpu}, "node": node.node.name,
                    "priority": rng.random_range(0..2), "started_at": rig.now - Duration::from_secs(rng.random_range(1..999)),
                }));
            }
        }
        let need = [rng.random_range(1..9), rng.random_range(1..9)];
        let waiting = json!({"id": format!("w{round}"), "pool": "/a", "production": true, "request": {"cpu": need[0], "gpu": need[1]}});
        rig.report(json!({"tasks": filling}));
        rig.report(json!({"tasks": [waiting]}));
        rig.wait(rng.random_range(0..200));

        let ledger = rig.engine.ledger();
        let cost = |victims: &[&Task]| {
            let size = |task: &Task| task.request.iter().map(|(_, amount)| amount).max().unwrap() as i64;
            let work =
                victims.iter().map(|task| size(task) * rig.now.duration_since(task.started_at.unwrap()).as_secs());
            (victims.iter().map(|task| task.priority).max(), work.sum::<i64>(), victims.len())
        };
        let slots = ledger.nodes().flat_map(|(_, node)| {
            let tasks =
                Vec::from_iter(node.tasks.iter().map(|&task| ledger.task(task)).filter(|entry| !entry.task.production));
            (0..1 << tasks.len()).filter_map(move |set: u32| {
                let chosen = || tasks.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|(_, entry)| entry);
                let has_room = |kind: usize| {
                    node.free(kind) + chosen().map(|entry| entry.request.get(kind)).sum::<i128>() >= need[kind] * 1_000
                };
                (has_room(0) && has_room(1)).then(|| Vec::from_iter(chosen().map(|entry| &entry.task)))
            })
        });
        let cheapest = slots.map(|victims| cost(&victims)).min().unwrap();
        let mut engine = rig.engine.clone();
        let decision = engine.pass(rig.now, rig.now, &mut || name("trial")).decisions.pop().unwrap();
        let victims = Vec::from_iter(decision.victims.iter().map(|victim| rig.task(&victim.task).unwrap()));
        assert_eq!(cost(&Vec::from_iter(&victims)), cheapest, "round {round}");

        rig.pass();
        rig.report(json!({"removed_tasks": running_victims(&rig)}));
        rig.pass();
        rig.start_ready();
    }
}

/// A cluster that is large enough for searches to go through the index, and for a host or rack to get a shortlist.
impl Dice {
    const NODES: u32 = 120;

    fn large_node(&mut self, n: u32) -> Value {
        let rng = &mut self.rng;
        let rack = if rng.random_bool(0.9) { n / 2 } else { rng.random_range(0..Self::NODES / 2) };
        let more = json!({
            "labels": {"rack": rack.to_string(), "number": n.to_string()},
            "unschedulable": rng.random_bool(0.1),
            "partition": if rng.random_bool(0.08) { "other" } else { "default" },
        });
        with(node(&format!("n{n}"), 4), more)
    }

    /// Fills the free room, half of it with one pool's work.
    fn filling(&mut self, ledger: &Ledger) -> Vec<Value> {
        let Self { rng, leaves, tasks: count } = self;
        let (mut tasks, busy) = (Vec::new(), leaves.choose(rng).unwrap());
        for (_, entry) in ledger.nodes() {
            for _ in 0..entry.free(0) / 1_000 {
                *count += 1;
                let pool = if rng.random() { busy } else { leaves.choose(rng).unwrap() };
                let task = runs(&format!("t{count}"), pool, 1, &entry.node.name, rng.random_range(1..9_999_999));
                // A group keeps to one partition, since prices in another may lag a little behind its capacity.
                let group = rng.random_bool(0.2).then(|| format!("{}.{}", entry.node.partition, *count / 16));
                let more = json!({
                    "priority": rng.random_range(0..2),
                    "gang": group.as_ref().filter(|_| rng.random()),
                    "job": group,
                    "leader": rng.random_bool(0.1),
                });
                tasks.push(with(task, more));
            }
        }
        tasks
    }

    /// One waiting task, twice: with the values that it wants listed, and as ranges, which get no shortlist.
    fn waiter(&mut self) -> [Value; 2] {
        let rng = &mut self.rng;
        self.tasks += 1;
        let task = waits(&format!("t{}", self.tasks), self.leaves.choose(rng).unwrap(), rng.random_range(0..5));
        let task = with(task, json!({"priority": 1, "production": rng.random_bool(0.1)}));
        let [a, b] = [(); 2].map(|()| rng.random_range(0..Self::NODES as i32));
        let host = |n| json!([{"label": "host", "in": [format!("n{n}")]}]);
        let only = |label, n: i32| json!([{"label": label, "above": n - 1, "below": n + 1}]);
        let rack = json!([{"label": "rack", "in": [(a / 2).to_string()]}]);
        let terms = match rng.random_range(0..8) {
            0 => [host(a), only("number", a)].map(|all| json!({"constraints": all})),
            1 => [rack, only("rack", a / 2)].map(|all| json!({"constraints": all})),
            2 => [[rack, host(b)], [only("rack", a / 2), only("number", b)]].map(|any| json!({"any_of": any})),
            3 => [(); 2].map(|()| json!({"partition": "other"})),
            _ => [json!({}), json!({})],
        };
        terms.map(|terms| with(task.clone(), terms))
    }
}

#[test]
fn through_changes_to_the_tree_the_nodes_and_the_tasks_an_engine_evicts_as_a_fresh_one_would() {
    // A fresh engine cannot know of a hold, a shut cap, or the back-off from an expiry that was never committed.
    let settings = json!({"hold_after": "1y", "reservation": "1y", "max_evictions_per_minute": 1_000_000});
    let mut compared = 0;
    for seed in 0..4 {
        let mut dice = Dice { rng: StdRng::seed_from_u64(seed), leaves: Vec::new(), tasks: 0 };
        let nodes = Vec::from_iter((0..Dice::NODES).map(|n| dice.large_node(n)));
        let mut rig = Rig::new(dice.pools("", 1), settings.clone(), json!(nodes), json!([]));
        for step in 0..48 {
            if dice.rng.random_bool(0.4) {
                let [a, b, gone] = [0, 1, 2].map(|third| 3 * dice.rng.random_range(0..Dice::NODES / 3) + third);
                rig.report(json!({"removed_nodes": [format!("n{gone}")]}));
                let back =
                    (2..Dice::NODES).step_by(3).find(|n| rig.engine.ledger().find_node(&format!("n{n}")).is_none());
                let changed = [a, b].into_iter().chain(back.filter(|_| step % 8 > 0));
                rig.report(json!({"nodes": Vec::from_iter(changed.map(|n| dice.large_node(n)))}));
            }
            let ids = rig.engine.ledger().tasks().map(|(_, entry)| (entry.task.id.clone(), entry.pool.is_some()));
            let ended = ids.filter(|(_, is_managed)| dice.rng.random_bool(if *is_managed { 0.02 } else { 0.5 }));
            rig.report(json!({"removed_tasks": Vec::from_iter(ended.map(|(id, _)| id))}));
            rig.report(json!({"tasks": dice.filling(rig.engine.ledger())}));
            rig.report(json!({"tasks": ([(); 3].map(|()| dice.waiter()[0].clone()))}));

            // A pass that is never committed leaves its mark on the index all the same.
            let proposed = rig.propose();
            if step % 3 == 0 {
                proposed.iter().for_each(|decision| rig.commit(decision));
                let victim = rig.open().next().and_then(|open| open.victims.first()).map(|first| first.task.clone());
                victim.inspect(|victim| rig.refuse(Some(victim)));
            }
            if step % 5 == 3 {
                let settings = with(settings.clone(), json!({"min_runtime": (["0s", "100h"].choose(&mut dice.rng))}));
                dice.leaves.clear();
                let mut pools = dice.pools("", 1);
                pools[0]["max_jobs"] = json!(dice.rng.random_bool(0.3).then_some(150));
                rig.engine.set_tree(tree(&pools, "enforce", &settings));
            }

            let known = rig.engine.ledger();
            let nodes = Vec::from_iter(known.nodes().map(|(_, entry)| entry.node.clone()));
            let tasks = Vec::from_iter(known.tasks().map(|(_, entry)| entry.task.clone()));
            let mut loaded = Ledger::new(known.name().clone(), known.tree().clone());
            loaded.apply(Changes { nodes, tasks, ..Changes::default() });
            let mut fresh = Preemptor::new(loaded, rig.stored.clone());
            for _ in 0..8 {
                let [listed, ranged] = dice.waiter();
                let [ours, theirs] = [(&mut rig.engine, &listed), (&mut fresh, &ranged)].map(|(engine, task)| {
                    let answer = engine.what_if(from_value(task.clone()).unwrap(), rig.now, rig.now).unwrap();
                    // Nodes with room tie, and a bounded search depends on the order of tasks.
                    let exact = |made: &Decision| !made.victims.is_empty() && !made.approximate;
                    (answer.reason, answer.decision.filter(exact).as_ref().map(victims))
                });
                assert_eq!(ours, theirs, "seed {seed}, step {step}: {listed}");
                compared += usize::from(ours.1.is_some());
            }

            let fresh = Preemptor::new(rig.engine.ledger().clone(), rig.stored.clone());
            let [ours, theirs] = [rig.engine.clone(), fresh].map(|engine| {
                let decisions = engine.into_outcome(rig.now).decisions.into_iter();
                let exact = decisions.take_while(|made| !made.victims.is_empty() && !made.approximate);
                exact.map(|made| victims(&made)).collect::<Vec<_>>()
            });
            assert_eq!(ours, theirs, "seed {seed}, step {step}");

            let ledger = rig.engine.ledger();
            let waiting = ledger.partitions().iter().flat_map(|partition| partition.waiting());
            let waiting = waiting.map(|task| &ledger.task(task).task.id);
            rig.report(json!({"removed_tasks": Vec::from_iter(waiting.skip(3))}));
            rig.wait(dice.rng.random_range(0..200));
        }
    }
    assert!(compared > 400, "{compared}");
}

fn victims(decision: &Decision) -> BTreeSet<Name> {
    decision.victims.iter().map(|victim| victim.task.clone()).collect()
}
