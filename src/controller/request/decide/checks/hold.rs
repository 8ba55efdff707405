//! A check's objection, and how a check waits for a task.

use std::time::Duration;

use crate::api::{Problem, Reason};
use crate::controller::account::Account;
use crate::controller::runtime::{Progress, Summary, Task};
use crate::controller::tasks::{Call, Runner, Tasks};

/// A wait for a task that is shorter than this is not reported.
const MOMENT: Duration = Duration::from_secs(1);
/// How often a waiting request reads again what nothing wakes it for, such as its pipeline.
pub const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// Why a create cannot be sent now.
pub struct Hold {
    kind: Kind,
    pub summary: Summary,
}

#[derive(PartialEq)]
enum Kind {
    /// Something is wrong or missing. The request gives up its place in the queue.
    Barred,
    /// An outage. The request keeps a place that it has, but takes none.
    Interrupted,
    /// It is only a matter of time.
    Waiting,
    /// The same, and it should be over in a moment.
    Brief,
}

impl Hold {
    pub fn barred(summary: Summary) -> Self {
        Self { kind: Kind::Barred, summary }
    }

    /// Barred, by something that may well go away by itself.
    pub fn pending(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::barred(Summary::pending(reason, message))
    }

    /// Barred until a person acts.
    pub fn stalled(problem: Problem) -> Self {
        Self::barred(Summary::stalled(problem))
    }

    pub fn waiting(summary: Summary) -> Self {
        Self { kind: Kind::Waiting, summary }
    }

    pub fn brief(summary: Summary) -> Self {
        Self { kind: Kind::Brief, summary }
    }

    /// For a task or a create that has failed.
    pub fn of_failure(problem: Problem) -> Self {
        match problem.reason {
            Reason::PipelineNotFound => Self::stalled(problem),
            Reason::InputMissing => Self::barred(Summary::waiting(problem)),
            _ => Self { kind: Kind::Interrupted, summary: Summary::waiting(problem) },
        }
    }

    pub fn is_barred(&self) -> bool {
        self.kind == Kind::Barred
    }

    pub fn is_brief(&self) -> bool {
        self.kind == Kind::Brief
    }

    pub fn is_only_a_wait(&self) -> bool {
        matches!(self.kind, Kind::Waiting | Kind::Brief)
    }

    /// Whether the request is to have a place in the queue for a slot meanwhile.
    pub fn queues(&self, has_place: bool) -> bool {
        !self.is_barred() && (has_place || self.kind != Kind::Interrupted)
    }
}

/// The output of `task`. `slow` says what the request waits for if that takes more than a moment.
pub fn task<T: Task<Runner>>(task: T, slow: impl FnOnce() -> Summary, tasks: &mut Tasks) -> Result<T::Output, Hold> {
    match tasks.ask(task) {
        Progress::Done(output, _) => Ok(output),
        Progress::Failed(problem) => Err(Hold::of_failure(problem)),
        Progress::Pending(age) if tasks.has_lasted(age, MOMENT) => Err(Hold::waiting(slow())),
        Progress::Pending(_) => Err(Hold::brief(Summary::preparing())),
    }
}

/// The output of a call to the provider.
pub fn call<T: Call>(account: &Account, call: T, tasks: &mut Tasks) -> Result<T::Output, Hold> {
    let call = account.call(call);
    // Nothing wakes the request when its call gets its turn in the budget, and then waits for the provider.
    if let Progress::Pending(age) = tasks.peek(&call) {
        tasks.wake_in(age.clamp(MOMENT, LOOK_AGAIN));
    }
    let slow = || match account.held_up.contains(&T::CLASS) {
        true => rate_limited(account),
        false => {
            let message = format!("Waiting for the provider of {} to answer", account.id.connection);
            Summary::pending(Reason::ProviderSlow, message)
        }
    };
    task(call, slow, tasks)
}

pub fn rate_limited(account: &Account) -> Summary {
    let message = format!("Waiting for its turn in the API budget of {}", account.id.connection);
    Summary::pending(Reason::RateLimited, message)
}

pub fn rereading() -> Summary {
    Summary::pending(Reason::Preparing, "Reading the request's dependencies and inputs once more")
}

/// Has `task`, whose output was "not yet", run again. The pauses grow, because the output may never change and each run
/// costs a request.
pub fn ask_again_later<T: Task<Runner>>(task: T, tasks: &mut Tasks) {
    if let Progress::Done(_, age) = tasks.peek(&task) {
        // In steps, or the next time would move on as fast as it comes nearer.
        let seconds = (age.as_secs().next_power_of_two() / 4).clamp(2, 600);
        tasks.ask_every(task, Some(Duration::from_secs(seconds)));
    }
}
