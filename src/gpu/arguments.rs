//! Takes a compile command apart, so that it can run elsewhere and write nothing where it did.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::compilers::Family;
use super::file_type::{self, FileType};
use super::product::{Product, listed};

/// Options with a value that say where to write, or name a file that is already expanded.
const DROPPED_WITH_VALUE: &str = "-o --output-file -odir --output-directory -MF -MT -MQ -MJ \
    --dependency-output --dependency-target-name -keep-dir --keep-dir --time -fdevice-time-trace \
    --fdevice-time-trace -run-args --run-args -optf --options-file -qoptfile -dumpdir \
    --serialize-diagnostics -dependency-file";
/// Options that choose the last phase, or ask for more files.
const DROPPED: &str = "-c --compile -dc --device-c -dw --device-w -cubin --cubin -fatbin --fatbin \
    -link --link -lib --lib -shared --shared -run --run -dlink --device-link -r \
    --relocatable-link -MD -MMD -MP --generate-dependencies-with-compile \
    --generate-nonsystem-dependencies-with-compile --generate-dependency-targets -keep --keep \
    -save-temps --save-temps -objtemp --objdir-as-tempdir -time -ftime-trace";
/// Options whose value is for another tool.
const PASSED_ON: &str = "-Xptxas --ptxas-options -Xnvlink --nvlink-options -Xlinker \
    --linker-options -Xarchive -Xcudafe -Xcicc -Xfatbin -Xcuda-ptxas -Xclang -D -U -x --x";
const INCLUDE_FOLDERS: &str = "-I --include-path -isystem --system-include -iquote -idirafter";
/// A Fortran compiler writes modules there. A trial only reads them.
const MODULE_FOLDERS: &str = "-module -qmoddir -J";
const INCLUDED_FILES: &str = "-include --pre-include -imacros";
const OTHER_PATHS: &str = "-ccbin --compiler-bindir -ldir --libdevice-directory --cuda-path \
    --ptxas-path --sysroot -isysroot --gcc-toolchain --rocm-path --hip-path --rocm-device-lib-path --hip-device-lib-path --config -F -B";
/// Options that change no device code, by how they start. `--verbose` and the like may be in a list for ptxas.
const IDLE: &str = "-W -w --W --disable-warnings -warn --warn -l -L --library -v --verbose -res-usage --resource-usage \
    -forward-unknown --forward-unknown -fPI -fpi -fvisibility -fdiagnostics -pthread -pipe -cudart --cudart -t --threads \
    -diag --diag -err-no --display-error -compress --compress -no-compress --no-compress -Xlinker --linker-options -Xarchive \
    -Xfatbin -Xcudafe -src-in-ptx --source-in-ptx --generate-line-info -allow-unsupported --allow-unsupported -m64";
/// Options that cap the registers of kernels or of device functions, without their dashes.
const CAPS: &str = "maxrregcount maxregcount func-maxrregcount device-function-maxrregcount";

/// Also inside a list for another tool, as in `-Xptxas=-v,-maxrregcount=64` or `-gpu=cc80,maxregcount:64`.
fn caps_registers(word: &str) -> bool {
    word.split([',', '=', ':', ' ', '"'])
        .any(|part| listed(CAPS, part.trim_start_matches('-')))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    IncludeFolder,
    IncludedFile,
    /// An included file that is not in the working folder.
    SoughtFile,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Argument {
    Word(String),
    /// The option ends with `=` where its value is joined to it.
    Path(Role, String, PathBuf),
}

/// A compile command without its inputs, outputs and phase.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// Each with whether it is for nvcc's host compiler.
    kept: Vec<(bool, Argument)>,
    /// The files with device code.
    pub sources: Vec<PathBuf>,
    /// As the command spelled it.
    pub output: Option<String>,
    /// The command already caps registers.
    pub capped: bool,
    /// The figures are final only after a device link that another command makes.
    pub relocatable: bool,
}

