//! `check --base REV`: the same build of another commit, in a scratch folder.

mod checkout;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::compare::coverage::{self, Purpose};
use crate::compare::rules::Run;
use crate::config::policy::Policy;
use crate::measure::run::Compile;
use crate::measure::{Measured, Request, measure, saved};
use crate::model::{Code, Diagnostic, Level, Measurement, Text};
use crate::report::{self, Listing};
use crate::target::{file_type, names};
use crate::util::digest::digest;
use crate::util::git::{Git, REPOSITORY_VARIABLES};
use crate::util::words::some_of;
use crate::util::{console, files};

/// The starts of variables that differ between shells and jobs, and change no build.
const IDLE_VARIABLES: &str = "PWD OLDPWD _ SHLVL TERM COLOR LINES COLUMNS WINDOWID TMUX SSH_ XDG_ DBUS_ VSCODE_ \
    GIT_ GITHUB_ RUNNER_ ACTIONS_ REGGUARD_INPUT_";
/// Variables that name include folders.
const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];
/// What a configured build folder holds.
const BUILD_FILES: [&str; 3] = ["CMakeCache.txt", "build.ninja", "Makefile"];

pub struct Base<'a> {
    revision: &'a str,
    commit: String,
    root: PathBuf,
    /// The working directory, from the root.
    folder: PathBuf,
}

impl<'a> Base<'a> {
    /// Refuses what can be refused before anything is built.
    pub fn find(revision: &'a str, root: &Path, request: &Request) -> Result<Self> {
        ensure!(
            !request.build.is_empty(),
            "--base builds that commit too, so give the build after `--`; to compare two files, use `regguard diff`"
        );
        let root = root.canonicalize()?;
        let here = std::env::current_dir()?.canonicalize()?;
        let base = Self {
            revision,
            commit: checkout::resolve(&root, revision)?,
            folder: here.strip_prefix(&root).unwrap_or(Path::new("")).to_owned(),
            root,
        };
        let words = request.build.iter().map(|word| word.to_string_lossy());
        for word in words {
            let mut paths = word
                .split([' ', '=', ',', '"', '\'', ';'])
                .map(|part| part.trim_start_matches("-I"));
            paths.try_for_each(|path| {
                base.refuse_own(Path::new(path))
                    .and_then(|()| base.refuse_output(Path::new(path)))
            })?;
        }
        for folders in INCLUDE_VARIABLES.iter().filter_map(std::env::var_os) {
            std::env::split_paths(&folders).try_for_each(|folder| base.refuse_own(&folder))?;
        }
        if let Some(input) = request.inputs.iter().find(|input| input.is_absolute()) {
            bail!(
                "--base reads each input in its own build of {revision}, so {} must be a relative path",
                input.display()
            );
        }
        Ok(base)
    }

