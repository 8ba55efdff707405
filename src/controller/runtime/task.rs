//! Tasks: work that a reconcile must not wait for, such as a call to a provider.
//!
//! A decision asks [`Tasks`] for each task that it needs, and is told how far that has got. Afterwards the runtime starts
//! the new ones, repeats those that failed, and aborts those that were not asked for again.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use crate::api::Problem;

/// A piece of work, as plain data. It must be safe to repeat and to abort. Equal values are one task, so the value must
/// hold everything that the output depends on. `R` is what it needs in order to run, such as clients.
pub(crate) trait Task<R>: Clone + PartialEq + Debug + Send + Sync + 'static {
    type Output: Clone + Send + Sync + 'static;

    /// An error means "try again". A failure that would only recur belongs in the output.
    fn run(self, runner: R) -> impl Future<Output = Result<Self::Output, Problem>> + Send;
}

/// A [`Task`] of any type, so that one list can hold them all.
pub(crate) trait AnyTask<R>: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn start(&self, runner: R) -> BoxFuture<'static, Result<AnyOutput, Problem>>;
}

pub(crate) type AnyOutput = Arc<dyn Any + Send + Sync>;

impl<R: 'static, T: Task<R>> AnyTask<R> for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn start(&self, runner: R) -> BoxFuture<'static, Result<AnyOutput, Problem>> {
        self.clone().run(runner).map_ok(|output| Arc::new(output) as AnyOutput).boxed()
    }
}

impl<R: 'static> dyn AnyTask<R> {
    pub fn downcast<T: Task<R>>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn is<T: Task<R>>(&self) -> bool {
        self.downcast::<T>().is_some()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Progress<T> {
    /// No result yet, after this long.
    Pending(Duration),
    /// The latest output, and how long ago the first one came.
    Done(T, Duration),
    /// The latest attempt failed. There will be another.
    Failed(Problem),
}

impl<T> Progress<T> {
    pub fn done(self) -> Option<T> {
        if let Self::Done(output, _) = self { Some(output) } else { None }
    }
}

/// One decision's view of an object's tasks, and what it asks for. Asking does no I/O, so decisions stay pure.
pub(crate) struct Tasks<R> {
    known: Vec<(Arc<dyn AnyTask<R>>, Progress<AnyOutput>)>,
    /// Each with the period at which it is to be repeated.
    pub asked: Vec<(Arc<dyn AnyTask<R>>, Option<Duration>)>,
    /// When to decide again, even if nothing has happened by then.
    pub wake_after: Option<Duration>,
}

impl<R: 'static> Tasks<R> {
    pub fn new(known: Vec<(Arc<dyn AnyTask<R>>, Progress<AnyOutput>)>) -> Self {
        Self { known, asked: Vec::new(), wake_after: None }
    }

    pub fn ask<T: Task<R>>(&mut self, task: T) -> Progress<T::Output> {
        self.ask_every(task, None)
    }

    /// With a `period`, the task is run again that long after each output.
    pub fn ask_every<T: Task<R>>(&mut self, task: T, period: Option<Duration>) -> Progress<T::Output> {
        let progress = self.peek(&task);
        match self.asked.iter_mut().find(|(asked, _)| asked.equals(&task)) {
            Some((_, asked)) => *asked = asked.iter().copied().chain(period).min(),
            None => self.asked.push((Arc::new(task), period)),
        }
        progress
    }

    pub fn has_begun<T: Task<R>>(&self, task: &T) -> bool {
        self.known.iter().any(|(known, _)| known.equals(task))
    }

    /// How far `task` has got, without asking for it to go on.
    pub fn peek<T: Task<R>>(&self, task: &T) -> Progress<T::Output> {
        match self.known.iter().find(|(known, _)| known.equals(task)).map(|(_, progress)| progress) {
            Some(Progress::Done(output, age)) if let Some(output) = output.downcast_ref::<T::Output>() => {
                Progress::Done(output.clone(), *age)
            }
            Some(Progress::Failed(problem)) => Progress::Failed(problem.clone()),
            Some(Progress::Pending(age)) => Progress::Pending(*age),
            _ => Progress::Pending(Duration::ZERO),
        }
    }

    /// Takes back what has been asked for of this type, so that it begins afresh the next time.
    pub fn withdraw<T: Task<R>>(&mut self) {
        self.asked.retain(|(task, _)| !task.is::<T>());
    }

    pub fn wake_in(&mut self, wait: Duration) {
        self.wake_after = Some(self.wake_after.map_or(wait, |sooner| sooner.min(wait)));
    }

    /// Whether `so_far` has reached `limit`. If not, the object is woken when it has.
    pub fn has_lasted(&mut self, so_far: Duration, limit: Duration) -> bool {
        if so_far < limit {
            self.wake_in(limit - so_far);
        }
        so_far >= limit
    }
}
