//! Filter and allocation for a whole pod. Its containers are served one after another, each from what the last left.

use std::cmp::Reverse;

use super::{choice::ANY_DEVICE, state::Pool};
use crate::{
    allocate::{
        ranking::Ranking,
        refusal::{Cause, Refusal},
    },
    model::{ContainerRequest, Grant, Recipient, Request, Strategy},
};

/// It decides whether several containers fit, so that the answer does not depend on the configured strategy.
const TIGHTEST: Strategy = Strategy::BestFit;

impl Pool {
    /// Filter. Succeeds exactly when `allocate` does.
    #[inline]
    pub fn fits(&self, request: &Request) -> Result<(), Refusal> {
        match request.containers() {
            [only] => self.fits_one(only),
            _ => self.allocate_each(request, &TIGHTEST).map(drop),
        }
    }

    /// Chooses all the request's devices, inside a Reservation where one can serve it.
    pub fn allocate(&self, request: &Request, ranking: &impl Ranking) -> Result<Grant, Refusal> {
        if let [only] = request.containers() {
            return self.allocate_one(only, ranking);
        }
        let tight = self.allocate_each(request, &TIGHTEST)?;
        Ok(self.allocate_each(request, ranking).unwrap_or(tight))
    }

    /// Whether an earlier choice for the request is still valid here.
    pub fn admits(&self, request: &Request, grant: &Grant) -> bool {
        if let [only] = request.containers() {
            return self.admits_one(only, grant);
        }
        let recheck = |pool: &Self, container: &ContainerRequest| {
            let devices = grant.devices.iter().filter(|device| device.recipient == container.recipient);
            let part = Grant { devices: devices.cloned().collect(), reservation: grant.reservation.clone() };
            if pool.admits_one(container, &part) { Ok(part) } else { Err(()) }
        };
        self.one_by_one(request, recheck).is_ok_and(|rechecked| rechecked == *grant)
    }

    /// Some when a Reservation would serve the pod here. Higher is better: by order label, then the fullest.
    pub fn reservation_rank(&self, request: &Request) -> Option<u32> {
        if self.reservations.is_empty() {
            return None;
        }
        if request.containers().len() > 1 {
            self.allocate_each(request, &TIGHTEST).ok()?.reservation?;
        }
        self.reservation_rank_of_one(request.largest())
    }

    /// `fits` without the work of explaining.
    pub(crate) fn can_take(&self, request: &Request) -> bool {
        match request.containers() {
            [only] => self.can_take_one(only),
            _ => self.fits(request).is_ok(),
        }
    }

    /// All the containers use the same Reservation, or none.
    fn allocate_each(&self, request: &Request, ranking: &impl Ranking) -> Result<Grant, Refusal> {
        for container in request.containers() {
            self.fits_one(container).map_err(|refusal| refusal.of(container))?;
        }
        let within = |reservation: Option<usize>| {
            self.one_by_one(request, |pool, container| {
                let choices = match reservation {
                    Some(at) => pool.choices_in_reservation(at, container, ANY_DEVICE),
                    None => pool.choices_outside_reservations(container, ANY_DEVICE),
                };
                let no_choice = || Refusal::new(container.first_kind(), Cause::NoFreePartition);
                choices.and_then(|it| it.grant(ranking).ok_or_else(no_choice)).map_err(|refusal| refusal.of(container))
            })
        };
        let largest = request.largest();
        let mut reservations: Vec<usize> = self.matching_reservations(largest).collect();
        reservations.sort_by_key(|&at| Reverse(self.reservations[at].precedence(largest)));
        reservations.into_iter().find_map(|at| within(Some(at)).ok()).map_or_else(|| within(None), Ok)
    }

    fn one_by_one<E>(
        &self,
        request: &Request,
        serve: impl Fn(&Self, &ContainerRequest) -> Result<Grant, E>,
    ) -> Result<Grant, E> {
        let (mut left, mut devices, mut reservation) = (self.clone(), Vec::new(), None);
        for container in request.containers() {
            let part = serve(&left, container)?;
            if !matches!(container.recipient, Recipient::Init(_)) {
                left.charge_devices(&part);
            }
            devices.extend(part.devices);
            reservation = part.reservation;
        }
        devices.sort_by_key(|device| device.recipient);
        Ok(Grant { devices: devices.into(), reservation })
    }
}
