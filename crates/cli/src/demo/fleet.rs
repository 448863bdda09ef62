//! The demo's nodes, and the work that its teams bring.

use std::f64::consts::TAU;

use respool_common::{Amount, ClusterName, Name, Node, Resources};
use respool_simulator::synthetic;

/// The label by which the demo knows its own nodes.
pub const MARK: Name = Name::fixed("respool-demo");
pub const SERVICES: [&str; 2] = ["ocr", "speech"];

pub struct Blueprint {
    pub name: ClusterName,
    pub nodes: Vec<Node>,
    /// The earlier ones find the cluster empty, and borrow what the later ones then take back.
    pub workloads: Vec<Workload>,
}

/// Jobs of one shape, whose number rises and falls.
pub struct Workload {
    pub pool: &'static str,
    pub name: &'static str,
    pub partition: Name,
    /// Of each task.
    pub request: Resources,
    pub gang_size: u32,
    pub priority: i32,
    pub production: bool,
    /// How long a job runs, on average.
    pub seconds: f64,
    /// The jobs that it wants at its quietest and at its busiest.
    jobs: (u32, u32),
    /// Seconds from one peak to the next, and from the start to the first.
    wave: (f64, f64),
}

impl Workload {
    fn new(pool: &'static str, name: &'static str, request: Resources, jobs: (u32, u32), wave: (f64, f64)) -> Self {
        let partition = Name::DEFAULT_PARTITION;
        Self { pool, name, partition, request, gang_size: 1, priority: 0, production: false, seconds: 60.0, jobs, wave }
    }

    /// How many jobs it wants, so many seconds after the start.
    pub fn jobs_at(&self, elapsed: f64) -> usize {
        let ((least, most), (period, first_peak)) = (self.jobs, self.wave);
        let height = (1.0 + ((elapsed - first_peak) / period * TAU).cos()) / 2.0;
        least as usize + (f64::from(most - least) * height).round() as usize
    }
}

pub fn blueprints() -> [Blueprint; 3] {
    let new = Workload::new;
    let serving = |workload| Workload { production: true, seconds: 40.0, ..workload };
    let urgent = |workload| Workload { priority: 10, seconds: 20.0, ..workload };
    let on = |partition, workload| Workload { partition: Name::fixed(partition), ..workload };
    let gpus = |count| amounts(8 * count, 64 * count, count);
    let east = vec![
        new("/services/speech", "transcribe", gpus(1), (2, 6), (80.0, 0.0)),
        new("/research/vision", "detector", gpus(2), (14, 34), (150.0, 0.0)),
        new("/sandbox", "notebook", gpus(1), (12, 36), (110.0, 0.0)),
        new("/research/robotics", "policy", gpus(2), (2, 10), (95.0, 10.0)),
        serving(new("/prod/serving", "chat", gpus(4), (3, 12), (120.0, 25.0))),
        Workload {
            gang_size: 2,
            seconds: 75.0,
            ..new("/research/language", "pretrain", gpus(8), (0, 3), (170.0, 30.0))
        },
        urgent(new("/research/vision", "deadline", gpus(2), (0, 3), (45.0, 10.0))),
    ];
    let west = vec![
        on("a100", new("/research/language", "finetune", gpus(2), (4, 14), (130.0, 0.0))),
        on("a100", new("/research/robotics", "sim", gpus(1), (2, 10), (100.0, 30.0))),
        on("a100", serving(new("/prod/serving", "rank", gpus(2), (0, 6), (90.0, 35.0)))),
        on("l4", new("/sandbox", "notebook", gpus(1), (4, 14), (140.0, 0.0))),
        on("l4", serving(new("/prod/serving", "embed", gpus(1), (3, 9), (105.0, 40.0)))),
        on("l4", new("/services/ocr", "scan", gpus(1), (0, 3), (70.0, 20.0))),
    ];
    let batch = vec![
        new("/research/robotics", "replay", amounts(32, 64, 0), (4, 12), (160.0, 0.0)),
        new("/sandbox", "sweep", amounts(16, 32, 0), (10, 40), (125.0, 0.0)),
        new("/research/language", "tokenize", amounts(16, 96, 0), (2, 16), (100.0, 50.0)),
        Workload { seconds: 30.0, ..new("/prod/etl", "join", amounts(16, 64, 0), (4, 36), (115.0, 30.0)) },
        new("/services/ocr", "index", amounts(8, 16, 0), (2, 8), (60.0, 0.0)),
    ];
    let blueprint =
        |name: &str, nodes, workloads| Blueprint { name: name.parse().expect("a valid name"), nodes, workloads };
    [
        blueprint("gpu-east", nodes("h100", "default", 16, amounts(96, 1024, 8)), east),
        blueprint(
            "gpu-west",
            [nodes("a100", "a100", 8, amounts(48, 512, 4)), nodes("l4", "l4", 12, amounts(24, 192, 2))].concat(),
            west,
        ),
        blueprint("cpu-batch", nodes("cpu", "default", 20, amounts(64, 256, 0)), batch),
    ]
}

fn nodes(model: &str, partition: &'static str, count: usize, capacity: Resources) -> Vec<Node> {
    let node = |number| Node {
        partition: Name::fixed(partition),
        labels: [(MARK, "true".into())].into(),
        ..Node::new(format!("{model}-{number:02}").parse().expect("a valid name"), capacity.clone())
    };
    (1..=count).map(node).collect()
}

fn amounts(cores: Amount, gibibytes: Amount, gpus: Amount) -> Resources {
    synthetic::resources(cores * 1000, gibibytes << 10, gpus * 1000)
}
