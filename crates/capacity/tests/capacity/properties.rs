use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use respool_capacity::{Calculator, report};
use respool_common::{Amount, Ledger, PoolCapacity, Resources};
use serde_json::{Value, from_value, json};

use crate::{ledger, tree};

fn pools(levels: u32) -> BoxedStrategy<Value> {
    let guarantees = vec![
        json!(null),
        json!("1w"),
        json!("2.5w"),
        json!("30%"),
        json!("75%"),
        json!({"cpu": 7}),
        json!({"gpu": 1.5}),
        json!({"*": "1w", "gpu": 3}),
    ];
    let limits = vec![json!(null), json!(null), json!("60%"), json!({"cpu": 9}), json!({"gpu": 0})];
    let children =
        if levels > 1 { prop_oneof![Just(json!([])), pools(levels - 1)].boxed() } else { Just(json!([])).boxed() };
    let pool = (select(guarantees), select(limits), select(vec![0.0, 0.5, 1.0, 1.0, 3.0]), 0..5, children);
    let named = |(n, (guarantee, limit, share, lend, pools))| json!({"name": format!("p{n}"), "guarantee": guarantee, "limit": limit, "share": share, "lend": lend != 0, "pools": pools});
    vec(pool, 1..5).prop_map(move |pools| pools.into_iter().enumerate().map(named).collect()).boxed()
}

fn config() -> impl Strategy<Value = Value> {
    (pools(3), select(vec![None, None, Some("gpu")]))
        .prop_map(|(pools, primary)| json!({"clusters": [{"name": "c", "primary_resource": primary}], "pools": pools}))
}

/// An action, whom it concerns, and two sizes.
type Step = (u8, usize, u8, u8);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    vec((0..16u8, 0..40usize, 0..9u8, 0..3u8), 1..50)
}

fn start(config: Value) -> Ledger {
    ledger(config, json!([{"name": "n", "capacity": {"cpu": 24, "gpu": 5}}]), json!([]))
}

fn take(ledger: &mut Ledger, (action, subject, cpu, gpu): Step) {
    let (amounts, partition) = (json!({"cpu": cpu, "gpu": gpu}), if subject % 7 == 0 { "other" } else { "default" });
    let leaves = Vec::from_iter(ledger.tree().pools().iter().filter(|pool| pool.is_leaf()));
    let (id, pool) = (format!("t{}", subject % 20), leaves[subject % leaves.len()].path.clone());
    let change = match action {
        0 => json!({"nodes": [{"name": format!("n{}", subject % 3), "capacity": amounts, "partition": partition}]}),
        1 => json!({"removed_nodes": [format!("n{}", subject % 3)]}),
        2 => json!({"tasks": [{"id": id, "request": amounts, "node": "n"}]}),
        3..6 => json!({"removed_tasks": [id]}),
        6..9 => json!({"tasks": [{"id": id, "pool": pool, "request": amounts, "node": "n"}]}),
        _ => json!({"tasks": [{"id": id, "pool": pool, "request": amounts, "partition": partition}]}),
    };
    ledger.apply(from_value(change).unwrap());
}

fn after(config: Value, steps: &[Step]) -> Ledger {
    let mut ledger = start(config);
    steps.iter().for_each(|&step| take(&mut ledger, step));
    ledger
}

fn reverse(config: &mut Value) {
    let pools = config["pools"].as_array_mut().unwrap();
    pools.reverse();
    pools.iter_mut().for_each(reverse);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn children_never_exceed_their_parent(config in config(), steps in steps()) {
        let ledger = after(config, &steps);
        for partition in report(&ledger).partitions {
            for ((_, pool), row) in ledger.tree().iter().zip(&partition.pools) {
                for resource in ["cpu", "gpu"] {
                    let children = || pool.children.iter().map(|child| &partition.pools[child.index()]);
                    let sum = |field: fn(&PoolCapacity) -> &Resources| -> Amount {
                        children().map(|child| field(child).get(resource)).sum()
                    };
                    let [guarantee, entitlement, limit] = [&row.guarantee, &row.entitlement, &row.limit].map(|field| field.get(resource));
                    prop_assert!(sum(|child| &child.guarantee) <= guarantee);
                    prop_assert!(sum(|child| &child.entitlement) <= entitlement);
                    prop_assert!(children().all(|child| child.limit.get(resource) <= limit));
                    prop_assert!(guarantee <= limit && (0..=limit).contains(&entitlement));
                    prop_assert!(!pool.is_leaf() || entitlement >= guarantee.min(row.demand.get(resource)));
                }
            }
        }
    }

    #[test]
    fn sibling_order_never_matters(config in config(), steps in steps()) {
        let mut reversed = config.clone();
        reverse(&mut reversed);
        prop_assert_eq!(report(&after(config, &steps)), report(&after(reversed, &steps)));
    }

    #[test]
    fn updates_equal_a_full_calculation(first in config(), second in config(), steps in steps(), stride in 1..5usize) {
        let (mut ledger, mut calculator) = (start(first), Calculator::default());
        for (round, steps) in steps.chunks(stride).enumerate() {
            if round == 20 {
                ledger.set_tree(tree(second.clone()));
            }
            steps.iter().for_each(|&step| take(&mut ledger, step));
            let before = calculator.clone();
            calculator.update(&ledger);
            prop_assert_eq!(calculator.report(&ledger), report(&ledger));
            for partition in 0..ledger.partitions().len() {
                let (old, new) = (before.partition(partition), calculator.partition(partition));
                let Some(moved) = new.moved() else { continue };
                for (leaf, _) in ledger.tree().iter().filter(|(ix, pool)| pool.is_leaf() && !moved.contains(ix)) {
                    prop_assert!(ledger.kinds().all(|(kind, _)| old.entitlement(leaf, kind) == new.entitlement(leaf, kind)));
                }
            }
        }
    }

    #[test]
    fn a_calculator_can_move_between_ledgers_that_have_parted(config in config(), one in steps(), other in steps()) {
        let mut ledgers = vec![start(config); 2];
        let mut calculator = Calculator::default();
        for (ledger, steps) in ledgers.iter_mut().zip([one, other]) {
            steps.into_iter().for_each(|step| take(ledger, step));
            calculator.update(ledger);
            prop_assert_eq!(calculator.report(ledger), report(ledger));
        }
    }
}
