//! One tree's sources, each with all that its compiles depend on, spelled the same in any checkout.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;
use rayon::prelude::*;
use regex::bytes::regex;
use xxhash_rust::xxh3::xxh3_64;

use super::job::{Job, Places};
use crate::build::Compile;
use crate::build::inputs::{self, Scanner};
use crate::build::survey::{Doubt, Survey};
use crate::gpu::file_type::FileType;
use crate::measure::units::Namer;
use crate::model::Text;
use crate::util::environment::Environment;

pub struct Side<'a> {
    pub root: &'a Path,
    /// By the name that a baseline has for each.
    pub sources: BTreeMap<Text, Source>,
    script: Option<String>,
    pub read_at: SystemTime,
    /// The commands that take objects.
    pub links: BTreeSet<String>,
    pub scanner: Scanner<'a>,
    places: Places,
    files: HashMap<PathBuf, Arc<File>>,
    made: HashSet<PathBuf>,
}

#[derive(Default)]
pub struct Source {
    pub jobs: Vec<Job>,
    /// Itself, and all that it may include but the toolkit's and the system's headers.
    pub read: BTreeMap<Text, Arc<File>>,
}

pub struct File {
    pub path: PathBuf,
    name: Text,
    pub hash: u64,
    /// It calls what host code launches a kernel with.
    pub launches: bool,
    has_region: bool,
    has_computed_include: bool,
}

impl Source {
    pub fn gpu_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.is_gpu)
    }

    pub fn is_gpu(&self) -> bool {
        self.gpu_jobs().next().is_some()
    }

    /// Whether it may hold a kernel, or a launch.
    pub fn counts(&self) -> bool {
        self.is_gpu() || self.read.values().any(|file| file.launches)
    }
}

impl<'a> Side<'a> {
    /// `own_root` is the user's tree, whose toolkit another checkout may use too.
    pub fn read(survey: Survey, root: &'a Path, own_root: &Path) -> Result<Self, Doubt> {
        let places = Places::new([root, own_root], &survey.folders);
        let gpu = survey.compiles.into_iter().map(|compile| (compile, true));
        let mut last: Option<(Environment, Arc<[String]>)> = None;
        let with_variables = |(compile, is_gpu): (Compile, bool)| {
            last.take_if(|(environment, _)| *environment != compile.environment);
            let (_, variables) = last.get_or_insert_with(|| {
                let read = compile.environment.trimmed();
                let all = read
                    .iter()
                    .map(|(name, value)| format!("{}={}", name.display(), value.display()));
                (compile.environment.clone(), all.sorted().collect())
            });
            (compile, is_gpu, variables.clone())
        };
        let all = Vec::from_iter(
            gpu.chain(survey.host.into_iter().map(|compile| (compile, false)))
                .map(with_variables),
        );
        let jobs: Vec<_> = all
            .into_par_iter()
            .flat_map_iter(|(compile, is_gpu, variables)| {
                Job::all_of(compile, is_gpu, &variables, &places)
            })
            .collect();
        let mut side = Self {
            root,
            sources: BTreeMap::new(),
            script: survey.script,
            read_at: SystemTime::now(),
            links: survey.links.iter().map(|link| places.spell(link)).collect(),
            scanner: Scanner::new(root),
            places,
            files: HashMap::new(),
            made: survey.made,
        };
        side.scanner.includes.expect(side.made.iter().cloned());
        let namer = Namer::new(Some(root), jobs.iter().map(|job| &job.source));
        let mut shadows = HashMap::new();
        for job in jobs {
            let name = namer.unit(&job.source, None).map_or_else(
                || side.spell(&job.source.to_string_lossy()).into(),
                |unit| unit.stored_source(),
            );
            let folders = &job.include_folders;
            let mut first = vec![job.source.clone()];
            for folder in folders {
                let found = shadows
                    .entry((folder.clone(), job.compile.compiler.clone()))
                    .or_insert_with(|| inputs::shadowing(folder, &job.compile));
                first.extend(found.iter().cloned());
            }
            // A library's header may include the one that a macro names.
            let values = job
                .words
                .iter()
                .filter_map(|word| word.strip_prefix("-D")?.split_once('='));
            let headers = values
                .map(|(_, value)| value.trim_matches(['"', '\\', '<', '>']))
                .filter(|value| FileType::of(value).is_some());
            for header in headers {
                first.extend(side.scanner.includes.find(
                    header,
                    &Vec::from_iter(folders.iter().map(PathBuf::as_path).chain([root])),
                ));
            }
            let read = side.scanner.closure(Some(&job.compile), first.into_iter());
            side.add(&name, read.into_keys()).jobs.push(job);
        }
        side.sources
            .iter()
            .try_for_each(|(name, source)| side.check(name, source))?;
        Ok(side)
    }