impl Arguments {
    /// `words` has its options files expanded. `resolve` gives the full path of one that exists.
    pub fn parse(
        family: Family,
        words: &[String],
        resolve: &dyn Fn(&str) -> Option<PathBuf>,
    ) -> Self {
        let (product, nvcc) = (Product(words), family == Family::Nvcc);
        let mut parsed = Self {
            capped: words.iter().any(|word| caps_registers(word)),
            relocatable: product.flags().relocatable,
            ..Self::default()
        };
        let languages = product.values("-x --x");
        let any_file = languages.iter().any(|name| listed("cu cuda hip", name));
        let is_source = |word: &str| match nvcc {
            true => word.ends_with(".cu") || word.ends_with(".ptx"),
            false => file_type::is_source(word),
        };
        let mut words = with_host_options(words).into_iter();
        while let Some((for_host, word)) = words.next() {
            let kept = if word.starts_with('-') {
                let mut value = || words.next().map(|(_, value)| value);
                // Only nvcc's has a value.
                let word = if nvcc && word == "-time" {
                    "--time".to_owned()
                } else {
                    word
                };
                parsed.option(word, &mut value, resolve)
            } else if word.starts_with('@') || is_linked(&word) {
                Vec::new()
            } else if let Some(file) =
                resolve(&word).filter(|_| is_source(&word) || any_file && word.contains('.'))
            {
                parsed.sources.push(file);
                Vec::new()
            } else {
                Vec::from_iter((!file_type::is_source(&word)).then_some(Argument::Word(word)))
            };
            parsed
                .kept
                .extend(kept.into_iter().map(|one| (for_host, one)));
        }
        if nvcc && product.stops_before_ptxas() {
            parsed.sources.clear();
        } else if nvcc && product.has("-dc --device-c") {
            parsed
                .kept
                .push((false, Argument::Word("-rdc=true".into())));
        }
        parsed
    }

    /// What is kept of one option. `next` takes the following word.
    fn option(
        &mut self,
        word: String,
        next: &mut dyn FnMut() -> Option<String>,
        resolve: &dyn Fn(&str) -> Option<PathBuf>,
    ) -> Vec<Argument> {
        let (name, joined) = split_option(&word);
        let mut value = || {
            joined
                .map(str::to_owned)
                .or_else(&mut *next)
                .unwrap_or_default()
        };
        if listed(DROPPED_WITH_VALUE, name) {
            let value = value();
            if listed("-o --output-file", name) {
                self.output = Some(value);
            }
            return Vec::new();
        }
        if listed(DROPPED, name) || word.replace('\\', "").starts_with("-Wp,-M") {
            return Vec::new();
        }
        let spelled = if word.starts_with(&format!("{name}=")) {
            format!("{name}=")
        } else {
            name.to_owned()
        };
        let (role, option) = match name {
            _ if listed(INCLUDE_FOLDERS, name) => (Role::IncludeFolder, spelled),
            _ if listed(MODULE_FOLDERS, name) => (Role::IncludeFolder, "-I".to_owned()),
            _ if listed(INCLUDED_FILES, name) => (Role::IncludedFile, spelled),
            _ if listed(OTHER_PATHS, name) => (Role::Other, spelled),
            _ if listed(PASSED_ON, &word) => {
                return vec![Argument::Word(word.clone()), Argument::Word(value())];
            }
            _ => return vec![Argument::Word(word)],
        };
        let value = value();
        let paths = if resolve(&value).is_some() {
            vec![&*value]
        } else {
            value.split(',').collect()
        };
        // What is not there is a program on PATH, or a header on the include path.
        let argument = |path: &str| match resolve(path) {
            Some(path) => Argument::Path(role, option.clone(), path),
            None if role == Role::IncludedFile => {
                Argument::Path(Role::SoughtFile, option.clone(), path.into())
            }
            None => Argument::Path(Role::Other, option.clone(), path.into()),
        };
        paths.into_iter().map(argument).collect()
    }

    pub fn paths(&self, wanted: Role) -> impl Iterator<Item = &Path> {
        self.kept
            .iter()
            .filter_map(move |(_, argument)| match argument {
                Argument::Path(role, _, path) if *role == wanted => Some(&**path),
                _ => None,
            })
    }

    /// The words that are no option with a path.
    pub fn plain_words(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().filter_map(|(_, argument)| match argument {
            Argument::Word(word) => Some(&**word),
            Argument::Path(..) => None,
        })
    }

