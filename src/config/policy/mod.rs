//! Which findings matter, and what is known about how kernels are launched.

mod entries;
mod file;
mod index;
mod pattern;
mod pieces;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use entries::{Entries, Entry};
pub use file::Variant;
use file::{File, Preset};
pub use pattern::Pattern;
pub use settings::{Budgets, Setting, Settings};

use crate::gpu;
use crate::model::{
    Code, DEFAULT_VARIANT, Diagnostic, Function, Level, Location, Measurement, PolicySource, Rule,
    Shard, Text, check_variant_name,
};
use crate::util::words;
use crate::util::yaml::{self, Lines};

/// The policy file, from the folder that holds `.regguard`.
pub const POLICY_PATH: &str = ".regguard/policy.yml";

/// policies/ shows each as a file, and a test keeps the two equal.
pub const PRESETS: [(&str, Preset); 3] = [
    ("default", Preset::Default),
    ("strict", Preset::Strict),
    ("advisory", Preset::Advisory),
];
pub const MAX_POLICY_BYTES: usize = 8 << 20;
/// A glob with more than stars takes about 20 kB.
const MAX_ENTRIES: usize = 20_000;
const ANY: &str = "*";

#[derive(Clone, Debug)]
pub struct Policy {
    /// The file's path, or the preset's name.
    label: String,
    pub source: PolicySource,
    /// What holds for a kernel that no entry matches.
    pub general: Settings,
    /// Never empty.
    pub variants: BTreeMap<String, Variant>,
    entries: Entries,
    diagnostics: BTreeMap<String, Level>,
}

impl Policy {
    pub fn preset(name: &str) -> Option<Self> {
        let (_, preset) = PRESETS.iter().find(|(known, _)| *known == name)?;
        Some(Self::extending(*preset))
    }

    /// What holds while there is no file at this path.
    pub fn absent(path: String) -> Self {
        Self {
            source: PolicySource::Absent(path),
            ..Self::default()
        }
    }

    /// Reads a policy file. `label` is its path, for messages.
    pub fn parse(text: &str, label: &str) -> Result<Self> {
        ensure!(
            text.len() <= MAX_POLICY_BYTES,
            "{label} is larger than a policy may be ({} MiB); use globs in place of single names",
            MAX_POLICY_BYTES >> 20
        );
        if let Some(line) = yaml::conflict_line(text) {
            bail!("{label}:{line}: the policy holds git conflict markers; finish the merge");
        }
        let (file, lines): (Option<File>, _) = yaml::parse(text, label)?;
        let file = file.unwrap_or_default();
        let mut policy = Self::extending(file.extends.unwrap_or(Preset::Default));
        policy.label = label.to_owned();
        policy.source = PolicySource::File(label.to_owned());
        for (rule, setting) in levels(file.rules, "rules", &lines) {
            policy.general.set(rule, setting);
        }
        let mut source = PolicyText {
            label,
            lines: &lines,
            patterns: HashMap::new(),
        };
        policy.diagnostics = file.diagnostics.unwrap_or_default();
        policy
            .diagnostics
            .keys()
            .try_for_each(|code| source.diagnostic(code))?;
        if let Some(variants) = file.variants.filter(|variants| !variants.is_empty()) {
            policy.variants = variants
                .into_iter()
                .map(|(name, variant)| source.variant(name, variant))
                .collect::<Result<_>>()?;
        }
        let entries = file.kernels.unwrap_or_default();
        ensure!(
            entries.len() <= MAX_ENTRIES,
            "{}: {} entries are more than a policy may have ({MAX_ENTRIES}); use globs in place of single names",
            source.at("kernels"),
            entries.len()
        );
        let entries = entries.into_iter().enumerate();
        let entries = entries.map(|(index, entry)| source.entry(index, entry));
        policy.entries = Entries::new(entries.collect::<Result<_>>()?)?;
        Ok(policy)
    }

    fn extending(preset: Preset) -> Self {
        let mut general = Settings::default();
        for &rule in Rule::ALL {
            let level = match preset {
                Preset::Default => rule.default_level(),
                Preset::Strict => rule.strict_level(),
                Preset::Advisory => rule.default_level().max(Level::Warning),
            };
            general.set(rule, Setting { level, line: None });
        }
        Self {
            label: PRESETS[preset as usize].0.to_owned(),
            source: PolicySource::Preset(PRESETS[preset as usize].0.to_owned()),
            general,
            variants: BTreeMap::from([(DEFAULT_VARIANT.to_owned(), Variant::default())]),
            entries: Entries::default(),
            diagnostics: BTreeMap::new(),
        }
    }

