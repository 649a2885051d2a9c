//! Writes a repository's policy and workflows, from a guess at its build.

mod archs;
mod build_files;
mod build_guess;
mod settings;
mod setup;
mod survey;
mod system;
mod trial;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::toolkit::{self, CudaRequest};
use crate::util::files;
use crate::util::git::Git;
use crate::util::inert::inert;
use build_guess::{BuildGuess, Compiler};
pub use setup::ActionRef;
use setup::{GATE_PATH, Setup, WEEKLY_PATH};
use survey::{GpuCode, Survey};
use trial::Trial;

/// How much of a file is searched for signs of the GPU and its libraries.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

/// What the user chose in place of a guess.
pub struct Options<'a> {
    pub cuda: Option<&'a CudaRequest>,
    /// The build, as a shell script.
    pub run: Option<&'a str>,
    pub arch: &'a [String],
    pub action: Option<&'a ActionRef>,
}

/// Writes the files that `root` lacks. Returns what was done, and the next steps.
pub fn run(root: &Path, options: &Options) -> Result<String> {
    options
        .cuda
        .iter()
        .try_for_each(|cuda| toolkit::ensure_installable(&cuda.version))?;
    for arch in options.arch {
        ensure!(
            build_guess::number(arch) >= toolkit::OLDEST_ARCH,
            "CUDA 12 and later do not compile for {arch}; choose sm_{} or newer",
            toolkit::OLDEST_ARCH
        );
    }
    let script = options.run.map(script_lines).transpose()?;
    let listed = list_files(root);
    let read = |file: &Path| {
        let text = files::read_text(&root.join(file), MAX_SEARCHED_BYTES);
        text.ok().flatten().unwrap_or_default()
    };
    let survey = Survey::of(&listed, &read);
    let trial = Trial::new(root, &listed);
    let reaches =
        |lines: &[String], survey: &Survey| Ok(script.is_some() || trial.reaches(lines, survey)?);
    let mut guess = BuildGuess::detect(&listed, &survey, options.arch, &read, reaches)?;
    let mut report = format!("Found {}.\n", guess.found);
    if let Some(script) = script {
        guess.build = script;
        guess
            .to_fill_in
            .retain(|_| guess.compiler == Compiler::Vendor);
        guess.remark = None;
        report.clear();
    }
    report.extend(guess.remark.iter().map(|remark| format!("{remark}\n")));
    let (cuda, reason) = choose_toolkit(options, &survey, &guess);
    report.extend(reason.map(|reason| format!("Chose CUDA {}, {reason}.\n", cuda.version)));
    let has_cuda = survey.sources.contains_key(&GpuCode::Cuda);
    let setup = Setup {
        cuda: Some(cuda).filter(|_| guess.compiler != Compiler::Vendor || has_cuda),
        guess,
        default_branch: default_branch(root),
        action: options.action.cloned(),

        is_own_script: options.run.is_some(),
        has_submodules: root.join(".gitmodules").is_file(),
    };
    for (name, text) in setup.files() {
        let path = root.join(name);
        if path.symlink_metadata().is_ok() {
            report += &format!("Kept  {name}, which exists\n");
        } else if name == WEEKLY_PATH && !read(GATE_PATH.as_ref()).contains("workflow_call") {
            report += &format!(
                "Left out {name}. To get it, give {GATE_PATH} the trigger `workflow_call:` in place of any \
                 `schedule:`, add `regguard weekly` to the bot's `workflows`, and run init again\n"
            );
        } else {
            files::write_atomically(&path, &text)?;
            report += &format!("Wrote {name}\n");
        }
    }
    Ok(format!("{report}\n{}", setup.next_steps()))
}

fn script_lines(script: &str) -> Result<Vec<String>> {
    ensure!(
        !script.trim().is_empty(),
        "--run takes the build, as in --run 'make -B'"
    );
    ensure!(
        !script.contains("${{")
            && !script.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()),
        "a workflow cannot hold `${{{{` or a control character as text; put the build in a script, and --run that"
    );
    Ok(script
        .trim()
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty())
        .map(str::to_owned)
        .collect())
}