    pub fn spell(&self, text: &str) -> String {
        self.places.spell(text)
    }

    fn add(&mut self, name: &Text, paths: impl Iterator<Item = PathBuf>) -> &mut Source {
        let files = Vec::from_iter(paths.map(|path| self.file(path)));
        let source = self.sources.entry(name.clone()).or_default();
        source
            .read
            .extend(files.into_iter().map(|file| (file.name.clone(), file)));
        source
    }

    fn file(&mut self, path: PathBuf) -> Arc<File> {
        if let Some(file) = self.files.get(&path) {
            return file.clone();
        }
        let text = std::fs::read(&path).unwrap_or_default();
        let scanned = self.scanner.includes.scan(&path);
        // A configure may write its folders into a header.
        let has_place = self
            .places
            .folders()
            .any(|folder| memchr::memmem::find(&text, folder.as_bytes()).is_some());
        let name = self.spell(&path.to_string_lossy());
        let file = Arc::new(File {
            name: name.strip_prefix("./").unwrap_or(&name).into(),
            hash: if has_place {
                xxh3_64(self.spell(&String::from_utf8_lossy(&text)).as_bytes())
            } else {
                scanned.hash
            },
            launches: regex!(r"(?:cuda|hip)(?:Launch|FuncSetAttribute|GraphAddKernelNode)")
                .is_match(&text),
            has_region: regex!(r"(?i-u)\bomp\s+target\b").is_match(&text),
            has_computed_include: scanned.has_computed_include,
            path: path.clone(),
        });
        self.files.insert(path, file.clone());
        file
    }

    fn check(&self, name: &str, source: &Source) -> Result<(), Doubt> {
        let is_generated = |file: &&Arc<File>| self.made.contains(&file.path);
        if let Some(file) = source
            .read
            .values()
            .find(is_generated)
            .filter(|_| source.counts())
        {
            return Err(format!("{} is generated during the build", file.name));
        }
        let has_region = source.read.values().any(|file| file.has_region);
        for job in &source.jobs {
            let has = |word: &str| job.words.iter().any(|own| own == word);
            if job.is_gpu && !job.source.is_file() {
                return Err(format!("{name} is not there before the build"));
            } else if !job.is_gpu && has_region && has("-fopenmp") && !has("-foffload=disable") {
                return Err(format!(
                    "the target regions of {name} are compiled when the build links"
                ));
            } else if let Some(script) = source.counts().then(|| job.compile.script()).flatten() {
                return Err(format!(
                    "{name} is compiled by the script {}",
                    script.display()
                ));
            }
        }
        Ok(())
    }

    pub fn refuse_script(&self) -> Result<(), Doubt> {
        let doubt = |script| {
            Err(format!(
                "the build runs `{script}`, which may generate or compile anything"
            ))
        };
        self.script.as_ref().map_or(Ok(()), doubt)
    }

    /// Asks the compiler what the sources include, where their text cannot show all of it.
    pub fn ask_compiler(&mut self) -> Result<(), Doubt> {
        let is_open = |source: &Source| source.read.values().any(|file| file.has_computed_include);
        let open = self
            .sources
            .iter()
            .filter(|(_, source)| source.is_gpu() && is_open(source));
        let jobs = Vec::from_iter(
            open.flat_map(|(name, source)| source.gpu_jobs().map(move |job| (name.clone(), job))),
        );
        let list = |(name, job): &(Text, &Job)| {
            (
                name.clone(),
                inputs::dependencies(&job.compile, std::slice::from_ref(&job.source)),
            )
        };
        let listed: Vec<_> = jobs.par_iter().with_max_len(1).map(list).collect();
        for (name, paths) in listed {
            let paths = paths.ok_or_else(|| format!("the compiler cannot list what {name} includes, so the build may generate some of that"))?;
            let home = self.sources[&name]
                .gpu_jobs()
                .find_map(|job| inputs::toolkit_of(&job.compile))
                .filter(|home| !self.root.starts_with(home));
            let is_own = |path: &PathBuf| {
                self.places.folders().any(|folder| path.starts_with(folder))
                    && home.as_ref().is_none_or(|home| !path.starts_with(home))
            };
            let own = Vec::from_iter(paths.into_iter().filter(is_own));
            self.add(&name, own.into_iter());
            self.check(&name, &self.sources[&name])?;
        }
        Ok(())
    }

    pub fn all_read(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    pub fn gpu_sources(&self) -> impl Iterator<Item = (&Text, &Source)> {
        self.sources.iter().filter(|(_, source)| source.is_gpu())
    }
}
