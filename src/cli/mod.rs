//! The command line: its subcommands, and what holds for all of them.

mod action;
mod blame;
mod bot;
mod check;
mod diff;
mod history;
mod init;
mod launch;
mod occupancy;
mod options;
mod output;
mod show;
mod update;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::config::policy::Policy;

const EXAMPLES: &str = "\
Examples:
  regguard update -- make -B      record the baseline, then commit .regguard/
  regguard check -- make -B       fail if a kernel got worse
  regguard diff old.log new.log   judge two logs or binaries, with no baseline

Exit codes:
  0  passed, perhaps with warnings    3  the build failed
  1  a finding at level error         4  no trustworthy measurement
  2  wrong usage, a bad policy or baseline, an I/O or GitHub failure";

/// A register-regression gate for CUDA, HIP, Triton and GPU Fortran. It needs no GPU.
#[derive(Parser)]
#[command(name = "regguard", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    /// Run as if started in DIR
    #[arg(
        short = 'C',
        value_name = "DIR",
        global = true,
        help_heading = "General"
    )]
    directory: Option<PathBuf>,
    /// Log what regguard does to standard error; twice for more. RUST_LOG overrides it
    #[arg(short, long, action = ArgAction::Count, global = true, help_heading = "General")]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Build, and fail if a kernel got worse than in the baseline
    Check(check::Args),
    /// Build, and record the kernels' figures as the baseline
    Update(update::Args),
    /// List the kernels of the baseline, or of a build, a log or a binary
    Show(show::Args),
    /// List a kernel's figures through the baseline's commits
    History(history::Args),
    /// Compare two logs or binaries; needs no baseline
    Diff(diff::Args),
    /// Show what a register count costs on an architecture
    Occupancy(occupancy::Args),
    /// Write a policy and the GitHub workflows for this repository
    Init(init::Args),
    /// Say which compiler stage moved a count between two toolkits
    Blame(blame::Args),
    /// Run a compiler so that a gated build sees its figures; used like ccache
    Launch(launch::Args),
    /// Handle the current GitHub event: report a run of the gate, or answer `/regguard`
    Bot(bot::Args),
    /// A step of the GitHub Action
    #[command(hide = true)]
    Action { step: action::ActionStep },
    /// A line of a recipe, while make is asked what it would compile
    #[command(hide = true)]
    Recipe { shell: OsString, line: OsString },
    /// Print the policy's JSON Schema, for completion in editors
    Schema,
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  regguard completions bash > ~/.local/share/bash-completion/completions/regguard"
    )]
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.verbose);
    ExitCode::from(dispatch(cli).unwrap_or_else(|error| {
        crate::util::console::note(format_args!("error: {error:#}"));
        crate::github::workflow::annotate_error(&error);
        2
    }))
}

fn dispatch(cli: Cli) -> Result<u8> {
    if let Some(directory) = &cli.directory {
        enter(directory).with_context(|| format!("-C {}", directory.display()))?;
    }
    match cli.command {
        Command::Check(args) => check::run(&args, cli.directory.as_deref()),
        Command::Update(args) => update::run(&args),
        Command::Show(args) => show::run(&args),
        Command::History(args) => history::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Occupancy(args) => occupancy::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Blame(args) => blame::run(&args),
        Command::Launch(args) => launch::run(&args),
        Command::Recipe { shell, line } => {
            crate::build::rehearsal::recipe(&shell, &line).map(|()| 0)
        }
        Command::Bot(args) => bot::run(&args),
        Command::Action { step } => action::run(step),
        Command::Schema => output::print(|out| writeln!(out, "{:#}", Policy::schema())).map(|()| 0),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "regguard", &mut script);
            output::print(|out| out.write_all(&script)).map(|()| 0)
        }
    }
}

/// Changes the working directory. Call it before any thread is started.
pub fn enter(directory: &Path) -> Result<()> {
    std::env::set_current_dir(directory)?;
    // Makefiles read $(PWD) from the environment.
    // SAFETY: there is no other thread.
    unsafe { std::env::set_var("PWD", std::env::current_dir()?) };
    Ok(())
}

fn start_logging(verbose: u8) {
    if verbose == 0 && std::env::var_os(EnvFilter::DEFAULT_ENV).is_none() {
        return;
    }
    let level = ["off", "regguard=debug", "regguard=trace"][usize::from(verbose.min(2))];
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let timer = tracing_subscriber::fmt::time::uptime();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_timer(timer)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .init();
}