    /// The options that can change device code, each with its value, and without paths or quoted text.
    pub fn device_options(&self) -> Vec<String> {
        Vec::from_iter(self.placed_options().into_iter().map(|(_, option)| option))
    }

    /// Takes out these of the [`Self::device_options`].
    pub fn drop_options(&mut self, options: &[String]) {
        for (places, _) in self
            .placed_options()
            .into_iter()
            .rev()
            .filter(|(_, option)| options.contains(option))
        {
            self.kept.drain(places);
        }
    }

    fn placed_options(&self) -> Vec<(Range<usize>, String)> {
        let mut options: Vec<(Range<usize>, bool, String)> = Vec::new();
        for (at, (for_host, argument)) in self.kept.iter().enumerate() {
            let Argument::Word(word) = argument else {
                continue;
            };
            match options.last_mut() {
                Some((places, _, last)) if listed(PASSED_ON, last) || !word.starts_with('-') => {
                    *last += if listed("-D -U", last) { "" } else { "=" };
                    *last += word;
                    places.end = at + 1;
                }
                _ => options.push((at..at + 1, *for_host, word.clone())),
            }
        }
        let is_idle = |option: &str| {
            option == "-g"
                || IDLE
                    .split_whitespace()
                    .any(|start| option.starts_with(start))
        };
        let kept = |for_host: bool, option: String| match option.split_once('=') {
            _ if option.starts_with("-D") || option.starts_with("-U") => {
                Some(option).filter(|own| !own.contains('"'))
            }
            _ if for_host
                || is_idle(&option)
                    && !option.starts_with("-ta=")
                    && !option.starts_with("-W@") =>
            {
                None
            }
            Some((tool, list)) if listed(PASSED_ON, tool) => {
                let items = Vec::from_iter(
                    list.split([',', ' '])
                        .filter(|item| !item.is_empty() && !is_idle(item)),
                );
                (!items.is_empty()).then(|| format!("{tool}={}", items.join(",")))
            }
            _ => Some(option.replace(['"', '\\'], "")),
        };
        options
            .into_iter()
            .filter_map(|(places, for_host, option)| Some((places, kept(for_host, option)?)))
            .filter(|(_, option)| !option.contains('/'))
            .collect()
    }

    /// The words to run. `copy` says where a copy of an included file or folder is, if anywhere.
    pub fn words(&self, copy: &dyn Fn(&Path) -> Option<PathBuf>) -> Vec<String> {
        let spell = |option: &str, path: &Path| match option {
            _ if option.ends_with('=') || option.len() == 2 => {
                vec![format!("{option}{}", path.display())]
            }
            _ => vec![option.to_owned(), path.display().to_string()],
        };
        let words = self.kept.iter().flat_map(|(for_host, argument)| {
            let words = match argument {
                Argument::Word(word) => vec![word.clone()],
                Argument::Path(role, option, path) => match (role, copy(path)) {
                    (Role::IncludeFolder, Some(copy)) => {
                        [spell(option, &copy), spell(option, path)].concat()
                    }
                    (Role::IncludedFile, Some(copy)) => spell(option, &copy),
                    _ => spell(option, path),
                },
            };
            let lead = for_host.then(|| "-Xcompiler".to_owned());
            words
                .into_iter()
                .flat_map(move |word| lead.clone().into_iter().chain([word]))
        });
        words.collect()
    }
}

/// An option's name, and its value if that is in the same word.
fn split_option(word: &str) -> (&str, Option<&str>) {
    let named = word.split_once('=');
    let glued = [
        "-I", "-J", "-isystem", "-iquote", "-MF", "-MT", "-o", "-F", "-B",
    ]
    .into_iter()
    .filter(|name| named.is_none_or(|(whole, _)| whole != *name))
    .find_map(|name| Some((name, word.strip_prefix(name)?)))
    // `-odir` and `-openmp` are no outputs.
    .filter(|(name, value)| {
        !value.is_empty()
            && (!listed("-o -F -B", name) || value.contains(['.', '/']) && named.is_none())
    });
    glued
        .or(named)
        .map_or((word, None), |(name, value)| (name, Some(value)))
}

