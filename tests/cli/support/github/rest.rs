//! The stand-in's REST API, with the limits that GitHub's schema leaves unsaid.

use serde_json::{Value, json};

use super::git;
use super::server::{Request, Response};
use super::state::{BOT, Comment, FIRST_PROPOSAL, State, UPSTREAM};

const LONGEST_COMMENT: usize = 65_536;

pub fn route(state: &mut State, request: &Request, path: &str) -> Response {
    let tail = path
        .strip_prefix(&format!("/repos/{UPSTREAM}/"))
        .unwrap_or_default();
    let parts: Vec<&str> = tail.split('/').collect();
    let response = match (request.method.as_str(), &parts[..]) {
        ("GET" | "POST", ["pulls" | "issues", number, ..])
            if number.parse().is_ok_and(|n| !state.bases.contains_key(&n)) =>
        {
            None
        }
        ("GET", parts) => read(state, request, parts),
        (method, parts) => write(state, method, parts, &request.json()),
    };
    response.unwrap_or_else(|| Response::error(404, "Not Found"))
}

fn read(state: &State, request: &Request, parts: &[&str]) -> Option<Response> {
    let ok = |value| Response::json(200, value);
    Some(match parts {
        ["pulls"] => {
            let head = request.parameter("head")?;
            let is_head = |repository: &str, branch: &str| {
                head == format!("{}:{branch}", repository.split('/').next().unwrap())
            };
            let pulls =
                (state.bases.keys()).filter(|_| is_head(state.head_repository, state.branch));
            let proposals = (0..state.proposals.len())
                .filter(|&at| is_head(UPSTREAM, state.proposals[at]["head"].as_str().unwrap()));
            let pulls = pulls.map(|&number| state.pull_json(number));
            let all = pulls.chain(proposals.map(|at| state.proposal_json(at)));
            let wanted = request.parameter("state")?;
            page(request, None, all.filter(|pull| pull["state"] == wanted))
        }
        ["pulls", number] => {
            let mut pull = state.pull_json(number.parse().ok()?);
            pull["maintainer_can_modify"] = state.maintainer_can_modify.into();
            ok(pull)
        }
        ["commits"] => {
            let [path, head] = ["path", "sha"].map(|name| request.parameter(name));
            let found = state.git(&[
                "log",
                "-n",
                &request.parameter("per_page")?,
                "--format=%H",
                &head?,
                "--",
                &path?,
            ])?;
            ok(found.lines().map(|sha| json!({"sha": sha})).collect())
        }
        ["pulls", _, "files"] => page(request, None, changed_files(state)),
        ["pulls", _, "comments"] => page(
            request,
            None,
            state.review_comments.iter().map(|c| c.0.json()),
        ),
        ["issues", number, "comments"] => {
            let comments = state
                .comments
                .iter()
                .filter(|c| c.pull.to_string() == *number);
            page(request, None, comments.map(Comment::json))
        }
        ["actions", "runs"] => {
            let is_wanted = |run: &&Value| {
                ["event", "head_sha"]
                    .iter()
                    .all(|key| run[key].as_str() == request.parameter(key).as_deref())
            };
            page(
                request,
                Some("workflow_runs"),
                state.runs.iter().rev().filter(is_wanted).cloned(),
            )
        }
        ["collaborators", login, "permission"] => {
            let (permission, role) = match *login {
                "admin" => ("admin", "admin"),
                "maintainer" => ("write", "maintain"),
                "reader" => ("read", "triage"),
                _ => return None,
            };
            ok(json!({"permission": permission, "role_name": role}))
        }
        ["actions", "runs", run, "artifacts"] => {
            let artifacts = state.artifacts.iter().filter(|a| a.run.to_string() == *run);
            let listed = artifacts.map(|a| {
                json!({"id": a.id, "name": a.name, "size_in_bytes": a.zip.len(), "expired": a.expired})
            });
            page(request, Some("artifacts"), listed)
        }
        ["actions", "artifacts", id, "zip"] => {
            match state
                .artifacts
                .iter()
                .find(|a| a.id.to_string() == *id)?
                .expired
            {
                true => Response::error(410, "Artifact has expired"),
                false => Response::bytes(302, "")
                    .with("location", &format!("{}/{id}", state.storage_url)),
            }
        }
        ["contents", path @ ..] => {
            assert!(request.header("accept").contains("raw"));
            let object = format!("{}:{}", request.parameter("ref")?, path.join("/"));
            Response::bytes(
                200,
                git::run(&state.folder(UPSTREAM), &["show", &object], b"")?,
            )
        }
        ["git", "ref", name @ ..] => {
            let sha = state.git(&["rev-parse", "--verify", &format!("refs/{}", name.join("/"))])?;
            ok(json!({"object": {"sha": sha}}))
        }
        ["compare", range] => {
            let (base, head) = range.split_once("...")?;
            ok(json!({"merge_base_commit": {"sha": state.git(&["merge-base", base, head])?}}))
        }
        ["git", "commits", sha] => {
            let show = |format| state.git(&["show", "-s", format, sha]);
            let parents = show("--format=%P")?;
            let parents: Vec<_> = parents
                .split_whitespace()
                .map(|sha| json!({"sha": sha}))
                .collect();
            ok(json!({
                "sha": sha, "message": show("--format=%B")?, "parents": parents,
                "tree": {"sha": show("--format=%T")?}, "committer": {"email": show("--format=%ce")?},
            }))
        }
        _ => return None,
    })
}

