//! What every service's `main` needs: telemetry, health routes, task supervision and shutdown.
//!
//! ```text
//! fn main() -> ExitCode {
//!     let settings = Settings::parse();
//!     respool_runtime::run("preemptor", &settings.process, async |supervisor| start(supervisor).await)
//! }
//! ```

mod health;
mod supervisor;
mod telemetry;

use std::{net::SocketAddr, process::ExitCode, time::Duration};

use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

pub use crate::{
    health::{health_routes, metrics_text},
    supervisor::{Readiness, Supervisor, Task},
    telemetry::{Logging, adopt_trace, current_trace, meter, seconds_histogram},
};

// Reports are millions of small allocations that one thread makes and another frees.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a service's `start` returns. Boxed, so that the service's code is compiled once, in its own crate:
/// the body of an `async fn` is compiled again in every binary that awaits it.
pub type Starting<'a> = futures::future::BoxFuture<'a, anyhow::Result<()>>;

/// The flags of a service that has no HTTP API of its own.
#[derive(Clone, Debug, clap::Args)]
pub struct Process {
    /// Where to serve /healthz, /readyz and /metrics [default: a free loopback port]
    #[arg(long, env = "RESPOOL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:0", hide_default_value = true)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub logging: Logging,
}

/// Serves the health routes, calls `start`, and runs what it spawned until a signal or a failure.
pub fn run(
    service: &'static str,
    process: &Process,
    start: impl AsyncFnOnce(&Supervisor) -> anyhow::Result<()>,
) -> ExitCode {
    exit_code(supervise(service, &process.logging, async |supervisor| {
        health::serve(supervisor, process.listen).await?;
        start(supervisor).await
    }))
}

/// Like [`run`], for a process that serves the health routes itself.
pub fn supervise(
    service: &'static str,
    logging: &Logging,
    start: impl AsyncFnOnce(&Supervisor) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let telemetry = telemetry::install(service, logging)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let supervisor = Supervisor::default();
        health::measure(&supervisor);
        let starting = supervisor.readiness("start-up");
        let work = async {
            start(&supervisor).await?;
            starting.set(true);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            outcome = supervisor.first_end() => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        supervisor.stop().await;
        outcome
    });
    // A search that is still running on a blocking thread has nobody left to answer.
    runtime.shutdown_background();
    telemetry.flush();
    outcome
}

/// Waits for an event, but not past a time of day if there is one.
pub async fn wait_until(deadline: Option<Timestamp>, event: impl Future<Output = ()>) {
    let left = |deadline| Timestamp::now().duration_until(deadline).try_into().unwrap_or_default();
    let _happened_or_due = tokio::time::timeout(deadline.map_or(Duration::MAX, left), event).await;
}

/// Prints a failure for the person who started the process.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
