//! A limit on what others can make us hold. When it is passed, the oldest holders are told to let go:
//! an honest caller is done in milliseconds, and waiting for room would let a stalled one block it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub struct Budget {
    limit: usize,
    book: Mutex<Book>,
}

struct Book {
    used: usize,
    issued: u64,
    holders: BTreeMap<u64, (usize, CancellationToken)>,
}

pub struct Share {
    budget: &'static Budget,
    id: u64,
}

impl Budget {
    pub const fn new(limit: usize) -> Self {
        Self { limit, book: Mutex::new(Book { used: 0, issued: 0, holders: BTreeMap::new() }) }
    }

    /// `let_go` is cancelled if the share must end.
    pub fn share(&'static self, amount: usize, let_go: CancellationToken) -> Share {
        let mut book = self.book.lock();
        book.issued += 1;
        let share = Share { budget: self, id: book.issued };
        book.holders.insert(share.id, (0, let_go));
        drop(book);
        share.resize(amount);
        share
    }
}

impl Share {
    pub fn resize(&self, amount: usize) {
        let book = &mut *self.budget.book.lock();
        let Some((held, _)) = book.holders.get_mut(&self.id) else { return };
        book.used = book.used - std::mem::replace(held, amount) + amount;
        while book.used > self.budget.limit
            && let Some((_, (held, let_go))) = book.holders.pop_first()
        {
            book.used -= held;
            let_go.cancel();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut book = self.budget.book.lock();
        book.used -= book.holders.remove(&self.id).map_or(0, |(held, _)| held);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_way_and_finished_shares_count_for_nothing() {
        static BUDGET: Budget = Budget::new(10);
        let tokens = [(); 4].map(|()| CancellationToken::new());
        drop(BUDGET.share(10, tokens[0].clone()));
        let shares = [1, 2, 3].map(|at| BUDGET.share(3, tokens[at].clone()));
        assert!(!tokens.iter().any(CancellationToken::is_cancelled));

        shares[2].resize(7);
        assert_eq!(tokens.each_ref().map(CancellationToken::is_cancelled), [false, true, false, false]);
    }
}
