//! A build whose commands show all that it reads. A script's, a generator's or CMake's do not.

use std::ffi::OsString;
use std::path::Path;

use super::Compile;
use super::database::Line;
use super::dry_run::dry_run;
use super::kind::{Kind, kind, needs_shell};
use super::tools::ToolRun;
use crate::util::environment::Environment;

#[derive(Default)]
pub struct Plain {
    pub lines: Vec<Line>,
    /// The host's too.
    pub compiles: Vec<Compile>,
    pub makes: Vec<ToolRun>,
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
        let Some(make) = ToolRun::of(words, dir, environment) else {
            return self.add(line, environment, false);
        };
        (!make.is_ninja()).then_some(())?;
        let (lines, _) = make.recipes().ok()?;
        self.makes.push(make);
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
