//! The architectures that a build names, and how it can be given others. Those that it names are
//! the ones that it ships, so they are the ones to gate.

use std::collections::BTreeSet;

use super::settings::{mentions, pattern};
use super::system::System;

/// Ways in which a makefile takes architectures from a variable, each with what to set it to.
/// `NN` is the first architecture, and `ALL` all of them.
const MAKE_VARIABLES: [(&str, &str); 4] = [
    (r"foreach\s+\w+\s*,\s*\$[({](\w+)[)}]\s*,.*\bsm_\$", "ALL"),
    (r"\bsm_\$[({](\w+)[)}]", "NN"),
    (r"(?:-arch|--gpu-architecture)[= ]+\$[({](\w+)[)}]", "sm_NN"),
    (
        r"(?m)^\s*(\w+)\s*[:?]?=(?:[ \t]*(?:-gencode|-arch)[= ]+\S+)+[ \t]*$",
        "-arch=sm_NN",
    ),
];

/// Where architectures stand in any build file. The group holds them, or variables that do.
const PLACES: [&str; 5] = [
    r#"(?:-arch|--gpu-architecture)[= '",]+(\$[({]\w+[)}]|sm_\w+|native|all\b)"#,
    r"code[= ]\S*?\b(sm_\w+)",
    r"\bsm_(\$[({]\w+[)}])",
    r"\sCUDA_ARCHITECTURES\s+([^)]*)",
    r"(?:(?i:set)\s*\(|APPEND\s)\s*CMAKE_CUDA_ARCHITECTURES\s+([^)]*)",
];
/// A makefile can put its flags together in too many ways to follow.
const PLACE_IN_MAKE: &str = r"\b(sm_[0-9]\w*)";
/// What gives the variable `NAME` its value, in Make and in CMake.
const ASSIGNMENTS: [&str; 3] = [
    r"(?m)^\s*(?:export\s+|override\s+)?NAME\s*[:?+]?=(.*)",
    r"foreach\s+NAME\s*,([^,]*)",
    r"(?:(?i:set|foreach)\s*\(|APPEND\s)\s*NAME\s+([^)]*)",
];
const MAX_VARIABLE_DEPTH: u32 = 3;

/// Lines for people to read.
const MESSAGES: &str = r"(?im)^.*(?:\becho\b|\$\((?:error|warning|info)\b|\bmessage\s*\().*$";
const YIELDS_IN_CMAKE: &str =
    r"NOT\s+(?:DEFINED\s+)?CMAKE_CUDA_ARCHITECTURES|CMAKE_CUDA_ARCHITECTURES\s[^)]*\bCACHE\b";

#[derive(Debug, Default)]
pub struct OwnArchs {
    /// It names some, or `all`, and does not ask the GPU.
    pub is_named: bool,
    pub numbers: BTreeSet<u32>,
    /// It asks the GPU, whatever it is told.
    pub insists_on_native: bool,
    /// It names them for single CMake targets, so the others are left with nvcc's default.
    pub is_per_target: bool,
    /// It tests CUDA's version, so its list may depend on that.
    pub adapts: bool,
    /// A setting can take the place of those that it names.
    pub can_be_replaced: bool,
    /// A makefile's variable for them, and its form of value.
    variable: Option<(String, &'static str)>,
}

impl OwnArchs {
    pub fn of(system: System, text: &str) -> Self {
        let text = &*pattern(MESSAGES).replace_all(text, "");
        let is_make = system == System::Make;
        let places = PLACES.into_iter().chain(is_make.then_some(PLACE_IN_MAKE));
        let words = words_at(places, text, MAX_VARIABLE_DEPTH);
        let number = pattern(r"^(?:sm_)?([0-9]{2,3})[af]?(?:-real)?$");
        let numbers = BTreeSet::from_iter(
            words
                .iter()
                .filter_map(|word| number.captures(word)?[1].parse().ok()),
        );
        let is_native = words.contains("native");
        let is_all = words.contains("all") || words.contains("all-major");
        let variable = make_variable(text).filter(|_| is_make);
        let can_be_replaced = variable.is_some() || mentions(text, YIELDS_IN_CMAKE);
        Self {
            is_named: !is_native && (is_all || !numbers.is_empty()),
            numbers,
            insists_on_native: is_native && !can_be_replaced,
            is_per_target: mentions(text, r"\sCUDA_ARCHITECTURES\s+\W*(?:[0-9]|\{)")
                && !text.contains("CMAKE_CUDA_ARCHITECTURES"),
            adapts: mentions(text, r"(?i)(?:if|version_compare).*(?:cuda|nvcc)\w*ver"),
            can_be_replaced,
            variable,
        }
    }

