//! The tree with its numbers, for `calc` and `tree`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use console::style;
use respool_common::{Amount, ClusterCapacity, Name, PoolCapacity, PoolPath, Problem, Warning};
use serde::Serialize;

use super::{amount, some_of};
use crate::table::Table;

/// More warnings than this scroll the tree off the screen.
const MOST_WARNINGS: usize = 20;
const BAR_CELLS: Amount = 20;

#[derive(Serialize)]
pub struct Fleet {
    pub clusters: Vec<ClusterCapacity>,
}

#[derive(Default, clap::Args)]
pub struct Filter {
    /// Only this pool and those below it
    #[arg(short, long, value_name = "PATH", value_parser = crate::input::pool_path)]
    pub pool: Option<PoolPath>,
    /// Only this many levels below the root, or below --pool
    #[arg(short, long, value_name = "LEVELS")]
    pub depth: Option<usize>,
    /// Only this partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<Name>,
    /// Only these resources; `gpu` also stands for `nvidia.com/gpu`
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    pub resource: Vec<Name>,
}

impl Filter {
    /// Fails where a filter names something that is nowhere, which is most likely a slip.
    pub fn apply(&self, mut clusters: Vec<ClusterCapacity>) -> Result<Fleet, Problem> {
        let partitions = || clusters.iter().flat_map(|cluster| &cluster.partitions);
        let names = BTreeSet::from_iter(partitions().map(|partition| &partition.name));
        if let Some(name) = self.partition.as_ref().filter(|name| !names.contains(name)) {
            return Err(Problem::not_found(format!("there is no partition {name}; try {}", some_of(names, 10))));
        }
        let known = BTreeSet::from_iter(partitions().flat_map(|partition| resources(&partition.pools[0])));
        if let Some(name) = self.resource.iter().find(|name| !known.iter().any(|known| stands_for(name, known))) {
            return Err(Problem::not_found(format!("there is no resource {name}; try {}", some_of(known, 10))));
        }
        let top = &self.pool.clone().unwrap_or(PoolPath::ROOT);
        if partitions().next().is_some_and(|partition| partition.pools.iter().all(|pool| pool.path != *top)) {
            return Err(Problem::not_found(format!("there is no pool {top}")));
        }
        let deepest = self.depth.map(|levels| depth(top).saturating_add(levels));
        let shows_pool = |path: &PoolPath| top.covers(path) && deepest.is_none_or(|deepest| depth(path) <= deepest);
        let shows_partition = |name: &Name| self.partition.as_ref().is_none_or(|wanted| wanted == name);
        for cluster in &mut clusters {
            cluster.partitions.retain(|partition| shows_partition(&partition.name));
            cluster.warnings.retain(|warning| {
                shows_partition(&warning.partition) && shows_pool(&warning.pool) && self.shows(&warning.resource)
            });
            for partition in &mut cluster.partitions {
                partition.pools.retain(|pool| shows_pool(&pool.path));
                partition.pools.iter_mut().for_each(|pool| self.narrow(pool));
            }
        }
        Ok(Fleet { clusters })
    }

    fn shows(&self, resource: &str) -> bool {
        is_chosen(&self.resource, resource)
    }

    fn narrow(&self, pool: &mut PoolCapacity) {
        if !self.resource.is_empty() {
            for field in
                [&mut pool.guarantee, &mut pool.limit, &mut pool.usage, &mut pool.demand, &mut pool.entitlement]
            {
                let shown = field.iter().filter(|(name, _)| self.shows(name));
                *field = shown.map(|(name, amount)| (name.clone(), amount)).collect();
            }
        }
    }
}

/// Whether `--resource` lets a resource through.
pub fn is_chosen(typed: &[Name], resource: &str) -> bool {
    typed.is_empty() || typed.iter().any(|name| stands_for(name, resource))
}

fn stands_for(typed: &str, resource: &str) -> bool {
    resource == typed || resource.rsplit('/').next() == Some(typed)
}

fn depth(path: &PoolPath) -> usize {
    path.trim_end_matches('/').matches('/').count()
}

/// The resources in which a pool, or any below it, has a number.
fn resources(pool: &PoolCapacity) -> BTreeSet<&Name> {
    pool.limit.iter().chain(pool.demand.iter()).map(|(name, _)| name).collect()
}

