//! The policy and the workflows with which a repository starts.

use std::str::FromStr;

use itertools::Itertools;

use super::build_guess::{BuildGuess, Compiler};
use crate::config::policy::POLICY_PATH;
use crate::toolkit::{CudaRequest, Version};
use crate::util::shell::quoted;

pub const GATE_PATH: &str = ".github/workflows/regguard.yml";
pub const WEEKLY_PATH: &str = ".github/workflows/regguard-weekly.yml";
const BOT_PATH: &str = ".github/workflows/regguard-bot.yml";
const NO_BUILD: &str = "echo 'Put your build in place of this line.' >&2; exit 1";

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
    pub guess: BuildGuess,
    pub default_branch: String,
    pub action: Option<ActionRef>,
    /// The toolkit to install.
    pub cuda: Option<CudaRequest>,
    pub has_submodules: bool,
    /// The build is the user's, and so may be any script.
    pub is_own_script: bool,
}

impl Setup {
    /// Each file's path from the repository's root, and its text.
    pub fn files(&self) -> [(&'static str, String); 4] {
        let action = self.action.clone().unwrap_or_else(ActionRef::own).uses();
        let policy = include_str!("policy.yml").to_owned();
        let bot = include_str!("bot.yml").replace("@ACTION@", &action);
        [
            (POLICY_PATH, policy),
            (GATE_PATH, self.gate(&action)),
            (WEEKLY_PATH, include_str!("weekly.yml").to_owned()),
            (BOT_PATH, bot),
        ]
    }

    /// What the user does once the files are written.
    pub fn next_steps(&self) -> String {
        let to_fill_in = indented(7, self.to_fill_in());
        let installs = indented(7, self.installs());
        format!(
            "Next:\n  1. Check the build in {GATE_PATH}.\n{to_fill_in}  \
             2. Record the baseline with the same build, from the repository's root:\n{installs}       {}\n  \
             3. Commit .regguard and .github. The bot starts once they are on {}.\n\n\
             To be offered a new baseline when that branch fails, as after a compiler upgrade, uncomment the\n\
             `propose` job in {BOT_PATH}.\n",
            self.update_command(),
            self.default_branch
        )
    }

    /// GCC's PTX has no architecture of its own.
    fn arch_options(&self) -> Option<String> {
        let mut options = self
            .guess
            .wanted
            .iter()
            .map(|arch| format!("--arch sm_{arch}"));
        (self.guess.compiler == Compiler::Gcc).then(|| options.join(" "))
    }

    /// A fixed image, since the toolkit may refuse a newer glibc or GCC. CUDA before 12.4 refuses Ubuntu 24.04's GCC
    /// 13.
    fn runner(&self) -> &'static str {
        match &self.cuda {
            Some(cuda) if cuda.version < Version::of(&[12, 4]) => "ubuntu-22.04",
            _ => "ubuntu-24.04",
        }
    }

    fn installs(&self) -> impl Iterator<Item = String> {
        let installers = [
            (
                "sudo apt-get update && sudo apt-get install --yes",
                &self.guess.system_packages,
            ),
            ("python3 -m pip install", &self.guess.python_packages),
        ];
        let wanted = installers
            .into_iter()
            .filter(|(_, packages)| !packages.is_empty());
        wanted.map(|(installer, packages)| format!("{installer} {}", packages.join(" ")))
    }

    fn update_command(&self) -> String {
        let is_plain = |command: &str| {
            command.starts_with("make ") && !command.contains(|c| "|&;<>$`(*".contains(c))
        };
        let build = match self.guess.build.as_slice() {
            [] => "YOUR-BUILD".to_owned(),
            [simple] if is_plain(simple) => simple.clone(),
            commands if !self.is_own_script => {
                format!("sh -c {}", quoted(&commands.join(" && ")))
            }
            lines => format!("sh -ec {}", quoted(&lines.join("\n"))),
        };
        let cuda = self.cuda.iter().map(|cuda| format!("--cuda {cuda}"));
        let mut words = cuda.chain(self.arch_options()).chain(["--".to_owned()]);
        format!("regguard update {} {build}", words.join(" "))
    }

    fn gate(&self, action: &str) -> String {
        let mut text = String::new();
        for line in include_str!("gate.yml").lines() {
            let (indent, lines) = match line {
                "@SETUP@" => (6, self.setup_steps()),
                "@SUBMODULES@" if !self.has_submodules => continue,
                "@SUBMODULES@" => (10, vec!["submodules: recursive".to_owned()]),
                "@INPUTS@" => (10, self.inputs()),
                "@BUILD@" if self.guess.build.is_empty() => (12, vec![NO_BUILD.to_owned()]),
                "@BUILD@" => (12, self.guess.build.clone()),
                _ => {
                    let line = line
                        .replace("@ACTION@", action)
                        .replace("@RUNNER@", self.runner());
                    (
                        0,
                        vec![line.replace("@BRANCH@", &branch_filter(&self.default_branch))],
                    )
                }
            };
            text += &indented(indent, lines);
        }
        text
    }

    fn inputs(&self) -> Vec<String> {
        let cuda = self.cuda.iter().map(|cuda| format!("cuda: \"{cuda}\""));
        let args = self.arch_options().map(|all| format!("args: {all}"));
        cuda.chain(args).collect()
    }

    fn setup_steps(&self) -> Vec<String> {
        let installs = self.installs().map(|command| format!("- run: {command}"));
        let needs = self.to_fill_in().map(|need| format!("# {need}"));
        installs.chain(needs).collect()
    }

    fn to_fill_in(&self) -> impl Iterator<Item = String> {
        (self.guess.to_fill_in.iter()).map(|need| format!("Fill in: {need}"))
    }
}

fn indented(width: usize, lines: impl IntoIterator<Item = String>) -> String {
    let indent = |line| format!("{:width$}{line}\n", "");
    lines.into_iter().map(indent).collect()
}

/// A YAML string that GitHub's branch filter matches with this branch alone.
fn branch_filter(branch: &str) -> String {
    let literal = branch.replace('+', "\\+").replace('!', "\\!");
    serde_json::Value::from(literal).to_string()
}
