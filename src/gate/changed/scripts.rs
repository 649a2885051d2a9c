//! A configured build's own scripts, any of which may compile GPU code.

use std::path::Path;

use itertools::Itertools;

use super::side::Side;
use crate::build::database::Line;
use crate::build::includes::without_dots;
use crate::build::survey::{Doubt, shown};
use crate::gpu::file_type::{self, FileType};
use crate::model::Measurement;
use crate::util::files;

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
    let spelled = |side: &Side, line: &Line| side.spell(&format!("{line:?}"));
    let old = Vec::from_iter(parent.scripts.iter().map(|line| spelled(parent, line)));
    if let Some(new) = head
        .scripts
        .iter()
        .find(|line| !old.contains(&spelled(head, line)))
    {
        return doubt(new, "which is new, and may compile anything");
    }
    let is_stray = |path: &Path| {
        FileType::of(path).is_some_and(FileType::is_device_source)
            && !file_type::is_probe(path)
            && !head.has_read(path)
    };
    let strays = Vec::from_iter(files::unignored(head.root).filter(|path| is_stray(path)));
    for path in changed
        .iter()
        .map(|name| head.root.join(name))
        .filter(|path| !head.has_read(path) && !strays.is_empty())
    {
        let names_it = |(words, dir): &&Line| {
            let mut named = words
                .iter()
                .map(|word| without_dots(&dir.join(word)))
                .chain([dir.clone()]);
            strays.contains(&path)
                || named.any(|named| path.starts_with(&named) && !head.root.starts_with(&named))
        };
        if let Some(script) = head.scripts.iter().find(names_it) {
            let stray = strays
                .iter()
                .find(|stray| **stray == path)
                .unwrap_or(&strays[0]);
            return doubt(
                script,
                &format!("which may now compile {}", head.scanner.label(stray)),
            );
        }
    }
    Ok(())
}
