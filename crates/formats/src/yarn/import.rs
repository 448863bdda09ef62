//! YARN's queues as pools.

use std::collections::BTreeSet;

use foldhash::HashSet;
use respool_common::{ClusterName, ClusterSettings, MOST_MISTAKES, Mistake, Name, PoolSpec, Problem, limits};

use super::{
    AUTO_CREATION, CALCULATOR, CAPACITY, EVERY_RESOURCE_CALCULATOR, LABELS, LEGACY_MODE, MAX_JOBS, MAXIMUM, PREFIX,
    ROOT, ZERO_LIMITS,
    capacity::{self, Capacity, is_zero, values},
    labelled,
    legacy::Family,
    properties::Properties,
    share::{Share, serve_percentages_in_order},
};
use crate::{
    Imported,
    document::{conclude, nearest},
    import::{Terms, check_size, each_file, finish},
    notes::Notes,
    resolved::MEMORY,
};

/// Reads `capacity-scheduler.xml`, in legacy or mixed mode, and refuses what YARN would. A later file
/// overrides an earlier one.
pub fn import(files: &[impl AsRef<[u8]>], cluster: ClusterName) -> Imported {
    let (mut properties, mut notes) = (Properties::default(), Notes::default());
    each_file(files, |text| properties.add(&text, &mut notes))?;
    properties.expand_variables()?;
    let mut importer = Importer {
        legacy: !properties.get(LEGACY_MODE).is_some_and(|flag| flag.eq_ignore_ascii_case("false")),
        counts_every_resource: properties.get(CALCULATOR).is_some_and(|class| class == EVERY_RESOURCE_CALCULATOR),
        partitions: partitions(&properties)?,
        properties: &properties,
        paths: HashSet::default(),
        mistakes: Vec::new(),
        notes,
    };
    let root = importer.root();
    let pools = importer.children(&root)?;
    if !importer.creates_children(&root) && pools.is_empty() {
        importer.wrong(ROOT, "queues", "there are no queues; is this capacity-scheduler.xml?");
    }
    if !importer.counts_every_resource {
        importer
            .notes
            .general("YARN counted memory alone here; the pools divide every resource that the cluster reports");
    }
    importer.note_the_rest();
    let pools = conclude(Some(pools), importer.mistakes)?;
    finish(ClusterSettings { primary_resource: Some(MEMORY), ..ClusterSettings::named(cluster) }, pools, importer.notes)
}

/// The unlabelled partition, then every label that a queue mentions.
fn partitions(properties: &Properties) -> Result<Vec<Name>, Problem> {
    let (mut labels, marker) = (BTreeSet::new(), format!(".{LABELS}"));
    for (name, value) in properties.of_scheduler() {
        match name.split_once(&marker) {
            Some((_, "")) => labels.extend(list(value).filter(|label| *label != "*")),
            Some((_, rest)) => labels.extend(rest.split('.').nth(1)),
            None => {}
        }
        limits::PARTITIONS.check(labels.len() + 1)?;
    }
    if labels.contains(Name::DEFAULT_PARTITION.as_str()) {
        return Err(Problem::invalid("a label is named `default`, which here means the nodes without one; rename it"));
    }
    [Ok(Name::DEFAULT_PARTITION)].into_iter().chain(labels.into_iter().map(str::parse)).collect()
}

fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A queue as its properties give it.
struct Queue<'p> {
    path: String,
    depth: usize,
    stopped: bool,
    /// The labels that it may use. `None` is all.
    access: Option<BTreeSet<&'p str>>,
    /// By partition.
    shares: Vec<Share>,
}

struct Importer<'p> {
    properties: &'p Properties,
    legacy: bool,
    /// By default YARN schedules by memory alone.
    counts_every_resource: bool,
    partitions: Vec<Name>,
    paths: HashSet<String>,
    mistakes: Vec<Mistake>,
    notes: Notes,
}

