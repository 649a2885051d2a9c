//! The functions of a file and what each refers to, from one pass over its code.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};
use memchr::memmem;

use super::image::{Content, Image, Linkage};
use super::library::{self, Known};
use super::noreturn::Evidence;
use super::{Budget, exceptions};

#[derive(Default)]
pub struct Function<'a> {
    pub name: &'a [u8],
    /// The names that other files can use.
    pub exports: Vec<(&'a [u8], Linkage)>,
    /// Its code: the entry's range, then the cold parts that the compiler moved away.
    pub ranges: Vec<Range<u64>>,
    pub calls: Vec<u64>,
    /// The functions and imports whose address it takes.
    pub mentions: Vec<u64>,
    pub callers: Vec<usize>,
    /// Whether a chain of direct calls leads from it to a launch.
    pub launches: bool,
    pub is_cold_part: bool,
    /// Another file may define it otherwise.
    pub is_default: bool,
    returns: bool,
}

pub struct Functions<'a> {
    pub image: &'a Image<'a>,
    /// Sorted by address.
    pub all: Vec<Function<'a>>,
    /// Functions and imports whose address is stored in data.
    pub in_data: HashSet<u64>,
    pub exception_tables: HashMap<u64, u64>,
    /// HIP names a kernel by a constant that holds the address of its stub.
    pub is_hip: bool,
    starts: HashMap<u64, usize>,
    known: HashMap<u64, Known>,
    /// The imports that never return.
    no_return: HashSet<u64>,
}

impl Function<'_> {
    pub fn start(&self) -> u64 {
        self.ranges[0].start
    }

    pub fn size(&self) -> u64 {
        self.ranges
            .iter()
            .map(|range| range.end - range.start)
            .sum()
    }

    pub fn is_stub(&self) -> bool {
        memmem::find(self.name, b"__device_stub_").is_some()
    }

    /// Whether it is one of `cuda_runtime.h`'s overloads, which only hand a kernel on to the runtime.
    pub fn is_overload(&self) -> bool {
        regex::bytes::regex!(
            r"^_ZZ?L?\d+cuda(?:Func[SG]et|Launch(?:Cooperative)?Kernel|OccupancyMaxActive)"
        )
        .is_match(self.name)
    }
}