impl Fleet {
    pub fn write(&self, w: &mut dyn Write) -> io::Result<()> {
        let mut gap = "";
        for cluster in &self.clusters {
            if cluster.partitions.iter().all(|partition| resources(&partition.pools[0]).is_empty()) {
                writeln!(w, "{}{}: no capacity to show", std::mem::replace(&mut gap, "\n"), cluster.name)?;
            }
            for partition in &cluster.partitions {
                let labels = branches(partition.pools.iter().map(|pool| &pool.path));
                for resource in resources(&partition.pools[0]) {
                    let title = format!("{} · {resource}", place(&cluster.name, &partition.name));
                    writeln!(w, "{}{}", std::mem::replace(&mut gap, "\n"), style(title).cyan().bold())?;
                    table(&partition.pools, &labels, resource).write(w)?;
                }
            }
            if !cluster.warnings.is_empty() {
                writeln!(w)?;
                write_warnings(w, &cluster.name, &cluster.warnings)?;
            }
        }
        Ok(())
    }
}

/// `gpu-east`, or `gpu-east/h100` for any but the default partition.
pub fn place(cluster: &str, partition: &Name) -> String {
    if *partition == Name::DEFAULT_PARTITION { cluster.into() } else { format!("{cluster}/{partition}") }
}

fn table(pools: &[PoolCapacity], labels: &[String], resource: &str) -> Table {
    let mut table = Table::new(["POOL", ">GUARANTEE", ">ENTITLEMENT", ">LIMIT", ">USAGE", ">BORROWED", ">WAITING", ""]);
    let whole = pools[0].limit.get(resource).max(pools[0].usage.get(resource));
    for (pool, label) in pools.iter().zip(labels) {
        let [guarantee, entitlement, limit, usage, demand] =
            [&pool.guarantee, &pool.entitlement, &pool.limit, &pool.usage, &pool.demand]
                .map(|field| field.get(resource));
        let cell = |value| if value > 0 { style(amount(resource, value)) } else { style("0".into()).dim() };
        let borrowed = usage - guarantee;
        table.row([
            style(label.clone()),
            cell(guarantee),
            cell(entitlement),
            cell(limit),
            if usage > limit { cell(usage).red() } else { cell(usage) },
            if borrowed > 0 { cell(borrowed).yellow() } else { cell(0) },
            if demand > usage { cell(demand - usage).magenta() } else { cell(0) },
            style(bar(usage, guarantee, whole)),
        ]);
    }
    table
}

/// Usage within the guarantee, then what is borrowed, or else the idle rest of the guarantee.
fn bar(usage: Amount, guarantee: Amount, whole: Amount) -> String {
    let cells = |value: Amount| ((value.min(whole) * BAR_CELLS + whole / 2) / whole.max(1)) as usize;
    let (own, used, owed) = (cells(usage.min(guarantee)), cells(usage), cells(guarantee));
    let parts =
        [style("█".repeat(own)).green(), style("▒".repeat(used - own)).yellow(), style("·".repeat(owed - own)).dim()];
    parts.map(|part| part.to_string()).concat()
}

/// Draws paths that come each before its children as a tree, with the first one as its top.
pub fn branches<'a>(paths: impl DoubleEndedIterator<Item = &'a PoolPath> + Clone) -> Vec<String> {
    let top = paths.clone().next().map_or(0, depth);
    // From the bottom up, `open[n]` says whether a sibling at level n + 1 is still to come below.
    let mut open: Vec<bool> = Vec::new();
    let label = |path: &PoolPath| {
        open.resize(depth(path) - top, false);
        let Some((last, above)) = open.split_last_mut() else { return path.to_string() };
        let trunk: String = above.iter().map(|&is_open| if is_open { "│  " } else { "   " }).collect();
        let twig = if std::mem::replace(last, true) { "├─ " } else { "└─ " };
        [&trunk, twig, path.rsplit('/').next().unwrap_or(path)].concat()
    };
    let mut labels = Vec::from_iter(paths.rev().map(label));
    labels.reverse();
    labels
}

/// Warnings that differ only in their resource share a line.
pub fn write_warnings(w: &mut dyn Write, cluster: &str, warnings: &[Warning]) -> io::Result<()> {
    let mut grouped = BTreeMap::<_, Vec<&str>>::new();
    for Warning { code, pool, partition, resource, message } in warnings {
        grouped.entry((code, partition, pool, message)).or_default().push(resource);
    }
    for ((code, partition, pool, message), resources) in grouped.iter().take(MOST_WARNINGS) {
        let (code, place) = (style(format!("warning[{code}]")).yellow(), place(cluster, partition));
        writeln!(w, "{code} {pool} in {place}, {}: {message}", resources.join(", "))?;
    }
    if grouped.len() > MOST_WARNINGS {
        writeln!(w, "… and {} more warnings; -o json lists them all", grouped.len() - MOST_WARNINGS)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_stays_open_until_its_last_child() {
        let paths = ["/", "/a", "/a/x", "/a/y", "/b", "/b/z"].map(|path| path.parse().unwrap());
        assert_eq!(branches(paths.iter()), ["/", "├─ a", "│  ├─ x", "│  └─ y", "└─ b", "   └─ z"]);
    }
}
