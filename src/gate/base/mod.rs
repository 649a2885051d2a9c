//! `check --base REV`: the same build of another commit, in a scratch folder.

mod checkout;
mod recipe;

pub use checkout::merge_base;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::build::Compile;
use crate::build::confine::WRITABLE;
use crate::build::environment::inherited_digest;
use crate::build::inputs::Scanner;
use crate::build::plain::Plain;
use crate::compare::coverage::{self, Purpose};
use crate::compare::rules::Run;
use crate::config::policy::Policy;
use crate::gpu::names;
use crate::measure::scratch::{Built, Folder, Scratch};
use crate::measure::{Measured, Request};
use crate::model::{Code, Diagnostic, Level, Measurement, Scope, Text};
use crate::read::saved;
use crate::report::{self, Listing};
use crate::util::digest::digest;
use crate::util::git::Git;
use crate::util::words::some_of;
use crate::util::{console, files};
use recipe::Recipe;

pub struct Base<'a> {
    revision: &'a str,
    commit: &'a str,
    pub scratch: Scratch<'a>,
}

impl<'a> Base<'a> {
    /// Refuses what can be refused before anything is built.
    pub fn new(revision: &'a str, commit: &'a str, root: &Path, request: &Request) -> Result<Self> {
        let scratch = Scratch::new(revision, root, request)?;
        if let Some(input) = request.inputs.iter().find(|input| input.is_absolute()) {
            bail!(
                "--base reads each input in its own build of {revision}, so {} must be a relative path",
                input.display()
            );
        }
        Ok(Self {
            revision,
            commit,
            scratch,
        })
    }

    /// The commit's measurement, or why there is none. `own` is that of the user's tree. With `will_run`,
    /// the commit is built even if it was measured before, and that build is returned too.
    pub fn measure(
        &self,
        request: &Request,
        own: &Measured,
        policy: &Policy,
        will_run: bool,
    ) -> Result<Result<(Measurement, Option<Folder>), Diagnostic>> {
        let head = &own.measurement;
        let now = Recipe::of(&own.compiles, &self.scratch.root, &self.scratch.root);
        let kept = self.kept_at(request, own, &now);
        let recall = |path: &PathBuf| {
            let recipe = std::fs::read(path.with_extension("recipe")).ok()?;
            let recipe = serde_json::from_slice(&recipe)
                .ok()
                .filter(|then: &Recipe| then.still_holds(&now))?;
            Some((saved::parse(&std::fs::read(path).ok()?).ok()?, recipe))
        };
        let earlier = kept.as_ref().filter(|_| !will_run).and_then(recall);
        let (mut measurement, recipe, scope, folder) = match earlier {
            Some((saved, recipe)) => {
                console::note(format_args!(
                    "{} was measured before, with this command and environment",
                    self.revision
                ));
                (saved.measurement, recipe, None, None)
            }
            None => {
                let Built { measured, folder } = self.build(request, own)?;
                let recipe = Recipe::of(&measured.compiles, &folder.tree, &folder.top);
                self.scratch.refuse_read(recipe.outside.keys())?;
                let folder = will_run.then_some(folder);
                (measured.measurement, recipe, Some(measured.scope), folder)
            }
        };
        names::assign(&mut measurement);
        // The change may add the project's first kernel. So a base with no kernels is fine if its build compiled
        // something, or if it has none of the sources that are compiled now.
        let is_in_commit = |source: &Text| {
            Git::at(&self.scratch.root)
                .ask(&["cat-file", "-e", &format!("{}:{source}", self.commit)])
                .is_ok()
        };
        let may_be_empty = !measurement.units.is_empty()
            || (!head.sources().is_empty() && !head.sources().into_iter().any(is_in_commit));
        if let Some(gap) = self.gap(
            &measurement,
            &scope.clone().unwrap_or_default(),
            policy,
            may_be_empty,
        ) {
            return Ok(Err(self.unmeasured(&gap)));
        }
        if let Some((path, scope)) = kept.zip(scope) {
            let mut json = Vec::new();
            report::json::measurement(
                &Listing {
                    measurement: &measurement,
                    scope: &scope,
                    policy,
                },
                &mut json,
            )?;
            // A failure to cache only costs the next run a build.
            let _ = path.parent().map(std::fs::create_dir_all);
            let _ = files::write_own(&path, &json, 0o600).and_then(|()| {
                let recipe = serde_json::to_vec(&recipe)?;
                files::write_own(&path.with_extension("recipe"), &recipe, 0o600)
            });
        }
        let unequal =
            |why| Err(Code::BaseUnmeasured.says(format!("Nothing to compare with: {why}.")));
        Ok(self
            .other_flags(&own.compiles, &recipe)?
            .map_or(Ok((measurement, folder)), unequal))
    }

    /// What keeps the commit's measurement from being compared with.
    pub fn gap(
        &self,
        measurement: &Measurement,
        scope: &Scope,
        policy: &Policy,
        may_be_empty: bool,
    ) -> Option<Diagnostic> {
        let all = coverage::diagnostics(&Run::alone(measurement, scope), policy, Purpose::Replace);
        all.into_iter().find(|found| {
            found.level == Level::Error && !(found.is(Code::NoKernels) && may_be_empty)
        })
    }

