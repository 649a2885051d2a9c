//! Which of a run's sources each row is from.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::built;
use crate::model::{Function, MadeFrom, Measurement, Text, Unit};
use crate::util::files::from_root;

/// The real paths of the binaries' sources, where they can be told.
pub type Found<'a> = HashMap<&'a MadeFrom, PathBuf>;

/// Looks in the tree only if the compiles that were seen do not account for every name.
pub fn find<'a>(
    all: &'a BTreeSet<MadeFrom>,
    compiled: &BTreeSet<PathBuf>,
    root: &Path,
) -> Found<'a> {
    let mut wanted: HashMap<&str, usize> = HashMap::new();
    for one in all {
        let name = match one {
            MadeFrom::Name { name, .. } => name,
            MadeFrom::Path(path) => stem(Path::new(&**path)),
        };
        *wanted.entry(name).or_default() += 1;
    }
    let by_name = |paths: &mut dyn Iterator<Item = PathBuf>| {
        let mut by_name: HashMap<&str, Vec<PathBuf>> = HashMap::new();
        for path in paths {
            for (name, _) in
                built::listed_names(&path).filter_map(|name| wanted.get_key_value(name))
            {
                by_name.entry(name).or_default().push(path.clone());
            }
        }
        by_name
    };
    let mut candidates = by_name(&mut compiled.iter().cloned());
    let is_open = |one: &MadeFrom| matches!(one, MadeFrom::Name { name, .. } if candidates.get(&**name).map_or(0, Vec::len) < wanted[&**name]);
    if all.iter().any(is_open) {
        candidates = by_name(&mut built::sources_below(root));
    }
    let mut found = Found::new();
    let mut open = Vec::new();
    let real = |one, path: &Path| Some((one, path.canonicalize().ok()?));
    for one in all {
        match one {
            MadeFrom::Path(path) => found.extend(real(one, Path::new(&**path))),
            MadeFrom::Name { name, binary } => {
                let namesakes = candidates.get(&**name).map_or(&[][..], Vec::as_slice);
                match fittest(binary, namesakes, root) {
                    best if best.len() == 1 => found.extend(real(one, best[0])),
                    best => open.push((one, binary, best)),
                }
            }
        }
    }
    let taken: HashSet<PathBuf> = found.values().cloned().collect();
    for (one, binary, mut best) in open {
        let namesakes = Vec::from_iter(best.iter().copied().filter(|path| taken.contains(*path)));
        // A plain `k.o` mirrors the root, or a folder that holds another object's source.
        best.retain(|path| {
            let is_above =
                |folder| folder == root || namesakes.iter().any(|other| other.starts_with(folder));
            !taken.contains(*path)
                && path.parent().is_some_and(is_above)
                && binary.ends_with(".o")
                && folders_repeated(binary, path, root).is_some()
        });
        if let [only] = best[..] {
            found.extend(real(one, only));
        }
    }
    found
}

/// `paths` are all that the run covered, and the measurement lists some of them.
pub fn place(measurement: &mut Measurement, paths: &BTreeSet<PathBuf>, found: &Found, root: &Path) {
    let sources: HashSet<Text> = measurement.sources().into_iter().cloned().collect();
    let listed = |path: &Path| sources.get(&*from_root(root, path)?).cloned();
    let files: HashMap<&MadeFrom, Text> = (found.iter())
        .filter_map(|(&one, path)| Some((one, listed(path)?)))
        .collect();
    // For each name, its files. One that is not listed is `None`.
    let mut by_name: HashMap<&str, Vec<Option<Text>>> = HashMap::new();
    for path in paths {
        for name in BTreeSet::from_iter(built::listed_names(path).chain([stem(path)])) {
            by_name.entry(name).or_default().push(listed(path));
        }
    }
    let are_all_listed = by_name.values().flatten().all(Option::is_some);
    let files_of = |row: &mut Function| {
        if !row.made_from.is_empty() {
            let own: Option<BTreeSet<Text>> = row
                .made_from
                .iter()
                .map(|one| files.get(one).cloned())
                .collect();
            row.source_listed = own.is_some();
            own.unwrap_or_default()
        } else if let Some(source) = row.source.as_deref() {
            let own = by_name.get(source).or(by_name.get(stem(source.as_ref())));
            row.source_listed = own.is_some_and(|own| own.iter().all(Option::is_some));
            let file = own.and_then(|own| spelled(source, own));
            file.filter(|_| row.copies == 1).into_iter().collect()
        } else {
            row.source_listed = are_all_listed;
            BTreeSet::new()
        }
    };
    for rows in [&mut measurement.kernels, &mut measurement.functions] {
        for mut row in std::mem::take(rows) {
            let files = files_of(&mut row);
            row.split_into(files.iter().map(|file| Unit::of(file)), rows);
        }
    }
    place_functions(measurement);
}

