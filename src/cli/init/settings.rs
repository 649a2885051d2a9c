//! The variables that make a CMake or Make build compile its GPU code, for given architectures and
//! with no GPU to ask. Each function is given the build file's text without its comments.

use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub fn mentions(text: &str, sign: &str) -> bool {
    pattern(sign).is_match(text)
}

/// Libraries with switches of their own. `NN` is the first architecture, and `NAME` Kokkos's word for it.
const FRAMEWORKS: [(&str, &str); 2] = [
    (
        "(?i)kokkos",
        "-DKokkos_ENABLE_CUDA=ON -DKokkos_ARCH_NAME=ON",
    ),
    ("(?i)amrex", "-DAMReX_GPU_BACKEND=CUDA -DAMReX_CUDA_ARCH=NN"),
];
const KOKKOS_GENERATIONS: [(u32, &str); 6] = [
    (100, "BLACKWELL"),
    (90, "HOPPER"),
    (89, "ADA"),
    (80, "AMPERE"),
    (75, "TURING"),
    (0, "VOLTA"),
];

/// Declarations of a switch, best first. The first that a project has is set to this value.
const SWITCHES: [(&str, &str); 5] = [
    (
        r"(?i)option\s*\(\s*((?:\w+_)?(?:CUDA|CUDA_SUPPORT|CUDA_BACKEND|CUDA_ENABLED?))\s",
        "ON",
    ),
    (
        r"(?i)set\s*\(\s*((?:\w+_)?CUDA)\s+(?:OFF|FALSE|0)\s+CACHE\s+BOOL",
        "ON",
    ),
    (
        r#"(?i)CACHE\s+(\w+)\s+PROPERTY\s+STRINGS[^)]*[\s";]CUDA[\s";)]"#,
        "CUDA",
    ),
    (r"set\s*\(\s*(\w+)_VALUES\s[^)]*\bCUDA\b", "CUDA"),
    (
        r"(?i)option\s*\(\s*((?:\w+_)?(?:GPU|OPENACC|OFFLOAD))\s",
        "ON",
    ),
];

/// `archs` are such as `80` and `90a`.
pub fn for_cmake(text: &str, archs: &[&str]) -> Vec<String> {
    let number: u32 = archs[0]
        .trim_end_matches(char::is_alphabetic)
        .parse()
        .unwrap_or(80);
    let generation = KOKKOS_GENERATIONS
        .iter()
        .find(|(first, _)| number >= *first)
        .map_or("", |(_, name)| name);
    let frameworks = FRAMEWORKS
        .iter()
        .filter(|(sign, _)| mentions(text, sign))
        .flat_map(|(_, flags)| flags.split(' '));
    let frameworks = frameworks.map(|flag| {
        flag.replace("NAME", &format!("{generation}{number}"))
            .replace("NN", archs[0])
    });
    let is_wanted = |name: &str| {
        !mentions(
            name,
            "(?i)(^|_)(NO|DISABLE|WITHOUT|STATIC|DEBUG|FORCE|HIP|TESTS?)_",
        )
    };
    let switch = SWITCHES.iter().find_map(|(declaration, value)| {
        let names = Vec::from_iter(
            pattern(declaration)
                .captures_iter(text)
                .map(|found| found[1].to_owned()),
        );
        Some(format!(
            "-D{}={value}",
            names
                .into_iter()
                .filter(|name| is_wanted(name))
                .min_by_key(String::len)?
        ))
    });
    let mut flags = Vec::from_iter(switch.into_iter().chain(frameworks));
    flags.dedup();
    flags
}

/// How a makefile gets its architectures.
#[derive(Debug, PartialEq, Eq)]
pub enum MakeArch {
    /// It names its own.
    Named,
    /// From this `VARIABLE=VALUE`.
    Variable(String),
    /// It asks the GPU, or takes nvcc's default.
    Unnamed,
}

