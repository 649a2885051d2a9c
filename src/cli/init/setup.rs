//! The policy and the workflows with which a repository starts.

use std::str::FromStr;

use super::build_guess::BuildGuess;
use crate::config::workspace::POLICY_PATH;

const GATE_PATH: &str = ".github/workflows/regguard.yml";

/// A published Action: `owner/name@ref`.
#[derive(Clone, Debug)]
pub struct ActionRef(String);

impl ActionRef {
    /// This version, at the home that Cargo.toml names.
    fn own() -> Self {
        let name = env!("CARGO_PKG_REPOSITORY").trim_start_matches("https://github.com/");
        Self(format!("{name}@v{}", env!("CARGO_PKG_VERSION")))
    }

    /// What follows `uses:`. A binary cannot know the hash of the commit that releases it.
    fn uses(&self) -> String {
        let revision = self.0.rsplit('@').next().unwrap_or_default();
        if revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            self.0.clone()
        } else {
            format!("{} # zizmor: ignore[unpinned-uses]", self.0)
        }
    }
}

impl FromStr for ActionRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_part = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            part.split('/')
                .all(|word| !word.is_empty() && word.chars().all(allowed))
        };
        text.split_once('@')
            .filter(|(name, revision)| name.contains('/') && is_part(name) && is_part(revision))
            .map(|_| Self(text.to_owned()))
            .ok_or("an Action is OWNER/NAME@REF, where REF is a tag or a commit")
    }
}

/// What the files are written for.
pub struct Setup {
    pub recipe: BuildGuess,
    pub default_branch: String,
    pub action: Option<ActionRef>,
    /// The nvcc to install.
    pub cuda: String,
}

impl Setup {
    /// Each file's path from the repository's root, and its text.
    pub fn files(&self) -> [(&'static str, String); 3] {
        let action = self.action.clone().unwrap_or_else(ActionRef::own).uses();
        let policy = include_str!("policy.yml").to_owned();
        let bot = include_str!("bot.yml").replace("@ACTION@", &action);
        [
            (POLICY_PATH, policy),
            (GATE_PATH, self.gate(&action)),
            (".github/workflows/regguard-bot.yml", bot),
        ]
    }

    /// What the user does once the files are written.
    pub fn next_steps(&self) -> String {
        let runner = match self.recipe.needs_fortran {
            true => ", and give its job a runner that has your Fortran compiler",
            false => "",
        };
        format!(
            "Next:\n  1. Check the build in {GATE_PATH}{runner}.\n  \
             2. Record the baseline with the same build, from the repository's root:\n       {}\n  \
             3. Commit .regguard and .github. The bot starts once they are on {}.\n",
            self.update_command(),
            self.default_branch
        )
    }

    fn update_command(&self) -> String {
        let cuda = match self.recipe.needs_nvcc {
            true => format!(" --cuda {}", self.cuda),
            false => String::new(),
        };
        let build = match self.recipe.build.as_slice() {
            [simple] if !simple.contains('|') => simple.clone(),
            commands => format!("sh -c {}", quoted(&commands.join(" && "))),
        };
        format!("regguard update{cuda} -- {build}")
    }

    fn gate(&self, action: &str) -> String {
        let mut text = String::new();
        for line in include_str!("gate.yml").lines() {
            let lines = match line {
                "@SETUP@" => indented(6, &self.setup_steps()),
                "@CUDA@" if !self.recipe.needs_nvcc => continue,
                "@CUDA@" => indented(10, &[format!("cuda: \"{}\"", self.cuda)]),
                "@BUILD@" => indented(12, &self.recipe.build),
                _ => {
                    let line = line.replace("@ACTION@", action);
                    line.replace("@BRANCH@", &branch_filter(&self.default_branch)) + "\n"
                }
            };
            text += &lines;
        }
        text
    }

    fn setup_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        if let Some(packages) = self.recipe.packages {
            steps.push(format!("- run: python3 -m pip install {packages}"));
        }
        if self.recipe.needs_fortran {
            let notes = [
                "# This build needs nvfortran or xlf, which ubuntu-latest lacks. Install it here,",
                "# give the job an NVIDIA HPC SDK image as `container:`, or change `runs-on`.",
            ];
            steps.extend(notes.map(str::to_owned));
        }
        steps
    }
}

fn indented(width: usize, lines: &[String]) -> String {
    let indent = " ".repeat(width);
    lines
        .iter()
        .flat_map(|line| [&indent, line, "\n"])
        .collect()
}

/// A YAML string that GitHub's branch filter matches with this branch alone.
fn branch_filter(branch: &str) -> String {
    let literal = branch.replace('+', "\\+").replace('!', "\\!");
    serde_json::Value::from(literal).to_string()
}

/// One shell word.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
