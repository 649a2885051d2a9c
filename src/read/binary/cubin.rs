//! A cubin: an ELF file with the code of one compile or device link, for one architecture.

use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use xxhash_rust::xxh3::xxh3_128;

use super::sections::{File, NameBudget, attributes};
use super::setmaxnreg::Code;
use super::spills::{self, Routine};
use super::window::{u16_at, u32_at};
use super::{stack, target};
use crate::gpu;
use crate::model::{Compiler, Figures, Function, Link, Text};

// The `EIATTR_*` of `cuobjdump -elf`.
const MAX_THREADS: u8 = 0x05;
const REQNTID: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const REGCOUNT: u8 = 0x2f;
const NUM_BARRIERS: u8 = 0x4c;
/// The highest count that `setmaxnreg` takes.
const MOST_COUNT: u32 = 256;
/// The kernel, or a function that it calls, has `setmaxnreg`.
const REG_RECONFIG: u8 = 0x54;

/// In a symbol's `st_other`: it is a kernel.
const ENTRY: u8 = 0x10;
/// From sm_90 on, final code counts the system's share of shared memory. ptxas does not.
const RESERVED_SHARED: u32 = 1024;

/// How final a cubin's figures are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// Compiled with `-rdc`: the device link adds what its callees need.
    Relocatable,
    /// Final as the device link left it.
    Linked,
    /// Final as ptxas left it, in a compile or in a `-dlto` link.
    Whole,
    /// Final, and silent on which of the two tools wrote it. Before CUDA 13 a cubin may not say.
    #[default]
    Final,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cubin {
    /// The same in whatever file and compression the cubin is found.
    pub hash: u128,
    pub stage: Stage,
    pub arch: Text,
    pub compiler: Option<Compiler>,
    /// It holds OpenMP or OpenACC regions. Their link generates the program's own code, and prints no report.
    pub is_offloaded: bool,
    /// Its compiler prints no report, so no log shows whether the build made it.
    pub is_unreported: bool,
    pub kernels: Vec<Function>,
    /// Its code marks every spill, so `spilling` lists all the device functions that do.
    pub marks_spills: bool,
    pub spilling: Vec<Function>,
    /// It has device functions that were compiled apart from their callers.
    pub has_separate_functions: bool,
    /// The bytes of code of each kernel and device function. A kernel's own copy of a function is
    /// `$kernel$function`.
    pub code: Vec<(Text, u64)>,
    /// If it is relocatable: the symbols that it defines, its weak definitions, and its undefined symbols.
    pub exports: Vec<Text>,
    pub shares: Vec<Text>,
    pub needs: Vec<Text>,
    /// If it is relocatable, and the reader was asked to keep such cubins.
    pub bytes: Vec<u8>,
}

pub fn is_cubin(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF") && u16_at(head, 18).is_ok_and(|machine| machine == elf::EM_CUDA.0)
}

impl Cubin {
    pub fn has_code(&self) -> bool {
        !self.code.is_empty() || !self.kernels.is_empty()
    }

    pub fn parse(bytes: &[u8], family_specific: bool, keep_relocatable: bool) -> Result<Self> {
        Ok(Self::with_routines(bytes, family_specific, keep_relocatable)?.0)
    }

    pub(super) fn with_routines(
        bytes: &[u8],
        family_specific: bool,
        keep_relocatable: bool,
    ) -> Result<(Self, Vec<Routine>)> {
        let file = File::parse(bytes).context("a cubin is cut short or damaged")?;
        let tools = file.data(".note.nv.tkinfo", "")?;
        let last_tool = target::words(tools).find_map(|word| match word {
            b"nvlink" => Some(Stage::Linked),
            b"ptxas" => Some(Stage::Whole),
            _ => None,
        });
        let mut cubin = Self {
            hash: xxh3_128(file.bytes),
            stage: match file.header.e_type(LE) {
                elf::ET_REL => Stage::Relocatable,
                _ => last_tool.unwrap_or(Stage::Final),
            },
            arch: target::arch(&file, tools, family_specific)?.into(),
            compiler: target::compiler(&file, tools),
            ..Self::default()
        };
        let routines = cubin.read_symbols(&file).context("a cubin is damaged")?;
        if keep_relocatable && cubin.stage == Stage::Relocatable {
            cubin.bytes = file.bytes.to_vec();
        }
        Ok((cubin, routines))
    }

