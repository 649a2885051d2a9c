//! Recognises the errors that show what a failed build needs from its toolkit.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    Nvcc,
    OlderHostCompiler,
    OlderGlibc,
    /// GCC checked its PTX with a ptxas that refused it.
    OlderPtxas,
    /// C++17, for the toolkit's own headers.
    NewerDialect,
    /// What CUDA 13 took out of its API.
    OlderApi,
    /// A file with which nvcc links.
    LinkStub,
    /// A GPU, for the architecture `native`.
    Gpu,
    /// The number of an architecture that nvcc refused.
    Arch(u32),
    /// A header, a library without its `lib`, or a program.
    File(String),
}

type Form = (&'static str, fn(&str) -> Option<Lack>);

/// Each pattern's capture group is passed to its function.
const FORMS: [Form; 15] = [
    (r"^nvptx-as: (ptxas) returned", |_| Some(Lack::OlderPtxas)),
    (r"\bnvcc: (?:command )?(not found|No such file)", |_| {
        Some(Lack::Nvcc)
    }),
    (
        r"(No CMAKE_CUDA_COMPILER could be found|Failed to find nvcc|CUDA Toolkit not found)",
        |_| Some(Lack::Nvcc),
    ),
    (r"unsupported (GNU|clang) version", |_| {
        Some(Lack::OlderHostCompiler)
    }),
    (
        r#"exception specification is incompatible with that of previous function "(rsqrt|cospi|sinpi)f?""#,
        |_| Some(Lack::OlderGlibc),
    ),
    (
        r"#error (Thrust|CUB|libcu\+\+) requires at least C\+\+ ?17",
        |_| Some(Lack::NewerDialect),
    ),
    (
        r"(?:rror|undefined reference).*(cudaThread(?:Synchronize|Exit)|cudaDeviceProp\W+ has no member|\bto \W+cudaMemLocation|cudaGraphEdgeData|CUctxCreateParams)",
        |_| Some(Lack::OlderApi),
    ),
    (r#"set to "(native)", but no (?:NVIDIA )?GPU"#, |_| {
        Some(Lack::Gpu)
    }),
    (
        r"Value 'sm_([0-9]+)' is not defined for option 'gpu-",
        |number| number.parse().ok().map(Lack::Arch),
    ),
    (r"/crt/(link)\.stub: No such file", |_| Some(Lack::LinkStub)),
    (
        r"Unsupported gpu architecture '(?:compute|sm)_([0-9]+)",
        |number| number.parse().ok().map(Lack::Arch),
    ),
    (
        r"fatal error: '?([\w./]{1,80})(?:: No such file|' file not found)",
        file,
    ),
    (
        r"(?:cannot find|unable to find library) -l([\w-]{1,80})",
        file,
    ),
    (r#"(?:^ +|target ")CUDA::(\w{1,80})(?:$|")"#, file),
    (
        r"\b(tileiras): (?:command )?(?:not found|No such file)",
        file,
    ),
];

fn file(name: &str) -> Option<Lack> {
    Some(Lack::File(name.to_owned()))
}

impl Lack {
    /// Every line of [`FORMS`] has one of these.
    pub const HINTS: &str =
        "rror|fatal| f(?:ind|ound)|No such|CUDA::|, but no |undefined ref|nvptx-as";

    pub fn of(line: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[Regex; FORMS.len()]> =
            LazyLock::new(|| FORMS.map(|(form, _)| Regex::new(form).expect("a valid pattern")));
        PATTERNS
            .iter()
            .zip(FORMS)
            .find_map(|(pattern, (_, lack))| lack(&pattern.captures(line.trim_end())?[1]))
    }
}
