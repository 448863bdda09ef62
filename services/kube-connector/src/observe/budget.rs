//! Disruption budgets, read as the Eviction API reads them.

use foldhash::{HashMap, HashSet};
use kube::core::{Selector, SelectorExt};
use respool_common::{Name, SmolStr};

use super::{
    objects::BudgetObject,
    pod::{Health, Pod},
};

/// Every budget, and which pods it covers. A budget's status changes with each of its pods, and one namespace may
/// have thousands of both, so selectors are matched only when a pod is put or a selector is new.
#[derive(Default)]
pub struct Budgets {
    /// By namespace and name, each with the ids of its pods.
    all: HashMap<SmolStr, HashMap<SmolStr, (Budget, HashSet<Name>)>>,
    /// The names of each covered pod's budgets.
    covering: HashMap<Name, Vec<SmolStr>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub namespace: SmolStr,
    pub name: SmolStr,
    /// `None` covers no pod.
    selector: Option<Selector>,
    /// How many covered pods may go now.
    pub allowed: usize,
    /// Whether a pod that is not ready may go without being counted.
    unready_go_free: bool,
}

/// What evicting a pod takes.
#[derive(Debug, PartialEq)]
pub enum Toll<'a> {
    Free,
    /// One of this budget's disruptions.
    Counted(&'a Budget),
    /// Kubernetes evicts no pod that two budgets cover.
    Barred,
}

impl Budgets {
    /// `pods` are those of the budget's namespace. Returns the pods whose toll may have changed.
    pub fn put<'a>(&mut self, budget: Budget, pods: impl Iterator<Item = &'a Pod>) -> Vec<Name> {
        if let Some((known, covered)) = self.all.get_mut(&budget.namespace).and_then(|all| all.get_mut(&budget.name))
            && known.selector == budget.selector
        {
            if *known == budget {
                return Vec::new();
            }
            *known = budget;
            return covered.iter().cloned().collect();
        }
        let mut touched = self.remove(&budget.namespace, &budget.name);
        let covered: HashSet<_> = pods.filter(|pod| budget.covers(pod)).map(|pod| pod.reference.id.clone()).collect();
        for id in &covered {
            self.covering.entry(id.clone()).or_default().push(budget.name.clone());
            touched.push(id.clone());
        }
        self.all.entry(budget.namespace.clone()).or_default().insert(budget.name.clone(), (budget, covered));
        touched
    }

    /// Returns the pods that it covered.
    pub fn remove(&mut self, namespace: &str, name: &str) -> Vec<Name> {
        let Some(budgets) = self.all.get_mut(namespace) else { return Vec::new() };
        let covered = Vec::from_iter(budgets.remove(name).into_iter().flat_map(|(_, covered)| covered));
        if budgets.is_empty() {
            self.all.remove(namespace);
        }
        for id in &covered {
            let names = self.covering.get_mut(id).expect("both sides list each other");
            names.retain(|other| other != name);
            if names.is_empty() {
                self.covering.remove(id);
            }
        }
        covered
    }

    pub fn add_pod(&mut self, pod: &Pod) {
        let budgets = self.all.get_mut(&pod.reference.namespace).into_iter().flat_map(HashMap::values_mut);
        for (budget, covered) in budgets.filter(|(budget, _)| budget.covers(pod)) {
            covered.insert(pod.reference.id.clone());
            self.covering.entry(pod.reference.id.clone()).or_default().push(budget.name.clone());
        }
    }

    pub fn remove_pod(&mut self, pod: &Pod) {
        for name in self.covering.remove(&pod.reference.id).unwrap_or_default() {
            let budget = self.all.get_mut(&pod.reference.namespace).and_then(|all| all.get_mut(&name));
            budget.expect("both sides list each other").1.remove(&pod.reference.id);
        }
    }

    pub fn cover(&self, pod: &Pod) -> bool {
        self.covering.contains_key(&pod.reference.id)
    }

    pub fn toll(&self, pod: &Pod) -> Toll<'_> {
        let names = self.covering.get(&pod.reference.id).into_iter().flatten();
        let mut covering = names.map(|name| &self.all[&pod.reference.namespace][name].0);
        match (covering.next(), covering.next()) {
            (Some(budget), None) if budget.counts(pod) => Toll::Counted(budget),
            (Some(_), Some(_)) if !escapes_budgets(pod) => Toll::Barred,
            _ => Toll::Free,
        }
    }
}

impl Budget {
    pub fn of(object: BudgetObject) -> Self {
        let BudgetObject { metadata, spec, status, .. } = object;
        let is_current = status.observed_generation >= metadata.generation;
        let is_met = status.current_healthy >= status.desired_healthy && status.desired_healthy > 0;
        Self {
            namespace: metadata.namespace.unwrap_or_default().into(),
            name: metadata.name.unwrap_or_default().into(),
            selector: spec.selector.and_then(|selector| selector.try_into().ok()),
            allowed: if is_current { status.disruptions_allowed.try_into().unwrap_or(0) } else { 0 },
            unready_go_free: is_met || spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        }
    }

    /// Whether evicting the pod takes one of this budget's disruptions.
    pub fn counts(&self, pod: &Pod) -> bool {
        let goes_free = escapes_budgets(pod) || (pod.health == Health::Unready && self.unready_go_free);
        !goes_free && self.covers(pod)
    }

    fn covers(&self, pod: &Pod) -> bool {
        pod.reference.namespace == self.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

fn escapes_budgets(pod: &Pod) -> bool {
    pod.health == Health::Starting || pod.leaving_since.is_some()
}
