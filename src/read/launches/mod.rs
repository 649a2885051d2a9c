//! Finds each CUDA or HIP kernel's launches in x86-64 host code, with their threads and shared bytes.
//!
//! [`read`] takes one ELF file: `image` loads it, `functions` finds what calls what, and `survey`
//! has `walk` interpret each function that launches, keeping track of constants and stack
//! addresses. [`resolve`] then puts the files of a build together. Work is limited in steps, so the
//! same bytes always give the same answer.
//!
//! # Unknown, but never wrong
//!
//! - A size that comes from the heap, a global variable, a lookup table, floating-point arithmetic
//!   or another file. A public function may have any caller, unless it is linked into a program, and so may a
//!   template's instance in a library.
//! - A size on the stack above an array that is indexed at run time, or above a variable whose
//!   address is given to code that is not followed.
//! - The sizes of a kernel that has several, if the code asks for its limits and so may pick one that fits.
//! - Any launch in code for other machines, COFF, `-flto` objects, the large code models and
//!   stripped files. One such file leaves no kernel of the build complete.
//!
//! # Assumptions
//!
//! - The code keeps to the System V ABI, and a shared library's own definitions are the ones that it calls.
//! - An unknown index into a stack array is not negative, unless it was seen to count down.
//! - Code out of sight writes only upwards from a stack address that it is given. If it keeps the
//!   address and writes later, in a call that gets none, it stops short of the next address that
//!   the frame's function passes on. See `stack`.
//! - An import that is laid out as if it never returned does not. See `noreturn`.
//! - Both ways out of a branch on an unknown value are possible. Two tests of one value are
//!   recognised, but not every way in which conditions depend on each other. So a launch that is
//!   [`Launch::one_of_several`] may be on a path that no input takes, and any launch may be in code
//!   that is never run.
//! - Kernels are launched only by the files that were read, through functions that these name:
//!   not from device code, and not through `dlsym` or a driver entry point.

mod arithmetic;
mod body;
mod branches;
mod calls;
mod device;
mod exceptions;
mod findings;
mod functions;
mod image;
mod instructions;
mod library;
mod machine;
mod noreturn;
mod resolve;
mod stack;
mod state;
mod survey;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use crate::model::OptIn;
use functions::Functions;
use image::{Elf, Linkage};
use library::Known;
pub use resolve::{Resolved, resolve};

/// The steps that any file may take, and one more for every four of its bytes. A step is about the work
/// of following one instruction.
const FILE_STEPS: usize = 6_000_000;

/// The dynamic shared bytes that are asked for on a kernel's behalf.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Asked {
    /// The most that they may be.
    pub most: u32,
    pub seen: OptIn,
}

impl Asked {
    const ANY: Self = Self::perhaps(u32::MAX);

    const fn perhaps(most: u32) -> Self {
        Self {
            most,
            seen: OptIn::None,
        }
    }

    fn add(&mut self, other: Self) {
        (self.most, self.seen) = (self.most.max(other.most), self.seen.max(other.seen));
    }
}

/// One way in which a kernel is launched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Launch {
    /// Threads per block.
    pub threads: Option<u32>,
    pub dynamic_shared: Option<u32>,
    /// The same call has other sizes too, and a branch or a loop picks this one.
    pub one_of_several: bool,
    /// That function asks for what may tell how much shared memory the GPU has.
    pub asks_device: bool,
    /// The symbol of the host function that gives the size, or that holds the launch.
    pub caller: String,
    /// The index of the file with that function.
    pub file: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelLaunches {
    pub launches: Vec<Launch>,
    /// There is a launch, each has known threads, and the build's host code makes no other.
    /// Dynamic shared bytes may still be unknown.
    pub complete: bool,
    /// Its address goes where it is not followed, perhaps to a library that was not read.
    pub escapes: bool,
    /// Another file can name it.
    pub is_exported: bool,
    pub is_cooperative: bool,
    pub opt_in: Asked,
    /// The part of that which the kernel's own file is seen to ask for.
    pub own_opt_in: OptIn,
    /// The host code makes no other launch, and each has known dynamic shared bytes.
    pub has_all_bytes: bool,
    /// Another file names it to opt in, and may pass it on.
    may_be_handed: bool,
}