fn write(state: &mut State, method: &str, parts: &[&str], json: &Value) -> Option<Response> {
    let body = json["body"].as_str().unwrap_or_default();
    if body.chars().count() > LONGEST_COMMENT {
        return Some(Response::error(
            422,
            "Body is too long (maximum is 65536 characters)",
        ));
    }
    Some(match (method, parts) {
        ("POST", ["issues", number, "comments"]) => Response::json(
            201,
            state.add_comment(number.parse().ok()?, BOT, body).json(),
        ),
        ("POST", ["pulls"]) => {
            state.git(&["rev-parse", "--verify", json["head"].as_str()?])?;
            state.proposals.push(json.clone());
            Response::json(201, state.proposal_json(state.proposals.len() - 1))
        }
        ("PATCH", ["pulls", number]) => {
            let index = number.parse::<usize>().ok()?.checked_sub(FIRST_PROPOSAL)?;
            state.proposals.get_mut(index)?["body"] = body.into();
            Response::json(200, state.proposal_json(index))
        }
        ("PATCH", ["issues", "comments", id]) => {
            let now = state.tick();
            let comment = state
                .comments
                .iter_mut()
                .find(|c| c.id.to_string() == *id)?;
            (comment.body, comment.updated) = (body.to_owned(), now);
            Response::json(200, comment.json())
        }
        ("POST", ["issues", "comments", id, "reactions"]) => {
            let reaction = (id.parse().ok()?, json["content"].as_str()?.to_owned());
            let is_new = !state.reactions.contains(&reaction);
            state.reactions.extend(is_new.then_some(reaction));
            Response::json(
                if is_new { 201 } else { 200 },
                json!({"content": json["content"]}),
            )
        }
        ("POST", ["pulls", _, "reviews"]) => review(state, json)?,
        _ => return None,
    })
}

/// One comment outside the diff fails the whole review.
fn review(state: &mut State, json: &Value) -> Option<Response> {
    let comments = json["comments"].as_array()?;
    let files = changed_files(state);
    let header = regex::Regex::new(r"(?m)^@@ \S+ \+(\d+),(\d+) @@").unwrap();
    let in_one_hunk = |comment: &Value| {
        let last = comment["line"].as_u64()?;
        let first = comment["start_line"].as_u64();
        let file = files
            .iter()
            .find(|file| file["filename"] == comment["path"])?;
        let mut hunks = header.captures_iter(file["patch"].as_str()?).map(|found| {
            let [start, count] = found
                .extract()
                .1
                .map(|number| number.parse::<u64>().unwrap());
            start..start + count
        });
        let inside =
            hunks.any(|hunk| hunk.contains(&first.unwrap_or(last)) && hunk.contains(&last));
        Some(inside && first.is_none_or(|first| first < last) && comment["side"] == "RIGHT")
    };
    let submitted = json["event"] == "COMMENT" && json["commit_id"] == state.head();
    if !submitted
        || !comments
            .iter()
            .all(|comment| in_one_hunk(comment) == Some(true))
    {
        return Some(Response::error(422, "Line could not be resolved"));
    }
    for place in comments {
        let comment = state.new_comment(BOT, place["body"].as_str()?);
        state.review_comments.push((comment, place.clone()));
    }
    Some(Response::json(
        200,
        json!({"id": state.tick(), "state": "COMMENTED"}),
    ))
}

fn changed_files(state: &State) -> Vec<Value> {
    let range = format!("main...{}", state.head());
    let names = state.git(&["diff", "--name-only", &range]).unwrap();
    let file = |name| {
        let diff = state.git(&["diff", &range, "--", name]).unwrap();
        json!({"filename": name, "patch": &diff[diff.find("@@").unwrap_or(0)..]})
    };
    names.lines().map(file).collect()
}

fn page(
    request: &Request,
    field: Option<&str>,
    items: impl IntoIterator<Item = Value>,
) -> Response {
    let number = |name| {
        request
            .parameter(name)
            .map(|text| text.parse::<usize>().unwrap())
    };
    let size = number("per_page").unwrap_or(30).min(100);
    let page = number("page").unwrap_or(1);
    let items: Vec<Value> = items.into_iter().collect();
    let shown = json!(items.chunks(size).nth(page - 1).unwrap_or_default());
    let body = field.map_or(
        shown.clone(),
        |field| json!({"total_count": items.len(), field: shown}),
    );
    let response = Response::json(200, body);
    match page * size < items.len() {
        true => response.with(
            "link",
            &format!(r#"<{}?page={}>; rel="next""#, request.path, page + 1),
        ),
        false => response,
    }
}
