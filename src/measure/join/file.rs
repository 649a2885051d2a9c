//! A file that holds GPU code, and what the run knows of it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use crate::model::{Launches, Text, Unit};
use crate::read::binary::{Container, Contents, Cubin, Stage};

#[derive(Debug)]
pub struct Binary {
    /// For messages.
    pub label: String,
    /// `None` for a stream.
    pub path: Option<PathBuf>,
    pub contents: Contents,
    /// The place of the report of the step that wrote it.
    pub step: Option<usize>,
    /// One for each of its sources. It is `None` where that is unknown, or lies outside the repository.
    pub units: Vec<Option<Arc<Unit>>>,
    /// It is an input, or in a folder that is one.
    pub named: bool,
    /// That folder is the project's, so it should be up to date with the sources.
    pub in_build_folder: bool,
    /// It holds no prebuilt code.
    pub is_own: bool,
    /// This run's build wrote it.
    pub fresh: bool,
    pub modified: SystemTime,
    /// For a file with no step: what became of each of `contents.sources`, where that was looked up.
    pub sources: Vec<(String, Source)>,
    /// The launches of the kernels that its host code registers, by cubin hash and the kernel's index in it.
    pub launches: HashMap<(u128, usize), Launches>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Unchanged,
    /// After the binary was written.
    Edited,
    NotFound,
}

/// A cubin, by its hash, and a file that holds it.
pub type Located<'a> = (u128, &'a Binary);

impl Binary {
    /// The name of its source, if it has just one.
    pub fn source_name(&self) -> Option<Text> {
        match &self.contents.sources[..] {
            [only] => Some(Text::from(&**only)),
            _ => None,
        }
    }

    /// Whether it is a compile's object. A device link's object names no source.
    pub fn is_compiled_object(&self) -> bool {
        self.is_object() && !self.contents.sources.is_empty()
    }

    pub fn cubins(&self) -> impl Iterator<Item = &Cubin> + Clone {
        self.contents.cubins.iter().map(Arc::as_ref)
    }

    pub fn hashes(&self) -> impl Iterator<Item = u128> {
        self.cubins().map(|cubin| cubin.hash)
    }

    pub fn symbols(&self) -> impl Iterator<Item = &Text> {
        let kernels = self.cubins().flat_map(|cubin| &cubin.kernels);
        kernels.filter_map(|kernel| kernel.symbol.as_ref())
    }

    /// The hashes of what a device link would take from it.
    pub fn linkable(&self) -> impl Iterator<Item = u128> {
        let cubins = self
            .cubins()
            .filter(|cubin| cubin.stage == Stage::Relocatable && cubin.has_code());
        let uncompiled = self.contents.lto_only.iter().chain(&self.contents.ptx_only);
        (cubins.map(|cubin| cubin.hash)).chain(uncompiled.map(|&hash| hash.into()))
    }

    pub fn is_object(&self) -> bool {
        self.contents.kind == Container::Object
    }

    pub fn has_source(&self, wanted: Source) -> bool {
        self.sources.iter().any(|(_, state)| *state == wanted)
    }
}
