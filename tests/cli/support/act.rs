//! Runs workflows under `act`, on this machine and without Docker.
//!
//! `act` opens a socket toward the internet whenever it starts, so a test that uses it runs inside
//! [`isolated`], where there is only loopback.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::github::{Event, Hub, TOKEN};
use super::{Ended, Project, REGGUARD, Run, SOURCE_ROOT, release};

const INSIDE: &str = "TEST_IS_ISOLATED";

/// Stands in for actions/upload-artifact.
const UPLOAD: &str = r#"
name: upload
description: Copies a folder to where the test finds it
inputs: {name: {description: name}, path: {description: path}, overwrite: {description: overwrite}}
runs:
  using: composite
  steps:
    - shell: sh
      env: {NAME: "${{ inputs.name }}", FROM: "${{ inputs.path }}"}
      run: cp -r "$FROM" "$TEST_UPLOADS/$NAME"
"#;

/// Stands in for actions/cache/restore and actions/cache/save. It holds nothing.
const CACHE: &str = r#"
name: cache
description: Says what it was given
inputs: {key: {description: key}, path: {description: path}, restore-keys: {description: keys}}
runs:
  using: composite
  steps:
    - shell: sh
      env: {KEY: "${{ inputs.key }}", DIR: "${{ inputs.path }}"}
      run: echo "cache $KEY holds [$(ls "$DIR/bin" 2>/dev/null)]"
"#;

/// Runs `prepare` with the network, then this test again, as `test`, in a namespace without one.
pub fn isolated(prepare: impl FnOnce(), test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    prepare();
    let thread = std::thread::current();
    let mut again = std::process::Command::new("unshare");
    again
        .args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            r#"ip link set lo up && exec "$@""#,
            "sh",
        ])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", thread.name().unwrap(), "--include-ignored"])
        .env(INSIDE, "1");
    Run::of(&mut again).exits(0).says("1 passed");
}

/// A finished run of `act`.
pub struct Workflow {
    pub run: Run,
    scratch: TempDir,
}

/// Runs one workflow file of the project. In it, `action` (such as `owner/name@v1`) is this
/// repository's Action, and `regguard` on PATH is the binary under test.
pub fn act(
    project: &Project,
    hub: &Hub,
    event: &Event,
    workflow: &str,
    action: &str,
) -> Ended<Workflow> {
    assert!(
        std::env::var_os(INSIDE).is_some(),
        "act runs only inside `isolated`"
    );
    let scratch = TempDir::new().unwrap();
    let folder = |name: &str| {
        std::fs::create_dir(scratch.path().join(name)).unwrap();
        scratch.path().join(name).to_str().unwrap().to_owned()
    };
    let (own, upload, home) = (folder("action"), folder("upload"), folder("home"));
    let manifest = std::fs::read_to_string(Path::new(SOURCE_ROOT).join("action.yml")).unwrap();
    std::fs::write(format!("{own}/action.yml"), &manifest).unwrap();
    std::fs::write(format!("{upload}/action.yml"), UPLOAD).unwrap();
    std::fs::write(format!("{home}/event.json"), event.1.to_string()).unwrap();
    let upload_action = manifest
        .split_whitespace()
        .find(|word| word.starts_with("actions/upload-artifact@"));

    release::write_forwarding_release(Path::new(&own), Path::new(&folder("releases")));
    let cache = folder("cache");
    for step in ["cache/restore", "cache/save"] {
        std::fs::write(format!("{}/action.yml", folder(step)), CACHE).unwrap();
    }
    let cache_revision = manifest
        .split_whitespace()
        .find_map(|word| word.strip_prefix("actions/cache/save@"));
    let cache = format!("actions/cache@{}={cache}", cache_revision.unwrap());

    let binaries = Path::new(REGGUARD).parent().unwrap().display();
    let mut command = project.program("act");
    command
        .args([
            event.0,
            "--json",
            "--workflows",
            workflow,
            "--eventpath",
            &format!("{home}/event.json"),
        ])
        .args([
            "--platform",
            "ubuntu-24.04=-self-hosted",
            "-P",
            "ubuntu-latest=-self-hosted",
            "--action-offline-mode",
            "--no-cache-server",
        ])
        .args([
            "--cache-server-addr",
            "127.0.0.1",
            "--artifact-server-addr",
            "127.0.0.1",
        ])
        .args([
            "--container-daemon-socket",
            "-",
            "--secret",
            &format!("GITHUB_TOKEN={TOKEN}"),
        ])
        .args(["--local-repository", &format!("{action}={own}")])
        .args([
            "--local-repository",
            &format!("{}={upload}", upload_action.unwrap()),
        ])
        .args(["--local-repository", &cache])
        .envs(["XDG_CACHE_HOME", "XDG_CONFIG_HOME"].map(|name| (name, &home)))
        .env(
            "PATH",
            format!("{binaries}:{}", std::env::var("PATH").unwrap()),
        )
        .env("ACT_DISABLE_VERSION_CHECK", "1");
    for (name, value) in hub
        .variables()
        .into_iter()
        .chain([("TEST_UPLOADS", folder("uploads"))])
    {
        command.args(["--env", &format!("{name}={value}")]);
    }
    Run::of(&mut command).map(|run| Workflow { run, scratch })
}

impl AsRef<Run> for Workflow {
    fn as_ref(&self) -> &Run {
        &self.run
    }
}

impl Workflow {
    /// The records of one workflow command, such as `error`, `summary` or `set-output`.
    pub fn commands(&self, name: &str) -> Vec<Value> {
        let records = self
            .run
            .stdout
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|record| record["command"] == name).collect()
    }

    /// The folders that were uploaded as artifacts.
    pub fn uploads(&self) -> Vec<PathBuf> {
        let folders = std::fs::read_dir(self.scratch.path().join("uploads")).unwrap();
        folders.map(|folder| folder.unwrap().path()).collect()
    }
}
