//! A build whose commands show all that it reads. Those of a script, a generator, a `$(shell)` or CMake do not.

use std::ffi::OsString;
use std::path::Path;

use super::Compile;
use super::database::Line;
use super::dry_run::dry_run;
use super::kind::{Kind, kind, needs_shell};
use super::stage::NO_SHELL;
use super::tools::ToolRun;
use crate::util::environment::Environment;

#[derive(Default)]
pub struct Plain {
    pub lines: Vec<Line>,
    /// The host's too.
    pub compiles: Vec<Compile>,
}

impl Plain {
    pub fn of(command: &[OsString], dir: &Path, environment: &Environment) -> Option<Self> {
        let mut plain = Self::default();
        plain.follow((command.to_vec(), dir.to_owned()), environment)?;
        Some(plain)
    }

    fn follow(&mut self, line: Line, environment: &Environment) -> Option<()> {
        let (words, dir) = &line;
        if let [shell, option, script] = &words[..]
            && (shell == "sh" || shell == "bash")
            && option == "-c"
        {
            let script = script
                .to_str()
                .filter(|script| !script.contains(['$', '`']))?;
            return dry_run(script, dir)
                .into_iter()
                .try_for_each(|line| self.follow(line, environment));
        }
        let Some(mut make) = ToolRun::of(words, dir, environment) else {
            return self.add(line, environment, false);
        };
        (!make.is_ninja() && !words.iter().any(needs_shell)).then_some(())?;
        make.environment.set(NO_SHELL, "1");
        let (lines, _) = make.recipes().ok()?;
        lines
            .into_iter()
            .try_for_each(|line| self.add(line, environment, true))
    }

    /// The recipes of a make include those of the makes that it runs.
    fn add(&mut self, line: Line, environment: &Environment, is_recipe: bool) -> Option<()> {
        match line
            .0
            .first()
            .and_then(|program| Path::new(program).file_name()?.to_str())
        {
            Some("rm") => {}
            Some("cmake") => return None,
            _ if line.0.iter().any(needs_shell) => return None,
            // These only write.
            Some(">" | "touch") => return Some(()),
            _ => match kind(&line, environment).ok()? {
                Kind::Gpu(compile) | Kind::Host(compile) if compile.script().is_some() => {
                    return None;
                }
                Kind::Gpu(compile) | Kind::Host(compile) => self.compiles.push(compile),
                Kind::Make if is_recipe => {}
                Kind::Idle => {}
                Kind::Text | Kind::Make | Kind::Other => return None,
            },
        }
        self.lines.push(line);
        Some(())
    }
}
