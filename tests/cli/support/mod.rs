//! A throwaway repository in which to run `regguard`, with a scrubbed environment.

pub mod act;
pub mod cuda;
pub mod cuobjdump;
pub mod github;
pub mod outline;
pub mod ptxas;
pub mod random;
pub mod release;
pub mod scrub;
pub mod workshop;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const REGGUARD: &str = env!("CARGO_BIN_EXE_regguard");
pub const BASELINE: &str = ".regguard/baselines/default.yml";
pub const POLICY: &str = ".regguard/policy.yml";
pub const SOURCE_ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Variables of the machine that would change what regguard or a build does.
const SCRUBBED_PREFIXES: [&str; 15] = [
    "GITHUB_",
    "RUNNER_",
    "REGGUARD_",
    "NVCC_",
    "CUDA",
    "CCACHE_",
    "CCC_",
    "GIT_",
    "MAKE",
    "MFLAGS",
    "GNUMAKEFLAGS",
    "RUST_LOG",
    "NO_COLOR",
    "CLICOLOR",
    "COLUMNS",
];

/// Where the tests keep toolkits between runs.
pub fn cache_dir() -> PathBuf {
    std::env::var_os("REGGUARD_TEST_CACHE").map_or_else(
        || Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
        PathBuf::from,
    )
}

pub struct Project {
    dir: TempDir,
}

impl Project {
    /// An empty git repository.
    pub fn new() -> Self {
        let project = Self {
            dir: TempDir::new().unwrap(),
        };
        project.git(&["init", "-q", "-b", "main"]);
        project
    }

    /// One with the files of a folder of this repository.
    pub fn copy_of(folder: &str) -> Self {
        let project = Self::new();
        Run::of(
            project
                .program("cp")
                .args(["-R", &format!("{SOURCE_ROOT}/{folder}/."), "."]),
        )
        .exits(0);
        project
    }

    /// Replaces the first place where a file has this text.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{old}");
        self.write(path, text.replacen(old, new, 1));
    }

    pub fn root(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    #[cfg(unix)]
    pub fn write_script(&self, path: &str, content: &str) -> &Self {
        // Copied by another process: a descriptor open for writing here could leak into
        // another test's child and make the script "busy".
        let draft = format!("{path}.draft");
        self.write(&draft, content);
        Run::of(self.program("install").args(["-m", "755", &draft, path])).exits(0);
        std::fs::remove_file(self.path(&draft)).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Any program, set to run in this project.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if SCRUBBED_PREFIXES
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.root())
            .env("REGGUARD_CACHE_DIR", cache_dir());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(REGGUARD);
        command.args(args);
        command
    }

    /// Runs `regguard` with arguments split as a shell would.
    pub fn run(&self, line: &str) -> Ended {
        Run::of(self.command(&[]).args(shlex::split(line).unwrap()))
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ];
        Run::of(self.program("git").args(identity).args(args))
            .exits(0)
            .stdout
    }
}

/// What a process left, which is given only to a test that states how the process ended.
#[must_use = "state the exit code with `exits`"]
pub struct Ended<T = Run>(T);

impl<T: AsRef<Run>> Ended<T> {
    #[track_caller]
    pub fn exits(self, code: i32) -> T {
        self.ends_with_one_of(&[Some(code)])
    }

    /// For an outcome that is left to chance. `None` is death by a signal.
    #[track_caller]
    pub fn ends_with_one_of(self, codes: &[Option<i32>]) -> T {
        let run = self.0.as_ref();
        assert!(
            codes.contains(&run.code),
            "ended with {:?}, not {codes:?}\n{run}",
            run.code
        );
        self.0
    }

    /// As a shell's `&&`: the next process runs only if this one succeeded.
    pub fn and_then(self, next: impl FnOnce(T) -> Self) -> Self {
        match self.0.as_ref().code {
            Some(0) => next(self.0),
            _ => self,
        }
    }
}

impl Ended {
    /// Keeps the run with what else it left.
    pub fn map<T>(self, wrap: impl FnOnce(Run) -> T) -> Ended<T> {
        Ended(wrap(self.0))
    }
}

/// A finished process.
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl AsRef<Run> for Run {
    fn as_ref(&self) -> &Run {
        self
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Ended {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Ended(Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// Asserts that either stream holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// The JSON report's findings under one rule.
    #[track_caller]
    pub fn findings(&self, rule: &str) -> Vec<Value> {
        let report = self.json();
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|f| f["rule"] == rule)
            .cloned()
            .collect()
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "--- stdout\n{}\n--- stderr\n{}",
            self.stdout, self.stderr
        )
    }
}
