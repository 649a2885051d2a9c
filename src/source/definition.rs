//! What the scanners find in a source file.

use std::ops::Range;

use super::directives::{self, Directive};
use super::lambdas::Lambda;

/// A function or routine with a body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    /// Without its scope. Fortran names are in lower case.
    pub name: String,
    /// The named namespaces, classes or module around it, outermost first.
    pub scope: Vec<String>,
    pub line: u32,
    /// From the start of its head to the end of its body.
    pub lines: Range<u32>,
    pub fortran: bool,
    /// The words before the name, such as `__global__` or a macro that stands for it.
    pub specifiers: Vec<String>,
    pub template: Template,
    /// The name of each template parameter before any pack; `None` for one that has none.
    pub template_parameters: Vec<Option<String>>,
    pub parameters: Vec<String>,
    /// The byte at which the qualified name starts, where an attribute can be put.
    pub name_start: usize,
    /// The byte after the brace that opens a C++ body.
    pub body_start: usize,
    /// The byte of the brace that closes it.
    pub body_end: usize,
    pub limits: Vec<Limit>,
    pub lambdas: Vec<Lambda>,
    pub directives: Vec<Directive>,
    /// It is a Fortran `program`, which compilers call `MAIN__`, `MAIN_` or `main`.
    pub is_program: bool,
    /// It is a Fortran procedure inside another.
    pub is_contained: bool,
    /// The symbol that Fortran's `bind(c, name=...)` gives it.
    pub binding: Option<String>,
    /// It is a class, and so may be a functor.
    pub is_class: bool,
}

impl Definition {
    /// The names that a symbol may give it: NVHPC joins a module and its routine with `_`.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let module = self.scope.first().filter(|_| self.fortran);
        let joined = module.map(|module| format!("{module}_{}", self.name));
        std::iter::once(self.name.clone())
            .chain(joined)
            .chain(self.binding.clone().filter(|binding| *binding != self.name))
            .chain((self.is_program && self.name != "main").then(|| "main".to_owned()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Template {
    #[default]
    No,
    Primary,
    /// With the arguments written after the name; none where they are deduced.
    Specialised(Vec<String>),
}

/// An attribute that limits a kernel's registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub kind: LimitKind,
    /// The text of each argument, and the bytes of the file that hold it.
    pub arguments: Vec<(String, Range<usize>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitKind {
    LaunchBounds,
    Maxnreg,
    WavesPerEu,
}

impl LimitKind {
    pub fn of(word: &str) -> Option<Self> {
        match word {
            "__launch_bounds__" | "launch_bounds" => Some(Self::LaunchBounds),
            "__maxnreg__" => Some(Self::Maxnreg),
            "amdgpu_waves_per_eu" => Some(Self::WavesPerEu),
            _ => None,
        }
    }
}

/// Gives each definition its directives. One in a contained routine or a lambda is that one's alone.
pub fn assign_directives(text: &[u8], definitions: &mut [Definition]) {
    if definitions.is_empty() {
        return;
    }
    for directive in directives::find(text) {
        let around = definitions
            .iter_mut()
            .rfind(|definition| definition.lines.contains(&directive.line));
        let Some(definition) = around else { continue };
        let mut lambdas = definition.lambdas.iter_mut();
        match lambdas.find(|lambda| (lambda.line..lambda.last_line).contains(&directive.line)) {
            Some(lambda) => lambda.directives.push(directive),
            None => definition.directives.push(directive),
        }
    }
}
