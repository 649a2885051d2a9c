//! What to say where the touched units are not enough.

use crate::build::recompile::ToolFailure;
use crate::build::survey::Doubt;
use crate::model::{Code, Diagnostic};
use crate::util::console;

/// Why the touched units cannot stand for the build.
pub enum Trouble {
    Doubt(Doubt),
    /// One of the change's compiles failed.
    Failed(anyhow::Error),
    Parent(String),
    Other(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Trouble {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl Trouble {
    pub fn clause(&self) -> String {
        match self {
            Self::Doubt(why) | Self::Parent(why) => why.clone(),
            Self::Failed(error) | Self::Other(error) => format!("{error:#}"),
        }
    }

    /// For a command that cannot build.
    pub fn gap(&self) -> Diagnostic {
        let failure = match self {
            Self::Failed(error) => error.downcast_ref::<ToolFailure>(),
            _ => None,
        };
        failure.inspect(|failure| console::note(failure.output.trim_end()));
        let lacks_file = |failure: &ToolFailure| {
            ["No such file", "file not found"]
                .iter()
                .any(|text| failure.output.contains(text))
        };
        match self {
            Self::Parent(why) => Code::BaseUnmeasured.says(format!("Nothing to compare with: {why}.")),
            _ if failure.is_some_and(|failure| !lacks_file(failure)) => Code::BuildFailed.says(self.clause()),
            _ => Code::UnnamedCompiles.says(format!(
                "The touched units cannot stand for the build, because {}. Give a command that builds too, as in \
                 `-- sh -c 'cmake -B build && cmake --build build'`.",
                self.clause()
            )),
        }
    }
}
