//! The settings that make a build compile its GPU code, with the toolkit that is installed. Each
//! function is given the build file's text without its comments.

use itertools::Itertools;
use regex::Regex;

use super::system::System;

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub fn mentions(text: &str, sign: &str) -> bool {
    pattern(sign).is_match(text)
}

/// A library with CMake switches of its own.
pub struct Framework {
    pub name: &'static str,
    switch: &'static str,
    /// `NN` is the first architecture, and `NAME` Kokkos's word for it.
    arch: &'static str,
    /// How a project chooses the architecture itself.
    own_arch: &'static str,
}

const FRAMEWORKS: [Framework; 2] = [
    Framework {
        name: "Kokkos",
        switch: "-DKokkos_ENABLE_CUDA=ON",
        arch: "-DKokkos_ARCH_NAME=ON",
        own_arch: r"(?i:set)\s*\(\s*Kokkos_ARCH_(?:PASCAL|VOLTA|TURING|AMPERE|ADA|HOPPER|BLACKWELL)[0-9]+\s+(?:ON|TRUE)",
    },
    Framework {
        name: "AMReX",
        switch: "-DAMReX_GPU_BACKEND=CUDA",
        arch: "-DAMReX_CUDA_ARCH=NN",
        own_arch: r#"(?i:set)\s*\(\s*AMReX_CUDA_ARCH\s+"?[0-9]"#,
    },
];
const KOKKOS_GENERATIONS: [(u32, &str); 7] = [
    (100, "BLACKWELL"),
    (90, "HOPPER"),
    (89, "ADA"),
    (80, "AMPERE"),
    (75, "TURING"),
    (70, "VOLTA"),
    (0, "PASCAL"),
];

impl Framework {
    pub fn used_by(text: &str) -> impl Iterator<Item = &'static Self> {
        FRAMEWORKS.iter().filter(move |Self { name, .. }| {
let uses = format!(r"(?i)\b{name}(?:::|_[a-z])|(?:add_subdirectory|find_package|include|project|FetchContent_\w+)\s*\([^)]*{name}");
mentions(text, &uses)
})
    }

    pub fn flags(&self, text: &str, arch: u32) -> impl Iterator<Item = String> {
        let generation = KOKKOS_GENERATIONS.iter().find(|(first, _)| arch >= *first);
        let name = format!("{}{arch}", generation.map_or("", |(_, name)| name));
        let arch = self
            .arch
            .replace("NAME", &name)
            .replace("NN", &arch.to_string());
        [self.switch.to_owned()]
            .into_iter()
            .chain((!mentions(text, self.own_arch)).then_some(arch))
    }
}

/// Declarations of a switch, best first, each with its setting. `$2` keeps the project's spelling.
const SWITCHES: [(System, &str, &str); 10] = [
    (
        System::CMake,
        r"(?i)option\s*\(\s*((?:\w+_)?(?:CUDA|CUDA_SUPPORT|CUDA_BACKEND|CUDA_ENABLED?))\s",
        "-D$1=ON",
    ),
    (
        System::CMake,
        r"(?i)set\s*\(\s*((?:\w+_)?CUDA)\s+(?:OFF|FALSE|0)\s+CACHE\s+BOOL",
        "-D$1=ON",
    ),
    (
        System::CMake,
        r#"(?i)CACHE\s+(\w+)\s+PROPERTY\s+STRINGS[^)]*[\s";](CUDA)[\s";)]"#,
        "-D$1=$2",
    ),
    (
        System::CMake,
        r"set\s*\(\s*(\w+)_VALUES\s[^)]*\b((?i)CUDA)\b",
        "-D$1=$2",
    ),
    (
        System::CMake,
        r"(?i)option\s*\(\s*((?:\w+_)?(?:GPU|OPENACC|OFFLOAD))\s",
        "-D$1=ON",
    ),
    (
        System::Meson,
        r"option\s*\(\s*'((?:\w+[_-])?(?:cuda|gpu))'\s*,\s*type\s*:\s*'feature'",
        "-D$1=enabled",
    ),
    (
        System::Meson,
        r"option\s*\(\s*'((?:\w+[_-])?(?:cuda|gpu))'\s*,\s*type\s*:\s*'boolean'",
        "-D$1=true",
    ),
    (
        System::Make,
        r#"ifeq\s*\(\s*"?\$[({]((?:\w+_)?CUDA)[)}]"?\s*,\s*"?((?i)1|y|yes|on|true)"?\s*\)"#,
        "$1=$2",
    ),
    (
        System::Make,
        r#"ifeq\s*\(\s*"?\$[({]((?:\w+_)?GPU)[)}]"?\s*,\s*"?((?i)1|y|yes|on|true|cuda)"?\s*\)"#,
        "$1=$2",
    ),
    (
        System::Make,
        r"ifdef\s+((?:\w+_)?(?:USE|WITH|ENABLE|BUILD)_(?:CUDA|GPU))\b",
        "$1=1",
    ),
];
const OTHER_SWITCHES: &str =
    "(?i)(^|_)(NO|DISABLE|WITHOUT|STATIC|DEBUG|FORCE|HIP|MULTI|TESTS?)[_-]";

