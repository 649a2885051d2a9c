//! An AMD code object: an ELF file with the code for one processor, and a MessagePack note that
//! has every kernel's figures.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, ElfSymbol64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use super::window::u16_at;
use super::{Contents, Cubin, Stage};
use crate::gpu::{self, compilers};
use crate::model::{Compiler, Figures, Function, Text};

/// The prefix of a symbol that identifies one compile, in its object and in whatever is linked from that. Older
/// compilers write none.
pub const MODULE: &[u8] = b"__hip_cuid_";

const NOTE_OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
/// In a kernel's descriptor, the byte whose low six bits are its blocks of vector registers, less one.
const VGPR_BLOCKS: u64 = 48;
/// LLVM adds these to run the constructors and destructors of device variables.
const HELPERS: [&str; 2] = ["amdgcn.device.init", "amdgcn.device.fini"];

#[derive(Deserialize)]
struct Note {
    /// Such as `amdgcn-amd-amdhsa--gfx90a:xnack+` or `amdgpu9.42-amd-amdhsa-unknown-gfx942`. Code objects before
    /// version 4 have none.
    #[serde(rename = "amdhsa.target")]
    target: Option<String>,
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: Text,
    /// The accumulators are included.
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".agpr_count", default)]
    agprs: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    spilled_vgprs: Option<u32>,
    #[serde(rename = ".sgpr_spill_count")]
    spilled_sgprs: Option<u32>,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    lds: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    workgroup_limit: u32,
    #[serde(rename = ".wavefront_size")]
    wave: u32,
    #[serde(rename = ".workgroup_processor_mode")]
    has_two_cus: Option<Flag>,
}

/// Some releases of LLVM write a boolean, and others a number.
#[derive(Deserialize)]
#[serde(untagged)]
enum Flag {
    Bool(bool),
    Number(u8),
}

pub fn is_code_object(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF")
        && u16_at(head, 18).is_ok_and(|machine| machine == elf::EM_AMDGPU.0)
}

/// What the ELF file holds.
#[derive(Default)]
struct Parts<'a> {
    notes: Vec<Note>,
    compiler: Option<Compiler>,
    has_code: bool,
    /// From each kernel's descriptor: the blocks of vector registers that it is given.
    blocks: HashMap<&'a [u8], u32>,
    modules: Vec<String>,
}

impl Contents {
    /// A file of debug information adds nothing.
    pub(super) fn add_code_object(&mut self, bytes: &[u8], is_offloaded: bool) -> Result<()> {
        let parts = parts(bytes).context("a code object is cut short or damaged")?;
        if parts.notes.is_empty() && !parts.has_code {
            return Ok(());
        }
        let triple = parts.notes.iter().find_map(|note| note.target.as_deref());
        let id = triple.and_then(|triple| Some(triple[triple.find("gfx")?..].to_owned()));
        let id = id.filter(|id| gpu::is_arch_name(id)).context(
            "a code object names no processor, as those before version 4 do not; build with -mcode-object-version=4 or later",
        )?;
        let producer = parts.compiler.clone().map(Arc::new);
        let kernels = parts.notes.into_iter().flat_map(|note| note.kernels);
        let row = |kernel: Kernel| {
            let blocks = parts.blocks.get(kernel.name.as_bytes()).copied();
            Function {
                producer: producer.clone(),
                ..kernel.into_row(&id, blocks)
            }
        };
        let kernels = kernels
            .filter(|kernel| !HELPERS.contains(&&*kernel.name))
            .map(row)
            .collect();
        self.modules.extend(parts.modules);
        self.cubins.push(Arc::new(Cubin {
            hash: xxh3_128(bytes),
            stage: Stage::Whole,
            arch: id.into(),
            compiler: parts.compiler,
            is_offloaded,
            is_unreported: true,
            kernels,
            ..Cubin::default()
        }));
        Ok(())
    }
}

fn parts(bytes: &[u8]) -> Result<Parts<'_>> {
    let file = ElfFile64::<LE>::parse(bytes)?;
    let sections = file.elf_section_table();
    ensure!(!sections.is_empty(), "it has no sections");
    let mut parts = Parts::default();
    for section in sections.iter() {
        parts.has_code |=
            section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0 && section.file_range(LE).is_some();
        for note in section.notes(LE, bytes)?.into_iter().flatten() {
            let note = note?;
            if note.name() == NOTE_OWNER && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                parts.notes.push(rmp_serde::from_slice(note.desc())?);
            }
        }
    }
    let comment = file.section_by_name(".comment");
    let comment = comment.map(|section| section.data()).transpose()?;
    // The device libraries name their compiler too. It is never newer than the one that compiled the kernels.
    let banners = String::from_utf8_lossy(comment.unwrap_or_default());
    let named = banners.split('\0').filter_map(compilers::read_banner);
    parts.compiler = named
        .map(|banner| banner.compiler)
        .max_by_key(Compiler::release);
    let is_data = |symbol: &ElfSymbol64<LE>| symbol.elf_symbol().st_type() == elf::STT_OBJECT;
    for symbol in file.dynamic_symbols().filter(is_data) {
        let name = symbol.name_bytes()?;
        if name.starts_with(MODULE) {
            parts.modules.push(String::from_utf8_lossy(name).into());
        } else if let Some((kernel, place)) = name.strip_suffix(b".kd").zip(symbol.section_index())
        {
            let at = symbol.address().saturating_add(VGPR_BLOCKS);
            let byte = file.section_by_index(place)?.data_range(at, 1)?;
            let byte = byte.context("a descriptor is absent")?[0];
            parts.blocks.insert(kernel, u32::from(byte & 0x3f) + 1);
        }
    }
    Ok(parts)
}

impl Kernel {
    fn into_row(self, id: &str, blocks: Option<u32>) -> Function {
        let is_cu_mode = matches!(self.has_two_cus, Some(Flag::Bool(false) | Flag::Number(0)));
        let arch = gpu::amd_name(id, self.wave, is_cu_mode);
        // A block is 8 registers where a thread may have 512, and in RDNA's waves of 32.
        let is_wide =
            self.wave == 32 || gpu::find(&arch).is_some_and(|own| own.max_registers() > 256);
        let block = if is_wide { 8 } else { 4 };
        let needed = self.vgprs.max(1).div_ceil(block);
        let figures = Figures {
            reserved_registers: blocks
                .filter(|&given| given > needed)
                .map(|given| given * block),
            registers: Some(self.vgprs),
            accumulator_registers: Some(self.agprs),
            scalar_registers: Some(self.sgprs),
            spilled_registers: self.spilled_vgprs,
            spilled_scalar_registers: self.spilled_sgprs,
            stack: Some(self.scratch),
            shared: Some(self.lds),
            launch_bound: Some(self.workgroup_limit),
            ..Figures::default()
        };
        Function {
            bound_known: true,
            ..Function::kernel(Some(self.name), Some(arch.into()), figures)
        }
    }
}
