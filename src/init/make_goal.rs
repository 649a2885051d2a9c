//! What a makefile's goal would run. It is read, since even `make --dry-run` runs commands.
//!
//! This goes by words, takes every branch of a condition, and evaluates no function.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::settings::pattern;

/// A command's first words, up to its program.
const PROGRAM: &str = r"^[\s@+(-]*(?:(?:\$\S+|\w+=\S*|do|then|else|time|env|s?ccache)\s+)*[^\s-]*";
const GPU_COMPILER: &str =
    r"(?i)\b(?:\w*nvcc|nvcc_wrapper|hipcc|(?:nv|pg)fortran|pgf9\d|xlcuf)[\s)}]";
const COMPILER: &str = r"(?i)\b(?:g?cc|cxx|fc|f77|f90|ftn|\w*fortran|(?:[cg]|nvc|clang)\+\+|nvc|[cf]lang|(?:mpi|pg|xl)[cf][\w+]*)(?:-\d+|-new)?[\s)}]";
const OFFLOAD_FLAG: &str = r"\s(?:-fopen(?:acc|mp)|-[fq-]offload|--cuda-gpu-arch|-(?:acc|mp|gpu|ta|M?cuda)\b|-x *(?:cuda|hip))";

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"._-+%*".contains(c));
    parts.filter(|word| !word.is_empty())
}

/// With the values of the variables that they use after them.
#[derive(Default)]
pub struct Goal {
    pub prerequisites: String,
    pub commands: String,
    /// The prerequisites of all but pattern rules.
    listed: String,
    /// In the makefile's order.
    recipes: Vec<Recipe>,
}

struct Recipe {
    targets: String,
    prerequisites: String,
    /// What it gives to a GPU compiler, or to one with offload flags.
    compiled: String,
}

impl Goal {
    /// The goals that `command` names, or else the default one. `None` where the makefile shows no rule.
    pub fn of(makefile: &str, command: &str) -> Option<Self> {
        let assignment = pattern(r"^\s*(?:export\s+|override\s+)*([\w.]+)\s*[:?+!]*=(.*)");
        let rule = pattern(r"^((?:\$\([^)]*\)|[^\t:=])+):([^=;]*|[^;]*\$[^;]*)(?:;(.*))?$");
        let idle = pattern(r"^[\s@-]*(?:echo|printf|rm|\$\(RM\))\s[^;&]*$");
        // Neither what is printed nor what is filtered out is compiled.
        let unused = pattern(
            r#"\b(?:echo|printf)\s+(?:-\w+\s+)?(?:"[^"\n]*"|'[^'\n]*')|filter-out\s[^,\n]*"#,
        );
        let makefile = unused.replace_all(makefile, "echo ");
        let (mut variables, mut rules) = (Vec::new(), Vec::<[String; 3]>::new());
        for line in makefile.lines().filter(|line| !idle.is_match(line)) {
            if let Some([.., commands]) = rules.last_mut().filter(|_| line.starts_with('\t')) {
                *commands += line;
            } else if let Some(found) = assignment.captures(line) {
                let (_, [name, value]) = found.extract();
                variables.push((name, value));
            } else if let Some(found) = rule.captures(line).filter(|_| !line.contains("$(error")) {
                rules.push(
                    [1, 2, 3].map(|at| found.get(at).map_or("", |part| part.as_str()).into()),
                );
            }
        }
        // `.cu.o` is the old form of `%.o: %.cu`.
        let suffixes = pattern(r"^(\.\w+)(\.\w+)\s*$");
        for [targets, prerequisites, _] in &mut rules {
            if let Some(found) = suffixes.captures(&targets.clone()) {
                (*targets, *prerequisites) = (format!("%{}", &found[2]), format!("%{}", &found[1]));
            }
        }
        let expand = |text: &str| {
            let (mut text, mut unused) = (format!("{text}\n"), variables.clone());
            while let Some(at) = {
                let used = BTreeSet::from_iter(words(&text));
                unused.iter().position(|(name, _)| used.contains(name))
            } {
                text = text + unused.remove(at).1 + "\n";
            }
            text
        };
        let first = (rules.iter().map(|[targets, ..]| targets))
            .find(|targets| !targets.starts_with('.') && !targets.contains('%'))?;
        let is_target = |word: &&str| {
            rules
                .iter()
                .any(|[own, ..]| words(own).any(|own| own == *word))
        };
        let named = Vec::from_iter(words(command).filter(is_target)).join(" ");
        let default = variables.iter().rfind(|(name, _)| *name == ".DEFAULT_GOAL");
        let start = match default {
            _ if !named.is_empty() => &named,
            Some((_, goal)) => *goal,
            None => first.split_whitespace().next()?,
        };
        let mut goal = Self {
            prerequisites: expand(start),
            listed: expand(start),
            ..Self::default()
        };
        let mut unneeded = Vec::from_iter(rules.iter().map(|rule| Some(expand(&rule[0]))));
        let is_needed =
            |goal: &Self, own: &Option<String>| own.as_ref().is_some_and(|own| goal.needs(own));
        while let Some(at) = unneeded.iter().position(|own| is_needed(&goal, own)) {
            unneeded[at] = None;
            let [targets, prerequisites, commands] = &rules[at];
            goal.prerequisites += &expand(&format!("{targets} {prerequisites}"));
            goal.commands += &expand(commands);
            if !targets.contains('%') && !prerequisites.contains(": ") {
                goal.listed += &expand(prerequisites);
            }
        }
        let [program, gpu_compiler, compiler, offload_flag, automatic] = [
            PROGRAM,
            GPU_COMPILER,
            COMPILER,
            OFFLOAD_FLAG,
            r"\$[({]?[<^+?]",
        ]
        .map(pattern);
        let is_for_gpu = |command: &&str| {
            let program = expand(program.find(command).map_or("", |found| found.as_str()));
            let stops_early = command
                .split_whitespace()
                .any(|word| ["-M", "-MM", "-E", "--generate-dependencies"].contains(&word));
            let is_offloading =
                compiler.is_match(&program) && offload_flag.is_match(&expand(command));
            !stops_early && (gpu_compiler.is_match(&program) || is_offloading)
        };
        let run = (rules.iter().zip(unneeded))
            .filter(|([.., commands], unneeded)| unneeded.is_none() && !commands.is_empty());
        for ([targets, prerequisites, commands], _) in run {
            let commands = commands.split(['\t', ';', '&', '|']).filter(is_for_gpu);
            let given = |command| match automatic.is_match(command) {
                true => expand(&format!("{command} {prerequisites}")),
                false => expand(&command.replace("$*", "%")),
            };
            goal.recipes.push(Recipe {
                targets: expand(targets),
                prerequisites: expand(prerequisites),
                compiled: commands.map(given).collect(),
            });
        }
        Some(goal)
    }

