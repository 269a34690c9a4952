//! The lookup tables for one class of node, and how they are built from the forecast.

use super::{
    forecast::Shape,
    gaps::{Bids, BySize, SIZES},
    scarcity::{self, Classes},
    stock::{Gap, NodeClass, Stock},
};
use crate::objects::Load;

const CARD: f32 = 100.0;

/// Pods leave, so demand is forecast for this part of capacity on top of what is free.
const TURNOVER: f32 = 0.1;
/// A half-used card is worth this much less than the gap model says, which favours tight fits.
const LOOSE_FIT_COST: f32 = 2.0;
/// GPU is stranded on a node with less than this part of the CPU that pods bring with that much GPU.
const STRANDED_BELOW: f32 = 0.5;
/// Memory strands GPU too, at this part of the weight of CPU.
const MEMORY_WEIGHT: f32 = 0.2;
/// The part of the last card that is lost once the node's CPU is too little for a whole pod.
const NO_FIT_COST: f32 = 0.07;
/// The premium on a GPU model that captive pods need all of.
const MODEL_PREMIUM: f32 = 0.5;
/// How sharply room for a multi-card pod gains value as its demand nears its supply.
const WIDE_STEEPNESS: i32 = 3;
/// Idle cards on one node are worth this times their number squared, which keeps nodes whole.
const TOGETHERNESS: f32 = 0.04;

/// Only the commonest multi-card shapes are priced, since each costs a test on every node.
const MAX_WIDE_SHAPES: usize = 16;
const CURVE_POINTS: usize = 65;

#[derive(Clone)]
pub struct Prices {
    /// The part of the cards that are idle.
    pub idle_share: f32,
    bids: Bids,
    gap_worth: BySize<f32>,
    model_premium: f32,
    /// The part of the GPU that is stranded, by CPU or memory for each percent of a card.
    cpu_stranding: Curve,
    memory_stranding: Curve,
    /// The part of the pods that would not fit, by CPU.
    no_fit: Curve,
    /// Narrowest first.
    wide: Vec<Wide>,
}

#[derive(Clone, Copy)]
struct Wide {
    cards: u32,
    load: Load,
    /// Of room for one such pod.
    price: f32,
}

/// A function sampled at even steps from zero, and flat beyond its last point.
#[derive(Clone)]
struct Curve {
    per_step: f32,
    points: [f32; CURVE_POINTS],
}

impl Default for Prices {
    fn default() -> Self {
        let flat = Curve { per_step: 0.0, points: [0.0; CURVE_POINTS] };
        Self {
            idle_share: 1.0,
            bids: Bids::default(),
            gap_worth: with_loose_fit_cost(std::array::from_fn(|gap| gap as f32)),
            model_premium: 0.0,
            cpu_stranding: flat.clone(),
            memory_stranding: flat.clone(),
            no_fit: flat,
            wide: Vec::new(),
        }
    }
}

impl Prices {
    pub fn worth(&self, gap: Gap) -> f32 {
        self.gap_worth[usize::from(gap.room())]
    }

    /// The worth that a card loses by taking a share.
    pub fn drop(&self, gap: Gap, share: Gap) -> f32 {
        self.worth(gap) - self.worth(gap.minus(share))
    }

    /// The value of a node whose cards are worth `worth` together.
    pub fn value(&self, worth: f32, idle_cards: u32, spare: Load) -> f32 {
        if worth < 0.1 {
            return worth;
        }
        let (cpu, memory, per_worth) = (spare.milli_cpu as f32, spare.memory as f32, worth.recip());
        let stranded =
            self.cpu_stranding.at(cpu * per_worth) + MEMORY_WEIGHT * self.memory_stranding.at(memory * per_worth);
        let wide = self.wide.iter().take_while(|wide| wide.cards <= idle_cards);
        worth * (1.0 + self.model_premium - stranded) - NO_FIT_COST * worth.min(CARD) * self.no_fit.at(cpu)
            + TOGETHERNESS * (idle_cards * idle_cards) as f32
            + wide.map(|wide| wide.price * wide.room_in(idle_cards, spare)).sum::<f32>()
    }
}

