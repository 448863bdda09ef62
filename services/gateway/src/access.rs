//! Who is asking, and whether they may.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{MatchedPath, RawPathParams, Request, State},
    http::{HeaderMap, Method, header},
    middleware::Next,
    response::Response,
};
use bytes::Bytes;
use jiff::Timestamp;
use respool_bus::{Bus, Followed, Update, decode, from_json, proto::TokenRecords, subjects, token_hash};
use respool_common::{Grant, Problem, ProblemKind, Role};
use respool_runtime::Supervisor;

use crate::{Gateway, reply::Reply};

/// By the hash of the token.
pub(crate) type Tokens = HashMap<Bytes, Arc<Grant>>;

/// The holder of a valid token. Every guarded request has one as an extension.
#[derive(Clone)]
pub(crate) struct Caller {
    pub grant: Arc<Grant>,
    hash: Bytes,
}

/// Who may use a route, besides admins.
#[derive(Clone, Copy)]
enum Audience {
    Everyone,
    /// Viewers and owners.
    Readers,
    /// Readers, and the reporter of the cluster in the path.
    ClusterReaders,
    /// The reporter of the cluster in the path.
    Reporter,
    /// Owners. The store judges whether the change stays in their subtree.
    Owners,
    AdminsOnly,
}

/// A route that is not named here is for admins alone.
fn audience(method: &Method, route: &str) -> Audience {
    let reads = matches!(*method, Method::GET | Method::HEAD);
    match (reads, route) {
        (
            true,
            "/v1/whoami" | "/v1/events" | "/v1/config" | "/v1/pools" | "/v1/pools/{*path}" | "/v1/pool-ids/{id}",
        ) => Audience::Everyone,
        (true, "/v1/config/history" | "/v1/clusters" | "/v1/routing" | "/v1/routing/{*path}" | "/metrics") => {
            Audience::Readers
        }
        (false, "/v1/plan" | "/v1/route" | "/v1/sign-in-codes") => Audience::Readers,
        (true, _) if route.starts_with("/v1/clusters/{name}/") => Audience::ClusterReaders,
        (false, "/v1/clusters/{name}/explain") => Audience::ClusterReaders,
        (
            false,
            "/v1/clusters/{name}/state" | "/v1/clusters/{name}/changes" | "/v1/clusters/{name}/decisions/{id}/refuse",
        ) => Audience::Reporter,
        (false, "/v1/config" | "/v1/config/rollback" | "/v1/pools/{*path}") => Audience::Owners,
        _ => Audience::AdminsOnly,
    }
}

fn allows(role: &Role, audience: Audience, cluster: Option<&str>) -> bool {
    match (role, audience) {
        (Role::Admin, _) | (_, Audience::Everyone) => true,
        (Role::Viewer | Role::Owner(_), Audience::Readers | Audience::ClusterReaders) => true,
        (Role::Owner(_), Audience::Owners) => true,
        (Role::Reporter(own), Audience::ClusterReaders | Audience::Reporter) => cluster == Some(own),
        (Role::Viewer | Role::Owner(_) | Role::Reporter(_), _) => false,
    }
}

/// Runs before a request's body is read.
pub(crate) async fn guard(
    State(gateway): State<Gateway>,
    route: MatchedPath,
    parameters: Result<RawPathParams, axum::extract::rejection::RawPathParamsRejection>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    let hash = token_hash(bearer(request.headers())?);
    let caller = Caller { grant: grant(&gateway.tokens, &hash)?, hash };
    let cluster = parameters.iter().flatten().find_map(|(key, value)| (key == "name").then_some(value));
    let Grant { name, role, .. } = &*caller.grant;
    if !allows(role, audience(request.method(), route.as_str()), cluster) {
        return Err(Problem::new(ProblemKind::Forbidden, format!("the token {name} ({role}) may not do this")).into());
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

impl Caller {
    /// Completes when the token is revoked or expires, for a request that lasts.
    pub(crate) async fn lapse(self, mut tokens: Followed<Tokens>) {
        while let Ok(grant) = grant(&tokens, &self.hash) {
            respool_runtime::wait_until(grant.expires_at, tokens.changed()).await;
        }
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Result<&str, Problem> {
    let words = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    token.ok_or_else(|| Problem::new(ProblemKind::Unauthenticated, "send a token as `Authorization: Bearer <token>`"))
}

fn grant(tokens: &Followed<Tokens>, hash: &Bytes) -> Result<Arc<Grant>, Problem> {
    let (_, tokens) = tokens.now().ok_or_else(|| Problem::unavailable("the gateway has not reached the store yet"))?;
    let cause = match tokens.get(hash) {
        Some(grant) if grant.expires_at.is_none_or(|end| Timestamp::now() < end) => return Ok(grant.clone()),
        Some(_) => "the token has expired",
        None => "the token is unknown or revoked",
    };
    Err(Problem::new(ProblemKind::Unauthenticated, cause))
}

pub(crate) async fn follow_tokens(bus: &Bus, supervisor: &Supervisor) -> Result<Followed<Tokens>, Problem> {
    Followed::start(bus, supervisor, subjects::TOKENS_STREAM, |_, update| {
        let Update::Snapshot(body) = update else { return Err(Problem::internal("tokens come only as snapshots")) };
        let records = decode::<TokenRecords>(body)?.tokens.into_iter();
        records.map(|record| Ok((record.sha256, from_json(&record.grant)?))).collect()
    })
    .await
}
