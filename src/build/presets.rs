//! A CMake preset gives the build variables that no compile database shows.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use super::environment::is_for_compilers;
use super::kind::Doubt;
use super::tools::ToolRun;
use crate::util::files;

const MOST_BYTES: usize = 8 << 20;

/// The files of presets that a program may have used, if it is CMake.
pub(super) fn files_of(run: &ToolRun) -> Vec<PathBuf> {
    // One may be a shell's whole line.
    let words = Vec::from_iter(
        run.command
            .iter()
            .flat_map(|word| word.split([' ', ';']).chain([&**word])),
    );
    let has_preset = words.iter().any(|word| word.starts_with("--preset"));
    let named = words
        .iter()
        .map(|word| run.dir.join(word.trim_start_matches("-S")));
    let homes = named.chain([run.dir.clone()]).filter(|_| has_preset);
    let paths = homes.flat_map(|home| {
        ["CMakePresets.json", "CMakeUserPresets.json"].map(|name| home.join(name))
    });
    paths.filter(|path| path.is_file()).collect()
}

/// Doubts these files, if they or their includes set a variable that compilers read.
pub fn refuse(paths: &[PathBuf]) -> Result<(), Doubt> {
    let (mut unread, mut seen) = (paths.to_vec(), HashSet::new());
    while let Some(file) = unread.pop() {
        let text = files::read_text(&file, MOST_BYTES).ok().flatten();
        let json: Value = text
            .and_then(|text| serde_json::from_str(&text).ok())
            .ok_or_else(|| format!("the presets in {} cannot be read", file.display()))?;
        let list = |key| json[key].as_array().into_iter().flatten();
        let included = list("include")
            .filter_map(Value::as_str)
            .map(|name| files::real(&file.with_file_name(name)));
        unread.extend(included.filter(|path| seen.insert(path.clone())));
        let presets = list("configurePresets").chain(list("buildPresets"));
        let mut names = presets
            .filter_map(|preset| preset["environment"].as_object())
            .flat_map(|variables| variables.keys());
        if let Some(name) = names.find(|name| is_for_compilers(name)) {
            return Err(format!("a preset sets {name}, which compilers read"));
        }
    }
    Ok(())
}
