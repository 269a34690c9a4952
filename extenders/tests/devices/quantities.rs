//! Seeded fuzzing of the quantity parser, against floating point.

use extenders::objects::{Quantity, QuantityError};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const PIECES: [&str; 20] =
    ["0", "1", "7", "25", "999999999", ".", "-", "+", "e", "E", "m", "k", "M", "Ki", "Gi", "Ei", "n", " ", "é", "i"];
const SUFFIXES: [(&str, f64); 10] = [
    ("Ki", 1024.0),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("E", 1e18),
    ("", 1.0),
];

fn approximately(text: &str) -> Option<f64> {
    let text = text.trim();
    let (number, factor) = SUFFIXES.iter().find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, *factor)))?;
    // An exponent is itself a suffix, so no other may follow it.
    (number == text || !number.contains(['e', 'E'])).then(|| number.parse::<f64>().ok())?.map(|number| number * factor)
}

#[test]
fn any_text_is_read_as_floating_point_would_or_refused() {
    let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..100_000 {
        let text: String = (0..random.random_range(0..7)).map(|_| *PIECES.choose(&mut random).unwrap()).collect();
        let agrees = match (Quantity::from(text.as_str()).value(), approximately(&text)) {
            (Ok(value), Some(near)) => {
                accepted += 1;
                (value as f64 - near).abs() <= 1.0 + near * 1e-12 && value as f64 >= near * (1.0 - 1e-12)
            }
            (Err(QuantityError::Negative(_)), Some(near)) => near.is_sign_negative(),
            (Err(QuantityError::TooLarge(_)), Some(near)) => near.abs() > 9e18 || text.len() > 20,
            // Kubernetes reads an exponent as a 32-bit integer.
            (Err(QuantityError::Malformed(_)), Some(_)) => text.contains(['e', 'E']) && text.contains("999999999"),
            (outcome, None) => matches!(outcome, Err(QuantityError::Malformed(_))),
        };
        assert!(agrees, "{text:?} gave {:?}", Quantity::from(text.as_str()).value());
    }
    assert!(accepted > 5_000, "only {accepted} were quantities");
}