impl<'p> Importer<'p> {
    fn get(&self, path: &str, key: &str) -> Option<&'p str> {
        self.properties.get(&[path, ".", key].concat())
    }

    fn is_on(&self, path: &str, key: &str) -> bool {
        self.get(path, key).is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    }

    fn wrong(&mut self, path: &str, key: &str, message: impl std::fmt::Display) {
        if self.mistakes.len() == MOST_MISTAKES {
            return;
        }
        let place = format!("{path}.{key}");
        let line = self.properties.find(&place).map(|property| property.line);
        self.mistakes.push(Mistake { line, ..Mistake::new(place, message) });
    }

    /// The root has all of every partition, whatever is set.
    fn root(&mut self) -> Queue<'p> {
        self.get(ROOT, LABELS);
        for (partition, key) in
            self.partitions.iter().flat_map(|partition| [(partition, CAPACITY), (partition, MAXIMUM)])
        {
            self.get(ROOT, &labelled(partition, key));
        }
        self.paths.insert(ROOT.to_owned());
        let shares = vec![Share::default(); self.partitions.len()];
        Queue { path: ROOT.to_owned(), depth: 0, stopped: self.is_stopped(ROOT, false), access: None, shares }
    }

    fn children(&mut self, parent: &Queue<'p>) -> Result<Vec<PoolSpec>, Problem> {
        let (mut names, mut queues) = (Vec::new(), Vec::new());
        let mistakes_before = self.mistakes.len();
        for name in list(self.get(&parent.path, "queues").unwrap_or_default()) {
            let path = format!("{}.{name}", parent.path);
            limits::LEVELS.check(parent.depth + 1)?;
            limits::NAME_BYTES.check(path.len() - ROOT.len())?;
            check_size(self.paths.len(), self.partitions.len())?;
            if name.contains('.') {
                self.wrong(&parent.path, "queues", format!("{name} has a dot, which YARN reads as a path; rename it"));
            } else if self.paths.insert(path.clone()) {
                queues.push(self.queue(path, parent));
                names.push(name);
            }
        }
        for index in 0..self.partitions.len() {
            if !self.legacy {
                for starved in serve_percentages_in_order(queues.iter_mut().map(|queue| &mut queue.shares[index]))? {
                    let message = "its siblings' percentages pass 100, so it has what those listed first leave";
                    self.notes.at(&queues[starved].path, message);
                }
            } else if !queues.is_empty() && self.mistakes.len() == mistakes_before {
                self.check_legacy(parent, &queues, index);
            }
        }
        names.iter().zip(&queues).map(|(name, queue)| self.pool(name, queue, parent)).collect()
    }

    fn queue(&mut self, path: String, parent: &Queue<'p>) -> Queue<'p> {
        let access = match self.get(&path, LABELS) {
            Some(value) => Some(BTreeSet::from_iter(list(value))).filter(|labels| !labels.contains("*")),
            None => parent.access.clone(),
        };
        if parent.access.as_ref().is_some_and(|above| access.as_ref().is_none_or(|labels| !labels.is_subset(above))) {
            self.wrong(&path, LABELS, "a queue may use only the labels that its parent may");
        }
        let shares = (0..self.partitions.len()).map(|index| self.share(&path, index, &parent.shares[index])).collect();
        Queue { stopped: self.is_stopped(&path, parent.stopped), path, depth: parent.depth + 1, access, shares }
    }

    fn is_stopped(&mut self, path: &str, inherited: bool) -> bool {
        match self.get(path, "state").map(str::to_ascii_uppercase).as_deref() {
            None => return inherited,
            Some("STOPPED") => return true,
            Some("RUNNING") if inherited => self.wrong(path, "state", "a queue cannot run below a stopped parent"),
            Some("RUNNING") => {}
            Some(_) => self.wrong(path, "state", "a queue's state is RUNNING or STOPPED"),
        }
        inherited
    }

    fn share(&mut self, path: &str, partition: usize, parent: &Share) -> Share {
        let (minimum_key, maximum_key) =
            [CAPACITY, MAXIMUM].map(|key| labelled(&self.partitions[partition], key)).into();
        let minimum = self.capacity(path, &minimum_key);
        let is_unlimited = |percent: f64| percent == -1.0 || percent > 100.0;
        let unlimited =
            partition == 0 && self.get(path, MAXIMUM).is_some_and(|text| text.parse().is_ok_and(is_unlimited));
        let share = Share { minimum, maximum: if unlimited { None } else { self.capacity(path, &maximum_key) } };
        if let Some((key, fault)) = share.fault(parent) {
            self.wrong(path, &labelled(&self.partitions[partition], key), fault);
        }
        share
    }

    fn capacity(&mut self, path: &str, key: &str) -> Option<Capacity> {
        let parsed = capacity::parse(self.get(path, key)?, self.legacy, &mut |quirk| self.notes.at(path, quirk));
        parsed.map_err(|problem| self.wrong(path, key, problem)).ok()
    }

    fn check_legacy(&mut self, parent: &Queue<'_>, children: &[Queue<'_>], partition: usize) {
        let family = Family {
            is_root: parent.depth == 0,
            parent: parent.shares[partition].minimum.as_ref(),
            children: children.iter().map(|child| child.shares[partition].minimum.as_ref()).collect(),
            allows_zero_sum: self.is_on(&parent.path, "allow-zero-capacity-sum"),
        };
        // YARN checks a parent only in the labels that it has joined; the root joins those that have capacities.
        let joined = family.parent.is_some() || (family.is_root && family.children.iter().any(Option::is_some));
        if let Some(fault) = family.fault().filter(|_| partition == 0 || joined) {
            let label =
                if partition == 0 { String::new() } else { format!("in label {}, ", self.partitions[partition]) };
            self.wrong(&parent.path, "queues", format!("{label}{fault}"));
        } else if family.mixes_kinds() {
            self.notes.at(&parent.path, "its children's percentages are now of what their siblings' amounts leave");
        }
    }

    fn pool(&mut self, name: &str, queue: &Queue<'p>, parent: &Queue<'_>) -> Result<PoolSpec, Problem> {
        let path = &queue.path;
        if name.contains('/') {
            self.notes.at(path, "a pool's name cannot hold `/`, which has become `_`");
        }
        let name = name.replace('/', "_").parse().map_err(|problem| Mistake::new(path, problem))?;
        let mut pool = PoolSpec { pools: self.children(queue)?, ..PoolSpec::named(name) };
        pool.draining = queue.stopped && (parent.depth == 0 || !parent.stopped);
        pool.dynamic = self.creates_children(queue) && pool.pools.is_empty();
        match self.get(path, MAX_JOBS).map(str::parse) {
            Some(Err(_)) => self.wrong(path, MAX_JOBS, "give a whole number of applications"),
            jobs => pool.max_jobs = jobs.and_then(Result::ok).filter(|jobs| *jobs < i32::MAX.unsigned_abs()),
        }
        for index in 0..self.partitions.len() {
            self.terms(queue, index).set(&mut pool, &self.partitions[index]);
        }
        Ok(pool)
    }

    fn creates_children(&mut self, queue: &Queue<'_>) -> bool {
        let creates =
            self.is_on(&queue.path, AUTO_CREATION) | self.is_on(&queue.path, "auto-create-child-queue.enabled");
        if creates && (queue.depth == 0 || self.get(&queue.path, "queues").is_some()) {
            let message =
                "only a parent without queues of its own becomes `dynamic`; add a pool for each queue created here";
            self.notes.at(&queue.path, message);
        }
        creates
    }

    fn terms(&mut self, queue: &Queue<'_>, index: usize) -> Terms {
        let (partition, Share { minimum, maximum }) = (&self.partitions[index], &queue.shares[index]);
        let zeros = self.get(&queue.path, &labelled(partition, ZERO_LIMITS)).unwrap_or_default();
        if index > 0 && queue.access.as_ref().is_some_and(|labels| !labels.contains(partition.as_str())) {
            if minimum.iter().flat_map(values).any(|value| !is_zero(value)) {
                self.notes
                    .at(&queue.path, "the queue has capacity in a label that it may not use, so it has none there");
            }
            return Terms::closed();
        }
        // A queue joins a label by having a capacity or a maximum for it.
        if index > 0 && minimum.is_none() && maximum.is_none() {
            return Terms::closed();
        }
        let quirk = &mut |message: &str| self.notes.at(&queue.path, message);
        match self.legacy {
            true => queue.shares[index].legacy_terms(self.counts_every_resource, quirk),
            false => queue.shares[index].mixed_terms(zeros, quirk),
        }
    }

    /// Lists the properties that nothing has read.
    fn note_the_rest(&mut self) {
        let mut foreign = false;
        for (name, value) in self.properties.unused().filter(|(_, value)| !value.is_empty()) {
            let Some(name) = name.strip_prefix(PREFIX) else {
                foreign = true;
                continue;
            };
            let paths = name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
            match paths.take_while(|(path, _)| self.paths.contains(*path)).last() {
                Some((_, "acl_submit_applications")) if value == "*" => {}
                Some((_, "user-limit-factor")) if value.parse() == Ok(-1.0) => {}
                Some((path, key)) => self.notes.at(path, why_unread(key)),
                None => self.notes.at(name, "settings of the whole scheduler are not carried over"),
            }
        }
        if foreign {
            self.notes.general(format!("properties that do not start with {PREFIX} are left out"));
        }
    }
}

fn why_unread(key: &str) -> String {
    let last = key.rsplit('.').next().unwrap_or(key);
    let slip =
        if last == "max-capacity" { Some(MAXIMUM) } else { nearest(last, [CAPACITY, MAXIMUM, "queues", "state"]) };
    match slip {
        _ if key.contains("template.") => {
            format!("`{key}` is not carried over; give each pool its settings as it is added")
        }
        Some(meant) if meant == last => format!("`{key}` is for a queue that no `queues` lists, so YARN ignores it"),
        Some(meant) => format!("YARN ignores `{key}`, and so does the import; was `{meant}` meant?"),
        None => format!("`{key}` is not carried over"),
    }
}
