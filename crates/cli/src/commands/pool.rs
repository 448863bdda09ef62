use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use respool_client::{Client, Connection};
use respool_common::{
    EVERY_RESOURCE, Guarantee, Limit, Name, PerResource, PoolId, PoolPath, PoolView, Problem, ProblemKind, Ratio,
    api::{EditOptions, PoolList, Revision},
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Edit;
use crate::{
    input::{self, pool_path},
    output::Output,
    table::Table,
    view::{diff, plain, some_of},
};

/// Read and change single pools
#[derive(clap::Args)]
#[command(after_help = "\
A change takes effect at once. To see its effects first, edit the file and use `respool plan`.

Examples:
  respool pool list --leaves
  respool pool create /services/ocr --limit cpu=8,memory=16Gi
  respool pool set /research --guarantee 30% --share 2 -m 'Paper deadline'
  respool pool move /research/nlp /research/language
  respool pool delete /services/ocr")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the pools with their settings
    List {
        /// Only pools in which tasks can run
        #[arg(long)]
        leaves: bool,
        #[command(flatten)]
        server: Connection,
    },
    /// Show one pool's settings
    Get {
        #[arg(value_parser = pool_path, required_unless_present = "id")]
        path: Option<PoolPath>,
        /// Find it by its id, which outlives renames and moves
        #[arg(long, conflicts_with = "path")]
        id: Option<PoolId>,
        #[command(flatten)]
        server: Connection,
    },
    /// Add a pool below an existing parent
    Create {
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        target: Target,
    },
    /// Replace the settings that are given, and keep the rest
    Set {
        #[command(flatten)]
        settings: Settings,
        /// Put these settings back to their defaults
        #[arg(long, value_name = "SETTING", value_delimiter = ',', value_parser = UNSETTABLE)]
        unset: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Rename a pool or give it another parent; the pools below it go along
    Move {
        #[command(flatten)]
        target: Target,
        /// Its whole new path
        #[arg(value_parser = pool_path)]
        new_path: PoolPath,
    },
    /// Delete a pool that has no children and no tasks
    Delete {
        /// Delete the pools below it too
        #[arg(short, long)]
        recursive: bool,
        #[command(flatten)]
        target: Target,
    },
}

const UNSETTABLE: [&str; 9] =
    ["guarantee", "limit", "share", "max-jobs", "owners", "namespaces", "description", "routing", "overrides"];

#[derive(clap::Args)]
struct Target {
    /// The pool, such as /prod/etl
    #[arg(value_parser = pool_path)]
    path: PoolPath,
    #[command(flatten)]
    edit: Edit,
    #[command(flatten)]
    server: Connection,
}

#[derive(clap::Args, Serialize)]
struct Settings {
    /// What it can always have: 40%, 2w, or by resource, as in cpu=8,memory=16Gi or 10%,nvidia.com/gpu=4
    #[arg(long, value_name = "AMOUNTS", value_parser = input::by_resource::<PerResource<Guarantee>>)]
    guarantee: Option<PerResource<Guarantee>>,
    /// The most that it may use: a percentage of its parent's limit, or by resource
    #[arg(long, value_name = "AMOUNTS", value_parser = input::by_resource::<PerResource<Limit>>)]
    limit: Option<PerResource<Limit>>,
    /// Its claim on spare room beside its siblings'
    #[arg(long, value_name = "NUMBER", value_parser = input::by_resource::<PerResource<Ratio>>)]
    share: Option<PerResource<Ratio>>,
    /// Whether other pools may borrow its idle guarantee
    #[arg(long, value_name = "BOOL")]
    lend: Option<bool>,
    /// Whether it is closed to new tasks
    #[arg(long, value_name = "BOOL")]
    draining: Option<bool>,
    /// Whether applying a file leaves its children alone
    #[arg(long, value_name = "BOOL")]
    dynamic: Option<bool>,
    /// The most jobs that may run in and below it, in one cluster
    #[arg(long, value_name = "COUNT")]
    max_jobs: Option<u32>,
    /// Who to ask about it
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    owners: Option<Vec<String>>,
    /// The Kubernetes namespaces that may use it
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Option<Vec<Name>>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

impl Settings {
    fn given(&self) -> Result<Map<String, Value>> {
        let mut fields: Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        fields.retain(|_, value| !value.is_null());
        Ok(fields)
    }
}

impl Args {
    pub async fn run(self, out: &mut Output) -> Result<()> {
        let revision = match self.action {
            Action::List { leaves, server } => {
                let list = server.client()?.pools(leaves).await?;
                return out.show(&list, |w| write_list(w, &list));
            }
            Action::Get { path, id, server } => {
                let client = server.client()?;
                let pool = match path {
                    Some(path) => client.pool(&path).await?,
                    None => client.pool_by_id(id.as_deref().unwrap_or_default()).await?,
                };
                return out.show(&pool, |w| w.write_all(respool_formats::to_yaml(&pool).as_bytes()));
            }
            Action::Create { settings, target } => create(target, &settings).await?,
            Action::Set { settings, unset, target } => set(target, &settings, &unset).await?,
            Action::Move { target, new_path } => {
                let (client, path, options) = target.open()?;
                client.patch_pool(&path, &json!({"path": new_path}), &options).await?
            }
            Action::Delete { recursive, target } => {
                let (client, path, options) = target.open()?;
                client.delete_pool(&path, &EditOptions { recursive, ..options }).await?
            }
        };
        out.show(&revision, |w| {
            diff::write(w, &revision.diff)?;
            writeln!(w, "Revision {}: {}.", revision.revision, diff::summary(&revision.diff))
        })
    }
}

impl Target {
    fn open(self) -> Result<(Client, PoolPath, EditOptions), Problem> {
        Ok((self.server.client()?, self.path, self.edit.options()))
    }
}

async fn create(target: Target, settings: &Settings) -> Result<Revision> {
    let (client, path, options) = target.open()?;
    let Some((_, name)) = path.split() else { bail!("{path} is not a path such as /prod/etl") };
    let mut fields = settings.given()?;
    fields.insert("name".into(), json!(name));
    let pool = PoolView { path, spec: serde_json::from_value(fields.into())? };
    match client.create_pool(&pool, &options).await {
        Err(problem) if problem.kind == ProblemKind::Outdated => {
            bail!("{} exists; change it with `respool pool set`", pool.path)
        }
        created => Ok(created?),
    }
}

async fn set(target: Target, settings: &Settings, unset: &[String]) -> Result<Revision> {
    let mut patch = settings.given()?;
    for setting in unset {
        ensure!(patch.insert(setting.replace('-', "_"), Value::Null).is_none(), "{setting} is both set and unset");
    }
    ensure!(!patch.is_empty(), "there is nothing to set; `respool pool set --help` lists the settings");
    let (client, path, options) = target.open()?;
    // A merge patch adds to a map. To replace one, it must name each resource that goes.
    let present = serde_json::to_value(client.pool(&path).await?)?;
    for (field, value) in &mut patch {
        if let Value::Object(new) = value {
            let old = present[field].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
            old.chain([EVERY_RESOURCE]).for_each(|resource| _ = new.entry(resource).or_insert(Value::Null));
        }
    }
    Ok(client.patch_pool(&path, &patch.into(), &options).await?)
}

fn write_list(w: &mut dyn Write, list: &PoolList) -> io::Result<()> {
    if list.pools.is_empty() {
        return writeln!(w, "There are no pools yet. Start with `respool apply FILE` or `respool pool create PATH`.");
    }
    let mut table = Table::new(["POOL", "GUARANTEE", "LIMIT", "SHARE", "OWNERS", "NOTES"]);
    for PoolView { path, spec } in &list.pools {
        let cell = |setting: Value| if setting.is_null() { "-".into() } else { diff::inline(&setting) };
        let notes = [
            (!spec.lend).then(|| "does not lend".into()),
            spec.draining.then(|| "draining".into()),
            spec.dynamic.then(|| "dynamic".into()),
            spec.max_jobs.map(|most| format!("at most {most} jobs")),
            (!spec.overrides.is_empty()).then(|| crate::view::count(spec.overrides.len(), "override")),
        ];
        table.row([
            path.to_string(),
            cell(json!(spec.guarantee)),
            cell(json!(spec.limit)),
            cell(json!(spec.share)),
            if spec.owners.is_empty() { "-".into() } else { some_of(spec.owners.iter().map(|owner| plain(owner)), 3) },
            Vec::from_iter(notes.into_iter().flatten()).join(", "),
        ]);
    }
    table.write(w)
}
