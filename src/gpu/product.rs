//! What a compile command makes: which kind of device code, and in which files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// With one of these nvcc does not run ptxas.
const NO_PTXAS: &str = "-ptx --ptx -optix-ir --optix-ir -ltoir --ltoir -cuda --cuda -clean";

/// The options that choose the last phase, and the output's name if no `-o` gives one. `*` is the
/// source's name.
const PHASES: [(&str, &str); 6] = [
    ("-cubin --cubin", "*.cubin"),
    ("-fatbin --fatbin", "*.fatbin"),
    ("-ptx --ptx", "*.ptx"),
    ("-c --compile -dc --device-c -dw --device-w", "*.o"),
    ("-dlink --device-link", "a_dlink.o"),
    ("-lib --lib", "a.a"),
];

/// Whether a list with spaces has this word.
pub(super) fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The kind of device code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flags {
    /// Its figures are final only after a device link.
    pub relocatable: bool,
    /// `-dlto`: ptxas runs in the device link.
    pub link_time: bool,
    /// `-G`
    pub debug: bool,
}

/// A command's words, with its options files expanded.
#[derive(Clone, Copy)]
pub struct Product<'a, Word>(pub &'a [Word]);

impl<'a, Word: AsRef<str>> Product<'a, Word> {
    fn words(&self) -> impl Iterator<Item = &'a str> + use<'a, Word> {
        self.0
            .iter()
            .map(|word| word.as_ref().trim_matches(['"', '\'']))
    }

    pub(super) fn has(&self, options: &str) -> bool {
        self.words().any(|word| listed(options, word))
    }

