//! Errors as one line of text. Most libraries say what went wrong only in an error's source.

use std::error::Error;

/// Each cause appears once, though some errors repeat their source's words.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut causes = anyhow::Chain::new(error).map(ToString::to_string);
    let first = causes.next().unwrap_or_default();
    causes.fold(first, |line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") })
}
