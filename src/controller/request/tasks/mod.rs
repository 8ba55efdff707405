//! The tasks that only a request has. The create itself is no task, because it must never be repeated: see `create.rs`.

mod approve;
mod control;
mod input;
mod link;
mod recheck;
mod start;

pub(super) use self::approve::{Approve, ReadApprovers};
pub(super) use self::control::{Cancel, ForceCancel, RetryJobs};
pub(super) use self::input::ReadInputs;
pub(super) use self::link::Link;
pub(super) use self::recheck::{ReadVerdict, Recheck, Rechecked, Verdict};
pub(super) use self::start::{
    AcquirePermit, AwaitOrphan, FindLatest, FindMarker, FindSame, ListEarlier, ReadBuildInputs, SearchAgain,
    SharedPermit, Verify, WasPushed,
};