    fn needs(&self, targets: &str) -> bool {
        words(targets).any(|target| {
            words(&self.prerequisites).any(|word| match target.split_once('%') {
                Some((start, end)) => word.starts_with(start) && word.ends_with(end),
                None => word == target,
            })
        })
    }

    /// Whether a recipe compiles this source for a GPU. `files` are all of the repository's.
    pub fn compiles(&self, source: &Path, files: &[PathBuf]) -> bool {
        let [stem, kind] = [source.file_stem(), source.extension()]
            .map(|part| part.unwrap_or_default().to_string_lossy());
        let (name, glob) = (format!("{stem}.{kind}"), format!("*.{kind}"));
        let has = |text: &str, wanted: &str| words(text).any(|word| word == wanted);
        // A glob in a plainly named folder reaches only that folder's sources.
        let is_globbed = |text: &str| {
            let mut before = text
                .match_indices(&glob)
                .map(|(at, _)| text[..at].rsplit(char::is_whitespace).next());
            before.any(|before| {
                let folder = before.and_then(|path| path.strip_suffix('/')?.rsplit('/').next());
                let folder =
                    folder.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
                folder.is_none_or(|folder| source.with_file_name("").ends_with(folder))
            })
        };
        let names_it = |text: &str| has(text, &name) || (has(text, &glob) && is_globbed(text));
        let exists = |word: &str| files.iter().any(|file| file.ends_with(word));
        let by_pattern = |recipe: &Recipe| {
            let mut head = words(&recipe.targets).chain(words(&recipe.prerequisites));
            let form = head.find(|word| word.contains('%'))?;
            let target = form.replace('%', &stem);
            // As in `$(SOURCES:.cu=.o)`.
            let is_derived = has(&self.listed, form) || has(&self.listed, &form.replace('%', ""));
            // make takes a target's own recipe, or else the first pattern whose source exists.
            let fits = |other: &&Recipe| {
                let first = words(&other.prerequisites).find(|word| word.contains('%'));
                has(&other.targets, form)
                    && first.is_some_and(|own| exists(&own.replace('%', &stem)))
            };
            let own = self
                .recipes
                .iter()
                .find(|other| has(&other.targets, &target));
            let taken = own.or_else(|| self.recipes.iter().find(fits));
            Some(
                (has(&self.listed, &target) || is_derived && names_it(&self.listed))
                    && taken.is_none_or(|taken| std::ptr::eq(taken, recipe)),
            )
        };
        self.recipes.iter().any(|recipe| {
            names_it(&recipe.compiled)
                || has(&recipe.compiled, &format!("%.{kind}")) && by_pattern(recipe) == Some(true)
        })
    }
}
