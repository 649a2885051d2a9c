//! `regguard init`

mod build_guess;
mod settings;
mod setup;
mod survey;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{options, output};
use crate::config::workspace::Workspace;
use crate::measure::toolkit::{self, CudaRequest};
use crate::report::text;
use crate::util::files;
use crate::util::git::Git;
use build_guess::{BuildGuess, Compiler};
use setup::{ActionRef, Setup};
use survey::{GpuCode, Survey};

/// How much of a file is searched for signs of the GPU and its libraries.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

const EXAMPLES: &str = "\
Examples:
  regguard init
  regguard init --run 'make -B gpu' --arch sm_90
  regguard init --cuda 12.9 --action my-org/regguard@main";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The nvcc that the workflow installs, with the CUDA libraries that the sources include [default: the one that your CI names, else 13.4.3]
    #[arg(long, value_name = "VERSION")]
    cuda: Option<CudaRequest>,
    /// The build, as a shell script, in place of a guess
    #[arg(long, value_name = "CMD")]
    run: Option<String>,
    /// The GPU to compile for, where the build names none; repeatable
    #[arg(long, value_name = "sm_NN", value_parser = options::arch, default_value = "sm_80")]
    arch: Vec<String>,
    /// The Action that the workflows use [default: the release of this version]
    #[arg(long, value_name = "OWNER/NAME@REF")]
    action: Option<ActionRef>,
}

pub fn run(args: &Args) -> Result<u8> {
    args.cuda
        .iter()
        .try_for_each(|cuda| toolkit::ensure_installable(&cuda.version))?;
    let script = args.run.as_deref().map(script_lines).transpose()?;
    let root = Workspace::find()?.root;
    let listed = list_files(&root);
    let read = |file: &Path| {
        let text = files::read_text(&root.join(file), MAX_SEARCHED_BYTES);
        text.ok().flatten().unwrap_or_default()
    };
    let survey = Survey::of(&listed, &read);
    let mut recipe = BuildGuess::detect(&listed, &survey, &args.arch, &read);
    let mut report = format!("Found {}.\n", recipe.found);
    if let Some(script) = script {
        recipe.build = script;
        recipe
            .to_fill_in
            .retain(|_| recipe.compiler == Compiler::Vendor);
        report.clear();
    }
    let (cuda, reason) = choose_toolkit(args, &survey, &recipe);
    report.extend(reason.map(|reason| format!("Chose CUDA {}, {reason}.\n", cuda.version)));
    let has_cuda = survey.sources.contains_key(&GpuCode::Cuda);
    let setup = Setup {
        cuda: Some(cuda).filter(|_| recipe.compiler != Compiler::Vendor || has_cuda),
        recipe,
        default_branch: default_branch(&root),
        action: args.action.clone(),
        archs: args.arch.clone(),
        is_own_script: args.run.is_some(),
        has_submodules: root.join(".gitmodules").is_file(),
    };
    for (name, text) in setup.files() {
        let path = root.join(name);
        if path.symlink_metadata().is_ok() {
            report += &format!("Kept  {name}, which exists\n");
        } else {
            files::write_atomically(&path, &text)?;
            report += &format!("Wrote {name}\n");
        }
    }
    output::print(|out| write!(out, "{report}\n{}", setup.next_steps()))?;
    Ok(0)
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
    args: &Args,
    survey: &Survey,
    recipe: &BuildGuess,
) -> (CudaRequest, Option<String>) {
    let is_old = |arch: &String| arch.len() == 5 && arch.as_str() < "sm_75";
    let needs_12 = recipe.needs_cuda_12 || args.arch.iter().any(is_old);
    let (mut cuda, reason) = match (&args.cuda, &survey.toolkit) {
        (Some(cuda), _) => (cuda.clone(), None),
        // PyPI's PyTorch refuses an nvcc of another major version than its own.
        (_, Some((release, file)))
            if !recipe.uses_torch() && !(needs_12 && release.major() > 12) =>
        {
            (
                CudaRequest::of(release.clone()),
                Some(format!("as {} does", text::inert(&file.to_string_lossy()))),
            )
        }
        _ if needs_12 => (
            CudaRequest::last_of_12(),
            Some("the last for GPUs before sm_75".to_owned()),
        ),
        _ => (CudaRequest::current(), None),
    };
    cuda.version = toolkit::exact(&cuda.version).unwrap_or(cuda.version);
    cuda.libraries.extend(&survey.libraries.libraries);
    // PyTorch's headers include theirs.
    cuda.libraries.extend(
        ["cublas", "cusolver", "cusparse"]
            .into_iter()
            .filter(|_| recipe.uses_torch()),
    );
    cuda.drop_unavailable();
    (cuda, reason)
}

/// The files that git does not ignore, from the root.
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
    walk.build()
        .flatten()
        .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
        .collect()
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
