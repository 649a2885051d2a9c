//! How deep in loops an instruction is.
//!
//! A branch that jumps back closes a loop only if its target is on every way to it. ptxas also jumps
//! back from code that it has put out of line, such as that for a diverged warp.

use std::collections::BTreeSet;

pub const INSTRUCTION_BYTES: usize = 16;

const BRA: u128 = 0x147;
/// `BRA`, `BRX`, `EXIT` and `RET`, in the form that has no uniform operand.
const LEAVING: [u128; 4] = [0x947, 0x949, 0x94d, 0x950];
/// The predicate that always holds.
const ALWAYS: u128 = 7;
/// The most blocks that the search visits. Loops beyond that are not counted.
const MOST_WORK: usize = 1 << 24;

pub struct Loops {
    /// The first instruction of each stretch that no branch enters or leaves, sorted.
    blocks: Vec<usize>,
    depths: Vec<u32>,
}

impl Loops {
    /// `entries` are the offsets of the functions in `code`. `generation` is the `90` of `sm_90a`.
    pub fn of(code: &[u8], entries: &[u64], generation: u32) -> Self {
        let words = Vec::from_iter(
            code.as_chunks::<INSTRUCTION_BYTES>()
                .0
                .iter()
                .map(|bytes| u128::from_le_bytes(*bytes)),
        );
        let target = |at: usize| {
            let to = (at + 1)
                .checked_add_signed(step(words[at], generation)? / INSTRUCTION_BYTES as isize)?;
            (to < words.len()).then_some(to)
        };
        let entries: BTreeSet<usize> = entries
            .iter()
            .map(|&offset| offset as usize / INSTRUCTION_BYTES)
            .collect();
        let mut firsts = BTreeSet::from_iter(entries.iter().copied().chain([0]));
        for at in (0..words.len()).filter(|&at| target(at).is_some() || leaves(words[at])) {
            firsts.extend(target(at).into_iter().chain([at + 1]));
        }
        let blocks = Vec::from_iter(firsts.into_iter().filter(|&first| first < words.len()));
        let mut sources = vec![Vec::new(); blocks.len()];
        for block in 0..blocks.len() {
            let last = blocks.get(block + 1).unwrap_or(&words.len()) - 1;
            let next = Some(last + 1).filter(|_| !leaves(words[last]));
            for to in target(last)
                .into_iter()
                .chain(next)
                .filter_map(|to| blocks.binary_search(&to).ok())
            {
                sources[to].push(block);
            }
        }
        let depths = depths(&sources, |block| entries.contains(&blocks[block]));
        Self { blocks, depths }
    }

    pub fn depth(&self, offset: u64) -> u32 {
        let after = self
            .blocks
            .partition_point(|&first| first <= offset as usize / INSTRUCTION_BYTES);
        self.depths[..after].last().copied().unwrap_or(0)
    }
}

/// For each block, the loops that hold it. `sources` has the blocks that lead to each.
fn depths(sources: &[Vec<usize>], is_entry: impl Fn(usize) -> bool) -> Vec<u32> {
    let (mut depths, mut work) = (vec![0; sources.len()], 0);
    for (head, own) in sources.iter().enumerate() {
        let mut body = BTreeSet::new();
        for &end in own.iter().filter(|&&end| end >= head) {
            // Walks back from the branch, which reaches the function's start unless the head is in the way.
            let (mut found, mut open) = (BTreeSet::from([head]), vec![end]);
            let is_loop = loop {
                let Some(block) = open.pop() else { break true };
                work += 1;
                if found.insert(block) {
                    if is_entry(block) || work > MOST_WORK {
                        break false;
                    }
                    open.extend(&sources[block]);
                }
            };
            body.extend(found.into_iter().filter(|_| is_loop));
        }
        body.into_iter().for_each(|block| depths[block] += 1);
    }
    depths
}

/// Whether the next instruction never follows it. A second predicate, or `.DIV`, is a condition too.
fn leaves(word: u128) -> bool {
    let is_unconditional =
        word >> 12 & 15 == ALWAYS && word >> 87 & 31 == ALWAYS && word >> 32 & 3 == 0;
    is_unconditional && LEAVING.contains(&(word & 0xfff))
}

/// How many bytes a branch jumps, from the instruction after it.
pub fn step(word: u128, generation: u32) -> Option<isize> {
    // Bits 34 to 81, signed. From sm_90 on, bits 16 to 23 come below them.
    let high = ((word >> 34) as i64) << 16 >> 16;
    let words = match generation {
        90.. => high << 8 | (word >> 16 & 0xff) as i64,
        _ => high,
    };
    (word & 0x1ff == BRA).then(|| isize::try_from(words * 4).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_back_from_code_out_of_line_closes_no_loop() {
        // 1 to 3 loop, and 2 loops alone. 1 may go out to 5, which returns to 2.
        let sources = [vec![], vec![0, 3], vec![1, 2, 5], vec![2], vec![3], vec![1]];
        assert_eq!(depths(&sources, |block| block == 0), [0, 1, 2, 1, 0, 1]);
    }
}
