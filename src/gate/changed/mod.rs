//! `--changed`: measures only the units that a change touches, in both trees.

mod compiling;
mod job;
mod linked;
mod mentions;
mod naming;
mod side;
mod touch;
mod trouble;

use std::collections::HashSet;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::base::Base;
use super::command;
use super::invocation::Invocation;
use super::parent::Wanted;
use crate::build::Compile;
use crate::build::recompile::ToolFailure;
use crate::build::survey::Doubt;
use crate::compare::judge;
use crate::config::policy::Policy;
use crate::gpu::names;
use crate::measure::{self, Measured, Request, sources};
use crate::model::{
    Code, Diagnostic, Level, Measurement, Rule, Scope, Toolchain, UnitCount, Verdict,
};
use crate::toolkit;
use crate::util::git::Git;
use crate::util::{console, files};
use compiling::{Compiler, Outcome, identifier};
use naming::{Named, name_compiles};
use side::{Side, Source};
use touch::{Terms, Touched};
use trouble::Trouble;

/// What a change is measured for.
pub struct Change<'a> {
    pub asked: &'a Invocation<'a>,
    pub request: &'a Request<'a>,
    pub policy: &'a Policy,
    /// `None` also where it is not to be used.
    pub baseline: Option<&'a Measurement>,
    /// Why every unit is needed, if it is.
    pub needs_all: Option<&'a str>,
}

