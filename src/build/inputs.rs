//! The files that a step read, and whether they are still the same.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::compile::Compile;
use super::includes::{Includes, without_dots};
use super::step::Step;
use crate::gpu::arguments::Role;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::util::files;
use crate::util::process::ask_within;

pub const SYSTEM_HEADERS: [&str; 2] = ["/usr/include", "/usr/local/include"];
const LISTING_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    /// The project's files, each with a hash of its content.
    pub own: BTreeMap<PathBuf, u64>,
    /// One hash for the headers of other libraries, which may be thousands. The compiler's own are left out.
    pub others: u64,
    /// Those of `own` that only the compiler could name.
    computed: Vec<PathBuf>,
}

/// Finds the inputs of steps as they are now.
pub struct Scanner<'a> {
    root: &'a Path,
    pub includes: Includes,
    /// Whether a file, or a toolkit's headers, have a word.
    mentioned: HashMap<String, HashMap<PathBuf, bool>>,
    toolkits: HashMap<PathBuf, Vec<PathBuf>>,
}

impl<'a> Scanner<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self {
            root,
            includes: Includes::default(),
            mentioned: HashMap::new(),
            toolkits: HashMap::new(),
        }
    }

    /// Asks the compiler where the scan cannot follow.
    pub fn inputs(&mut self, step: &Step) -> Inputs {
        let scanned = self.scan(step, Vec::new());
        let mut own = scanned.own.keys();
        if !own.any(|file| self.includes.scan(file).has_computed_include) {
            return scanned;
        }
        let listed = listed_by_compiler(step).unwrap_or_default().into_iter();
        let unseen =
            listed.filter(|file| self.is_own(step, file) && !scanned.own.contains_key(file));
        self.scan(step, unseen.collect())
    }

    fn is_own(&self, step: &Step, file: &Path) -> bool {
        let dirs = step.compile.iter().map(|compile| &*compile.dir);
        let mut folders = dirs.chain(step.sources.iter().filter_map(|source| source.parent()));
        file.starts_with(self.root)
            || folders.any(|folder| file.starts_with(folder) && !self.root.starts_with(folder))
    }

    /// Every file that a compile may read but the compiler's own, with a hash of its content.
    pub fn read_by(&mut self, compile: &Compile) -> BTreeMap<PathBuf, u64> {
        let sources = compile.files().0.into_iter();
        self.closure(Some(compile), sources.map(|source| without_dots(&source)))
    }

    /// The flags that a baseline stores of a compile. A macro that no file mentions, such as a commit's hash, is left out.
    pub fn device_flags(&mut self, compile: &Compile) -> String {
        let mut options = compile.arguments().device_options();
        let has_macro = options
            .iter()
            .any(|option| option.starts_with("-D") || option.starts_with("-U"));
        let read = Vec::from_iter(
            has_macro
                .then(|| self.read_by(compile).into_keys())
                .into_iter()
                .flatten(),
        );
        options.retain(|option| {
            let name = option.strip_prefix("-D").or(option.strip_prefix("-U"));
            let name = name.and_then(|rest| rest.split(['=', '(']).next());
            name.is_none_or(|name| self.is_in(&read, compile, name))
        });
        options.join(" ")
    }

    /// Whether any file that a compile may read has this word. All of its toolkit's headers count.
    pub fn mentions(&mut self, compile: &Compile, word: &str) -> bool {
        let read = Vec::from_iter(self.read_by(compile).into_keys());
        self.is_in(&read, compile, word)
    }

    /// The same, where the files that it may read are known.
    pub fn is_in(&mut self, read: &[PathBuf], compile: &Compile, word: &str) -> bool {
        let has_word = |file: &Path| {
            let text = std::fs::read(file).unwrap_or_default();
            let is_edge = |at: Option<usize>| {
                at.and_then(|at| text.get(at))
                    .is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
            };
            memchr::memmem::find_iter(&text, word)
                .any(|at| is_edge(at.checked_sub(1)) && is_edge(Some(at + word.len())))
        };
        let search = |place: &PathBuf| {
            let mut walk = ignore::WalkBuilder::new(place);
            let mut files = walk
                .standard_filters(false)
                .follow_links(true)
                .build()
                .flatten();
            files.any(|entry| has_word(entry.path()))
        };
        let known = self.mentioned.entry(word.to_owned()).or_default();
        let mut has = |place: &PathBuf| match known.get(place) {
            Some(&found) => found,
            None => *known.entry(place.clone()).or_insert_with_key(search),
        };
        let is_systems = |folder: &PathBuf| folder.starts_with(SYSTEM_HEADERS[0]);
        let headers = || {
            Vec::from_iter(
                in_toolkit(compile, &["include"])
                    .into_iter()
                    .filter(|folder| !is_systems(folder)),
            )
        };
        read.iter().any(&mut has) || headers().iter().any(has)
    }

    /// The same as [`Self::read_by`], from these files on.
    pub fn closure(
        &mut self,
        compile: Option<&Compile>,
        sources: impl Iterator<Item = PathBuf>,
    ) -> BTreeMap<PathBuf, u64> {
        let arguments = compile.map(Compile::arguments).unwrap_or_default();
        // A toolkit's home may be a whole conda environment, with other libraries elsewhere in it.
        let toolkit = compile.map_or_else(Vec::new, |compile| {
            let known = self.toolkits.entry(compile.compiler.clone());
            known
                .or_insert_with(|| {
                    let is_apart =
                        toolkit_of(compile).is_some_and(|home| !self.root.starts_with(home));
                    if is_apart {
                        in_toolkit(compile, &["include"])
                    } else {
                        Vec::new()
                    }
                })
                .clone()
        });
        let is_system = |path: &Path| {
            toolkit.iter().any(|folder| path.starts_with(folder))
                || path.starts_with(SYSTEM_HEADERS[0])
        };
        let variables = compile.into_iter().flat_map(variable_folders);
        // Fortran's modules are in the working folder.
        let is_fortran = |source: &PathBuf| FileType::of(source).is_some_and(FileType::is_fortran);
        let modules = compile.filter(|_| arguments.sources.iter().any(is_fortran));
        let variables = Vec::from_iter(variables.chain(modules.map(|compile| compile.dir.clone())));
        let folders = arguments
            .paths(Role::IncludeFolder)
            .chain(variables.iter().map(PathBuf::as_path));
        let folders = Vec::from_iter(folders.filter(|folder| !is_system(folder)));
        let sought = arguments.paths(Role::SoughtFile);
        let sought = Vec::from_iter(
            sought.flat_map(|name| self.includes.find(&name.to_string_lossy(), &folders)),
        );
        let first = (arguments.paths(Role::IncludedFile).map(Path::to_owned))
            .chain(sought)
            .chain(sources);
        let found = self.includes.closure(first.collect(), &folders, |_| true);
        let hashed = |file: PathBuf| {
            let hash = self.includes.scan(&file).hash;
            (file, hash)
        };
        found.into_iter().map(hashed).collect()
    }

    fn scan(&mut self, step: &Step, computed: Vec<PathBuf>) -> Inputs {
        let sources = Vec::from_iter(step.sources.iter().map(|source| without_dots(source)));
        let first = sources.iter().chain(&computed).cloned();
        let found = self.closure(step.compile.as_ref(), first);
        let mut inputs = Inputs {
            computed,
            ..Inputs::default()
        };
        let mut others = xxhash_rust::xxh3::Xxh3Default::new();
        for (file, hash) in found {
            match sources.contains(&file) || self.is_own(step, &file) {
                true => drop(inputs.own.insert(file, hash)),
                false => hash.hash(&mut others),
            }
        }
        inputs.others = others.finish();
        inputs
    }

    /// An input of the step that is no longer as it was `then`, for a message.
    pub fn changed(&mut self, step: &Step, then: &Inputs) -> Option<String> {
        let now = self.scan(step, then.computed.clone());
        if now.others != then.others {
            return Some("a header outside the project".to_owned());
        }
        let may_be_asked_for = now
            .own
            .keys()
            .any(|file| self.includes.scan(file).asks_for_files);
        let is_gone = |file: &&PathBuf| !now.own.contains_key(*file) && !file.exists();
        let is_new = |file: &&PathBuf| may_be_asked_for && !then.own.contains_key(*file);
        let edited = now
            .own
            .iter()
            .filter(|(file, hash)| then.own.get(*file) != Some(hash));
        let edited = Vec::from_iter(edited.map(|(file, _)| file));
        let found = (then.own.keys().find(is_gone))
            .or_else(|| edited.iter().copied().find(is_new))
            .or_else(|| first_read(step, &edited))?;
        Some(self.label(found))
    }

    /// For an output that was made outside regguard: an input that is newer.
    pub fn newer_than_output(&mut self, step: &Step, then: &Inputs) -> Option<String> {
        let (now, written) = (
            self.scan(step, then.computed.clone()),
            files::modified(&step.output),
        );
        let newer = Vec::from_iter(
            now.own
                .keys()
                .filter(|file| files::modified(file) > written),
        );
        Some(self.label(first_read(step, &newer)?))
    }

    pub fn label(&self, file: &Path) -> String {
        files::from_root(self.root, file).unwrap_or_else(|| file.display().to_string())
    }
}

