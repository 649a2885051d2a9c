//! A cubin's line table, which `-lineinfo` adds.
//!
//! It is a DWARF line program. An extension of NVIDIA's gives each row of an inlined function the
//! row of its call.

use gimli::{DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineRow, LittleEndian};
use object::read::elf::Sym;
use object::{LittleEndian as LE, SymbolIndex, elf};

use super::sections::File;
use crate::model::{SourceLine, Text};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Its first operand is the row of the call in this sequence, counted from 1, or 0.
const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
/// What precedes a function's address. Other relocations are shorter, and not needed.
const SET_ADDRESS: [u8; 3] = [0, 9, 2];
const DEEPEST_CHAIN: usize = 256;

struct Row {
    line: SourceLine,
    call: Option<usize>,
}

#[derive(Default)]
pub struct Lines {
    rows: Vec<Row>,
    /// Sorted: the address at which each row begins to hold.
    starts: Vec<(u64, usize)>,
}

/// Every function's section starts at 0, so an address here holds the section too.
fn address(section: usize, offset: u64) -> u64 {
    ((section as u64) << 32).wrapping_add(offset)
}

impl Lines {
    /// `None` where there is no table, or it cannot be read.
    pub fn of(file: &File) -> Option<Self> {
        let table = relocated(file).filter(|table| !table.is_empty())?;
        let (mut lines, mut at) = (Self::default(), 0);
        while at < table.len() {
            let program = DebugLine::new(&table, LittleEndian)
                .program(DebugLineOffset(at), 8, None, None)
                .ok()?;
            let header = program.header();
            at += header.unit_length() + usize::from(header.format().initial_length_size());
            lines.follow(program)?;
        }
        lines.starts.sort_unstable();
        Some(lines)
    }

    fn follow(&mut self, mut program: gimli::IncompleteLineProgram<Bytes>) -> Option<()> {
        let header = program.header().clone();
        let paths = Vec::from_iter(header.file_names().iter().map(|file| {
            let parts = file
                .directory(&header)
                .into_iter()
                .chain([file.path_name()]);
            let path = std::path::PathBuf::from_iter(parts.filter_map(text));
            Text::from(path.to_string_lossy())
        }));
        let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
        let (mut first, mut call) = (self.rows.len(), None);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                let nth = gimli::leb128::read::unsigned(&mut operands).ok()?;
                call = (nth as usize)
                    .checked_sub(1)
                    .map(|nth| first.saturating_add(nth));
            }
            if !row.execute(instruction, &mut program).ok()? {
                continue;
            }
            if row.end_sequence() {
                (first, call) = (self.rows.len(), None);
            } else {
                let path = paths.get((row.file_index() as usize).checked_sub(1)?)?;
                let line = row.line().map_or(0, |line| line.get() as u32);
                self.starts.push((row.address(), self.rows.len()));
                self.rows.push(Row {
                    line: (path.clone(), line),
                    call: call.filter(|&call| call < self.rows.len()),
                });
            }
            row.reset(&header);
        }
        Some(())
    }

    /// The line of an instruction, then the call that it was inlined at, and so on outwards.
    pub fn chain(&self, section: usize, offset: u64) -> Vec<SourceLine> {
        let after = self
            .starts
            .partition_point(|&(start, _)| start <= address(section, offset));
        let own = self.starts[..after]
            .last()
            .filter(|&&(start, _)| start >= address(section, 0));
        let rows = std::iter::successors(own.map(|&(_, row)| row), |&row| self.rows[row].call);
        let mut chain = Vec::from_iter(
            rows.take(DEEPEST_CHAIN)
                .map(|row| self.rows[row].line.clone()),
        );
        // ptxas can repeat a line.
        chain.dedup();
        chain
    }
}

fn text(value: gimli::AttributeValue<Bytes<'_>>) -> Option<&str> {
    match value {
        gimli::AttributeValue::String(bytes) => bytes.to_string().ok(),
        _ => None,
    }
}

/// The table, with each function's address filled in.
fn relocated(file: &File) -> Option<Vec<u8>> {
    let mut table = file.data(".debug_line", "").ok()?.to_vec();
    let symbols = file.table.symbols(LE, file.bytes, elf::SHT_SYMTAB).ok()?;
    for (at, index, addend) in file.relocations(".debug_line").ok()? {
        if table.get(..at)?.ends_with(&SET_ADDRESS) {
            let index = SymbolIndex(index);
            let symbol = symbols.symbol(index).ok()?;
            let section = symbols.symbol_section(LE, symbol, index).ok()?;
            let offset = symbol.st_value(LE).wrapping_add(addend);
            let address = address(section.map_or(0, |section| section.0), offset);
            *table[at..].first_chunk_mut()? = address.to_le_bytes();
        }
    }
    Some(table)
}
