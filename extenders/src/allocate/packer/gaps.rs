//! What a gap of each size is worth, given the shares expected and the gaps that exist.
//!
//! Picture each gap being filled by a random sequence of shares. A filling is likelier the less it
//! leaves over, and the higher the *bids* of the shares in it. Bids are adjusted until each size is
//! placed about as often as it is expected: a size that is hard to place ends up bidding high, and
//! so a gap that suits it is worth more than its size. These are the dual prices of a smoothed
//! bin-packing problem.

pub const SIZES: usize = 101;
const CARD: usize = SIZES - 1;

/// In percent of a card: leaving this much more over makes a filling e times less likely.
const SOFTNESS: f64 = 1.0;
/// Bids carry over from one repricing to the next, so a few rounds each time suffice.
const ROUNDS: usize = 6;

/// Indexed by percent of a card.
pub type BySize<T> = [T; SIZES];

#[derive(Clone)]
pub struct Bids(BySize<f64>);

impl Default for Bids {
    fn default() -> Self {
        Self([1.0; SIZES])
    }
}

impl Bids {
    /// `expected` counts shares to come and `gaps` the partly used cards. Idle cards are opened in
    /// proportion to `idle_weight`.
    pub fn gap_worth(&mut self, expected: &BySize<f64>, gaps: &BySize<f64>, idle_weight: f64) -> BySize<f32> {
        let sizes: Vec<usize> = (1..CARD).filter(|&size| expected[size] > 0.0).collect();
        let leftovers: BySize<f64> = std::array::from_fn(|gap| (-(gap as f64) / SOFTNESS).exp());
        for _ in 0..ROUNDS {
            let placed = self.placed(&sizes, &self.fillings(&sizes, &leftovers), gaps, idle_weight);
            for &size in &sizes {
                // A small share appears many times in one filling, so its bid must move more gently.
                let step =
                    (expected[size] / placed[size].max(1e-200)).clamp(0.01, 100.0).powf((size as f64 / 100.0).max(0.2));
                self.0[size] = (self.0[size] * step).clamp(leftovers[size] / 100.0, 1.0 / leftovers[CARD / 2]);
            }
        }
        let fillings = self.fillings(&sizes, &leftovers);
        std::array::from_fn(|gap| (gap as f64 + SOFTNESS * fillings[gap].ln()).clamp(0.0, CARD as f64) as f32)
    }

    /// The summed likelihood of all ways to fill a gap of each size.
    fn fillings(&self, sizes: &[usize], leftovers: &BySize<f64>) -> BySize<f64> {
        let mut fillings = *leftovers;
        for gap in 1..SIZES {
            fillings[gap] += fitting(sizes, gap).map(|size| self.0[size] * fillings[gap - size]).sum::<f64>();
            // Tiny shares with high bids would otherwise overflow.
            fillings[gap] = fillings[gap].min(1e200);
        }
        fillings
    }

    /// How many shares of each size those fillings would place.
    fn placed(&self, sizes: &[usize], fillings: &BySize<f64>, gaps: &BySize<f64>, idle_weight: f64) -> BySize<f64> {
        let mut open = *gaps;
        open[CARD] = idle_weight * fillings[CARD];
        let mut placed = [0.0; SIZES];
        for gap in (1..SIZES).rev() {
            let per_likelihood = open[gap] / fillings[gap];
            for size in fitting(sizes, gap) {
                let shares = per_likelihood * self.0[size] * fillings[gap - size];
                placed[size] += shares;
                open[gap - size] += shares;
            }
        }
        placed
    }
}

fn fitting(sizes: &[usize], gap: usize) -> impl Iterator<Item = usize> {
    sizes.iter().copied().take_while(move |&size| size <= gap)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worth_when_expecting(shares: &[(usize, f64)]) -> BySize<f32> {
        let mut expected = [0.0; SIZES];
        shares.iter().for_each(|&(size, count)| expected[size] = count);
        let mut bids = Bids::default();
        (0..20).map(|_| bids.gap_worth(&expected, &[0.0; SIZES], 100.0)).last().unwrap()
    }

    #[test]
    fn a_gap_is_worth_what_the_expected_shares_can_use() {
        let worth = worth_when_expecting(&[(50, 200.0)]);
        assert!(worth[49] < 1.0, "{}", worth[49]);
        assert!((worth[50] - 50.0).abs() < 2.0 && (worth[70] - worth[50]).abs() < 1.0, "{worth:?}");
    }

    #[test]
    fn a_share_that_fits_only_once_makes_its_gap_worth_a_whole_card() {
        assert!(worth_when_expecting(&[(60, 100.0)])[60] > 95.0);
    }

    #[test]
    fn worth_stays_finite_with_every_size_at_once() {
        let every_size: Vec<_> = (1..100).map(|size| (size, 1e9)).collect();
        assert!(worth_when_expecting(&every_size).iter().all(|worth| (0.0..=100.0).contains(worth)));
    }
}