/// The setting that switches the GPU code on, if the build has one.
pub fn switch(system: System, text: &str) -> Option<String> {
    let mut switches = SWITCHES.iter().filter(|(own, ..)| *own == system);
    switches.find_map(|(_, declaration, form)| {
        let found = pattern(declaration)
            .captures_iter(text)
            .filter(|found| !mentions(&found[1], OTHER_SWITCHES))
            .min_by_key(|found| found[1].len())?;
        let mut setting = String::new();
        found.expand(form, &mut setting);
        Some(setting)
    })
}

/// Shell words that point the makefile's own paths of the toolkit at the one that is installed.
pub fn toolkit_for_make(text: &str) -> Vec<String> {
    let assignment = pattern(
        r#"(?m)^\s*(?:export\s+)?(\w+)\s*[:?]?=\s*"?/(?:usr/local|opt)/cuda[0-9.-]*((?:/[\w.]+)*)/?"?\s*$"#,
    );
    let word = |found: regex::Captures| format!("{}=\"$CUDA_HOME{}\"", &found[1], &found[2]);
    assignment.captures_iter(text).map(word).unique().collect()
}

/// Whether flags name the toolkit's usual folder, where no setting can replace it.
pub fn has_fixed_toolkit(text: &str) -> bool {
    mentions(
        text,
        r#"(?:-[IL]|-isystem|_directories\s*\([^)]*?)\s*"?/(?:usr/local|opt)/cuda"#,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_gets_the_one_switch_for_its_gpu_code() {
        let (make, cmake) = (System::Make, System::CMake);
        for (system, text, expected) in [
            (
                cmake,
                "option(G_CUDA_FA \"\" ON)\noption(G_NO_CUDA \"\")\noption(G_CUDA \"use\" OFF)\noption(G_GPU \"\")",
                "-DG_CUDA=ON",
            ),
            (cmake, "OPTION( USE_GPU \"\" OFF)", "-DUSE_GPU=ON"),
            (
                cmake,
                "set(WITH_CUDA OFF CACHE BOOL \"\")",
                "-DWITH_CUDA=ON",
            ),
            (
                cmake,
                "set_property(CACHE BACKEND PROPERTY STRINGS CPU CUDA HIP)",
                "-DBACKEND=CUDA",
            ),
            (
                cmake,
                "set_property(CACHE BACKEND PROPERTY STRINGS \"cuda;hip\")",
                "-DBACKEND=cuda",
            ),
            (cmake, "set(DEVICE_VALUES Serial Cuda)", "-DDEVICE=Cuda"),
            (cmake, "project(p CUDA)", ""),
            (
                System::Meson,
                "option('with-cuda', type : 'feature')",
                "-Dwith-cuda=enabled",
            ),
            (
                make,
                "GPU=0\nifeq ($(CUDNN), 1)\nifeq ($(GPU), 1) ",
                "GPU=1",
            ),
            (make, "ifeq (${USE_CUDA},yes)", "USE_CUDA=yes"),
            (make, "ifdef WITH_CUDA", "WITH_CUDA=1"),
            (
                make,
                "ifeq ($(NO_CUDA),1)\nifeq ($(GPU),V100)\nifdef CUDA",
                "",
            ),
        ] {
            assert_eq!(switch(system, text).unwrap_or_default(), expected, "{text}");
        }
    }

    #[test]
    fn kokkos_is_given_an_architecture_unless_it_has_one() {
        let flags =
            |text| Vec::from_iter(Framework::used_by(text).flat_map(|used| used.flags(text, 90)));
        assert_eq!(
            flags("add_subdirectory(kokkos)"),
            ["-DKokkos_ENABLE_CUDA=ON", "-DKokkos_ARCH_HOPPER90=ON"]
        );
        assert_eq!(
            flags("set(Kokkos_ARCH_VOLTA70 ON CACHE BOOL \"\")"),
            ["-DKokkos_ENABLE_CUDA=ON"]
        );
        assert!(flags("offer(cuda kokkos sycl)").is_empty());
    }

    #[test]
    fn a_makefiles_path_of_the_toolkit_is_replaced() {
        assert_eq!(
            toolkit_for_make("NVCC := /usr/local/cuda-12.2/bin/nvcc\n"),
            [r#"NVCC="$CUDA_HOME/bin/nvcc""#]
        );
    }
}
