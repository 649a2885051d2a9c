//! Chooses the workflow runs from which a commit's report is made.
//!
//! One commit can have many: a run for each pull request of its branch, for each workflow, and
//! again after a cancellation. The bot reads them as they stand, whichever of them woke it, so the
//! order of their events does not matter.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;

use super::Bot;
use super::collect::{self, Collected, Upload, Uploads};
use super::setup::Setup;
use crate::github::api::WorkflowRun;
use crate::github::artifact::MOST_EXPANDED;
use crate::model::Verdict;

/// Why a job left no artifact.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// It failed before the gate's step, or there is no such job.
    Unexplained,
    Cancelled,
    Skipped,
    /// Another run has yet to finish.
    Waiting,
}

impl Absence {
    pub fn headline(self) -> &'static str {
        match self {
            Self::Unexplained => "Not judged: a job never reported",
            Self::Cancelled => "Not judged: the run was cancelled",
            Self::Skipped => "Not judged: the gate was skipped",
            Self::Waiting => "Not judged yet: a run is still going",
        }
    }

    fn message(self, artifact: &str) -> String {
        match self {
            Self::Unexplained => format!(
                "This job never reported: the run has no artifact `{artifact}`. See whether it failed early or was \
                 skipped. If there is no such job, correct `variants` in the base branch's policy."
            ),
            Self::Cancelled => {
                format!("The run was cancelled before this job left `{artifact}`. Run it again.")
            }
            Self::Skipped => {
                format!("This job was skipped for this commit, or did not upload `{artifact}`.")
            }
            Self::Waiting => format!(
                "No finished run has `{artifact}` yet. Unless one that is still going builds it, see the job's log."
            ),
        }
    }
}

/// The runs of one commit, on one branch and for one kind of event.
pub struct Runs<'a> {
    bot: &'a Bot<'a>,
    /// The one that woke the bot.
    pub trigger: &'a WorkflowRun,
    others: Vec<WorkflowRun>,
    /// No other pull request has this head, so a run that names no base is this one's.
    is_alone: bool,
}

pub struct Gathered {
    /// The run of the trigger's workflow first, unless it has no part in this.
    pub runs: Vec<u64>,
    pub collected: Collected,
    /// `None` where every job left an artifact.
    pub absence: Option<Absence>,
    /// Whether the first run failed in a way that concerns this project.
    pub has_failed: bool,
}

impl<'a> Runs<'a> {
    pub fn beside(bot: &'a Bot, trigger: &'a WorkflowRun, is_alone: bool) -> Result<Self> {
        let mut others = bot.repository.runs(&trigger.event, &trigger.head_sha)?;
        others.retain(|run| {
            run.id != trigger.id && run.origin() == trigger.origin() && !run.awaits_approval()
        });
        Ok(Self {
            bot,
            trigger,
            others,
            is_alone,
        })
    }

    fn all(&self) -> impl Iterator<Item = &WorkflowRun> {
        [self.trigger].into_iter().chain(&self.others)
    }

    pub fn has(&self, id: u64) -> bool {
        self.all().any(|run| run.id == id)
    }

