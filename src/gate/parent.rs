//! Finds the commit that a change starts from, and gets its figures: kept from its own run, or built now.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::base::{self, Base};
use super::invocation::Invocation;
use super::{baselines, command};
use crate::compare::accepted;
use crate::compare::change::Parent;
use crate::config::gate_files::GateFiles;
use crate::config::policy::Policy;
use crate::github::{self, kept};
use crate::measure::scratch::Folder;
use crate::measure::{Measured, Request};
use crate::model::{Code, Diagnostic, Lineage, Measurement, Toolchain, ToolchainChange};
use crate::source;
use crate::toolkit::CudaRequest;

pub struct Wanted {
    /// As people call it.
    pub revision: String,
    pub commit: String,
    /// `--base` asks for it. Otherwise the baseline decides where it cannot be had.
    pub is_required: bool,
    is_of_action: bool,
    /// Its baseline and policy, once they are read.
    files: Option<GateFiles>,
    /// What its own run measured.
    pub kept: Option<Measurement>,
    /// Its touched units, compiled just now, or why they could not be.
    compiled: Option<Result<Measurement, Diagnostic>>,
    /// It may be built with its baseline's nvcc.
    pub follows_baseline: bool,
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
            is_of_action: files.is_some(),
            files,
            kept,
            compiled: None,
            follows_baseline,
        }))
    }

    /// Its baseline and policy, at the paths of `own`.
    pub fn files(&mut self, root: &Path, own: &GateFiles) -> Result<&GateFiles> {
        let files = self
            .files
            .take()
            .map_or_else(|| github::base::files_at(root, own, &self.commit), Ok)?;
        Ok(self.files.insert(files))
    }

    /// Gives it the figures of the touched units.
    pub fn set(&mut self, figures: Measurement, is_kept: bool) {
        (self.kept, self.compiled) = if is_kept {
            (Some(figures), None)
        } else {
            (None, Some(Ok(figures)))
        };
    }

    /// Notes why it cannot be compiled, and says whether a run of every unit can still be judged.
    pub fn do_without(&mut self, why: &str) -> bool {
        self.compiled = Some(Err(Code::BaseUnmeasured.says(why)));
        self.kept.is_some() || !self.is_required
    }

    /// The parent, and its build if that `will_run`, or else what to say instead.
    pub fn get(
        &mut self,
        asked: &Invocation,
        own: &Measured,
        (files, policy): (&GateFiles, &Policy),
        will_run: bool,
    ) -> Result<Result<(Parent, Option<Folder>), Diagnostic>> {
        let (is_of_action, old_files) = (
            self.is_of_action,
            self.files(&asked.workspace.root, files)?.clone(),
        );
        let is_kept = self.kept.is_some();
        let figures = match self.kept.take().map(Ok).or(self.compiled.take()) {
            Some(known) => Ok(known.map(|figures| (figures, None))),
            None if asked.request.build.is_empty() => Err(anyhow::anyhow!(
                "its own run kept no measurement, and this step has only `inputs`, so it cannot build that commit"
            )),
            None => self.build(asked, own, (&old_files, policy), will_run),
        };
        let why = match figures {
            Ok(Ok((mut measurement, folder))) => {
                source::note_definitions(
                    &asked.workspace.root,
                    policy,
                    &own.compiles,
                    &mut measurement,
                );
                let mut parent = Parent {
                    command: command::of_change(asked, &self.commit, &measurement, is_of_action),
                    commit: self.commit.clone(),
                    files: old_files,
                    is_kept,
                    redefined: BTreeSet::new(),
                    stored_lineage: Lineage::default(),
                    measurement,
                };
                follow(&asked.workspace.root, &mut parent, files, &own.measurement);
                return Ok(Ok((parent, folder)));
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
    pub fn old_toolkit(
        &self,
        request: &Request,
        files: &GateFiles,
        own: &Toolchain,
    ) -> Option<String> {
        let given: CudaRequest = request.cuda?.parse().ok()?;
        let stored = files
            .baseline()
            .ok()
            .flatten()
            .filter(|_| self.follows_baseline)?;
        ToolchainChange::between(&stored.toolchain, own)?;
        let old = CudaRequest::of_toolchain(&stored.toolchain, Some(&given))?;
        (!old.version.covers(&given.version)).then(|| old.to_string())
    }

    fn build(
        &self,
        asked: &Invocation,
        own: &Measured,
        (files, policy): (&GateFiles, &Policy),
        will_run: bool,
    ) -> Result<Result<(Measurement, Option<Folder>), Diagnostic>> {
        let request = &asked.request;
        let base = Base::new(&self.revision, &self.commit, &asked.workspace.root, request)?;
        if let Some(old) = self.old_toolkit(request, files, &own.measurement.toolchain)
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

/// Follows the parent's kernels, and those of its baseline, to the change's.
fn follow(root: &Path, parent: &mut Parent, files: &GateFiles, run: &Measurement) {
    let commit = &parent.commit;
    parent.measurement.lineage =
        source::follow(root, |_| vec![commit.clone()], &parent.measurement, run);
    let mut added = run
        .kernels
        .iter()
        .filter(|row| {
            !row.name.contains('#') && parent.measurement.kernels_named(&row.name).is_empty()
        })
        .peekable();
    let is_updated = accepted::is_baseline_changed(files, &parent.files);
    if (is_updated || added.peek().is_some())
        && let Ok(Some(stored)) = parent.files.baseline()
    {
        let added = added.filter(|row| !stored.kernels_named(&row.name).is_empty());
        parent.redefined =
            source::newly_named(root, commit, added.map(|row| row.name.clone()).dedup());
        if is_updated {
            parent.stored_lineage =
                baselines::lineage(root, commit, &files.baseline_path, &stored, run);
        }
    }
}
