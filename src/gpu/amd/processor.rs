//! The names of AMD's targets, and the limits of each as LLVM models them.
//!
//! A name is the processor, then each mode that is not its default: `gfx90a:xnack+`, `gfx1100:wave64`.

use std::sync::LazyLock;

const WAVE64: &str = "wave64";
/// A workgroup keeps to one CU, where RDNA's default gives it two.
const CU_MODE: &str = "cumode";

/// A processor in one mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    pub is_rdna: bool,
    /// Threads.
    pub wave: u32,
    /// Per SIMD.
    pub max_waves: u32,
    /// A SIMD's vector registers for each lane, and the step in which they are given out.
    pub file: u32,
    pub step: u32,
    /// Per thread, accumulators included.
    pub max_registers: u32,
    /// What the waves of a workgroup are spread over, and the LDS and barriers that those share.
    pub simds: u32,
    pub lds: u32,
    pub barriers: u32,
    pub lds_per_group: u32,
}

const GCN: Processor = Processor {
    is_rdna: false,
    wave: 64,
    max_waves: 10,
    file: 256,
    step: 4,
    max_registers: 256,
    simds: 4,
    lds: 64 << 10,
    barriers: 16,
    lds_per_group: 64 << 10,
};

const CDNA2: Processor = Processor {
    max_waves: 8,
    file: 512,
    step: 8,
    max_registers: 512,
    ..GCN
};
const CDNA4: Processor = Processor {
    lds: 160 << 10,
    lds_per_group: 160 << 10,
    ..CDNA2
};

const fn rdna(max_waves: u32, file: u32, step: u32) -> Processor {
    Processor {
        is_rdna: true,
        wave: 32,
        max_waves,
        file,
        step,
        lds: 128 << 10,
        barriers: 32,
        ..GCN
    }
}

/// The names are without `gfx`. A generic target runs on several processors, and has the limits of the smallest.
const FAMILIES: [(&str, Processor); 6] = [
    ("900 902 904 906 908 909 90c 9-generic", GCN),
    ("90a 940 941 942 9-4-generic", CDNA2),
    ("950", CDNA4),
    ("1010 1011 1012 1013 10-1-generic", rdna(20, 1024, 8)),
    (
        "1030 1031 1032 1033 1034 1035 1036 10-3-generic 1102 1103 1150 1152 1153 11-generic",
        rdna(16, 1024, 16),
    ),
    ("1100 1101 1151 1200 1201 12-generic", rdna(16, 1536, 24)),
];

impl Processor {
    fn in_mode(mut self, wave64: bool, cu_mode: bool) -> Self {
        if self.is_rdna && wave64 {
            (self.wave, self.file, self.step) = (64, self.file / 2, self.step / 2);
        }
        if self.is_rdna && cu_mode {
            (self.simds, self.lds, self.barriers) = (2, self.lds / 2, self.barriers / 2);
        }
        self
    }
}

pub fn names() -> Vec<String> {
    let all = FAMILIES.iter().flat_map(|(names, _)| names.split(' '));
    all.map(|name| format!("gfx{name}")).collect()
}

/// The processor without `gfx`, and its modes.
fn parts(name: &str) -> Option<(&str, impl Iterator<Item = &str> + Clone)> {
    let mut parts = name.strip_prefix("gfx")?.split(':');
    Some((parts.next()?, parts))
}

pub fn is_name(name: &str) -> bool {
    let is_word = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte))
    };
    parts(name).is_some_and(|(processor, mut modes)| {
        processor.starts_with(|c: char| c.is_ascii_digit())
            && is_word(processor)
            && modes.all(is_word)
    })
}

/// A mode that is not known may change the limits.
pub fn find(name: &str) -> Option<&'static Processor> {
    static MODES: LazyLock<[[[Processor; 2]; 2]; FAMILIES.len()]> = LazyLock::new(|| {
        let both = [false, true];
        FAMILIES
            .map(|(_, plain)| both.map(|wave64| both.map(|cu_mode| plain.in_mode(wave64, cu_mode))))
    });
    let (processor, modes) = parts(name)?;
    let family = FAMILIES
        .iter()
        .position(|(names, _)| names.split(' ').any(|own| own == processor))?;
    let is_known = |mode: &str| {
        [WAVE64, CU_MODE].contains(&mode)
            || matches!(mode.strip_suffix(['+', '-']), Some("xnack" | "sramecc"))
    };
    let has = |wanted: &str| usize::from(modes.clone().any(|mode| mode == wanted));
    modes
        .clone()
        .all(is_known)
        .then(|| &MODES[family][has(WAVE64)][has(CU_MODE)])
}

/// A kernel's target, from its code object's id, such as `gfx90a:xnack+`, and its own modes.
pub fn name(id: &str, wave: u32, cu_mode: bool) -> String {
    // Before gfx10 there is one wave size, and no other mode than that of one CU.
    let has_modes = id.starts_with("gfx1");
    let modes = [(WAVE64, wave == 64), (CU_MODE, cu_mode)];
    let modes = modes.into_iter().filter(|(_, is_on)| has_modes && *is_on);
    modes.fold(id.to_owned(), |name, (mode, _)| format!("{name}:{mode}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_modes_that_are_not_the_default_are_named() {
        assert_eq!(name("gfx90a:xnack+", 64, true), "gfx90a:xnack+");
        assert_eq!(name("gfx1100", 32, false), "gfx1100");
        assert_eq!(name("gfx1100", 64, true), "gfx1100:wave64:cumode");
    }

    #[test]
    fn an_unknown_processor_or_mode_is_a_name_with_no_limits() {
        assert_eq!(find("gfx90a:sramecc+:xnack-"), find("gfx90a"));
        for name in ["gfx1400", "gfx90a:other+", "gfx803"] {
            assert!(is_name(name) && find(name).is_none(), "{name}");
        }
        assert!(!is_name("gfx") && !is_name("gfx90a x") && !is_name("sm_80"));
    }
}