impl Wide {
    fn room_in(&self, idle_cards: u32, spare: Load) -> f32 {
        let mut pods = 0;
        let mut left = spare;
        while (pods + 1) * self.cards <= idle_cards && left.covers(self.load) {
            (pods, left) = (pods + 1, left.minus(self.load));
        }
        pods as f32
    }
}

impl Curve {
    /// The weighted mean, over pods that need `need`, of `shortfall(have, need)`, which is zero
    /// once `have` reaches `need`.
    fn mean(needs: impl Iterator<Item = (f32, f32)> + Clone, shortfall: impl Fn(f32, f32) -> f32) -> Self {
        let mean_need: f32 = needs.clone().map(|(need, weight)| need * weight).sum();
        // A few pods with huge needs must not flatten the part of the curve where the rest lie.
        let step = needs.clone().map(|(need, _)| need).fold(1e-6, f32::max).min(4.0 * mean_need.max(1e-6))
            / (CURVE_POINTS - 2) as f32;
        let mut points = [0.0; CURVE_POINTS];
        for (need, weight) in needs.filter(|(need, _)| *need > 0.0) {
            points.iter_mut().enumerate().for_each(|(at, point)| *point += weight * shortfall(at as f32 * step, need));
        }
        Self { per_step: step.recip(), points }
    }

    fn at(&self, have: f32) -> f32 {
        let position = (have * self.per_step).clamp(0.0, (CURVE_POINTS - 1) as f32);
        let below = (position as usize).min(CURVE_POINTS - 2);
        self.points[below] + (self.points[below + 1] - self.points[below]) * (position - below as f32)
    }
}

/// One shape of pod, with the classes that it may use.
struct Expected<'a> {
    shape: &'a Shape,
    classes: Classes,
    pods: f32,
    volume: f32,
}

pub fn rebuild(prices: &mut [Prices], classes: &[NodeClass], forecast: &[(&Shape, f32)], stocks: &[&Stock]) {
    let mut gaps = vec![[0.0; SIZES]; classes.len()];
    let mut supply = vec![0.0; classes.len()];
    let mut cards = vec![(0, 0); classes.len()];
    for stock in stocks {
        let class = usize::from(stock.class);
        cards[class] = (cards[class].0 + stock.idle, cards[class].1 + stock.cards);
        supply[class] += CARD * (stock.idle as f32 + TURNOVER * stock.cards as f32);
        for gap in &stock.gaps {
            gaps[class][usize::from(gap.room())] += 1.0;
            supply[class] += prices[class].worth(*gap).max(0.0);
        }
    }
    let total_supply: f32 = supply.iter().sum();
    let (expected, pods_scale) = expect(forecast, classes, &supply);
    let openness = scarcity::openness(&demand_by_classes(&expected, &supply, pods_scale), &supply);
    let wide = price_wide_shapes(&expected, stocks);

    for (at, (prices, class)) in prices.iter_mut().zip(classes).enumerate().filter(|(at, _)| supply[*at] > 0.0) {
        let comes_here = expected.iter().filter(|expected| expected.classes >> at & 1 == 1);
        let pods_here = |expected: &Expected| {
            expected.pods * openness[at] * supply[at] / scarcity::on_offer(expected.classes, &openness, &supply)
        };
        let mut arrivals: Vec<(&Shape, f32)> =
            comes_here.map(|expected| (expected.shape, pods_here(expected))).collect();
        // Whatever is left of a class gets filled, however much or little is forecast for it.
        let volume: f32 = arrivals.iter().map(|(shape, pods)| pods * shape.volume_on(class)).sum();
        arrivals.iter_mut().for_each(|(_, pods)| *pods *= supply[at] / volume.max(1e-6));

        let mut shares = [0.0; SIZES];
        arrivals.iter().for_each(|(shape, pods)| {
            shares[usize::from(shape.size_on(class))] += f64::from(pods * shape.cards as f32)
        });
        prices.gap_worth = with_loose_fit_cost(prices.bids.gap_worth(
            &shares,
            &gaps[at],
            f64::from(100.0 * supply[at] / total_supply),
        ));
        prices.idle_share = cards[at].0 as f32 / cards[at].1 as f32;
        prices.model_premium = MODEL_PREMIUM * (1.0 - openness[at]).powi(2);
        prices.wide = wide.iter().filter(|(classes, _)| classes >> at & 1 == 1).map(|(_, wide)| *wide).collect();

        let weighted = arrivals
            .iter()
            .map(|(shape, pods)| (shape, shape.volume_on(class), pods * shape.volume_on(class) / supply[at]));
        let stranding = |amount: fn(&Load) -> i64| {
            let needs = weighted
                .clone()
                .map(move |(shape, volume, weight)| (STRANDED_BELOW * amount(&shape.load) as f32 / volume, weight));
            Curve::mean(needs, |have, need| (1.0 - have / need).max(0.0))
        };
        prices.cpu_stranding = stranding(|load| load.milli_cpu);
        prices.memory_stranding = stranding(|load| load.memory);
        let single_card = weighted.clone().filter(|(shape, ..)| shape.cards == 1);
        prices.no_fit =
            Curve::mean(single_card.map(|(shape, _, weight)| (shape.load.milli_cpu as f32, weight)), |have, need| {
                f32::from(have < need)
            });
    }
}

