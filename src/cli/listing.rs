//! Fetching a provider's list up to `--max-items`.

use std::pin::pin;

use futures::{Stream, StreamExt, TryStreamExt};

use super::output::Progress;

/// The first `max_items`, or all for 0. It fetches no page that it does not need. `doing` is shown meanwhile.
pub(super) async fn fetch<T, E>(
    items: impl Stream<Item = Result<T, E>>,
    max_items: usize,
    doing: &str,
) -> Result<Vec<T>, E> {
    let limit = if max_items == 0 { usize::MAX } else { max_items };
    let (progress, mut items, mut fetched) = (Progress::spinner(doing), pin!(items.take(limit)), Vec::new());
    while let Some(item) = items.try_next().await? {
        fetched.push(item);
        progress.say(&format!("{doing}: {}", fetched.len()));
    }
    if fetched.len() == limit {
        progress.leave(&format!("Showing the first {limit}; --max-items 0 shows all"));
    }
    Ok(fetched)
}
