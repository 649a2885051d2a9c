//! What a makefile's goal would run. It is read, since even `make --dry-run` runs commands.
//!
//! This goes by words, takes every branch of a condition, and evaluates no function.

use std::collections::BTreeSet;

use super::settings::pattern;

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"._-+%*".contains(c));
    parts.filter(|word| !word.is_empty())
}

/// With the values of the variables that they use after them.
#[derive(Default)]
pub struct Goal {
    pub prerequisites: String,
    pub commands: String,
}

impl Goal {
    /// The goals that `command` names, or else the default one. `None` where the makefile shows no rule.
    pub fn of(makefile: &str, command: &str) -> Option<Self> {
        let assignment = pattern(r"^\s*(?:export\s+|override\s+)*([\w.]+)\s*[:?+!]*=(.*)");
        let rule = pattern(r"^((?:\$\([^)]*\)|[^\t:=])+):([^=;]*|[^;]*\$[^;]*)(?:;(.*))?$");
        let idle = pattern(r"^[\s@-]*(?:echo|printf|rm|\$\(RM\))\s[^;&]*$");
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
            commands: String::new(),
        };
        let mut rules = Vec::from_iter(rules.iter().map(|rule| (expand(&rule[0]), rule)));
        while let Some(at) = rules.iter().position(|(targets, _)| goal.needs(targets)) {
            let (_, [targets, prerequisites, commands]) = rules.remove(at);
            goal.prerequisites += &expand(&format!("{targets} {prerequisites}"));
            goal.commands += &expand(commands);
        }
        Some(goal)
    }

    fn needs(&self, targets: &str) -> bool {
        words(targets).any(|target| {
            // `.cu.o` is the old form of `%.o: %.cu`.
            let suffix = target
                .strip_prefix('.')
                .and_then(|rest| rest.find('.').map(|at| ("", &rest[at..])));
            words(&self.prerequisites).any(|word| match target.split_once('%').or(suffix) {
                Some((start, end)) => word.starts_with(start) && word.ends_with(end),
                None => word == target,
            })
        })
    }
}
