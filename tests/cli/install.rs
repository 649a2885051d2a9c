//! The Action's install scripts, against releases on a loopback server.
#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tiny_http::{Response, Server};

use crate::support::{Project, Run, SOURCE_ROOT};

const RELEASE: &str = "#!/bin/sh\necho released\n";

/// A checkout of the Action in which a tiny crate stands for regguard.
struct Checkout {
    project: Project,
    server: Arc<Server>,
    launch: &'static [&'static str],
    asset: String,
}

impl Checkout {
    fn for_sh(served: Option<&'static str>) -> Self {
        let arch = std::env::consts::ARCH.replace("powerpc64", "ppc64le");
        let asset = format!("regguard-1.2.3-linux-{arch}");
        Self::new(&["sh", ".github/action/install.sh"], asset, served)
    }

    fn for_powershell(served: Option<&'static str>) -> Self {
        let launch = &["pwsh", "-NoProfile", ".github/action/install.ps1"];
        Self::new(launch, "regguard-1.2.3-windows-x86_64.exe".into(), served)
    }

    /// The checkout pins [`RELEASE`], and the server answers with `served`.
    fn new(launch: &'static [&str], asset: String, served: Option<&'static str>) -> Self {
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
        let script = launch.last().unwrap();
        let package = "name = \"regguard\"\nversion = \"1.2.3\"\n";
        let digest = Sha256::digest(RELEASE);
        let sum: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        let project = Project::new();
        project
            .write(
                script,
                std::fs::read(format!("{SOURCE_ROOT}/{script}")).unwrap(),
            )
            .write(
                ".github/action/SHA256SUMS",
                format!("00  {asset}.whl\n{sum}  {asset}\n"),
            )
            .write(
                "Cargo.toml",
                format!("[package]\n{package}repository = \"{home}\"\n"),
            )
            .write("Cargo.lock", format!("version = 4\n[[package]]\n{package}"))
            .write("policies/default.yml", "")
            .write("src/main.rs", "fn main() { println!(\"built\") }");
        Self {
            project,
            server,
            launch,
            asset,
        }
    }

    /// Runs one step, and returns its outputs too.
    fn step(&self, command: &str) -> (Run, HashMap<String, String>) {
        self.project.write("outputs", "");
        let run = Run::of(
            (self.project.program(self.launch[0]))
                .args(&self.launch[1..])
                .arg(command)
                .env("no_proxy", "127.0.0.1")
                .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
                .env("POWERSHELL_UPDATECHECK", "Off")
                .env("RUNNER_TEMP", self.project.path("runner temp"))
                .env("GITHUB_OUTPUT", self.project.path("outputs")),
        );
        let text = self.project.read("outputs");
        let pairs = text.lines().map(|line| line.split_once('=').unwrap());
        (run, pairs.map(|(k, v)| (k.into(), v.into())).collect())
    }

    #[track_caller]
    fn outputs(&self, command: &str) -> HashMap<String, String> {
        let (run, outputs) = self.step(command);
        run.exits(0);
        outputs
    }

    #[track_caller]
    fn refuses_the_download(&self) {
        let (run, outputs) = self.step("download");
        run.exits(2).says("not the pinned").says(&self.asset);
        assert!(outputs.is_empty());
        let left = self.project.path("runner temp/regguard-install").read_dir();
        assert_eq!(left.unwrap().count(), 0);
    }

    #[track_caller]
    fn keys_the_cache_by_content(&self) {
        let before = self.outputs("download");
        assert!(!before.contains_key("path"));
        assert_eq!(self.outputs("download"), before);
        self.project.write("policies/default.yml", "# changed");
        assert_ne!(self.outputs("download")["cache-key"], before["cache-key"]);
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

#[test]
fn the_pinned_release_is_downloaded() {
    let checkout = Checkout::for_sh(Some(RELEASE));
    let path = &checkout.outputs("download")["path"];
    Run::of(&mut checkout.project.program(path)).says("released");
}

#[test]
fn a_wrong_checksum_fails_and_leaves_no_file() {
    Checkout::for_sh(Some("#!/bin/sh\necho other\n")).refuses_the_download();
}

#[test]
fn a_revision_that_pins_nothing_downloads_nothing() {
    let checkout = Checkout::for_sh(Some(RELEASE));
    std::fs::remove_file(checkout.project.path(".github/action/SHA256SUMS")).unwrap();
    checkout.keys_the_cache_by_content();
}

#[test]
fn without_a_release_the_source_is_built_once() {
    let checkout = Checkout::for_sh(None);
    let cache_dir = &checkout.outputs("download")["cache-dir"];
    let (first, outputs) = checkout.step("build");
    first.exits(0).says("Compiling");
    assert!(outputs["path"].starts_with(cache_dir));
    Run::of(&mut checkout.project.program(&outputs["path"])).says("built");
    let (second, again) = checkout.step("build");
    assert_eq!((second.stderr.as_str(), again), ("", outputs));
}

#[test]
#[ignore = "needs pwsh"]
fn the_powershell_script_does_the_same() {
    let checkout = Checkout::for_powershell(Some(RELEASE));
    let path = &checkout.outputs("download")["path"];
    assert_eq!(checkout.project.read(path), RELEASE);
    Checkout::for_powershell(Some("other")).refuses_the_download();
    let checkout = Checkout::for_powershell(None);
    checkout.keys_the_cache_by_content();
    let cache_dir = &checkout.outputs("download")["cache-dir"];
    let (run, outputs) = checkout.step("build");
    run.exits(0).says("Compiling");
    assert!(outputs["path"].starts_with(cache_dir));
}
