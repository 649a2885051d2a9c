//! `check --time CMD`: runs the user's command with each build, in turns.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};

use super::stopwatch::Stopwatch;
use super::{copy, tracer};
use crate::build::Compile;
use crate::compare::timing::{self, Side};
use crate::config::policy::Policy;
use crate::fix;
use crate::measure::scratch::{Built, Folder, Scratch};
use crate::measure::{Measured, Request};
use crate::model::{
    Code, Finding, Fix, FixKind, FixStatus, Measurement, Report, Scope, SourceEdit, Trace, Verdict,
};
use crate::util::console;

/// Timed runs of each build. Fewer would not show the noise.
const ROUNDS: usize = 5;
/// The most fixes that are timed, since each costs a whole build.
const MOST_FIXES: usize = 4;

/// Whatever goes wrong becomes the diagnostic `untimed`, and leaves the figures to decide.
pub struct Timer<'a> {
    stopwatch: Stopwatch<'a>,
    root: PathBuf,
    here: PathBuf,
    /// The first run of the user's build.
    pub first: Trace,
}

/// What a scratch build is given.
#[derive(PartialEq)]
enum Change {
    Edit(SourceEdit),
    /// For every file, since no variable reaches just one. Only the kernels of its findings are judged.
    NvccFlag(String),
}

impl<'a> Timer<'a> {
    /// Runs the command once, which also warms the GPU. `None` where nothing is to be timed.
    pub fn start(
        command: Option<&'a str>,
        limit: Duration,
        root: &Path,
        request: &Request,
        measured: &Measured,
    ) -> Option<Result<Self>> {
        let command =
            command.filter(|_| measured.measurement.failure() != Some(Verdict::BuildFailed))?;
        let start = || {
            let stopwatch = Stopwatch {
                command,
                limit,
                tracer: tracer::provide(&measured.compiles, request.cuda)?,
            };
            let (root, here) = (root.canonicalize()?, std::env::current_dir()?);
            console::note("timing: a first run");
            let first = stopwatch.run(&here, &root, None)?;
            anyhow::Ok(Self {
                stopwatch,
                root,
                here,
                first,
            })
        };
        Some(start().map_err(|error| match crate::toolkit::has_gpu() {
            true => error,
            false => anyhow!("{error:#} (this machine has no NVIDIA GPU)"),
        }))
    }

    /// The traces of the user's build and of the other. Each goes first in every other round.
    fn rounds(&self, other: &Folder, what: &str) -> Result<[Vec<Trace>; 2]> {
        let mut traces = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            console::note(format_args!(
                "timing: round {} of {ROUNDS}, against {what}",
                round + 1
            ));
            for side in [1 - round % 2, round % 2] {
                traces[side].push(match side {
                    0 => self.stopwatch.run(&self.here, &self.root, None)?,
                    _ => self
                        .stopwatch
                        .run(&other.working, &other.top, Some(&self.root))
                        .with_context(|| format!("in the build of {what}"))?,
                });
            }
        }
        Ok(traces)
    }

    /// `base` is the base commit's build, if there is one.
    pub fn judge(
        &self,
        report: &mut Report,
        new: &Measurement,
        base: Option<(&Measurement, &Folder)>,
        policy: &Policy,
        scope: &Scope,
    ) {
        let Some((measurement, folder)) = base else {
            if report.findings.iter().any(timing::is_about_speed) {
                let message = "The figures alone decide, since a baseline cannot be run; give --base a commit to time against.";
                report.diagnostics.push(Code::Untimed.says(message));
            }
            return;
        };
        match self.rounds(folder, "the base commit") {
            Ok([own, old]) => {
                let (old, own) = (side(measurement, &old), side(new, &own));
                timing::judge(report, old, own, policy, scope);
            }
            Err(error) => untimed(report, &error),
        }
    }

    /// Builds and times the fixes, each in a scratch copy. `started` is when the user's build began.
    pub fn judge_fixes(
        &self,
        report: &mut Report,
        own: &Measured,
        request: &Request,
        started: SystemTime,
    ) {
        let (new, compiles) = (&own.measurement, &own.compiles);
        let changes = changes(report, |finding| timing::has_run(finding, new, &self.first));
        for (change, fixes) in changes.iter().take(MOST_FIXES) {
            let text = report.findings[fixes[0].0].fixes[fixes[0].1].text.clone();
            let timed = (change.ensure_safe(new))
                .and_then(|()| self.build(change, &text, request, compiles, started))
                .and_then(|built| Ok((self.rounds(&built.folder, &text)?, built)));
            match timed {
                Ok(([own, fixed], built)) => {
                    let fixed = side(&built.measured.measurement, &fixed);
                    timing::judge_fix(report, fixes, side(new, &own), fixed);
                }
                Err(error) => report
                    .diagnostics
                    .push(Code::Untimed.says(format!("{text} was not timed: {error:#}."))),
            }
        }
        if changes.len() > MOST_FIXES {
            let message =
                format!("Only the first {MOST_FIXES} fixes were timed, since each takes a build.");
            report.diagnostics.push(Code::Untimed.says(message));
        }
    }

    fn build(
        &self,
        change: &Change,
        what: &str,
        request: &Request,
        own: &[Compile],
        started: SystemTime,
    ) -> Result<Built> {
        console::note(format_args!(
            "timing: building with {what} in a scratch folder"
        ));
        let fill = |tree: &Path| {
            copy::make(&self.root, tree, started)?;
            let Change::Edit(edit) = change else {
                return Ok(());
            };
            let path = tree.join(&edit.path);
            let edited = edit
                .apply(&fs_err::read(&path)?)
                .with_context(|| format!("{} has changed", edit.path))?;
            // It may be a link into the user's tree.
            fs_err::remove_file(&path)?;
            Ok(fs_err::write(path, edited)?)
        };
        let mut build = request.build.to_vec();
        if let Change::NvccFlag(flag) = change {
            // ccache does not see that variable.
            let script = r#"CCACHE_DISABLE=1 NVCC_APPEND_FLAGS="$NVCC_APPEND_FLAGS $0" exec "$@""#;
            build.splice(..0, ["sh", "-c", script, flag].map(OsString::from));
        }
        let changed = Request {
            build: &build,
            ..*request
        };
        let scratch = Scratch::new("a fix", &self.root, request)?;
        let built = scratch.build(&changed, own, fill, String::new)?;
        let mut diagnostics = built.measured.measurement.diagnostics.iter();
        match diagnostics.find(|found| found.is(Code::BuildFailed)) {
            Some(failure) => bail!(
                "in a copy of the files that git does not ignore, {}",
                failure.message
            ),
            None => Ok(built),
        }
    }
}

