//! The configuration as a file or request gives it. [`crate::Tree`] checks it as a whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    ByResource, ClusterName, Guarantee, Limit, Name, PerResource, Period, PoolId, PoolName, Ratio, RoutingSettings,
    Rule, is_default, is_true, yes,
};

/// Who is owed what, and how each cluster enforces it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A cluster that is not listed gets the defaults.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterSettings>,
    #[serde(skip_serializing_if = "is_default")]
    pub routing: RoutingSettings,
    pub pools: Vec<PoolSpec>,
}

/// A pool, with the pools below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolSpec {
    pub name: PoolName,
    /// Give a pool's id to rename or move it. Without one, a pool is known by its path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<PoolId>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    /// What the pool can always have: amounts, a percentage (`40%`) or a weight (`2w`). None by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ByResource>)]
    pub guarantee: Option<PerResource<Guarantee>>,
    /// The most that it may use: amounts, or a percentage of its parent's limit, which is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ByResource>)]
    pub limit: Option<PerResource<Limit>>,
    /// Its claim on spare room beside its siblings'. 1 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ByResource>)]
    pub share: Option<PerResource<Ratio>>,
    /// Whether other pools may borrow its idle guarantee.
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub lend: bool,
    /// Nothing enters a draining pool, or the pools below it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub draining: bool,
    /// Its children come and go through the API; applying a file leaves them alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic: bool,
    /// The most jobs that may run in this subtree, in one cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_jobs: Option<u32>,
    /// The Kubernetes namespaces that may use it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routing: Option<RoutingSettings>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub pools: Vec<PoolSpec>,
}

/// Replaces the fields that it names, in one cluster, one partition, or one partition of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ByResource>)]
    pub guarantee: Option<PerResource<Guarantee>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ByResource>)]
    pub limit: Option<PerResource<Limit>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ByResource>)]
    pub share: Option<PerResource<Ratio>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lend: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draining: Option<bool>,
}

/// A pool's settings in one partition of one cluster, overrides applied.
#[derive(Clone, Copy, Debug)]
pub struct Quota<'a> {
    pub guarantee: Option<&'a PerResource<Guarantee>>,
    pub limit: Option<&'a PerResource<Limit>>,
    pub share: Option<&'a PerResource<Ratio>>,
    pub lend: bool,
    pub draining: bool,
}

impl PoolSpec {
    /// A pool with every default.
    pub fn named(name: PoolName) -> Self {
        Self {
            name,
            id: None,
            description: String::new(),
            owners: Vec::new(),
            guarantee: None,
            limit: None,
            share: None,
            lend: true,
            draining: false,
            dynamic: false,
            max_jobs: None,
            namespaces: Vec::new(),
            routing: None,
            overrides: Vec::new(),
            pools: Vec::new(),
        }
    }

    /// Each of `overrides` beats those before it.
    pub(crate) fn overridden<'a>(&'a self, overrides: impl Iterator<Item = &'a Override>) -> Quota<'a> {
        let own = Quota {
            guarantee: self.guarantee.as_ref(),
            limit: self.limit.as_ref(),
            share: self.share.as_ref(),
            lend: self.lend,
            draining: self.draining,
        };
        overrides.fold(own, |quota, found| Quota {
            guarantee: found.guarantee.as_ref().or(quota.guarantee),
            limit: found.limit.as_ref().or(quota.limit),
            share: found.share.as_ref().or(quota.share),
            lend: found.lend.unwrap_or(quota.lend),
            draining: found.draining.unwrap_or(quota.draining),
        })
    }
}

impl Override {
    pub fn scope(&self) -> (Option<&str>, Option<&str>) {
        (self.cluster.as_deref(), self.partition.as_deref())
    }
}

impl Quota<'_> {
    pub fn guarantee_of(&self, resource: &str) -> Option<Guarantee> {
        self.guarantee?.get(resource)
    }

    pub fn limit_of(&self, resource: &str) -> Option<Limit> {
        self.limit?.get(resource)
    }

    pub fn share_of(&self, resource: &str) -> Ratio {
        self.share.and_then(|share| share.get(resource)).unwrap_or(Ratio::ONE)
    }
}

/// How one cluster is treated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterSettings {
    pub name: ClusterName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// After this long without a report, nothing is evicted here and nothing is routed here.
    #[serde(default = "default_stale_after")]
    pub stale_after: Period,
    /// A pool that is guaranteed none of this resource is guaranteed nothing, as in YARN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary_resource: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preemption: PreemptionSettings,
}

impl ClusterSettings {
    /// A cluster with every default.
    pub fn named(name: ClusterName) -> Self {
        Self {
            name,
            mode: Mode::default(),
            stale_after: default_stale_after(),
            primary_resource: None,
            preemption: PreemptionSettings::default(),
        }
    }
}

fn default_stale_after() -> Period {
    Period::seconds(60)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Decisions are only proposed.
    #[default]
    Observe,
    Enforce,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PreemptionSettings {
    /// How long a task waits before it may evict.
    pub delay: Period,
    /// How long a task runs before it may be evicted.
    pub min_runtime: Period,
    /// How long a task that is owed its room waits before it holds nodes.
    pub hold_after: Period,
    /// How long a decision may go without progress before it expires.
    pub reservation: Period,
    /// The rules by which a task may evict. An empty list turns eviction off.
    pub rules: Vec<Rule>,
    /// The most tasks evicted in any minute. By default a quarter of those that run, and at least 200.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_evictions_per_minute: Option<u32>,
}

impl Default for PreemptionSettings {
    fn default() -> Self {
        Self {
            delay: Period::seconds(30),
            min_runtime: Period::seconds(0),
            hold_after: Period::seconds(600),
            reservation: Period::seconds(300),
            rules: Rule::ALL.to_vec(),
            max_evictions_per_minute: None,
        }
    }
}
