//! How jobs are spread over clusters: the settings, and the weights and routes that come of them.

use std::{collections::BTreeMap, fmt, num::NonZeroU32};

use serde::{Deserialize, Serialize};
use serde_with::rust::maps_duplicate_key_is_error::deserialize as distinct_keys;
use utoipa::ToSchema;

use crate::{ClusterName, Mistake, Name, Period, PoolPath, Resources, is_default, resources};

/// Stands at the top of the configuration, or in a pool for its subtree. What a pool leaves out, it inherits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoutingSettings {
    /// `balanced` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    /// Clusters that get no jobs. A pool's list adds to those above it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blacklist: Vec<ClusterName>,
    /// For `manual`, at any scale. A cluster that is left out gets nothing.
    #[serde(deserialize_with = "distinct_keys", skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub weights: BTreeMap<ClusterName, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_based: Option<LoadBasedSettings>,
    /// How often weights are brought up to date: 15s by default. Only at the top.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Period>,
    /// How long a job takes to show in its cluster's reports: 0s by default. Only at the top.
    #[serde(skip_serializing_if = "is_default")]
    pub report_lag: Period,
    /// Log new weights, and neither store nor announce them. Only at the top.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    #[default]
    Balanced,
    LoadBased,
    Uniform,
    Capacity,
    Manual,
}

/// The settings of YARN's `LoadBasedGlobalPolicy`, with its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoadBasedSettings {
    /// A cluster with no more waiting jobs than this keeps its full weight.
    pub min_pending: u32,
    /// A cluster with at least this many gets `min_weight`.
    pub max_pending: u32,
    /// From 0 to below 1, where a full weight is 1.
    pub min_weight: f64,
    /// Only this many clusters, those with the most waiting jobs, lose weight.
    pub max_edit: u32,
    pub scaling: Scaling,
}

/// How the weight falls between `min_pending` and `max_pending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scaling {
    #[serde(alias = "LINEAR")]
    Linear,
    #[serde(alias = "QUADRATIC")]
    Quadratic,
    #[serde(alias = "LOG")]
    Log,
    #[serde(alias = "NONE")]
    None,
}

/// Where one pool's jobs should go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolWeights {
    pub pool: PoolPath,
    pub policy: Policy,
    /// They sum to 1. Empty only if the pool has never had a cluster.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub weights: BTreeMap<ClusterName, f64>,
    /// No cluster is left, so these are the last weights that there were.
    pub stale: bool,
}

/// A job that needs a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteRequest {
    pub pool: PoolPath,
    /// What each of its tasks asks for. A job of unknown size follows its pool's weights.
    #[serde(default, deserialize_with = "resources::reported")]
    pub request: Resources,
    /// 1 by default.
    #[serde(default = "one_task")]
    #[schema(value_type = u32, minimum = 1)]
    pub tasks: NonZeroU32,
    /// Its tasks must all run at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gang: bool,
    /// If absent, `default` where the job can run there, and otherwise any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Name>,
    /// As in a task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Name>,
    /// As in a task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<crate::Constraint>,
}

/// Where one job should go, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub cluster: ClusterName,
    pub partition: Name,
    pub reason: String,
    /// Why the job cannot go to each of these clusters.
    #[schema(value_type = BTreeMap<String, String>)]
    pub skipped: BTreeMap<ClusterName, String>,
}

fn one_task() -> NonZeroU32 {
    NonZeroU32::MIN
}

impl RouteRequest {
    /// A job of one task, with every default.
    pub fn new(pool: PoolPath, request: Resources) -> Self {
        let (tolerations, constraints) = (Vec::new(), Vec::new());
        Self { pool, request, tasks: one_task(), gang: false, partition: None, tolerations, constraints }
    }
}

impl RoutingSettings {
    pub fn interval(&self) -> Period {
        self.interval.unwrap_or(Period::seconds(15))
    }

    /// What is wrong here, each place starting at `routing`.
    pub(crate) fn mistakes(&self, at_top: bool) -> Vec<Mistake> {
        let load_based = self.load_based.unwrap_or_default();
        let manual = self.policy == Some(Policy::Manual);
        let only_at_top = "it holds for the whole fleet; move it to `routing` at the top of the file";
        let checks = [
            (
                "weights",
                !self.weights.values().all(|weight| (0.0..=1e12).contains(weight)),
                "a weight is a number from 0 to 1e12",
            ),
            (
                "weights",
                manual && !self.weights.values().any(|&weight| weight > 0.0),
                "the manual policy needs a weight above 0, such as weights: {east: 3, west: 1}",
            ),
            ("weights", !manual && !self.weights.is_empty(), "weights would be ignored; add `policy: manual`"),
            (
                "load_based.min_pending",
                load_based.min_pending > load_based.max_pending,
                "it is above max_pending; lower it, or raise max_pending",
            ),
            ("load_based.min_weight", !(0.0..1.0).contains(&load_based.min_weight), "give a number from 0 to below 1"),
            ("interval", self.interval() < Period::seconds(1), "give 1s or more"),
            ("interval", !at_top && self.interval.is_some(), only_at_top),
            ("report_lag", !at_top && !is_default(&self.report_lag), only_at_top),
            ("read_only", !at_top && self.read_only, only_at_top),
        ];
        let failed = checks.into_iter().filter(|&(_, wrong, _)| wrong);
        failed.map(|(field, _, message)| Mistake::new(format!("routing.{field}"), message)).collect()
    }
}

impl Default for LoadBasedSettings {
    fn default() -> Self {
        Self { min_pending: 100, max_pending: 1000, min_weight: 0.0, max_edit: 3, scaling: Scaling::Linear }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::Tree;

    #[test]
    fn each_wrong_setting_is_named_with_its_place() {
        for (routing, place) in [
            (json!({"policy": "manual"}), "weights"),
            (json!({"policy": "manual", "weights": {"a": 0}}), "weights"),
            (json!({"policy": "manual", "weights": {"a": 1, "b": -1}}), "weights"),
            (json!({"weights": {"a": 1}}), "weights"),
            (json!({"load_based": {"min_pending": 2000}}), "load_based.min_pending"),
            (json!({"load_based": {"min_weight": 1}}), "load_based.min_weight"),
            (json!({"interval": "1m"}), "interval"),
            (json!({"read_only": true}), "read_only"),
        ] {
            let problem = Tree::new(from_value(json!({"pools": [{"name": "a", "routing": routing}]})).unwrap());
            let places: Vec<_> = problem.unwrap_err().errors.into_iter().map(|mistake| mistake.place).collect();
            assert_eq!(places, [format!("pools[0].routing.{place}")]);
        }
        let problem = Tree::new(from_value(json!({"routing": {"interval": "0s"}})).unwrap()).unwrap_err();
        assert_eq!(problem.errors[0].place, "routing.interval");
    }
}
