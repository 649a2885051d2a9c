//! Where results go: one format to standard output, and any number to files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use globset::Glob;
use itertools::Itertools;
use same_file::Handle;

use super::options::BaselineOptions;
use crate::config::baseline;
use crate::config::policy::{POLICY_PATH, Policy};
use crate::config::workspace::Workspace;
use crate::github::workflow;
use crate::gpu::file_type::FileType;
use crate::measure::is_binary_input;
use crate::model::Report;
use crate::report::{Format, text};
use crate::util::actions;
use crate::util::digest::digest;
use crate::util::files::{buffered, cache_dir, real, write_own};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// What goes to standard output [default: text]
    #[arg(long)]
    pub format: Option<Format>,
    /// Also write that format to a file; repeatable
    #[arg(long = "output", value_name = "FORMAT=PATH", value_parser = destination)]
    pub files: Vec<(Format, PathBuf)>,
}

fn destination(text: &str) -> Result<(Format, PathBuf), String> {
    let parts = text.split_once('=').filter(|(_, path)| !path.is_empty());
    let (format, path) = parts.ok_or("write it as FORMAT=PATH, such as json=report.json")?;
    let names = Format::ALL.iter().filter_map(Format::to_possible_value);
    let names = names.map(|name| name.get_name().to_owned()).join(", ");
    let unknown = |_| format!("`{format}` is not one of {names}");
    let format = Format::from_str(format, false).map_err(unknown)?;
    Ok((format, path.into()))
}

impl Output {
    /// The workspace and its policy, for a run whose output spares these files.
    pub fn open(&self, files: &BaselineOptions, inputs: &[PathBuf]) -> Result<(Workspace, Policy)> {
        let workspace = Workspace::find()?;
        let policy = workspace.policy(files.policy.as_deref())?;
        self.spare(&workspace, files, inputs)?;
        Ok((workspace, policy))
    }

    /// Refuses a destination that is a baseline, a policy or one of the inputs, by whatever path.
    pub fn spare(
        &self,
        workspace: &Workspace,
        files: &BaselineOptions,
        inputs: &[PathBuf],
    ) -> Result<()> {
        for (_, path) in &self.files {
            let target = real(path);
            let is = |other: &Path| {
                real(other) == target || same_file::is_same_file(path, other).unwrap_or(false)
            };
            let is_named = |pattern: &str| {
                let glob = Glob::new(&format!("**/{pattern}")).map(|glob| glob.compile_matcher());
                glob.is_ok_and(|glob| glob.is_match(path) || glob.is_match(&target))
            };
            let is_input = |input: &PathBuf| match input.to_str() {
                Some("-") => {
                    Handle::from_path(path).is_ok_and(|file| Handle::stdin().ok() == Some(file))
                }
                _ if input.is_dir() => {
                    target.starts_with(real(input)) && path.is_file() && is_binary_input(path)
                }
                _ => is(input),
            };
            let variants = workspace.variants();
            let baselines = variants.iter().map(|name| workspace.baseline_path(name));
            let policies = [None, files.policy.as_deref()].map(|one| workspace.policy_path(one));
            let what = match () {
                // A terminal or a pipe loses nothing, and opening one may block.
                () if path.exists() && !path.is_file() => continue,
                () if is_named(&baseline::path_of("*"))
                    || baselines.chain(files.baseline.clone()).any(|one| is(&one)) =>
                {
                    "a baseline"
                }
                () if is_named(POLICY_PATH) || policies.iter().flatten().any(|one| is(one)) => {
                    "the policy"
                }
                () if inputs.iter().any(is_input) => "an input",
                () if path
                    .canonicalize()
                    .ok()
                    .and_then(FileType::of)
                    .is_some_and(FileType::is_code) =>
                {
                    "a source"
                }
                () => continue,
            };
            bail!(
                "--output would overwrite {}, which is {what}; name another file",
                path.display()
            );
        }
        Ok(())
    }

    /// For a command that has only these two.
    pub fn ensure_text_or_json(&self, command: &str) -> Result<()> {
        let mut formats = self
            .format
            .iter()
            .chain(self.files.iter().map(|(format, _)| format));
        ensure!(
            formats.all(|format| matches!(format, Format::Text | Format::Json)),
            "`{command}` prints text or json"
        );
        Ok(())
    }

    pub fn report(&self, report: &Report) -> Result<()> {
        // A workflow's files are gone by the time that its log is read.
        let is_cut = matches!(self.format, None | Some(Format::Text))
            && !actions::is_running()
            && text::is_long(report);
        let full_text = is_cut.then(|| keep_in_full(report).ok()).flatten();
        let cut = full_text.is_some().then(|| Report {
            full_text,
            ..report.clone()
        });
        let shown = self.show(|format, out| format.report(cut.as_ref().unwrap_or(report), out));
        let written = shown.and(self.save(|format, out| format.report(report, out)));
        workflow::publish(self.format, report);
        written
    }

    /// Calls `render` for each destination. One that cannot be written does not stop the others.
    pub fn write(&self, render: impl Fn(Format, &mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.show(&render).and(self.save(&render))
    }

    fn show(&self, render: impl Fn(Format, &mut dyn Write) -> io::Result<()>) -> Result<()> {
        let format = self.format.unwrap_or(Format::Text);
        let shown = |out: &mut dyn Write| {
            if !actions::is_running() {
                return render(format, out);
            }
            let mut bytes = Vec::new();
            render(format, &mut bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            out.write_all(format.defuse(&text).as_bytes())
        };
        match format {
            // Without colours, unless it is a terminal that wants them.
            Format::Text => forgive_closed_pipe(buffered(anstream::stdout().lock(), shown)),
            _ => print(shown),
        }
    }

    fn save(&self, render: impl Fn(Format, &mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut result = Ok(());
        for (format, path) in &self.files {
            let write = || -> io::Result<()> {
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                let file = std::fs::File::create(path)?;
                let file: Box<dyn Write> = match format {
                    Format::Text => Box::new(anstream::StripStream::new(file)),
                    _ => Box::new(file),
                };
                buffered(file, |out| render(*format, out))
            };
            result =
                result.and(write().with_context(|| format!("cannot write {}", path.display())));
        }
        result
    }
}

/// Writes the text report to the cache, over the last one from this folder. Returns its path.
fn keep_in_full(report: &Report) -> Result<String> {
    let folder = cache_dir()?.join("reports");
    let path = folder.join(format!(
        "{}.txt",
        &digest(&std::env::current_dir()?.to_string_lossy())[..12]
    ));
    let mut bytes = Vec::new();
    text::report(report, &mut anstream::StripStream::new(&mut bytes))?;
    std::fs::create_dir_all(folder)?;
    write_own(&path, &bytes, 0o644)?;
    Ok(path.display().to_string())
}

/// Writes to standard output as it is.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    forgive_closed_pipe(buffered(io::stdout().lock(), write))
}

/// A reader such as `head` may leave early; the exit code still gives the verdict.
fn forgive_closed_pipe(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