    /// The value of each of these options, written `-o VALUE` or `-o=VALUE`.
    pub(super) fn values(&self, options: &str) -> Vec<&'a str> {
        let next = self.words().skip(1).map(Some).chain([None]);
        let value = |(word, next): (&'a str, Option<&'a str>)| match word.split_once('=') {
            Some((name, value)) => listed(options, name).then_some(value),
            None => next.filter(|_| listed(options, word)),
        };
        self.words().zip(next).filter_map(value).collect()
    }

    pub fn flags(&self) -> Flags {
        Flags {
            relocatable: self.has("-dc --device-c -fgpu-rdc -fcuda-rdc")
                || self.offloads_openmp()
                || self
                    .values("-gpu -Mcuda -ta")
                    .iter()
                    .flat_map(|list| list.split([',', ':']))
                    .rfind(|item| item.ends_with("rdc"))
                    == Some("rdc")
                || self.values("-rdc --relocatable-device-code").last() == Some(&"true"),
            link_time: self.has("-dlto --dlink-time-opt")
                || self.targets().any(|one| one.starts_with("lto_")),
            debug: self.has("-G --device-debug"),
        }
    }

    /// clang compiles OpenMP's device code file by file, and links it later.
    fn offloads_openmp(&self) -> bool {
        self.words()
            .any(|word| word == "-fopenmp" || word.starts_with("-fopenmp="))
            && !self.values("--offload-arch -fopenmp-targets").is_empty()
    }

    pub fn makes_cubin(&self) -> bool {
        self.has(PHASES[0].0)
    }

    pub fn stops_before_ptxas(&self) -> bool {
        self.has(NO_PTXAS)
    }

    /// What nvcc is asked for, such as `sm_80`, `compute_80` and `native`.
    fn targets(&self) -> impl Iterator<Item = &'a str> + use<'a, Word> {
        let generated = self.values("-gencode --generate-code").into_iter();
        let generated = generated.filter_map(|value| Some(value.split_once("code=")?.1));
        let mut lists = self.values("-code --gpu-code");
        if lists.is_empty() {
            lists.extend(self.values("-arch --gpu-architecture").last());
        }
        let lists = lists.into_iter().chain(generated);
        let targets = lists.flat_map(|list| list.split([',', '[', ']', '"', '\'', '\\']));
        targets.filter(|target| !target.is_empty())
    }

    /// The numbers of the architectures that it asks for. There are none where nvcc is left to choose.
    pub fn arch_numbers(&self) -> BTreeSet<String> {
        let number =
            |target: &str| Some(target.split_once('_')?.1.replace(char::is_alphabetic, ""));
        self.targets().filter_map(number).collect()
    }

    /// The architectures, such as `sm_90a`, for which it asks for PTX and no machine code.
    pub fn ptx_only_archs(&self) -> impl Iterator<Item = String> {
        let numbers = (self.targets()).filter_map(|target| target.strip_prefix("compute_"));
        let archs = numbers.map(|number| format!("sm_{number}"));
        archs.filter(|arch| self.targets().all(|target| target != arch))
    }

    /// How often nvcc runs ptxas for each source, at the least.
    pub fn ptxas_runs(&self) -> usize {
        let targets: BTreeSet<&str> = self.targets().collect();
        let is_real =
            |target: &&&str| !target.starts_with("compute_") && !target.starts_with("lto_");
        match targets.len() {
            _ if self.stops_before_ptxas() || self.has("-dlto --dlink-time-opt") => 0,
            0 => 1,
            _ => targets.iter().filter(is_real).count(),
        }
    }

    /// Whether it goes on to link a program or a library.
    pub fn links(&self) -> bool {
        !PHASES[..4].iter().any(|(options, _)| self.has(options))
    }

    /// The files that it writes. `named` is the value of `-o`.
    pub fn outputs(&self, named: Option<&str>, sources: &[PathBuf]) -> Vec<PathBuf> {
        let folders = self.values("-odir --output-directory");
        let folder = Path::new(folders.last().unwrap_or(&""));
        let phase = PHASES.iter().find(|(options, _)| self.has(options));
        let name = phase.map_or("a.out", |(_, name)| name);
        let of_source =
            |source: &PathBuf| Some(folder.join(name.replace('*', source.file_stem()?.to_str()?)));
        match named {
            Some(named) => vec![folder.join(named)],
            None if name.contains('*') => sources.iter().filter_map(of_source).collect(),
            None => vec![folder.join(name)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<&str> {
        line.split(' ').collect()
    }

    #[test]
    fn ptxas_runs_once_for_each_real_architecture() {
        for (line, runs) in [
            ("-c k.cu -o sm_70/k.o -DARCH=sm_75", 1),
            ("-arch sm_80", 1),
            ("-arch=native", 1),
            ("-arch=compute_80", 0),
            ("-arch=compute_80 -code=sm_80,sm_86,compute_80", 2),
            (
                "-gencode arch=compute_80,code=sm_80 --generate-code=arch=compute_90,code=[compute_90,sm_90a]",
                2,
            ),
            ("-gencode=arch=compute_80,code=\\\"sm_80,compute_80\\\"", 1),
            ("-gencode arch=compute_80,code=lto_80", 0),
            ("-arch=sm_80 -dc -dlto", 0),
            ("-arch=sm_80 -ptx", 0),
        ] {
            assert_eq!(Product(&words(line)).ptxas_runs(), runs, "{line}");
        }
    }

    #[test]
    fn nvhpc_asks_for_relocatable_code_in_a_list() {
        for (line, expected) in [
            ("-gpu=cc80,rdc", true),
            ("-Mcuda=rdc", true),
            ("-gpu=rdc -gpu=cc80,nordc", false),
            ("-gpu=cc80", false),
        ] {
            assert_eq!(
                Product(&words(line)).flags().relocatable,
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn outputs_have_the_names_that_nvcc_gives() {
        let sources = ["src/a.cu".into(), "b.v2.cu".into()];
        for (line, named, expected) in [
            ("-c", None, "a.o b.v2.o"),
            ("-dc -odir out", None, "out/a.o out/b.v2.o"),
            ("-cubin", None, "a.cubin b.v2.cubin"),
            ("-dlink", None, "a_dlink.o"),
            ("-O3", None, "a.out"),
            ("-c", Some("../k.o"), "../k.o"),
        ] {
            let expected = Vec::from_iter(expected.split(' ').map(PathBuf::from));
            assert_eq!(Product(&words(line)).outputs(named, &sources), expected);
        }
    }
}
