//! Chooses among the definitions that share a kernel's name.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::definition::{Definition, Limit, LimitKind, Template};
use super::lambdas::{self, Lambda};
use super::launches::{self, LaunchSite};
use super::macros::Macros;
use super::signature::{Fit, Signature};
use super::walk::Scanned;
use crate::gpu::file_type::{self, FileType};
use crate::gpu::names::{self, Origin, UserCode};
use crate::model::{Function, Kind, Location, Text};

/// A definition, and what the repository's macros add to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// From the repository's root, with forward slashes.
    pub path: Text,
    pub definition: Arc<Definition>,
    /// A macro in its head stands for launch bounds or `__maxnreg__`.
    pub limited_by_macro: bool,
    /// A macro of the project has its name.
    pub is_macro_name: bool,
    /// Marked `__global__`.
    pub(super) kernel: bool,
}

impl Site {
    pub fn sole(sites: &[Self]) -> Option<&Self> {
        sites.first().filter(|_| sites.len() == 1)
    }

    pub(super) fn at(&self, line: Option<u32>) -> Location {
        let path = self.path.to_string();
        Location { path, line }
    }

    pub(super) fn lambda(&self, code: &UserCode) -> Option<&Lambda> {
        let (parameters, number) = code.lambda?;
        let outer = lambdas::find(&self.definition.lambdas, parameters, number)?;
        (code.inner.iter()).try_fold(outer, |outer, &(parameters, number)| {
            lambdas::find(&outer.inner, parameters, number)
        })
    }

    /// Its limit, if it has just one and that is of this kind. AMD's attribute goes with any other.
    pub fn limit(&self, kind: LimitKind) -> Option<&Limit> {
        let is_waves = |kind| kind == LimitKind::WavesPerEu;
        let limits = self.definition.limits.iter();
        let alike = limits.filter(|limit| is_waves(limit.kind) == is_waves(kind));
        alike.exactly_one().ok().filter(|limit| limit.kind == kind)
    }
}

#[derive(Default)]
pub struct Index {
    by_name: HashMap<String, Vec<Site>>,
    launches: HashMap<String, Vec<(Text, LaunchSite)>>,
}

/// The names under which a routine's definition may be filed. Fortran compilers change the case
/// and append underscores.
pub fn keys(routine: &str) -> impl Iterator<Item = String> + use<> {
    let fortran = routine.trim_end_matches('_').to_ascii_lowercase();
    let fortran = (fortran != routine).then_some(fortran);
    let keys = std::iter::once(routine.to_owned()).chain(fortran);
    keys.filter(|key| !key.is_empty())
}

impl Index {
    pub(super) fn new(mut files: Vec<Scanned>) -> Self {
        let defines = files.iter_mut().flat_map(|file| file.defines.drain(..));
        let macros = Macros::new(&defines.collect::<Vec<_>>());
        let mut index = Self::default();
        for file in files {
            let path = Text::from(file.path);
            for site in file.launches {
                let launches = index.launches.entry(site.kernel.clone()).or_default();
                launches.push((path.clone(), site));
            }
            for definition in file.definitions {
                let words = || definition.specifiers.iter();
                let site = Site {
                    path: path.clone(),
                    limited_by_macro: words().any(|word| macros.limits_registers(word)),
                    is_macro_name: macros.defines(&definition.name),
                    kernel: words().any(|word| macros.is_global(word)),
                    definition: Arc::new(definition),
                };
                for key in site.definition.keys() {
                    index.by_name.entry(key).or_default().push(site.clone());
                }
            }
        }
        index
    }

    pub(super) fn named(&self, key: &str) -> &[Site] {
        self.by_name.get(key).map_or(&[], Vec::as_slice)
    }

    /// Where this kernel is launched with that many threads, by the host function of that name.
    pub fn launch(&self, kernel: &str, caller: &str, threads: u32) -> Option<Location> {
        let sites = self.launches.get(&names::origin(kernel, None).routine);
        let callers = self.named(&names::origin(caller, None).routine).iter();
        let callers = callers.filter(|site| !site.kernel && !site.definition.is_class);
        let callers = Vec::from_iter(
            callers.map(|site| (&site.path, site.definition.line, &site.definition.lines)),
        );
        launches::choose(sites.map_or(&[], Vec::as_slice), &callers, threads)
    }

    /// Where the user's part of a launcher's kernel is: the lambda, else its function; or the functor.
    pub fn user_code(&self, code: &UserCode, hint: Option<&str>) -> Option<Location> {
        let site = self.owner(code, hint)?;
        let line = site.lambda(code).map(|lambda| lambda.line);
        Some(site.at(line.or(Some(site.definition.line))))
    }

    /// The function around the lambda, or the functor. `hint` is the file that was being compiled.
    pub(super) fn owner(&self, code: &UserCode, hint: Option<&str>) -> Option<&Site> {
        let origin = names::origin(code.owner.trim_end_matches(" const"), None);
        let named = self.named(&origin.routine).iter();
        let mut sites = Vec::from_iter(named.filter(|site| {
            site.definition.is_class == code.lambda.is_none()
                && scope_fit(&origin, None, &site.definition) != Fit::No
        }));
        // Each source may have a `main` of its own.
        keep_best(&mut sites, |site| {
            hint.is_none_or(|file| *site.path == *file || !file_type::is_source(&site.path))
        });
        keep_best(&mut sites, |site| site.lambda(code).is_some());
        if sites.len() > 1 && code.lambda.is_some() {
            by_signature(&mut sites, &Signature::parse(code.owner, &origin.routine));
        }
        keep_best(&mut sites, |site| hint == Some(&*site.path));
        sites.pop().filter(|_| sites.is_empty())
    }