pub fn toolkit_of(compile: &Compile) -> Option<PathBuf> {
    Some(
        compile
            .compiler
            .canonicalize()
            .ok()?
            .ancestors()
            .nth(2)?
            .to_owned(),
    )
}

/// These places in a compile's toolkit. conda has some only under `targets`.
pub fn in_toolkit(compile: &Compile, places: &[&str]) -> Vec<PathBuf> {
    let home = toolkit_of(compile);
    let targets = home
        .iter()
        .flat_map(|home| files::entries(home.join("targets")));
    let tops = home.iter().cloned().chain(targets);
    let all = tops.flat_map(|top| places.iter().map(move |place| top.join(place)));
    let all = all.map(|path| files::real(&path));
    Vec::from_iter(BTreeSet::from_iter(all))
}

/// The compiler, and what it makes device code with. Each may be a package of its own.
pub fn tools(compile: &Compile) -> Vec<PathBuf> {
    let places = [
        "bin/nvcc.profile",
        "bin/nvlink",
        "bin/ptxas",
        "nvvm/bin/cicc",
        "nvvm/libdevice/libdevice.10.bc",
    ];
    [vec![compile.compiler.clone()], in_toolkit(compile, &places)].concat()
}

/// The folders in which a compile looks for headers without being told to.
pub fn system_folders(compile: &Compile) -> Vec<PathBuf> {
    [
        SYSTEM_HEADERS.map(PathBuf::from).to_vec(),
        in_toolkit(compile, &["include", "include/cccl"]),
    ]
    .concat()
}