    /// The same as [`Self::other_flags`], for the commit's compiles in `folder`.
    pub fn other_flags_in(
        &self,
        own: &[Compile],
        base: &[Compile],
        folder: &Folder,
    ) -> Result<Option<String>> {
        self.other_flags(own, &Recipe::of(base, &folder.tree, &folder.top))
    }

    /// Flags that differ although no committed file says so come from a file that only the user's tree has.
    fn other_flags(&self, own: &[Compile], base: &Recipe) -> Result<Option<String>> {
        let root = &self.scratch.root;
        let changed = Git::at(root).run(
            &["diff", "--name-only", "--no-renames", "-z", self.commit],
            "",
        )?;
        let changed = Vec::from_iter(changed.split_terminator('\0'));
        let recipe = Recipe::of(own, root, root);
        let mut scanner = Scanner::new(root);
        let is_used = |name: &str| own.iter().any(|compile| scanner.mentions(compile, name));
        let Some((source, sides)) = recipe.unexplained(base, &changed, is_used) else {
            return Ok(None);
        };
        let [here, there] = sides.map(|flags| match flags.is_empty() {
            true => "no such flag".to_owned(),
            false => format!("`{}`", flags.join(" ")),
        });
        Ok(Some(format!(
            "although no build file changed, {source} got {here} here, and {there} in the \
             build of {}{}",
            self.revision,
            self.hint()
        )))
    }

    /// Where the measurement is kept: by commit, command, environment and toolchain.
    fn kept_at(&self, request: &Request, own: &Measured, now: &Recipe) -> Option<PathBuf> {
        let head = &own.measurement;
        // While both trees have the same plain build, whatever changes the commit's flags shows in this tree's.
        // A script or a generator may read anything.
        let environment = request.environment().ok()?;
        let plain = Plain::of(request.build, &files::real(".".as_ref()), &environment)?;
        let root = &self.scratch.root;
        let changes = Git::at(root).changes(self.commit)?.into_iter();
        let changed = Vec::from_iter(changes.flat_map(|one| [one.old, one.new]).flatten());
        let has_script = own
            .compiles
            .iter()
            .any(|compile| compile.script().is_some());
        (!has_script && changed.iter().all(|file| recipe::sets_no_flag(file))).then_some(())?;
        let told = |compile: &Compile| (compile.source(), compile.arguments().words(&|_| None));
        let told = BTreeSet::from_iter(own.compiles.iter().map(told));
        let made_by = (
            env!("CARGO_PKG_VERSION"),
            head.toolchain.to_string(),
            told,
            &plain.lines,
            &now.outside,
        );
        let place = (&self.commit, &self.scratch.folder, inherited_digest());
        let command = (request.build, request.cuda, request.archs);
        let key = format!(
            "{:?}",
            (made_by, place, command, request.inputs, request.partial)
        );
        let folder = files::cache_dir()
            .ok()
            .filter(|_| head.toolchain.is_known())?
            .join("bases");
        Some(folder.join(digest(&key) + ".json"))
    }

    fn build(&self, request: &Request, own: &Measured) -> Result<Built> {
        console::note(format_args!(
            "building {} ({:.7}) in a scratch folder",
            self.revision, self.commit
        ));
        self.scratch.build(
            request,
            &own.compiles,
            |tree| self.fill(tree),
            || self.hint(),
        )
    }

    /// The commit's files, with nothing built.
    pub fn check_out(&self) -> Result<Folder> {
        self.scratch.fill(|tree| self.fill(tree))
    }

    /// The user's own files, as far as git keeps them.
    pub fn copy_own(&self) -> Result<Folder> {
        self.scratch
            .fill(|tree| checkout::copy(&self.scratch.root, tree))
    }

    fn fill(&self, tree: &Path) -> Result<()> {
        checkout::make(&self.scratch.root, self.commit, tree)
            .with_context(|| format!("cannot check out {}", self.revision))
    }

    pub fn hint(&self) -> String {
        let untracked = checkout::untracked(&self.scratch.root);
        match untracked.is_empty() {
            true => String::new(),
            false => format!(
                ", which has only committed files. If it needs untracked ones, such as {}, commit them or let the \
                 build make them: a CMake build must configure too",
                some_of(untracked.iter(), 8)
            ),
        }
    }

    fn unmeasured(&self, gap: &Diagnostic) -> Diagnostic {
        let hint = if gap.is(Code::BuildFailed) || gap.is(Code::CompilerError) {
            let confined = "It may write only in its scratch folder and in well-known caches; add other folders to";
            format!("{}. {confined} {WRITABLE}", self.hint())
        } else {
            String::new()
        };
        Code::BaseUnmeasured.says(format!(
            "Nothing to compare with: {}. That was in the build of {}{hint}.",
            gap.message.trim_end_matches('.'),
            self.revision
        ))
    }
}
