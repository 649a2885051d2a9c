//! Reads the commands that make or ninja prints.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use regex::{Captures, regex};

use super::database::Line;
use crate::gpu::file_type;
use crate::gpu::product::Product;
use crate::util::{files, shell};

/// Whether make says here where it is, or why it runs a recipe.
fn is_of_make(line: &str) -> bool {
    regex!(r"^(?:\S*make(?:\[\d+\])?: |\s*(?:Successfully remade target|File|Prerequisite|No need to remake target) (?:file )?'|.*:(?:\d+:)? (?:update )?target '.*' (?:due to|does not exist))").is_match(line)
}

/// The files that a command may write, spelled as a step's output is.
pub(super) fn outputs((words, dir): &Line) -> Vec<PathBuf> {
    let words = Vec::from_iter(words.iter().filter_map(|word| word.to_str()));
    if words.first() == Some(&">") {
        return Vec::new();
    }
    let named = words
        .windows(2)
        .rfind(|pair| matches!(pair[0], "-o" | "--output-file"));
    let sources = Vec::from_iter(
        words
            .iter()
            .filter(|word| file_type::is_source(word))
            .map(PathBuf::from),
    );
    let product = Product(&words);
    let is_writer = (named.is_some() || !sources.is_empty()) && !product.stops_before_ptxas();
    let outputs = product
        .outputs(named.map(|pair| pair[1]), &sources)
        .into_iter();
    outputs
        .filter(|_| is_writer)
        .map(|path| files::real_but_last(&dir.join(path)))
        .collect()
}

/// The commands and the targets in what make or ninja printed.
pub fn dry_run(printed: &str, here: &Path) -> Vec<Line> {
    let (mut folders, mut lines) = (vec![here.to_owned()], Vec::<Line>::new());
    for line in printed.replace("\\\n", " ").lines() {
        if let Some(found) = regex!(r"^\S*: (Entering|Working) directory '(.*)").captures(line) {
            let folder = &found[2];
            folders.truncate(
                folders
                    .len()
                    .saturating_sub((&found[1] == "Working").into()),
            );
            folders.push(folder.trim_end_matches('\'').into());
            // make says so only when it prints its first command, which is after it names that target.
            if let Some((_, dir)) = lines
                .last_mut()
                .filter(|(words, _)| words.starts_with(&["-o".into()]))
            {
                *dir = folders[folders.len() - 1].clone();
            }
        } else if line.contains(": Leaving directory '") {
            folders.pop();
        }
        let mut dir = folders.last().map_or(here, PathBuf::as_path).to_owned();
        let of_make = line.trim_start().strip_prefix("Must remake target '");
        let of_ninja = line
            .strip_prefix("\"0x")
            .and_then(|node| node.split_once("[label=\""));
        let target = (of_make.and_then(|rest| rest.strip_suffix("'.")))
            .or(of_ninja.and_then(|(_, rest)| rest.strip_suffix("\"]")));
        if let Some(target) = target {
            lines.push((vec!["-o".into(), target.into()], dir));
            continue;
        } else if is_of_make(line) {
            continue;
        }
        let mut outer = Vec::new();
        let split = |command| {
            let apart = |found: &Captures| {
                if found.get(1).is_some() {
                    format!(" {}", &found[0])
                } else {
                    found[0].to_owned()
                }
            };
            shlex::split(
                &regex!(r#"'[^']*'|"(?:\\.|[^"\\])*"|\\.|((?:\s[12&])?>+)"#)
                    .replace_all(command, apart),
            )
        };
        for words in shell::commands(line).into_iter().filter_map(split) {
            let is_redirection =
                |word: &String| word.trim_start_matches(['1', '2', '&']).starts_with('>');
            match &words[..] {
                [] => {}
                // The target before is not made here after all.
                [_, mark] if mark == "no-rule" => {
                    drop(lines.pop_if(|(words, _)| words.starts_with(&["-o".into()])))
                }
                [cd, folder] if cd == "cd" => dir.push(folder),
                [open] if open == "(" => outer.push(dir.clone()),
                [close] if close == ")" => dir = outer.pop().unwrap_or(dir),
                _ => {
                    // A file that is written gets a line of its own.
                    let (command, written) = words
                        .split_at(words.iter().position(is_redirection).unwrap_or(words.len()));
                    let written = written
                        .iter()
                        .map(|word| word.rsplit('>').next().unwrap_or(word));
                    lines.push((command.iter().map(OsString::from).collect(), dir.clone()));
                    lines.extend(
                        written
                            .filter(|file| !file.is_empty())
                            .map(|file| (vec![">".into(), file.into()], dir.clone())),
                    );
                }
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dry_run_is_followed_through_its_folders() {
        let printed = "Must remake target 'k.o'.\nmake[1]: Entering directory '/p/gpu'\ncd src && nvcc -c \\\n 'a b.cu'\n\
                       make[1]: Leaving directory '/p/gpu'\nnvcc c.cu 2> log || true\n";
        let mut lines = dry_run(printed, "/p".as_ref());
        lines.retain(|(words, _)| {
            words
                .first()
                .is_some_and(|first| first == "nvcc" || first == "-o")
        });
        let line = |words: &[&str], dir: &str| {
            (
                Vec::from_iter(words.iter().map(OsString::from)),
                PathBuf::from(dir),
            )
        };
        assert_eq!(
            lines,
            [
                line(&["-o", "k.o"], "/p/gpu"),
                line(&["nvcc", "-c", "a b.cu"], "/p/gpu/src"),
                line(&["nvcc", "c.cu"], "/p")
            ]
        );
    }
}
