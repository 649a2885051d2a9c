//! A cubin: an ELF file with the code of one compile or device link, for one architecture.

use anyhow::{Context, Result, bail, ensure};
use foldhash::{HashMap, HashMapExt};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use xxhash_rust::xxh3::xxh3_128;

use super::target::Marks;
use super::window::{u16_at, u32_at};
use crate::model::{Compiler, Figures, Function, Text};

// The `EIATTR_*` of `cuobjdump -elf`.
const MAX_THREADS: u8 = 0x05;
const REQNTID: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const REGCOUNT: u8 = 0x2f;

/// In a symbol's `st_other`: it is a kernel.
const ENTRY: u8 = 0x10;
/// From sm_90 on, final code counts the system's share of shared memory. ptxas does not.
const RESERVED_SHARED: u32 = 1024;

type Header = FileHeader64<LE>;

/// How final a cubin's figures are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Compiled with `-rdc`: the device link adds what its callees need.
    Relocatable,
    /// Final, and calls functions that were compiled apart from their callers.
    Linked,
    /// Final as ptxas left it.
    Whole,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cubin {
    /// The same in whatever file and compression the cubin is found.
    pub hash: u128,
    pub stage: Stage,
    pub arch: Text,
    pub compiler: Option<Compiler>,
    pub kernels: Vec<Function>,
    /// The symbols of its device functions. A kernel's own copy of one is `$kernel$function`.
    pub functions: Vec<Text>,
}

pub fn is_cubin(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF") && u16_at(head, 18).is_ok_and(|machine| machine == elf::EM_CUDA.0)
}

impl Cubin {
    pub fn parse(bytes: &[u8], family_specific: bool) -> Result<Self> {
        let file = File::parse(bytes).context("a cubin is cut short or damaged")?;
        let marks = Marks {
            abi: file.header.e_ident.abi_version,
            version: file.header.e_version(LE),
            flags: file.header.e_flags(LE).0,
            tools: file.data(".note.nv.tkinfo", "")?,
            compat: file.data(".nv.compat", "")?,
            family_specific,
        };
        let mut cubin = Self {
            hash: xxh3_128(file.bytes),
            stage: match file.header.e_type(LE) {
                elf::ET_REL => Stage::Relocatable,
                _ => Stage::Whole,
            },
            arch: marks.arch()?.into(),
            compiler: marks.compiler(),
            kernels: Vec::new(),
            functions: Vec::new(),
        };
        cubin.read_symbols(&file).context("a cubin is damaged")?;
        Ok(cubin)
    }

    fn read_symbols(&mut self, file: &File) -> Result<()> {
        let symbols = file.table.symbols(LE, file.bytes, elf::SHT_SYMTAB)?;
        ensure!(!symbols.is_empty(), "it has no symbols");
        let mut recorded = recorded_figures(file.data(".nv.info", "")?)?;
        let mut names = NameBudget::of(file.bytes);
        for (index, symbol) in symbols.enumerate() {
            if symbol.st_type() != elf::STT_FUNC || symbol.is_undefined(LE) {
                continue;
            }
            let name = names.take(symbols.symbol_name(LE, symbol)?)?;
            if symbol.st_other().0 & ENTRY == 0 {
                if self.stage == Stage::Whole && file.section(".text.", name).is_some() {
                    self.stage = Stage::Linked;
                }
                self.functions.push(name.into());
                continue;
            }
            let figures = recorded.remove(&index.0).unwrap_or_default();
            let figures = self
                .complete(figures, file, name)
                .with_context(|| format!("kernel {name:?}"))?;
            self.kernels.push(Function {
                bound_known: true,
                ..Function::kernel(Some(name.into()), Some(self.arch.clone()), figures)
            });
        }
        Ok(())
    }

    /// Adds what the kernel's own sections say.
    fn complete(&self, recorded: Figures, file: &File, name: &str) -> Result<Figures> {
        let code = file.section(".text.", name).context("it has no code")?;
        // Before CUDA 11 the count was only kept here.
        let in_header = Some(code.sh_info(LE) >> 24).filter(|count| *count > 0);
        let registers = recorded.registers.or(in_header);
        ensure!(registers.is_some(), "it has no register count");
        let size = |prefix| match file.section(prefix, name) {
            Some(section) => u32::try_from(section.sh_size(LE)).context("a size is out of range"),
            None => Ok(0),
        };
        let shared = size(".nv.shared.")?;
        Ok(Figures {
            registers,
            shared: Some(shared.checked_sub(self.reserved_shared()).unwrap_or(shared)),
            local: Some(size(".nv.local.")?).filter(|bytes| *bytes > 0),
            launch_bound: launch_bound(file.data(".nv.info.", name)?)?,
            ..recorded
        })
    }

