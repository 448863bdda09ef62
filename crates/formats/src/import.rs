//! What the importers share.

use std::borrow::Cow;

use respool_common::{
    ClusterSettings, Config, Guarantee, Limit, Name, Override, PerResource, PoolSpec, Problem, Ratio, Tree, limits,
};

use crate::{
    Converted,
    document::{self, Node},
    notes::Notes,
    resolved::Amounts,
    sizes::OVERRIDES,
};

/// A checked configuration, with what its source had that it lacks.
pub type Imported = Result<Converted<Config>, Refusal>;

/// Why files could not be imported.
#[derive(Debug)]
pub struct Refusal {
    /// The position of the file at fault, unless it is all of them together.
    pub file: Option<usize>,
    pub problem: Problem,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { file: None, problem }
    }
}

/// Hands each file's text to `read`, and blames the file for what that refuses.
pub(crate) fn each_file(
    files: &[impl AsRef<[u8]>],
    mut read: impl FnMut(Cow<'_, str>) -> Result<(), Problem>,
) -> Result<(), Refusal> {
    files.iter().enumerate().try_for_each(|(index, file)| {
        let text = limits::IMPORT_BYTES.check(file.as_ref().len()).and_then(|()| document::decode(file.as_ref()));
        text.and_then(&mut read).map_err(|problem| Refusal { file: Some(index), problem })
    })
}

/// Every object in a text, be they documents, a list, or the `items` that kubectl prints.
pub(crate) fn each_object(text: &str, mut read: impl FnMut(&Node) -> Result<(), Problem>) -> Result<(), Problem> {
    document::parse(text)?.iter().try_for_each(|document| {
        // Objects that lack the `---` between them would otherwise pass for the first alone.
        document.refuse_twin_keys()?;
        match document.get("items").unwrap_or(document).items() {
            [] if document.get("items").is_none() => read(document),
            items => items.iter().try_for_each(&mut read),
        }
    })
}

/// Every pool may need an override for every partition but the default one.
pub(crate) fn check_size(pools: usize, partitions: usize) -> Result<(), Problem> {
    limits::POOLS.check(pools)?;
    OVERRIDES.check(pools * partitions.saturating_sub(1))
}

pub(crate) fn finish(cluster: ClusterSettings, pools: Vec<PoolSpec>, notes: Notes) -> Imported {
    let config = Config { clusters: vec![cluster], pools, ..Config::default() };
    Tree::check(&config)?;
    Ok(notes.beside(config))
}

/// A pool's guarantee and limit in one partition. `None` is the default: no guarantee, or the parent's limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Terms {
    pub guarantee: Option<PerResource<Guarantee>>,
    pub limit: Option<PerResource<Limit>>,
}

impl Terms {
    /// For a partition that the pool may not use.
    pub(crate) fn closed() -> Self {
        Self { guarantee: None, limit: Some(PerResource::every(Limit::Percent(Ratio::ZERO))) }
    }

    pub(crate) fn absolute(guarantee: &Amounts, limit: &Amounts) -> Self {
        let guarantees = guarantee.iter().filter(|(_, amount)| **amount > 0);
        Self {
            guarantee: named(guarantees.map(|(name, amount)| (name.clone(), Guarantee::Absolute(*amount)))),
            limit: named(limit.iter().map(|(name, amount)| (name.clone(), Limit::Absolute(*amount)))),
        }
    }

    /// Those of the default partition must be set first, since the others are written as differences from them.
    pub(crate) fn set(self, pool: &mut PoolSpec, partition: &Name) {
        if *partition == Name::DEFAULT_PARTITION {
            (pool.guarantee, pool.limit) = (self.guarantee, self.limit);
            return;
        }
        let (nothing, all) = (Guarantee::Percent(Ratio::ZERO), Limit::Percent(Ratio::HUNDRED));
        let guarantee =
            (self.guarantee != pool.guarantee).then(|| self.guarantee.unwrap_or(PerResource::every(nothing)));
        let limit = (self.limit != pool.limit).then(|| self.limit.unwrap_or(PerResource::every(all)));
        if guarantee.is_some() || limit.is_some() {
            pool.overrides.push(Override {
                partition: Some(partition.clone()),
                guarantee,
                limit,
                ..Override::default()
            });
        }
    }
}

/// A setting for the resources given, unless there are none.
pub(crate) fn named<T>(values: impl IntoIterator<Item = (Name, T)>) -> Option<PerResource<T>> {
    Some(PerResource { every: None, named: values.into_iter().collect() }).filter(|setting| !setting.named.is_empty())
}

/// Objects that name their parents, as positions in a list.
pub(crate) struct Forest {
    pub roots: Vec<usize>,
    pub children: Vec<Vec<usize>>,
}

impl Forest {
    /// Refuses a cycle, by the name of an object in it, and more levels than a tree may have.
    pub(crate) fn new(parents: &[Option<usize>], name: impl Fn(usize) -> String) -> Result<Self, Problem> {
        let mut forest = Self { roots: Vec::new(), children: vec![Vec::new(); parents.len()] };
        for (index, parent) in parents.iter().enumerate() {
            let ancestor = |steps| std::iter::successors(*parent, |&above| parents[above]).nth(steps);
            // One level more than the limit, since the topmost object may stand for the root.
            if ancestor(limits::LEVELS.most).is_some() {
                return Err(ancestor(parents.len()).map_or(limits::LEVELS.exceeded(), |inside| {
                    Problem::invalid(format!("{} is its own ancestor; break the cycle of parents", name(inside)))
                }));
            }
            parent.map_or(&mut forest.roots, |parent| &mut forest.children[parent]).push(index);
        }
        Ok(forest)
    }
}
