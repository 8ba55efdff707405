//! The BuildWatch controller.
//!
//! A watch has two halves. `gate` turns the deciding build into the phase. `backlog` gives every finished build its
//! follow-ups, and keeps the cursor. `decide` runs both, and is pure. `reconcile` and `subscription` are the shell.

mod admit;
mod backlog;
mod decide;
mod facts;
mod gate;
mod handled;
#[cfg(test)]
mod histories;
mod pace;
mod pipelines;
mod reconcile;
mod steps;
mod subscription;
#[cfg(test)]
mod tests;
mod unjudged;
mod working;

pub(super) use self::reconcile::start;