    fn reserved_shared(&self) -> u32 {
        let number = self.arch.trim_matches(|c: char| !c.is_ascii_digit());
        let reserves = number.parse().is_ok_and(|number: u32| number >= 90);
        if reserves && self.stage != Stage::Relocatable {
            RESERVED_SHARED
        } else {
            0
        }
    }
}

struct File<'a> {
    /// Without the padding that a fat binary adds.
    bytes: &'a [u8],
    header: &'a Header,
    table: SectionTable<'a, Header>,
    /// By a known prefix, or none, and the rest of the name.
    sections: HashMap<(&'a str, &'a str), &'a SectionHeader64<LE>>,
}

impl<'a> File<'a> {
    const PER_FUNCTION: [&'static str; 4] = [".text.", ".nv.info.", ".nv.shared.", ".nv.local."];
    const PER_CUBIN: [&'static str; 3] = [".nv.info", ".nv.compat", ".note.nv.tkinfo"];

    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::parse(bytes)?;
        header.endian()?;
        let table = header.sections(LE, bytes)?;
        let segments = header.program_headers(LE, bytes)?;
        let mut end = (header
            .e_shoff(LE)
            .saturating_add(size_of_val(table.iter().as_slice()) as u64))
        .max(
            header
                .e_phoff(LE)
                .saturating_add(size_of_val(segments) as u64),
        );
        let mut sections = HashMap::with_capacity(table.len());
        let mut names = NameBudget::of(bytes);
        for section in table.iter() {
            if section.sh_type(LE) == elf::SHT_PROGBITS {
                end = end.max(section.sh_offset(LE).saturating_add(section.sh_size(LE)));
            }
            let name = names.take(table.section_name(LE, section)?)?;
            let split = |prefix: &&'a str| Some((*prefix, name.strip_prefix(prefix)?));
            let key = Self::PER_FUNCTION.iter().find_map(split);
            if let Some(key) = key.or(Self::PER_CUBIN.contains(&name).then_some((name, ""))) {
                sections.entry(key).or_insert(section);
            }
        }
        let is_padding = |rest: &[u8]| rest.iter().all(|byte| *byte == 0);
        let (whole, rest) = usize::try_from(end)
            .ok()
            .and_then(|end| bytes.split_at_checked(end))
            .context("its code is absent")?;
        Ok(Self {
            bytes: if is_padding(rest) { whole } else { bytes },
            header,
            table,
            sections,
        })
    }

    fn section(&self, prefix: &str, name: &str) -> Option<&'a SectionHeader64<LE>> {
        self.sections.get(&(prefix, name)).copied()
    }

    /// An absent section is empty.
    fn data(&self, prefix: &str, name: &str) -> Result<&'a [u8]> {
        let Some(section) = self.section(prefix, name) else {
            return Ok(&[]);
        };
        let data = section.data(LE, self.bytes);
        data.with_context(|| format!("a cubin's section {prefix}{name} is cut short"))
    }
}

/// Names may overlap in their table, so a small damaged file could spell huge ones.
struct NameBudget(usize);

impl NameBudget {
    fn of(bytes: &[u8]) -> Self {
        Self(bytes.len().saturating_mul(8))
    }

    fn take<'a>(&mut self, name: &'a [u8]) -> Result<&'a str> {
        let left = self.0.checked_sub(name.len());
        self.0 = left.context("its names are longer than it is")?;
        str::from_utf8(name).context("a name is not text")
    }
}

/// The records of an attribute section: an id and its value.
pub fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = Result<(u8, &[u8])>> {
    fn next<'a>(bytes: &mut &'a [u8]) -> Result<(u8, &'a [u8])> {
        let all = std::mem::take(bytes);
        let size = usize::from(u16_at(all, 2)?);
        let value = match all[0] {
            1..=3 => 2..4,
            4 => 4..4 + size,
            format => bail!("an attribute has the unknown format {format}"),
        };
        *bytes = all.get(value.end..).context("an attribute is cut short")?;
        Ok((all[1], &all[value]))
    }
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| next(&mut bytes)))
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

/// `__launch_bounds__` and `.maxntid`, or the exact block size of `.reqntid`.
fn launch_bound(info: &[u8]) -> Result<Option<u32>> {
    let mut bound: Option<u32> = None;
    for attribute in attributes(info) {
        if let (MAX_THREADS | REQNTID, value) = attribute? {
            let threads = u32_at(value, 0)?
                .saturating_mul(u32_at(value, 4)?)
                .saturating_mul(u32_at(value, 8)?);
            bound = Some(bound.map_or(threads, |bound| bound.min(threads)));
        }
    }
    Ok(bound.filter(|threads| *threads > 0))
}
