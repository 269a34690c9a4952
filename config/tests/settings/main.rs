//! The crate as its users see it: files in, settings and text out.

mod chart;
mod errors;
mod loading;
mod printing;
mod samples;
mod tls;

use std::io::Write;
use std::path::{Path, PathBuf};

use gateway_config::{Config, ConfigError, Overrides};
use tempfile::NamedTempFile;

const TOKEN: &str = "0123456789-s3cret";

fn crate_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn load_path(path: &Path, overrides: &Overrides, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Config::load_with(Some(path), overrides, variable)
}

fn load_with(text: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    load_path(file(text).path(), &Overrides::default(), variables)
}

#[track_caller]
fn load(text: &str) -> Config {
    load_with(text, &[]).unwrap()
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, expected: &str) {
    let file = file(text);
    let message = load_path(file.path(), &Overrides::default(), &[]).expect_err(expected).to_string();
    assert!(message.starts_with(file.path().to_str().unwrap()), "does not name the file: {message}");
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    assert!(!message.contains("s3cret"), "leaks a secret: {message}");
}
