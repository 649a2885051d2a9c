//! A cubin's ELF sections by name, and the attribute records that some of them hold.

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashMapExt};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};

use super::window::{u16_at, u32_at, u64_at};

type Header = FileHeader64<LE>;

pub struct File<'a> {
    /// Without the padding that a fat binary adds.
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub table: SectionTable<'a, Header>,
    /// By a prefix and a function's name, or else by the whole name and nothing.
    sections: HashMap<(&'a str, &'a str), &'a SectionHeader64<LE>>,
}

impl<'a> File<'a> {
    const PER_FUNCTION: [&'static str; 4] = [".text.", ".nv.info.", ".nv.shared.", ".nv.local."];

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::parse(bytes)?;
        header.endian()?;
        let table = header.sections(LE, bytes)?;
        let segments = header.program_headers(LE, bytes)?;
        let end_of = |start: u64, len: usize| start.saturating_add(len as u64);
        let mut end = end_of(header.e_shoff(LE), size_of_val(table.iter().as_slice()))
            .max(end_of(header.e_phoff(LE), size_of_val(segments)));
        let mut sections = HashMap::with_capacity(table.len());
        let mut names = NameBudget::of(bytes);
        for section in table.iter() {
            if section.sh_type(LE) == elf::SHT_PROGBITS {
                end = end.max(section.sh_offset(LE).saturating_add(section.sh_size(LE)));
            }
            let name = names.take(table.section_name(LE, section)?)?;
            let split = |prefix: &&'a str| Some((*prefix, name.strip_prefix(prefix)?));
            let key = Self::PER_FUNCTION.iter().find_map(split);
            sections.entry(key.unwrap_or((name, ""))).or_insert(section);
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

    pub fn section(&self, prefix: &str, name: &str) -> Option<&'a SectionHeader64<LE>> {
        self.sections.get(&(prefix, name)).copied()
    }

    /// An absent section is empty.
    pub fn data(&self, prefix: &str, name: &str) -> Result<&'a [u8]> {
        let Some(section) = self.section(prefix, name) else {
            return Ok(&[]);
        };
        let data = section.data(LE, self.bytes);
        data.with_context(|| format!("a cubin's section {prefix}{name} is cut short"))
    }

    /// The relocations of a section, each as its place, its symbol's index and its addend.
    pub fn relocations(&self, name: &str) -> Result<Vec<(usize, usize, u64)>> {
        let (table, mut all) = (self.data(name, "")?, Vec::new());
        for (form, size) in [(".rel", 16), (".rela", 24)] {
            for entry in self.data(&format!("{form}{name}"), "")?.chunks_exact(size) {
                let (at, symbol) = (u64_at(entry, 0)? as usize, u32_at(entry, 12)? as usize);
                // The short form leaves its addend in the table.
                let addend = u64_at(entry, 16).or_else(|_| u64_at(table, at));
                all.push((at, symbol, addend.unwrap_or(0)));
            }
        }
        Ok(all)
    }
}

/// Names may overlap in their table, so a small damaged file could spell huge ones.
pub struct NameBudget(usize);

impl NameBudget {
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.len().saturating_mul(8))
    }

    pub fn take<'a>(&mut self, name: &'a [u8]) -> Result<&'a str> {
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