/// Of the files with its name, the one that a build spelled so.
fn spelled(source: &str, files: &[Option<Text>]) -> Option<Text> {
    let fits = |file: &&Text| files.len() == 1 || Path::new(source).ends_with(&***file);
    let fitting = files.iter().flatten().filter(fits);
    fitting.max_by_key(|file| file.len()).cloned()
}

/// One command may compile several files. A device function is then from those of the kernels that
/// it was reported with.
fn place_functions(measurement: &mut Measurement) {
    let mut units: HashMap<_, Vec<_>> = HashMap::new();
    for row in (measurement.kernels.iter()).filter(|_| !measurement.functions.is_empty()) {
        (units
            .entry((row.symbol.clone(), row.arch.clone()))
            .or_default())
        .push(row.unit.clone());
    }
    for row in std::mem::take(&mut measurement.functions) {
        let of = |kernel: &Text| {
            units
                .get(&(Some(kernel.clone()), row.arch.clone()))
                .cloned()
        };
        let own: Option<BTreeSet<_>> = match row.source.is_none() && row.made_from.is_empty() {
            true => (row.printed_after.iter())
                .flat_map(|kernel| of(kernel).unwrap_or(vec![None]))
                .collect(),
            false => Some(row.unit.iter().cloned().collect()),
        };
        row.split_into(own.unwrap_or_default(), &mut measurement.functions);
    }
}

/// Of sources with one name, those that the binary's path says most of. Folders just before the name
/// count first, as in `x/k.cu.o` or `x_k.o`, then those anywhere, as in `x/Release/k.o`. Being shallower
/// is no evidence, and a wrong guess would remove the rows of another file.
fn fittest<'a>(binary: &str, namesakes: &'a [PathBuf], root: &Path) -> Vec<&'a PathBuf> {
    let own = Path::new(binary);
    let own = own.strip_prefix(root).unwrap_or(own);
    let score = |path: &PathBuf| {
        let repeated = folders_repeated(binary, path, root);
        let folders = path.strip_prefix(root).ok().and_then(Path::parent);
        let named =
            (folders.into_iter().flatten()).filter(|folder| own.iter().any(|own| own == *folder));
        let is_cuda = path.extension() == Some("cu".as_ref());
        (repeated.is_some(), is_cuda, repeated, named.count())
    };
    let scored = Vec::from_iter(namesakes.iter().map(|path| (score(path), path)));
    let best = scored.iter().map(|(score, _)| *score).max();
    let fits = |(score, path)| (Some(score) == best).then_some(path);
    scored.into_iter().filter_map(fits).collect()
}

