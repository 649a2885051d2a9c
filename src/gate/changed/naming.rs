//! Has the user's command name its compiles.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::build;
use crate::build::survey::{self, Doubt, Survey};
use crate::measure::{self, Request, Started};
use crate::util::files;

/// What a command turned out to be.
pub enum Named {
    /// It has not run, and would build.
    Build(Result<Survey, Doubt>),
    Configure(Result<Survey, Doubt>),
    /// It has run, and built or failed.
    Built(Box<Started>),
}

/// Runs the command, unless its words or a dry run show what it compiles.
pub fn name_compiles(request: &Request) -> Result<Named> {
    let dir = files::real(request.dir.unwrap_or(".".as_ref()));
    let mut environment = request.environment()?;
    environment.set("PWD", &dir);
    if let Some(survey) = Survey::of_command(request.build, &dir, &environment) {
        return Ok(Named::Build(survey));
    }
    // CMake reads its variable only in a new build folder.
    let is_mode = |word: &OsString| {
        ["--build", "--install", "--workflow", "-E", "-P"]
            .iter()
            .any(|mode| word == mode)
    };
    let is_cmake =
        Path::new(&request.build[0]).ends_with("cmake") && !request.build.iter().any(is_mode);
    let command = Vec::from_iter(
        request
            .build
            .iter()
            .cloned()
            .chain(is_cmake.then(|| "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON".into())),
    );
    let running = build::Options {
        lists_compiles: true,
        ..request.running
    };
    let started = measure::start(&Request {
        build: &command,
        running,
        ..*request
    })?;
    let ran = started.build.as_ref().filter(|_| !started.has_failed());
    let folders = ran
        .map(|build| survey::configured(build, request.build, &dir))
        .unwrap_or_default();
    let presets = ran.map_or(Ok(()), |build| build::presets::refuse(&build.presets));
    Ok(match folders.is_empty() {
        true => Named::Built(Box::new(started)),
        false => Named::Configure(presets.and_then(|()| Survey::of_folders(folders, &environment))),
    })
}
