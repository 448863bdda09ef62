//! NATS and PostgreSQL.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{Process, eventually, free_port};

pub struct Nats {
    pub process: Process,
    pub port: u16,
    _folder: TempDir,
}

impl Nats {
    /// One server with JetStream.
    pub async fn start() -> Self {
        Self::with_config("jetstream {}").await
    }

    /// One server with [`Self::shipped_config`].
    pub async fn as_shipped(services: &str, subscriber: &str, router: &str) -> Self {
        Self::with_config(&Self::shipped_config(services, subscriber, router)).await
    }

    /// `deploy/nats/nats.conf`, with these passwords for its users.
    pub fn shipped_config(services: &str, subscriber: &str, router: &str) -> String {
        let passwords = [("", services), ("SUBSCRIBER_", subscriber), ("ROUTER_", router)]
            .map(|(user, password)| format!("RESPOOL_NATS_{user}PASSWORD: {password:?}\n"));
        passwords.concat() + include_str!("../../deploy/nats/nats.conf")
    }

    /// `config` is the text of a configuration file.
    pub async fn with_config(config: &str) -> Self {
        let (folder, port) = (TempDir::new().expect("there is a temporary folder"), free_port());
        let config = config.replace("jetstream {", &format!("jetstream {{ store_dir: {:?}\n", folder.path()));
        fs::write(folder.path().join("nats.conf"), config).expect("the folder can be written");
        let mut command = Command::new(installed("nats-server", ["/usr/sbin".into()]));
        command.args(["-a", "127.0.0.1", "-p", &port.to_string(), "-c"]).arg(folder.path().join("nats.conf"));
        let process = Process::start(command, folder.path().join("nats.log"));
        eventually("nats-server listens", async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        Self { process, port, _folder: folder }
    }

    /// Three servers that share JetStream.
    pub async fn cluster() -> Vec<Self> {
        let ports = [free_port(), free_port(), free_port()];
        let routes = ports.map(|port| format!("\"nats://127.0.0.1:{port}\"")).join(",");
        let mut servers = Vec::new();
        for port in ports {
            // Without advertising, clients keep to the addresses that they were given.
            let cluster = format!(
                "cluster {{ name: test, listen: \"127.0.0.1:{port}\", routes: [{routes}], no_advertise: true }}"
            );
            servers.push(Self::with_config(&format!("server_name: n{port}\njetstream {{}}\n{cluster}")).await);
        }
        servers
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

pub struct Postgres {
    pub process: Process,
    pub port: u16,
    _folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::with_files(&[], &[]).await
    }

    /// Puts `files` in the data folder, and starts with `settings` such as `ssl=on`.
    pub async fn with_files(files: &[(&str, &str)], settings: &[&str]) -> Self {
        let (folder, port) = (TempDir::new().expect("there is a temporary folder"), free_port());
        let (data, owner) = (folder.path().join("data"), owner(folder.path()));
        let command = |program| {
            let mut command = Command::new(postgres_program(program));
            command.arg("-D").arg(&data).current_dir(folder.path());
            owner.map(|id| command.uid(id).gid(id));
            command
        };
        std::os::unix::fs::chown(folder.path(), owner, owner).expect("the folder can be handed over");
        let made =
            command("initdb").args(["-U", "respool", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]).output();
        let made = made.expect("cannot run initdb; `make test` installs PostgreSQL");
        assert!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));
        for (name, text) in files {
            fs::write(data.join(name), text).expect("the folder can be written");
            fs::set_permissions(data.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o600))
                .expect("it is ours");
            std::os::unix::fs::chown(data.join(name), owner, owner).expect("the file can be handed over");
        }
        let mut server = command("postgres");
        server
            .args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""])
            .args(settings.iter().flat_map(|setting| ["-c", setting]));
        // SIGQUIT is PostgreSQL's crash: no checkpoint, and recovery from the log at the next start.
        let process = Process::start(server, folder.path().join("postgres.log")).killed_by("QUIT");
        eventually("PostgreSQL is ready", async || process.log().contains("ready to accept connections")).await;
        Self { process, port, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("postgres://respool@127.0.0.1:{}/postgres", self.port)
    }
}

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
fn owner(own_folder: &Path) -> Option<u32> {
    (fs::metadata(own_folder).expect("the folder exists").uid() == 0).then_some(65_534)
}

/// Debian keeps the server's programs off the PATH, in a folder for each version.
fn postgres_program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    folders.sort_by(|a, b| b.cmp(a));
    installed("initdb", folders).canonicalize().unwrap_or_default().with_file_name(name)
}

/// Looks on the PATH, and then in `elsewhere`.
fn installed(name: &str, elsewhere: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).chain(elsewhere).map(|folder| folder.join(name));
    candidates.find(|file| file.is_file()).unwrap_or_else(|| panic!("{name} is not installed; `make test` installs it"))
}
