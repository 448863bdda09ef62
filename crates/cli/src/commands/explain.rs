use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use console::{Term, style};
use respool_capacity::Calculator;
use respool_client::Connection;
use respool_common::{Name, PoolExplanation, PoolPath};
use serde_json::json;

use super::{Clusters, explain_task::Question};
use crate::{
    block_on, input,
    output::Output,
    view::{
        amount,
        capacity::{is_chosen, place, write_warnings},
    },
};

/// Say why a task waits or was evicted, or how a pool's numbers came about
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  respool explain train-0
  respool explain --what-if task.yaml --cluster gpu-east
  respool explain /research/vision --cluster gpu-east --resource gpu
  respool explain /research/vision pools.yaml cluster.yaml")]
pub struct Args {
    /// A task's id, or a pool's path such as /prod/etl
    subject: String,
    /// The subject is a file with a task that has not been submitted: would it run now, where, and evicting whom?
    #[arg(long)]
    what_if: bool,
    /// A configuration, to work from files and not from the server
    #[arg(requires = "states")]
    pools: Option<PathBuf>,
    /// Each cluster's nodes and tasks
    #[arg(value_name = "STATE")]
    states: Vec<PathBuf>,
    #[command(flatten)]
    clusters: Clusters,
    /// Only these resources; `gpu` also stands for `nvidia.com/gpu`
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    resource: Vec<Name>,
    #[command(flatten)]
    server: Connection,
}

impl Args {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let question = match &self.subject {
            file if self.what_if => Question::what_if(file.as_ref())?,
            path if path.starts_with('/') => return self.explain_pool(out, &input::pool_path(path)?),
            id => Question::About(id.parse()?),
        };
        let answers = match &self.pools {
            Some(pools) => question.ask_files(pools, &self.states, &self.clusters)?,
            None => question.ask_server(&self.server, &self.clusters)?,
        };
        question.show(out, &answers)
    }

    fn explain_pool(&self, out: &mut Output, path: &PoolPath) -> Result<()> {
        let mut explanations = Vec::new();
        if let Some(pools) = &self.pools {
            for loaded in input::ledgers(&input::tree(pools)?, &self.states) {
                let (ledger, _) = loaded?;
                if self.clusters.include(ledger.name()) {
                    explanations.push(Calculator::of(&ledger).explain(&ledger, path)?);
                }
            }
        } else {
            let client = self.server.client()?;
            let question = async |cluster: &_| client.explain_pool(cluster, path).await;
            explanations = block_on(async { Ok(self.clusters.ask(&client, question).await?) })?;
        }
        let shows = |resource: &str| is_chosen(&self.resource, resource);
        for explanation in &mut explanations {
            explanation.warnings.retain(|warning| shows(&warning.resource));
            explanation
                .partitions
                .iter_mut()
                .for_each(|partition| partition.resources.retain(|resource| shows(&resource.name)));
        }
        let mut partitions = explanations.iter().flat_map(|explanation| &explanation.partitions);
        ensure!(
            partitions.any(|partition| !partition.resources.is_empty()),
            "there is nothing to explain: no cluster has reported nodes{}",
            if self.resource.is_empty() { "" } else { " with that resource" }
        );
        out.show(&json!({"clusters": explanations}), |w| {
            explanations.iter().try_for_each(|explanation| write(w, explanation))
        })
    }
}

fn write(
    w: &mut dyn Write,
    PoolExplanation { cluster, pool, partitions, warnings }: &PoolExplanation,
) -> io::Result<()> {
    let width = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns).clamp(40, 110));
    for partition in partitions {
        for resource in &partition.resources {
            let (name, numbers) = (&resource.name, &partition.numbers);
            writeln!(w, "{}", style(format!("{pool} in {} · {name}", place(cluster, &partition.name))).cyan().bold())?;
            for (title, number, sentences) in [
                ("Guarantee", &numbers.guarantee, &resource.guarantee),
                ("Limit", &numbers.limit, &resource.limit),
                ("Entitlement", &numbers.entitlement, &resource.entitlement),
            ] {
                writeln!(w, "  {}", style(format!("{title}: {}", amount(name, number.get(name)))).bold())?;
                for sentence in sentences {
                    let options = textwrap::Options::new(width.unwrap_or(usize::MAX));
                    writeln!(
                        w,
                        "{}",
                        textwrap::fill(sentence, options.initial_indent("    ").subsequent_indent("      "))
                    )?;
                }
            }
            writeln!(w)?;
        }
    }
    write_warnings(w, cluster, warnings)
}
