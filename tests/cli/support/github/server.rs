//! The stand-in's HTTP side: the token, faults on demand, and the record of its traffic.

use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::state::{State, TOKEN};
use super::{git, rest};

pub enum Fault {
    /// Answers so, and does nothing.
    Refuse(u16, &'static [(&'static str, &'static str)]),
    /// Does the work, and answers 502.
    LoseReply,
    /// Never answers.
    Hang,
    /// Lets something else happen first.
    After(Box<dyn FnOnce(&mut State) + Send>),
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Vec<u8>,
    headers: Vec<tiny_http::Header>,
}

impl Request {
    fn read(request: &mut tiny_http::Request) -> Self {
        let mut body = Vec::new();
        request.as_reader().read_to_end(&mut body).unwrap();
        // A proxy is sent the whole URL.
        let target = match request.url().strip_prefix("http://") {
            Some(rest) => &rest[rest.find('/').unwrap()..],
            None => request.url(),
        };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self {
            method: request.method().to_string(),
            path: percent_decode_str(path).decode_utf8_lossy().into_owned(),
            query: query.to_owned(),
            body,
            headers: request.headers().to_vec(),
        }
    }

    pub fn header(&self, name: &'static str) -> &str {
        let header = self.headers.iter().find(|header| header.field.equiv(name));
        header.map_or("", |header| header.value.as_str())
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = self
            .query
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        let value = pairs.find(|pair| pair.0 == name)?.1.replace('+', " ");
        Some(percent_decode_str(&value).decode_utf8_lossy().into_owned())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn bytes(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn json(status: u16, value: Value) -> Self {
        Self::bytes(status, value.to_string()).with("content-type", "application/json")
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"message": message}))
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

pub struct Server {
    pub url: String,
    inner: Arc<tiny_http::Server>,
}

/// `None` leaves the request unanswered.
type Handler = fn(&mut State, &Request) -> Option<Response>;

impl Server {
    pub fn start(state: &Arc<Mutex<State>>, handler: Handler) -> Self {
        let inner = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let (server, state) = (inner.clone(), state.clone());
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut request in server.incoming_requests() {
                let read = Request::read(&mut request);
                let response = handler(&mut state.lock().unwrap(), &read);
                match response {
                    Some(response) => respond(request, response),
                    None => unanswered.push(request),
                }
            }
        });
        Self {
            url: format!("http://{}", inner.server_addr()),
            inner,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.inner.unblock();
    }
}

fn respond(request: tiny_http::Request, response: Response) {
    let mut reply = tiny_http::Response::from_data(response.body).with_status_code(response.status);
    for (name, value) in response.headers {
        reply.add_header(tiny_http::Header::from_bytes(name, value).unwrap());
    }
    // A client may hang up on a reply that is too large for it.
    let _ = request.respond(reply);
}

pub fn api(state: &mut State, request: &Request) -> Option<Response> {
    let body = String::from_utf8_lossy(&request.body);
    let line = format!("{} {} {body}", request.method, request.path);
    if line.contains(TOKEN) || request.query.contains(TOKEN) {
        state.complaints.push(format!("the token is in {line}"));
    }
    let due = state
        .faults
        .iter()
        .position(|(pattern, _)| pattern.is_match(&line));
    match due.map(|index| state.faults.remove(index).1) {
        Some(Fault::Refuse(status, headers)) => {
            let refusal = Response::error(status, "Resource not accessible by integration");
            return Some(
                headers
                    .iter()
                    .fold(refusal, |reply, (name, value)| reply.with(name, value)),
            );
        }
        Some(Fault::LoseReply) => {
            route(state, request);
            return Some(Response::bytes(502, "<html>Bad Gateway</html>"));
        }
        Some(Fault::Hang) => return None,
        Some(Fault::After(meanwhile)) => meanwhile(state),
        None => {}
    }
    Some(route(state, request))
}

fn route(state: &mut State, request: &Request) -> Response {
    if request.path.contains(".git/") {
        return git::smart_http(state, request);
    }
    if request.header("authorization") != format!("Bearer {TOKEN}") {
        return Response::error(401, "Bad credentials");
    }
    if request.header("user-agent").is_empty() {
        return Response::error(403, "Please make sure your request has a User-Agent header");
    }
    let (path, response) = match request.path.strip_prefix(state.rest_path) {
        _ if request.path == state.graphql_path => {
            ("graphql", git::graphql(state, &request.json()))
        }
        Some(path) => (path, rest::route(state, request, path)),
        None => return Response::error(404, "Not Found"),
    };
    let is_json = response
        .headers
        .iter()
        .any(|header| header.1 == "application/json");
    let reply = is_json.then(|| serde_json::from_slice::<Value>(&response.body).unwrap());
    state.traffic.push(json!({
        "method": request.method, "path": path, "query": request.query, "request": request.json(),
        "status": response.status, "reply": reply,
    }));
    response
}

/// The other host, to which downloads are redirected. It first redirects to itself, which makes
/// some clients restore the token.
pub fn storage(state: &mut State, request: &Request) -> Option<Response> {
    if !request.header("authorization").is_empty() {
        state
            .complaints
            .push("the token reached the storage host".to_owned());
    }
    let Some(id) = request.path.strip_prefix("/blob/") else {
        return Some(Response::bytes(302, "").with("location", &format!("/blob{}", request.path)));
    };
    let artifact = state
        .artifacts
        .iter()
        .find(|artifact| artifact.id.to_string() == id);
    Some(Response::bytes(200, artifact.unwrap().zip.clone()))
}