    /// The shell word that gives a makefile these, such as `80` and `90a`, and those that it cannot hold.
    pub fn setting_for_make<'a>(&self, archs: &'a [&'a str]) -> Option<(String, &'a [&'a str])> {
        let (name, form) = self.variable.as_ref()?;
        Some(match *form {
            "ALL" if archs.len() > 1 => (format!("{name}=\"{}\"", archs.join(" ")), &[]),
            "ALL" => (format!("{name}={}", archs[0]), &[]),
            form => (
                format!("{name}={}", form.replace("NN", archs[0])),
                &archs[1..],
            ),
        })
    }
}

fn make_variable(text: &str) -> Option<(String, &'static str)> {
    MAKE_VARIABLES.iter().find_map(|(form, value)| {
        let name = pattern(form).captures(text)?[1].to_owned();
        // A setting would not reach a loop's variable, and would drop what is added to another.
        let is_taken = mentions(text, &format!(r"foreach\s+{name}\b|\b{name}\s*\+="));
        (!is_taken).then_some((name, *value))
    })
}

/// The words in the group of each of these patterns, with a variable's words in its place.
fn words_at(
    places: impl Iterator<Item = impl AsRef<str>>,
    text: &str,
    depth: u32,
) -> BTreeSet<String> {
    let word = pattern(r"\$[({](\w+)[)}]|[\w.-]+");
    let (mut words, mut variables) = (BTreeSet::new(), BTreeSet::new());
    for place in places {
        let place = pattern(place.as_ref());
        let values = place.captures_iter(text).filter_map(|found| found.get(1));
        // CMake's CACHE is followed by a description.
        let values = values.filter_map(|value| value.as_str().split("CACHE").next());
        for value in values.filter(|value| !value.contains("$(shell")) {
            for found in word.captures_iter(value) {
                match found.get(1) {
                    Some(name) => variables.insert(name.as_str()),
                    None => words.insert(found[0].to_owned()),
                };
            }
        }
    }
    if depth > 0 && !variables.is_empty() {
        let names = format!("(?:{})", Vec::from_iter(variables).join("|"));
        let assignments = ASSIGNMENTS.map(|form| form.replace("NAME", &names));
        words.extend(words_at(assignments.into_iter(), text, depth - 1));
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architectures_that_a_build_names_are_found() {
        let (make, cmake) = (System::Make, System::CMake);
        for (system, text, expected) in [
            (
                make,
                "nvcc -gencode arch=compute_90,code=sm_90",
                Some(&[90][..]),
            ),
            (
                make,
                "USUAL = sm_90a\nARCH ?= $(USUAL)\nnvcc -arch=$(ARCH)",
                Some(&[90]),
            ),
            (
                make,
                "SMS = 75 90\n$(foreach n,$(SMS),-gencode arch=compute_$(n),code=sm_$(n))",
                Some(&[75, 90]),
            ),
            (make, "nvcc -arch=all-major", Some(&[])),
            (
                make,
                "N = $(shell ask | head -n 10)\nnvcc -arch=sm_$(N)",
                None,
            ),
            (make, "ARCH ?= native\nnvcc -arch=$(ARCH)", None),
            (make, "\t@echo try ARCH=sm_80\nnvcc -arch=$(ARCH)", None),
            (make, "nvcc -arch=compute_75", None),
            (
                cmake,
                "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 70-real\n 90a)",
                Some(&[70, 90]),
            ),
            (
                cmake,
                "set(N \"86;89\" CACHE STRING \"as in 52\")\nset_target_properties(t PROPERTIES CUDA_ARCHITECTURES ${N})",
                Some(&[86, 89]),
            ),
            (
                cmake,
                "list(APPEND CUDA_NVCC_FLAGS -gencode arch=compute_61,code=sm_61)",
                Some(&[61]),
            ),
            (
                cmake,
                "set(CMAKE_CUDA_ARCHITECTURES \"native\")\nlist(APPEND CMAKE_CUDA_ARCHITECTURES 86)",
                None,
            ),
            (
                cmake,
                "if(CMAKE_CUDA_ARCHITECTURES LESS 70)\nknown(sm_80)",
                None,
            ),
            (System::Meson, "cuda_args: ['-arch', 'sm_90']", Some(&[90])),
        ] {
            let own = OwnArchs::of(system, text);
            let found = own.is_named.then(|| Vec::from_iter(own.numbers));
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_makefiles_variable_is_set_in_its_own_form() {
        for (text, expected) in [
            ("nvcc -arch=sm_$(N)", Some(("N=80", 1))),
            ("nvcc -arch=${ARCH}", Some(("ARCH=sm_80", 1))),
            (
                "$(foreach n,$(SMS),-code=sm_$(n))",
                Some(("SMS=\"80 90\"", 0)),
            ),
            ("$(foreach n,75 90,-code=sm_$(n))", None),
            (
                "ARCH= -gencode arch=compute_35,code=sm_35  -gencode a\nB = 1",
                Some(("ARCH=-arch=sm_80", 1)),
            ),
            ("FLAGS = -arch=sm_35\nFLAGS += -Iinclude", None),
            ("FLAGS = -arch=sm_35 -O3", None),
        ] {
            let setting = OwnArchs::of(System::Make, text).setting_for_make(&["80", "90"]);
            let found = setting.as_ref().map(|(word, rest)| (&**word, rest.len()));
            assert_eq!(found, expected, "{text}");
        }
    }
}
