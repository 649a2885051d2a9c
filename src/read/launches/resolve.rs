//! Puts the files of one build together, without knowing which were linked with which.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::image::Linkage;
use super::value::hash;
use super::{Asked, FileKind, HostCode, Kernel, KernelLaunches, Launch, Target};
use crate::model::OptIn;

/// The launches of every kernel in a build.
#[derive(Debug)]
pub struct Resolved {
    /// For each file, by device symbol.
    kernels: Vec<HashMap<String, KernelLaunches>>,
    /// What is launched or opted in, and is no kernel of these files. Some may be functions that work out an argument.
    pub launched_imports: BTreeSet<String>,
}

impl Resolved {
    /// The launches of the kernel that a file registers under this name.
    pub fn of(&self, file: usize, device_symbol: &str) -> Option<&KernelLaunches> {
        self.kernels.get(file)?.get(device_symbol)
    }

    /// Those of every file that registers this name.
    pub fn named(&self, device_symbol: &str) -> impl Iterator<Item = &KernelLaunches> {
        self.kernels
            .iter()
            .filter_map(move |file| file.get(device_symbol))
    }
}

impl Kernel {
    fn names(&self) -> impl Iterator<Item = u64> {
        self.export
            .map(|export| export.0)
            .into_iter()
            .chain(self.handle)
    }
}

impl KernelLaunches {
    fn may_need_opt_in(&self) -> bool {
        let is_large = |launch: &Launch| {
            launch
                .dynamic_shared
                .is_none_or(|bytes| bytes > FREE_SHARED)
        };
        !self.opt_in.seen.is_none() || self.launches.iter().any(is_large)
    }
}

/// The bytes that any block may have with no opt-in.
const FREE_SHARED: u32 = 48 << 10;

/// A file, and the index of a kernel in it.
type Place = (usize, usize);

/// Whether a symbol that `from` imports can be one that `to` defines.
fn can_bind(from: &HostCode, to: &HostCode) -> bool {
    from.kind == FileKind::Object && to.kind != FileKind::Program
        || to.kind == FileKind::Library
        || from.kind == FileKind::Library && to.kind == FileKind::Program
}

fn sizes(kernel: &KernelLaunches) -> BTreeSet<(Option<u32>, Option<u32>)> {
    kernel
        .launches
        .iter()
        .map(|launch| (launch.threads, launch.dynamic_shared))
        .collect()
}

struct Build<'a> {
    files: &'a [HostCode],
    /// The kernels that other files can name, by the hash of their host symbol.
    exported: HashMap<u64, Vec<Place>>,
    kernels: Vec<Vec<KernelLaunches>>,
    /// The files with a launch whose kernel is not known.
    untied: BTreeSet<usize>,
    launched_imports: BTreeSet<String>,
}

/// With `has_archive`, some of the objects make a library.
pub fn resolve(files: &[HostCode], has_archive: bool) -> Resolved {
    let mut exported: HashMap<_, Vec<_>> = HashMap::default();
    for (file, code) in files.iter().enumerate() {
        for (index, kernel) in code.kernels.iter().enumerate() {
            for name in kernel.names() {
                exported.entry(name).or_default().push((file, index));
            }
        }
    }
    let complete = !files.iter().any(|code| code.partial);
    let none = |kernel: &Kernel| KernelLaunches {
        launches: Vec::new(),
        complete,
        escapes: kernel.escapes,
        is_exported: kernel.export.is_some(),
        is_cooperative: kernel.is_cooperative,
        opt_in: Asked {
            most: if complete {
                kernel.opt_in.most
            } else {
                u32::MAX
            },
            ..kernel.opt_in
        },
        has_all_bytes: false,
        may_be_handed: false,
        own_opt_in: kernel.opt_in.seen,
    };
    let kernels = files
        .iter()
        .map(|code| code.kernels.iter().map(none).collect())
        .collect();
    let mut build = Build {
        files,
        exported,
        kernels,
        untied: BTreeSet::new(),
        launched_imports: BTreeSet::new(),
    };
    build.give_launches(has_archive || !files.iter().any(|code| code.has_main));
    build.give_opt_ins();
    build.doubt_escaped();
    build.doubt_shared_definitions();
    Resolved {
        kernels: files
            .iter()
            .zip(build.kernels)
            .map(|(code, all)| by_symbol(code, all))
            .collect(),
        launched_imports: build.launched_imports,
    }
}

