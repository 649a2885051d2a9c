//! The commands that a report offers, ready to paste.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use itertools::Itertools;

use super::invocation::Invocation;
use crate::build::Compile;
use crate::config::policy::Pattern;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::gpu::names;
use crate::measure::Measured;
use crate::model::{Code, Compiler, Finding, Measurement, Report, Rule};
use crate::toolkit::CudaRequest;
use crate::util::words::listed;
use crate::util::{actions, shell};

pub struct Offers<'a> {
    pub asked: &'a Invocation<'a>,
    /// The `-C` that this run was started with.
    pub directory: Option<&'a Path>,
    /// What the run was judged against.
    pub base: Option<&'a str>,
}

impl Offers<'_> {
    /// A subcommand with these words, run where the check was and on its build.
    fn command(&self, words: Vec<String>) -> String {
        // A workflow's reader stands at the repository's root, and not in the step's working directory.
        let here = self.asked.workspace.label(Path::new("."));
        let directory = match actions::is_running() {
            true => (!here.is_empty()).then_some(Path::new(&here)),
            false => self.directory,
        };
        command_line(directory, words, self.asked.request.build)
    }

    /// Gives the command that removes it to each absent kernel that a plain `update` keeps.
    pub fn advise_on_absent(&self, report: &mut Report, run: &Measurement) {
        let is_kept = |finding: &&mut Finding| match finding.rule {
            Rule::MissingKernel => !finding.is_only_counted(),
            Rule::RemovedKernel => {
                finding.is_open()
                    && run
                        .unrebuilt_kernels
                        .contains(names::without_parameters(&finding.name))
            }
            _ => false,
        };
        let doubt = listed(&run.uncompiled)
            .map(|files| format!("It may have moved to {files}, which was not compiled. "));
        for finding in report.findings.iter_mut().filter(is_kept) {
            let command = self.accept(&[&finding.name]);
            finding.advice = Some(format!(
                "{}If it is really gone: {command}",
                doubt.as_deref().unwrap_or_default()
            ));
        }
    }

    /// The command that accepts a report. There is none for the loss of a lambda whose sibling may have moved, since
    /// taking it drops that one's row. The report says so instead, with a command of its own.
    pub fn accept_all(&self, report: &mut Report, run: &Measurement) -> Option<String> {
        let family = |name: &str| names::series(names::without_parameters(name));
        let held =
            HashSet::<_>::from_iter(run.unrebuilt_kernels.iter().filter_map(|name| family(name)));
        let is_loss = |found: &&Finding| {
            found.is_loss() && found.after.is_some() && !found.evidence.is_unfounded
        };
        let losses = Vec::from_iter(
            report
                .findings
                .iter()
                .filter(is_loss)
                .map(|found| &*found.name)
                .unique(),
        );
        let is_held = |name: &str| family(name).is_some_and(|own| held.contains(&own));
        let Some(files) =
            listed(&run.uncompiled).filter(|_| losses.iter().any(|name| is_held(name)))
        else {
            return Some(self.accept(&[]));
        };
        let gone = report.findings.iter().filter(|found| {
            found.rule == Rule::RemovedKernel
                && is_held(&found.name)
                && losses
                    .iter()
                    .any(|name| family(name) == family(&found.name))
        });
        let command = self.accept(&Vec::from_iter(
            losses
                .iter()
                .copied()
                .chain(gone.map(|found| &*found.name))
                .unique(),
        ));
        report.diagnostics.push(Code::KernelsKept.says(format!("Beside a lambda that got worse, one left its function and may have moved to {files}, which was not compiled. \
Build that too. If it is really gone, accept with: {command}")));
        None
    }

    /// The same run as an `update`, of all kernels or `only` these.
    fn accept(&self, only: &[&str]) -> String {
        let (asked, request) = (self.asked, &self.asked.request);
        let baseline = asked.baseline.map(|path| path.display().to_string());
        // A file may allow gaps, which an update must allow too. A preset allows none.
        let policy = asked
            .policy
            .filter(|choice| asked.workspace.policy_path(Some(choice)).is_some());
        let options = [
            ("--base", self.base),
            ("--variant", request.variant),
            ("--baseline", baseline.as_deref()),
            ("--policy", policy),
            ("--cuda", request.cuda),
        ];
        let archs = request.archs.iter().map(|arch| ("--arch", Some(&**arch)));
        let mut words = vec!["update".to_owned()];
        for &name in only {
            let name =
                Pattern::new(name).map_or_else(|_| Pattern::exactly(name), |_| name.to_owned());
            words.extend(["--only".to_owned(), name]);
        }
        for (option, value) in options.into_iter().chain(archs) {
            if let Some(value) = value {
                words.extend([option, value].map(str::to_owned));
            }
        }
        words.extend((asked.changed && self.base.is_some()).then(|| "--changed".to_owned()));
        words.extend(request.running.no_shims.then(|| "--no-shims".to_owned()));
        words.extend(request.partial.then(|| "--partial".to_owned()));
        words.extend(request.shard.map(|shard| format!("--shard={shard}")));
        words.extend(request.inputs.iter().map(|path| path.display().to_string()));
        self.command(words)
    }

    /// After a change of nvcc: `blame` for the file of the worst kernel whose figures moved.
    pub fn blame(&self, report: &Report, measured: &Measured) -> Option<String> {
        let change = report.toolchain_change.as_ref()?;
        let (workspace, request) = (self.asked.workspace, &self.asked.request);
        let given = request
            .cuda
            .and_then(|text| text.parse::<CudaRequest>().ok());
        let is_nvcc = |compiler: &Compiler| Family::of(compiler) == Some(Family::Nvcc);
        let toolkit = |toolchain| CudaRequest::of_toolchain(toolchain, given.as_ref());
        let (old, new) = (
            toolkit(&change.before)?,
            given.clone().or_else(|| toolkit(&change.after))?,
        );
        // From CUDA 13 on, nvcc's version tells only the series, such as 13.4. Within one there is nothing to compare.
        (!old.version.covers(&new.version)).then_some(())?;
        let was_moved_by_nvcc = |finding: &&Finding| {
            let sides = finding.before.zip(finding.after);
            sides.is_some_and(|(old, new)| !old.figures.agrees_with(&new.figures))
                && finding.producer.as_deref().is_none_or(is_nvcc)
        };
        let mut moved = report.findings.iter().filter(was_moved_by_nvcc).peekable();
        moved.peek()?;
        let mut words = vec![
            "blame".to_owned(),
            format!("--old={old}"),
            format!("--new={new}"),
        ];
        if request.build.first().and_then(Family::of_program) == Some(Family::Nvcc) {
            return Some(self.command(words));
        }
        let (finding, file) = moved
            .find_map(|finding| Some((finding, source_of(finding, &measured.measurement)?)))?;
        let seen = compile_of(finding, &workspace.root.join(file), &measured.compiles);
        // In a workflow, the compile's paths are the runner's, so offer the file's name instead.
        if let Some(compile) = seen.filter(|_| !actions::is_running()) {
            let is_here = self.directory.is_none()
                && std::env::current_dir().is_ok_and(|here| here == compile.dir);
            let nvcc = [&["nvcc".into()], &compile.args[..]].concat();
            return Some(command_line(
                (!is_here).then_some(&compile.dir),
                words,
                &nvcc,
            ));
        }
        let here = workspace.label(Path::new("."));
        words.push(match Path::new(file).strip_prefix(&here) {
            Ok(below) => below.display().to_string(),
            Err(_) => "../".repeat(Path::new(&here).iter().count()) + file,
        });
        Some(self.command(words))
    }
}

