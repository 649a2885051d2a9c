//! IBM's XL compilers.

use super::FamilyInfo;

pub(super) const XL: FamilyInfo = FamilyInfo {
    name: "xl",
    programs: &[
        "xlc", "xlC", "xlc++", "xlf", "xlf90", "xlf95", "xlf2003", "xlf2008", "xlcuf",
    ],
    verbose: &["-W@,-v"],
    cap: &["-Xptxas", "-maxrregcount="],
    version_flag: "-qversion",
    banners: &[
        r"XL [^\n]*\n[^\n]*Version: *([0-9][0-9.]{0,19})",
        r"compiler +identification +is +XL(?:Clang)? +([0-9][0-9.]{0,19})",
    ],
    host_banner: Some(r"XL (?:C|Fortran)[^\n]*, V([0-9][0-9.]{0,19})"),
    device_flags: &["-qcuda", "-qoffload", "-qtgtarch", "-fopenmp-targets"],
    ..FamilyInfo::USUAL
};
