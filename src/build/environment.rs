//! The variables that carry flags into a build that nobody edited.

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

impl Environment {
    /// What a gated build runs in. The flags are the same on every run, or nothing would ever
    /// be cached.
    pub(super) fn for_build(toolkit: Option<&Toolkit>, run_dir: &Path) -> Result<Self> {
        let mut environment = Self::inherited();
        environment.set(RUN, run_dir);
        environment.set(EXE, std::env::current_exe().unwrap_or_default());
        environment.remove(LAUNCHED);
        // Makefiles read it, and regguard may have changed its directory.
        let here = std::env::current_dir()?;
        if Path::new(&environment.text("PWD"))
            .canonicalize()
            .ok()
            .as_ref()
            != Some(&here)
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
