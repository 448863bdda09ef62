//! Reading our own documents, in YAML or JSON.

use respool_common::{Changes, ClusterState, Config, Mistake, Problem, Tree, limits};
use serde::de::DeserializeOwned;

use crate::{
    document::{self, Node, json},
    sizes,
};

/// Reads a configuration and checks it as a whole. The result keeps the file's order.
pub fn read_config(bytes: &[u8]) -> Result<Config, Problem> {
    limits::CONFIG_BYTES.check(bytes.len())?;
    let text = document::decode(bytes)?;
    if let Some(config) = straight_from_json::<Config>(&text)?
        && !config.pools.is_empty()
        && Tree::check(&config).is_ok()
    {
        return Ok(config);
    }
    let mut root = parse(&text).map_err(|problem| or_if_empty(problem, NO_POOLS))?;
    root.drop_extensions();
    let (config, mut mistakes) = root.salvage::<Config>();
    if mistakes.is_empty() {
        mistakes.extend(unless_listed(&root, "pools", NO_POOLS));
    }
    match config.as_ref().map(Tree::check) {
        Some(Err(problem)) if problem.errors.is_empty() => return Err(problem),
        Some(Err(problem)) => mistakes.extend(root.locate(problem).errors),
        Some(Ok(())) | None => {}
    }
    document::conclude(config, mistakes)
}

/// Reads a cluster's full state, and checks it for twins, unknown nodes and limits.
pub fn read_state(bytes: &[u8]) -> Result<ClusterState, Problem> {
    limits::REPORT_BYTES.check(bytes.len())?;
    let text = document::decode(bytes)?;
    if let Some(state) = straight_from_json::<ClusterState>(&text)? {
        return state.check().map(|()| state).map_err(|problem| with_lines(problem, &text));
    }
    let mut root = parse(&text)?;
    root.drop_extensions();
    let state: ClusterState = root.read()?;
    Problem::unless_empty(Vec::from_iter(unless_listed(&root, "nodes", NO_NODES)))?;
    state.check().map_err(|problem| root.locate(problem))?;
    Ok(state)
}

/// Reads what changed in a cluster, and checks what can be checked without the cluster.
pub fn read_changes(bytes: &[u8]) -> Result<Changes, Problem> {
    limits::REPORT_BYTES.check(bytes.len())?;
    let text = document::decode(bytes)?;
    let changes: Changes = read_text(&text)?;
    changes.check().map_err(|problem| with_lines(problem, &text))?;
    Ok(changes)
}

/// Reads any other document, up to the size of a configuration.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    limits::CONFIG_BYTES.check(bytes.len())?;
    let text = document::decode(bytes)?;
    let value = read_text(&text)?;
    if json::starts(&text) {
        // `T` may be untyped, as a merge patch is, and serde then keeps the last of two equal keys.
        json::parse(&text)?.refuse_twin_keys()?;
    }
    Ok(value)
}

const NO_POOLS: &str = "no pools are listed; to delete every pool, write `pools: []`";
const NO_NODES: &str = "no nodes are listed; for a cluster without any, write `nodes: []`";

fn read_text<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    straight_from_json(text)?.map_or_else(|| parse(text)?.read(), Ok)
}

fn parse(text: &str) -> Result<Node, Problem> {
    let root = document::parse_one(text)?;
    sizes::check(&root).map(|()| root)
}

/// The fast path. `None` if the text is not JSON, or has a value that the slow path must forgive or explain.
fn straight_from_json<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Problem> {
    if !json::starts(text) {
        return Ok(None);
    }
    sizes::check_json(text)?;
    match serde_json::from_str(text) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_eof() => Err(json::broken(&error)),
        Err(_) => Ok(None),
    }
}

/// A list whose absence would delete things must be written out, even when it is empty.
fn unless_listed(root: &Node, key: &str, message: &str) -> Option<Mistake> {
    let found = root.get(key);
    let line = found.unwrap_or(root).line();
    found.is_none_or(Node::is_null).then(|| Mistake { line: Some(line), ..Mistake::new(key, message) })
}

fn or_if_empty(problem: Problem, remedy: &str) -> Problem {
    if problem == document::empty() { Mistake::new("", format!("{problem}: {remedy}")).into() } else { problem }
}

/// Nobody opens a larger file at a line, and the place says enough, so it is not parsed again.
fn with_lines(problem: Problem, text: &str) -> Problem {
    if problem.errors.is_empty() || text.len() > limits::CONFIG_BYTES.most {
        return problem;
    }
    match document::parse_one(text) {
        Ok(root) => root.locate(problem),
        Err(_) => problem,
    }
}
