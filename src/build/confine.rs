//! Keeps a scratch build from writing over the user's files, where Linux has Landlock (5.19 and later).

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::util::environment::Environment;
use crate::util::files::cache_dir;
use crate::util::process::ask;

/// Further folders that a scratch build may write in, listed as in PATH. With `/` it is not confined at all.
pub const WRITABLE: &str = "REGGUARD_WRITABLE";

/// The caches that build tools keep in the home folder.
const HOME_CACHES: &str = ".cache/ccache .cache/sccache .cache/pip .cache/uv .cache/CPM .cache/vcpkg .ccache .buildcache \
    .triton .nv .cupy .cargo .rustup .conan .conan2 .hunter .gradle .npm";

/// Where a scratch build runs, and whose files it must spare.
#[derive(Clone, Copy)]
pub struct Confinement<'a> {
    pub scratch: &'a Path,
    pub users_tree: &'a Path,
}

impl Confinement<'_> {
    /// Its own folders, and caches: those that a variable or ccache names, and the usual ones of the home folder.
    fn writable(&self, environment: &Environment, run_dir: &Path) -> Vec<PathBuf> {
        let is_cache = |name: &str| {
            (name.contains("CACHE") && name != "XDG_CACHE_HOME")
                || name == "CARGO_HOME"
                || name == "XDG_RUNTIME_DIR"
        };
        let named = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_cache));
        let usual = (std::env::home_dir().into_iter())
            .flat_map(|home| HOME_CACHES.split(' ').map(move |name| home.join(name)));
        let of_ccache = |key| {
            let said = ask(environment.command("ccache").args(["-k", key]))?;
            Some(PathBuf::from(said.trim_end()))
        };
        let caches = (named.map(|(_, value)| PathBuf::from(value)))
            .chain(usual)
            .chain(
                ["cache_dir", "temporary_dir"]
                    .into_iter()
                    .filter_map(of_ccache),
            )
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| !self.users_tree.starts_with(path));
        let own = [self.scratch, run_dir, "/dev".as_ref(), "/proc".as_ref()].map(Path::to_owned);
        let asked = environment
            .get(WRITABLE)
            .into_iter()
            .flat_map(std::env::split_paths);
        caches.chain(own).chain(cache_dir()).chain(asked).collect()
    }

    pub fn apply(&self, command: &mut Command, environment: &Environment, run_dir: &Path) {
        let writable = self.writable(environment, run_dir);
        if !writable.iter().any(|folder| folder.parent().is_none()) {
            command.env("TMPDIR", self.scratch);
            // To sort its output, make 4.3 writes to /tmp whatever TMPDIR says, and crashes if it cannot.
            command.env("GNUMAKEFLAGS", environment.text("GNUMAKEFLAGS") + " -Onone");
            restrict(command, &writable);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn restrict(_: &mut Command, _: &[PathBuf]) -> bool {
    false
}

/// Lets the command write only there. Returns whether the kernel can see to that.
#[cfg(target_os = "linux")]
pub fn restrict(command: &mut Command, writable: &[PathBuf]) -> bool {
    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
        path_beneath_rules,
    };
    use std::os::unix::process::CommandExt;

    let access = AccessFs::from_write(ABI::V3);
    // The first version refuses every move between folders, which builds need.
    let rules = (Ruleset::default().set_compatibility(CompatLevel::HardRequirement))
        .handle_access(AccessFs::from_write(ABI::V2))
        .and_then(|rules| {
            rules
                .set_compatibility(CompatLevel::BestEffort)
                .handle_access(access)
        })
        .and_then(Ruleset::create)
        .and_then(|rules| rules.add_rules(path_beneath_rules(writable, access)));
    let mut rules = rules.ok();
    let is_possible = rules.is_some();
    let restrict = move || match rules.take().map(|rules| rules.restrict_self()) {
        Some(Err(_)) => Err(std::io::ErrorKind::PermissionDenied.into()),
        _ => Ok(()),
    };
    // SAFETY: it only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(restrict) };
    is_possible
}

#[cfg(not(target_os = "linux"))]
pub fn isolate(_: &mut Command) {}

/// Covers what Landlock does not: the command reaches no server, which could write for it, and its changes to the
/// modes, owners and times of files are passed over.
#[cfg(target_os = "linux")]
pub fn isolate(command: &mut Command) {
    use libc::{
        BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ERRNO, sock_filter,
        sock_fprog,
    };
    use std::os::unix::process::CommandExt;

    const FCHMODAT2: libc::c_long = 452;
    let mut skipped = vec![libc::SYS_fchmod, libc::SYS_fchmodat, FCHMODAT2];
    skipped.extend([libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat]);
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    skipped.extend([libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown]);
    let errors =
        (skipped.into_iter().map(|call| (call, 0))).chain([(libc::SYS_connect, libc::EACCES)]);
    let step = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for (call, error) in errors {
        steps.push(step(BPF_JMP | BPF_JEQ, call as u32, 1));
        steps.push(step(BPF_RET, SECCOMP_RET_ERRNO | error as u32, 0));
    }
    steps.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let filter = move || {
        let program = sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the kernel copies the program, which outlives the call.
        match unsafe {
            libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::c_ulong::from(libc::SECCOMP_MODE_FILTER),
                &program,
            )
        } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: it only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(filter) };
}
