//! Shows a build's output as it comes, and reads it on the way.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::{Compile, process, spool};
use crate::measure::log::{Log, LogReader};
use crate::util::actions;

#[cfg(unix)]
type Handle = std::os::fd::OwnedFd;
#[cfg(windows)]
type Handle = std::os::windows::io::OwnedHandle;

const CHUNK: usize = 64 * 1024;
/// More than the largest pipe holds: the rest is a daemon's chatter.
const LAST_CHUNKS: usize = 32;
const PATIENCE: Duration = Duration::from_millis(200);

/// Standard error, for as long as a build's output goes there. In a workflow, GitHub's
/// commands are paused, so that no line acts as one. The lines are unchanged, so problem matchers
/// still see them.
pub struct Screen {
    /// What resumes workflow commands.
    token: Option<String>,
    mid_line: bool,
}

impl Screen {
    pub fn open() -> Self {
        // The standard hasher's keys come from the system's source of randomness.
        let random = || RandomState::new().hash_one(0);
        let token = actions::is_running().then(|| format!("{:016x}{:016x}", random(), random()));
        let mut screen = Self {
            token: token.clone(),
            mid_line: false,
        };
        if let Some(token) = token {
            screen.show(format!("::stop-commands::{token}\n").as_bytes());
        }
        screen
    }

    /// A closed stream must not stop the build from being measured.
    pub fn show(&mut self, bytes: &[u8]) {
        let _ = io::stderr().write_all(bytes);
        self.mid_line = bytes.last().map_or(self.mid_line, |&last| last != b'\n');
    }

    fn end_line(&mut self) {
        if self.mid_line {
            self.show(b"\n");
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.end_line();
        if let Some(token) = self.token.take() {
            self.show(format!("::{token}::\n").as_bytes());
            // The runner reads the two streams apart, and must see this before any annotation.
            thread::sleep(PATIENCE);
        }
    }
}

/// Relays one build, in a thread of its own: a slow reader must not hold up signals.
pub struct Relaying {
    ending: Arc<AtomicBool>,
    thread: JoinHandle<Result<(Log, Vec<Compile>)>>,
}

impl Relaying {
    pub fn start(output: PipeReader, run_dir: &Path) -> Self {
        let ending = Arc::new(AtomicBool::new(false));
        let listener = Listener {
            screen: Screen::open(),
            run_dir: run_dir.to_owned(),
            launched: Log::default(),
            compiles: Vec::new(),
        };
        let flag = ending.clone();
        let thread = thread::spawn(move || {
            process::block_on(async { Ok(listener.listen(output, &flag).await) })?
        });
        Self { ending, thread }
    }

    /// Whether every process of the build has closed its output.
    pub fn is_closed(&self) -> bool {
        self.thread.is_finished()
    }

    /// The log, and the compiles that launchers recorded.
    pub fn finish(self) -> Result<(Log, Vec<Compile>)> {
        self.ending.store(true, SeqCst);
        self.thread
            .join()
            .map_err(|_| anyhow!("cannot read the build's output"))?
    }
}

struct Listener {
    screen: Screen,
    run_dir: PathBuf,
    launched: Log,
    compiles: Vec<Compile>,
}

impl Listener {
    async fn listen(
        mut self,
        output: PipeReader,
        ending: &AtomicBool,
    ) -> Result<(Log, Vec<Compile>)> {
        let mut reader = LogReader::new("the build's output");
        let mut output = ChildStdout::from_std(Handle::from(output).into())?;
        let mut chunk = vec![0; CHUNK];
        let mut collected = Instant::now();
        let mut left = LAST_CHUNKS;
        while left > 0 {
            let ending = ending.load(SeqCst);
            match timeout(PATIENCE, output.read(&mut chunk)).await {
                Ok(Ok(length @ 1..)) => {
                    self.screen.show(&chunk[..length]);
                    reader.push(&chunk[..length]);
                    left -= usize::from(ending);
                }
                Err(_) if !ending => {}
                _ => break,
            }
            if !self.screen.mid_line && collected.elapsed() > PATIENCE {
                // An error will recur below, once the build no longer needs its output read.
                let _ = self.collect();
                collected = Instant::now();
            }
        }
        self.screen.end_line();
        self.collect()
            .context("cannot read what `regguard launch` recorded")?;
        let mut log = reader.finish();
        log.absorb(self.launched);
        Ok((log, self.compiles))
    }

    fn collect(&mut self) -> Result<()> {
        for record in spool::collect(&self.run_dir)? {
            let record = record?;
            let source = record.compile.as_ref().and_then(Compile::source);
            self.screen.show(record.figures.as_bytes());
            self.screen.end_line();
            let mut reader = LogReader::new(&format!(
                "the output for {}",
                source.as_deref().unwrap_or("a compile")
            ));
            reader.push(record.figures.as_bytes());
            let mut log = reader.finish();
            if let Some(source) = source {
                log.set_source(&source);
            }
            self.launched.absorb(log);
            self.compiles.extend(record.compile);
        }
        Ok(())
    }
}