/// Every folder in which a compile looks for headers.
pub fn header_folders(compile: &Compile) -> Vec<PathBuf> {
    let given = compile
        .include_folders()
        .into_iter()
        .chain(variable_folders(compile));
    Vec::from_iter(system_folders(compile).into_iter().chain(given))
}

fn variable_folders(compile: &Compile) -> impl Iterator<Item = PathBuf> {
    let lists = ["CPATH", "CPLUS_INCLUDE_PATH"].map(|name| compile.environment.get(name));
    let folders = lists.into_iter().flatten().flat_map(std::env::split_paths);
    folders.map(|folder| files::real(&compile.dir.join(folder)))
}

/// The first of these that the compile really reads. The scan also finds those behind an `#if` that is off.
fn first_read<'a>(step: &Step, files: &[&'a PathBuf]) -> Option<&'a PathBuf> {
    let first = files.first()?;
    let is_source = |file: &&&PathBuf| {
        step.sources
            .iter()
            .any(|source| without_dots(source) == ***file)
    };
    match files.iter().find(is_source) {
        Some(source) => Some(source),
        None => match listed_by_compiler(step) {
            Some(read) => files
                .iter()
                .copied()
                .find(|file| read.contains(&files::real(file))),
            None => Some(first),
        },
    }
}

fn listed_by_compiler(step: &Step) -> Option<BTreeSet<PathBuf>> {
    dependencies(step.compile.as_ref()?, &step.sources)
}

/// The real paths that `-M` lists.
pub fn dependencies(compile: &Compile, sources: &[PathBuf]) -> Option<BTreeSet<PathBuf>> {
    matches!(
        compile.family,
        Family::Nvcc | Family::Clang | Family::Amdgpu
    )
    .then_some(())?;
    let mut command = compile.command();
    command
        .args(compile.arguments().words(&|_| None))
        .arg("-M")
        .args(sources);
    Some(in_rules(
        &ask_within(&mut command, LISTING_LIMIT)?,
        &compile.dir,
    ))
}

/// The real paths of the files in make's rules.
pub(super) fn in_rules(rules: &str, dir: &Path) -> BTreeSet<PathBuf> {
    let rules = rules.replace("\\ ", "\0");
    let paths = rules
        .split_whitespace()
        .map(|word| dir.join(word.replace('\0', " ")));
    paths
        .filter_map(|path| path.canonicalize().ok())
        .filter(|path| path.is_file())
        .collect()
}

/// The files of an include folder that a toolkit's or the system's header would get in place of one of its own.
pub fn shadowing(folder: &Path, compile: &Compile) -> Vec<PathBuf> {
    let mut system = system_folders(compile);
    if system
        .iter()
        .any(|own| folder.starts_with(files::real(own)))
    {
        return Vec::new();
    }
    system.extend(files::entries("/usr/include/c++".into()));
    system.extend(
        files::entries("/usr/include".into())
            .filter(|path| path.to_string_lossy().contains("-linux-")),
    );
    let (mut found, mut unread) = (
        Vec::new(),
        Vec::from_iter(files::entries(folder.to_owned())),
    );
    while let Some(path) = unread.pop() {
        let name = path.strip_prefix(folder).unwrap_or(&path);
        match system
            .iter()
            .map(|own| own.join(name))
            .find(|own| own.exists())
        {
            Some(own) if own.is_dir() => unread.extend(files::entries(path)),
            Some(_) if path.is_file() => found.push(path),
            _ => {}
        }
    }
    found
}