    /// What holds for one kernel, given its row under each name that it goes by. The first gives the files.
    pub fn settings<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Function, IntoIter: Clone>,
        variant: &str,
    ) -> Settings {
        self.possible_settings(rows, variant)[0]
    }

    /// The same for each definition that it may have, without repeats. Never empty.
    pub fn possible_settings<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Function, IntoIter: Clone>,
        variant: &str,
    ) -> Vec<Settings> {
        let rows = rows.into_iter();
        let first = rows.clone().next();
        let with = |definition: Option<&Text>| {
            let files =
                Vec::from_iter(first.and_then(Function::file).into_iter().chain(definition));
            let places = rows
                .clone()
                .flat_map(|row| self.entries.of(row, &files, variant));
            let mut settings = self.general;
            places
                .sorted_unstable()
                .for_each(|place| self.entries.all[place].apply(&mut settings));
            settings
        };
        let each = first
            .into_iter()
            .flat_map(|row| &row.defined_in)
            .map(|file| with(Some(file)));
        let mut all = Vec::from_iter(each.dedup());
        all.extend(all.is_empty().then(|| with(None)));
        all
    }

    pub fn selects_files(&self) -> bool {
        self.entries.all.iter().any(|entry| entry.file.is_some())
    }

    /// The globs of the entries in which two policies differ. `None` if they may differ for any kernel.
    pub fn edited_entries<'a>(&'a self, old: &'a Self) -> Option<Vec<&'a Pattern>> {
        let has_same_level =
            |&rule: &Rule| self.general.rule(rule).level == old.general.rule(rule).level;
        (Rule::ALL.iter().all(has_same_level) && self.diagnostics == old.diagnostics)
            .then_some(())?;
        // A later entry overrides an earlier one, so their order counts.
        let (new, old) = (&self.entries.all, &old.entries.all);
        let same = new
            .iter()
            .zip(old)
            .take_while(|(a, b)| a.is_like(b))
            .count();
        let (new, old) = (&new[same..], &old[same..]);
        let same = new
            .iter()
            .rev()
            .zip(old.iter().rev())
            .take_while(|(a, b)| a.is_like(b))
            .count();
        let edited = new[..new.len() - same]
            .iter()
            .chain(&old[..old.len() - same]);
        Some(edited.map(|entry| &*entry.name).collect())
    }

    /// The level that this policy gives a diagnostic, if it gives one.
    pub fn level_of(&self, diagnostic: &Diagnostic) -> Option<Level> {
        self.diagnostics.get(diagnostic.id()).copied()
    }

    /// Where a level was set, unless a preset set it.
    pub fn location(&self, setting: Setting) -> Option<Location> {
        setting.line.map(|line| Location {
            path: self.label.clone(),
            line: Some(line),
        })
    }

    /// A warning for each entry that is meant for this build and matches nothing in it.
    pub fn unused_entries(&self, measurements: &[&Measurement], variant: &str) -> Vec<Diagnostic> {
        if self.entries.all.is_empty() {
            return Vec::new();
        }
        let rows = || {
            measurements
                .iter()
                .flat_map(|one| one.kernels.iter().chain(&one.functions))
        };
        let built: HashSet<_> = rows().map(|row| row.arch.as_deref()).collect();
        // Another build may have the entry's variant, or its architecture if there is such a one.
        let is_for_another_build = |entry: &Entry| {
            if !entry.covers_variant(variant) {
                let is_undeclared = !self.variants.contains_key(variant);
                return is_undeclared
                    || self
                        .variants
                        .keys()
                        .any(|other| entry.covers_variant(other));
            }
            let mut archs = gpu::arch_spellings();
            self.variants.len() > 1
                && !built.iter().any(|&arch| entry.covers_arch(arch))
                && archs.any(|arch| entry.covers_arch(Some(&arch)))
        };
        let unused =
            (self.entries.unused(rows(), variant)).filter(|entry| !is_for_another_build(entry));
        let warning = |entry: &Entry| {
            let message = format!(
                "{}:{}: `{}` matches no kernel; compare its name, `file`, `arch` and `variant` with `regguard show` and the policy's `variants`, or remove it",
                self.label,
                entry.line,
                entry
                    .file
                    .as_ref()
                    .filter(|_| entry.name.text() == ANY)
                    .unwrap_or(&entry.name)
                    .text()
            );
            Code::UnusedPolicyEntry.says(message)
        };
        unused.map(warning).collect()
    }

    /// The JSON Schema of a policy file.
    pub fn schema() -> serde_json::Value {
        schemars::generate::SchemaSettings::draft07()
            .into_generator()
            .into_root_schema_for::<File>()
            .to_value()
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::extending(Preset::Default)
    }
}

