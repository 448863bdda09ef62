//! Which pool a pod belongs to.

use std::collections::BTreeMap;

use foldhash::HashMap;
use respool_common::{Name, PoolIx, PoolPath, SmolStr, Tree};

/// The pools that each namespace may use.
#[derive(Debug, Default, PartialEq)]
pub struct Pools {
    /// Namespaces that the same pools list share a choice, since a parent may list thousands and have as many leaves.
    by_namespace: HashMap<Name, usize>,
    choices: Vec<Choice>,
}

#[derive(Debug, PartialEq)]
struct Choice {
    default: PoolPath,
    /// Each pool as `prod/etl`, and as `prod.etl` and `etl` where no other has a better claim to that.
    by_label: HashMap<SmolStr, PoolPath>,
}

/// Whether it is a parent, and whether it inherits its namespaces. The least is the default.
type Rank = (bool, bool);

impl Pools {
    pub fn of(tree: &Tree) -> Self {
        let mut below = HashMap::<PoolIx, Vec<(Rank, &PoolPath)>>::default();
        let mut listers = BTreeMap::<&Name, Vec<PoolIx>>::new();
        for (ix, pool) in tree.iter() {
            pool.spec.namespaces.iter().for_each(|namespace| listers.entry(namespace).or_default().push(ix));
            if let Some(lister) = tree.lineage(ix).find(|&above| !tree[above].spec.namespaces.is_empty()) {
                below.entry(lister).or_default().push(((!pool.is_leaf(), lister != ix), &pool.path));
            }
        }
        let (mut pools, mut shared) = (Self::default(), HashMap::default());
        for (namespace, listers) in listers {
            let index = shared.entry(listers).or_insert_with_key(|listers| {
                pools.choices.push(Choice::among(listers.iter().flat_map(|ix| &below[ix]).copied().collect()));
                pools.choices.len() - 1
            });
            pools.by_namespace.insert(namespace.clone(), *index);
        }
        pools
    }

    /// A pod stays in the pool that it `has`, while its namespace may use that. `None` if it is unmanaged.
    pub fn choose(&self, namespace: &str, label: Option<&str>, has: Option<&PoolPath>) -> Option<PoolPath> {
        let choice = self.choice(namespace)?;
        let kept = has.filter(|&has| choice.by_label.get(&has[1..]) == Some(has));
        Some(kept.or_else(|| self.named(namespace, label?)).unwrap_or(&choice.default).clone())
    }

    /// A label cannot hold `/`, so `/prod/etl` may also be written `prod.etl`, or just `etl`.
    pub fn named(&self, namespace: &str, label: &str) -> Option<&PoolPath> {
        let wanted = label.trim_matches('/');
        // `/etl` is a whole path, and not the last step of a longer one.
        self.choice(namespace)?.by_label.get(wanted).filter(|path| wanted == label || path[1..].len() == wanted.len())
    }

    fn choice(&self, namespace: &str) -> Option<&Choice> {
        self.by_namespace.get(namespace).map(|&index| &self.choices[index])
    }
}

impl Choice {
    fn among(mut pools: Vec<(Rank, &PoolPath)>) -> Self {
        pools.sort();
        // A parent comes last. Its pods wait as `unknown-pool` until it has a leaf for them, and do not go free.
        pools.truncate(pools.iter().take_while(|((is_parent, _), _)| !is_parent).count().max(1));
        let spellings: [fn(&str) -> SmolStr; 3] = [
            |path| path.into(),
            |path| path.replace('/', ".").into(),
            |path| path.rsplit('/').next().unwrap_or(path).into(),
        ];
        let mut by_label = HashMap::default();
        for spell in spellings {
            for &(_, path) in &pools {
                by_label.entry(spell(&path[1..])).or_insert_with(|| path.clone());
            }
        }
        Self { default: pools[0].1.clone(), by_label }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn choose(namespace: &str, label: Option<&str>, has: Option<&str>) -> Option<String> {
        let config = json!({"pools": [
            {"name": "prod", "namespaces": ["shop"], "pools": [
                {"name": "batch"},
                {"name": "etl", "namespaces": ["data", "shop"]},
                {"name": "serving", "namespaces": ["data"]},
            ]},
            {"name": "services", "dynamic": true, "namespaces": ["functions"]},
        ]});
        let pools = Pools::of(&Tree::new(from_value(config).unwrap()).unwrap());
        pools.choose(namespace, label, has.map(|path| path.parse().unwrap()).as_ref()).map(|path| path.to_string())
    }

    #[test]
    fn a_label_chooses_among_the_namespaces_pools_and_nothing_else() {
        for label in ["serving", "prod.serving", "/prod/serving"] {
            assert_eq!(choose("data", Some(label), None).unwrap(), "/prod/serving");
            assert_eq!(choose("shop", Some(label), None).unwrap(), "/prod/etl");
            assert_eq!(choose("stranger", Some(label), None), None);
        }
    }

    #[test]
    fn a_whole_path_beats_a_last_step() {
        let config = json!({"pools": [
            {"name": "a", "namespaces": ["ns"], "pools": [{"name": "etl"}, {"name": "web"}]},
            {"name": "etl", "namespaces": ["ns"]},
        ]});
        let pools = Pools::of(&Tree::new(from_value(config).unwrap()).unwrap());
        let named = ["etl", "a.etl", "web", "/web"].map(|label| pools.named("ns", label).map(PoolPath::as_str));
        assert_eq!(named, [Some("/etl"), Some("/a/etl"), Some("/a/web"), None]);
        assert_eq!(pools.choose("ns", None, Some(&"/web".parse().unwrap())).as_deref(), Some("/etl"));
    }

    #[test]
    fn a_leaf_without_namespaces_has_its_parents() {
        assert_eq!(choose("shop", Some("batch"), None).unwrap(), "/prod/batch");
        assert_eq!(choose("shop", Some("prod"), None).unwrap(), "/prod/etl");
        assert_eq!(choose("functions", None, None).unwrap(), "/services");
    }

    #[test]
    fn the_guides_example_gives_each_namespace_a_pool() {
        let config = respool_formats::read_config(include_bytes!("../../../../docs/examples/kubernetes.yaml")).unwrap();
        let pools = Pools::of(&Tree::new(config).unwrap());
        assert_eq!(pools.choose("research", None, None).as_deref(), Some("/research"));
    }

    #[test]
    fn a_pod_keeps_its_pool_while_it_may() {
        assert_eq!(choose("data", Some("etl"), Some("/prod/serving")).unwrap(), "/prod/serving");
        assert_eq!(choose("data", None, Some("/gone")).unwrap(), "/prod/etl");
    }
}