    fn read_symbols(&mut self, file: &File) -> Result<Vec<Routine>> {
        let symbols = file.table.symbols(LE, file.bytes, elf::SHT_SYMTAB)?;
        ensure!(!symbols.is_empty(), "it has no symbols");
        let mut recorded = recorded_figures(file.data(".nv.info", "")?)?;
        let mut names = NameBudget::of(file.bytes);
        let mut routines = Vec::new();
        for (index, symbol) in symbols.enumerate() {
            let is_code = symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE);
            let is_linkable =
                self.stage == Stage::Relocatable && symbol.st_bind() != elf::STB_LOCAL;
            if !is_code && !is_linkable {
                continue;
            }
            let name = Text::from(names.take(symbols.symbol_name(LE, symbol)?)?);
            match symbol.st_bind() {
                _ if !is_linkable => {}
                _ if symbol.is_undefined(LE) => self.needs.push(name.clone()),
                elf::STB_WEAK => self.shares.push(name.clone()),
                _ => self.exports.push(name.clone()),
            }
            if is_code {
                self.code.push((name.clone(), symbol.st_size(LE)));
                routines.push(Routine {
                    index: index.0,
                    name,
                    is_kernel: symbol.st_other().0 & ENTRY != 0,
                    section: symbols
                        .symbol_section(LE, symbol, index)?
                        .map(|section| section.0),
                    start: symbol.st_value(LE),
                    figures: recorded.remove(&index.0).unwrap_or_default(),
                    saved: 0,
                    spills: None,
                });
            }
        }
        self.marks_spills =
            self.has_spill_marks() && spills::count(file, &mut routines, self.generation())?;
        let printf = symbols.iter().position(|symbol| {
            symbol.is_undefined(LE) && symbols.symbol_name(LE, symbol) == Ok(b"vprintf")
        });
        self.add_rows(file, &routines, printf.map(|index| index as u32))?;
        Ok(routines)
    }

    /// ptxas 12.6 began to mark spills, and instructions have had one form since sm_70.
    fn has_spill_marks(&self) -> bool {
        let is_recent = |compiler: &Compiler| compiler.release() >= vec![12, 6];
        self.generation() >= 70 && self.compiler.as_ref().is_some_and(is_recent)
    }

    fn add_rows(&mut self, file: &File, routines: &[Routine], printf: Option<u32>) -> Result<()> {
        let callers = callers(file.data(".nv.callgraph", "")?)?;
        let none = HashMap::new();
        let frames = stack::Frames {
            file,
            routines,
            calls: callers.as_ref().unwrap_or(&none),
            printf,
        };
        // The linker places a file's own `__shared__` variables, for all of its kernels.
        let shares_memory = file
            .section(".nv_debug.shared", "")
            .is_some_and(|all| all.sh_size(LE) > 0);
        for routine in routines {
            let name = &routine.name;
            self.has_separate_functions |=
                !routine.is_kernel && file.section(".text.", name).is_some();
            if routine.is_kernel {
                let mut kernel = self
                    .kernel(file, routine)
                    .with_context(|| format!("kernel {name:?}"))?;
                if self.generation() >= 70 {
                    kernel.figures.array_stack = frames.arrays(routine)?;
                }
                let calls = callers
                    .as_ref()
                    .is_none_or(|all| all.contains_key(&routine.index));
                if self.stage == Stage::Relocatable && (calls || shares_memory) {
                    kernel.link = Link::Missing;
                }
                self.kernels.push(kernel);
            } else if routine.is_own_function() && routine.figures.spill_bytes() > Some(0) {
                let figures = Figures {
                    registers: None,
                    cumulative_stack: None,
                    stack: routine.figures.stack.or(Some(0)),
                    ..routine.figures
                };
                let symbol = name.strip_prefix('$').and_then(|copy| copy.split_once('$'));
                let symbol = symbol.map_or(name.clone(), |(_, function)| function.into());
                self.spilling.push(Function {
                    spills: routine.spills.clone(),
                    ..Function::device_function(Some(symbol), Some(self.arch.clone()), figures)
                });
            }
        }
        Ok(())
    }

    /// Adds what the kernel's own sections say.
    fn kernel(&self, file: &File, routine: &Routine) -> Result<Function> {
        let name = &routine.name;
        let code = file.section(".text.", name).context("it has no code")?;
        // Before CUDA 11 the count was only kept here.
        let in_header = Some(code.sh_info(LE) >> 24).filter(|count| *count > 0);
        let registers = routine.figures.registers.or(in_header);
        ensure!(registers.is_some(), "it has no register count");
        let size = |prefix| match file.section(prefix, name) {
            Some(section) => u32::try_from(section.sh_size(LE)).context("a size is out of range"),
            None => Ok(0),
        };
        let shared = size(".nv.shared.")?;
        // Before CUDA 13 the barriers were counted in the section's flags.
        let mut barriers = (code.sh_flags(LE).0 >> 20 & 0x7f) as u32;
        let (mut bounds, mut is_marked) = (Vec::new(), false);
        for attribute in attributes(file.data(".nv.info.", name)?) {
            match attribute? {
                (NUM_BARRIERS, [count, ..]) => barriers = u32::from(*count),
                (REG_RECONFIG, _) => is_marked = true,
                // `__launch_bounds__` and `.maxntid`, or the exact block size of `.reqntid`.
                (MAX_THREADS | REQNTID, block) => {
                    let (x, y, z) = (u32_at(block, 0)?, u32_at(block, 4)?, u32_at(block, 8)?);
                    bounds.push(x.saturating_mul(y).saturating_mul(z));
                }
                _ => {}
            }
        }
        let counts_reserved = self.generation() >= 90 && self.stage != Stage::Relocatable;
        let own_shared = shared.checked_sub(RESERVED_SHARED);
        let launch_bound = bounds.into_iter().min().filter(|threads| *threads > 0);
        let budgets = Code::new(
            if is_marked {
                file.data(".text.", name)?
            } else {
                &[]
            },
            self.generation(),
        );
        let [rises, falls] = [true, false].map(|increases| budgets.budgets(increases));
        let start = registers.unwrap_or(0).min(1024).next_multiple_of(8);
        let figures = Figures {
            registers,
            setmaxnreg_inc: rises.last().copied(),
            setmaxnreg_dec: falls.first().copied(),
            setmaxnreg_taken: rises.last().map(|_| rises.iter().sum()),
            setmaxnreg_freed: falls.last().map(|_| {
                falls
                    .iter()
                    .map(|&count| MOST_COUNT.saturating_sub(count))
                    .sum()
            }),
            shared: Some(own_shared.filter(|_| counts_reserved).unwrap_or(shared)),
            local: Some(size(".nv.local.")?).filter(|bytes| *bytes > 0),
            barriers: Some(barriers),
            launch_bound,
            ..routine.figures
        };
        Ok(Function {
            bound_known: true,
            code: NonZeroU32::new(xxh3_128(file.data(".text.", name)?) as u32),
            setmaxnreg: (is_marked || gpu::has_setmaxnreg(&self.arch)).then_some(is_marked),
            split: figures
                .setmaxnreg_inc
                .and_then(|_| budgets.split(launch_bound.unwrap_or(u32::MAX), start))
                .map(Arc::new),
            notes_known: false,
            debug: Some(file.section(".nv_debug_info_reg_sass", "").is_some()),
            spills: routine.spills.clone(),
            ..Function::kernel(Some(name.clone()), Some(self.arch.clone()), figures)
        })
    }

    /// The `90` of `sm_90a`.
    fn generation(&self) -> u32 {
        let number = self.arch.trim_matches(|c: char| !c.is_ascii_digit());
        number.parse().unwrap_or(0)
    }
}

