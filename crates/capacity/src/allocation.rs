//! One partition's numbers, and which of them a change calls for again.

use respool_common::{
    Amount, Ledger, Name, PoolIx,
    ledger::{Kind, Mark, Partition},
};

use crate::{
    entitlements::Entitlements,
    quotas::{Quotas, Scope},
};

/// A reader does better to look at every pool than to follow a longer list of them.
const MOST_MOVED: usize = 64;

/// What each pool has in one partition.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// The partition's name, and how far its changes have been read.
    seen: Option<(Name, Mark)>,
    primary: Option<Name>,
    /// By kind. `None` where the partition has none of the resource, so every number is zero.
    columns: Vec<Option<Column>>,
    moved: Option<Vec<PoolIx>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    resource: Name,
    pub quotas: Quotas,
    pub entitlements: Entitlements,
}

impl Allocation {
    pub(crate) const NOTHING: Self = Self { seen: None, primary: None, columns: Vec::new(), moved: None };

    /// The leaves whose numbers the last update changed, with repeats. `None` if any may have.
    pub fn moved(&self) -> Option<&[PoolIx]> {
        self.moved.as_deref()
    }

    #[inline]
    pub fn guarantee(&self, pool: PoolIx, kind: Kind) -> Amount {
        self.column(kind).map_or(0, |column| column.quotas[pool].guarantee)
    }

    #[inline]
    pub fn limit(&self, pool: PoolIx, kind: Kind) -> Amount {
        self.column(kind).map_or(0, |column| column.quotas[pool].limit)
    }

    #[inline]
    pub fn entitlement(&self, pool: PoolIx, kind: Kind) -> Amount {
        self.column(kind).map_or(0, |column| column.entitlements[pool].entitlement)
    }

    #[inline]
    pub(crate) fn column(&self, kind: Kind) -> Option<&Column> {
        self.columns.get(kind)?.as_ref()
    }

    /// Where to look up the pools' settings for one resource.
    pub(crate) fn scope<'a>(&'a self, ledger: &'a Ledger, partition: &'a Partition, resource: &'a Name) -> Scope<'a> {
        let primary = self.primary.as_ref().filter(|&primary| primary != resource).map(|primary| {
            (primary, ledger.find_kind(primary).and_then(|kind| self.column(kind)).map(|column| &column.quotas))
        });
        Scope { tree: ledger.tree(), cluster: ledger.name(), partition: partition.name(), resource, primary }
    }

    /// The tree and the cluster's name must be those of the last call.
    pub(crate) fn update(&mut self, ledger: &Ledger, partition: &Partition) {
        let mark = match self.seen.replace((partition.name().clone(), partition.mark())) {
            Some((name, mark)) if name == *partition.name() => Some(mark),
            _ => {
                self.primary = ledger.tree().cluster(ledger.name()).primary_resource;
                self.columns.clear();
                None
            }
        };
        let is_resized = self.drop_outdated(ledger, partition);
        let changed = mark.and_then(|mark| partition.changed_since(mark)).map(Vec::from_iter);
        self.moved = (changed.is_some() && !is_resized).then(Vec::new);
        let primary = self.primary.as_ref().and_then(|primary| ledger.find_kind(primary));
        for kind in primary.into_iter().chain((0..self.columns.len()).filter(|&kind| Some(kind) != primary)) {
            let demand = |leaf| partition.account(leaf).demand(kind);
            match (&mut self.columns[kind], &changed) {
                (Some(column), Some(leaves)) => {
                    column.entitlements.update(ledger.tree(), &column.quotas, leaves, demand, |leaf| {
                        self.moved.take_if(|moved| moved.len() == MOST_MOVED);
                        self.moved.iter_mut().for_each(|moved| moved.push(leaf));
                    })
                }
                (Some(column), None) => column.entitlements = Entitlements::new(ledger.tree(), &column.quotas, demand),
                (None, _) if partition.capacity(kind) == 0 => {}
                (None, _) => {
                    let resource = ledger.kind_name(kind);
                    let quotas = Quotas::new(&self.scope(ledger, partition, resource), partition.capacity(kind));
                    let entitlements = Entitlements::new(ledger.tree(), &quotas, demand);
                    self.columns[kind] = Some(Column { resource: resource.clone(), quotas, entitlements });
                }
            }
        }
    }

    /// Drops the columns whose capacity has changed: all of them if it is the primary resource's. Returns
    /// whether any has.
    fn drop_outdated(&mut self, ledger: &Ledger, partition: &Partition) -> bool {
        let is_primary = |resource: &Name| self.primary.as_ref() == Some(resource);
        let (mut any, mut all) = (false, self.columns.len() > ledger.kinds().len());
        self.columns.resize(ledger.kinds().len(), None);
        for ((kind, resource), column) in ledger.kinds().zip(&mut self.columns) {
            all |= column.as_ref().is_some_and(|column| column.resource != *resource);
            if column.as_ref().map_or(0, |column| column.quotas[PoolIx::ROOT].limit) != partition.capacity(kind) {
                all |= is_primary(resource);
                (*column, any) = (None, true);
            }
        }
        if all {
            self.columns.fill(None);
        }
        any || all
    }
}
