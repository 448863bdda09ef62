use std::collections::HashSet;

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

/// The cluster is large enough for searches to go through the index.
#[test]
fn through_changes_to_the_tree_and_the_tasks_an_engine_evicts_as_a_fresh_one_would() {
    let mut compared = 0;
    for seed in 0..6 {
        let mut dice = Dice { rng: StdRng::seed_from_u64(seed), leaves: Vec::new(), tasks: 0 };
        let nodes = Vec::from_iter((0..70).map(|n| node(&format!("n{n}"), 8)));
        let mut rig = Rig::new(dice.pools("", 1), json!({}), json!(nodes), json!([]));
        for step in 0..60 {
            if step % 6 == 5 {
                let settings = json!({"min_runtime": (["0s", "1h"].choose(&mut dice.rng)), "hold_after": "1y"});
                dice.leaves.clear();
                rig.engine.set_tree(tree(&dice.pools("", 1), "enforce", &settings));
            }
            let (ledger, Dice { rng, leaves, tasks: count }) = (rig.engine.ledger(), &mut dice);
            let ids = ledger.tasks().map(|(_, entry)| (entry.task.id.clone(), entry.pool.is_some()));
            let ended = ids.filter(|(_, is_managed)| rng.random_bool(if *is_managed { 0.02 } else { 0.5 }));
            rig.report(json!({"removed_tasks": Vec::from_iter(ended.map(|(id, _)| id))}));
            let (mut tasks, busy) = (Vec::new(), leaves.choose(rng).unwrap());
            for (_, entry) in rig.engine.ledger().nodes() {
                for _ in 0..entry.free(0) / 1_000 {
                    let (pool, age) =
                        (if rng.random() { busy } else { leaves.choose(rng).unwrap() }, rng.random_range(1..9_999_999));
                    tasks.push(with(
                        runs("", pool, 1, &entry.node.name, age),
                        json!({"priority": rng.random_range(0..2)}),
                    ));
                }
            }
            tasks.extend(
                (0..3).map(|_| {
                    with(waits("", leaves.choose(rng).unwrap(), rng.random_range(1..5)), json!({"priority": 1}))
                }),
            );
            for task in &mut tasks {
                *count += 1;
                task["id"] = json!(format!("t{count}"));
            }
            rig.report(json!({"tasks": tasks}));

            let fresh = Preemptor::new(rig.engine.ledger().clone(), Vec::new());
            let [ours, theirs] = [rig.engine.clone(), fresh].map(|engine| {
                let decisions = engine.into_outcome(rig.now).decisions.into_iter();
                gists(&Vec::from_iter(decisions.take_while(|made| !made.victims.is_empty() && !made.approximate)))
            });
            assert_eq!(ours, theirs, "seed {seed}, step {step}");
            compared += ours.len();

            // A pass that is never committed leaves its mark on the index all the same.
            rig.propose();
            let ledger = rig.engine.ledger();
            let waiting = ledger.partitions()[0].waiting().map(|task| &ledger.task(task).task.id);
            rig.report(json!({"removed_tasks": Vec::from_iter(waiting.take(2))}));
            rig.wait(rng.random_range(0..900));
        }
    }
    assert!(compared > 500, "{compared}");
}