fn side<'a>(measurement: &'a Measurement, rounds: &'a [Trace]) -> Side<'a> {
    Side {
        measurement,
        rounds,
    }
}

impl Change {
    /// The build that is timed gives a flag to every file, and no trial saw the others with it.
    fn ensure_safe(&self, run: &Measurement) -> Result<()> {
        let suspect = run
            .kernels
            .iter()
            .find(|row| fix::setmaxnreg::is_suspect(row));
        if let (Self::NvccFlag(_), Some(row)) = (self, suspect) {
            bail!(
                "it would reach {} too, which may use setmaxnreg and hang",
                row.name
            );
        }
        Ok(())
    }
}

pub fn untimed(report: &mut Report, error: &anyhow::Error) {
    let message = format!("No kernel was timed, so the figures alone decide: {error:#}.");
    report.diagnostics.push(Code::Untimed.says(message));
}

/// The changes worth timing, the recommended first. Each has the (finding, fix) indices of the fixes that make it.
fn changes(
    report: &Report,
    has_run: impl Fn(&Finding) -> bool,
) -> Vec<(Change, Vec<(usize, usize)>)> {
    let change = |fix: &Fix| match &fix.edit {
        _ if !fix.recommended && fix.status != FixStatus::Verified => None,
        Some(edit) => Some(Change::Edit(edit.clone())),
        None => (fix.kind == FixKind::Maxrregcount && fix.text.starts_with("-maxrregcount="))
            .then(|| Change::NvccFlag(fix.text.clone())),
    };
    let mut fixes = Vec::new();
    for (at, finding) in report.findings.iter().enumerate() {
        if has_run(finding) {
            let own = finding.fixes.iter().enumerate();
            fixes.extend(own.map(|(nth, fix)| (at, nth, fix)));
        }
    }
    let is_about_speed = |at: usize| timing::is_about_speed(&report.findings[at]);
    fixes.sort_by_key(|&(at, _, fix)| (!is_about_speed(at), !fix.recommended));
    let mut changes: Vec<(Change, Vec<(usize, usize)>)> = Vec::new();
    for (at, nth, fix) in fixes {
        let Some(change) = change(fix) else { continue };
        match changes.iter().position(|(known, _)| *known == change) {
            Some(known) => changes[known].1.push((at, nth)),
            None if is_about_speed(at) && changes.len() <= MOST_FIXES => {
                changes.push((change, vec![(at, nth)]))
            }
            None => {}
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Figures, Function};

    #[test]
    fn no_flag_is_timed_in_a_build_that_may_use_setmaxnreg() {
        for (setmaxnreg, is_safe) in [(Some(false), true), (Some(true), false), (None, false)] {
            let row = Function::kernel(None, Some("sm_90a".into()), Figures::default());
            let run = Measurement {
                kernels: vec![Function { setmaxnreg, ..row }],
                ..Measurement::default()
            };
            let flag = Change::NvccFlag("-maxrregcount=64".to_owned());
            assert_eq!(flag.ensure_safe(&run).is_ok(), is_safe);
        }
    }
}
