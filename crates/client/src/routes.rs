//! One method for each route.

use reqwest::{Method, RequestBuilder, header};
use respool_common::{
    Changes, ClusterCapacity, ClusterName, ClusterState, Config, Decision, Explanation, Failure, IssuedToken, Name,
    PoolPath, PoolView, PoolWeights, Problem, Route, RouteRequest, Task, TokenList, TokenRequest, Waiting, WaitingPage,
    WaitingQuery, api::*,
};
use serde_json::Value;

use crate::{Client, DEADLINE};

impl Client {
    /// Starts a request to `/v1/<prefix>/<pool>`.
    pub(crate) fn pool_request(&self, method: Method, prefix: &[&str], pool: &PoolPath) -> RequestBuilder {
        let steps = pool.strip_prefix('/').unwrap_or(pool).split('/');
        // A route's wildcard cannot be empty, so the root is an escaped slash.
        self.request(method, prefix.iter().copied().chain(steps.map(|step| if step.is_empty() { "/" } else { step })))
    }

    /// The configuration at a revision, or the latest, and which revision that is.
    pub async fn config(&self, revision: Option<u64>) -> Result<(Config, u64), Problem> {
        let request = self.request(Method::GET, ["config"]).query(&[("revision", revision)]);
        let response = self.send(request.timeout(DEADLINE)).await?;
        let tag = response.headers().get(header::ETAG).and_then(|tag| tag.to_str().ok());
        // A proxy that compresses the reply marks the tag as weak.
        let revision = tag.and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').parse().ok());
        Ok((self.read(response).await?, revision.ok_or_else(|| Problem::internal("the reply has no ETag"))?))
    }

    /// Fails with `Outdated` unless the server is at the `expected` revision, if one is given.
    pub async fn put_config(
        &self,
        config: &Config,
        options: &EditOptions,
        expected: Option<u64>,
    ) -> Result<Revision, Problem> {
        let mut request = self.request(Method::PUT, ["config"]).query(options);
        if let Some(revision) = expected {
            request = request.header(header::IF_MATCH, format!("\"{revision}\""));
        }
        self.fetch(request.json(config)).await
    }

    pub async fn history(&self, query: &HistoryQuery) -> Result<History, Problem> {
        self.fetch(self.request(Method::GET, ["config", "history"]).query(query)).await
    }

    pub async fn pools(&self, leaves_only: bool) -> Result<PoolList, Problem> {
        self.fetch(self.request(Method::GET, ["pools"]).query(&[("leaves", leaves_only)])).await
    }

    pub async fn pool(&self, path: &PoolPath) -> Result<PoolView, Problem> {
        self.fetch(self.pool_request(Method::GET, &["pools"], path)).await
    }

    pub async fn pool_by_id(&self, id: &str) -> Result<PoolView, Problem> {
        self.fetch(self.request(Method::GET, ["pool-ids", id])).await
    }

    /// Creates a pool, or replaces its settings and keeps its children.
    pub async fn put_pool(&self, pool: &PoolView, options: &EditOptions) -> Result<Revision, Problem> {
        self.fetch(self.pool_request(Method::PUT, &["pools"], &pool.path).query(options).json(pool)).await
    }

    /// Like [`Self::put_pool`], but fails with `Outdated` if the pool exists.
    pub async fn create_pool(&self, pool: &PoolView, options: &EditOptions) -> Result<Revision, Problem> {
        let request = self.pool_request(Method::PUT, &["pools"], &pool.path).query(options);
        self.fetch(request.header(header::IF_NONE_MATCH, "*").json(pool)).await
    }

    /// Sends a JSON merge patch. A new `path` or `name` in it moves the pool.
    pub async fn patch_pool(&self, path: &PoolPath, patch: &Value, options: &EditOptions) -> Result<Revision, Problem> {
        self.fetch(self.pool_request(Method::PATCH, &["pools"], path).query(options).json(patch)).await
    }

    pub async fn delete_pool(&self, path: &PoolPath, options: &EditOptions) -> Result<Revision, Problem> {
        self.fetch(self.pool_request(Method::DELETE, &["pools"], path).query(options)).await
    }

    pub async fn clusters(&self) -> Result<Vec<ClusterSummary>, Problem> {
        Ok(self.fetch::<ClusterList>(self.request(Method::GET, ["clusters"])).await?.clusters)
    }

    /// Forgets a cluster, with its state and its decisions.
    pub async fn delete_cluster(&self, cluster: &ClusterName) -> Result<(), Problem> {
        self.send(self.request(Method::DELETE, ["clusters", cluster]).timeout(DEADLINE)).await.map(drop)
    }