impl Build<'_> {
    /// The kernels that a file's import could be.
    fn candidates(&self, file: usize, name: u64) -> Vec<Place> {
        let places = self.exported.get(&name).into_iter().flatten().copied();
        places
            .filter(|place| can_bind(&self.files[file], &self.files[place.0]))
            .collect()
    }

    fn give_launches(&mut self, are_objects_library: bool) {
        let files = self.files;
        let imported: HashSet<_> = files.iter().flat_map(|code| &code.imports).collect();
        let all_read = files.iter().all(HostCode::is_readable);
        for (file, code) in files.iter().enumerate() {
            let mut tied = HashSet::default();
            for record in &code.launches {
                let is_unused = |names: &Vec<u64>| !names.iter().any(|n| imported.contains(n));
                let is_library = code.kind == FileKind::Library
                    || code.kind == FileKind::Object && are_objects_library;
                if record.if_imported.as_ref().is_some_and(is_unused)
                    && !(is_library && record.is_in_template)
                {
                    continue;
                }
                let place = match &record.target {
                    Target::Own(index) => (file, *index),
                    Target::Import(name) => {
                        match self.candidates(file, hash(name.as_bytes()))[..] {
                            // An unreadable file could hold the namesake that is meant.
                            [place] if all_read => {
                                tied.insert(place);
                                place
                            }
                            [] => {
                                self.launched_imports.insert(name.clone());
                                continue;
                            }
                            _ => continue,
                        }
                    }
                    Target::Unknown => {
                        self.untied.insert(file);
                        continue;
                    }
                };
                let launch = Launch {
                    file,
                    ..record.launch.clone()
                };
                self.kernels[place.0][place.1].launches.push(launch);
            }
            for (name, _) in &code.opt_ins {
                match self.candidates(file, hash(name.as_bytes()))[..] {
                    [place] if all_read => {
                        self.kernels[place.0][place.1].may_be_handed |= tied.insert(place);
                    }
                    [] => _ = self.launched_imports.insert(name.clone()),
                    _ => {}
                }
            }
            if code.launches_by_pointer {
                self.untied.insert(file);
            }
            // A file that names a kernel for no launch that is tied to it may still launch it.
            for &name in &code.imports {
                for place in self.candidates(file, name) {
                    let kernel = &mut self.kernels[place.0][place.1];
                    kernel.complete &= tied.contains(&place);
                }
            }
        }
    }

    /// Those of other files, and those through a pointer, which may be for any kernel whose address is kept.
    fn give_opt_ins(&mut self) {
        let files = self.files;
        let by_pointer = files
            .iter()
            .map(|code| code.opt_in_by_pointer)
            .max()
            .map_or(Asked::default(), Asked::perhaps);
        let mut asked = Vec::new();
        for (file, code) in files.iter().enumerate() {
            let exposed = (0..code.kernels.len()).filter(|&index| code.kernels[index].is_exposed);
            asked.extend(exposed.map(|index| ((file, index), by_pointer)));
            // The address of an import may be taken only to ask for it by name.
            let taken = code.taken_imports.iter().filter(|name| {
                !code
                    .opt_ins
                    .iter()
                    .any(|one| hash(one.0.as_bytes()) == **name)
            });
            for (name, bytes) in taken.map(|&name| (name, by_pointer)).chain(
                code.opt_ins
                    .iter()
                    .map(|(name, asked)| (hash(name.as_bytes()), *asked)),
            ) {
                asked.extend(
                    self.candidates(file, name)
                        .into_iter()
                        .map(|place| (place, bytes)),
                );
            }
        }
        for ((file, index), bytes) in asked {
            self.kernels[file][index].opt_in.add(bytes);
        }
    }

    /// A launch of an unknown kernel may be of any whose address is in the same process.
    fn doubt_escaped(&mut self) {
        let taken: HashSet<_> = self
            .files
            .iter()
            .flat_map(|code| &code.taken_imports)
            .collect();
        for (file, code) in self.files.iter().enumerate() {
            let near = |&other: &usize| {
                let kinds = [code.kind, self.files[other].kind];
                other == file
                    || kinds.contains(&FileKind::Library)
                    || kinds == [FileKind::Object; 2]
            };
            if self.untied.iter().any(near) {
                for (kernel, found) in code.kernels.iter().zip(&mut self.kernels[file]) {
                    let is_taken = kernel.names().any(|name| taken.contains(&name));
                    found.complete &= !kernel.escapes && !is_taken;
                }
            }
        }
    }

    /// Of a weak kernel's definitions the linker keeps one, and of a library's the loader does. So
    /// each may get the launches of the others, or the files may belong to different programs.
    fn doubt_shared_definitions(&mut self) {
        for places in self.exported.values().filter(|places| places.len() > 1) {
            let replaceable = |&&(file, index): &&Place| {
                let export = self.files[file].kernels[index].export;
                self.files[file].kind != FileKind::Object
                    || export.is_some_and(|e| e.1 == Linkage::Weak)
            };
            let group: Vec<_> = places.iter().filter(replaceable).copied().collect();
            let each = || {
                group
                    .iter()
                    .map(|&(file, index)| &self.kernels[file][index])
            };
            let all: BTreeSet<_> = each().flat_map(sizes).collect();
            let complete = each().all(|kernel| kernel.complete);
            let mut opt_in = Asked::default();
            each().for_each(|kernel| opt_in.add(kernel.opt_in));
            for (file, index) in group {
                let kernel = &mut self.kernels[file][index];
                kernel.opt_in = opt_in;
                kernel.complete = complete && sizes(kernel) == all;
            }
        }
    }
}