impl<'a> Functions<'a> {
    pub fn scan(image: &'a Image<'a>, budget: &mut Budget) -> Option<Self> {
        let mut this = Self::list(image);
        let mut evidence = Evidence::default();
        for index in 0..this.all.len() {
            this.scan_function(index, &mut evidence, budget)?;
        }
        this.no_return = evidence.conclude(|callee| !this.returns(callee));
        this.join_cold_parts();
        for section in &image.sections {
            if matches!(section.content, Content::Constant | Content::Variable) {
                let words = section
                    .bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|w| u64::from_le_bytes(*w));
                let is_in_handle = |word: &u64| {
                    this.is_hip && this.at(*word).is_some_and(|at| this.all[at].is_stub())
                };
                let found: Vec<_> = words
                    .filter(|word| !is_in_handle(word))
                    .filter_map(|word| this.named(word))
                    .collect();
                this.in_data.extend(found);
            }
        }
        this.link_callers();
        Some(this)
    }

    fn list(image: &'a Image<'a>) -> Self {
        let mut symbols: Vec<_> = image.functions.iter().collect();
        symbols.sort_by_key(|s| (s.range.start, std::cmp::Reverse((s.linkage, s.range.end))));
        let mut known: HashMap<_, _> = (image.imports.iter())
            .filter_map(|(&address, name)| Some((address, library::known(name)?)))
            .collect();
        let mut all: Vec<Function> = Vec::new();
        for symbol in symbols {
            let start = symbol.range.start;
            // The CUDA runtime is usually linked in. Its own code is not read.
            if let Some(effect) = library::known_cuda(symbol.name) {
                known.insert(start, effect);
                continue;
            } else if symbol.name.starts_with(b"libcudart_static_") || symbol.range.is_empty() {
                continue;
            }
            if all.last().is_none_or(|last| last.start() != start) {
                if let Some(last) = all.last_mut() {
                    last.ranges[0].end = last.ranges[0].end.min(start);
                }
                all.push(Function {
                    name: symbol.name,
                    ranges: vec![symbol.range.clone()],
                    is_cold_part: memmem::find(symbol.name, b".cold").is_some(),
                    is_default: symbol.is_default,
                    ..Function::default()
                });
            }
            if let Some(last) = all
                .last_mut()
                .filter(|_| symbol.linkage != Linkage::Private)
            {
                last.exports.push((symbol.name, symbol.linkage));
            }
        }
        let starts = all
            .iter()
            .enumerate()
            .map(|(index, f)| (f.start(), index))
            .collect();
        let (in_data, no_return) = Default::default();
        Self {
            image,
            all,
            in_data,
            exception_tables: exceptions::tables(image),
            is_hip: image
                .imports
                .values()
                .any(|name| name == b"__hipRegisterFunction"),
            starts,
            known,
            no_return,
        }
    }

    fn scan_function(
        &mut self,
        index: usize,
        evidence: &mut Evidence,
        budget: &mut Budget,
    ) -> Option<()> {
        let range = self.all[index].ranges[0].clone();
        budget.spend(((range.end - range.start) / 32) as usize)?;
        let (mut calls, mut mentions, mut returns) = (Vec::new(), Vec::new(), false);
        let mut decoder = decoder(self.image, &range)?;
        let mut instruction = Instruction::default();
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let flow = instruction.flow_control();
            returns |= matches!(flow, FlowControl::Return | FlowControl::IndirectBranch);
            let target = self.target(&instruction);
            let is_import = |a| self.image.imports.contains_key(&a) && self.known(a).is_none();
            evidence.see(&instruction, target, target.is_some_and(is_import));
            if let Some(target) = target {
                let is_call = instruction.mnemonic() == Mnemonic::Call;
                if is_call || !range.contains(&target) {
                    calls.push(target);
                    returns |= !is_call;
                }
            } else if let Some(address) = self.address_in(&instruction) {
                mentions.extend(self.named(self.through_got(address).unwrap_or(address)));
            }
        }
        evidence.end_function();
        let function = &mut self.all[index];
        (function.calls, function.mentions, function.returns) = (calls, mentions, returns);
        Some(())
    }

    /// Gives each cold part to the function that jumps into it.
    fn join_cold_parts(&mut self) {
        for index in 0..self.all.len() {
            if self.all[index].is_cold_part {
                continue;
            }
            for target in self.all[index].calls.clone() {
                let Some(part) = self.cold_part(target) else {
                    continue;
                };
                let range = self.all[part].ranges[0].clone();
                if !self.all[index].ranges.contains(&range) {
                    let calls = std::mem::take(&mut self.all[part].calls);
                    let mentions = std::mem::take(&mut self.all[part].mentions);
                    let function = &mut self.all[index];
                    function.ranges.push(range);
                    function.calls.extend(calls);
                    function.mentions.extend(mentions);
                }
            }
        }
    }

    fn link_callers(&mut self) {
        let mut launching = Vec::new();
        for index in 0..self.all.len() {
            let mut calls = std::mem::take(&mut self.all[index].calls);
            calls.retain(|&call| self.cold_part(call).is_none());
            calls.sort_unstable();
            calls.dedup();
            for callee in calls.iter().filter_map(|call| self.starts.get(call)) {
                self.all[*callee].callers.push(index);
            }
            self.all[index].calls = calls;
            if self.uses(&self.all[index], Known::launches) {
                launching.push(index);
            }
        }
        while let Some(index) = launching.pop() {
            if !std::mem::replace(&mut self.all[index].launches, true) {
                launching.extend(&self.all[index].callers);
            }
        }
    }

    pub fn at(&self, address: u64) -> Option<usize> {
        self.starts.get(&address).copied()
    }

    /// The functions of this file that one calls.
    pub fn callees(&self, index: usize) -> impl Iterator<Item = usize> {
        let calls = self.all[index].calls.iter();
        calls.filter_map(|&call| self.at(call))
    }

    pub fn known(&self, address: u64) -> Option<Known> {
        self.known.get(&address).copied()
    }

    /// Whether a function calls or mentions a library function of some kind.
    pub fn uses(&self, function: &Function, kind: impl Fn(Known) -> bool) -> bool {
        (function.calls.iter().chain(&function.mentions))
            .filter_map(|&a| self.known(a))
            .any(kind)
    }

    pub fn cold_part(&self, address: u64) -> Option<usize> {
        let index = self
            .all
            .partition_point(|f| f.start() <= address)
            .checked_sub(1)?;
        let function = &self.all[index];
        (function.is_cold_part && function.ranges[0].contains(&address)).then_some(index)
    }

    pub fn returns(&self, address: u64) -> bool {
        match (self.known(address), self.at(address)) {
            (Some(known), _) => known != Known::NoReturn,
            (None, Some(index)) => self.all[index].returns || self.all[index].is_default,
            (None, None) => !self.seems_not_to_return(address),
        }
    }

    pub fn seems_not_to_return(&self, import: u64) -> bool {
        self.no_return.contains(&import)
    }

    pub fn leads_to_launch(&self, address: u64) -> bool {
        self.known(address).is_some_and(Known::launches)
            || self
                .at(address)
                .is_some_and(|index| self.all[index].launches)
    }

    /// Where a call or a jump goes, if the instruction alone says.
    pub fn target(&self, instruction: &Instruction) -> Option<u64> {
        match instruction.flow_control() {
            FlowControl::Next => None,
            FlowControl::IndirectCall | FlowControl::IndirectBranch => {
                self.through_got(self.address_in(instruction)?)
            }
            _ => (instruction.op0_kind() == OpKind::NearBranch64)
                .then(|| self.through_plt(instruction.near_branch64())),
        }
    }

    /// The number in an instruction that may be an address.
    pub fn address_in(&self, instruction: &Instruction) -> Option<u64> {
        if instruction.memory_base() == Register::RIP {
            return Some(instruction.memory_displacement64());
        }
        if !self.image.absolute {
            return None;
        }
        (0..instruction.op_count())
            .rev()
            .find_map(|operand| match instruction.op_kind(operand) {
                OpKind::Memory => Some(instruction.memory_displacement64()),
                _ => instruction.try_immediate(operand).ok(),
            })
    }

    fn through_got(&self, address: u64) -> Option<u64> {
        (self.image.section(address)?.0 == Content::Got).then(|| self.image.constant(address, 8))?
    }

    /// The function that a PLT entry, or the handle of a HIP kernel, leads to. Any other address is returned as it is.
    pub fn through_plt(&self, address: u64) -> u64 {
        let held = self
            .is_hip
            .then(|| self.image.constant(address, 8))
            .flatten();
        if let Some(stub) =
            held.filter(|&held| self.at(held).is_some_and(|at| self.all[at].is_stub()))
        {
            return stub;
        }
        let Some((Content::Plt, bytes)) = self.image.section(address) else {
            return address;
        };
        let mut entry = Decoder::with_ip(64, bytes, address, 0).into_iter().take(3);
        (entry.find(|instruction| instruction.mnemonic() == Mnemonic::Jmp))
            .and_then(|jump| self.through_got(self.address_in(&jump)?))
            .unwrap_or(address)
    }

    /// The function or import that a number is the address of.
    fn named(&self, number: u64) -> Option<u64> {
        let address = self.through_plt(number);
        (self.starts.contains_key(&address)
            || self.known.contains_key(&address)
            || self.image.imports.contains_key(&address))
        .then_some(address)
    }
}

pub fn decoder<'a>(image: &'a Image, range: &Range<u64>) -> Option<Decoder<'a>> {
    let bytes = image
        .section(range.start)?
        .1
        .get(..(range.end - range.start) as usize)?;
    Some(Decoder::with_ip(64, bytes, range.start, 0))
}