fn levels(rules: Option<BTreeMap<Rule, Level>>, path: &str, lines: &Lines) -> Vec<(Rule, Setting)> {
    let setting = |(rule, level)| {
        let line = Some(lines.of(&format!("{path}/{rule}")));
        (rule, Setting { level, line })
    };
    let mut levels = Vec::from_iter(rules.into_iter().flatten().map(setting));
    // `removed-kernel` takes the level of `missing-kernel`. It goes first, so that a level of its own wins.
    let missing = levels.iter().find(|(rule, _)| *rule == Rule::MissingKernel);
    if let Some(&(_, setting)) = missing {
        levels.insert(0, (Rule::RemovedKernel, setting));
    }
    levels
}

/// Validates the parts of one file.
struct PolicyText<'a> {
    label: &'a str,
    lines: &'a Lines,
    /// Each glob is compiled once, however many entries have it.
    patterns: HashMap<String, Arc<Pattern>>,
}

impl PolicyText<'_> {
    fn at(&self, path: &str) -> String {
        format!("{}:{}", self.label, self.lines.of(path))
    }

    fn diagnostic(&self, id: &str) -> Result<()> {
        let valid = Vec::from_iter(Code::adjustable().map(Code::id));
        let at = self.at(&format!("diagnostics/{id}"));
        match Code::find(id) {
            _ if valid.contains(&id) => Ok(()),
            Some(_) => bail!("{at}: the level of `{id}` cannot be set; remove the line"),
            None => bail!(
                "{at}: unknown diagnostic `{id}`; {}",
                words::suggestion(id, &valid)
            ),
        }
    }

    fn variant(&self, name: String, variant: Option<Variant>) -> Result<(String, Variant)> {
        let at = self.at(&format!("variants/{name}/shards"));
        check_variant_name(&name).context(at.clone())?;
        let variant = variant.unwrap_or_default();
        let most = Shard::MAX_COUNT;
        ensure!(
            variant.shards.is_none_or(|n| (1..=most).contains(&n)),
            "{at}: `shards` must be from 1 to {most}"
        );
        Ok((name, variant))
    }

    fn pattern(&mut self, path: &str, key: &str, text: String) -> Result<Arc<Pattern>> {
        if let Some(known) = self.patterns.get(&text) {
            return Ok(known.clone());
        }
        let pattern = Pattern::new(&text).with_context(|| self.at(&format!("{path}/{key}")))?;
        Ok(self.patterns.entry(text).or_insert(pattern.into()).clone())
    }

    fn entry(&mut self, index: usize, entry: file::Entry) -> Result<Entry> {
        let path = format!("kernels/{index}");
        ensure!(
            entry
                .block_size
                .is_none_or(|size| (1..=1024).contains(&size)),
            "{}: `block_size` is the threads in a block, from 1 to 1024",
            self.at(&format!("{path}/block_size"))
        );
        ensure!(
            entry.name.is_some() || entry.file.is_some(),
            "{}: an entry needs `match` or `file`, to say which kernels it is for",
            self.at(&path)
        );
        let budgets = entry.budgets();
        let file = (entry.file).map(|text| {
            text.trim_start_matches("./")
                .trim_end_matches('/')
                .to_owned()
        });
        let lines = self.lines;
        let mut pattern = |key, text| self.pattern(&path, key, text);
        Ok(Entry {
            line: lines.of(&path),
            name: pattern("match", entry.name.unwrap_or_else(|| ANY.to_owned()))?,
            file: file.map(|text| pattern("file", text)).transpose()?,
            arch: entry.arch.map(|text| pattern("arch", text)).transpose()?,
            variant: entry
                .variant
                .map(|text| pattern("variant", text))
                .transpose()?,
            block_size: entry.block_size,
            dynamic_shared: entry.dynamic_shared,
            budgets,
            rules: levels(entry.rules, &format!("{path}/rules"), lines),
        })
    }
}