/// `regguard -C DIRECTORY WORDS -- BUILD`, quoted for a shell.
fn command_line(directory: Option<&Path>, words: Vec<String>, build: &[OsString]) -> String {
    let mut all = vec!["regguard".to_owned()];
    if let Some(directory) = directory {
        all.extend(["-C".to_owned(), directory.display().to_string()]);
    }
    all.extend(words);
    all.extend((!build.is_empty()).then(|| "--".to_owned()));
    all.extend(build.iter().map(|word| word.display().to_string()));
    shell::command_line(&all)
}

/// The file that is compiled to give the kernel, from the repository's root.
fn source_of<'a>(finding: &'a Finding, measurement: &'a Measurement) -> Option<&'a str> {
    let mut rows = measurement
        .kernels_named(&finding.name)
        .iter()
        .filter(|row| row.arch == finding.arch);
    let location = finding.location.as_ref().map(|location| &*location.path);
    rows.find_map(|row| row.file().map(|file| &**file))
        .or(location.filter(|path| FileType::of(path) != Some(FileType::Header)))
}

/// The run's nvcc command for that file alone. Of several, one that names the finding's architecture.
fn compile_of<'a>(finding: &Finding, file: &Path, compiles: &'a [Compile]) -> Option<&'a Compile> {
    let file = file.canonicalize().ok()?;
    let has_file = |compile: &&Compile| {
        let source = compile
            .source()
            .and_then(|source| compile.dir.join(source).canonicalize().ok());
        compile.family == Family::Nvcc && source.as_ref() == Some(&file)
    };
    let arch = finding.arch.as_deref()?;
    compiles
        .iter()
        .filter(has_file)
        .min_by_key(|compile| !compile.words.iter().any(|word| word.contains(arch)))
}