/// An exact release with the libraries that the build needs, and why, unless it is the usual one.
fn choose_toolkit(
    options: &Options,
    survey: &Survey,
    guess: &BuildGuess,
) -> (CudaRequest, Option<String>) {
    let (mut cuda, reason) = match options.cuda {
        Some(cuda) => (cuda.clone(), None),
        // PyPI's PyTorch refuses an nvcc of another major version than its own.
        None if guess.uses_torch() && guess.archs.iter().all(|arch| *arch >= 75) => {
            (CudaRequest::current(), None)
        }
        None => fitting_toolkit(survey, guess),
    };
    cuda.version = toolkit::exact(&cuda.version).unwrap_or(cuda.version);
    cuda.libraries.extend(&survey.libraries.libraries);
    // PyTorch's headers include those of these libraries.
    cuda.libraries.extend(
        ["cublas", "cusolver", "cusparse"]
            .into_iter()
            .filter(|_| guess.uses_torch()),
    );
    cuda.drop_unavailable();
    (cuda, reason)
}

/// The one that the project's CI names, unless another compiles for more of its architectures.
fn fitting_toolkit(survey: &Survey, guess: &BuildGuess) -> (CudaRequest, Option<String>) {
    let refused = |cuda: &CudaRequest| {
        Vec::from_iter(guess.archs.iter().filter(|arch| {
            **arch >= toolkit::OLDEST_ARCH && !toolkit::compiles_for(&cuda.version, **arch)
        }))
    };
    let named = survey.toolkit.iter().map(|(release, file)| {
        let reason = format!("as {} does", inert(&file.to_string_lossy()));
        (CudaRequest::of(release.clone()), Some(reason))
    });
    let for_framework = guess.framework.map(|name| {
        let reason = format!("since only recent releases of {name} compile with CUDA 13");
        (CudaRequest::last_of_12(), Some(reason))
    });
    let mut choices = named.chain(for_framework).chain([
        (CudaRequest::current(), None),
        (CudaRequest::last_of_12(), None),
    ]);
    let first = choices.next().expect("there are two at least");
    let missing = refused(&first.0);
    let better = choices
        .min_by_key(|(cuda, _)| refused(cuda).len())
        .filter(|(cuda, _)| refused(cuda).len() < missing.len());
    match better {
        // A build that tests CUDA's version suits the one that its CI uses.
        Some((cuda, _)) if !(guess.adapts_to_toolkit && survey.toolkit.is_some()) => {
            let reason = format!("since {} does not compile for sm_{}", first.0, missing[0]);
            (cuda, Some(reason))
        }
        _ => first,
    }
}

/// The files that git tracks or does not ignore, from the root.
fn list_files(root: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.parents(false)
        .hidden(false)
        .sort_by_file_name(Ord::cmp);
    // Of what is hidden, only the descriptions of CI matter.
    walk.filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !name.starts_with('.')
            || survey::is_of_ci(&format!("{name}/workflows/"))
    });
    let walked = walk
        .build()
        .flatten()
        .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
    // A rule such as `build*` can match a tracked build file.
    let tracked = Git::at(root).tracked_but_ignored();
    walked.chain(tracked.iter().map(PathBuf::from)).collect()
}

/// The remote's default, else a usual name that exists, else the current branch.
fn default_branch(root: &Path) -> String {
    let git = |words: &str| {
        let answer = Git::at(root).ask(&Vec::from_iter(words.split(' '))).ok()?;
        answer.lines().next().map(str::to_owned)
    };
    git("symbolic-ref --quiet --short refs/remotes/origin/HEAD")
        .and_then(|name| Some(name.strip_prefix("origin/")?.to_owned()))
        .or_else(|| git("for-each-ref --format=%(refname:short) refs/heads/main refs/heads/master"))
        .or_else(|| git("symbolic-ref --quiet --short HEAD"))
        .unwrap_or_else(|| "main".to_owned())
}