    /// `None` if no run of the trigger's workflow is about this setup's branch.
    pub fn gather(&self, setup: &Setup) -> Result<Option<Gathered>> {
        let workflow = self.trigger.workflow();
        let mut allowance = MOST_EXPANDED;
        let Some((first, uploads)) = self.choose(workflow, setup, &mut allowance)? else {
            return Ok(None);
        };
        let is_idle = uploads.own.is_empty() && (uploads.has_others || !first.has_failed());
        let (mut runs, mut uploads, mut is_any_cancelled) = (vec![first.id], uploads.own, false);
        let other_workflows: BTreeSet<&str> = self
            .all()
            .map(WorkflowRun::workflow)
            .filter(|other| *other != workflow)
            .collect();
        // Each costs a request, so one that passed is read only while something may be missing.
        for other in other_workflows {
            let has_failed = self
                .all()
                .any(|run| run.workflow() == other && run.has_failed());
            let is_whole =
                collect::is_complete(setup, &uploads) && !uploads.iter().any(Upload::is_partial);
            if is_whole && !has_failed {
                continue;
            }
            if let Some((run, more)) = self.choose(other, setup, &mut allowance)? {
                is_any_cancelled |= run.is_cancelled();
                runs.extend((!more.own.is_empty()).then_some(run.id));
                uploads.extend(more.own);
            }
        }
        // The comment links to the first run, which should be one that measured.
        if is_idle && runs.len() > 1 {
            runs.remove(0);
        }
        let has_failed = first.has_failed() && !is_idle;
        let going = Vec::from_iter(self.all().filter(|run| !run.is_finished()));
        let absence = match going.iter().any(|run| run.workflow() == workflow) {
            true => Absence::Waiting,
            _ if first.is_cancelled() => Absence::Cancelled,
            _ if !going.is_empty() => Absence::Waiting,
            _ if is_idle && uploads.is_empty() => Absence::Skipped,
            _ if is_any_cancelled && !has_failed => Absence::Cancelled,
            _ => Absence::Unexplained,
        };
        Ok(Some(Gathered {
            runs,
            has_failed,
            absence: (!collect::is_complete(setup, &uploads)).then_some(absence),
            collected: collect::sort(setup, uploads, |artifact| absence.message(artifact)),
        }))
    }

    /// One workflow's latest run, unless that left out jobs which an earlier one has.
    fn choose(
        &self,
        workflow: &str,
        setup: &Setup,
        allowance: &mut u64,
    ) -> Result<Option<(&WorkflowRun, Uploads)>> {
        let repository = &self.bot.repository;
        let mut runs = Vec::from_iter(
            self.all()
                .filter(|run| run.workflow() == workflow && run.is_finished()),
        );
        runs.sort_by_key(|run| Reverse((&run.run_started_at, run.id)));
        let is_telling = |run: &WorkflowRun, uploads: &Uploads| {
            !uploads.own.is_empty() || (run.has_failed() && self.is_alone)
        };
        let mut chosen: Option<(&WorkflowRun, Uploads, u64)> = None;
        for run in runs {
            let mut left = *allowance;
            let artifacts = repository.artifacts(run.id)?;
            let mut uploads = collect::download(repository, setup, artifacts, &mut left)?;
            // An artifact only chooses among the pull requests that GitHub has for this commit.
            let is_ours =
                |base: Option<&str>| base.map_or(self.is_alone, |base| base == setup.branch);
            let mut readable = uploads.own.iter().flat_map(|upload| &upload.contents);
            if !readable.all(|contents| is_ours(contents.base.as_deref())) {
                continue;
            }
            if run.is_cancelled() {
                // A build that was stopped did not fail.
                uploads
                    .own
                    .retain(|upload| upload.verdict() <= Verdict::Fail);
            }
            let is_better =
                chosen
                    .as_ref()
                    .is_none_or(|(later, has, _)| match is_telling(later, has) {
                        true => uploads.is_fuller_than(has),
                        false => is_telling(run, &uploads),
                    });
            if is_better {
                let is_final = (run.has_failed() && is_telling(run, &uploads))
                    || collect::is_complete(setup, &uploads.own);
                chosen = Some((run, uploads, left));
                if is_final {
                    break;
                }
            }
        }
        let Some((run, uploads, left)) = chosen else {
            return Ok(None);
        };
        *allowance = left;
        let is_wanted =
            is_telling(run, &uploads) || workflow == self.trigger.workflow() || run.is_cancelled();
        Ok((is_wanted && self.is_known(workflow, setup)?).then_some((run, uploads)))
    }

    /// Whether the workflow's file is on the base or the default branch. `workflow_run` matches by name, which a new
    /// workflow in the pull request can take.
    fn is_known(&self, workflow: &str, setup: &Setup) -> Result<bool> {
        let has = |branch| self.bot.repository.has(workflow, branch);
        Ok(has(&setup.branch)? || has(self.bot.default_branch)?)
    }
}
