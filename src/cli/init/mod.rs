//! `regguard init`

mod build_guess;
mod setup;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::output;
use crate::config::workspace::Workspace;
use crate::measure::toolkit::{CudaRequest, FIRST_MAJOR};
use crate::target::file_type::FileType;
use crate::util::files;
use crate::util::git::Git;
use build_guess::BuildGuess;
use setup::{ActionRef, Setup};

/// How much of a file is searched for signs of the GPU and its libraries.
const MAX_SEARCHED_BYTES: usize = 1 << 20;

const EXAMPLES: &str = "\
Examples:
  regguard init
  regguard init --cuda 13.4 --action my-org/regguard@main";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The nvcc that the workflow installs, with the CUDA libraries that the sources include
    #[arg(long, value_name = "VERSION", default_value = "13.0")]
    cuda: CudaRequest,
    /// The Action that the workflows use [default: the release of this version]
    #[arg(long, value_name = "OWNER/NAME@REF")]
    action: Option<ActionRef>,
}

pub fn run(args: &Args) -> Result<u8> {
    ensure!(
        args.cuda.version.major() >= FIRST_MAJOR,
        "the Action can install nvcc from CUDA {FIRST_MAJOR}.0 on. For an older one, run `regguard \
         init`, then replace the workflow's `cuda:` with a `container:` that has that toolkit"
    );
    let root = Workspace::find()?.root;
    let listed = list_files(&root);
    let read = |file: &Path| {
        let text = files::read_text(&root.join(file), MAX_SEARCHED_BYTES);
        text.ok().flatten().unwrap_or_default()
    };
    let mut cuda = args.cuda.clone();
    let is_cxx = |file: &&PathBuf| FileType::of(file).is_some_and(FileType::is_cpp);
    listed
        .iter()
        .filter(is_cxx)
        .for_each(|file| cuda.add_included(&read(file)));
    let setup = Setup {
        recipe: BuildGuess::detect(&listed, read),
        default_branch: default_branch(&root),
        action: args.action.clone(),
        cuda: cuda.to_string(),
    };
    let mut report = format!("Found {}.\n", setup.recipe.found);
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

/// The files that git does not ignore, from the root.
fn list_files(root: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(root).parents(false).build();
    walk.flatten()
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
