//! `regguard bot`

use anyhow::Result;

use crate::github::bot::{self, Options};

const EXAMPLES: &str = "\
This is what the Action runs with `mode: bot`, on `workflow_run` and `issue_comment`. It needs
GITHUB_TOKEN and the runner's variables. `regguard init` writes the workflow.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The gate's working directory, from the repository's root
    #[arg(
        long,
        value_name = "DIR",
        env = "REGGUARD_INPUT_WORKING_DIRECTORY",
        default_value = "."
    )]
    working_directory: String,
    /// The gate's policy, if it names one; its `variants` are the jobs to wait for
    #[arg(long, value_name = "PATH|PRESET", env = "REGGUARD_INPUT_POLICY")]
    policy: Option<String>,
    /// After a failed run on the default branch, open a pull request with the new baseline
    #[arg(long, env = "REGGUARD_INPUT_PROPOSE", value_parser = clap::builder::BoolishValueParser::new())]
    propose: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    bot::run(&Options {
        working_directory: &args.working_directory,
        policy: args.policy.as_deref(),
        propose: args.propose,
    })?;
    Ok(0)
}
