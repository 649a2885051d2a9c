//! An AMD code object: an ELF file with the code for one processor, and a MessagePack note that
//! has every kernel's figures.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use super::window::u16_at;
use super::{Cubin, Stage};
use crate::model::{Compiler, Figures, Function, Text};
use crate::target::{self, compilers};

const NOTE_OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
/// LLVM adds these to run the constructors and destructors of device variables.
const HELPERS: [&str; 2] = ["amdgcn.device.init", "amdgcn.device.fini"];

#[derive(Deserialize)]
struct Note {
    /// Such as `amdgcn-amd-amdhsa--gfx90a:xnack+` or `amdgpu9.42-amd-amdhsa-unknown-gfx942`. Before version 4 there is none.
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

/// LLVM has written both.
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

pub fn parse(bytes: &[u8]) -> Result<Cubin> {
    let (notes, compiler) = notes(bytes).context("a code object is cut short or damaged")?;
    let triple = notes.iter().find_map(|note| note.target.as_deref());
    let id = triple.and_then(|triple| Some(triple[triple.find("gfx")?..].to_owned()));
    let id = id.filter(|id| target::is_arch_name(id)).context(
        "a code object names no processor, as those before version 4 do not; build with -mcode-object-version=4 or later",
    )?;
    let producer = compiler.clone().map(Arc::new);
    let kernels = notes.into_iter().flat_map(|note| note.kernels);
    let kernels = Vec::from_iter(
        kernels
            .filter(|kernel| !HELPERS.contains(&&*kernel.name))
            .map(|kernel| Function {
                producer: producer.clone(),
                ..kernel.into_row(&id)
            }),
    );
    Ok(Cubin {
        hash: xxh3_128(bytes),
        stage: Stage::Whole,
        arch: id.into(),
        compiler,
        is_unreported: true,
        kernels,
        ..Cubin::default()
    })
}

fn notes(bytes: &[u8]) -> Result<(Vec<Note>, Option<Compiler>)> {
    let sections = FileHeader64::<LE>::parse(bytes)?.sections(LE, bytes)?;
    ensure!(!sections.is_empty(), "it has no sections");
    let mut found = Vec::new();
    for section in sections.iter() {
        for note in section.notes(LE, bytes)?.into_iter().flatten() {
            let note = note?;
            if note.name() == NOTE_OWNER && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                found.push(rmp_serde::from_slice(note.desc())?);
            }
        }
    }
    let comment = sections.section_by_name(LE, b".comment");
    let comment = comment
        .map(|(_, section)| section.data(LE, bytes))
        .transpose()?;
    // The device libraries name their compiler too, which is no newer than the one that reads them.
    let banners = String::from_utf8_lossy(comment.unwrap_or_default());
    let named = banners.split('\0').filter_map(compilers::read_banner);
    Ok((
        found,
        named
            .map(|banner| banner.compiler)
            .max_by_key(Compiler::release),
    ))
}

impl Kernel {
    fn into_row(self, id: &str) -> Function {
        let is_cu_mode = matches!(self.has_two_cus, Some(Flag::Bool(false) | Flag::Number(0)));
        let arch = target::amd_name(id, self.wave, is_cu_mode);
        let figures = Figures {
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
