//! Waits for a child process, and passes signals on so that nothing is left running.
//!
//! Children stay in our process group: there they can read the terminal, and whoever kills the
//! group kills them too.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::procfs::{self, Process};

use anyhow::{Context, Result};
use tokio::process::Child;
use tokio::time::{sleep, timeout};

/// How long a build has to clean up before it is killed. Actions allows a step 7.5 s.
const GRACE: Duration = Duration::from_secs(5);
pub const TICK: Duration = Duration::from_millis(10);
/// How long a program has to say what it is.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const INTERRUPT: i32 = 2;
const KILL: i32 = 9;

#[derive(Default)]
struct Handlers {
    /// The signal that arrived, or 0.
    caught: Arc<AtomicUsize>,
    /// Whether signals have their default effect, as they do while nobody catches them.
    fatal: Arc<AtomicBool>,
    catchers: Mutex<usize>,
}

static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
    let handlers = Handlers::default();
    if let Err(error) = system::install(&handlers) {
        tracing::warn!("signals will not be passed on: {error}");
    }
    handlers
});

/// How a tool ended, and what it printed on both streams.
pub struct Captured {
    pub status: ExitStatus,
    pub output: String,
}

pub fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(work)
}

/// The command is dropped, and with it this side's ends of its pipes.
pub fn spawn(command: Command) -> io::Result<Child> {
    tokio::process::Command::from(command).spawn()
}

/// While one lives, a signal to end is held back; it takes effect when the last is dropped.
/// Make it before whatever must be cleaned up.
pub struct Signals {
    run_dir: Option<Box<Path>>,
}

impl Signals {
    pub fn catch() -> Self {
        Self::count(|catchers| catchers + 1);
        Self { run_dir: None }
    }

    /// Also stops the processes of this gated build whose parents are gone.
    pub fn cover(&mut self, run_dir: &Path) {
        self.run_dir = Some(run_dir.into());
    }

    fn count(change: fn(usize) -> usize) -> usize {
        let mut catchers = HANDLERS
            .catchers
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *catchers = change(*catchers);
        HANDLERS.fatal.store(*catchers == 0, SeqCst);
        *catchers
    }

    pub fn caught(&self) -> Option<i32> {
        i32::try_from(HANDLERS.caught.load(SeqCst))
            .ok()
            .filter(|&signal| signal != 0)
    }

    /// Runs a command to its end. Meanwhile calls `tick`, which says how long to pause.
    pub fn run(&self, command: Command, tick: impl FnMut() -> Duration) -> io::Result<ExitStatus> {
        block_on(async { self.wait(&mut spawn(command)?, tick).await })
    }

    /// Runs a tool with no input. It is `None` if a signal came or `limit` passed first, and then
    /// the tool is killed with all that it started.
    pub fn capture(&self, mut command: Command, limit: Duration) -> Result<Option<Captured>> {
        // A file and no pipe, which a daemon that the tool starts could hold open.
        let mut file = tempfile::tempfile()?;
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file.try_clone()?);
        let program = command.get_program().to_owned();
        let status = block_on(async {
            let mut child = spawn(command)?;
            tokio::select! {
                status = child.wait() => return status.map(Some),
                _ = timeout(limit, self.arrival(|| TICK)) => kill_with_descendants(&mut child).await,
            }
            Ok(None)
        });
        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        let mut output = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut output)?;
        let output = String::from_utf8_lossy(&output).into_owned();
        Ok(status
            .filter(|_| self.caught().is_none())
            .map(|status| Captured { status, output }))
    }

    pub async fn wait(
        &self,
        child: &mut Child,
        tick: impl FnMut() -> Duration,
    ) -> io::Result<ExitStatus> {
        tokio::select! {
            biased;
            () = self.arrival(tick) => self.pass_on(Some(child)).await,
            _ = child.wait() => {}
        }
        child.wait().await
    }

    /// tokio's own signals can never be given back their default effect, so ours are polled.
    async fn arrival(&self, mut tick: impl FnMut() -> Duration) {
        while self.caught().is_none() {
            sleep(tick()).await;
        }
    }

    /// Gives the signal that was caught, if any, to the whole build, and kills what remains.
    pub async fn pass_on(&self, mut child: Option<&mut Child>) {
        let Some(signal) = self.caught() else { return };
        let mut running =
            BTreeSet::from_iter(child.as_ref().and_then(|child| child.id()).map(Process));
        // A terminal gives Ctrl-C to the whole group, and a second one can cut a clean-up short.
        let from_terminal = signal == INTERRUPT && io::stderr().is_terminal();
        let head_start = if from_terminal {
            GRACE / 5
        } else {
            Duration::ZERO
        };
        for (signal, patience) in [
            (None, head_start),
            (Some(signal), GRACE),
            (Some(KILL), GRACE),
        ] {
            running = self.with_relatives(running);
            for process in &running {
                signal.inspect(|&signal| system::send(*process, signal));
            }
            let deadline = Instant::now() + patience;
            while !running.is_empty() && Instant::now() < deadline {
                sleep(TICK).await;
                running.retain(|&process| match &mut child {
                    Some(child) if child.id() == Some(process.0) => {
                        matches!(child.try_wait(), Ok(None))
                    }
                    _ => process.is_running(),
                });
            }
        }
    }

    fn with_relatives(&self, mut known: BTreeSet<Process>) -> BTreeSet<Process> {
        if let Some(run_dir) = &self.run_dir {
            known.extend(
                Process::all()
                    .into_iter()
                    .filter(|process| process.carries(run_dir)),
            );
        }
        procfs::with_descendants(known)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if Self::count(|catchers| catchers - 1) == 0
            && let Some(signal) = self.caught()
        {
            system::die_of(signal);
        }
    }
}