impl Change<'_> {
    /// Leaves the parent's figures in `wanted`, unless the whole build ran. With no parent, every unit is measured.
    pub fn measure(&self, wanted: &mut Option<Wanted>) -> Result<Measured> {
        let request = self.request;
        ensure!(
            !request.build.is_empty()
                && request.inputs.is_empty()
                && !request.partial
                && request.shard.is_none(),
            "--changed finds the units by itself: give it one command that names all of the compiles, such as \
             `-- cmake -B build` or `-- make`, and no inputs, --partial or --shard"
        );
        let whole = |mut measured: Measured, why: &str| {
            let notice = Code::WholeBuild.says(format!("The whole build ran, because {why}."));
            measured.measurement.diagnostics.push(notice);
            Ok(measured)
        };
        let (survey, can_build) = match name_compiles(request)? {
            Named::Build(_) if wanted.is_none() => return measure::measure(request),
            Named::Build(survey) => (survey, true),
            Named::Configure(survey) => (survey, false),
            Named::Built(started) if wanted.is_none() || started.has_failed() => {
                return measure::finish(request, *started);
            }
            Named::Built(started) => {
                let why = "this command is no make, ninja or compiler, and did not just leave a compile_commands.json";
                return whole(measure::finish(request, *started)?, why);
            }
        };
        let root = files::real(&self.asked.workspace.root);
        let mut head = survey.and_then(|survey| Side::read(survey, &root, &root));
        let mut result = match &mut head {
            Ok(head) if head.gpu_sources().next().is_none() => Err(Trouble::Doubt(
                "the command names no compile of GPU code".to_owned(),
            )),
            Ok(head) => self.measure_change(head, wanted.as_mut()),
            Err(doubt) => Err(Trouble::Doubt(doubt.clone())),
        };
        if let (Err(Trouble::Parent(why)), Ok(head), Some(wanted)) =
            (&result, &mut head, wanted.as_mut())
            && !can_build
            && wanted.do_without(why)
        {
            result = self.measure_change(head, None);
        }
        let gap = match result {
            Ok(measured) => {
                return Ok(Measured {
                    only_configures: !can_build,
                    ..measured
                });
            }
            Err(Trouble::Other(error)) => return Err(error),
            Err(trouble) if can_build => {
                let why = trouble.clause();
                console::note(format_args!("running the whole build, because {why}"));
                return whole(measure::measure(request)?, &why);
            }
            Err(trouble) => trouble.gap(),
        };
        *wanted = None;
        Ok(Measured {
            measurement: Measurement {
                diagnostics: vec![gap],
                ..Measurement::default()
            },
            scope: self.scope(),
            compiles: Vec::new(),
            units: None,
            only_configures: true,
            kept_at: None,
        })
    }

    fn scope(&self) -> Scope {
        let variant = self
            .request
            .variant
            .map_or_else(|| Scope::default().variant, str::to_owned);
        Scope {
            variant,
            ..Scope::default()
        }
    }

    fn measure_change(
        &self,
        head: &mut Side,
        wanted: Option<&mut Wanted>,
    ) -> Result<Measured, Trouble> {
        let (mut compiler, mut touched) = (Compiler::new(wanted.is_some())?, Touched::default());
        let Some(wanted) = wanted else {
            head.refuse_script().map_err(Trouble::Doubt)?;
            touched.add_all(&[head], "there is no parent");
            let (own, _) = self.settle(&mut compiler, &mut touched, head, None)?;
            return self.finish(own, head);
        };
        let (root, commit, revision) = (head.root, wanted.commit.clone(), wanted.revision.clone());
        let jobs = head.gpu_sources().flat_map(|(_, source)| source.gpu_jobs());
        let toolchain = Toolchain::from_iter(jobs.flat_map(|job| {
            Vec::from_iter(compiler.versions.of(&job.compile).compilers().cloned())
        }));
        let own_files = self
            .asked
            .gate_files(&self.asked.expected_baseline(), false)?;
        let old_files = wanted.files(root, &own_files)?.clone();
        let is_placed = |kept: &Measurement| {
            kept.kernels
                .iter()
                .chain(&kept.functions)
                .all(|row| row.unit.is_some())
        };
        let kept = wanted.kept.clone().filter(is_placed);

        let lost = |error: anyhow::Error| Trouble::Parent(format!("{error:#}"));
        let base = Base::new(&revision, &commit, root, self.request)?;
        let folder = base.check_out().map_err(lost)?;
        let cuda = wanted
            .old_toolkit(self.request, &old_files, &toolchain)
            .filter(|old| kept.is_none() && toolkit::provide(old).is_ok());
        let request = Request {
            cuda: cuda.as_deref().or(self.request.cuda),
            ..base.scratch.request(&folder, self.request)
        };
        let named = name_compiles(&request).map_err(lost)?;
        let is_dry = matches!(named, Named::Build(_));
        let survey = match named {
            Named::Build(survey) | Named::Configure(survey) => survey,
            Named::Built(_) => Err(format!("the command names no compiles{}", base.hint())),
        };
        let doubted = |doubt| Trouble::Parent(format!("in {revision}, {doubt}"));
        let mut parent = survey
            .and_then(|survey| Side::read(survey, &folder.tree, root))
            .map_err(doubted)?;
        base.scratch.refuse_read(parent.all_read())?;
        let changes = Git::at(root).changes(&commit).into_iter().flatten();
        let changed = Vec::from_iter(
            changes
                .flat_map(|one| [one.old, one.new])
                .flatten()
                .filter(|path| !command::is_prose(path)),
        );
        if !changed.is_empty() {
            head.refuse_script().map_err(Trouble::Doubt)?;
            parent.refuse_script().map_err(doubted)?;
            if is_dry {
                self.refuse_rewriting(&base, head, &changed)
                    .map_err(Trouble::Doubt)?;
            }
            head.ask_compiler().map_err(Trouble::Doubt)?;
            parent.ask_compiler().map_err(doubted)?;
        }
        let old_baseline = old_files
            .baseline()
            .ok()
            .flatten()
            .filter(|_| wanted.follows_baseline);
        let old_policy = old_files.policy().ok();
        let terms = Terms {
            baselines: [old_baseline.as_ref(), self.baseline],
            kept: kept.as_ref(),
            policies: (old_policy.as_ref(), self.policy),
            edits_command: command::of_change(self.asked, &commit, &Measurement::default(), false)
                .is_edited
                == Some(true),
        };
        touched.compare(head, &parent);
        touched.compare_terms(head, &parent, &terms, &toolchain);
        if let Some(why) = self.needs_all {
            touched.add_all(&[head, &parent], why);
        }
        if kept.is_none() && head.gpu_sources().any(|(name, _)| touched.has(name)) {
            let [own, old] = [&*head, &parent].map(|side| compiles(side, &touched));
            base.other_flags_in(&own, &old, &folder)?
                .map_or(Ok(()), |why| Err(Trouble::Parent(why)))?;
        }
        loop {
            let built = kept.is_none().then_some((&parent, &request, &*revision));
            let (own, old) = self.settle(&mut compiler, &mut touched, head, built)?;
            let mut own = self.finish(own, head)?;
            let run = &mut own.measurement;
            let old = old
                .map(|old| old.measured.measurement)
                .or_else(|| Some(kept.as_ref()?.within(run, &[])))
                .unwrap_or_default();
            if let Some(gap) = base
                .gap(&old, &self.scope(), self.policy, true)
                .filter(|_| kept.is_none())
            {
                return Err(Trouble::Parent(format!(
                    "in {revision}, {}",
                    gap.message.trim_end_matches('.')
                )));
            }
            if touched.add_overloads(run, terms.baselines.into_iter().flatten().chain(&kept)) {
                continue;
            }
            linked::refuse(
                self.baseline.into_iter().chain(&kept),
                (run, is_dry.then_some(&old)),
                &mut touched,
                [head, &parent],
            )
            .map_err(Trouble::Doubt)?;
            if run.untouched.is_empty() || self.stands_alone(run, &old) {
                run.diagnostics.extend(touched.notices(head));
                wanted.set(old, kept.is_some());
                return Ok(own);
            }
            touched.add_all(
                &[head, &parent],
                "a kernel or an architecture may have left the build",
            );
        }
    }

    /// Reading a makefile may write files, which is allowed only in a copy of the change.
    fn refuse_rewriting(&self, base: &Base, head: &Side, changed: &[String]) -> Result<(), Doubt> {
        let copy = base
            .copy_own()
            .map_err(|error| format!("your tree cannot be copied: {error:#}"))?;
        // It may go by which file is newer.
        let by_age = changed
            .iter()
            .sorted_by_key(|name| files::modified(&head.root.join(name)));
        for path in by_age
            .map(|name| copy.tree.join(name))
            .filter(|path| files::real(path) == *path)
        {
            let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        let Ok(Named::Build(survey)) = name_compiles(&base.scratch.request(&copy, self.request))
        else {
            return Err("the command cannot be read in a copy of your tree".to_owned());
        };
        let mut differing = Touched::default();
        differing.compare(head, &Side::read(survey?, &copy.tree, head.root)?);
        let doubt = |why| {
            Err(format!(
                "make has other units in a fresh copy of your tree ({why})"
            ))
        };
        differing.first_reason().map_or(Ok(()), doubt)
    }

    /// Measures the touched sources, and brings in those that they are linked with, launch or are launched by.
    fn settle(
        &self,
        compiler: &mut Compiler,
        touched: &mut Touched,
        head: &Side,
        parent: Option<(&Side, &Request, &str)>,
    ) -> Result<(Outcome, Option<Outcome>), Trouble> {
        loop {
            let known = touched.len();
            touched.add_linked(head);
            let own = compiler
                .measure(head, touched, self.request, "")
                .map_err(|error| {
                    if error.is::<ToolFailure>() {
                        Trouble::Failed(error)
                    } else {
                        Trouble::Other(error)
                    }
                })?;
            let mut old = None;
            if let Some((side, request, revision)) = parent {
                touched.add_linked(side);
                let measured = compiler.measure(side, touched, request, &format!(" of {revision}"));
                old = Some(measured.map_err(|error| Trouble::Parent(format!("{error:#}")))?);
            }
            let sides = [(head, &own)]
                .into_iter()
                .chain(parent.map(|(side, ..)| side).zip(old.as_ref()));
            for (side, outcome) in sides {
                let imports = outcome.measured.measurement.launched_imports.iter();
                let launched =
                    HashSet::from_iter(imports.map(|symbol| identifier(&names::stable(symbol))));
                let others =
                    HashSet::<_>::from_iter(side.sources.keys().filter(|name| !touched.has(name)));
                let launchers = touched
                    .mentions
                    .naming(side, &outcome.exported, |name, _| others.contains(name));
                touched.add(launchers, "they can name a kernel of one that is touched");
                let owners = touched
                    .mentions
                    .naming(side, &launched, |name, source: &Source| {
                        others.contains(name) && source.is_gpu()
                    });
                touched.add(owners, "they may have a kernel that a touched one launches");
            }
            if touched.len() == known {
                return Ok((own, old));
            }
        }
    }

    fn finish(&self, own: Outcome, head: &Side) -> Result<Measured, Trouble> {
        let Outcome {
            measured, compiled, ..
        } = own;
        let needs_build =
            |found: &&Diagnostic| found.is(Code::UnlinkedRdc) || found.is(Code::UnmeasuredCompile);
        if let Some(gap) = measured
            .measurement
            .diagnostics
            .iter()
            .find(needs_build)
            .filter(|gap| gap.level == Level::Error)
        {
            return Err(Trouble::Doubt(format!(
                "compiles by themselves end in `{}`",
                gap.message.trim_end_matches('.')
            )));
        }
        let total = head
            .gpu_sources()
            .flat_map(|(_, source)| source.gpu_jobs())
            .count();
        Ok(Measured {
            units: Some(UnitCount { compiled, total }),
            ..measured
        })
    }

    /// Whether the touched units can be judged, and recorded, with no figures of the others.
    fn stands_alone(&self, run: &mut Measurement, parent: &Measurement) -> bool {
        let baseline = self
            .baseline
            .map(|baseline| baseline.within(run, &[run, parent]));
        let archs = HashSet::<_>::from_iter(run.kernels.iter().map(|row| row.arch.clone()));
        [parent].into_iter().chain(&baseline).all(|before| {
            sources::note_deleted(run, before, &self.asked.workspace.root);
            let report = judge(Some(before), run, self.policy, &self.scope());
            (report.verdict <= Verdict::Fail || run.failure().is_some())
                && report
                    .findings
                    .iter()
                    .all(|found| found.rule != Rule::MissingKernel)
                && (archs.is_empty() || before.kernels.iter().all(|row| archs.contains(&row.arch)))
        })
    }
}

fn compiles(side: &Side, touched: &Touched) -> Vec<Compile> {
    let sources = side.gpu_sources().filter(|(name, _)| touched.has(name));
    sources
        .flat_map(|(_, source)| source.gpu_jobs())
        .map(|job| (*job.compile).clone())
        .collect()
}
