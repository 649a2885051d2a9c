//! `check --base REV`: the same build of another commit, in a scratch folder.

mod checkout;
mod recipe;

pub use checkout::merge_base;

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::outside::Outside;
use super::reuse::KeptParent;
use crate::build::Compile;
use crate::build::confine::WRITABLE;
use crate::build::inputs::Scanner;
use crate::compare::coverage::{self, Purpose};
use crate::compare::rules::Run;
use crate::config::policy::Policy;
use crate::gpu::names;
use crate::measure::scratch::{Built, Folder, Scratch};
use crate::measure::{Measured, Request};
use crate::model::{Code, Diagnostic, Level, Measurement, Scope, Text};
use crate::report::Listing;
use crate::util::console;
use crate::util::git::Git;
use crate::util::words::some_of;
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
        let kept =
            (own.kept_at.as_deref()).map(|beside| KeptParent::at(beside, self.commit, request));
        let earlier = kept
            .as_ref()
            .filter(|_| !will_run)
            .and_then(KeptParent::get);
        let (mut measurement, scope, built) = match earlier {
            Some(measurement) => {
                console::note(format_args!("{} was measured before too", self.revision));
                (measurement, Scope::default(), None)
            }
            None => {
                let Built { measured, folder } = self.build(request, own)?;
                let recipe = Recipe::of(&measured.compiles, &folder.tree, &folder.top);
                self.scratch.refuse_read(recipe.outside.iter())?;
                let built = (recipe, measured.compiles, folder);
                (measured.measurement, measured.scope, Some(built))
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
        if let Some(gap) = self.gap(&measurement, &scope, policy, may_be_empty) {
            return Ok(Err(self.unmeasured(&gap)));
        }
        let Some((recipe, compiles, folder)) = built else {
            return Ok(Ok((measurement, None)));
        };
        if let Some(why) = self.other_flags(&own.compiles, &recipe)? {
            let why = format!("Nothing to compare with: {why}.");
            return Ok(Err(Code::BaseUnmeasured.says(why)));
        }
        if let Some(kept) = kept
            && self.takes_no_more(request, &own.compiles, (&compiles, &folder))
        {
            kept.set(&Listing {
                measurement: &measurement,
                scope: &scope,
                policy,
            });
        }
        Ok(Ok((measurement, will_run.then_some(folder))))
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

    /// Whether the commit's build takes nothing from outside that the user's does not. Then what shows that the user's
    /// figures still hold shows it for the commit's too.
    fn takes_no_more(
        &self,
        request: &Request,
        own: &[Compile],
        (base, folder): (&[Compile], &Folder),
    ) -> bool {
        let root = &self.scratch.root;
        // Another makefile may include a file from anywhere.
        let has_same_build = Git::at(root).changes(self.commit).is_some_and(|changes| {
            let mut changed = changes
                .iter()
                .flat_map(|one| [&one.old, &one.new])
                .flatten();
            changed.all(|file| recipe::sets_no_flag(file))
        });
        let of = |tree: &Path, compiles| {
            Outside::of(request, tree, &tree.join(&self.scratch.folder), compiles)
        };
        has_same_build
            && (of(&folder.tree, base).zip(of(root, own)))
                .is_some_and(|(base, own)| base.is_within(&own, root))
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