    pub async fn state(&self, cluster: &ClusterName) -> Result<ClusterState, Problem> {
        self.fetch(self.request(Method::GET, ["clusters", cluster, "state"])).await
    }

    pub async fn put_state(&self, cluster: &ClusterName, state: &ClusterState) -> Result<Receipt, Problem> {
        self.fetch(self.request(Method::PUT, ["clusters", cluster, "state"]).json(state)).await
    }

    /// `NotFound` and `Conflict` both mean that the server needs a full state first.
    pub async fn post_changes(&self, cluster: &ClusterName, changes: &Changes) -> Result<Receipt, Problem> {
        self.fetch(self.request(Method::POST, ["clusters", cluster, "changes"]).json(changes)).await
    }

    pub async fn capacity(&self, cluster: &ClusterName) -> Result<ClusterCapacity, Problem> {
        self.fetch(self.request(Method::GET, ["clusters", cluster, "capacity"])).await
    }

    pub async fn decisions(&self, cluster: &ClusterName, query: &DecisionQuery) -> Result<DecisionPage, Problem> {
        self.fetch(self.request(Method::GET, ["clusters", cluster, "decisions"]).query(query)).await
    }

    /// Every open decision, in the order made.
    pub async fn open_decisions(&self, cluster: &ClusterName) -> Result<Vec<Decision>, Problem> {
        let mut query = DecisionQuery { open: true, limit: Some(1_000), ..DecisionQuery::default() };
        let mut decisions = Vec::new();
        loop {
            let page = self.decisions(cluster, &query).await?;
            decisions.extend(page.decisions);
            query.after = page.next;
            if query.after.is_none() {
                return Ok(decisions);
            }
        }
    }

    /// Every task that has no decision, and why.
    pub async fn waiting(&self, cluster: &ClusterName) -> Result<Vec<Waiting>, Problem> {
        let mut query = WaitingQuery { limit: Some(WaitingQuery::LONGEST_PAGE), ..WaitingQuery::default() };
        let mut waiting = Vec::new();
        loop {
            let request = self.request(Method::GET, ["clusters", cluster, "waiting"]).query(&query);
            let page: WaitingPage = self.fetch(request).await?;
            waiting.extend(page.waiting);
            query.after = page.next;
            if query.after.is_none() {
                return Ok(waiting);
            }
        }
    }

    pub async fn explain_task(&self, cluster: &ClusterName, id: &Name) -> Result<Explanation, Problem> {
        self.fetch(self.request(Method::GET, ["clusters", cluster, "explain", "tasks", id])).await
    }

    /// What would become of a task that has not been submitted.
    pub async fn what_if(&self, cluster: &ClusterName, task: &Task) -> Result<Explanation, Problem> {
        self.fetch(self.request(Method::POST, ["clusters", cluster, "explain"]).json(task)).await
    }

    pub async fn decision(&self, cluster: &ClusterName, id: &str) -> Result<Decision, Problem> {
        self.fetch(self.request(Method::GET, ["clusters", cluster, "decisions", id])).await
    }

    pub async fn refuse(&self, cluster: &ClusterName, id: &str, failure: &Failure) -> Result<Decision, Problem> {
        self.fetch(self.request(Method::POST, ["clusters", cluster, "decisions", id, "refuse"]).json(failure)).await
    }

    /// The job is counted against the cluster chosen, so ask once for each job.
    pub async fn route(&self, job: &RouteRequest) -> Result<Route, Problem> {
        self.fetch(self.request(Method::POST, ["route"]).json(job)).await
    }

    pub async fn create_token(&self, request: &TokenRequest) -> Result<IssuedToken, Problem> {
        self.fetch(self.request(Method::POST, ["tokens"]).json(request)).await
    }

    pub async fn tokens(&self) -> Result<TokenList, Problem> {
        self.fetch(self.request(Method::GET, ["tokens"])).await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), Problem> {
        self.send(self.request(Method::DELETE, ["tokens", name]).timeout(DEADLINE)).await.map(drop)
    }

    pub async fn routing_table(&self) -> Result<RoutingTable, Problem> {
        self.fetch(self.request(Method::GET, ["routing"])).await
    }

    pub async fn weights(&self, pool: &PoolPath) -> Result<PoolWeights, Problem> {
        self.fetch(self.pool_request(Method::GET, &["routing"], pool)).await
    }
}