fn is_linked(word: &str) -> bool {
    FileType::of(word).is_some_and(FileType::is_binary) || word.ends_with(".res")
}

/// Each word with whether it came inside `-Xcompiler`, whose lists are taken apart.
fn with_host_options(words: &[String]) -> Vec<(bool, String)> {
    let mut all = Vec::new();
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (name, joined) = split_option(word);
        if !listed("-Xcompiler --compiler-options", name) {
            all.push((false, word.to_owned()));
            continue;
        }
        let list = joined.or_else(|| words.next()).unwrap_or_default();
        if list.contains(['\\', '"', '\'']) {
            all.push((true, list.to_owned()));
        } else {
            let items = list.split([',', ' ']).filter(|item| !item.is_empty());
            all.extend(items.map(|item| (true, item.to_owned())));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(family: Family, line: &str) -> Arguments {
        let exists = |path: &str| {
            let known = listed("k.cu b.cu k.F90 host.cpp inc mod pre.h", path);
            known.then(|| format!("/p/{path}").into())
        };
        Arguments::parse(family, &shlex::split(line).unwrap(), &exists)
    }

    fn kept(family: Family, line: &str) -> String {
        parse(family, line).words(&|_| None).join(" ")
    }

    #[test]
    fn a_cap_is_an_option_and_not_part_of_a_name() {
        let capped = |line: &str| parse(Family::Nvcc, line).capped;
        for line in [
            "-maxrregcount=64",
            "--maxrregcount 64",
            "-Xptxas=-v,--maxrregcount=64",
            "-Xptxas '-v -maxrregcount 64'",
            "-Xptxas -func-maxrregcount=32",
            "-Xptxas=--device-function-maxrregcount,32",
            "-gpu=cc80,maxregcount:64",
        ] {
            assert!(capped(line), "{line}");
        }
        assert!(!capped("-Dregcount=4 -Iregcount -c tests/maxregcount.cu"));
    }

    #[test]
    fn nothing_that_writes_is_kept() {
        let line = "-MD -MT k.o -MF k.d -c k.cu -o k.o --keep --keep-dir=tmp -odir out -O3 \
                    -Xcompiler -fPIC,-MMD,-MF,h.d -Xcompiler=-MF -Xcompiler h.d --time t.csv \
                    '-Xcompiler=-Wp\\,-MD\\,w.d' -Xptxas -v other.o -run";
        assert_eq!(kept(Family::Nvcc, line), "-O3 -Xcompiler -fPIC -Xptxas -v");
        let line = "-cuda -c k.F90 -oout/k.o -module mod -qmoddir=mod -Jmod -openmp";
        assert_eq!(
            kept(Family::Nvhpc, line),
            "-cuda -I/p/mod -I/p/mod -I/p/mod -openmp"
        );
    }

    #[test]
    fn paths_hold_from_any_folder() {
        let line = "-Iinc,mod -I inc -isystem=inc -include pre.h -include cstdio -ccbin g++ k.cu";
        assert_eq!(
            kept(Family::Nvcc, line),
            "-I/p/inc -I/p/mod -I/p/inc -isystem=/p/inc -include /p/pre.h -include cstdio -ccbin g++"
        );
        let copy = |path: &Path| Some(format!("/s{}", path.display()).into());
        let words = parse(Family::Nvcc, "-Iinc -include pre.h").words(&copy);
        assert_eq!(words, ["-I/s/p/inc", "-I/p/inc", "-include", "/s/p/pre.h"]);
    }

    #[test]
    fn sources_are_the_files_that_reach_ptxas() {
        let count = |line| parse(Family::Nvcc, line).sources.len();
        assert_eq!(count("k.cu b.cu host.cpp -o app"), 2);
        assert_eq!(count("-x cu -c host.cpp -D pre.h"), 1);
        assert_eq!(count("-ptx k.cu"), 0);
    }

    #[test]
    fn separate_compilation_is_noticed() {
        assert_eq!(kept(Family::Nvcc, "-dc k.cu"), "-rdc=true");
        for (line, expected) in [("-dc", true), ("-rdc true", true), ("-rdc=false", false)] {
            assert_eq!(parse(Family::Nvcc, line).relocatable, expected, "{line}");
        }
    }
}
