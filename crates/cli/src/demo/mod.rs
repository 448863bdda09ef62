//! A small made-up fleet that lives. It plays three schedulers, through the public API alone.

mod fleet;
mod scheduler;

use std::{io::Write, time::Duration};

use anyhow::{Result, ensure};
use console::style;
use jiff::Timestamp;
use respool_client::Client;
use respool_common::{ClusterName, ClusterState, PoolView, Problem, ProblemKind, api::EditOptions};
use respool_simulator::synthetic::GPU;
use serde_json::json;

use self::{fleet::Blueprint, scheduler::Scheduler};
use crate::view::capacity::Filter;

const CONFIG: &str = include_str!("../../../../docs/examples/demo.yaml");
const TICK: Duration = Duration::from_millis(500);

/// Sets the fleet up, or takes it over from an earlier run, and plays it until dropped.
pub async fn run(client: Client) -> Result<()> {
    let mut schedulers = set_up(&client).await?;
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        for (scheduler, is_known) in &mut schedulers {
            *is_known = match play(&client, scheduler, *is_known).await {
                Ok(()) => true,
                Err(problem) if problem.is_transient() || needs_full_state(&problem) => false,
                Err(problem) => return Err(problem.into()),
            };
        }
    }
}

/// Waits until [`run`] has set the fleet up, then prints its tree and what to try next.
pub async fn welcome(client: &Client) -> Result<()> {
    let name = ClusterName::clone(&fleet::blueprints()[0].name);
    let capacity = loop {
        match client.capacity(&name).await {
            Ok(capacity) if capacity.partitions.iter().any(|partition| !partition.pools[0].usage.is_empty()) => {
                break capacity;
            }
            Err(problem) if !problem.is_transient() && problem.kind != ProblemKind::NotFound => {
                return Err(problem.into());
            }
            Ok(_) | Err(_) => tokio::time::sleep(TICK / 5).await,
        }
    };
    let mut page = Vec::new();
    writeln!(
        page,
        "\nThe demo plays three clusters whose tasks arrive, borrow, are evicted and finish. One of them:\n"
    )?;
    Filter { resource: vec![GPU], ..Filter::default() }.apply(vec![capacity])?.write(&mut page)?;
    writeln!(page, "\nIn another terminal, try:")?;
    let program = std::env::args().next().unwrap_or_else(|| "respool".into());
    let hints = [
        ("tree --cluster gpu-east --resource gpu --watch", "who has what, live"),
        ("decisions --evictions", "who was evicted, for whom, by which rule"),
        ("explain /research/vision --cluster gpu-east", "how a pool's numbers came about"),
        ("config > pools.yaml", "save the tree, and change a guarantee in it"),
        ("plan pools.yaml", "whom that change would evict"),
    ];
    for (command, purpose) in hints {
        writeln!(page, "  {program} {command:46} {}", style(format!("# {purpose}")).dim())?;
    }
    let link = style(client.sign_in_link().await?).cyan().underlined();
    writeln!(page, "\nOr open the dashboard: {link}\nThe link works once; `{program} dashboard` makes another.\n")?;
    Ok(std::io::stdout().write_all(&page)?)
}

/// Each scheduler, and whether the server has its state. Whatever the user has changed since an earlier run stays.
async fn set_up(client: &Client) -> Result<Vec<(Scheduler, bool)>> {
    let (config, revision) = patiently(|| client.config(None)).await?;
    let mut found = Vec::new();
    for blueprint in fleet::blueprints() {
        let state = match patiently(|| client.state(&blueprint.name)).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => None,
            state => Some(state?),
        };
        found.push((blueprint, state));
    }
    let is_ours = |state: &ClusterState| state.nodes.iter().all(|node| node.label(fleet::MARK.as_str()).is_some());
    let states = || found.iter().filter_map(|(_, state)| state.as_ref());
    ensure!(
        states().all(is_ours) && (config.pools.is_empty() || states().count() > 0),
        "this server has pools or clusters of its own, which the demo would disturb; give the demo another --data folder"
    );
    // The nodes go first: they are how a run that was cut short here knows the pools for its own.
    for (Blueprint { name, nodes, .. }, _) in found.iter().filter(|(_, state)| state.is_none()) {
        let state = ClusterState { nodes: nodes.clone(), ..ClusterState::default() };
        patiently(|| client.put_state(name, &state)).await?;
    }
    if config.pools.is_empty() {
        plant_tree(client, revision).await?;
    }
    let scheduler = |(blueprint, state): (_, Option<ClusterState>)| {
        (Scheduler::new(blueprint, state.unwrap_or_default().tasks, rand::random(), Timestamp::now()), false)
    };
    Ok(found.into_iter().map(scheduler).collect())
}

async fn plant_tree(client: &Client, revision: u64) -> Result<()> {
    let because = |message: String| EditOptions { message, ..EditOptions::default() };
    let config = respool_formats::read_config(CONFIG.as_bytes())?;
    client.put_config(&config, &because("Start the demo".into()), Some(revision)).await?;
    for name in fleet::SERVICES {
        let spec = serde_json::from_value(json!({"name": name, "guarantee": "1w"}))?;
        let pool = PoolView { path: format!("/services/{name}").parse()?, spec };
        client.put_pool(&pool, &because(format!("Deploy the {name} service"))).await?;
    }
    Ok(())
}

/// One tick of one cluster: carry out the decisions, and report what came of it.
async fn play(client: &Client, scheduler: &mut Scheduler, is_known: bool) -> Result<(), Problem> {
    let name = scheduler.name().clone();
    if !is_known {
        return client.put_state(&name, &scheduler.state()).await.map(drop);
    }
    let decisions = client.open_decisions(&name).await?;
    client.post_changes(&name, &scheduler.advance(&decisions, Timestamp::now())).await.map(drop)
}

/// Someone has made the server forget the cluster, or has reported it themselves.
fn needs_full_state(problem: &Problem) -> bool {
    matches!(problem.kind, ProblemKind::NotFound | ProblemKind::Conflict | ProblemKind::Invalid)
}

/// Waits out a server that is still starting.
async fn patiently<T, F: Future<Output = Result<T, Problem>>>(request: impl Fn() -> F) -> Result<T, Problem> {
    loop {
        match request().await {
            Err(problem) if problem.is_transient() => tokio::time::sleep(TICK).await,
            answer => return answer,
        }
    }
}
