//! Kueue's Cohorts, ClusterQueues, LocalQueues and ResourceFlavors.

mod export;
mod import;
mod model;

pub use export::export;
pub use import::import;
pub use model::{List, Metadata, Object};

/// On each Cohort and ClusterQueue that we write: its pool's path, which its name cannot always spell.
const POOL_ANNOTATION: &str = "respool/pool";
/// On each ResourceFlavor that we write: its partition.
const PARTITION_ANNOTATION: &str = "respool/partition";

/// The label that Kubernetes gives every namespace.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
