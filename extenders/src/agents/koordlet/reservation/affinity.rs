//! How a pod says which Reservations it must use, or that it may borrow from all.

use crate::{
    model::{ReservationAffinity, ReservationUse},
    objects::{FieldError, Meta, field},
};

const RESERVATION_AFFINITY: &str = "scheduling.koordinator.sh/reservation-affinity";
const RESERVATION_IGNORED: &str = "scheduling.koordinator.sh/reservation-ignored";

/// Why borrowing needs a privilege.
pub(crate) const BORROWING: &str = "the label reservation-ignored takes devices that are held for others";

pub(crate) fn reservation_use(pod: &Meta) -> Result<ReservationUse, FieldError> {
    let affinity: Option<ReservationAffinity> = field::annotation(pod, RESERVATION_AFFINITY)?;
    let fault = |problem| FieldError::in_annotation(RESERVATION_AFFINITY, "reservationSelectorTerms", problem);
    affinity.iter().try_for_each(ReservationAffinity::check).map_err(fault)?;
    let borrows = pod.label(RESERVATION_IGNORED).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    match (borrows, affinity) {
        (true, Some(_)) => Err(FieldError::new(RESERVATION_AFFINITY, format!("cannot go with {RESERVATION_IGNORED}"))),
        (true, None) => Ok(ReservationUse::Borrower),
        (false, affinity) => Ok(ReservationUse::by_owner(pod, affinity)),
    }
}