    /// A toolkit in an ignored folder is no code of the project.
    fn refuse_own(&self, path: &Path) -> Result<()> {
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| path.is_absolute() && real.starts_with(&self.root));
        let is_own = |real: &PathBuf| *real == self.root || Git::at(&self.root).tracks(real);
        ensure!(
            !real.as_ref().is_some_and(is_own),
            "the build names {}, in your own tree, so the build of {} would compare the new code with itself; use relative paths",
            path.display(),
            self.revision
        );
        Ok(())
    }

    /// Of the user's untracked files, a base build may only use programs and folders of a toolkit.
    fn refuse_output(&self, path: &Path) -> Result<()> {
        let mut real = path
            .ancestors()
            .filter_map(|above| above.canonicalize().ok());
        let is_inside =
            path.is_absolute() && real.next().is_some_and(|real| real.starts_with(&self.root));
        let is_tool = || match path.is_dir() {
            true => !BUILD_FILES.iter().any(|name| path.join(name).exists()),
            false => which::which(path).is_ok(),
        };
        ensure!(
            !is_inside || is_tool(),
            "the build names {}, in your own tree, so the build of {} would use your files, and compare the new code with itself; use relative paths",
            path.display(),
            self.revision
        );
        Ok(())
    }

    /// The commit's measurement, or why there is none. `head` is that of the user's tree.
    pub fn measure(
        &self,
        request: &Request,
        head: &Measurement,
        policy: &Policy,
    ) -> Result<Result<Measurement, Diagnostic>> {
        let kept = self.kept_at(request, head);
        let earlier = kept
            .as_ref()
            .and_then(|path| saved::parse(&std::fs::read(path).ok()?).ok());
        let (mut measurement, scope) = match earlier {
            Some(saved) => {
                console::note(format_args!(
                    "{} was measured before, with this command and environment",
                    self.revision
                ));
                (saved.measurement, None)
            }
            None => self
                .build(request)
                .map(|built| (built.measurement, Some(built.scope)))?,
        };
        names::assign(&mut measurement);
        let scope_now = scope.clone().unwrap_or_default();
        let diagnostics = coverage::diagnostics(
            &Run::new(None, &measurement, &scope_now),
            policy,
            Purpose::Replace,
        );
        // A first kernel has nothing before it, where the build compiled something or had nothing to compile.
        let is_in_commit = |source: &Text| {
            Git::at(&self.root)
                .ask(&["cat-file", "-e", &format!("{}:{source}", self.commit)])
                .is_ok()
        };
        let may_be_empty = || {
            !measurement.sources.is_empty()
                || (!head.sources.is_empty() && !head.sources.iter().any(is_in_commit))
        };
        let is_gap = |found: &&Diagnostic| {
            found.level == Level::Error && !(found.is(Code::NoKernels) && may_be_empty())
        };
        if let Some(gap) = diagnostics.iter().find(is_gap) {
            return Ok(Err(self.unmeasured(gap)));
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
            // Without it, the next run only has to build again.
            let _ = path.parent().map(std::fs::create_dir_all);
            let _ = files::write_own(&path, &json, 0o600);
        }
        Ok(Ok(measurement))
    }

    /// Where the measurement is kept: by commit, command, environment and toolchain.
    fn kept_at(&self, request: &Request, head: &Measurement) -> Option<PathBuf> {
        let is_idle = |name: &str| {
            IDLE_VARIABLES
                .split(' ')
                .any(|start| name.starts_with(start))
        };
        let variables = BTreeMap::from_iter(
            std::env::vars_os().filter(|(name, _)| !is_idle(&name.to_string_lossy())),
        );
        let Request {
            inputs,
            build,
            cuda,
            archs,
            partial,
            ..
        } = request;
        let (version, toolchain) = (env!("CARGO_PKG_VERSION"), head.toolchain.to_string());
        let key = format!(
            "{:?}",
            (
                version,
                &self.commit,
                &self.folder,
                inputs,
                build,
                cuda,
                archs,
                partial,
                toolchain,
                variables
            )
        );
        let folder = files::cache_dir()
            .ok()
            .filter(|_| head.toolchain.is_known())?
            .join("bases");
        Some(folder.join(digest(&key) + ".json"))
    }

    fn build(&self, request: &Request) -> Result<Measured> {
        let scratch = tempfile::Builder::new()
            .prefix("regguard-base-")
            .tempdir()?;
        // Under its own name, so that `../build` lands in scratch too.
        let tree = scratch
            .path()
            .canonicalize()?
            .join(self.root.file_name().unwrap_or("tree".as_ref()));
        checkout::make(&self.root, &self.commit, &tree)
            .with_context(|| format!("cannot check out {}", self.revision))?;
        console::note(format_args!(
            "building {} ({:.7}) in a scratch folder",
            self.revision, self.commit
        ));
        let here = std::env::current_dir()?;
        fs_err::create_dir_all(tree.join(&self.folder))?;
        std::env::set_current_dir(tree.join(&self.folder))?;
        let measured = measure(&Request {
            source_root: Some(&tree),
            baseline: None,
            unset: REPOSITORY_VARIABLES,
            ..*request
        });
        std::env::set_current_dir(here)?;
        let measured = measured
            .with_context(|| format!("in the build of {}{}", self.revision, self.hint()))?;
        measured
            .compiles
            .iter()
            .try_for_each(|compile| self.refuse_compile(compile))?;
        Ok(measured)
    }

    fn refuse_compile(&self, compile: &Compile) -> Result<()> {
        let sources = compile
            .words
            .iter()
            .filter(|word| file_type::is_source(word))
            .map(|word| compile.dir.join(word));
        sources
            .chain(compile.include_folders())
            .try_for_each(|path| self.refuse_own(&path))
    }

    fn hint(&self) -> String {
        let untracked = checkout::untracked(&self.root);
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
            self.hint()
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
