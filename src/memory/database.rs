//! The SQLite file: creating it, sharing it, and replacing it when it is damaged.
//!
//! Each call has a connection of its own, so no process goes on using a file that another has replaced.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::Error;

/// Part of the file's name, so that no release takes the file of another for a damaged one. A change to the schema, or
/// to how words or vectors are made, must raise it and fill the new file from `details.entry` in the old, from which
/// all else is derived. A new field of an `Entry` needs only a default.
const VERSION: u32 = 1;
const WAIT_FOR_WRITER: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 3;

/// Every search scans `sketches`, and reads `details` only for the best builds.
const SCHEMA: &str = "
    CREATE TABLE pipelines (id INTEGER PRIMARY KEY, scope TEXT NOT NULL, name TEXT NOT NULL, UNIQUE (scope, name));
    CREATE TABLE builds (
        id INTEGER PRIMARY KEY, pipeline INTEGER NOT NULL, finished_at INTEGER NOT NULL, failed_at INTEGER,
        state TEXT NOT NULL, branch TEXT NOT NULL, revision TEXT NOT NULL, model INTEGER
    );
    CREATE INDEX builds_by_revision ON builds (pipeline, revision);
    CREATE INDEX builds_by_age ON builds (finished_at);
    CREATE TABLE sketches (block INTEGER PRIMARY KEY, builds BLOB NOT NULL);
    CREATE TABLE details (
        id INTEGER PRIMARY KEY, scope TEXT NOT NULL, build TEXT NOT NULL, entry TEXT NOT NULL, vectors BLOB,
        UNIQUE (scope, build)
    );
    CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = ascii, detail = none, content = '', contentless_delete = 1);
    CREATE TRIGGER forget AFTER DELETE ON builds BEGIN
        DELETE FROM details WHERE id = old.id;
        DELETE FROM words WHERE rowid = old.id;
    END;
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
";

pub(super) struct Database {
    dir: PathBuf,
    name: String,
}

impl Database {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, name: format!("builds-v{VERSION}.sqlite") }
    }

    pub fn require(&self) -> Result<(), Error> {
        match fs::metadata(self.dir.join(&self.name)) {
            Ok(_) => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Missing(self.dir.clone())),
            Err(error) => Err(self.unusable(error)),
        }
    }

    /// Runs `work`, and runs it again on an empty database if this one turns out to be damaged.
    pub fn with<T>(&self, mut work: impl FnMut(&mut Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        let mut attempt = 1;
        loop {
            fs::create_dir_all(&self.dir).map_err(|error| self.unusable(error))?;
            let error = match self.connect().and_then(|mut db| work(&mut db)) {
                Ok(result) => return Ok(result),
                Err(error) if attempt == ATTEMPTS => return Err(self.unusable(error)),
                Err(error) => error,
            };
            if is_damage(&error) {
                tracing::warn!(%error, dir = %self.dir.display(), "the memory is damaged and starts afresh");
                self.remove().map_err(|error| self.unusable(error))?;
            } else {
                // Two processes that create or replace the file at once are refused without a wait.
                std::thread::sleep(Duration::from_millis(fastrand::u64(20..100)));
            }
            attempt += 1;
        }
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        // SQLite may still read a relative path that starts with `file:` as a URI.
        let mut db = Connection::open_with_flags(PathBuf::from(".").join(&self.dir).join(&self.name), flags)?;
        db.busy_timeout(WAIT_FOR_WRITER)?;
        // The operator's container has no other writable place for temporary files.
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 0")?;
        let version = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        if version(&db)? != VERSION {
            // Large pages, because a search reads all of `sketches`.
            db.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")?;
            let creation = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if version(&creation)? != VERSION {
                creation.execute_batch(SCHEMA)?;
                creation.pragma_update(None, "user_version", VERSION)?;
            }
            creation.commit()?;
        }
        Ok(db)
    }

    fn remove(&self) -> io::Result<()> {
        for suffix in ["-wal", "-shm", "-journal", ""] {
            match fs::remove_file(self.dir.join(format!("{}{suffix}", self.name))) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn unusable(&self, cause: impl ToString) -> Error {
        Error::Storage { dir: self.dir.clone(), cause: cause.to_string() }
    }
}

/// Damage takes many forms: a missing table, a value of the wrong type, a broken index. So it is whatever cannot be
/// blamed on the surroundings.
fn is_damage(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    !matches!(
        error.sqlite_error_code(),
        Some(
            DatabaseBusy
                | DatabaseLocked
                | FileLockingProtocolFailed
                | CannotOpen
                | PermissionDenied
                | ReadOnly
                | DiskFull
                | SystemIoFailure
                | OutOfMemory
                | TooBig
        )
    )
}
