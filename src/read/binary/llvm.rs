//! The `.llvm.offloading` section, in which clang and flang keep OpenMP's device code.
//!
//! A program holds linked images, and an object what its compile left for the link. Each has a
//! little-endian header:
//!
//! | Offset | Field |
//! |---|---|
//! | 4 | version, u32 |
//! | 8 | length of the whole, u64 |
//! | 16 | offset of the entry, u64 |
//! | entry + 8, + 16 | offset and count of the pairs of string offsets, u64 |
//! | entry + 24, + 32 | offset and length of the image, u64 |

use std::sync::Arc;

use anyhow::{Context, Result};

use super::window::{Window, slice, u32_at, u64_at};
use super::{Cubin, Reader, Unreported, code_object, cubin};

pub const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
pub const SECTION: &[u8] = b".llvm.offloading";
const FOREIGN: &str = "an LLVM offload image of an unknown kind (.llvm.offloading)";

impl Reader {
    pub(super) fn read_llvm_images(&mut self, mut file: Window) -> Result<()> {
        self.spend(file.len())?;
        let (contents, mut rest) = (&mut self.contents, file.load_all(&mut self.stored)?);
        while let Some(start) = rest.iter().position(|byte| *byte != 0) {
            rest = &rest[start..];
            if !rest.starts_with(&MAGIC) || u32_at(rest, 4)? != 1 {
                contents.foreign = Some(FOREIGN);
                break;
            }
            let whole = slice(rest, 0, u64_at(rest, 8)?)?;
            let entry = slice(whole, u64_at(whole, 16)?, 40)?;
            let image = slice(whole, u64_at(entry, 24)?, u64_at(entry, 32)?)?;
            let triple = triple(whole, entry)?;
            let is_known = triple.starts_with(b"nvptx") || triple.starts_with(b"amdg");
            if cubin::is_cubin(image) {
                contents
                    .cubins
                    .push(Arc::new(offloaded(image, self.keeps_relocatable)?));
            } else if code_object::is_code_object(image) {
                contents.add_code_object(image, true).context(Unreported)?;
            } else if is_known && image.starts_with(b"BC") {
                contents.add_ir(image);
            } else if is_known || triple.starts_with(b"spir") {
                contents.foreign = Some(FOREIGN);
            }
            rest = &rest[whole.len()..];
        }
        Ok(())
    }
}

fn offloaded(image: &[u8], keeps_relocatable: bool) -> Result<Cubin> {
    let (cubin, routines) = Cubin::with_routines(image, false, keeps_relocatable)?;
    let functions = routines.iter().filter(|routine| routine.is_own_function());
    let spilling = functions.filter_map(|routine| routine.offloaded_row(&cubin.arch));
    Ok(Cubin {
        is_offloaded: true,
        spilling: spilling.collect(),
        ..cubin
    })
}

/// The image's target, and whatever follows it.
fn triple<'a>(whole: &'a [u8], entry: &[u8]) -> Result<&'a [u8]> {
    let pairs = slice(
        whole,
        u64_at(entry, 8)?,
        u64_at(entry, 16)?.saturating_mul(16),
    )?;
    let text = |offset: u64| whole.get(usize::try_from(offset).ok()?..);
    let mut values = pairs.chunks(16).filter_map(|pair| {
        let is_triple = text(u64_at(pair, 0).ok()?)?.starts_with(b"triple\0");
        text(u64_at(pair, 8).ok()?).filter(|_| is_triple)
    });
    values.next().context("an offload image names no target")
}
