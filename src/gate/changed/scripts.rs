//! A configured build's own scripts, any of which may compile GPU code.

use std::path::Path;

use itertools::Itertools;
use regex::regex;

use super::side::Side;
use crate::build::database::Line;
use crate::build::includes::without_dots;
use crate::build::survey::{Doubt, shown};
use crate::gpu::file_type::{self, FileType};
use crate::model::Measurement;

/// Only a whole build's `record` can show that they compile none. `change` is the parent, and the files that differ from it.
pub fn check(
    head: &Side,
    record: Option<&Measurement>,
    change: Option<(&Side, &[String])>,
) -> Result<(), Doubt> {
    let Some(first) = head.scripts.first() else {
        return Ok(());
    };
    let doubt =
        |script: &Line, why: &str| Err(format!("the build runs `{}`, {why}", shown(script)));
    let Some(record) = record.filter(|record| !record.units.is_empty()) else {
        return doubt(first, "and no baseline shows that it compiles no GPU code");
    };
    let (parent, changed) = change.unwrap_or((head, &[]));
    let listed = |name: &str| {
        [head, parent].map(|side| {
            side.sources
                .get(name)
                .map_or(0, |source| source.gpu_jobs().count())
        })
    };
    for (name, count) in record
        .units
        .iter()
        .map(|unit| unit.stored_source())
        .counts()
        .into_iter()
        .sorted()
    {
        if listed(&name).iter().all(|&listed| listed < count)
            && (name.starts_with('*') || head.root.join(&*name).exists())
        {
            return doubt(first, &format!("which may compile {name}"));
        }
    }
    // A commit's hash or the time may be among its words.
    let spelled = |side: &Side, line: &Line| {
        regex!(r"[0-9a-f]{7,}|-dirty|\d\d:\d\d:\d\d")
            .replace_all(&side.spell(&format!("{line:?}")), "")
            .into_owned()
    };
    let old = Vec::from_iter(parent.scripts.iter().map(|line| spelled(parent, line)));
    if let Some(new) = head
        .scripts
        .iter()
        .find(|line| !old.contains(&spelled(head, line)))
    {
        return doubt(
            new,
            "which the parent does not, and which may compile anything",
        );
    }
    let is_stray = |path: &Path| {
        FileType::of(path).is_some_and(FileType::is_device_source)
            && !file_type::is_probe(path)
            && !head.has_read(path)
    };
    for path in changed
        .iter()
        .map(|name| head.root.join(name))
        .filter(|path| !head.has_read(path))
    {
        let names_it = |(words, dir): &&Line| {
            let mut named = words
                .iter()
                .map(|word| without_dots(&dir.join(word)))
                .chain([dir.clone()]);
            is_stray(&path) && path.exists()
                || named.any(|named| path.starts_with(&named) && !head.root.starts_with(&named))
        };
        if let Some(script) = head.scripts.iter().find(names_it) {
            return doubt(
                script,
                &format!(
                    "which may take in {}, and compile anything",
                    head.scanner.label(&path)
                ),
            );
        }
    }
    Ok(())
}