/// What one file says about launches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostCode {
    kind: FileKind,
    kernels: Vec<Kernel>,
    launches: Vec<Record>,
    /// Hashes of its undefined symbols.
    imports: Vec<u64>,
    /// Those of them whose address it may take.
    taken_imports: Vec<u64>,
    launches_by_pointer: bool,
    /// Any kernel may have launches that were not seen.
    partial: bool,
    /// The shared bytes that it asks for on behalf of imports.
    opt_ins: Vec<(String, Asked)>,
    /// The most that it may ask for a kernel that it gets as a value.
    opt_in_by_pointer: u32,
    has_main: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum FileKind {
    Object,
    Library,
    Program,
    #[default]
    Unreadable,
}

#[derive(Clone, Debug, PartialEq)]
struct Kernel {
    symbol: String,
    /// The hash of its host function's name, if other files can use it.
    export: Option<(u64, Linkage)>,
    /// The same of its handle, in HIP.
    handle: Option<u64>,
    escapes: bool,
    is_queried: bool,
    is_cooperative: bool,
    opt_in: Asked,
    /// Its address lies in memory from which other code may take it.
    is_exposed: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Own(usize),
    /// An undefined symbol. It counts if it is a kernel of another file.
    Import(String),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
struct Record {
    target: Target,
    /// Its `file` is not known until the build is resolved.
    launch: Launch,
    /// It counts only if some file imports a symbol with one of these hashes.
    if_imported: Option<Vec<u64>>,
    /// Or if the file is a library, whose users may call this instance of a template.
    is_in_template: bool,
}

/// The steps that are left.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(steps);
        (self.0 > 0).then_some(())
    }
}

impl HostCode {
    /// The threads and dynamic shared memory of each launch that it has, with the kernel's symbol if known.
    pub fn sizes(&self) -> impl Iterator<Item = (Option<&str>, Option<u32>, Option<u32>)> {
        self.launches.iter().map(|Record { target, launch, .. }| {
            let symbol = match target {
                Target::Own(at) => Some(&*self.kernels[*at].symbol),
                Target::Import(name) => Some(&**name),
                Target::Unknown => None,
            };
            (symbol, launch.threads, launch.dynamic_shared)
        })
    }

    pub fn is_readable(&self) -> bool {
        self.kind != FileKind::Unreadable
    }
}

/// Reads an object, a program or a shared library. Of anything else, and of a file that cannot be
/// decoded, the result says that it may hold any launch.
pub fn read(bytes: &[u8]) -> HostCode {
    let unreadable = || HostCode {
        partial: true,
        ..HostCode::default()
    };
    decode(bytes, &mut Budget(FILE_STEPS + bytes.len() / 4)).unwrap_or_else(unreadable)
}

fn decode(bytes: &[u8], budget: &mut Budget) -> Option<HostCode> {
    let elf = Elf::parse(bytes)?;
    let mut code = HostCode {
        kind: elf.kind,
        ..HostCode::default()
    };
    let mut launches = elf.has_device_code();
    for (name, undefined) in elf.names(budget)? {
        if name == b"__gnu_lto_slim" {
            return None;
        } else if undefined {
            code.imports.push(value::hash(name));
        }
        let known = library::known_cuda(name);
        launches |= known.is_some_and(|known| {
            known.launches() || matches!(known, Known::Register | Known::SetAttribute)
        });
        code.has_main |= name == b"main" && !undefined;
    }
    // Stripping leaves the names that a linked-in runtime has for its own functions.
    if elf.is_stripped() && (launches || memchr::memmem::find(bytes, b"cudaLaunchKernel").is_some())
    {
        return None;
    }
    if launches {
        let image = elf.load(budget)?;
        survey::survey(&Functions::scan(&image, budget)?, budget, &mut code);
    } else {
        code.taken_imports = code.imports.clone();
        code.taken_imports.sort_unstable();
    }
    Some(code)
}
