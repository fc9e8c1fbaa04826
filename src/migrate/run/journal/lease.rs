//! Keeps two runs, even on different machines, from carrying out the same migration at once.
//!
//! The active run writes its name in an annotation on the journal's first Secret, and increases a counter beside the
//! name every two seconds. Another run takes over only after it has watched the counter stand still for 15 seconds,
//! so the machines' clocks need not agree.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::in_use;
use crate::cluster::{ApiError, Cluster, Write};
use crate::migrate::run::objects::as_the_migration;
use crate::problem::{Error, Result};
use crate::system::file_lock::LockedSidecar;

/// The annotation that names the active run. Its value is the run's name, then a space and the counter.
pub const HOLDER: &str = "selector-guard.dev/holder";
const HEARTBEAT: Duration = Duration::from_secs(2);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(15);

/// The random name of one run. The run also locks a temporary file of that name. If the run is killed, another run
/// on the same machine sees that from the file at once, and need not wait for the counter.
pub struct Holder {
    pub name: String,
    _alive: Option<LockedSidecar>,
}

impl Holder {
    pub fn new() -> Result<Self> {
        let number = getrandom::u64()
            .map_err(|error| Error::new(format!("there is no source of randomness: {error}")))?;
        let name = format!("{number:016x}");
        Ok(Self { _alive: LockedSidecar::beside(&file_of(&name), false).ok().flatten(), name })
    }
}

/// Returns the path of the file that the named run keeps locked. The name may come from the cluster, so only its hex
/// digits are used.
fn file_of(name: &str) -> std::path::PathBuf {
    std::env::temp_dir()
        .join(format!("selector-guard-run-{}", name.replace(|letter: char| !letter.is_ascii_hexdigit(), "")))
}

/// The journal's first Secret, which carries the [`HOLDER`] annotation.
#[derive(Clone)]
pub struct HeadSecret {
    pub cluster: Cluster,
    /// The URL path of the Secrets in its namespace.
    pub collection: String,
    pub name: String,
    /// How messages refer to the journal.
    pub place: String,
}

impl HeadSecret {
    fn read(&self) -> Result<Value> {
        self.cluster.get(&format!("{}/{}", self.collection, self.name))?.ok_or_else(|| in_use(&self.place))
    }

    /// Returns the Secret if no run holds the lease, or once its holder has proved to be dead, which can take 15
    /// seconds. Fails as soon as the holder shows that it is alive.
    pub fn await_release(&self) -> Result<Value> {
        let (first, start) = (self.read()?, Instant::now());
        let Some(holder) = holder_of(&first) else { return Ok(first) };
        let has_died_here = LockedSidecar::was_left_behind(&file_of(holder));
        while !has_died_here && start.elapsed() < GIVEN_UP_AFTER {
            std::thread::sleep(HEARTBEAT / 4);
            if self.read()?["metadata"]["annotations"][HOLDER] != first["metadata"]["annotations"][HOLDER] {
                return Err(in_use(&self.place));
            }
        }
        Ok(first)
    }

    /// Merges these annotations into the Secret. Fails with a 409 Conflict if the Secret has changed since `seen`
    /// was read.
    pub fn annotate(&self, seen: &Value, annotations: &Value) -> std::result::Result<Value, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": annotations}});
        self.cluster.write(&self.collection, Write::MergePatch(&self.name, &patch), as_the_migration(false))
    }
}

fn holder_of(secret: &Value) -> Option<&str> {
    secret["metadata"]["annotations"][HOLDER].as_str()?.split(' ').next()
}

/// This run's exclusive right to carry out the migration. A background thread renews it until it is dropped.
pub struct Lease {
    shared: Arc<Shared>,
    heartbeat: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// The state that the run and its heartbeat thread share.
struct Shared {
    head: HeadSecret,
    holder: Holder,
    /// The Secret as it was last seen.
    seen: Mutex<Value>,
}

impl Lease {
    /// Starts the thread that renews the lease. `secret` must already name `holder` in its [`HOLDER`] annotation.
    pub fn keep(head: HeadSecret, holder: Holder, secret: Value) -> Self {
        let shared = Arc::new(Shared { head, holder, seen: Mutex::new(secret) });
        let ((stop, stopped), beating) = (mpsc::channel(), shared.clone());
        let heartbeat = std::thread::spawn(move || {
            let mut count = 0_u64;
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                count += 1;
                // An error can be ignored here. If the lease is lost, the run's next write to the journal fails and
                // stops it.
                let _ = beating.annotate(&json!({HOLDER: format!("{} {count}", beating.holder.name)}));
            }
        });
        Self { shared, heartbeat: Some((stop, heartbeat)) }
    }

    /// Merges these annotations into the journal's first Secret. Fails if another run has taken the lease over.
    pub fn annotate(&self, annotations: &Value) -> Result<()> {
        self.shared.annotate(annotations)
    }
}

impl Shared {
    fn annotate(&self, annotations: &Value) -> Result<()> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            if holder_of(&seen) != Some(&self.holder.name) {
                return Err(in_use(&self.head.place));
            }
            match self.head.annotate(&seen, annotations) {
                Ok(secret) => break *seen = secret,
                Err(ApiError { status: Some(409), .. }) => *seen = self.head.read()?,
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(())
    }
}

impl Drop for Lease {
    /// Stops the heartbeat and removes the holder's name, so that the next run need not wait.
    fn drop(&mut self) {
        if let Some((stop, heartbeat)) = self.heartbeat.take() {
            drop(stop);
            let _ = heartbeat.join();
        }
        let _ = self.annotate(&json!({HOLDER: null}));
    }
}
