//! The limits of each architecture, from NVIDIA's occupancy calculator and programming guide.

/// How registers are given out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Allocation {
    /// To a block at once: its warps rounded up to two, its registers to `unit`.
    PerBlock { unit: u32 },
    /// To each warp in multiples of `unit`, from one of `banks` equal parts of the register file.
    /// A block launches only if it fits with its warps rounded up to `launch_banks`.
    PerWarp {
        unit: u32,
        banks: u32,
        launch_banks: u32,
    },
}

/// The limits of one streaming multiprocessor (SM).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch {
    /// The `80` of `sm_80`.
    pub number: u32,
    pub max_warps: u32,
    pub max_blocks: u32,
    /// Per thread.
    pub max_registers: u32,
    pub max_threads_per_block: u32,
    pub(super) registers: u32,
    pub(super) registers_per_block: u32,
    pub(super) allocation: Allocation,
    pub(super) shared: u32,
    pub(super) shared_per_block: u32,
    pub(super) shared_unit: u32,
    /// What the driver takes for itself in every block.
    pub(super) shared_reserved: u32,
    /// For all blocks together. Before sm_90 each block has its own.
    pub(super) barriers: Option<u32>,
}

const K: u32 = 1024;

const fn tesla(number: u32, max_warps: u32, registers: u32, unit: u32) -> Arch {
    Arch {
        max_registers: 124,
        max_threads_per_block: 512,
        registers,
        registers_per_block: registers,
        allocation: Allocation::PerBlock { unit },
        shared_unit: 512,
        ..modern(number, max_warps, 8, 16)
    }
}

const fn fermi(number: u32) -> Arch {
    Arch {
        max_registers: 63,
        registers: 32 * K,
        registers_per_block: 32 * K,
        allocation: Allocation::PerWarp {
            unit: 64,
            banks: 2,
            launch_banks: 2,
        },
        shared_unit: 128,
        ..modern(number, 48, 8, 48)
    }
}

const fn modern(number: u32, max_warps: u32, max_blocks: u32, shared_kib: u32) -> Arch {
    let shared = shared_kib * K;
    let shared_reserved = if number >= 80 { K } else { 0 };
    Arch {
        number,
        max_warps,
        max_blocks,
        max_registers: crate::gpu::MOST_REGISTERS,
        max_threads_per_block: 1024,
        registers: 64 * K,
        registers_per_block: 64 * K,
        allocation: Allocation::PerWarp {
            unit: 256,
            banks: 4,
            launch_banks: 4,
        },
        shared,
        // Before sm_70 a block cannot opt in to more than 48 KiB.
        shared_per_block: if number < 70 && shared > 48 * K {
            48 * K
        } else {
            shared - shared_reserved
        },
        shared_unit: if number >= 80 { 128 } else { 256 },
        shared_reserved,
        barriers: match number {
            ..90 => None,
            90 | 100 => Some(2 * max_blocks),
            _ => Some(max_blocks),
        },
    }
}

const fn half_file_per_block(arch: Arch) -> Arch {
    Arch {
        registers_per_block: 32 * K,
        ..arch
    }
}

pub static ARCHS: [Arch; 32] = [
    tesla(10, 24, 8 * K, 256),
    tesla(11, 24, 8 * K, 256),
    tesla(12, 32, 16 * K, 512),
    tesla(13, 32, 16 * K, 512),
    fermi(20),
    fermi(21),
    Arch {
        max_registers: 63,
        ..modern(30, 64, 16, 48)
    },
    half_file_per_block(modern(32, 64, 16, 48)),
    modern(35, 64, 16, 48),
    Arch {
        registers: 128 * K,
        ..modern(37, 64, 16, 112)
    },
    modern(50, 64, 32, 64),
    modern(52, 64, 32, 96),
    half_file_per_block(modern(53, 64, 32, 64)),
    // sm_60 has two register banks, but the driver refuses any block that sm_61's four could not hold.
    Arch {
        allocation: Allocation::PerWarp {
            unit: 256,
            banks: 2,
            launch_banks: 4,
        },
        ..modern(60, 64, 32, 64)
    },
    modern(61, 64, 32, 96),
    half_file_per_block(modern(62, 64, 32, 64)),
    modern(70, 64, 32, 96),
    modern(72, 64, 32, 96),
    modern(75, 32, 16, 64),
    modern(80, 64, 32, 164),
    modern(86, 48, 16, 100),
    modern(87, 48, 16, 164),
    modern(88, 48, 16, 100),
    modern(89, 48, 24, 100),
    modern(90, 64, 32, 228),
    modern(100, 64, 32, 228),
    modern(101, 48, 24, 228),
    modern(103, 64, 32, 228),
    // One block may have more than the usual carve-out, and then runs alone.
    Arch {
        shared_per_block: 327 * K,
        ..modern(107, 32, 16, 228)
    },
    modern(110, 48, 24, 228),
    modern(120, 48, 24, 100),
    modern(121, 48, 24, 100),
];

impl Arch {
    /// Looks up `sm_80`; `sm_90a` and `sm_100f` are `sm_90` and `sm_100`.
    pub fn find(name: &str) -> Option<&'static Self> {
        let number = number(name)?;
        ARCHS.iter().find(|arch| arch.number == number)
    }
}

/// Whether this is spelled like an architecture, known or not.
pub fn is_arch_name(name: &str) -> bool {
    number(name).is_some()
}

fn number(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("sm_")?;
    let digits = rest
        .strip_suffix(|c: char| c.is_ascii_lowercase())
        .unwrap_or(rest);
    digits
        .bytes()
        .all(|b| b.is_ascii_digit())
        .then(|| digits.parse().ok())?
}