/// The forecast scaled to fill the supply, and the number of pods expected for each one seen.
fn expect<'a>(forecast: &[(&'a Shape, f32)], classes: &[NodeClass], supply: &[f32]) -> (Vec<Expected<'a>>, f32) {
    let mut expected = Vec::new();
    for &(shape, pods) in forecast {
        let usable = || (0..classes.len()).filter(|&at| supply[at] > 0.0 && shape.may_use(&classes[at]));
        let mean_volume = usable().map(|at| supply[at] * shape.volume_on(&classes[at])).sum::<f32>()
            / usable().map(|at| supply[at]).sum::<f32>();
        let classes = usable().fold(0, |set, at| set | 1 << at);
        expected.extend((classes != 0).then_some(Expected { shape, classes, pods, volume: mean_volume }));
    }
    let scale = supply.iter().sum::<f32>()
        / expected.iter().map(|expected| expected.pods * expected.volume).sum::<f32>().max(1.0);
    expected.iter_mut().for_each(|expected| expected.pods *= scale);
    (expected, scale)
}

fn demand_by_classes(expected: &[Expected], supply: &[f32], pods_scale: f32) -> Vec<(Classes, f32)> {
    let mut demand = std::collections::BTreeMap::<Classes, f32>::new();
    expected
        .iter()
        .for_each(|expected| *demand.entry(expected.classes).or_default() += expected.pods * expected.volume);
    // Half a one-card pod is imagined for each class alone, so that a rare model is spared before
    // the first pod that needs it has come.
    (0..supply.len())
        .filter(|&at| supply[at] > 0.0)
        .for_each(|at| *demand.entry(1 << at).or_default() += pods_scale * CARD / 2.0);
    demand.into_iter().collect()
}

fn price_wide_shapes(expected: &[Expected], stocks: &[&Stock]) -> Vec<(Classes, Wide)> {
    let mut shapes: Vec<&Expected> = expected.iter().filter(|expected| expected.shape.is_wide()).collect();
    shapes.sort_by(|a, b| (b.pods * b.volume).total_cmp(&(a.pods * a.volume)));
    let price = |expected: &Expected| {
        let wide = Wide { cards: expected.shape.cards, load: expected.shape.load, price: 0.0 };
        let usable = stocks.iter().filter(|stock| expected.classes >> stock.class & 1 == 1);
        let room: f32 = usable.map(|stock| wide.room_in(stock.idle, stock.spare)).sum();
        let pressure = ((expected.pods + 0.5) / (room + 0.5)).min(1.0);
        (expected.classes, Wide { price: expected.volume * pressure.powi(WIDE_STEEPNESS), ..wide })
    };
    let mut priced: Vec<_> = shapes.into_iter().take(MAX_WIDE_SHAPES).map(price).collect();
    priced.sort_by_key(|(_, wide)| wide.cards);
    priced
}

fn with_loose_fit_cost(worth: BySize<f32>) -> BySize<f32> {
    std::array::from_fn(|gap| match gap {
        0 | 100 => gap as f32,
        _ => worth[gap] - LOOSE_FIT_COST * 4.0 * (gap * (100 - gap)) as f32 / 1e4,
    })
}
