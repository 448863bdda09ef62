//! The checks that YuniKorn makes before it takes a file.

use foldhash::HashSet;
use respool_common::{
    MOST_MISTAKES, Mistake, Problem,
    limits::{self, Limit},
};

use super::{
    NAMES,
    limits::Inherited,
    model::{Counts, File, Partition, Queue, Written, count, counts, excess, tightest},
};
use crate::document::{self, Node};

/// Each is followed through the queues. Real files have a handful.
const RULES: Limit = Limit { name: "placement rules in a partition", most: 1_000 };

/// Whether YuniKorn would accept this `queues.yaml`. Keys that a newer version may know are let through.
pub fn validate(text: &str) -> Result<(), Problem> {
    match document::parse(text)?.first() {
        Some(root) => checked(root.read_known()?.0, root).map(drop),
        None => Ok(()),
    }
}

/// Each partition with its root queue, which has been taken out of it.
pub(super) fn checked(file: File, document: &Node) -> Result<Vec<(Partition, Queue)>, Problem> {
    limits::PARTITIONS.check(file.partitions.len())?;
    let (mut checker, mut names, mut partitions) = (Checker::default(), HashSet::default(), Vec::new());
    for (index, mut partition) in file.partitions.into_iter().enumerate() {
        RULES.check(partition.placementrules.len())?;
        partition.queues.iter().flatten().try_for_each(check_kinds)?;
        partition.limits.iter().try_for_each(|limit| count_kinds(&limit.maxresources))?;
        checker.place = format!("partitions[{index}]");
        checker.queue.clear();
        if !names.insert(partition.runtime_name().to_lowercase()) {
            checker.wrong(".name", "there are two partitions of this name; rename or merge them");
        }
        let root = checker.check_partition(&mut partition);
        partitions.push((partition, root));
    }
    Problem::unless_empty(checker.mistakes).map_err(|problem| document.locate(problem))?;
    Ok(partitions)
}

/// Bounds what each queue hands down to those below it.
fn check_kinds(queue: &Queue) -> Result<(), Problem> {
    let own = [&queue.resources.guaranteed, &queue.resources.max];
    own.into_iter().chain(queue.limits.iter().map(|limit| &limit.maxresources)).try_for_each(count_kinds)?;
    queue.queues.iter().try_for_each(check_kinds)
}

fn count_kinds(amounts: &Option<Written>) -> Result<(), Problem> {
    // One more for the resource that keeps zeros.
    limits::RESOURCE_KINDS.check(amounts.iter().flatten().skip(1).count())
}

#[derive(Default)]
pub(super) struct Checker {
    mistakes: Vec<Mistake>,
    /// In the file.
    place: String,
    /// The path of the queue being checked, if any.
    queue: String,
}

impl Checker {
    pub(super) fn wrong(&mut self, below: &str, message: impl std::fmt::Display) {
        if self.mistakes.len() == MOST_MISTAKES {
            return;
        }
        let queue = if self.queue.is_empty() { String::new() } else { format!(" (in queue {})", self.queue) };
        self.mistakes.push(Mistake::new(format!("{}{below}", self.place), format!("{message}{queue}")));
    }

    fn check_partition(&mut self, partition: &mut Partition) -> Queue {
        if partition.queues.is_none() {
            self.wrong("", "the partition has no `queues`; add at least the root");
        }
        let (root, implied) = partition.take_root();
        let sorting = &partition.nodesortpolicy;
        if !matches!(sorting.r#type.as_str(), "" | "fair" | "binpacking") {
            self.wrong(".nodesortpolicy.type", "YuniKorn sorts nodes by `fair` or `binpacking`");
        }
        if sorting.resourceweights.values().any(|weight| *weight < 0.0) {
            self.wrong(".nodesortpolicy.resourceweights", "a weight cannot be negative");
        }
        for (index, rule) in partition.placementrules.iter().enumerate() {
            if let Err(message) = rule.check(&root) {
                self.wrong(&format!(".placementrules[{index}]"), message);
            }
        }
        let mut inherited = None;
        if root.limits.is_empty() {
            inherited = Some(self.check_limits(&partition.limits, &root, None));
        } else if !partition.limits.is_empty() && partition.limits != root.limits {
            self.wrong(".limits", "the partition's limits differ from the root queue's; keep one list");
        }
        self.place += if implied { "" } else { ".queues[0]" };
        self.queue.clone_from(&root.name);
        if root.resources.guaranteed.is_some() || root.resources.max.is_some() {
            self.wrong(".resources", "the root queue takes no resources; remove them");
        }
        self.check_queue(&root, &Counts::new(), inherited.as_ref());
        root
    }

