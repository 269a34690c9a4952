//! Checks on messages that leave their exact wording free.

/// Asserts that `text` contains each of `words`.
#[track_caller]
pub fn assert_mentions(text: impl std::fmt::Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "expected {word:?} in: {text}");
    }
}
