//! A remote's scores, on our scale.

/// Brings scores into 0 to 100. Larger ones are scaled down, not cut off, so that their order survives.
pub fn bounded(scores: impl Iterator<Item = f64>) -> Vec<f32> {
    let scores: Vec<f64> = scores.map(|score| score.clamp(0.0, f64::MAX)).collect();
    let top = scores.iter().copied().fold(100.0, f64::max);
    scores.into_iter().map(|score| (score / top * 100.0) as f32).collect()
}