/// The symbols that call anything, each with its callees. `None` if there is no graph.
fn callers(graph: &[u8]) -> Result<Option<HashMap<usize, Vec<usize>>>> {
    let pair = |pair: &[u8]| Ok((u32_at(pair, 0)? as usize, u32_at(pair, 4)? as usize));
    let pairs: Vec<_> = graph.chunks(8).map(pair).collect::<Result<_>>()?;
    // Its lists hold direct calls, functions whose address is taken, and indirect calls. The latter two have a prototype.
    let lists = Vec::from_iter(pairs.split(|pair| pair.0 == 0).skip(1));
    let list = |nth: usize| lists.get(nth).copied().unwrap_or_default().iter().copied();
    let mut callers = HashMap::from_iter(pairs.iter().map(|pair| (pair.0, Vec::new())));
    let by_prototype = list(1)
        .map(|(function, prototype)| (prototype, function))
        .into_group_map();
    let indirect = list(2).flat_map(|(caller, prototype)| {
        by_prototype
            .get(&prototype)
            .into_iter()
            .flatten()
            .map(move |&callee| (caller, callee))
    });
    for (caller, callee) in list(0).chain(indirect) {
        callers.entry(caller).or_default().push(callee);
    }
    Ok((!graph.is_empty()).then_some(callers))
}

/// Registers and stack by symbol index. A later record replaces an earlier one.
fn recorded_figures(info: &[u8]) -> Result<HashMap<usize, Figures>> {
    let mut all: HashMap<usize, Figures> = HashMap::new();
    for attribute in attributes(info) {
        let (id @ (REGCOUNT | FRAME_SIZE | MIN_STACK_SIZE), value) = attribute? else {
            continue;
        };
        let figures = all.entry(u32_at(value, 0)? as usize).or_default();
        let figure = Some(u32_at(value, 4)?);
        match id {
            REGCOUNT => figures.registers = figure,
            FRAME_SIZE => figures.stack = figure,
            // As with ptxas, there is none at zero, or where recursion leaves it open.
            _ => figures.cumulative_stack = figure.filter(|size| !matches!(*size, 0 | u32::MAX)),
        }
    }
    Ok(all)
}
