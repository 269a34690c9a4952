//! Which classes of node are wanted by pods that can go nowhere else.

const ROUNDS: usize = 24;
/// Keeps a class that is wanted many times over from vanishing from the sums.
const LEAST_OPENNESS: f32 = 0.01;

/// A set of classes, one bit each.
pub type Classes = u32;

pub fn members(classes: Classes) -> impl Iterator<Item = usize> + Clone {
    (0..Classes::BITS as usize).filter(move |class| classes >> class & 1 == 1)
}

/// For each class, from near 0 to 1, how readily a pod that has a choice should take it.
///
/// Each `demand` is shared among its classes in proportion to `supply` times openness. A class that
/// gets more than it has is closed a little, until all fill at the same rate.
pub fn openness(demand: &[(Classes, f32)], supply: &[f32]) -> Vec<f32> {
    let mut openness = vec![1.0; supply.len()];
    for _ in 0..ROUNDS {
        let mut fill_rates = vec![f32::MIN_POSITIVE; supply.len()];
        for &(classes, amount) in demand {
            let on_offer = on_offer(classes, &openness, supply);
            members(classes).for_each(|class| fill_rates[class] += amount * openness[class] / on_offer);
        }
        // A class that nobody can use says nothing of how scarce the others are.
        let used = |class: &usize| fill_rates[*class] > f32::MIN_POSITIVE;
        let most_open = (0..supply.len())
            .filter(used)
            .map(|class| openness[class] / fill_rates[class])
            .fold(f32::MIN_POSITIVE, f32::max);
        for (openness, fill_rate) in openness.iter_mut().zip(&fill_rates) {
            *openness = (*openness / fill_rate / most_open).clamp(LEAST_OPENNESS, 1.0);
        }
    }
    openness
}

pub fn on_offer(classes: Classes, openness: &[f32], supply: &[f32]) -> f32 {
    members(classes).map(|class| openness[class] * supply[class]).sum::<f32>().max(1e-3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_closes_by_the_part_of_it_that_captive_pods_need() {
        let openness = openness(&[(0b01, 75.0), (0b11, 125.0)], &[100.0, 100.0]);
        assert!((openness[0] - 0.25).abs() < 0.01 && openness[1] == 1.0, "{openness:?}");
    }
}
