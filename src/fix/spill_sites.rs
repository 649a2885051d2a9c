//! The project's lines on which a finding's function spills.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::replay::{self, Runner, Tweak};
use super::trials;
use crate::model::{Finding, Function, Measurement, Rule, Spill, SpillSite, Text};
use crate::source::Site;
use crate::util::files::from_root;
use crate::util::git::Git;

/// A finding's place in the report, and where its function spills.
pub type Spills = (usize, Arc<[Spill]>);

const LONGEST_EXCERPT: usize = 120;

pub fn is_lacking(finding: &Finding) -> bool {
    let spills = finding
        .after
        .is_some_and(|after| after.figures.spill_bytes() > Some(0));
    finding.rule == Rule::Spills && spills && finding.spill_sites.is_empty()
}

/// The findings that lack their sites, each with its row.
fn lacking<'a>(
    findings: &'a [Finding],
    measurement: &'a Measurement,
) -> Vec<(usize, Option<&'a Function>)> {
    let mut rows: HashMap<_, Vec<&Function>> = HashMap::new();
    let lacking = Vec::from_iter(
        findings
            .iter()
            .enumerate()
            .filter(|(_, finding)| is_lacking(finding)),
    );
    let all = measurement.kernels.iter().chain(&measurement.functions);
    for row in all
        .take_while(|_| !lacking.is_empty())
        .filter(|row| row.figures.spill_bytes() > Some(0))
    {
        rows.entry((&row.name, &row.arch)).or_default().push(row);
    }
    let row_of = |finding: &'a Finding| {
        let (figures, named) = (
            finding.after?.figures,
            rows.get(&(&finding.name, &finding.arch))?,
        );
        named
            .iter()
            .copied()
            .find(|row| row.figures.agrees_with(&figures))
    };
    lacking
        .into_iter()
        .map(|(at, finding)| (at, row_of(finding)))
        .collect()
}

/// From the line tables that the build's own binaries have.
pub fn measured(findings: &[Finding], measurement: &Measurement) -> Vec<Spills> {
    let rows = lacking(findings, measurement).into_iter();
    rows.filter_map(|(at, row)| Some((at, row?.spills.clone()?)))
        .collect()
}

/// From a compile with a line table. `sites` goes with `findings`.
pub fn replayed(
    findings: &[Finding],
    measurement: &Measurement,
    sites: &[Vec<Site>],
    runner: &Runner,
) -> Vec<Spills> {
    let found = replay::parallel_map(&lacking(findings, measurement), |&(at, row)| {
        let finding = &findings[at];
        let unit = trials::holder(finding, row, &sites[at], runner).ok()?;
        runner.units[unit].compile.family.line_table_flag()?;
        let control = runner.compile(unit, &Tweak::Nothing).ok()?;
        let key = replay::key(&finding.name, finding.symbol.as_deref(), &finding.arch);
        let bytes = finding.after?.figures.spills();
        let same = control
            .named(&key)
            .find(|row| row.figures.spills() == bytes)?;
        Some((at, same.spills.clone()?))
    });
    found.into_iter().flatten().collect()
}

pub fn add(root: &Path, findings: &mut [Finding], spills: &[Spills]) {
    let spelled = spills
        .iter()
        .flat_map(|(_, spills)| spills.iter().flat_map(|spill| &spill.lines));
    let files = project_files(root, spelled.map(|(path, _)| path).collect());
    let mut texts: HashMap<String, Vec<String>> = HashMap::new();
    for (at, spills) in spills {
        let finding = &mut findings[*at];
        let own = finding
            .location
            .as_ref()
            .and_then(|location| Some((&*location.path, location.line?)));
        let mut sites = sites(spills, &files, own);
        for site in &mut sites {
            let lines = texts
                .entry(site.path.clone())
                .or_insert_with_key(|path| excerpts(&root.join(path)));
            site.excerpt = lines
                .get(site.line as usize - 1)
                .cloned()
                .unwrap_or_default();
        }
        finding.spill_sites = sites;
    }
}

/// Each spill goes to the innermost line that is the project's, or else to the function's `own`.
fn sites(
    spills: &[Spill],
    files: &HashMap<&Text, String>,
    own: Option<(&str, u32)>,
) -> Vec<SpillSite> {
    let mut bytes: BTreeMap<_, (u32, u32)> = BTreeMap::new();
    for spill in spills {
        let mut lines = spill.lines.iter().filter(|(_, line)| *line > 0);
        if let Some(place) = lines
            .find_map(|(path, line)| Some((&**files.get(path)?, *line)))
            .or(own)
        {
            let (stores, loads) = bytes.entry((place, spill.loop_depth)).or_default();
            (*stores, *loads) = (
                stores.saturating_add(spill.stores),
                loads.saturating_add(spill.loads),
            );
        }
    }
    let mut sites = Vec::from_iter(bytes.into_iter().map(
        |(((path, line), loop_depth), (stores, loads))| SpillSite {
            path: path.to_owned(),
            line,
            loop_depth,
            stores,
            loads,
            excerpt: String::new(),
        },
    ));
    sites.sort_by_key(|site| Reverse((site.loop_depth, site.stores.saturating_add(site.loads))));
    sites
}

/// Those of these files that are the project's, each with its path from the root. What git ignores,
/// such as a toolkit or a fetched library, is not.
fn project_files<'a>(root: &Path, spelled: BTreeSet<&'a Text>) -> HashMap<&'a Text, String> {
    let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
    let inside = |path: &Path| match root.join(path).canonicalize() {
        Ok(real) => from_root(&root, &real),
        // It was built in another folder.
        Err(_) => {
            let mut tails = (1..path.iter().count())
                .map(|skipped| root.join(std::path::PathBuf::from_iter(path.iter().skip(skipped))));
            from_root(
                &root,
                &tails.find(|tail| tail.is_file())?.canonicalize().ok()?,
            )
        }
    };
    let mut files: HashMap<&Text, String> = spelled
        .into_iter()
        .filter_map(|path| Some((path, inside(Path::new(&**path))?)))
        .collect();
    let ignored: HashSet<String> = Git::at(&root).ignored(files.values());
    files.retain(|_, path| !ignored.contains(path));
    files
}

fn excerpts(path: &Path) -> Vec<String> {
    let text = std::fs::read(path).unwrap_or_default();
    let excerpt = |line: &str| {
        Vec::from_iter(line.split_whitespace())
            .join(" ")
            .chars()
            .take(LONGEST_EXCERPT)
            .collect()
    };
    String::from_utf8_lossy(&text)
        .lines()
        .map(excerpt)
        .collect()
}
