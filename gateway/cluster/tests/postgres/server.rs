//! A PostgreSQL server of the test's own, on loopback.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    home: TempDir,
    programs: PathBuf,
    is_root: bool,
    port: u16,
}

fn programs() -> PathBuf {
    let mut folders = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/postgres/bin")];
    let installed = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    folders.extend(installed.map(|version| version.path().join("bin")));
    if let Ok(output) = Command::new("pg_config").arg("--bindir").output() {
        folders.push(String::from_utf8_lossy(&output.stdout).trim().into());
    }
    let found = folders.into_iter().find(|folder| folder.join("initdb").is_file());
    found.expect("PostgreSQL is not installed: run scripts/setup-clients").canonicalize().unwrap()
}

impl Server {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let is_root = home.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { home, programs: programs(), is_root, port };
        server.run("initdb", &["-D", "data", "-U", "test", "-A", "trust", "--no-locale", "--no-sync"]);
        server.start("");
        server
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.args(arguments).env_clear().env("PATH", "/usr/bin:/bin").current_dir(self.home.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    pub fn start(&self, options: &str) {
        let options = format!("-h 127.0.0.1 -p {} --unix_socket_directories= {options}", self.port);
        self.run("pg_ctl", &["start", "-D", "data", "-l", "log", "-o", &options]);
    }

    /// The next start replays the log.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    }

    /// It is a standby from its next start on.
    pub fn demote(&self) {
        std::fs::write(self.home.path().join("data/standby.signal"), "").unwrap();
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://test@127.0.0.1:{}/{database}", self.port)
    }

    pub fn sql(&self, url: &str, statement: &str) -> String {
        self.run("psql", &["-XAt", "-c", statement, url])
    }

    /// Gives its URL.
    pub fn new_database(&self, name: &str) -> String {
        self.sql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]).output();
    }
}
