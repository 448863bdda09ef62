//! The half of `explain` that is about tasks.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use console::style;
use respool_client::Connection;
use respool_common::{ClusterName, Explanation, Name, ProblemKind, Task, limits};
use respool_preemption::Preemptor;
use serde::Serialize;
use serde_json::json;

use super::Clusters;
use crate::{
    block_on, input,
    output::Output,
    table::Table,
    view::{plain, some_of},
};

pub enum Question {
    About(Name),
    WhatIf(Box<Task>),
}

#[derive(Serialize)]
pub struct Answer {
    cluster: ClusterName,
    #[serde(flatten)]
    explanation: Explanation,
}

impl Question {
    pub fn what_if(file: &Path) -> Result<Self> {
        Ok(Self::WhatIf(input::read(file, limits::CONFIG_BYTES, respool_formats::read)?))
    }

    /// From files, the answer is the one after the pass that `decide` makes.
    pub fn ask_files(&self, pools: &Path, states: &[PathBuf], clusters: &Clusters) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for loaded in input::ledgers(&input::tree(pools)?, states) {
            let (ledger, now) = loaded?;
            let cluster = ledger.name().clone();
            // The pass is the dear part, and tells nothing of a task that is elsewhere.
            let is_elsewhere = matches!(self, Self::About(id) if ledger.find_task(id).is_none());
            if clusters.include(&cluster) && !is_elsewhere {
                let mut preemptor = Preemptor::decided(ledger, now);
                let explanation = match self {
                    Self::About(id) => preemptor.explain(id, now, now),
                    Self::WhatIf(task) => Some(preemptor.what_if((**task).clone(), now, now)?),
                };
                answers.extend(explanation.map(|explanation| Answer { cluster, explanation }));
            }
        }
        Ok(answers)
    }

    pub fn ask_server(&self, server: &Connection, clusters: &Clusters) -> Result<Vec<Answer>> {
        let client = server.client()?;
        let question = async |cluster: &ClusterName| {
            let explanation = match self {
                Self::About(id) => client.explain_task(cluster, id).await,
                Self::WhatIf(task) => client.what_if(cluster, task).await,
            };
            match explanation {
                Err(problem) if problem.kind == ProblemKind::NotFound && clusters.names.len() != 1 => Ok(None),
                explanation => Ok(Some(Answer { cluster: cluster.clone(), explanation: explanation? })),
            }
        };
        block_on(async { Ok(clusters.ask(&client, question).await?.into_iter().flatten().collect()) })
    }

    pub fn show(&self, out: &mut Output, answers: &[Answer]) -> Result<()> {
        match self {
            Self::About(id) => {
                ensure!(!answers.is_empty(), "no cluster has a task {id}; to explain a pool, start its path with /")
            }
            Self::WhatIf(_) => ensure!(!answers.is_empty(), "there is no cluster to ask; report one first"),
        }
        out.show(&json!({"clusters": answers}), |w| answers.iter().try_for_each(|answer| write(w, answer)))
    }
}

fn write(w: &mut dyn Write, Answer { cluster, explanation }: &Answer) -> io::Result<()> {
    let Explanation { task, message, reason, ruled_out, rules, holds, decision, .. } = explanation;
    let reason = reason.map(|reason| format!(" waits ({reason})")).unwrap_or_default();
    writeln!(w, "{}: {}.\n", style(format!("{task} in {cluster}{reason}")).cyan().bold(), plain(message))?;
    if !holds.is_empty() {
        writeln!(w, "Held for it: {}\n", some_of(holds, 8))?;
    }
    let mut section =
        |is_shown: bool, table: Table| if is_shown { table.write(w).and_then(|()| writeln!(w)) } else { Ok(()) };
    let mut table = Table::new([">NODES", "RULED OUT BY"]);
    ruled_out.iter().for_each(|ruled| table.row([ruled.nodes.to_string().into(), plain(&ruled.cause)]));
    section(!ruled_out.is_empty(), table)?;
    let mut table = Table::new(["RULE", "OPEN TO IT", "WHY"]);
    rules
        .iter()
        .for_each(|rule| table.row([rule.rule.as_str(), if rule.open { "yes" } else { "no" }, &plain(&rule.message)]));
    section(!rules.is_empty(), table)?;
    let victims = decision.as_ref().map_or(&[][..], |decision| &decision.victims);
    let mut table = Table::new(["VICTIM", "POOL", "NODE", "RULE", ">LOST WORK"]);
    for victim in victims {
        table.row([
            &*victim.task,
            &victim.pool,
            &victim.node,
            victim.rule.as_str(),
            &format!("{:.3}s", victim.lost_work),
        ]);
    }
    section(!victims.is_empty(), table)?;
    if decision.as_ref().is_some_and(|decision| decision.approximate) {
        writeln!(w, "The search was bounded, so cheaper victims may exist.")?;
    }
    Ok(())
}
