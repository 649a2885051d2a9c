//! `regguard action`: the steps of action.yml, which passes its inputs in the environment.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use super::check;
use crate::config::workspace::Workspace;
use crate::github::{base, kept, step, variable};
use crate::gpu::compilers::Family;
use crate::model::{DEFAULT_VARIANT, Scope};
use crate::util::shell;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ActionStep {
    /// Fetch the base commit, and read its baseline and policy for the next steps
    Base,
    /// Run the gate
    Check,
}

#[derive(Parser)]
#[command(
    name = "regguard check",
    no_binary_name = true,
    args_override_self = true
)]
struct Line {
    #[command(flatten)]
    args: check::Args,
}

fn input(name: &str) -> Option<String> {
    let name = name.to_uppercase().replace('-', "_");
    let value = variable(&format!("REGGUARD_INPUT_{name}")).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn run(step: ActionStep) -> Result<u8> {
    if let Some(mode) = input("mode") {
        ensure!(
            mode == "check",
            "the input `mode` is `check` or `bot`, not `{mode}`"
        );
    }
    if let Some(folder) = input("working-directory") {
        crate::cli::enter(Path::new(&folder))
            .with_context(|| format!("working-directory {folder}"))?;
    }
    let mut args = options()?;
    match step {
        ActionStep::Base => save_base(&args).map(|()| 0),
        ActionStep::Check => {
            let source = &mut args.source;
            source.quiet = true;
            if let Some(script) = input("run") {
                source
                    .build
                    .extend(build(&script).into_iter().map(Into::into));
            }
            let has_build = !source.build.is_empty();
            for line in input("inputs").unwrap_or_default().lines() {
                source.inputs.extend(paths(line.trim(), has_build)?);
            }
            ensure!(
                has_build || !source.inputs.is_empty(),
                "nothing to measure: give the Action a build as `run`, or logs or binaries as `inputs`"
            );
            let started = SystemTime::now();
            let code = check::run(&args, None)?;
            kept::announce_results(started).map(|()| code)
        }
    }
}

fn is_on(name: &str) -> Result<bool> {
    match input(name).map(|value| value.to_lowercase()).as_deref() {
        Some("true") => Ok(true),
        Some("false") | None => Ok(false),
        Some(other) => bail!("the input `{name}` is `true` or `false`, not `{other}`"),
    }
}

fn options() -> Result<check::Args> {
    let given = ["variant", "shard", "policy", "cuda", "base", "time"]
        .map(|name| Some(format!("--{name}={}", input(name)?)));
    let mut words: Vec<String> = given.into_iter().flatten().collect();
    words.extend(is_on("partial")?.then(|| "--partial".to_owned()));
    words.extend(
        shlex::split(&input("args").unwrap_or_default())
            .context("the input `args` leaves a quote open")?,
    );
    let mut line = Line::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default();
        let cause = cause.trim_start_matches("error: ");
        anyhow::anyhow!("the Action's inputs: {cause}")
    })?;
    line.args.changed |= is_on("changed")?;
    Ok(line.args)
}

fn save_base(args: &check::Args) -> Result<()> {
    let workspace = Workspace::find()?;
    let asked = args.source.invocation(&workspace);
    let gate_files = asked.gate_files(&asked.expected_baseline(), asked.request.partial)?;
    let file = step::scratch()?.join("base.json");
    let parent = base::save(&workspace.root, &gate_files, &file)?;
    if let Err(error) = base::fetch_baselines(&workspace.root, &gate_files) {
        crate::util::console::note(format_args!(
            "renames are followed by name, since the baseline's commit was not fetched: {error:#}"
        ));
    }
    let scope = Scope {
        variant: asked.request.variant.unwrap_or(DEFAULT_VARIANT).to_owned(),
        shard: asked.request.shard,
        partial: asked.request.partial,
    };
    kept::announce(&workspace.root, &gate_files, &scope, parent.as_deref())?;
    step::set_output("file", &file.to_string_lossy())
}

/// The command that runs a script as a workflow's `run` would. One plain command needs no shell,
/// and a compiler that is run directly can be given its flags directly.
fn build(script: &str) -> Vec<&str> {
    let words: Vec<&str> = script.split(' ').filter(|word| !word.is_empty()).collect();
    let is_program = |name: &str| {
        Family::of_program(name).is_some() || (!name.contains('/') && which::which(name).is_ok())
    };
    let is_plain = shell::command_line(&words) == words.join(" ");
    if is_plain && !words[0].contains('=') && is_program(words[0]) {
        words
    } else if which::which("bash").is_ok() {
        vec!["bash", "-eo", "pipefail", "-c", script]
    } else {
        vec!["sh", "-ec", script]
    }
}

/// What one line of `inputs` names. With a build, a path need not exist yet.
fn paths(line: &str, has_build: bool) -> Result<Vec<PathBuf>> {
    if Path::new(line).exists() {
        return Ok(vec![line.into()]);
    }
    let mut paths = Vec::new();
    for word in shlex::split(&line.replace('\\', "/"))
        .with_context(|| format!("`inputs` leaves a quote open: {line}"))?
    {
        if word.contains(['*', '?']) {
            ensure!(
                !has_build,
                "`inputs` has the glob {word}, whose files `run` has yet to make; name their folder instead"
            );
            paths.extend(expand(&word)?);
        } else {
            paths.push(word.into());
        }
    }
    Ok(paths)
}

fn expand(glob: &str) -> Result<Vec<PathBuf>> {
    let glob = if Path::new(glob).is_absolute() || glob.starts_with("./") {
        glob.to_owned()
    } else {
        format!("./{glob}")
    };
    let matcher = globset::GlobBuilder::new(&glob)
        .literal_separator(true)
        .build()?
        .compile_matcher();
    let is_literal = |part: &std::path::Component| {
        !part
            .as_os_str()
            .to_string_lossy()
            .contains(['*', '?', '[', '{'])
    };
    let start: PathBuf = Path::new(&glob)
        .components()
        .take_while(is_literal)
        .collect();
    let walk = ignore::WalkBuilder::new(start)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .build();
    let found: Vec<PathBuf> = walk
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| matcher.is_match(path))
        .collect();
    ensure!(!found.is_empty(), "no file matches {glob} in `inputs`");
    Ok(found)
}
