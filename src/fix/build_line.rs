//! A flag as the line to paste into a CMake file, where that line is certain to work.
//!
//! A Makefile has none: no variable is sure to reach one compile and no other.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;

use crate::replay::Unit;

/// The lines that cap these units, if each has one.
pub fn for_all(units: &[&Unit], cap: u32) -> Option<String> {
    let lines: Option<BTreeSet<String>> = units.iter().map(|unit| for_unit(unit, cap)).collect();
    Some(Vec::from_iter(lines?).join("\n"))
}

fn for_unit(unit: &Unit, cap: u32) -> Option<String> {
    let output = unit.arguments.output.as_ref()?.replace('\\', "/");
    let (target, object) = output.split_once("CMakeFiles/")?.1.split_once(".dir/")?;
    let read = |dir: &Path| std::fs::read_to_string(dir.join("CMakeCache.txt")).ok();
    let (build, cache) = unit
        .compile
        .dir
        .ancestors()
        .find_map(|dir| Some((dir, read(dir)?)))?;
    let entry = |name: &str| {
        cache
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(":INTERNAL="))
    };
    let version = |part: &str| {
        entry(&format!("CMAKE_CACHE_{part}_VERSION"))?
            .parse::<u32>()
            .ok()
    };
    // FindCUDA runs the compiler itself, and a cap that is there already may come later.
    let is_heeded = !object.contains("_generated_") && !unit.arguments.capped;
    (is_heeded && (version("MAJOR")?, version("MINOR")?) >= (3, 18)).then_some(())?;

    // CMake knows a file by the path that it gives the compiler.
    let name = unit.source.file_name()?;
    let is_it = |word: &&String| Path::new(word).file_name() == Some(name);
    let source = match object.starts_with("Unity/") {
        true => sole_include(&std::fs::read_to_string(&unit.source).ok()?)?,
        false => unit.compile.words.iter().find(is_it)?.clone(),
    };
    let home = entry("CMAKE_HOME_DIRECTORY")?;
    let (real, build) = (
        Path::new(&source).canonicalize().ok()?,
        build.canonicalize().ok()?,
    );
    let is_generated = real.starts_with(&build) && Path::new(home).canonicalize().ok()? != build;
    let path = source
        .strip_prefix(home)?
        .strip_prefix('/')
        .filter(|_| !is_generated)?;
    Some(cmake_line(
        path,
        target,
        &unit.compile.family.cap_flags(cap),
    ))
}

/// A file with options of its own leaves a unity build, which changes nothing if it was alone there.
fn sole_include(unity: &str) -> Option<String> {
    let included = |line| str::strip_prefix(line, "#include \"")?.strip_suffix('"');
    let sole = unity.lines().filter_map(included).exactly_one();
    sole.ok().map(str::to_owned)
}

/// Works anywhere after the target is defined.
fn cmake_line(path: &str, target: &str, flags: &[String]) -> String {
    let escaped: String = path
        .chars()
        .flat_map(|c| "\\\"$;".contains(c).then_some('\\').into_iter().chain([c]))
        .collect();
    format!(
        "set_property(SOURCE \"${{CMAKE_SOURCE_DIR}}/{escaped}\" TARGET_DIRECTORY {target} \
         APPEND PROPERTY COMPILE_OPTIONS {})",
        flags.join(" ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text_in_cmake() {
        let line = cmake_line("a \"${b}.cu", "app", &["-x".into()]);
        assert!(line.contains(r#""${CMAKE_SOURCE_DIR}/a \"\${b}.cu" TARGET_DIRECTORY app"#));
    }
}