/// How many words of the source's folders stand just before its name in the binary's path. `None`
/// if the binary is not named after it.
fn folders_repeated(binary: &str, source: &Path, root: &Path) -> Option<usize> {
    let source = source.strip_prefix(root).ok()?;
    let binary = binary.split(['/', '\\']);
    // CMake puts the target's name between the folders.
    let parts = binary.filter(|part| *part != "CMakeFiles" && !part.ends_with(".dir"));
    let mut own = Vec::from_iter(parts.flat_map(words));
    let extensions = ["o", "obj", source.extension()?.to_str()?];
    let mut name = Vec::from_iter(words(stem(source)));
    // A name such as `proj_o` ends as an extension does.
    for words in [&mut own, &mut name] {
        while words.pop_if(|word| extensions.contains(word)).is_some() {}
    }
    let before = own.strip_suffix(&name[..])?.iter().rev();
    let folders = words(source.parent()?.to_str()?).rev();
    Some(before.zip(folders).take_while(|(a, b)| **a == *b).count())
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let all = text.split(['/', '\\', '_', '-', '.']);
    all.filter(|word| !word.is_empty())
}

fn stem(path: &Path) -> &str {
    path.file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each object, which of the sources it is taken to be from. "" for none.
    fn placed(sources: &str, objects: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for path in sources.split(' ').map(|source| root.join(source)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let named = |object: &&str| MadeFrom::Name {
            name: stem(sources.split(' ').next().unwrap().as_ref()).into(),
            binary: (*object).into(),
        };
        let all = objects.iter().map(named).collect();
        let found = find(&all, &BTreeSet::new(), &root);
        let file = |object| from_root(&root, found.get(&named(object))?);
        Vec::from_iter(objects.iter().map(|one| file(one).unwrap_or_default()))
    }

    #[test]
    fn an_objects_path_names_its_source() {
        for (sources, objects) in [
            (
                "src/k.cu src/fast/k.cu",
                [
                    "b/src/CMakeFiles/fast.dir/k.cu.o",
                    "b/src/CMakeFiles/fast.dir/fast/k.cu.o",
                ],
            ),
            (
                "src/k.cu src/flash_attn/k.cu",
                ["b/src_k.cu.o", "b/src_flash_attn_k.cu.o"],
            ),
            ("src/k.cu src/x/k.cu", ["obj/k.o", "obj/x/k.o"]),
            ("x/k.cu y/k.cu", ["x_k.o", "y/k.o"]),
            ("k.cu x/k.cu examples/k.cu", ["b/k.o", "b/x/k.o"]),
            ("x/k_o.cu y/k_o.cu", ["b/x/k_o.cu.o", "b/y/k_o.o"]),
            (
                "x/k.cu y/k.cu k.cu",
                ["x/obj/k.o", "b/y/CMakeFiles/t.dir/Release/k.cu.o"],
            ),
            ("x/k.cu y/k.cu k.cu", ["x/libx_a-k.o", "y/liby.so"]),
            (
                "s/k.cu s/x/k.cu k.cu",
                ["b/s/Release/k.o", "b/s/x/Release/k.o"],
            ),
            ("x/k.cpp y/k.cu", ["x/k.cpp.o", "x/k.o"]),
            ("x/k.cu y/k.cu x/k.cpp", ["x/k.o", "y/k.o"]),
        ] {
            assert_eq!(
                placed(sources, &objects),
                Vec::from_iter(sources.split(' ').take(2))
            );
        }
        assert_eq!(placed("src/k.cu src/k.cpp", &["other.o"]), ["src/k.cu"]);
    }

    #[test]
    fn a_path_that_fits_several_sources_or_none_names_none() {
        for (sources, object) in [
            ("src/k.cu src/legacy/k.cu", "b/old.o"),
            ("src/k.cu src/legacy/k.cu", "b/k.o"),
            ("k.cu sub/k.cu", "b/k2.o"),
            ("src/gpu/k.cu examples/k.cu", "b/k.o"),
            ("k.cu sub/k.cu", "libk.a"),
        ] {
            assert_eq!(placed(sources, &[object]), [""], "{object} of {sources}");
        }
        let twice = placed("src/k.cu examples/k.cu", &["b/src/k.o", "b/test/k.o"]);
        assert_eq!(twice, ["src/k.cu", ""]);
    }
}