    /// Returns what the queue takes of its parent's guarantee.
    fn check_queue<'q>(
        &mut self,
        queue: &'q Queue,
        ceiling: &Counts<'q>,
        limits: Option<&Inherited<'_>>,
    ) -> Counts<'q> {
        for (key, acl) in [(".adminacl", &queue.adminacl), (".submitacl", &queue.submitacl)] {
            if acl.as_ref().is_some_and(|acl| acl.split_whitespace().count() > 2) {
                self.wrong(key, "an ACL is users, one space, then groups; separate names with commas");
            }
        }
        self.check_amounts(".resources.guaranteed", queue.resources.guaranteed.iter().flatten());
        self.check_amounts(".resources.max", queue.resources.max.iter().flatten());
        let (guaranteed, max) = (counts(&queue.resources.guaranteed), counts(&queue.resources.max));
        if let Some((resource, amount, most)) = excess(&guaranteed, &max) {
            self.wrong(".resources.guaranteed", format!("{amount} {resource} is above the queue's max of {most}"));
        }
        if let Some((resource, amount, most)) = excess(&max, ceiling) {
            self.wrong(".resources.max", format!("{amount} {resource} is above an ancestor's max of {most}"));
        }
        let ceiling = tightest(&max, ceiling);
        let own_limits = (!queue.limits.is_empty()).then(|| self.check_limits(&queue.limits, queue, limits));
        let below = self.check_children(queue, &ceiling, own_limits.as_ref().or(limits));
        for (bound, name) in [(&guaranteed, "guarantee"), (&ceiling, "max")] {
            if let Some((resource, sum, most)) = excess(&below, bound) {
                self.wrong("", format!("its children are guaranteed {sum} {resource}, above its {name} of {most}"));
            }
        }
        if guaranteed.values().all(|amount| *amount == 0) { below } else { guaranteed }
    }

    /// Returns the sum of their guarantees.
    fn check_children<'q>(
        &mut self,
        queue: &'q Queue,
        ceiling: &Counts<'q>,
        limits: Option<&Inherited<'_>>,
    ) -> Counts<'q> {
        let (mut sum, mut names) = (Counts::new(), HashSet::default());
        let lengths = (self.place.len(), self.queue.len());
        for (index, child) in queue.queues.iter().enumerate() {
            self.place += &format!(".queues[{index}]");
            self.queue.extend([".", &child.name]);
            if !NAMES.is_valid(&child.name) {
                self.wrong(".name", "a queue's name is 1 to 64 letters, digits and _:#/@-");
            } else if !names.insert(child.name.to_ascii_lowercase()) {
                self.wrong(".name", "a sibling has the same name, ignoring case; rename one");
            }
            if queue.maxapplications != 0 && !(1..=queue.maxapplications).contains(&child.maxapplications) {
                let message = format!("its parent's maxapplications needs one here, up to {}", queue.maxapplications);
                self.wrong(".maxapplications", message);
            }
            for (resource, amount) in self.check_queue(child, ceiling, limits) {
                *sum.entry(resource).or_default() += amount;
            }
            self.place.truncate(lengths.0);
            self.queue.truncate(lengths.1);
        }
        sum
    }

    pub(super) fn check_amounts<'q>(&mut self, below: &str, amounts: impl Iterator<Item = (&'q String, &'q String)>) {
        for (resource, text) in amounts {
            if let Err(message) = count(resource, text) {
                self.wrong(&format!("{below}.{resource}"), message);
            }
        }
    }
}
