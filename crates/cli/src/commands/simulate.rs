use std::{
    collections::BTreeMap,
    fs,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use respool_common::{Period, Task, limits};
use respool_simulator::{
    replay::{Options, Report, replay},
    trace::{self, Arrival},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    input,
    output::{Output, note, warn},
    table::Table,
    view::{replay as view, some_of},
};

/// Replay a trace of tasks through the real engines, under a virtual clock
#[derive(clap::Args)]
#[command(after_help = "\
The trace is a CSV file with the columns pool, submit and duration, and one for each resource:
  id,pool,submit,duration,cpu,nvidia.com/gpu
  train-1,/research,0,2h,12,1

Examples:
  respool simulate pools.yaml cluster.yaml trace.csv
  respool simulate pools.yaml cluster.yaml trace.csv --against proposed.yaml --html charts.html")]
pub struct Args {
    /// The configuration
    pools: PathBuf,
    /// The cluster's nodes, and the tasks that are there at the start
    state: PathBuf,
    /// Arrivals and run times
    trace: PathBuf,
    /// Another configuration, to compare side by side
    #[arg(long, visible_alias = "compare", value_name = "POOLS")]
    against: Option<PathBuf>,
    /// Write a page of charts to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Stop this long after the start [default: when nothing more can happen]
    #[arg(long, value_name = "TIME")]
    until: Option<Period>,
    /// Measure nothing before this
    #[arg(long, value_name = "TIME", default_value = "0s")]
    warm_up: Period,
    /// How long a victim takes to leave
    #[arg(long, value_name = "TIME", default_value = "30s")]
    grace: Period,
    /// The clock's step; a longer one is quicker, and adds up to a step to each wait
    #[arg(long, value_name = "TIME", default_value = "1s")]
    step: Period,
}

#[derive(Serialize)]
pub struct Run {
    pub configuration: String,
    #[serde(flatten)]
    pub report: Report,
}

impl Args {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let files = Vec::from_iter([&self.pools].into_iter().chain(&self.against));
        let trees = files.iter().map(|file| input::tree(file)).collect::<Result<Vec<_>, _>>()?;
        let (mut cluster, start) = input::ledger(&trees[0], &self.state)?;
        let trace = input::read(&self.trace, limits::REPORT_BYTES, |bytes| trace::read(bytes, &cluster))?;
        let short = short_gangs(cluster.tasks().map(|(_, entry)| &entry.task), &trace);
        if !short.is_empty() {
            warn(format!(
                "these gangs never have all their members, so those that wait never start: {}",
                some_of(short, 5)
            ));
        }
        let (step, grace, warm_up, until) =
            (self.step.0, self.grace.0, self.warm_up.0, self.until.map(|until| until.0));
        let options = Options { step, grace, warm_up, until, chooser: None };
        let mut runs = Vec::new();
        for (file, tree) in files.into_iter().zip(trees) {
            cluster.set_tree(tree);
            let bar = progress(file, 2 * trace.len() as u64)?;
            let report = replay(&cluster, start, &trace, &options, &|done| bar.set_position(done))?;
            drop(bar);
            let unknown = Vec::from_iter(report.pools.iter().filter(|pool| !pool.is_known).map(|pool| &pool.path));
            if !unknown.is_empty() {
                warn(format!("{} has no leaf pool {}, so no task starts there", file.display(), some_of(unknown, 5)));
            }
            runs.push(Run { configuration: file.display().to_string(), report });
        }
        out.show(&json!({"runs": runs}), |w| write(w, &runs))?;
        if let Some(file) = &self.html {
            fs::write(file, view::page(&runs)).with_context(|| format!("cannot write {}", file.display()))?;
            note(format!("The charts are in {}.", file.display()));
        }
        Ok(())
    }
}

/// A misspelt gang would otherwise show only as tasks that still wait.
fn short_gangs<'a>(present: impl Iterator<Item = &'a Task>, trace: &'a [Arrival]) -> Vec<String> {
    let mut gangs = BTreeMap::<_, (u32, u32)>::new();
    for task in present.chain(trace.iter().map(|arrival| &arrival.task)) {
        if let (Some(pool), Some(gang)) = (&task.pool, &task.gang) {
            let (members, size) = gangs.entry((pool, gang)).or_default();
            (*members, *size) = (*members + 1, task.gang_size.unwrap_or(1).max(*size));
        }
    }
    let short = gangs.into_iter().filter(|(_, (members, size))| members < size);
    short.map(|((pool, gang), (members, size))| format!("{gang} in {pool} ({members} of {size})")).collect()
}

fn progress(file: &Path, length: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("Simulating {msg} {wide_bar} {percent}% {elapsed}")?;
    let bar = if io::stderr().is_terminal() { ProgressBar::new(length) } else { ProgressBar::hidden() };
    Ok(bar.with_style(style).with_message(file.display().to_string()).with_finish(ProgressFinish::AndClear))
}

fn write(w: &mut dyn Write, runs: &[Run]) -> io::Result<()> {
    for rows in view::tables(runs) {
        let headings =
            rows[0].iter().enumerate().map(|(at, heading)| format!("{}{heading}", if at > 0 { ">" } else { "" }));
        let mut table = Table::new(headings);
        rows[1..].iter().for_each(|row| table.row(row));
        table.write(w)?;
        writeln!(w)?;
    }
    writeln!(w, "Lost work is how long the whole partition would take to do it again.")
}
