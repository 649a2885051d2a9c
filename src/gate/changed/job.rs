//! A command as compiles of single sources, spelled the same in any checkout.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use crate::build::Compile;
use crate::build::includes::without_dots;
use crate::gpu::arguments::{Arguments, Role};
use crate::gpu::file_type;
use crate::gpu::product::Product;

/// The folders that differ between checkouts, each with what stands for it.
pub struct Places(Vec<(String, &'static str)>);

impl Places {
    pub fn new(roots: [&Path; 2], build_folders: &[PathBuf]) -> Self {
        let outside = build_folders
            .iter()
            .filter(|folder| !folder.starts_with(roots[0]) && !roots[0].starts_with(folder));
        let all = outside
            .map(|folder| (&**folder, "BUILD"))
            .chain(roots.map(|root| (root, ".")));
        let all = all.map(|(folder, word)| (folder.display().to_string(), word));
        Self(
            all.sorted_by_key(|(folder, _)| Reverse(folder.len()))
                .collect(),
        )
    }

    pub fn spell(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (folder, word)| {
            text.replace(folder, word)
        })
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(folder, _)| &**folder)
    }
}

/// One compile of one source.
pub struct Job {
    pub compile: Arc<Compile>,
    pub source: PathBuf,
    pub output: PathBuf,
    pub is_gpu: bool,
    /// The command and its variables, without files to read or write.
    pub words: Vec<String>,
    pub include_folders: Vec<PathBuf>,
}

impl Job {
    /// nvcc hands the C++ files among its own to the host compiler. `variables` are those that compilers read.
    pub fn all_of(
        compile: Compile,
        is_gpu: bool,
        variables: &[String],
        places: &Places,
    ) -> Vec<Self> {
        let (sources, outputs) = compile.files();
        let named = compile
            .words
            .iter()
            .filter(|word| file_type::is_source(word))
            .map(|word| compile.dir.join(word));
        let others =
            Vec::from_iter(named.filter(|file| {
                !sources.contains(file) && !outputs.contains(file) && file.is_file()
            }));
        // A folder that only one tree has is spelled like any other.
        let arguments = Arguments::parse(compile.family, &compile.all_words(), &|path| {
            Some(without_dots(&compile.dir.join(path))).filter(|_| !path.contains(','))
        });
        let options = arguments
            .words(&|_| None)
            .into_iter()
            .coalesce(|a, b| if a == "-D" { Ok(a + &b) } else { Err((a, b)) });
        let words = variables
            .iter()
            .cloned()
            .chain([compile.program.display().to_string()])
            .chain(options);
        let mut words = Vec::from_iter(words.map(|word| places.spell(&word)));
        words.extend(
            Product(&compile.words)
                .makes_cubin()
                .then(|| "-cubin".to_owned()),
        );
        let compile = Arc::new(compile);
        let job = |(at, source): (usize, &PathBuf)| Self {
            compile: compile.clone(),
            source: without_dots(source),
            output: without_dots(outputs.get(at).or(outputs.first()).unwrap_or(source)),
            is_gpu: is_gpu && at < sources.len(),
            words: words.clone(),
            include_folders: arguments
                .paths(Role::IncludeFolder)
                .map(Path::to_owned)
                .collect(),
        };
        sources.iter().chain(&others).enumerate().map(job).collect()
    }
}
