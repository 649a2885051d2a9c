//! The variables that carry flags into a build that nobody edited.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;

use crate::gpu::compilers::Family;
use crate::toolkit::Toolkit;
use crate::util::digest::digest;
use crate::util::environment::{Environment, LAUNCHED, RUN};
use crate::util::files::{cache_dir, ensure_file};

/// This program, for shims to call.
pub const EXE: &str = "REGGUARD_EXE";
/// nvcc puts these before and after its arguments.
pub const NVCC_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// Variables that differ between shells and jobs, and change no build. `*` ends a prefix.
const IDLE_VARIABLES: &str = "PWD OLDPWD _ SHLVL TERM TERM_* COLORTERM COLORFGBG LINES COLUMNS WINDOWID TMUX TMUX_* \
    SSH_* XDG_* DBUS_* VSCODE_* GIT_* GITHUB_* RUNNER_* ACTIONS_* REGGUARD_INPUT_* REGGUARD_BASE* REGGUARD_KEPT \
    REGGUARD_RESULTS INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MEMORY_PRESSURE_*";
/// The variables that compilers and their wrappers read. Only these are stored, since others may be secrets.
const COMPILER_VARIABLES: &str = "PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH \
    COMPILER_PATH GCC_EXEC_PREFIX INCLUDE LIB NVCC_* PTXAS_FLAGS CUDA_HOME CUDA_PATH CCC_OVERRIDE_OPTIONS HIP_* ROCM_* \
    OMPI_* MPICH_* CRAY* PE_* NVHPC* XL*";

fn is_listed(list: &str, name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    list.split_whitespace()
        .any(|listed| match listed.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == listed,
        })
}

pub(super) fn is_for_compilers(name: &str) -> bool {
    is_listed(COMPILER_VARIABLES, name.as_ref())
}

/// A digest of the variables of this process that may change a build.
pub fn inherited_digest() -> String {
    let variables = std::env::vars_os().filter(|(name, _)| !is_listed(IDLE_VARIABLES, name));
    digest(&format!("{:?}", BTreeMap::from_iter(variables)))
}

/// The value of a variable of this process, if it may change a build.
pub(super) fn lasting_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|_| !is_listed(IDLE_VARIABLES, name.as_ref()))
}

impl Environment {
    /// What is stored of a compile's variables.
    pub fn trimmed(&self) -> Self {
        (self
            .iter()
            .filter(|(name, _)| is_listed(COMPILER_VARIABLES, name)))
        .cloned()
        .collect()
    }

    /// A stored compile's variables, with the others of this process.
    pub fn restored(&self) -> Self {
        let others = std::env::vars_os().filter(|(name, _)| !is_listed(COMPILER_VARIABLES, name));
        others.chain(self.iter().cloned()).collect()
    }

    /// What a gated build runs in. The flags are the same on every run, or nothing would ever
    /// be cached.
    pub(super) fn for_build(
        toolkit: Option<&Toolkit>,
        run_dir: &Path,
        here: &Path,
    ) -> Result<Self> {
        let mut environment = Self::inherited();
        environment.set(RUN, run_dir);
        environment.set(EXE, std::env::current_exe().unwrap_or_default());
        environment.remove(LAUNCHED);
        // Makefiles read it, and regguard may have changed its directory.
        if Path::new(&environment.text("PWD"))
            .canonicalize()
            .ok()
            .as_deref()
            != Some(here)
        {
            environment.set("PWD", here);
        }
        if let Some(toolkit) = toolkit {
            toolkit.select(&mut environment)?;
        }
        environment.append("NVCC_APPEND_FLAGS", &Family::Nvcc.verbose_flags().join(" "));
        // `Used N registers` names no kernel, so parallel compiles must not mix their lines.
        environment.append("GNUMAKEFLAGS", "--output-sync=target");
        environment.configure_ccache();
        environment.configure_clang(run_dir);

        Ok(environment)
    }

    /// ccache does not hash the variables that carry our flags, so entries made without them
    /// would be hits that print nothing. A namespace of our own holds entries that replay them.
    fn configure_ccache(&mut self) {
        let carriers = NVCC_VARIABLES.into_iter().chain(["CCC_OVERRIDE_OPTIONS"]);
        let flags = Vec::from_iter(carriers.map(|name| self.text(name))).join("\n");
        self.append(
            "CCACHE_NAMESPACE",
            &format!("regguard-{}", &digest(&flags)[..12]),
        );
    }

    /// The flags go in a configuration file, because clang does not report that file's flags as
    /// unused, which would fail a host-only compile under `-Werror`.
    fn configure_clang(&mut self, run_dir: &Path) {
        let flags = Family::Clang.verbose_flags().join(" ") + "\n";
        let file = cache_dir()
            .into_iter()
            .chain([run_dir.to_owned()])
            .filter_map(|dir| Some(dir.join("clang.cfg").to_str()?.to_owned()))
            // The variable has no way to quote a space.
            .filter(|file| !file.contains(' '))
            .find(|file| ensure_file(Path::new(file), &flags).is_ok());
        let Some(file) = file else { return };
        if self.get("CCC_OVERRIDE_OPTIONS").is_none() {
            // A leading `#` keeps clang from reporting the edits.
            self.set("CCC_OVERRIDE_OPTIONS", "#");
        }
        self.append("CCC_OVERRIDE_OPTIONS", &format!("^{file} ^--config"));
    }

    /// All the arguments that nvcc acts on when it is given these.
    pub fn with_nvcc_flags(&self, words: &[String]) -> Vec<String> {
        let [before, after] =
            NVCC_VARIABLES.map(|name| shlex::split(&self.text(name)).unwrap_or_default());
        [&before[..], words, &after].concat()
    }
}
