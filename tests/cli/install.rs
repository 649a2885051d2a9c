//! The Action's install script, against releases on a loopback server.
#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::sync::Arc;

use tiny_http::{Response, Server};

use crate::support::{Project, Run, release};

const RELEASE: &str = "#!/bin/sh\necho released\n";

/// A checkout of the Action in which a tiny crate stands for regguard.
struct Checkout {
    project: Project,
    server: Arc<Server>,
    os: &'static str,
    asset: String,
    /// The only programs that the script finds, if not the machine's.
    path: Option<&'static str>,
}

impl Checkout {
    /// The checkout pins [`RELEASE`], and the server answers with `served`.
    fn new(os: &'static str, served: Option<&'static str>) -> Self {
        let asset = release::asset(os);
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let home = format!("http://{}/o/r", server.server_addr());
        let wanted = format!("/o/r/releases/download/v1.2.3/{asset}");
        let listener = server.clone();
        std::thread::spawn(move || {
            for request in listener.incoming_requests() {
                let response = match served.filter(|_| request.url() == wanted) {
                    Some(body) => Response::from_string(body),
                    None => Response::from_string("").with_status_code(404),
                };
                request.respond(response).unwrap();
            }
        });
        let project = Project::new();
        let main = "fn main() { println!(\"built\") }";
        release::write_checkout(project.root(), &home, &asset, RELEASE, main);
        Self {
            project,
            server,
            os,
            asset,
            path: None,
        }
    }

    /// Runs one step, and returns its outputs too.
    #[track_caller]
    fn step(&self, command: &str, code: i32) -> (Run, HashMap<String, String>) {
        self.project.write("outputs", "");
        let run = Run::of(
            (self.project.program("/bin/sh"))
                .envs(self.path.map(|path| ("PATH", self.project.path(path))))
                .env("RUNNER_ARCH", std::env::consts::ARCH)
                .args([release::SCRIPT, command])
                .env("no_proxy", "127.0.0.1")
                .env("RUNNER_OS", self.os)
                .env("RUNNER_TEMP", self.project.path("runner temp"))
                .env("GITHUB_OUTPUT", self.project.path("outputs")),
        )
        .exits(code);
        let text = self.project.read("outputs");
        let pairs = text.lines().map(|line| line.split_once('=').unwrap());
        (run, pairs.map(|(k, v)| (k.into(), v.into())).collect())
    }

    #[track_caller]
    fn outputs(&self, command: &str) -> HashMap<String, String> {
        self.step(command, 0).1
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

#[test]
fn the_pinned_release_is_downloaded() {
    let checkout = Checkout::new("Linux", Some(RELEASE));
    let path = &checkout.outputs("download")["path"];
    Run::of(&mut checkout.project.program(path))
        .exits(0)
        .says("released");
}

#[test]
fn a_wrong_checksum_fails_and_leaves_no_file() {
    let checkout = Checkout::new("Linux", Some("#!/bin/sh\necho other\n"));
    let (run, outputs) = checkout.step("download", 2);
    run.says("not the pinned").says(&checkout.asset);
    assert!(outputs.is_empty());
    let left = checkout
        .project
        .path("runner temp/regguard-install")
        .read_dir();
    assert_eq!(left.unwrap().count(), 0);
}

#[test]
fn a_revision_that_pins_nothing_downloads_nothing() {
    let checkout = Checkout::new("Linux", Some(RELEASE));
    std::fs::remove_file(checkout.project.path(".github/action/SHA256SUMS")).unwrap();
    let before = checkout.outputs("download");
    assert!(!before.contains_key("path"));
    assert_eq!(checkout.outputs("download"), before);
    checkout.project.write("policies/default.yml", "# changed");
    assert_ne!(
        checkout.outputs("download")["cache-key"],
        before["cache-key"]
    );
}

#[test]
fn without_a_release_the_source_is_built_once() {
    let checkout = Checkout::new("Linux", None);
    let cache_dir = &checkout.outputs("download")["cache-dir"];
    let (first, outputs) = checkout.step("build", 0);
    first.says("Compiling");
    assert!(outputs["path"].starts_with(cache_dir));
    Run::of(&mut checkout.project.program(&outputs["path"]))
        .exits(0)
        .says("built");
    let (second, again) = checkout.step("build", 0);
    assert_eq!((second.stderr.as_str(), again), ("", outputs));
}

#[test]
fn windows_gets_its_own_binary() {
    let checkout = Checkout::new("Windows", Some(RELEASE));
    let path = &checkout.outputs("download")["path"];
    assert!(path.ends_with("regguard.exe"));
    assert_eq!(checkout.project.read(path), RELEASE);
}

#[test]
#[ignore = "needs node"]
fn sh_and_the_runners_node_are_enough() {
    let bare = |served| {
        let mut checkout = Checkout::new("Linux", served);
        // Where the runner keeps it, two folders above its temporary one.
        let place = "mkdir -p externals/node20/bin work/temp && ln -s work/temp 'runner temp' && \
                     ln -s \"$(node -p process.execPath)\" externals/node20/bin/node";
        Run::of(checkout.project.program("sh").args(["-c", place])).exits(0);
        checkout.path = Some("no programs");
        checkout
    };
    let checkout = bare(Some(RELEASE));
    Run::of(
        &mut checkout
            .project
            .program(&checkout.outputs("download")["path"]),
    )
    .exits(0)
    .says("released");

    let checkout = bare(Some("#!/bin/sh\necho other\n"));
    checkout.step("download", 2).0.says("not the pinned");
    assert!(!checkout.project.path("work/temp/regguard-install").exists());

    let (run, _) = bare(None).step("download", 2);
    let run = run
        .says("HTTP 404. Trying again in 2 s")
        .says("::error title=Cannot install regguard::Could not download");
    assert!(!run.stderr.contains("not found"), "{run}");
}