/// A linked file can register several kernels under one name, such as the static ones of two
/// sources. Only the sizes that all of them have are sure to be of the one that is asked for.
fn by_symbol(code: &HostCode, all: Vec<KernelLaunches>) -> HashMap<String, KernelLaunches> {
    let mut kernels: HashMap<String, KernelLaunches> = HashMap::default();
    for (kernel, mut found) in code.kernels.iter().zip(all) {
        found.launches.sort();
        found.launches.dedup();
        found.has_all_bytes =
            found.complete && found.launches.iter().all(|l| l.dynamic_shared.is_some());
        let threads = |launch: Option<&Launch>| launch.map(|launch| launch.threads);
        if kernel.is_queried && threads(found.launches.first()) != threads(found.launches.last()) {
            found.launches.clear();
            found.has_all_bytes = false;
        }
        found.complete &= !found.may_be_handed
            && !found.launches.is_empty()
            && found.launches.iter().all(|l| l.threads.is_some());
        if let Some(other) = kernels.get(&kernel.symbol) {
            let theirs = sizes(other);
            found.escapes |= other.escapes;
            // Each copy needs an opt-in of its own, unless it is launched with few bytes or not at all.
            let asking = [&found, other]
                .into_iter()
                .filter(|copy| copy.may_need_opt_in());
            let least = asking
                .map(|copy| (copy.opt_in, copy.own_opt_in))
                .min_by_key(|(asked, _)| (asked.seen, asked.most));
            (found.opt_in, found.own_opt_in) = least.unwrap_or((Asked::ANY, OptIn::None));
            found.has_all_bytes &= other.has_all_bytes && sizes(&found) == theirs;
            found.complete &= other.complete && sizes(&found) == theirs;
            found
                .launches
                .retain(|launch| theirs.contains(&(launch.threads, launch.dynamic_shared)));
        }
        kernels.insert(kernel.symbol.clone(), found);
    }
    kernels
}
