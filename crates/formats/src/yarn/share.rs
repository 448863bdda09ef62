//! What a queue's `capacity` and `maximum-capacity` come to, in one partition.

use std::collections::{BTreeMap, BTreeSet};

use respool_common::{Amount, Guarantee, Limit, PerResource, Problem, Ratio, limits};

use super::{
    CAPACITY, MAXIMUM,
    capacity::{self, Capacity, is_zero, values},
};
use crate::{
    import::{Terms, named},
    resolved::MEMORY,
};

#[derive(Clone, Default)]
pub(super) struct Share {
    pub minimum: Option<Capacity>,
    pub maximum: Option<Capacity>,
}

impl Share {
    /// The key that YARN would refuse, and why.
    pub(super) fn fault(&self, parent: &Self) -> Option<(&'static str, &'static str)> {
        let [minimum, maximum, above] = [&self.minimum, &self.maximum, &parent.maximum].map(absolute_memory);
        if self.maximum.iter().flat_map(values).any(|value| matches!(value, Guarantee::Weight(_))) {
            Some((MAXIMUM, "a maximum cannot be a weight; give a percentage or amounts"))
        } else if above.is_some() && maximum > above {
            Some((MAXIMUM, "it is above its parent's maximum"))
        } else if maximum.or(above).is_some_and(|most| minimum > Some(most)) {
            Some((CAPACITY, "it is above the queue's maximum"))
        } else {
            None
        }
    }

    /// Zero is zero here, and so is a resource that a vector leaves out, if YARN counts it at all.
    pub(super) fn legacy_terms(&self, counts_every_resource: bool, quirk: &mut impl FnMut(&str)) -> Terms {
        let is_vector = |capacity: &Option<Capacity>| capacity.as_ref().is_some_and(|found| found.every.is_none());
        let mut limit = self.limit(|value| Some(value).filter(restricts), quirk);
        if limit.is_some() && is_vector(&self.maximum) != is_vector(&self.minimum) {
            quirk("in legacy mode YARN ignores a maximum of another kind than the capacity");
            limit = None;
        }
        if let Some(limit) = limit.as_mut().filter(|_| counts_every_resource) {
            limit.every.get_or_insert_with(|| {
                quirk("in legacy mode a queue may use none of a resource that its maximum leaves out");
                Limit::Percent(Ratio::ZERO)
            });
        }
        Terms { guarantee: self.minimum.clone().filter(has_memory), limit }
    }

    /// `zeros` lists the resources for which an export wrote 1 in place of 0.
    pub(super) fn mixed_terms(&self, zeros: &str, quirk: &mut impl FnMut(&str)) -> Terms {
        let Some(minimum) = &self.minimum else {
            quirk("without a `capacity`, YARN gives a queue a maximum of zero");
            return Terms::closed();
        };
        if !is_read(minimum) {
            quirk(
                "a `capacity` without memory guarantees nothing; the pool may borrow, which Hadoop 3.4.1 does not allow",
            );
        }
        if self.maximum.iter().flat_map(values).any(is_zero) {
            quirk("YARN reads a maximum of zero as the parent's");
        }
        let mut limit = self.limit(|value| Some(value).filter(|value| restricts(value) && !is_zero(*value)), quirk);
        for (resource, limit) in limit.iter_mut().flat_map(|limit| &mut limit.named) {
            let listed = zeros.split(',').any(|listed| listed == capacity::yarn_name(resource));
            if listed && *limit == Limit::Absolute(capacity::unit(resource)) {
                *limit = Limit::Absolute(0);
            }
        }
        Terms { guarantee: self.minimum.clone().filter(has_memory), limit }
    }

    /// The values of the maximum that `keep` lets through.
    fn limit(
        &self,
        keep: impl Fn(Guarantee) -> Option<Guarantee>,
        quirk: &mut impl FnMut(&str),
    ) -> Option<PerResource<Limit>> {
        let maximum = self.maximum.as_ref()?;
        if !is_read(maximum) {
            quirk("YARN ignores a maximum that has no memory");
            return None;
        }
        let convert = |value| match keep(value)? {
            Guarantee::Absolute(amount) => Some(Limit::Absolute(amount)),
            Guarantee::Percent(percent) => Some(Limit::Percent(percent)),
            Guarantee::Weight(_) => None,
        };
        match maximum.every {
            Some(every) => convert(every).map(PerResource::every),
            None => named(maximum.named.iter().filter_map(|(name, &value)| Some((name.clone(), convert(value)?)))),
        }
    }
}

/// Past 100%, YARN leaves late siblings what the earlier ones left, where we would scale them all.
/// Returns the positions of those that were cut.
pub(super) fn serve_percentages_in_order<'a>(
    siblings: impl Iterator<Item = &'a mut Share>,
) -> Result<Vec<usize>, Problem> {
    let minimums = siblings.map(|share| share.minimum.as_mut().filter(|minimum| is_read(minimum)));
    let minimums = Vec::from_iter(minimums.enumerate().filter_map(|(index, minimum)| Some((index, minimum?))));
    let resources = BTreeSet::from_iter(minimums.iter().flat_map(|(_, minimum)| minimum.named.keys().cloned()));
    // Each sibling goes through all of them.
    limits::RESOURCE_KINDS.check(resources.len())?;
    // `None` stands for the resources that no vector names, and comes first.
    let mut left = BTreeMap::from_iter(resources.into_iter().map(Some).chain([None]).map(|key| (key, Ratio::HUNDRED)));
    let cut = minimums.into_iter().filter_map(|(index, minimum)| {
        let before = minimum.clone();
        for (resource, left) in &mut left {
            let asked = resource.as_ref().map_or(before.every, |resource| before.get(resource));
            let Some(Guarantee::Percent(asked)) = asked else { continue };
            let given = Guarantee::Percent(asked.min(*left));
            *left = Ratio::from_billionths(left.billionths() - asked.billionths());
            match resource {
                None => minimum.every = Some(given),
                Some(resource) if minimum.get(resource) != Some(given) => {
                    minimum.named.insert(resource.clone(), given);
                }
                Some(_) => {}
            }
        }
        (*minimum != before).then_some(index)
    });
    Ok(cut.collect())
}

fn has_memory(capacity: &Capacity) -> bool {
    capacity.get(&MEMORY).is_some_and(|memory| !is_zero(memory))
}

/// YARN takes a vector without memory for no value at all.
fn is_read(capacity: &Capacity) -> bool {
    capacity.every.is_some() || has_memory(capacity)
}

fn restricts(value: &Guarantee) -> bool {
    !matches!(value, Guarantee::Percent(percent) if *percent >= Ratio::HUNDRED)
}

/// YARN compares vectors as it loads them only if they hold nothing but amounts. Memory decides, by default.
fn absolute_memory(capacity: &Option<Capacity>) -> Option<Amount> {
    let capacity =
        capacity.as_ref().filter(|found| values(found).all(|value| matches!(value, Guarantee::Absolute(_))))?;
    match capacity.get(&MEMORY)? {
        Guarantee::Absolute(amount @ 1..) => Some(amount),
        Guarantee::Absolute(_) | Guarantee::Percent(_) | Guarantee::Weight(_) => None,
    }
}
