//! The stand-in's two ways to a commit: GraphQL, and git over HTTP.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::server::{Request, Response};
use super::state::{BOT, FORK, State, TOKEN, UPSTREAM};

fn command(folder: &Path, input: &[u8]) -> Command {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin
        .write_all(input)
        .and_then(|()| stdin.rewind())
        .unwrap();
    let mut command = Command::new("git");
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.args([
        "-c",
        &format!("user.name={BOT}"),
        "-c",
        "user.email=bot@example.invalid",
    ]);
    command.current_dir(folder).stdin(stdin);
    command
}

pub fn run(folder: &Path, args: &[&str], input: &[u8]) -> Option<Vec<u8>> {
    let output = command(folder, input).args(args).output().unwrap();
    output.status.success().then_some(output.stdout)
}

pub fn text(folder: &Path, args: &[&str], input: &[u8]) -> Option<String> {
    Some(
        String::from_utf8(run(folder, args, input)?)
            .unwrap()
            .trim_end()
            .to_owned(),
    )
}

pub fn graphql(state: &mut State, request: &Value) -> Response {
    let reply = match request["query"]
        .as_str()
        .unwrap()
        .contains("createCommitOnBranch")
    {
        true => create_commit(state, &request["variables"]["input"]),
        false => json!({"data": {"viewer": {"login": BOT}}}),
    };
    Response::json(200, reply)
}

fn create_commit(state: &State, input: &Value) -> Value {
    let refusal = |kind: &str, message: &str| json!({"data": {"createCommitOnBranch": null}, "errors": [{"type": kind, "message": message}]});
    let field = |pointer: &str| input.pointer(pointer).unwrap().as_str().unwrap();
    if field("/branch/repositoryNameWithOwner") != UPSTREAM {
        return refusal("FORBIDDEN", "Resource not accessible by integration");
    }
    let branch = format!("refs/heads/{}", field("/branch/branchName"));
    let parent = field("/expectedHeadOid");
    if state.git(&["rev-parse", &branch]).as_deref() != Some(parent) {
        let message = format!("Expected branch to point to \"{parent}\" but it did not.");
        return refusal("STALE_DATA", &message);
    }
    let git = |args: &[&str], input: &[u8]| text(&state.folder(UPSTREAM), args, input).unwrap();
    git(&["read-tree", parent], b"");
    for file in input["fileChanges"]["additions"].as_array().unwrap() {
        let contents = BASE64_STANDARD
            .decode(file["contents"].as_str().unwrap())
            .unwrap();
        let blob = git(&["hash-object", "-w", "--stdin"], &contents);
        git(
            &[
                "update-index",
                "--add",
                "--cacheinfo",
                "100644",
                &blob,
                file["path"].as_str().unwrap(),
            ],
            b"",
        );
    }
    let message = format!(
        "{}\n\n{}",
        field("/message/headline"),
        field("/message/body")
    );
    let commit = git(
        &["commit-tree", &git(&["write-tree"], b""), "-p", parent],
        message.as_bytes(),
    );
    git(&["update-ref", &branch, &commit, parent], b"");
    json!({"data": {"createCommitOnBranch": {"commit": {"oid": commit}}}})
}

pub fn smart_http(state: &State, request: &Request) -> Response {
    let credentials = BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"));
    if request.header("authorization") != format!("Basic {credentials}") {
        return Response::bytes(401, "");
    }
    let is_push = format!("{}{}", request.path, request.query).contains("git-receive-pack");
    let may_push = state.maintainer_can_modify && !state.fork_refuses_pushes;
    if is_push && request.path.contains(FORK) && !may_push {
        return Response::bytes(403, "Permission denied").with("content-type", "text/plain");
    }
    let output = command(&state.root, &request.body)
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", &state.root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REMOTE_USER", BOT)
        .env("REQUEST_METHOD", &request.method)
        .env("PATH_INFO", &request.path)
        .env("QUERY_STRING", &request.query)
        .env("CONTENT_TYPE", request.header("content-type"))
        .env("HTTP_CONTENT_ENCODING", request.header("content-encoding"))
        .env("GIT_PROTOCOL", request.header("git-protocol"))
        .output()
        .unwrap()
        .stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let headers = str::from_utf8(&output[..end])
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(": "));
    headers.fold(
        Response::bytes(200, &output[end + 4..]),
        |reply, (name, value)| reply.with(name, value),
    )
}
