//! Which build file builds a repository's GPU code, which others it draws in, and which it leaves out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::settings::{mentions, pattern};
use super::system::System;

const GPU_SIGN: &str = r"(?i)cuda|nvcc|\.cu\b|kokkos|amrex";
/// Text for people, and the CUDA libraries that host code links.
const NO_SIGN: &str =
    r"(?im)\bmessage\s*\([^)]*|\b(?:description|keywords)\b.*|cuda(?:toolkit|rt|::)\w*";

pub struct BuildFile<'a> {
    pub system: System,
    pub path: &'a Path,
    /// Its text and that of the files that it includes, without comments.
    pub text: String,
}

impl BuildFile<'_> {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(self.path)
    }

    /// Whether its text speaks of compiling GPU code, or of one of the sources.
    fn has_gpu_sign(&self, sources: &[&PathBuf]) -> bool {
        let text = pattern(NO_SIGN).replace_all(&self.text, "");
        mentions(&text, GPU_SIGN) || names_any(&text, sources)
    }

    fn enters(&self, other: &Self) -> bool {
        let Ok(below) = other.folder().strip_prefix(self.folder()) else {
            return false;
        };
        if self.system.is_python() {
            return !other.system.is_python() && below.components().count() <= 1;
        }
        let (by_name, unnamed) = self.system.descents();
        let is_named = |folder: &std::ffi::OsStr| {
            let name = regex::escape(&folder.to_string_lossy());
            mentions(&self.text, &format!(r"(?:^|[^\w.-]){name}(?:$|[^\w.-])"))
        };
        other.system == self.system
            && mentions(&self.text, by_name)
            && (below.iter().all(is_named) || mentions(&self.text, unnamed))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"._-+%*".contains(c));
    parts.filter(|word| !word.is_empty())
}

/// Whether the text names one of the sources, or all files of its kind.
fn names_any(text: &str, sources: &[&PathBuf]) -> bool {
    let words = BTreeSet::from_iter(words(text).map(|word| word.trim_start_matches(['%', '*'])));
    sources.iter().any(|source| {
        let [stem, kind] = [source.file_stem(), source.extension()]
            .map(|part| part.unwrap_or_default().to_string_lossy());
        words.contains(&*format!("{stem}.{kind}")) || words.contains(&*format!(".{kind}"))
    })
}

pub struct Build<'a> {
    pub top: &'a BuildFile<'a>,
    /// The text of the top file and of those that it enters on the way to GPU code.
    pub whole_text: String,
    /// The outermost of the other build files that seem to build GPU code.
    pub left_out: Vec<&'a Path>,
}

/// The build files that have a GPU source below them, the outermost first.
pub fn above<'a>(
    files: &'a [PathBuf],
    sources: &[&PathBuf],
    read: &impl Fn(&Path) -> String,
) -> Vec<BuildFile<'a>> {
    let above_sources = BTreeSet::from_iter(sources.iter().flat_map(|file| file.ancestors()));
    let parts = Vec::from_iter(files.iter().filter(|file| is_part(file)));
    let mut found = Vec::from_iter(files.iter().filter_map(|path| {
        let system = System::of(path)?;
        let is_above = above_sources.contains(path.parent()?);
        (is_above && is_plain(path)).then(|| BuildFile {
            system,
            path,
            text: code_of(path, &parts, read),
        })
    }));
    found.sort_by_key(|file| (file.path.components().count(), file.system, file.path));
    found
}

impl<'a> Build<'a> {
    /// The build that starts at `top`, unless its text shows that it has no GPU code. A makefile's does not show that.
    pub fn from(top: &'a BuildFile, all: &'a [BuildFile], sources: &[&PathBuf]) -> Option<Self> {
        let mut others = Vec::from_iter(all.iter().filter(|other| other.path != top.path));
        let (mut entered, mut next) = (vec![top], 0);
        while let Some(&file) = entered.get(next) {
            entered.extend(others.extract_if(.., |other| file.enters(other)));
            next += 1;
        }
        let has_sign = |file: &&BuildFile| file.system == top.system && file.has_gpu_sign(sources);
        (top.system == System::Make || entered.iter().any(has_sign)).then_some(())?;
        let mut left_out: Vec<&BuildFile> = Vec::new();
        for other in others {
            let is_beside = |file: &&BuildFile| file.folder() == other.folder();
            let is_above = |file: &&BuildFile| other.path.starts_with(file.folder());
            if other.has_gpu_sign(sources)
                && !entered.iter().any(is_beside)
                && !left_out.iter().any(is_above)
            {
                left_out.push(other);
            }
        }
        Some(Self {
            top,
            left_out: left_out.iter().map(|file| file.path).collect(),
            whole_text: Vec::from_iter(entered.iter().map(|file| &*file.text)).join("\n"),
        })
    }
}

const MESON_OPTIONS: [&str; 2] = ["meson_options.txt", "meson.options"];

/// Whether it is of a kind that build files include.
fn is_part(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let endings = [".cmake", ".mk", ".mak", ".make", ".inc", ".config"];
    endings.iter().any(|end| name.ends_with(end))
        || name.to_lowercase().starts_with("make")
        || MESON_OPTIONS.contains(&&*name)
}

/// A build file's text and that of the parts that it includes, with whole lines and without comments.
fn code_of(file: &Path, parts: &[&PathBuf], read: &impl Fn(&Path) -> String) -> String {
    let code = |file: &Path| {
        let text = pattern(r"\\\n\s*")
            .replace_all(&read(file).replace("\r\n", "\n"), " ")
            .into_owned();
        let lines = text.lines().filter_map(|line| line.split('#').next());
        Vec::from_iter(lines).join("\n")
    };
    let shared_folders =
        |part: &&&PathBuf| part.iter().zip(file).take_while(|(a, b)| a == b).count();
    let included = |name: &str| {
        let module = format!("{name}.cmake");
        let namesakes = parts.iter().filter(|part| {
            part.file_name()
                .is_some_and(|own| own == name || own == &*module)
        });
        let nearest = namesakes
            .max_by_key(|part| (shared_folders(part), std::cmp::Reverse(part.iter().count())));
        nearest.map(|part| format!("\n{}", code(part)))
    };
    // In place, since make's default goal is its first.
    let text = code(file);
    let text =
        pattern(r"(?im)^\s*[-s]?include\b(.*)").replace_all(&text, |found: &regex::Captures| {
            found[0].to_owned() + &String::from_iter(words(&found[1]).filter_map(included))
        });
    let options = MESON_OPTIONS
        .into_iter()
        .filter(|_| file.ends_with("meson.build"));
    text.into_owned() + &String::from_iter(options.filter_map(included))
}

/// Whether a path can stand in a workflow, where `${{` would be evaluated even in quotes.
fn is_plain(path: &Path) -> bool {
    path.to_str()
        .is_some_and(|path| !path.contains(|c: char| c == '$' || c.is_control()))
}