/// What a program prints on both streams, if it succeeds at once.
pub fn ask(command: &mut Command) -> Option<String> {
    ask_within(command, ANSWER_LIMIT)
}

pub fn ask_within(command: &mut Command, limit: Duration) -> Option<String> {
    let command = std::mem::replace(command, Command::new(""));
    let ended = Signals::catch().capture(command, limit).ok()??;
    ended.status.success().then_some(ended.output)
}

/// Kills a child and all that it started.
async fn kill_with_descendants(child: &mut Child) {
    // Each is stopped first, so that none starts another that would be missed.
    let mut stopped = BTreeSet::new();
    let mut found = BTreeSet::from_iter(child.id().map(Process));
    while found != stopped {
        found
            .difference(&stopped)
            .for_each(|&process| system::stop(process));
        stopped = found;
        found = procfs::with_descendants(stopped.clone());
    }
    found
        .iter()
        .for_each(|&process| system::send(process, KILL));
    // It fails only if the child has ended already.
    let _ = child.kill().await;
    let deadline = Instant::now() + GRACE;
    while found.iter().any(|process| process.is_running()) && Instant::now() < deadline {
        sleep(TICK).await;
    }
}

/// Ends this process the way that a child ended.
pub fn exit_like(status: ExitStatus) -> ! {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        system::die_of(signal);
    }
    std::process::exit(status.code().unwrap_or(1))
}

#[cfg(unix)]
mod system {
    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    use signal_hook::{flag, low_level};

    use super::{Handlers, Process};

    pub fn install(handlers: &Handlers) -> std::io::Result<()> {
        for signal in [SIGINT, SIGTERM, SIGQUIT, SIGHUP] {
            let under_nohup = signal == SIGHUP && Process::this().ignores(signal);
            if !under_nohup {
                flag::register_conditional_default(signal, handlers.fatal.clone())?;
                flag::register_usize(signal, handlers.caught.clone(), signal as usize)?;
            }
        }
        Ok(())
    }

    pub fn send(process: Process, signal: i32) {
        if let Some(pid) = i32::try_from(process.0).ok().and_then(Pid::from_raw)
            && let Some(signal) = Signal::from_named_raw(signal)
        {
            // It may have ended since it was listed.
            let _ = kill_process(pid, signal);
        }
    }

    pub fn stop(process: Process) {
        send(process, Signal::STOP.as_raw());
    }

    pub fn die_of(signal: i32) -> ! {
        // A container's first process is immune to its own signals.
        if std::process::id() != 1 {
            let _ = low_level::emulate_default_handler(signal);
        }
        std::process::exit(128 + signal)
    }
}

/// The console gives Ctrl-C to every process attached to it, so nothing needs catching.
#[cfg(not(unix))]
mod system {
    use super::{Handlers, Process};

    pub fn install(_: &Handlers) -> std::io::Result<()> {
        Ok(())
    }

    pub fn send(_: Process, _: i32) {}

    pub fn stop(_: Process) {}

    pub fn die_of(signal: i32) -> ! {
        std::process::exit(128 + signal)
    }
}
