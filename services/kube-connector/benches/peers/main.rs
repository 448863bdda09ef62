//! respool beside kube-scheduler, Kueue and kube-apiserver, on the same work in one run.
//!
//! Name `preemption`, `gang`, `admission` or `changes` to run only those.

mod admission;
mod changes;
mod gang;
mod preemption;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/kubernetes/testbed/mod.rs"]
mod testbed;

// For its allocator, which is the preemptor's.
use respool_runtime as _;

#[tokio::main]
async fn main() {
    let named = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    let is_wanted = |name: &str| named.is_empty() || named.iter().any(|named| named == name);
    if is_wanted("preemption") {
        preemption::run().await;
    }
    if is_wanted("gang") {
        gang::run();
    }
    if is_wanted("admission") {
        admission::run().await;
    }
    if is_wanted("changes") {
        changes::run().await;
    }
}
