//! The Action under `act`, with the workflows that docs/action.md shows.

use serde_json::Value;

use super::holds;
use super::story::{BASELINE, commit};
use crate::support::act::{Workflow, act, isolated};
use crate::support::github::{Event, GATE_WORKFLOW, Hub};
use crate::support::{Project, Run, SOURCE_ROOT, cuda};

const BOT_WORKFLOW: &str = ".github/workflows/regguard-bot.yml";
const MATRIX_WORKFLOW: &str = ".github/workflows/regguard-matrix.yml";

/// Keeps `SIZE` values live at once.
const KERNEL: &str = "// A filter.
__global__ void smooth(float *data, int steps) {
    float window[SIZE];
    for (int i = 0; i < SIZE; i++) window[i] = data[threadIdx.x + 32 * i];
    #pragma unroll 1
    for (int step = 0; step < steps; step++)
        for (int i = 0; i < SIZE; i++) window[i] += window[(i + 1) % SIZE] * data[step];
    for (int i = 0; i < SIZE; i++) data[threadIdx.x + 32 * i] = window[i];
}
";

fn write_kernel(project: &Project, size: u32) {
    project.write("src/smooth.cu", KERNEL.replace("SIZE", &size.to_string()));
}

/// Writes each of the page's workflows to the path in its first line, and returns the Action's name.
fn write_workflows(project: &Project) -> String {
    let page = std::fs::read_to_string(format!("{SOURCE_ROOT}/docs/action.md")).unwrap();
    let name = env!("CARGO_PKG_REPOSITORY").trim_start_matches("https://github.com/");
    let action = format!("{name}@v{}", env!("CARGO_PKG_VERSION"));
    holds(&page, &[&action]);
    for block in page.split("```yaml\n# ").skip(1) {
        let (path, rest) = block.split_once('\n').unwrap();
        let workflow = rest.split("```").next().unwrap();
        let preinstalled = format!("uses: {action}\n        with:\n          binary: regguard\n");
        project.write(
            path,
            workflow.replace(&format!("uses: {action}\n        with:\n"), &preinstalled),
        );
    }
    action
}

fn output(workflow: &Workflow, name: &str) -> Value {
    let set = workflow
        .commands("set-output")
        .into_iter()
        .rfind(|record| record["name"] == name);
    set.unwrap_or_else(|| panic!("no output {name}\n{}", workflow.run))["arg"].clone()
}

#[test]
#[ignore = "needs act and unshare"]
fn a_regression_is_reported_accepted_and_passes() {
    isolated(
        || drop(cuda::bin(cuda::NEW)),
        || {
            let project = Project::new();
            let action = write_workflows(&project);
            write_kernel(&project, 8);
            project.write(
                "Makefile",
                "all:\n\tnvcc -arch=sm_80 -cubin -o smooth.cubin src/smooth.cu\n",
            );
            project.write(".gitignore", "*.cubin\n");
            project
                .run(&format!("update --cuda {} -- make", cuda::NEW))
                .exits(0);
            commit(&project);
            let hub = Hub::new(&project);
            (hub.state().rest_path, hub.state().graphql_path) = ("", "/graphql");
            let gate = || {
                act(
                    &project,
                    &hub,
                    &hub.pull_request_event(),
                    GATE_WORKFLOW,
                    &action,
                )
            };
            let bot = |event: Event| act(&project, &hub, &event, BOT_WORKFLOW, &action).exits(0);

            project.git(&["checkout", "-qb", "work"]);
            write_kernel(&project, 64);
            commit(&project);
            hub.push(&project);
            let red = gate().exits(1);
            let errors = red.commands("error");
            let place = &errors.first().unwrap_or_else(|| panic!("{}", red.run))["kvPairs"];
            assert_eq!(
                (&place["file"], &place["line"]),
                (&"src/smooth.cu".into(), &"7".into())
            );
            assert_eq!(
                [output(&red, "verdict"), output(&red, "errors")],
                ["fail", "1"]
            );
            holds(
                red.commands("summary")[0]["content"].as_str().unwrap(),
                &["`smooth`", "warps per SM"],
            );

            bot(hub.finish_run(&red.uploads()));
            let command = format!("/regguard accept {}", hub.head());
            holds(
                &hub.bot_comments()[0],
                &["❌", "src/smooth.cu#L2", &command],
            );

            bot(hub.comment("maintainer", &command));
            hub.pull(&project);
            assert_eq!(
                project.git(&["diff", "--name-only", "HEAD^"]).trim(),
                BASELINE
            );
            project
                .run(&format!("update --cuda {} -- make", cuda::NEW))
                .exits(0)
                .says("unchanged");
            let green = gate().exits(0);
            assert_eq!(output(&green, "verdict"), "pass");
            assert!(green.commands("error").is_empty());

            bot(hub.finish_run(&green.uploads()));
            let [report, reply] = &hub.bot_comments()[..] else {
                panic!("{:?}", hub.bot_comments())
            };
            holds(report, &["✅", "clean now", "| `smooth` | sm_80 |"]);
            holds(reply, &["**Accepted**"]);
            assert!(hub.state().complaints.is_empty());
        },
    );
}

#[test]
#[ignore = "needs actionlint"]
fn the_documented_workflows_pass_actionlint() {
    let project = Project::new();
    let action = write_workflows(&project);
    // As a local action, its inputs are checked too.
    project.write(
        "action.yml",
        std::fs::read(format!("{SOURCE_ROOT}/action.yml")).unwrap(),
    );
    for path in [GATE_WORKFLOW, BOT_WORKFLOW, MATRIX_WORKFLOW] {
        project.write(path, project.read(path).replace(&action, "./"));
    }
    Run::of(&mut project.program("actionlint")).exits(0);
}

#[test]
#[ignore = "needs actionlint and zizmor"]
fn the_job_that_init_leaves_commented_out_passes_the_linters() {
    let project = Project::new();
    project.run("init").exits(0);
    let text = project.read(BOT_WORKFLOW);
    let (jobs, option) = text.split_at(text.find("\n  # propose:").unwrap());
    project.write(
        BOT_WORKFLOW,
        jobs.to_owned() + &option.replace("\n  # ", "\n  "),
    );
    let workflow: Value = serde_yaml::from_str(&project.read(BOT_WORKFLOW)).unwrap();
    assert_eq!(
        workflow["jobs"]["propose"]["steps"][0]["with"]["propose"],
        true
    );
    Run::of(&mut project.program("actionlint")).exits(0);
    Run::of(
        project
            .program("zizmor")
            .args(["--offline", ".github/workflows"]),
    )
    .exits(0);
}

/// A group keeps one waiting job, and its name holds across workflows.
#[test]
fn no_concurrency_group_can_drop_a_command_or_another_commits_report() {
    let [written, documented] = [Project::new(), Project::new()];
    written.run("init").exits(0);
    write_workflows(&documented);
    for project in [written, documented] {
        let workflow: Value = serde_yaml::from_str(&project.read(BOT_WORKFLOW)).unwrap();
        assert_eq!(workflow["jobs"]["command"]["concurrency"], Value::Null);
        let group = workflow["jobs"]["report"]["concurrency"].as_str().unwrap();
        holds(group, &["regguard-report-", "head_sha"]);
    }
}
