//! Finds the commit that a change starts from, and gets its figures: kept from its own run, or built now.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::base::{self, Base};
use super::invocation::Invocation;
use crate::compare::change::{Command, Parent};
use crate::config::gate_files::GateFiles;
use crate::config::policy::Policy;
use crate::github::{self, kept};
use crate::gpu::file_type::FileType;
use crate::measure::scratch::Folder;
use crate::measure::{Measured, Request};
use crate::model::{Code, Diagnostic, Measurement, Text, ToolchainChange};
use crate::source;
use crate::toolkit::CudaRequest;
use crate::util::git::{FileChange, Git};

pub struct Wanted {
    /// As people call it.
    pub revision: String,
    commit: String,
    /// `--base` asks for it. Otherwise the baseline decides where it cannot be had.
    pub is_required: bool,
    /// What the Action read of it.
    files: Option<GateFiles>,
    kept: Option<Measurement>,
    /// It may be built with its baseline's nvcc.
    follows_baseline: bool,
}

impl Wanted {
    /// The merge base with `--base`, or in the Action a pull request's base. With `will_run` it must be built.
    pub fn find(
        base: Option<&str>,
        asked: &Invocation,
        will_run: bool,
        follows_baseline: bool,
    ) -> Result<Option<Self>> {
        let (root, request) = (&asked.workspace.root, &asked.request);
        let offered = github::base::of_action(base);
        let kept =
            (offered.as_ref().filter(|_| !will_run)).and_then(|offered| kept::of(&offered.commit));
        ensure!(
            base.is_none() || kept.is_some() || !request.build.is_empty(),
            "--base builds that commit too, so give the build after `--`; to compare two files, use `regguard diff`"
        );
        let (commit, files) = match (offered, base) {
            (Some(offered), _) => (offered.commit, Some(offered.files)),
            (None, Some(revision)) => (base::merge_base(&root.canonicalize()?, revision)?, None),
            (None, None) => return Ok(None),
        };
        if let Some(revision) = base.filter(|_| kept.is_none()) {
            // What can be refused should not cost a build.
            Base::new(revision, &commit, root, request)?;
        }
        let revision = base.unwrap_or(&commit).to_owned();
        Ok(Some(Self {
            revision,
            commit,
            is_required: base.is_some(),
            files,
            kept,
            follows_baseline,
        }))
    }

    /// The parent, and its build if that `will_run`, or else what to say instead.
    pub fn get(
        &mut self,
        asked: &Invocation,
        own: &Measured,
        (files, policy): (&GateFiles, &Policy),
        will_run: bool,
    ) -> Result<Result<(Parent, Option<Folder>), Diagnostic>> {
        let is_of_action = self.files.is_some();
        let files = match self.files.take() {
            Some(files) => files,
            None => github::base::files_at(&asked.workspace.root, files, &self.commit)?,
        };
        let is_kept = self.kept.is_some();
        let figures = match self.kept.take() {
            Some(kept) => Ok(Ok((kept, None))),
            None if asked.request.build.is_empty() => Err(anyhow::anyhow!(
                "its own run kept no measurement, and this step has only `inputs`, so it cannot build that commit"
            )),
            None => self.build(asked, own, (&files, policy), will_run),
        };
        let why = match figures {
            Ok(Ok((mut measurement, folder))) => {
                let commit = self.commit.clone();
                let changes = Git::at(&asked.workspace.root).changes(&commit);
                // One that only comes back to the build has no new kernel.
                let (sources, built) = (own.measurement.sources(), measurement.sources());
                let edited = changes.iter().flatten().filter_map(|change| {
                    let path = Text::from(change.new.as_deref()?);
                    (sources.contains(&path) && (change.old.is_none() || built.contains(&path)))
                        .then_some(path)
                });
                let edited = edited.collect();
                measurement.lineage = source::follow(
                    &asked.workspace.root,
                    |_| vec![commit.clone()],
                    &measurement,
                    &own.measurement,
                );
                return Ok(Ok((
                    Parent {
                        command: command(asked, changes.as_deref(), &measurement, is_of_action),
                        edited,
                        commit,
                        files,
                        is_kept,
                        measurement,
                    },
                    folder,
                )));
            }
            Ok(Err(gap)) if self.is_required => return Ok(Err(gap)),
            Err(error) if self.is_required => return Err(error),
            Ok(Err(gap)) => gap.message,
            Err(error) => format!("{error:#}"),
        };
        Ok(Err(Code::NoParent.says(format!(
            "This is judged against the baseline alone, so new kernels and gains must be accepted too. The base commit's \
             figures are not known: {}.",
            why.trim_end_matches('.')
        ))))
    }

    /// Where `--cuda` gives the change another nvcc than the parent's baseline has, the parent gets that one, if it can.
    fn build(
        &self,
        asked: &Invocation,
        own: &Measured,
        (files, policy): (&GateFiles, &Policy),
        will_run: bool,
    ) -> Result<Result<(Measurement, Option<Folder>), Diagnostic>> {
        let request = &asked.request;
        let base = Base::new(&self.revision, &self.commit, &asked.workspace.root, request)?;
        let old_toolkit = || {
            let given: CudaRequest = request.cuda?.parse().ok()?;
            let stored = files
                .baseline()
                .ok()
                .flatten()
                .filter(|_| self.follows_baseline)?;
            ToolchainChange::between(&stored.toolchain, &own.measurement.toolchain)?;
            CudaRequest::of_toolchain(&stored.toolchain, Some(&given))
                .filter(|old| !old.version.covers(&given.version))
        };
        if let Some(old) = old_toolkit().map(|old| old.to_string())
            && let Ok(Ok(built)) = base.measure(
                &Request {
                    cuda: Some(&old),
                    ..*request
                },
                own,
                policy,
                will_run,
            )
        {
            return Ok(Ok(built));
        }
        base.measure(request, own, policy, will_run)
    }
}

/// In the Action the workflow gives the command, so a change of only code and prose leaves it alone.
fn command(
    asked: &Invocation,
    changes: Option<&[FileChange]>,
    built: &Measurement,
    is_of_action: bool,
) -> Command {
    let edited = changes
        .into_iter()
        .flatten()
        .filter_map(|change| change.old.as_deref());
    let is_workflow = |path: &str| {
        [".yml", ".yaml"].iter().any(|end| path.ends_with(end))
            && (path.starts_with(".github/")
                || path.starts_with(".gitlab")
                || path
                    .rsplit('/')
                    .next()
                    .is_some_and(|name| name.starts_with("action.")))
    };
    let is_inert = |path: &str| {
        FileType::of(path).is_some_and(|kind| kind.is_cpp() || kind.is_fortran())
            || path.ends_with(".md")
            || path
                .split('/')
                .any(|part| part == ".regguard" || part == "README")
    };
    let is_own = is_of_action && changes.is_some() && edited.clone().all(is_inert);

    let variables = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"]
        .into_iter()
        .flat_map(std::env::var_os);
    let text = (asked.request.build.iter().cloned().chain(variables))
        .map(|word| word.display().to_string())
        .join(" ");
    let flags = built
        .flags
        .values()
        .flatten()
        .flat_map(|flags| flags.split_whitespace())
        .unique();
    Command {
        is_edited: if is_own {
            Some(false)
        } else {
            edited.clone().any(is_workflow).then_some(true)
        },
        flags: (flags
            .filter(|flag| flag.split(['=', ',']).all(|part| text.contains(part)))
            .map(Text::from))
        .collect(),
    }
}