pub fn arch_for_make(text: &str, arch: &str) -> MakeArch {
    let forms = [
        (r"\b(?:sm|compute)_\$[({](\w+)[)}]", ""),
        (r"(?:-arch|--gpu-architecture)[= ]+\$[({](\w+)[)}]", "sm_"),
    ];
    for (form, prefix) in forms {
        let has_default = |name: &str| {
            mentions(
                text,
                &format!(r"(?m)^\s*{name}\s*[:?]?=\s*(sm_|compute_)?[0-9]+|foreach\s+{name}\b"),
            )
        };
        match pattern(form).captures(text) {
            Some(found) if has_default(&found[1]) => return MakeArch::Named,
            Some(found) if !mentions(text, r"\bsm_[0-9]") || prefix == "sm_" => {
                return MakeArch::Variable(format!("{}={prefix}{arch}", &found[1]));
            }
            _ => {}
        }
    }
    match mentions(text, r"\bsm_[0-9$]|-arch[= ]+all") && !mentions(text, r"-arch[= ]+native") {
        true => MakeArch::Named,
        false => MakeArch::Unnamed,
    }
}

/// Shell words that point the makefile's own paths of the toolkit at the one that is installed.
pub fn toolkit_for_make(text: &str) -> Vec<String> {
    let assignment = pattern(
        r#"(?m)^\s*(\w+)\s*[:?]?=\s*"?/(?:usr/local|opt)/cuda[0-9.-]*((?:/[\w.]+)*)/?"?\s*$"#,
    );
    let mut words = Vec::from_iter(
        assignment
            .captures_iter(text)
            .map(|found| format!("{}=\"$CUDA_HOME{}\"", &found[1], &found[2])),
    );
    words.dedup();
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cmake_gets_the_one_switch_for_its_gpu_code() {
        for (text, expected) in [
            (
                "option(G_CUDA_FA \"\" ON)\noption(G_NO_CUDA \"\")\noption(G_CUDA \"use\" OFF)\noption(G_GPU \"\")",
                "-DG_CUDA=ON",
            ),
            ("OPTION( USE_GPU \"\" OFF)", "-DUSE_GPU=ON"),
            ("set(WITH_CUDA OFF CACHE BOOL \"\")", "-DWITH_CUDA=ON"),
            (
                "set_property(CACHE BACKEND PROPERTY STRINGS CPU CUDA HIP)",
                "-DBACKEND=CUDA",
            ),
            (
                "add_subdirectory(kokkos)",
                "-DKokkos_ENABLE_CUDA=ON -DKokkos_ARCH_HOPPER90=ON",
            ),
            ("project(p CUDA)", ""),
        ] {
            assert_eq!(for_cmake(text, &["90a"]).join(" "), expected, "{text}");
        }
    }

    #[test]
    fn a_makefile_is_told_an_architecture_only_if_it_names_none() {
        let variable = |text: &str| MakeArch::Variable(text.to_owned());
        for (text, expected) in [
            (
                "CC_GPU = $(shell ask)\nnvcc -arch=sm_$(CC_GPU)",
                variable("CC_GPU=80"),
            ),
            ("ARCH ?= native\nnvcc -arch=$(ARCH)", variable("ARCH=sm_80")),
            ("ARCH ?= sm_90\nnvcc -arch=$(ARCH)", MakeArch::Named),
            (
                "SMS = 75 90\n$(foreach sm,$(SMS),-gencode arch=compute_$(sm),code=sm_$(sm))",
                MakeArch::Named,
            ),
            ("nvcc -gencode arch=compute_90,code=sm_90", MakeArch::Named),
            ("nvcc -arch=native", MakeArch::Unnamed),
            ("nvcc -c k.cu", MakeArch::Unnamed),
        ] {
            assert_eq!(arch_for_make(text, "80"), expected, "{text}");
        }
        assert_eq!(
            toolkit_for_make("NVCC := /usr/local/cuda-12.2/bin/nvcc\n"),
            [r#"NVCC="$CUDA_HOME/bin/nvcc""#]
        );
    }
}