    /// Forgets the definitions in files that the build did not read. An include can be missed, so a
    /// header stays where nothing that was read has the name.
    pub(super) fn keep_read(&mut self, is_read: impl Fn(&str) -> bool) {
        for sites in self.launches.values_mut() {
            sites.retain(|(path, _)| is_read(path));
        }
        for sites in self.by_name.values_mut() {
            let any_read = sites.iter().any(|site| is_read(&site.path));
            sites.retain(|site| {
                is_read(&site.path)
                    || (!any_read && FileType::of(&*site.path) == Some(FileType::Header))
            });
        }
    }

    /// The definitions of these files alone.
    pub(super) fn within(&self, is_read: impl Fn(&str) -> bool) -> Self {
        let mut by_name = self.by_name.clone();
        by_name
            .values_mut()
            .for_each(|sites| sites.retain(|site| is_read(&site.path)));
        Self {
            by_name,
            ..Self::default()
        }
    }

    pub fn sites_of(&self, row: &Function) -> Vec<Site> {
        let hint = row.file().map(|file| &**file);
        let stored = row.parameters.as_deref().filter(|_| row.symbol.is_none());
        let name = format!("{}{}", row.name, stored.unwrap_or_default());
        self.sites(&name, row.symbol.as_deref(), row.kind, hint)
    }

    /// `hint` is the file that was being compiled.
    pub(super) fn sites(
        &self,
        name: &str,
        symbol: Option<&str>,
        kind: Kind,
        hint: Option<&str>,
    ) -> Vec<Site> {
        let is_kernel = kind == Kind::Kernel;
        let origin = names::origin(name, symbol);
        let fit = |site: &Site| scope_fit(&origin, symbol, &site.definition);
        let mut sites: Vec<&Site> = keys(&origin.routine)
            .flat_map(|key| {
                let exact = key == origin.routine;
                let sites = self.named(&key).iter();
                sites.filter(move |site| exact || site.definition.fortran)
            })
            .filter(|site| !site.definition.is_class && (origin.region || site.kernel == is_kernel))
            .filter(|site| fit(site) != Fit::No)
            .collect();
        if let Some(line) = origin.line {
            keep_best(&mut sites, |site| site.definition.lines.contains(&line));
        }
        keep_best(&mut sites, fit);
        if !is_kernel {
            keep_best(&mut sites, |site| {
                let mut words = site.definition.specifiers.iter();
                words.any(|word| word.to_ascii_lowercase().contains("device"))
            });
        }
        let is_doubtful = |site: &Site| fit(site) == Fit::Maybe;
        if sites.len() > 1 || sites.iter().any(|site| is_doubtful(site)) {
            let demangled = symbol.map_or_else(|| name.to_owned(), names::stable);
            let signature = Signature::parse(&demangled, &origin.routine);
            // Other namespaces and other parameters together make another function.
            sites.retain(|site| {
                !is_doubtful(site) || signature.parameters(&site.definition) != Fit::No
            });
            by_signature(&mut sites, &signature);
        }
        if let Some(hint) = hint {
            keep_best(&mut sites, |site| shared_tail(&site.path, hint));
        }
        sites.into_iter().cloned().collect()
    }
}

fn by_signature(sites: &mut Vec<&Site>, signature: &Signature) {
    keep_best(sites, |site| signature.form(&site.definition));
    keep_best(sites, |site| {
        signature.parameters(&site.definition) != Fit::No
    });
    keep_best(sites, |site| signature.specialisation(&site.definition));
    // Two overloads in one file cannot both have these parameters; namesakes in two files can.
    let exact = |site: &Site| {
        !matches!(site.definition.template, Template::Specialised(_))
            && signature.parameters(&site.definition) == Fit::Yes
    };
    let decided: Vec<&Site> = sites.iter().copied().filter(|site| exact(site)).collect();
    sites.retain(|site| {
        exact(site)
            || matches!(site.definition.template, Template::Specialised(_))
            || decided.iter().all(|other| other.path != site.path)
    });
}

/// Macros can open namespaces, and name them, so the source may show fewer than the symbol.
fn scope_fit(origin: &Origin, symbol: Option<&str>, definition: &Definition) -> Fit {
    if definition.fortran {
        let same = |module: &String| origin.scope.iter().all(|s| s.eq_ignore_ascii_case(module));
        let mangled = symbol.is_some_and(|symbol| symbol.contains("_Z"));
        return match definition.scope.first() {
            _ if mangled => Fit::No,
            Some(module) if !same(module) => Fit::No,
            None if !origin.scope.is_empty() => Fit::No,
            _ => Fit::Yes,
        };
    }
    let extern_c = origin.scope.is_empty() && symbol.is_some_and(|symbol| !symbol.contains("_Z"));
    let is_macro = |name: &&String| !name.contains(|c: char| c.is_ascii_lowercase());
    let mut actual = origin.scope.iter();
    let mut written = definition.scope.iter().filter(|name| !is_macro(name));
    if origin.fortran {
        Fit::No
    } else if extern_c || origin.scope == definition.scope {
        Fit::Yes
    } else if written.all(|name| actual.any(|other| other == name)) {
        Fit::Maybe
    } else {
        Fit::No
    }
}

/// How many trailing components two paths share.
fn shared_tail(path: &str, hint: &str) -> usize {
    let pairs = path.rsplit('/').zip(hint.rsplit(['/', '\\']));
    pairs.take_while(|(a, b)| a == b).count()
}

/// Keeps the sites with the highest score: for a test, those that pass, unless none does.
fn keep_best<T: Ord>(sites: &mut Vec<&Site>, score: impl Fn(&Site) -> T) {
    if let Some(best) = sites.iter().map(|site| score(site)).max() {
        sites.retain(|site| score(site) == best);
    }
}
