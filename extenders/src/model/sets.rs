//! Bit sets over a node's devices and over a device's virtual functions.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub};

use smallvec::SmallVec;

/// Devices of one kind, by their position in the inventory, which is in order of minor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeviceSet(u64);

impl DeviceSet {
    pub const CAPACITY: usize = u64::BITS as usize;
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);

    pub fn only(position: usize) -> Self {
        Self(1 << position)
    }

    /// The positions at which `flags` is true.
    pub fn marked(flags: impl Iterator<Item = bool>) -> Self {
        Self(flags.enumerate().fold(0, |bits, (position, flag)| bits | u64::from(flag) << position))
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, position: usize) -> bool {
        self.overlaps(Self::only(position))
    }

    pub fn overlaps(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn includes(self, other: Self) -> bool {
        (other - self).is_empty()
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> + Clone {
        std::iter::from_fn(move || {
            let position = (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(position)
        })
    }

    pub fn filter(self, mut keep: impl FnMut(usize) -> bool) -> Self {
        self.iter().filter(|&position| keep(position)).collect()
    }
}

impl FromIterator<usize> for DeviceSet {
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        positions.into_iter().fold(Self::NONE, |set, position| set | Self::only(position))
    }
}

impl BitAnd for DeviceSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for DeviceSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for DeviceSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitAndAssign for DeviceSet {
    fn bitand_assign(&mut self, other: Self) {
        self.0 &= other.0;
    }
}

impl BitOrAssign for DeviceSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Virtual functions of one device, by their position in order of bus address.
#[derive(Clone, Debug, Default)]
pub struct VfSet(SmallVec<[u64; 2]>);

impl VfSet {
    pub fn insert(&mut self, position: usize) {
        self.grow_to(position / 64 + 1);
        self.0[position / 64] |= 1 << (position % 64);
    }

    pub fn insert_all(&mut self, other: &Self) {
        self.grow_to(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn contains(&self, position: usize) -> bool {
        self.word(position / 64) >> (position % 64) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// The members that `taken` lacks, lowest first.
    pub fn without<'a>(&'a self, taken: &'a Self) -> impl Iterator<Item = usize> + 'a {
        let words = self.0.iter().enumerate();
        words.flat_map(|(at, word)| DeviceSet(word & !taken.word(at)).iter().map(move |bit| at * 64 + bit))
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    fn grow_to(&mut self, words: usize) {
        if self.0.len() < words {
            self.0.resize(words, 0);
        }
    }
}
