//! Running commands for their time and peak memory, and holding ratios to targets.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

/// The toolkit of every section that compiles.
pub const CUDA: &str = "13.4.3";

/// One section's scratch repository and score.
pub struct Bench {
    dir: TempDir,
    pub missed: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub seconds: f64,
    /// Of the command and all that it waited for.
    pub cpu_seconds: f64,
    /// It cannot read lower than this process's own peak, so sections write big files as streams.
    pub peak_mib: f64,
}

/// A command to time, and the exit code that shows that it did its work.
pub struct Case {
    pub label: String,
    pub command: Command,
    pub exit: i32,
}

impl Case {
    pub fn new(label: &str, command: Command, exit: i32) -> Self {
        Self {
            label: label.to_owned(),
            command,
            exit,
        }
    }
}

/// Where toolkits and peers are kept between runs.
fn cache() -> PathBuf {
    std::env::var_os("REGGUARD_TEST_CACHE").map_or_else(
        || Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
        PathBuf::from,
    )
}

impl Bench {
    pub fn new() -> Result<Self> {
        let dir = TempDir::new()?;
        std::fs::create_dir(dir.path().join(".git"))?;
        Ok(Self { dir, missed: 0 })
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    pub fn write(&self, path: &str, parts: impl IntoIterator<Item = String>) -> Result<()> {
        let mut out = BufWriter::new(File::create(self.path(path))?);
        for part in parts {
            out.write_all(part.as_bytes())?;
        }
        Ok(out.flush()?)
    }

    /// How many lines of the last command's output hold this text.
    pub fn lines_with(&self, text: &str) -> Result<usize> {
        let lines = BufReader::new(File::open(self.path("stdout"))?).lines();
        Ok(lines
            .map_while(Result::ok)
            .filter(|line| line.contains(text))
            .count())
    }

    /// Any program, set to run in the scratch repository.
    pub fn program(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.dir.path())
            .env("REGGUARD_CACHE_DIR", cache());
        for name in ["GITHUB_ACTIONS", "MAKEFLAGS", "CARGO_MAKEFLAGS"] {
            command.env_remove(name);
        }
        command
    }

    /// regguard, with arguments split at spaces.
    pub fn regguard(&self, line: &str) -> Command {
        self.program(
            env!("CARGO_BIN_EXE_regguard"),
            &line.split(' ').collect::<Vec<_>>(),
        )
    }

    /// The folder that holds the toolkit's nvcc and cuobjdump.
    pub fn toolkit_bin(&self) -> Result<PathBuf> {
        let mut command = self.regguard(&format!("show --partial --cuda {CUDA} -- sh -c"));
        self.once(command.arg(r#"printf %s "$CUDA_HOME" > cuda-home"#), 0)?;
        Ok(PathBuf::from(std::fs::read_to_string(self.path("cuda-home"))?).join("bin"))
    }

    /// Installs a peer such as `name==1.0` from PyPI, and returns the folder for PYTHONPATH.
    pub fn peer(&self, requirement: &str) -> Result<PathBuf> {
        let folder = cache().join("peers").join(requirement.replace("==", "-"));
        if !folder.join("installed").exists() {
            let mut pip = self.program(
                "python3",
                &[
                    "-m",
                    "pip",
                    "install",
                    "-q",
                    "--upgrade",
                    requirement,
                    "--target",
                ],
            );
            self.once(pip.arg(&folder), 0)?;
            File::create(folder.join("installed"))?;
        }
        Ok(folder)
    }

    /// Runs a command once. Its standard output is left in the file `stdout`.
    pub fn once(&self, command: &mut Command, exit: i32) -> Result<Sample> {
        command
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout"))?)
            .stderr(File::create(self.path("stderr"))?);
        let start = Instant::now();
        let id = command.spawn()?.id() as libc::pid_t;
        // SAFETY: `rusage` is plain data, and both pointers outlive the call.
        let (status, usage) = unsafe {
            let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
            ensure!(
                libc::wait4(id, &mut status, 0, &mut usage) == id,
                "lost {command:?}"
            );
            (status, usage)
        };
        let seconds = start.elapsed().as_secs_f64();
        ensure!(
            libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == exit,
            "{command:?} did not exit with {exit}:\n{}",
            std::fs::read_to_string(self.path("stderr"))?
        );
        let time = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Sample {
            seconds,
            cpu_seconds: time(usage.ru_utime) + time(usage.ru_stime),
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
        })
    }

    /// Runs the cases in turn, `rounds` times over, and prints and returns the medians.
    pub fn compare<const N: usize>(
        &self,
        rounds: usize,
        mut cases: [Case; N],
    ) -> Result<[Sample; N]> {
        let mut samples = [(); N].map(|()| Vec::new());
        for _ in 0..rounds {
            for (case, samples) in cases.iter_mut().zip(&mut samples) {
                samples.push(self.once(&mut case.command, case.exit)?);
            }
        }
        Ok(std::array::from_fn(|index| {
            let sorted = |figure: fn(&Sample) -> f64| {
                let mut values: Vec<f64> = samples[index].iter().map(figure).collect();
                values.sort_by(f64::total_cmp);
                values
            };
            let (times, middle) = (sorted(|s| s.seconds), rounds / 2);
            let median = Sample {
                seconds: times[middle],
                cpu_seconds: sorted(|s| s.cpu_seconds)[middle],
                peak_mib: sorted(|s| s.peak_mib)[middle],
            };
            println!(
                "{:<44} {:>7.3} s ({:.3} to {:.3}) {:>7.3} s CPU {:>6.1} MiB",
                cases[index].label,
                median.seconds,
                times[0],
                times[rounds - 1],
                median.cpu_seconds,
                median.peak_mib
            );
            median
        }))
    }

    pub fn at_least(&mut self, what: &str, value: f64, target: f64) {
        self.target(what, value, "at least", target, value >= target);
    }

    pub fn at_most(&mut self, what: &str, value: f64, target: f64) {
        self.target(what, value, "at most", target, value <= target);
    }

    fn target(&mut self, what: &str, value: f64, relation: &str, target: f64, met: bool) {
        self.missed += usize::from(!met);
        println!(
            "  {} {what}: {value:.2} ({relation} {target})",
            if met { "ok    " } else { "MISSED" }
        );
    }
}
