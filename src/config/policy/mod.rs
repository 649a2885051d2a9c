//! Which findings matter, and what is known about how kernels are launched.

mod file;
mod pattern;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

pub use file::Variant;
use file::{File, Preset};
pub use pattern::Pattern;
pub use settings::{Budgets, Setting, Settings};

use crate::model::{
    Code, DEFAULT_VARIANT, Diagnostic, Function, Level, Location, Measurement, Rule, Shard,
    check_variant_name,
};
use crate::target;
use crate::util::words;
use crate::util::yaml::{self, Lines};

/// policies/ shows each as a file, and a test keeps the two equal.
pub const PRESETS: [(&str, Preset); 3] = [
    ("default", Preset::Default),
    ("strict", Preset::Strict),
    ("advisory", Preset::Advisory),
];
pub const MAX_POLICY_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Policy {
    /// The file's path, or the preset's name.
    label: String,
    /// What holds for a kernel that no entry matches.
    pub general: Settings,
    /// Never empty.
    pub variants: BTreeMap<String, Variant>,
    entries: Vec<Entry>,
    diagnostics: BTreeMap<String, Level>,
}

#[derive(Clone, Debug)]
struct Entry {
    line: u32,
    name: Pattern,
    arch: Option<Pattern>,
    variant: Option<Pattern>,
    block_size: Option<u32>,
    dynamic_shared: Option<u32>,
    budgets: Budgets,
    rules: Vec<(Rule, Setting)>,
}

impl Policy {
    pub fn preset(name: &str) -> Option<Self> {
        let (_, preset) = PRESETS.iter().find(|(known, _)| *known == name)?;
        Some(Self::extending(*preset))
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
        for (rule, setting) in levels(file.rules, "rules", &lines) {
            policy.general.set(rule, setting);
        }
        let source = PolicyText {
            label,
            lines: &lines,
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
        let entries = file.kernels.into_iter().flatten().enumerate();
        policy.entries = entries
            .map(|(index, entry)| source.entry(index, entry))
            .collect::<Result<_>>()?;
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
            general,
            variants: BTreeMap::from([(DEFAULT_VARIANT.to_owned(), Variant::default())]),
            entries: Vec::new(),
            diagnostics: BTreeMap::new(),
        }
    }

    /// What holds for one kernel, given its row under each name that it goes by.
    pub fn settings<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Function, IntoIter: Clone>,
        variant: &str,
    ) -> Settings {
        let rows = rows.into_iter();
        let mut settings = self.general;
        for entry in self
            .entries
            .iter()
            .filter(|entry| rows.clone().any(|row| entry.applies(row, variant)))
        {
            settings.block_size = entry.block_size.or(settings.block_size);
            settings.dynamic_shared = entry.dynamic_shared.unwrap_or(settings.dynamic_shared);
            settings.budgets = entry.budgets.or(settings.budgets);
            entry
                .rules
                .iter()
                .for_each(|&(rule, setting)| settings.set(rule, setting));
        }
        settings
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
        let rows = || {
            measurements
                .iter()
                .flat_map(|one| one.kernels.iter().chain(&one.functions))
        };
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
            let mut archs = target::arch_spellings();
            self.variants.len() > 1
                && !rows().any(|row| entry.covers_arch(row.arch.as_deref()))
                && archs.any(|arch| entry.covers_arch(Some(&arch)))
        };
        let unused = (self.entries.iter()).filter(|entry| {
            !rows().any(|row| entry.applies(row, variant)) && !is_for_another_build(entry)
        });
        let warning = |entry: &Entry| {
            let message = format!(
                "{}:{}: `{}` matches no kernel; compare its name, `arch` and `variant` with `regguard show` and the policy's `variants`, or remove it",
                self.label,
                entry.line,
                entry.name.text()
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

impl Entry {
    fn covers_variant(&self, variant: &str) -> bool {
        self.variant
            .as_ref()
            .is_none_or(|pattern| pattern.matches(variant))
    }

    fn covers_arch(&self, arch: Option<&str>) -> bool {
        self.arch
            .as_ref()
            .is_none_or(|pattern| pattern.matches(arch.unwrap_or("unknown")))
    }

    fn applies(&self, kernel: &Function, variant: &str) -> bool {
        self.name.matches_row(kernel)
            && self.covers_arch(kernel.arch.as_deref())
            && self.covers_variant(variant)
    }
}

fn levels(rules: Option<BTreeMap<Rule, Level>>, path: &str, lines: &Lines) -> Vec<(Rule, Setting)> {
    let setting = |(rule, level)| {
        (
            rule,
            Setting {
                level,
                line: Some(lines.of(&format!("{path}/{rule}"))),
            },
        )
    };
    let mut levels = Vec::from_iter(rules.into_iter().flatten().map(setting));
    // Later ones win, so this holds unless `removed-kernel` has a level of its own.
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

    fn entry(&self, index: usize, entry: file::Entry) -> Result<Entry> {
        let path = format!("kernels/{index}");
        let at = |key: &str| self.at(&format!("{path}/{key}"));
        let pattern = |key: &str, text: &str| Pattern::new(text).with_context(|| at(key));
        ensure!(
            entry
                .block_size
                .is_none_or(|size| (1..=1024).contains(&size)),
            "{}: `block_size` is the threads in a block, from 1 to 1024",
            at("block_size")
        );
        let budgets = entry.budgets();
        Ok(Entry {
            line: self.lines.of(&path),
            name: pattern("match", &entry.name)?,
            arch: entry.arch.map(|text| pattern("arch", &text)).transpose()?,
            variant: entry
                .variant
                .map(|text| pattern("variant", &text))
                .transpose()?,
            block_size: entry.block_size,
            dynamic_shared: entry.dynamic_shared,
            budgets,
            rules: levels(entry.rules, &format!("{path}/rules"), self.lines),
        })
    }
}
